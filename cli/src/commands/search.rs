//! `search`.

use console::style;
use serde_json::json;
use sheafdb::graph::{Recalled, Source};
use sheafdb::search::{Hit, Search, Snippet};
use sheafdb::{Message, Page, PageToken, Timestamp};

use super::{Context, perspectives};
use crate::failure::Result;
use crate::output::{Output, complain, one_line};

#[derive(clap::Args)]
pub struct Args {
    /// Words that must all occur; those in double quotes must follow each other, and `word*` is a prefix
    #[arg(required = true, value_name = "TEXT")]
    words: Vec<String>,
    /// Only this user's sessions; with --agent, only this sender's messages
    #[arg(long, value_name = "U")]
    user: Option<String>,
    /// Only this session or conversation
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only from this time on: a date, a time, or an age such as 7d
    #[arg(long, value_name = "WHEN", value_parser = crate::input::moment)]
    since: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "WHEN", value_parser = crate::input::moment)]
    before: Option<Timestamp>,
    /// Only messages with this role
    #[arg(long)]
    role: Option<String>,
    /// Only the sessions with this tag
    #[arg(long, conflicts_with = "agent")]
    tag: Option<String>,
    /// Only the sessions in which this agent answers
    #[arg(long, value_name = "A", conflicts_with = "agent")]
    answered_by: Option<String>,
    /// Only the archived sessions, or with `false` only the others
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", conflicts_with = "agent")]
    archived: Option<bool>,
    /// Not in sub-sessions
    #[arg(long, conflicts_with = "agent")]
    top_level: bool,
    /// Only the best hit of each chat
    #[arg(long)]
    one_per_chat: bool,
    /// Go on where an earlier page ended
    #[arg(long, value_name = "TOKEN")]
    after: Option<PageToken>,
    /// How many hits
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Search this agent's messages and memories, whoever may hear them, in place of the sessions
    #[arg(long, value_name = "A")]
    agent: Option<String>,
}

pub fn search(context: &mut Context, args: &Args) -> Result {
    let (store, out, text) = (context.reader()?, &mut context.out, args.words.join(" "));
    let Some(agent) = &args.agent else {
        let search = args.tag.iter().fold(store.search(&text), |search, tag| search.tag(tag));
        let search = args.answered_by.iter().fold(search, |search, agent| search.agent(agent));
        let search = args.archived.into_iter().fold(search, Search::archived);
        let page = fetch(out, if args.top_level { search.top_level() } else { search }, args)?;
        for Hit { session, message, is_title, snippet, .. } in &page {
            let Message { seq, at, role, .. } = message;
            let line = json!({"session": session, "seq": seq, "at": at, "role": role, "is_title": is_title});
            let place =
                if *is_title { format!("{session}  title") } else { format!("{session} #{seq}  {role}") };
            print(out, line, &place, snippet)?;
        }
        return point_on(out, page.next);
    };
    let perspective = perspectives::existing(&store, agent)?;
    let page = fetch(out, perspective.search_unfiltered(&text), args)?;
    page.iter().try_for_each(|hit| {
        let (line, place) = match (&hit.source, &hit.item) {
            (Source::Message(source), Recalled::Message(message)) => (
                json!({"session": source.conversation, "seq": message.seq, "at": message.at, "sender": message.sender}),
                format!("{} #{}  {}", source.conversation, message.seq, message.sender.as_deref().unwrap_or("")),
            ),
            (_, Recalled::Memory(memory)) => (
                json!({"memory": memory.id, "revision": memory.revision, "at": memory.at}),
                format!("{}  memory", memory.id),
            ),
            (Source::Memory { .. }, Recalled::Message(_)) => unreachable!("a source names its item"),
        };
        print(out, line, &place, &hit.snippet)
    })?;
    point_on(out, page.next)
}

/// With `--json` it goes to standard error, so that each line of the output is a hit.
fn point_on(out: &mut Output, next: Option<PageToken>) -> Result {
    let Some(more) = next.map(|token| format!("There are more hits: --after {token}")) else { return Ok(()) };
    if out.is_json {
        complain(&more);
    }
    out.remark(more)
}

fn fetch<T>(out: &mut Output, mut search: Search<T>, args: &Args) -> Result<Page<T>> {
    if let Some(user) = &args.user {
        search = search.user(user);
    }
    if let Some(session) = &args.session {
        search = search.session(session);
    }
    if let Some(role) = &args.role {
        search = search.role(role.as_str());
    }
    if args.one_per_chat {
        search = search.one_per_chat();
    }
    let search = search
        .after(args.after.clone())
        .since(args.since.unwrap_or(Timestamp::MIN))
        .before(args.before.unwrap_or(Timestamp::MAX));
    out.start_progress("Searching", None);
    let page = search.limit(args.limit).fetch()?;
    out.end_progress();
    page.damage.iter().for_each(|damage| out.warn(damage));
    page.is_empty().then(|| out.remark("No hits.")).transpose()?;
    Ok(page)
}

fn print(out: &mut Output, mut line: serde_json::Value, place: &str, snippet: &Snippet) -> Result {
    let Snippet { text, highlights, .. } = snippet;
    if out.is_json {
        (line["snippet"], line["highlights"]) = (json!(text), json!(highlights));
        return out.json(&line);
    }
    let (mut shown, mut done) = (String::new(), 0);
    for range in highlights {
        shown += &one_line(&text[done..range.start]);
        shown += &style(one_line(&text[range.clone()])).bold().yellow().to_string();
        done = range.end;
    }
    out.line(style(one_line(place)).dim())?;
    out.line(format_args!("  {shown}{}", one_line(&text[done..])))
}
