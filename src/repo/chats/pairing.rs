//! Which result answers which call, and so where a chat can be cut without parting what a provider wants together.

use super::messages::Messages;
use crate::error::{Error, Result};
use crate::model::{Content, Message, PendingCall, Role, ToolCall, ToolResult};
use crate::repo::{Page, Reads};

/// How far beyond a cut the reasoning is looked for that led to what follows it.
const REASONING_REACH: usize = 64;

impl<S: Reads> Messages<'_, S> {
    /// The tool calls that have no result, oldest first.
    pub fn pending_tool_calls(&self) -> Result<Page<PendingCall>> {
        let mut open = OpenCalls::default();
        let mut page = Page::default();
        for message in self.stream(..)? {
            match message.map(Link::of) {
                Ok(link) => drop(open.add(&link)),
                Err(error) => page.push(Err(error))?,
            }
        }
        page.items = open.calls.into_iter().map(|(_, pending)| pending).collect();
        Ok(page)
    }
}

/// A message with its content.
pub struct Link {
    pub message: Message,
    pub content: Content,
}

impl Link {
    pub fn of(message: Message) -> Self {
        Self { content: message.content(), message }
    }

    /// What the body says counts where the envelope has no role that Sheaf knows.
    pub fn role(&self) -> &Role {
        match (&self.message.role, &self.content.role) {
            (Role::Unknown | Role::Other(_), stated) if *stated != Role::Unknown => stated,
            (role, _) => role,
        }
    }

    /// Whether the user speaks. Several providers give results the user's role too.
    pub fn is_said(&self) -> bool {
        *self.role() == Role::User && self.content.tool_results.is_empty()
    }

    fn is_only_reasoning(&self) -> bool {
        self.content.reasoning.is_some() && self.content.text.is_empty() && self.content.tool_calls.is_empty()
    }
}

/// The calls that have no result yet. Those that a model has made at one go have the same round.
#[derive(Default)]
pub struct OpenCalls {
    calls: Vec<(usize, PendingCall)>,
    round: usize,
}

impl OpenCalls {
    /// Opens a message's calls and closes those that it answers. Returns the seq of the earliest message that it
    /// answers or its own, or `None` if one of its results has no call.
    pub fn add(&mut self, Link { message, content }: &Link) -> Option<u64> {
        let opened =
            content.tool_calls.iter().map(|call| PendingCall { seq: message.seq, call: call.clone() });
        self.calls.extend(opened.map(|pending| (self.round, pending)));
        let mut earliest = Some(message.seq);
        for result in &content.tool_results {
            let call = self.find(result).map(|place| self.calls.remove(place).1.seq);
            // Where a model asks for tools in its text, their results name no call and need none.
            let needs_none = result.call_id.is_empty() && result.name.is_empty();
            earliest =
                earliest.zip(call.or(needs_none.then_some(message.seq))).map(|(one, other)| one.min(other));
        }
        if message.role != Role::Assistant || !content.tool_results.is_empty() {
            self.round += 1;
        }
        earliest
    }

    /// Ids may be missing or come again, so a result answers the first call that fits in the latest round that has one.
    fn find(&self, result: &ToolResult) -> Option<usize> {
        let first_of_latest = |fits: &dyn Fn(&ToolCall) -> bool| {
            let latest = self.calls.iter().rposition(|(_, open)| fits(&open.call))?;
            let round = self.calls[latest].0;
            let start = self.calls.partition_point(|(other, _)| *other < round);
            (start..=latest).find(|&place| fits(&self.calls[place].1.call))
        };
        first_of_latest(&|call| is_sure_answer(result, call) && is_same_tool(result, call))
            .or_else(|| first_of_latest(&|call| is_sure_answer(result, call)))
            .or_else(|| first_of_latest(&|call| may_answer(result, call) && is_same_tool(result, call)))
            .or_else(|| first_of_latest(&|call| may_answer(result, call)))
    }
}

fn is_sure_answer(result: &ToolResult, call: &ToolCall) -> bool {
    !call.id.is_empty() && call.id == result.call_id
}

fn may_answer(result: &ToolResult, call: &ToolCall) -> bool {
    call.id.is_empty() || result.call_id.is_empty() || call.id == result.call_id
}

fn is_same_tool(result: &ToolResult, call: &ToolCall) -> bool {
    result.name.is_empty() || result.name == call.name
}

