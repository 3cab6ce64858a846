//! The transaction runner, and one typed port for each stored concept.

mod amendments;
mod batch;
pub mod chat;
mod context;
mod conversations;
pub mod documents;
mod fork;
mod headers;
mod layout;
pub mod line;
mod merge;
pub mod messages;
mod query;
mod restage;
mod scope;
pub mod sessions;
mod slot;
pub mod stream;
mod subscription;
mod transaction;
pub mod tx;

pub use batch::{Batch, Pending};
pub use context::{Repo, Settings};
pub use conversations::Conversations;
pub use documents::{Document, Documents};
pub use layout::Layout;
pub use messages::Messages;
pub use query::{Page, PageToken, Query};
pub use scope::{Lockable, Locks, Reads, Scope, Writes};
pub use sessions::{SessionTree, Sessions};
pub use slot::Revision;
pub use stream::{Follower, MessageStream};
pub use subscription::{ChangeKind, ChangeStream, SessionChange, Subscription};
pub use transaction::Transaction;

/// Declares the methods that hand out the ports, for a type with a `scope` method.
macro_rules! ports {
    (@each $scope:ty, $receiver:tt, $($(#[$doc:meta])* $name:ident($($arg:ident: $type:ty)?) -> $port:ident;)*) => {
        $($crate::repo::ports! { @one $scope, $receiver, $(#[$doc])* $name($($arg: $type)?) -> $port })*
    };
    (@one $scope:ty, [& $($mutable:ident)?], $(#[$doc:meta])* $name:ident($($arg:ident: $type:ty)?) -> $port:ident) => {
        $(#[$doc])*
        pub fn $name(& $($mutable)? self $(, $arg: impl Into<$type>)?) -> $crate::$port<'_, $scope> {
            $crate::$port::new(self.scope() $(, $arg.into())?)
        }
    };
    ($scope:ty, $($receiver:tt)+) => {
        $crate::repo::ports! { @each $scope, [$($receiver)+],
            /// Sessions.
            sessions() -> Sessions;
            /// Conversations.
            conversations() -> Conversations;
            /// The messages of one conversation.
            messages(chat: $crate::SessionId) -> Messages;
        }
    };
}
pub(crate) use ports;
