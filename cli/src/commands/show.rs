//! `show`.

use std::time::Duration;

use console::{Style, style};
use sheafdb::{Content, Error, Follower, Message, Messages, Page, Reads, Role, Store};

use super::{Context, perspectives};
use crate::args::Show;
use crate::failure::Result;
use crate::output::{Output, harmless, media_label, one_line};

pub fn show(context: &mut Context, args: &Show) -> Result {
    let store = context.reader_with(Store::options().watch(args.follow))?;
    let Some(agent) = &args.agent else {
        let messages = store.messages(&args.id);
        return print_chat(&mut context.out, &messages, |seq| messages.follow(seq), args);
    };
    let perspective = perspectives::existing(&store, agent)?;
    print_chat(
        &mut context.out,
        &perspective.messages(&args.id),
        |seq| perspective.follow(&args.id, seq),
        args,
    )
}

fn print_chat<S: Reads>(
    out: &mut Output,
    messages: &Messages<S>,
    follow: impl FnOnce(u64) -> Follower,
    args: &Show,
) -> Result {
    let mut shown = messages.last_seq()?;
    let backlog: Box<dyn Iterator<Item = _>> = match args.last {
        Some(count) => Box::new(outcomes(messages.last(count)?)),
        None => Box::new(messages.stream(..)?),
    };
    for message in backlog {
        shown = shown.max(message.as_ref().map_or(0, |message| message.seq));
        report(out, message)?;
    }
    if !args.follow {
        return Ok(());
    }
    let mut follower = follow(shown);
    loop {
        out.flush()?;
        outcomes(follower.wait(Duration::from_secs(3600))?).try_for_each(|message| report(out, message))?;
    }
}

fn outcomes(page: Page<Message>) -> impl Iterator<Item = sheafdb::Result<Message>> {
    page.damage.into_iter().map(|damage| Err(damage.into())).chain(page.items.into_iter().map(Ok))
}

/// Prints a message, or warns of the damage in its place.
fn report(out: &mut Output, message: sheafdb::Result<Message>) -> Result {
    match message {
        Err(Error::Damaged(damage)) => out.warn(damage),
        message => print(out, &message?)?,
    }
    Ok(())
}

fn print(out: &mut Output, message: &Message) -> Result {
    if out.is_json {
        return out.json(message);
    }
    let colour = match message.role {
        Role::User => Style::new().cyan(),
        Role::Assistant => Style::new().green(),
        _ => Style::new().yellow(),
    };
    let sender = message.sender.as_ref().map(|sender| format!(" ({sender})")).unwrap_or_default();
    let speaker = colour.bold().apply_to(one_line(&format!("{}{sender}", message.role)));
    let place = style(format!("#{}, {}", message.seq, message.at.strftime("%Y-%m-%d %H:%M:%S UTC"))).dim();
    out.line(format_args!("{speaker}  {place}"))?;

    let Content { text, instructions, reasoning, media, tool_calls, tool_results, .. } = message.content();
    let mut parts = Vec::from_iter(reasoning.map(|reasoning| format!("(reasoning) {reasoning}")));
    parts.extend((!instructions.is_empty()).then(|| format!("(instructions) {instructions}")));
    parts.extend((!text.is_empty()).then_some(text));
    parts.extend(tool_calls.iter().map(|call| format!("→ {}({})", call.name, call.arguments)));
    let failed = |is_error| if is_error { "(failed) " } else { "" };
    parts.extend(tool_results.iter().map(|result| format!("← {}{}", failed(result.is_error), result.text)));
    parts.extend(media.iter().map(|media| format!("[{}]", media_label(media))));
    parts.extend(parts.is_empty().then(|| message.body.to_string()));
    parts.extend(
        message
            .attachments
            .iter()
            .map(|file| format!("[{}, {}]", file.name, indicatif::HumanBytes(file.size))),
    );
    harmless(&parts.join("\n")).lines().try_for_each(|line| out.line(format!("  {line}").trim_end()))?;
    out.line("")
}
