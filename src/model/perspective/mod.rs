//! What a perspective stores.

mod conversation;
mod intake;
mod lease;
mod memory;
mod observation;
mod people;
mod run;

pub use conversation::{Conversation, ConversationId, Members, MessageRef, Participation};
pub use intake::{Attempt, Claim, Enqueued, IntakeItem, IntakeState, NewEvent, QueueStatus};
pub use lease::{Lease, Worker};
pub use memory::{Audience, Memory, MemoryId, NewMemory, Recalled, Source, Widening};
pub use observation::{Captured, Observation, Place, Sender};
pub use people::{Actor, ActorId, Connector, ConnectorId, Identity, IdentityId};
pub use run::{
    Begun, Effect, EffectKind, EffectStatus, NewRun, OwnedRun, Recovery, Resolution, Run, RunBudget, RunId,
    RunLease, RunStatus, Step, StepKind, Usage,
};
