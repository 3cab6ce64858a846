//! Pairs tool calls with their results. Real transcripts reuse call ids, so a result answers the latest call
//! with its id that is still open.

use super::messages::Messages;
use super::stream::Source;
use crate::error::{Error, Result};
use crate::model::{Budget, Content, Message, PendingCall, Role, is_reasoning};
use crate::repo::{Page, Reads};

impl<S: Reads> Messages<'_, S> {
    /// The tool calls that have no result, oldest first.
    pub fn pending_tool_calls(&self) -> Result<Page<PendingCall>> {
        let mut pending = Page::default();
        for message in self.stream(..)? {
            match message {
                Ok(message) => drop(pair(&mut pending.items, message.seq, message.content())),
                Err(error) => pending.push(Err(error))?,
            }
        }
        Ok(pending)
    }

    /// The newest messages that fit in `budget`, oldest first, with no result whose call is left out. If not
    /// even the newest message fits with its call, those are returned all the same.
    pub fn window(&self, budget: Budget) -> Result<Page<Message>> {
        let (Budget::Messages(limit) | Budget::Tokens(limit)) = budget;
        let cost = |message: &Message| match budget {
            Budget::Messages(_) => 1,
            Budget::Tokens(_) => {
                message.token_count.unwrap_or(message.body.as_str().len().div_ceil(4) as u64)
            }
        };
        self.read(|view, folder, last_seq| {
            let (mut taken, mut wanted, mut spent) = (Page::<Link>::default(), Wanted::default(), 0u64);
            for link in Source::newest_first(view, folder, last_seq).map(|message| message.map(Link::of)) {
                if let Ok(link) = &link {
                    spent = spent.saturating_add(cost(&link.message));
                    let may_stop = |oldest: &Link| oldest.is_said() || wanted.allows_cut_after(Some(link));
                    if limit == 0 || (spent > limit && taken.last().is_some_and(may_stop)) {
                        break;
                    }
                    wanted.step_back(link);
                }
                taken.push(link)?;
            }
            let mut open = Vec::new();
            taken.items.reverse();
            taken.items.retain(|link| pair(&mut open, link.message.seq, link.content.clone()));
            let (mut start, mut wanted, mut spent) = (taken.len(), Wanted::default(), 0u64);
            for (index, link) in taken.iter().enumerate().rev() {
                spent = spent.saturating_add(cost(&link.message));
                wanted.step_back(link);
                if wanted.allows_cut_after(taken[..index].last()) && (spent <= limit || start == taken.len())
                {
                    start = index;
                }
            }
            taken.items.drain(..start);
            taken.damage.dedup();
            taken.try_map(|link| Ok(link.message))
        })
    }
}

/// The messages that `messages` needs before it in order not to begin inside an exchange, oldest first. `earlier`
/// comes newest first.
pub fn calls_before(
    messages: &[Message],
    earlier: impl Iterator<Item = Result<Message>>,
) -> Result<Vec<Message>> {
    let opening: Vec<_> = messages.iter().cloned().map(Link::of).take_while(|link| !link.is_said()).collect();
    let (mut wanted, mut needed) = (Wanted::default(), Vec::new());
    opening.iter().rev().for_each(|link| wanted.step_back(link));
    for link in readable(earlier).take(if opening.is_empty() { 0 } else { usize::MAX }) {
        let link = link?;
        if link.is_said() || wanted.allows_cut_after(Some(&link)) {
            break;
        }
        wanted.step_back(&link);
        needed.push(link.message);
    }
    needed.reverse();
    Ok(if wanted.allows_cut_after(None) { needed } else { Vec::new() })
}

/// The messages that `messages` needs after it in order not to end with an open call. `later` comes oldest first.
pub fn results_after(
    messages: &[Message],
    later: impl Iterator<Item = Result<Message>>,
) -> Result<Vec<Message>> {
    let closing: Vec<_> =
        messages.iter().rev().cloned().map(Link::of).take_while(|link| !link.is_said()).collect();
    let (mut open, mut needed, mut answered, mut later) = (Vec::new(), Vec::new(), 0, readable(later));
    closing.into_iter().rev().for_each(|link| _ = pair(&mut open, link.message.seq, link.content));
    while !open.is_empty()
        && let Some(Link { message, content }) = later.next().transpose()?.filter(|link| !link.is_said())
    {
        answered = if content.tool_results.is_empty() { answered } else { needed.len() + 1 };
        pair(&mut open, message.seq, content);
        needed.push(message);
    }
    needed.truncate(answered);
    Ok(needed)
}

/// A message with its calls and results.
struct Link {
    message: Message,
    content: Content,
}

impl Link {
    fn of(message: Message) -> Self {
        Self { content: message.content(), message }
    }

    /// No call is looked for beyond what the user said, since a result may have none.
    fn is_said(&self) -> bool {
        self.message.role == Role::User && self.content.tool_results.is_empty()
    }
}

/// On a walk back through a chat, the ids of the results whose calls have not come yet.
#[derive(Default)]
struct Wanted(Vec<String>);

impl Wanted {
    fn step_back(&mut self, Link { content, .. }: &Link) {
        self.0.extend(content.tool_results.iter().map(|result| result.call_id.clone()));
        for call in &content.tool_calls {
            self.0.iter().rposition(|id| *id == call.id).map(|at| self.0.remove(at));
        }
    }

    /// Whether what has been walked through makes sense without the message before it.
    fn allows_cut_after(&self, before: Option<&Link>) -> bool {
        self.0.is_empty() && !before.is_some_and(|link| is_reasoning(&link.message.body))
    }
}

fn readable(messages: impl Iterator<Item = Result<Message>>) -> impl Iterator<Item = Result<Link>> {
    messages.filter(|message| !matches!(message, Err(Error::Damaged(_)))).map(|message| message.map(Link::of))
}

/// Opens a message's calls and closes those that it answers. Says whether each of its results had a call.
fn pair(open: &mut Vec<PendingCall>, seq: u64, content: Content) -> bool {
    open.extend(content.tool_calls.into_iter().map(|call| PendingCall { seq, call }));
    let mut close = |id: &str| open.iter().rposition(|open| open.call.id == id).map(|at| open.remove(at));
    content.tool_results.iter().filter(|result| close(&result.call_id).is_none()).count() == 0
}
