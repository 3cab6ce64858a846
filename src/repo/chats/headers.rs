//! Computes the header of a chat's folder.

use std::sync::Arc;

use super::amendments::Amendments;
use super::files;
use super::line::StoredLine;
use crate::backend::{Folder, Header, Indexer, Order, Row, View, name_for};
use crate::error::{Damage, Error, Result};
use crate::model::{Content, Conversation, ConversationKind, Session, SessionHeader, excerpt};
use crate::repo::documents::{self, listed};
use crate::repo::slot;

pub const PREVIEW_CHARS: usize = 100;
/// How far back a preview is looked for, past tool calls and their results.
const PREVIEW_MESSAGES: usize = 16;

pub const CHATS: Indexer = Indexer {
    version: 2,
    inputs: &[files::SESSION, files::MESSAGES, files::AMENDMENTS, files::CONVERSATION],
    compute: |view, folder| Some(Summary::of(view, folder)?.into_header()),
};

pub mod groups {
    use std::sync::LazyLock;

    use crate::backend::Group;

    pub fn top_level() -> Group {
        static TOP_LEVEL: LazyLock<Group> = LazyLock::new(|| children_of(""));
        *TOP_LEVEL
    }

    pub fn children_of(folder_name: &str) -> Group {
        Group::new("parent", folder_name)
    }

    pub fn user(user: &str) -> Group {
        Group::new("user", user)
    }

    pub fn agent(agent: &str) -> Group {
        Group::new("agent", agent)
    }

    pub fn tag(tag: &str) -> Group {
        Group::new("tag", tag)
    }

    /// All that a session is in.
    pub fn of(session: &crate::model::Session) -> Vec<Group> {
        let parent = children_of(super::parent_name(session).as_deref().unwrap_or_default());
        let mut groups = vec![parent, archived(session.archived)];
        groups.extend(session.user.as_deref().map(user));
        groups.extend(session.agent.as_deref().map(agent));
        groups.extend(session.tags.iter().map(|name| tag(name)));
        groups
    }

    pub fn archived(archived: bool) -> Group {
        Group::new("archived", if archived { "yes" } else { "no" })
    }
}

pub fn session_header(view: &dyn View, folder: &Folder) -> Option<SessionHeader> {
    Summary::of(view, folder).filter(|summary| summary.is_session).map(|summary| summary.header)
}

pub fn decode(row: &Row) -> Result<Arc<SessionHeader>> {
    row.decoded(|summary| Ok(slot::parse(summary).map_err(|error| Damage::new(&*row.name, None, error))?))
}

/// The folder name of a session's parent.
pub fn parent_name(session: &Session) -> Option<String> {
    name_for(session.parent.as_ref()?.session.as_str()).ok()
}

#[derive(Default)]
struct Summary {
    header: SessionHeader,
    is_session: bool,
    /// `None` without a session that can be read.
    groups: Option<Vec<crate::backend::Group>>,
    is_provisional: bool,
}

impl Summary {
    fn of(view: &dyn View, folder: &Folder) -> Option<Self> {
        let mut summary = Self { is_session: true, ..Self::default() };
        match documents::read::<Session>(view, folder) {
            Ok(Some(session)) => summary.describe(session),
            Ok(None) => match files::exists(view, folder) {
                Ok(false) => return None,
                exists => summary.describe_without_session(view, folder, exists.err()),
            },
            Err(cause) => summary.describe_without_session(view, folder, Some(cause)),
        }
        if name_for(summary.header.id.as_str()).ok().as_deref() != Some(folder.name()) {
            summary.note(
                Damage::new(folder.path(), None, "no id leads to this folder; repair renames it").into(),
            );
        }
        summary.header.updated_at = summary.header.created_at;
        summary.add_messages(view, folder).unwrap_or_else(|error| summary.note(error));
        Some(summary)
    }

