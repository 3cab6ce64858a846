//! Checks a chat that a format has read, and gives it an id and a title, before any lock is taken.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::loader::Prepared;
use super::source::Source;
use crate::backend::{Staged, name_for};
use crate::error::{Error, Result};
use crate::formats::files::{Chat, ChatId, ContentIds, Said};
use crate::model::{Attachment, Content, Parent, Role, SessionId, TITLE_CHARS, excerpt};
use crate::repo::Repo;
use crate::repo::chats::messages;
use crate::repo::chats::new_messages::NewMessages;
use crate::text;

pub struct Preparer<'a> {
    pub repo: &'a Repo,
    pub user: Option<&'a str>,
    /// Two identical chats in one file are two chats.
    pub content_ids: ContentIds,
    /// The paths of the files that have been attached to a message.
    pub attached: HashSet<String>,
}

impl Preparer<'_> {
    pub fn prepare(&mut self, chat: Chat, source: &mut Source, format: &'static str) -> Result<Prepared> {
        let Chat { id, mut session, mut updated_at, parents, messages, extras } = chat;
        let (mut inactive, mut attached) = (HashSet::new(), HashMap::new());
        let repo = self.repo;
        let is_fixed = matches!(id, ChatId::Content(_));
        let mut message_ids = ContentIds::default();
        let (mut failure, mut first_time) = (None, None);
        let checked = messages.enumerate().map_while(|(place, mut said)| {
            inactive.extend(said.is_inactive.then_some(place));
            if !is_fixed && said.message.external_id.is_none() {
                said.message.external_id = Some(message_ids.next(said.message.body.as_str()));
            }
            updated_at = updated_at.max(said.message.at);
            first_time = first_time.or(said.message.at);
            let checked = messages::check(&said.message);
            let checked = checked.map_err(|error| Error::Invalid(format!("message {}: {error}", place + 1)));
            failure = checked.and_then(|()| self.stage_files(&mut said, source, &mut attached)).err();
            failure.is_none().then_some(said.message)
        });
        let messages = NewMessages::collect(repo, checked)?;
        failure.map_or(Ok(()), Err)?;
        let others = extras.fields.values().chain(&extras.records).chain(session.metadata.values());
        others.clone().try_for_each(|json| text::check_depth(json.as_str().as_bytes(), 0))?;

        session.id = match id {
            ChatId::Source(id) => self.id_for(id)?,
            ChatId::Content(mut hasher) => self
                .content_ids
                .of_hash(hasher.update(self.user.unwrap_or_default().as_bytes()).finalize())
                .into(),
        };
        session.user = self.user.map(String::from).or(session.user);
        session.title = session.title.or_else(|| first_words(&messages, &inactive));
        if session.created_at == Timestamp::UNIX_EPOCH {
            session.created_at = first_time.unwrap_or_default();
        }
        let parent = |(id, tool_call)| Some(Parent { session: self.id_for(id).ok()?, turn: None, tool_call });
        let parents = parents.into_iter().filter_map(parent).collect();
        let bytes = messages.line_bytes() + others.map(|json| json.as_str().len()).sum::<usize>();
        let origin = Default::default();
        let version = (updated_at.unwrap_or_default(), messages.len() + extras.records.len());
        Ok(Prepared {
            origin,
            format,
            bytes,
            session,
            parents,
            version: (!is_fixed).then_some(version),
            messages,
            inactive,
            attached,
            extras,
        })
    }

    /// Two users who import one file get a chat each.
    fn id_for(&self, source_id: String) -> Result<SessionId> {
        let id = match self.user {
            Some(user) => format!("{source_id}-{}", &blake3::hash(user.as_bytes()).to_hex()[..12]),
            None => source_id,
        };
        name_for(&id).map(|_| id.into())
    }

    fn stage_files(
        &mut self,
        said: &mut Said,
        source: &mut Source,
        all: &mut HashMap<String, Staged>,
    ) -> Result<()> {
        for path in std::mem::take(&mut said.files) {
            // One that cannot be opened is named with the files that were not imported.
            let Some(Ok(mut content)) = source.open(&path) else { continue };
            let staged = self.repo.backend().stage(&mut content)?;
            let name = path.rsplit('/').next().unwrap_or_default();
            let blake3 = blake3::Hash::from(staged.hash).to_string();
            let media_type = media_type_of(name);
            said.message.attachments.push(Attachment {
                name: name.into(),
                media_type,
                size: staged.size,
                blake3: blake3.clone(),
            });
            all.insert(blake3, staged);
            self.attached.insert(path);
        }
        Ok(())
    }
}

/// Why nobody could read the chat, or some of it.
pub fn unreadable(messages: &NewMessages) -> Option<String> {
    let is_blank = |body| Content::text_of(body).is_empty() && Content::of(body).is_empty();
    let unknown =
        messages.readable().filter(|(role, body)| **role == Role::Unknown && is_blank(body)).count();
    if unknown > 0 {
        return Some(format!(
            "{unknown} of its {} messages have a shape that Sheaf does not know",
            messages.len()
        ));
    }
    let has_nothing = messages.len() > 0 && messages.readable().all(|(_, body)| is_blank(body));
    has_nothing.then(|| "Sheaf finds nothing to read in its messages".into())
}

fn first_words(messages: &NewMessages, inactive: &HashSet<usize>) -> Option<String> {
    let said = messages
        .readable()
        .enumerate()
        .filter(|(place, (role, _))| **role == Role::User && !inactive.contains(place));
    said.filter_map(|(_, (_, body))| excerpt(&Content::text_of(body), TITLE_CHARS)).next()
}

fn media_type_of(name: &str) -> String {
    match name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "jpg" | "jpeg" => "image/jpeg".into(),
        image @ ("png" | "gif" | "webp") => format!("image/{image}"),
        "wav" => "audio/wav".into(),
        "pdf" => "application/pdf".into(),
        _ => "application/octet-stream".into(),
    }
}
