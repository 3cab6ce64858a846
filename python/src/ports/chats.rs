//! The ports whose files lie in a chat's folder.

use serde::{Deserialize, Serialize};
use sheafdb::{
    Amendment, Appended, Attachment, Budget, Follower, Json, Message, Messages, NewAttachment, NewMessage,
    Page, Reads, Result, Sessions, Summaries, Summary, Trace, Traces, Window,
};

use super::documents;
use crate::call::{Answer, Call, Paging, Writer, page, value};
use crate::handles::seconds;
use crate::streams::Source;

#[derive(Deserialize)]
struct Filter {
    user: Option<String>,
    agent: Option<String>,
    tag: Option<String>,
    archived: Option<bool>,
    parent: Option<String>,
}

/// The bound that both kinds of listing share is private to the library.
macro_rules! narrowed {
    ($query:expr, $filter:expr) => {{
        let Filter { user, agent, tag, archived, parent } = $filter;
        let query = user.iter().fold($query, |query, user| query.user(user));
        let query = agent.iter().fold(query, |query, agent| query.agent(agent));
        let query = tag.iter().fold(query, |query, tag| query.tag(tag));
        let query = archived.into_iter().fold(query, |query, archived| query.archived(archived));
        parent.iter().fold(query, |query, parent| query.children_of(parent))
    }};
}

pub fn sessions(port: Sessions, call: &mut Call) -> Result<Answer> {
    methods!(call {
        list(paging: Paging, filter: Filter) => fetch!(narrowed!(port.list(), filter), paging),
        headers(paging: Paging, filter: Filter) => fetch!(narrowed!(port.headers(), filter), paging),
        header(id: String) => value(port.header(id)),
        _ => documents::read(&port, call).transpose().unwrap_or_else(|| write_sessions(port, call)),
    })
}

pub fn write_sessions<S: Writer>(port: Sessions<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        fork(id: String, at: Option<u64>, new_id: Option<String>) => S::answer(match new_id {
            Some(new_id) => port.fork_as(id, at, new_id),
            None => port.fork(id, at),
        }),
        _ => documents::write(port, call),
    })
}

pub fn messages(port: Messages, call: &mut Call) -> Result<Answer> {
    read_messages(&port, |after| port.follow(after), call)
        .transpose()
        .unwrap_or_else(|| write_messages(port, call))
}

/// `None` if the method is not a read.
pub fn read_messages<S: Reads>(
    port: &Messages<S>,
    follow: impl FnOnce(u64) -> Follower,
    call: &mut Call,
) -> Result<Option<Answer>> {
    let answer = methods!(call {
        range(first: u64, last: Option<u64>) => page(port.range(seqs(first, last))),
        last(count: usize) => page(port.last(count)),
        retracted() => page(port.retracted()),
        get(id: String) => value(port.get(id)),
        get_by_external_id(external_id: String) => value(port.get_by_external_id(&external_id)),
        last_seq() => value(port.last_seq()),
        window(tokens: u64, keeps_system_prompt: bool, starts_with_user: bool) => {
            let window = Window::of(Budget::Tokens(tokens));
            let window = if keeps_system_prompt { window.keeping_system_prompt() } else { window };
            let window = if starts_with_user { window.starting_with_user() } else { window };
            page(counted_window(port, window, call.contents.pop()))
        },
        pending_tool_calls() => page(port.pending_tool_calls()),
        drafts(paging: Paging) => fetch!(port.drafts(), paging),
        wait(after: u64, timeout: f64) => page(follow(after).wait(seconds(timeout)?)),
        open_attachment(attachment: Attachment) => port.open_attachment(&attachment).map(Answer::Content),
        _ => return Ok(None),
    });
    answer.map(Some)
}

