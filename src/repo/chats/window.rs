//! The newest messages that fit in a model's context, cut where a provider accepts it.

use std::fmt;

use super::messages::Messages;
use super::pairing::{Link, OpenCalls, WalkBack, cuts};
use super::stream::Source;
use crate::backend::{Folder, Order, View};
use crate::error::Result;
use crate::model::{Budget, Message, Role};
use crate::repo::logs::{ALL, readable};
use crate::repo::{Page, Reads};

const BYTES_PER_TOKEN: usize = 4;
/// Providers scale a larger image down to about this.
const IMAGE_TOKENS: usize = 1600;
/// A rough figure for documents, sound and video.
const MEDIA_BYTES_PER_TOKEN: usize = 64;

/// What a window may hold, and how that is counted. A [`Budget`] alone is one too.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let messages = store.messages(&store.sessions().create(NewSession::new())?.id);
/// messages.append_all([NewMessage::system("Be brief."), NewMessage::user("Hi there"), NewMessage::user("To Lyon?")])?;
/// let words = |message: &Message| message.content().text.split(' ').count() as u64;
/// let window = messages.window(Window::of(Budget::Tokens(4)).counted_by(words).keeping_system_prompt())?;
/// assert_eq!(window.iter().map(|message| message.seq).collect::<Vec<_>>(), [1, 3]);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Window<'a> {
    budget: Budget,
    counter: Option<Counter<'a>>,
    keeps_system_prompt: bool,
    starts_with_user: bool,
}

type Counter<'a> = Box<dyn Fn(&Message) -> u64 + 'a>;

impl<'a> Window<'a> {
    /// A window within `budget`.
    pub fn of(budget: Budget) -> Self {
        Self { budget, counter: None, keeps_system_prompt: false, starts_with_user: false }
    }

    /// Counts each message's tokens with `count`, in place of its `token_count` or Sheaf's estimate.
    pub fn counted_by(self, count: impl Fn(&Message) -> u64 + 'a) -> Self {
        Self { counter: Some(Box::new(count)), ..self }
    }

    /// Keeps the system and developer messages that the chat begins with. They count toward the budget.
    pub fn keeping_system_prompt(self) -> Self {
        Self { keeps_system_prompt: true, ..self }
    }

    /// Cuts only before what the user said, as Bedrock and Gemini want it.
    pub fn starting_with_user(self) -> Self {
        Self { starts_with_user: true, ..self }
    }

    fn cost(&self, link: &Link) -> u64 {
        match (self.budget, &self.counter) {
            (Budget::Messages(_), _) => 1,
            (Budget::Tokens(_), Some(count)) => count(&link.message),
            (Budget::Tokens(_), None) => link.message.token_count.unwrap_or_else(|| estimate(link)),
        }
    }

    fn fill(&self, view: &dyn View, folder: &Folder, last_seq: u64) -> Result<Page<Message>> {
        let (Budget::Messages(limit) | Budget::Tokens(limit)) = self.budget;
        let prompt = if self.keeps_system_prompt { system_prompt(view, folder)? } else { Vec::new() };
        let room = prompt.iter().fold(limit, |room, link| room.saturating_sub(self.cost(link)));
        let after = prompt.last().map_or(0, |last| last.message.seq);
        let newest_first = Source::newest_first(view, folder, last_seq)
            .take_while(|message| limit > 0 && !message.as_ref().is_ok_and(|message| message.seq <= after));
        let Page { items: read, mut damage, .. } = self.read_back(newest_first, room)?;

        // No provider takes a result whose call is gone.
        let mut open = OpenCalls::default();
        let (mut links, costs): (Vec<_>, Vec<_>) =
            read.into_iter().rev().filter(|(link, _)| open.add(link).is_some()).unzip();
        let mut start = None;
        let mut spent = 0u64;
        for (place, is_cut) in cuts(&links).into_iter().enumerate().rev() {
            spent = spent.saturating_add(costs[place]);
            if is_cut
                && (links[place].is_said() || !self.starts_with_user)
                && (spent <= room || start.is_none())
            {
                start = Some(place);
            }
        }
        damage.dedup();
        let items =
            prompt.into_iter().chain(links.drain(start.unwrap_or(0)..)).map(|link| link.message).collect();
        Ok(Page { items, damage, next: None })
    }

    /// More than fits in `room`, newest first, each with its cost.
    fn read_back(
        &self,
        messages: impl Iterator<Item = Result<Message>>,
        room: u64,
    ) -> Result<Page<(Link, u64)>> {
        let mut read = Page::default();
        let mut walk = WalkBack::default();
        let mut spent = 0u64;
        let mut lacks_start = self.starts_with_user;
        for message in messages {
            let link = match message {
                Ok(message) => Link::of(message),
                Err(error) => {
                    read.push(Err(error))?;
                    continue;
                }
            };
            let cost = self.cost(&link);
            spent = spent.saturating_add(cost);
            walk.pass(&link);
            lacks_start &= !link.is_said();
            let is_far_enough = spent > room && !lacks_start && walk.may_stop_at(&link);
            read.items.push((link, cost));
            if is_far_enough {
                break;
            }
        }
        Ok(read)
    }
}

impl From<Budget> for Window<'_> {
    fn from(budget: Budget) -> Self {
        Self::of(budget)
    }
}

impl fmt::Debug for Window<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("budget", &self.budget).finish_non_exhaustive()
    }
}

impl<S: Reads> Messages<'_, S> {
    /// The newest messages that fit in a [`Budget`] or a [`Window`], oldest first. No result is parted from its call, and
    /// no call from its reasoning. If not even the newest message fits with those, they are returned all the same.
    pub fn window<'w>(&self, window: impl Into<Window<'w>>) -> Result<Page<Message>> {
        let window = window.into();
        self.read(|view, folder, last_seq| window.fill(view, folder, last_seq))
    }
}

fn system_prompt(view: &dyn View, folder: &Folder) -> Result<Vec<Link>> {
    let links =
        readable(Source::visible(view, folder, ALL, Order::Ascending)?).map(|message| message.map(Link::of));
    let is_prompt = |link: &Link| *link.role() == Role::System || link.role().as_str() == "developer";
    links.take_while(|link| link.as_ref().map_or(true, is_prompt)).collect()
}

fn estimate(Link { message, content }: &Link) -> u64 {
    let mut text_bytes = message.body.as_str().len();
    let mut media_tokens = 0;
    for media in &content.media {
        let bytes = media.data.as_ref().map_or(0, String::len);
        text_bytes = text_bytes.saturating_sub(bytes);
        media_tokens += match media.media_type.starts_with("image/") {
            true => IMAGE_TOKENS,
            false => IMAGE_TOKENS.max(bytes / MEDIA_BYTES_PER_TOKEN),
        };
    }
    (text_bytes.div_ceil(BYTES_PER_TOKEN) + media_tokens) as u64
}
