//! Writes a chat out, a message at a time.

use std::io::{self, Read, Write};

use crate::backend::{Folder, View};
use crate::error::{Damage, Error, Result};
use crate::formats::files::sheaf;
use crate::model::{Content, Message, SessionId};
use crate::repo::Reads;
use crate::repo::Repo;
use crate::repo::chats::conversations::Conversations;
use crate::repo::chats::messages::Messages;
use crate::repo::chats::sessions::Sessions;
use crate::repo::chats::{files, sessions};
use crate::text::{Json, Object};

/// The form in which a chat is exported.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// One line, `{"messages":[…]}`, with any other fields that it was imported with. Import reads it back.
    #[default]
    OpenAi,
    /// A document for people to read.
    Markdown,
    /// Every file of the chat and of its sub-sessions, byte for byte. Import reads it back.
    Sheaf,
}

impl ExportFormat {
    /// What of a chat it does not have.
    pub fn leaves_out(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some(
                "titles, users, times, attachments, metadata, retracted messages, summaries, traces, checkpoints and files",
            ),
            Self::Markdown => Some(
                "users, times, media, attachments, metadata, retracted messages, summaries, traces, checkpoints and files",
            ),
            Self::Sheaf => None,
        }
    }
}

/// Returns the damage that was passed over.
pub fn export(repo: &Repo, id: SessionId, format: ExportFormat, out: &mut dyn Write) -> Result<Vec<Damage>> {
    let messages = Messages::messages(repo, id.clone()).stream(..)?;
    let mut output = Output { out, damage: Vec::new() };
    match format {
        ExportFormat::Sheaf => {
            let root = repo.chat(&id)?;
            let below = repo.read(&[], |view| sessions::descendants(view, &root, false))?;
            [root].iter().chain(&below).try_for_each(|folder| output.folder(repo, folder))?;
        }
        ExportFormat::OpenAi => {
            let conversation = output.unless_damaged(Conversations::new(repo).get(&id))?.flatten();
            output.openai(conversation.unwrap_or_default().imported, messages)?;
        }
        ExportFormat::Markdown => {
            let session = output.unless_damaged(Sessions::new(repo).get(&id))?.flatten();
            output.markdown(
                &session.and_then(|session| session.title).unwrap_or_else(|| id.to_string()),
                messages,
            )?;
        }
    }
    Ok(output.damage)
}

struct Output<'a> {
    out: &'a mut dyn Write,
    damage: Vec<Damage>,
}

impl Output<'_> {
    fn folder(&mut self, repo: &Repo, folder: &Folder) -> Result<()> {
        if folder.collection() != repo.collection(files::COLLECTION) {
            self.damage.push(Damage::new(
                folder.path(),
                None,
                "a vector store is not exported; a backup has it",
            ));
            return Ok(());
        }
        let only = std::slice::from_ref(folder);
        let id = repo.read(only, |view| files::id_of(view, folder))?;
        let failure = |cause| Error::io("the output", cause);
        let mut writer = sheaf::Writer::begin(self.out, &id).map_err(failure)?;
        for (name, content) in repo.read(only, |view| open_all(view, folder))? {
            let content = match content {
                Some(content) => Some(content),
                None => repo.read(only, |view| view.open(folder, &name))?,
            };
            content.map(|content| writer.file(&name, content)).transpose().map_err(failure)?;
        }
        writer.end().map_err(failure)
    }

    fn openai(
        &mut self,
        mut fields: Object,
        mut messages: impl Iterator<Item = Result<Message>>,
    ) -> Result<()> {
        fields.entry("messages".into()).or_default();
        for (index, (key, value)) in fields.iter().enumerate() {
            self.write(&[if index == 0 { "{" } else { "," }, Json::from(key.as_str()).as_str(), ":"])?;
            if key != "messages" {
                self.write(&[value.as_str()])?;
                continue;
            }
            let mut separator = "";
            self.write(&["["])?;
            for message in &mut messages {
                if let Some(message) = self.unless_damaged(message)? {
                    self.write(&[std::mem::replace(&mut separator, ","), message.body.as_str()])?;
                }
            }
            self.write(&["]"])?;
        }
        self.write(&["}\n"])
    }

    fn markdown(&mut self, title: &str, messages: impl Iterator<Item = Result<Message>>) -> Result<()> {
        self.write(&["# ", &inline(title), "\n"])?;
        for message in messages {
            let Some(message) = self.unless_damaged(message)? else { continue };
            let Content { text, reasoning, tool_calls, tool_results, .. } = message.content();
            self.write(&[
                "\n## ",
                &inline(message.sender.as_deref().unwrap_or(message.role.as_str())),
                "\n",
            ])?;
            for line in reasoning.iter().flat_map(|reasoning| reasoning.lines()) {
                self.write(&["\n> ", line])?;
            }
            if reasoning.as_ref().is_some_and(|reasoning| !reasoning.is_empty()) {
                self.write(&["\n"])?;
            }
            if !text.is_empty() {
                self.write(&["\n", text.trim_end(), "\n"])?;
            } else if reasoning.is_none() && tool_calls.is_empty() && tool_results.is_empty() {
                self.fenced(message.body.as_str())?;
            }
            for call in tool_calls {
                self.write(&["\nCalls **", &inline(&call.name), "**:\n"])?;
                self.fenced(&call.arguments)?;
            }
            tool_results.iter().try_for_each(|result| self.fenced(&result.text))?;
        }
        self.write(&["\n"])
    }

    /// A code block whose fence is longer than any run of backticks in it.
    fn fenced(&mut self, code: &str) -> Result<()> {
        let fence = "`".repeat(code.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        self.write(&["\n", &fence, "\n", code.trim_end(), "\n", &fence, "\n"])
    }

    fn unless_damaged<T>(&mut self, item: Result<T>) -> Result<Option<T>> {
        match item {
            Err(Error::Damaged(damage)) => self.damage.push(damage),
            item => return item.map(Some),
        }
        Ok(None)
    }

    fn write(&mut self, pieces: &[&str]) -> Result<()> {
        let written: io::Result<()> =
            pieces.iter().try_for_each(|piece| self.out.write_all(piece.as_bytes()));
        written.map_err(|cause| Error::io("the output", cause))
    }
}

type Opened = Option<Box<dyn Read + Send>>;

/// Each entry's name. Those that commits change together are opened at once, so that they are of one moment; the many
/// that may lie in subfolders are left to be opened in turn.
fn open_all(view: &dyn View, folder: &Folder) -> Result<Vec<(String, Opened)>> {
    let open = |name: String| {
        let content = if name.contains('/') { None } else { view.open(folder, &name)? };
        Ok((name, content))
    };
    view.entries(folder, "")?.into_iter().map(|entry| open(entry.name)).collect()
}

/// `text` on one line, with nothing in it that Markdown would act on.
fn inline(text: &str) -> String {
    let escape = |c: char| {
        "\\`*_[]<>#&".contains(c).then_some('\\').into_iter().chain([if c.is_control() { ' ' } else { c }])
    };
    text.chars().flat_map(escape).collect()
}