    fn describe(&mut self, session: Session) {
        self.groups = Some(groups::of(&session));
        let Session { id, title, user, agent, status, tags, pinned, archived, created_at, .. } = session;
        let parent = session.parent.map(|parent| parent.session);
        self.header = SessionHeader {
            id,
            title,
            user,
            agent,
            status,
            tags,
            pinned,
            archived,
            parent,
            created_at,
            ..Default::default()
        };
    }

    fn describe_without_session(&mut self, view: &dyn View, folder: &Folder, cause: Option<Error>) {
        let conversation = documents::read::<Conversation>(view, folder).unwrap_or_else(|error| {
            self.note(error);
            None
        });
        self.is_session = cause.is_some()
            || conversation.as_ref().is_none_or(|found| found.kind == ConversationKind::Session);
        if self.is_session {
            self.note(cause.unwrap_or_else(|| {
                Damage::new(folder.join(files::SESSION), None, "the file is missing").into()
            }));
        }
        let Conversation { id, created_at, .. } =
            conversation.unwrap_or(Conversation { id: folder.name().into(), ..Default::default() });
        (self.header.id, self.header.created_at) = (id, created_at);
    }

    fn add_messages(&mut self, view: &dyn View, folder: &Folder) -> Result<()> {
        let state = view.log_state(folder, files::MESSAGES)?;
        self.header.message_count = state.count;
        if state.damaged > 0 {
            self.note(
                Damage::new(
                    folder.join(files::MESSAGES),
                    None,
                    "some lines are damaged; `sheaf check` names them",
                )
                .into(),
            );
        }
        if state.count == 0 {
            return Ok(());
        }
        let mut amendments = Amendments::load_hidden(view, folder, 1)?;
        amendments.damage.drain(..).for_each(|damage| self.note(damage.into()));
        self.header.message_count -= amendments.count_hidden(view, folder, state)?.min(state.count);
        let (mut lines, mut is_last) =
            (view.read_log(folder, files::MESSAGES, 1..=u64::MAX, Order::Descending)?, true);
        let mut looked_at = 0;
        while looked_at < PREVIEW_MESSAGES && self.header.preview.is_none() {
            let line = match lines.next_line() {
                Ok(Some(line)) if amendments.hides(line.seq) && !is_last => continue,
                Ok(Some(line)) => StoredLine::parse(&line, folder),
                Ok(None) => break,
                Err(Error::Damaged(_)) => continue,
                Err(error) => return Err(error),
            };
            looked_at += 1;
            let Ok(line) = line.map_err(|error| self.note(error)) else { continue };
            if std::mem::take(&mut is_last) {
                self.header.updated_at = self.header.created_at.max(line.at);
            }
            if !amendments.hides(line.seq)
                && !line
                    .role
                    .as_ref()
                    .is_some_and(|role| ["system", "developer", "tool"].contains(&role.as_str()))
            {
                self.header.preview = line
                    .excerpt
                    .or_else(|| excerpt(&Content::text_of(&line.read_as.or(line.body)?), PREVIEW_CHARS));
            }
        }
        Ok(())
    }

    fn note(&mut self, problem: Error) {
        self.is_provisional |= !matches!(problem, Error::Damaged(_));
        self.header.damaged = true;
        self.header.problem.get_or_insert_with(|| problem.to_string());
    }

    fn into_header(self) -> Header {
        let Self { header, .. } = &self;
        let mut groups = vec![listed::<Conversation>()];
        if self.is_session {
            groups.push(listed::<Session>());
            groups.extend(self.groups.clone().unwrap_or_else(|| groups::of(&Session::default())));
            groups.sort_unstable();
            groups.dedup();
        }
        let newest_first = i64::MAX.abs_diff(header.updated_at.as_microsecond());
        let mut rank = [&[u8::from(!header.pinned)][..], &newest_first.to_be_bytes()].concat();
        rank.extend_from_slice(header.id.as_str().as_bytes());
        let summary = serde_json::to_vec(header).expect("a header is JSON");
        Header { summary, rank, groups, provisional: self.is_provisional }
    }
}