pub fn write_messages<S: Writer>(port: Messages<S>, call: &mut Call) -> Result<Answer> {
    let expecting = |last_seq: Option<u64>| last_seq.map(|last_seq| port.if_last_seq(last_seq));
    methods!(call {
        append(message: NewMessage, if_last_seq: Option<u64>, attachments: Vec<(String, String)>) => {
            let files = attachments.into_iter().zip(call.contents.drain(..));
            let files = files.map(|((name, media_type), content)| NewAttachment::new(name, media_type, content));
            S::shaped(expecting(if_last_seq).as_ref().unwrap_or(&port).append_with(message, files), Stored::from)
        },
        append_all(bodies: Json, if_last_seq: Option<u64>) => {
            let messages = bodies.elements().map(NewMessage::new);
            let appended = expecting(if_last_seq).as_ref().unwrap_or(&port).append_all(messages);
            S::shaped(appended, |all| all.into_iter().map(Stored::from).collect::<Vec<_>>())
        },
        amend(seq: u64, amendment: Amendment) => S::answer(port.amend(seq, amendment)),
        retract(first: u64, last: Option<u64>) => S::answer(port.retract(seqs(first, last))),
        restore(first: u64, last: Option<u64>) => S::answer(port.restore(seqs(first, last))),
        purge(first: u64, last: Option<u64>) => S::answer(port.purge(seqs(first, last))),
        push_draft(id: String, text: String) => S::answer(port.draft(id).push(text)),
        finish_draft(id: String, body: Option<Json>) => {
            let finished = match body {
                Some(body) => port.draft(id).finish_with(|_| NewMessage::new(body)),
                None => port.draft(id).finish(),
            };
            S::shaped(finished, Stored::from)
        },
        discard_draft(id: String) => S::answer(port.draft(id).discard()),
    })
}

fn seqs(first: u64, last: Option<u64>) -> std::ops::RangeInclusive<u64> {
    first..=last.unwrap_or(u64::MAX)
}

#[derive(Serialize)]
pub struct Stored {
    #[serde(flatten)]
    message: Message,
    duplicate: bool,
}

impl From<Appended> for Stored {
    fn from(Appended { message, duplicate, .. }: Appended) -> Self {
        Self { message, duplicate }
    }
}

pub fn summaries(port: Summaries, call: &mut Call) -> Result<Answer> {
    methods!(call {
        get(number: u64) => value(port.get(number)),
        list(paging: Paging) => fetch!(port.list(), paging),
        context() => value(port.context().map(|context| (context.summaries, context.messages, context.damage))),
        _ => write_summaries(port, call),
    })
}

pub fn write_summaries<S: Writer>(port: Summaries<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        save(summary: Summary) => S::answer(port.save(summary)),
        delete(number: u64) => S::answer(port.delete(number)),
    })
}

pub fn traces(port: Traces, call: &mut Call) -> Result<Answer> {
    methods!(call {
        get(id: String) => value(port.get(id)),
        headers(paging: Paging, turn: Option<String>) => {
            fetch!(turn.map_or_else(|| port.headers(), |turn| port.of_turn(&turn)), paging)
        },
        descendants(paging: Paging, turn: String) => fetch!(port.descendants(&turn), paging),
        tokens() => value(port.tokens()),
        _ => write_traces(port, call),
    })
}

pub fn write_traces<S: Writer>(port: Traces<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        record(trace: Trace) => S::answer(port.record(trace)),
        delete(id: String) => S::answer(port.delete(id)),
    })
}

/// `counter` is a Python function. The first exception that it raises ends the window.
fn counted_window<S: Reads>(
    port: &Messages<S>,
    window: Window,
    counter: Option<Source>,
) -> Result<Page<Message>> {
    let Some(counter) = counter else { return port.window(window) };
    let failure = std::cell::OnceCell::new();
    let count = |message: &Message| {
        let counted = Json::new(message).and_then(|json| counter.call(json.as_str()));
        counted.map_err(|error| failure.set(error)).unwrap_or(u64::MAX)
    };
    let page = port.window(window.counted_by(count));
    failure.into_inner().map_or(page, Err)
}
