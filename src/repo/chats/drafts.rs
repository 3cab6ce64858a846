use std::io::{self, Read};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{self, Chat};
use super::messages::{self, Messages, Tip};
use crate::backend::{Folder, Key, Order, View, is_plain, name_for};
use crate::error::{Error, Result};
use crate::model::{Appended, Draft, MessageId, NewMessage};
use crate::repo::logs::{ALL, objects};
use crate::repo::{List, Page, Reads, Repo, Scope, Writes};

/// A reply that is being streamed. Its chunks survive a restart, and then become one message.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let chat = store.sessions().create(NewSession::new())?;
/// let draft = store.messages(&chat.id).draft("reply-1");
/// draft.push("The 09:04 ")?;
/// draft.push("is direct.")?;
/// assert_eq!(draft.finish()?.message.content().text, "The 09:04 is direct.");
/// # Ok::<(), Error>(())
/// ```
pub struct DraftPort<'a, S = Repo> {
    chat: Chat<'a, S>,
    id: MessageId,
    expected_seq: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    /// In the first chunk, the draft's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    draft: Option<MessageId>,
    #[serde(default)]
    at: Timestamp,
    text: String,
}

impl<'a, S: Scope> Messages<'a, S> {
    /// The draft of the message that will have this id. The first chunk begins it.
    pub fn draft(&self, id: impl Into<MessageId>) -> DraftPort<'a, S> {
        DraftPort { chat: self.chat.clone(), id: id.into(), expected_seq: self.expected_seq }
    }
}

impl<'a, S: Reads> Messages<'a, S> {
    /// Lists the unfinished drafts by id.
    pub fn drafts(&self) -> List<'a, Draft> {
        let all = |view: &dyn View, folder: &Folder| {
            let names = files::named_in(view, folder, files::DRAFTS, ".jsonl")?;
            Page::gather(names.iter().filter_map(|name| load(view, folder, name).transpose()), usize::MAX)
        };
        let chat = self.chat.clone();
        List::sorted(move || chat.read(all), |draft| draft.id.as_str().into())
    }
}

impl<S: Reads> DraftPort<'_, S> {
    /// What has come so far, or `None` if nothing has or the draft is finished.
    pub fn get(&self) -> Result<Option<Draft>> {
        self.chat.read(|view, folder| load(view, folder, &name_for(self.id.as_str())?))
    }
}

impl<'f, S: Writes<'f>> DraftPort<'_, S> {
    /// Adds a chunk, and says how many there are. It fails once the draft is finished.
    pub fn push(&self, text: impl Into<String>) -> S::Out<u64> {
        let (id, text) = (self.id.clone(), text.into());
        self.chat.write(move |tx, folder| {
            let log = entry(&name_for(id.as_str())?);
            let is_first = tx.log_state(folder, &log)?.last_seq == 0;
            if is_first && tx.find(folder, files::MESSAGES, Key::Id, id.as_str())?.is_some() {
                return Err(Error::exists("message", id));
            }
            tx.append_object(folder, &log, &Chunk { draft: is_first.then_some(id), at: tx.now(), text })
        })
    }

    /// Turns the chunks into one message from the assistant. Finishing again returns it as a duplicate.
    pub fn finish(&self) -> S::Out<Appended> {
        self.finish_with(NewMessage::assistant)
    }

    /// As [`finish`](Self::finish), with the message that `build` makes of the text.
    pub fn finish_with(&self, build: impl FnOnce(String) -> NewMessage + Send + 'f) -> S::Out<Appended> {
        let (id, chat, expected_seq) = (self.id.clone(), self.chat.id.clone(), self.expected_seq);
        self.chat.write(move |tx, folder| {
            let name = name_for(id.as_str())?;
            let Some(draft) = load(tx, folder, &name)? else {
                let finished = messages::find(tx, folder, Key::Id, id.as_str())?;
                let duplicate = finished.map(|(message, _)| Appended { message, duplicate: true });
                return duplicate.ok_or_else(|| Error::not_found("draft", id));
            };
            let tip = Tip { expected_seq, ..Tip::of(tx, folder.clone(), chat)? };
            let appended = messages::append(tx, &tip, vec![build(draft.text).id(id)])?.remove(0);
            tx.remove(folder, &entry(&name)).map(|()| appended)
        })
    }

    /// Erases the chunks, and says whether there were any.
    pub fn discard(&self) -> S::Out<bool> {
        let name = name_for(self.id.as_str());
        self.chat.write(|tx, folder| tx.delete(folder, &entry(&name?)))
    }
}

fn entry(name: &str) -> String {
    format!("{}/{name}.jsonl", files::DRAFTS)
}

/// Damage is an error, since the text would have a silent hole. A torn last chunk is not: it was never
/// acknowledged, or was only buffered.
fn load(view: &dyn View, folder: &Folder, name: &str) -> Result<Option<Draft>> {
    let (mut draft, mut damage) = (None::<Draft>, None);
    for chunk in objects::<Chunk>(view, folder, &entry(name), ALL, Order::Ascending)? {
        match (chunk, damage.take()) {
            (Err(error @ Error::Damaged(_)), earlier) => damage = earlier.or(Some(error)),
            (Err(error), _) | (Ok(_), Some(error)) => return Err(error),
            (Ok(Chunk { draft: id, at, text }), None) => {
                let id = id.filter(|_| !is_plain(name)).unwrap_or_else(|| name.into());
                let draft = draft.get_or_insert(Draft { id, started_at: at, chunks: 0, text: String::new() });
                draft.chunks += 1;
                draft.text.push_str(&text);
            }
        }
    }
    match damage {
        Some(error) if ends_with_line_break(view, folder, &entry(name))? => Err(error),
        _ => Ok(draft),
    }
}

/// The log is streamed, since damage can have any size.
fn ends_with_line_break(view: &dyn View, folder: &Folder, log: &str) -> Result<bool> {
    let Some((mut content, size)) = view.open(folder, log)?.zip(view.size(folder, log)?) else {
        return Ok(false);
    };
    let mut last = Vec::new();
    io::copy(&mut content.by_ref().take(size.saturating_sub(1)), &mut io::sink())
        .and_then(|_| content.take(1).read_to_end(&mut last))
        .map_err(|cause| Error::io(folder.join(log), cause))?;
    Ok(last == b"\n")
}
