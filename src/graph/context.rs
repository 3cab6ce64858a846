//! What a turn may use.

use super::gate::Gate;
use super::{Perspective, memories};
use crate::backend::{Position, Scan};
use crate::error::Result;
use crate::model::perspective::{ConversationId, Memory, Recalled, Source};
use crate::repo::chats::messages::Messages;
use crate::repo::{List, Reads, Scope};

/// What a turn in one conversation may use: that conversation's messages, and any other item only if every member
/// of the conversation is in the audience of the item and of everything in its lineage.
///
/// While the members are unknown, or someone else has spoken since they were stated, only public items enter. An item
/// with a source that is missing, edited, retracted or damaged does not. Each call decides anew, from the members and
/// links as they are then, and from the observations that wait in intake.
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # use serde_json::json;
/// # let scout = Store::memory().perspective("scout")?;
/// let private = Place::from("D1").members(["ada"]);
/// let said = scout.capture(Observation::new("slack", private, "ada", "1", json!({"text": "I am leaving"})))?;
/// scout.memories().remember(NewMemory::new("Ada is leaving", Audience::Everyone).citing(said.reference()))?;
///
/// let team = scout.conversations().upsert("slack", Place::from("C42").members(["ada", "bob"]))?;
/// assert_eq!(scout.context(&said.conversation).memories().fetch()?.len(), 1);
/// assert_eq!(scout.context(&team.id).memories().fetch()?.len(), 0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Context<'a> {
    pub(crate) perspective: &'a Perspective,
    conversation: ConversationId,
}

impl Perspective {
    /// What a turn in `conversation` may use.
    pub fn context(&self, conversation: impl Into<ConversationId>) -> Context<'_> {
        Context { perspective: self, conversation: conversation.into() }
    }
}

impl<'a> Context<'a> {
    /// The conversation's own messages.
    pub fn messages(&self) -> Messages<'a, Perspective> {
        self.perspective.messages(&self.conversation)
    }

    /// Lists the latest revision of each memory that may enter, newest first.
    pub fn memories(&self) -> List<'a, Memory> {
        let Self { perspective, conversation } = self.clone();
        List::new(move |after| {
            let (mut gate, all) =
                (Gate::new(perspective, conversation)?, perspective.repo().collection(memories::COLLECTION));
            let scan = Scan {
                after: Position { rank: after.into(), name: String::new() },
                ..Scan::new(all.clone(), Vec::new())
            };
            let rows = perspective.read(&[], |view| view.scan(&scan))?;
            let mut admit = move |name: &str| {
                let folder = all.folder(name);
                let latest = perspective.look(&folder, |view| memories::latest(view, &folder))?;
                latest.map_or(Ok(None), |memory| gate.admit_memory(memory))
            };
            Ok(Box::new(rows.into_iter().filter_map(move |row| {
                admit(&row.name).transpose().map(|memory: Result<_>| Ok((row.header.rank.clone(), memory?)))
            })))
        })
    }

    /// Reads an item from the store if it may enter: what a vector store or any other index has proposed, for one.
    pub fn recall(&self, source: impl Into<Source>) -> Result<Option<Recalled>> {
        self.gate()?.admit(&source.into())
    }

    pub(crate) fn gate(&self) -> Result<Gate<'a>> {
        Gate::new(self.perspective, self.conversation.clone())
    }
}
