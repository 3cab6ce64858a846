//! Search in a perspective's messages and memories.

use serde::Serialize;

use super::corpus::{Corpus, visible_message};
use super::phrases::Snippet;
use super::readable::text_of;
use super::request::{Checker, Criteria, Search};
use crate::backend::Folder;
use crate::error::{Error, Result};
use crate::graph::gate::Gate;
use crate::graph::{Context, MessageRef, Perspective, Recalled, Source, memories};
use crate::model::Message;
use crate::repo::Scope;

/// A message or a memory that a search has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recollection {
    /// Its name, for a memory to cite.
    pub source: Source,
    /// The item, as it is in the store.
    pub item: Recalled,
    /// Where it matches.
    #[serde(flatten)]
    pub snippet: Snippet,
}

impl<'a> Context<'a> {
    /// Searches the messages and memories that may enter this turn.
    pub fn search(&self, text: &str) -> Search<'a, Recollection> {
        search(self.perspective, Some(self.clone()), text)
    }
}

impl Perspective {
    /// Searches all of the agent's messages and memories, whoever may hear them. This is for its operator: a turn
    /// uses [`Context::search`].
    pub fn search_unfiltered(&self, text: &str) -> Search<'_, Recollection> {
        search(self, None, text)
    }
}

fn search<'a>(
    perspective: &'a Perspective,
    context: Option<Context<'a>>,
    text: &str,
) -> Search<'a, Recollection> {
    Search::new(
        Corpus::of_chats(perspective.repo()).with_memories(),
        text,
        Box::new(move |corpus, criteria, run| {
            let gate = context.map(|context| context.gate()).transpose()?;
            run(&mut Items { perspective, corpus, criteria, gate })
        }),
    )
}

struct Items<'a> {
    perspective: &'a Perspective,
    corpus: &'a Corpus,
    criteria: &'a Criteria,
    gate: Option<Gate<'a>>,
}

impl Checker<Recollection> for Items<'_> {
    fn keeps_secrets(&self) -> bool {
        self.gate.is_some()
    }

    fn may_hold(&mut self, folder: &Folder) -> bool {
        if !folder.is_in(&self.corpus.chats) {
            return self.criteria.user.is_none() && self.criteria.role.is_none();
        }
        // An error comes again in the check, which reports it.
        self.gate.as_mut().is_none_or(|gate| gate.admits_messages_of(&folder.name().into()).unwrap_or(true))
    }

    fn check(&mut self, folder: &Folder, seq: u64) -> Result<Option<Recollection>> {
        let found = if folder.is_in(&self.corpus.chats) {
            self.message(folder, seq)
        } else {
            self.memory(folder, seq)
        };
        let (source, item) = match found {
            // A report would tell the turn that something matches which it may not hear.
            Err(Error::Damaged(_)) if self.gate.as_ref().is_some_and(|gate| !gate.is_turn(folder)) => {
                return Ok(None);
            }
            Ok(None) => return Ok(None),
            Ok(Some(found)) => found,
            Err(error) => return Err(error),
        };
        let Criteria { phrases, times, .. } = self.criteria;
        let snippet = match &item {
            Recalled::Message(message) if self.criteria.admits(message) => phrases.find_in(&text_of(message)),
            Recalled::Memory(memory) if times.contains(&memory.at) => phrases.find_in(&memory.text),
            _ => None,
        };
        Ok(snippet.map(|snippet| Recollection { source, item, snippet }))
    }
}

impl Items<'_> {
    fn message(&mut self, folder: &Folder, seq: u64) -> Result<Option<(Source, Recalled)>> {
        let conversation = folder.name().into();
        if !self.gate.as_mut().map_or(Ok(true), |gate| gate.admits_messages_of(&conversation))? {
            return Ok(None);
        }
        let message = self.perspective.look(folder, |view| visible_message(view, folder, seq))?;
        let is_by_user =
            |message: &Message| self.criteria.user.is_none() || message.sender == self.criteria.user;
        let Some(message) = message.filter(is_by_user) else { return Ok(None) };
        let reference =
            MessageRef { conversation, external_id: message.external_id.clone().unwrap_or_default() };
        let is_admitted =
            self.gate.as_mut().map_or(Ok(true), |gate| gate.admits_version(&reference, &message))?;
        Ok(is_admitted.then(|| (reference.into(), Recalled::Message(message))))
    }

    fn memory(&mut self, folder: &Folder, revision: u64) -> Result<Option<(Source, Recalled)>> {
        let latest = self.perspective.look(folder, |view| memories::latest(view, folder))?;
        let Some(memory) =
            latest.filter(|memory| memory.revision == revision && self.criteria.user.is_none())
        else {
            return Ok(None);
        };
        let admitted = match &mut self.gate {
            Some(gate) => gate.admit_memory(memory)?,
            None => Some(memory),
        };
        Ok(admitted.map(|memory| (Source::from(&memory), Recalled::Memory(memory))))
    }
}
