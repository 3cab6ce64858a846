//! Perspectives and search.

use super::Store;
use crate::error::Result;
use crate::graph::Perspective;

impl Store {
    /// What one agent has seen, done and remembered. It is the only way in, and need not be created.
    pub fn perspective(&self, agent: &str) -> Result<Perspective> {
        Perspective::new(self.scope().clone(), agent)
    }

    /// Every perspective that holds anything, by agent. One whose agent's name is not a plain id goes by the name
    /// of its folder.
    pub fn perspectives(&self) -> Result<Vec<Perspective>> {
        Perspective::all(self.scope())
    }

    /// Searches the messages of all chats, with their tool calls and results. Perspectives have their own search.
    ///
    /// ```
    /// # use sheafdb::*;
    /// # let store = Store::memory();
    /// let chat = store.sessions().create(NewSession::for_user("ada"))?;
    /// store.messages(&chat.id).append(NewMessage::user("Is there a night train to Orléans?"))?;
    /// let hits = store.search(r#"orleans "night train""#).user("ada").fetch()?;
    /// assert_eq!((&hits[0].session, hits[0].message.seq), (&chat.id, 1));
    /// # Ok::<(), Error>(())
    /// ```
    #[cfg(feature = "search")]
    pub fn search(&self, text: &str) -> crate::search::Search<'static, crate::search::Hit> {
        crate::search::search(self.scope(), text)
    }
}
