//! `search`.

use console::style;
use serde_json::json;
use sheafdb::graph::{Recalled, Source};
use sheafdb::search::{Search, Snippet};
use sheafdb::{Page, Timestamp};

use super::{Context, perspectives};
use crate::failure::Result;
use crate::output::{Output, one_line};

#[derive(clap::Args)]
pub struct Args {
    /// Words that must all occur; those in double quotes must follow each other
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
        return fetch(out, store.search(&text), args)?.iter().try_for_each(|hit| {
            let (session, message) = (&hit.session, &hit.message);
            let line =
                json!({"session": session, "seq": message.seq, "at": message.at, "role": message.role});
            print(out, line, &format!("{session} #{}  {}", message.seq, message.role), &hit.snippet)
        });
    };
    let perspective = perspectives::existing(&store, agent)?;
    fetch(out, perspective.search_unfiltered(&text), args)?.iter().try_for_each(|hit| {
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
    })
}

fn fetch<T>(out: &mut Output, mut search: Search<T>, args: &Args) -> Result<Page<T>> {
    if let Some(user) = &args.user {
        search = search.user(user);
    }
    if let Some(session) = &args.session {
        search = search.session(session);
    }
    let search =
        search.since(args.since.unwrap_or(Timestamp::MIN)).before(args.before.unwrap_or(Timestamp::MAX));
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