/// For each message, whether it and all after it make sense without those before.
pub fn cuts(links: &[Link]) -> Vec<bool> {
    let mut open = OpenCalls::default();
    let mut reasoning = None;
    let mut earliest_needed = Vec::with_capacity(links.len());
    for link in links {
        // Reasoning that is a message of its own belongs to all that the model says or calls after it.
        reasoning = reasoning.filter(|_| *link.role() == Role::Assistant);
        let follows_reasoning =
            earliest_needed.len().checked_sub(1).is_some_and(|last| links[last].is_only_reasoning());
        if link.is_only_reasoning() && !follows_reasoning {
            reasoning = Some(link.message.seq);
        }
        let answered = open.add(link).unwrap_or(0);
        earliest_needed.push(answered.min(reasoning.unwrap_or(u64::MAX)));
    }
    let mut earliest = u64::MAX;
    let mut cuts = vec![false; links.len()];
    for (place, link) in links.iter().enumerate().rev() {
        earliest = earliest.min(earliest_needed[place]);
        cuts[place] = earliest >= link.message.seq;
    }
    cuts
}

/// On a walk back through a chat, tells when all that is needed to find the [`cuts`] has been read.
#[derive(Default)]
pub struct WalkBack {
    /// The results whose calls have not come yet.
    wanted: Vec<ToolResult>,
    /// How many of the model's messages have come one after another since nothing more was needed.
    beyond: usize,
}

impl WalkBack {
    pub fn pass(&mut self, Link { content, .. }: &Link) {
        let results = content.tool_results.iter();
        self.wanted.extend(results.map(|result| ToolResult { text: String::new(), ..result.clone() }));
        for call in &content.tool_calls {
            let find = |fits: fn(&ToolResult, &ToolCall) -> bool| {
                self.wanted.iter().rposition(|result| fits(result, call) && is_same_tool(result, call))
            };
            let by_id = || self.wanted.iter().rposition(|result| is_sure_answer(result, call));
            if let Some(place) = find(is_sure_answer).or_else(by_id).or_else(|| find(may_answer)) {
                self.wanted.remove(place);
            }
        }
    }

    /// Whether `last`, which has just been passed and is not wanted for itself, is far enough back. No call is looked
    /// for beyond what the user said, since a result may have none.
    pub fn may_stop_at(&mut self, last: &Link) -> bool {
        self.beyond = if self.wanted.is_empty() { self.beyond + 1 } else { 0 };
        last.is_said()
            || (self.beyond > 0 && *last.role() != Role::Assistant)
            || self.beyond > REASONING_REACH
    }
}

/// The messages that `messages` needs before it in order not to begin inside an exchange, oldest first. `earlier`
/// comes newest first.
pub fn calls_before(
    messages: &[Message],
    earlier: impl Iterator<Item = Result<Message>>,
) -> Result<Vec<Message>> {
    let mut links: Vec<_> =
        messages.iter().cloned().map(Link::of).take_while(|link| !link.is_said()).collect();
    let own = links.len();
    let mut walk = WalkBack::default();
    links.reverse();
    links.iter().for_each(|link| walk.pass(link));
    for link in readable(earlier).take(if own == 0 { 0 } else { usize::MAX }) {
        let link = link?;
        walk.pass(&link);
        let is_far_enough = walk.may_stop_at(&link);
        links.push(link);
        if is_far_enough {
            break;
        }
    }
    links.reverse();
    let first_own = links.len() - own;
    let start = cuts(&links).into_iter().take(first_own + 1).rposition(|is_cut| is_cut).unwrap_or(first_own);
    Ok(links.drain(start..first_own).map(|link| link.message).collect())
}

/// The messages that `messages` needs after it in order not to end with an open call. `later` comes oldest first.
pub fn results_after(
    messages: &[Message],
    later: impl Iterator<Item = Result<Message>>,
) -> Result<Vec<Message>> {
    let closing: Vec<_> =
        messages.iter().rev().cloned().map(Link::of).take_while(|link| !link.is_said()).collect();
    let mut open = OpenCalls::default();
    closing.iter().rev().for_each(|link| _ = open.add(link));
    let (mut needed, mut answered, mut later) = (Vec::new(), 0, readable(later));
    while !open.calls.is_empty()
        && let Some(link) = later.next().transpose()?.filter(|link| !link.is_said())
    {
        answered = if link.content.tool_results.is_empty() { answered } else { needed.len() + 1 };
        open.add(&link);
        needed.push(link.message);
    }
    needed.truncate(answered);
    Ok(needed)
}

fn readable(messages: impl Iterator<Item = Result<Message>>) -> impl Iterator<Item = Result<Link>> {
    messages.filter(|message| !matches!(message, Err(Error::Damaged(_)))).map(|message| message.map(Link::of))
}
