//! Pairs tool calls with their results. Real transcripts reuse call ids, so a result answers the latest call
//! with its id that is still open.

use super::messages::Messages;
use super::stream::Source;
use crate::backend::Order;
use crate::error::{Error, Result};
use crate::model::{Budget, Content, Message, PendingCall, Role};
use crate::repo::logs::ALL;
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
        self.read(|view, folder, _| {
            let (mut page, mut spent, mut is_whole) = (Page::default(), 0u64, false);
            for message in Source::visible(view, folder, ALL, Order::Descending)? {
                let Ok(next) = &message else {
                    page.push(message)?;
                    continue;
                };
                let (cost, limit) = match budget {
                    Budget::Messages(limit) => (1, limit),
                    Budget::Tokens(limit) => {
                        (next.token_count.unwrap_or(next.body.as_str().len().div_ceil(4) as u64), limit)
                    }
                };
                spent = spent.saturating_add(cost);
                if limit == 0 || (spent > limit && is_whole) {
                    break;
                }
                let may_begin = !is_whole && next.content().tool_results.is_empty();
                // No call is looked for beyond what the user said, since a result may have none.
                let is_boundary = next.role == Role::User;
                page.push(message)?;
                if may_begin {
                    let Outline { start, orphans } = Outline::of(page.iter().rev());
                    is_whole =
                        start < page.len() && (is_boundary || orphans.last() != Some(&(page.len() - 1)));
                }
            }
            let mut page = page.reversed();
            let Outline { start, orphans } = Outline::of(page.iter());
            let mut kept = (0..).map(|index| index >= start && orphans.binary_search(&index).is_err());
            page.items.retain(|_| kept.next() == Some(true));
            Ok(page)
        })
    }
}

/// The messages that `messages` needs before it in order not to begin with a result, oldest first. `earlier`
/// comes newest first.
pub fn calls_before(
    messages: &[Message],
    earlier: impl Iterator<Item = Result<Message>>,
) -> Result<Vec<Message>> {
    let opening = &messages[..messages.iter().take_while(|message| uses_tools(&message.content())).count()];
    let (mut needed, mut earlier) =
        (Vec::new(), earlier.filter(|message| !matches!(message, Err(Error::Damaged(_)))));
    while Outline::of(needed.iter().rev().chain(opening)).start > 0 {
        match earlier.next().transpose()? {
            Some(message) if uses_tools(&message.content()) => needed.push(message),
            _ => return Ok(Vec::new()),
        }
    }
    needed.reverse();
    Ok(needed)
}

/// The messages that `messages` needs after it in order not to end with an open call. `later` comes oldest first.
pub fn results_after(
    messages: &[Message],
    later: impl Iterator<Item = Result<Message>>,
) -> Result<Vec<Message>> {
    let closing = messages.iter().rev().take_while(|message| uses_tools(&message.content())).count();
    let (mut open, mut needed) = (Vec::new(), Vec::new());
    for message in &messages[messages.len() - closing..] {
        pair(&mut open, message.seq, message.content());
    }
    let mut later = later.filter(|message| !matches!(message, Err(Error::Damaged(_))));
    while !open.is_empty()
        && let Some(message) = later.next().transpose()?.filter(|message| uses_tools(&message.content()))
    {
        pair(&mut open, message.seq, message.content());
        needed.push(message);
    }
    Ok(needed)
}

/// Where a run of messages has results without their calls.
struct Outline {
    /// What comes before this is the end of an exchange with tools that began earlier.
    start: usize,
    orphans: Vec<usize>,
}

impl Outline {
    fn of<'a>(messages: impl Iterator<Item = &'a Message>) -> Self {
        let (mut outline, mut open, mut is_opening) =
            (Self { start: 0, orphans: Vec::new() }, Vec::new(), true);
        for (index, message) in messages.enumerate() {
            let content = message.content();
            is_opening &= uses_tools(&content);
            if !pair(&mut open, message.seq, content) {
                outline.orphans.push(index);
                if is_opening {
                    outline.start = index + 1;
                    open.clear();
                }
            }
        }
        outline
    }
}

fn uses_tools(content: &Content) -> bool {
    !content.tool_calls.is_empty() || !content.tool_results.is_empty()
}

/// Opens a message's calls and closes those that it answers. Says whether each of its results had a call.
fn pair(open: &mut Vec<PendingCall>, seq: u64, content: Content) -> bool {
    open.extend(content.tool_calls.into_iter().map(|call| PendingCall { seq, call }));
    let mut close = |id: &str| open.iter().rposition(|open| open.call.id == id).map(|at| open.remove(at));
    content.tool_results.iter().filter(|result| close(&result.call_id).is_none()).count() == 0
}
