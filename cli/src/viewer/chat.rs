//! One chat: what surrounds its messages, and a stretch of those.

use serde_json::{Value, json};
use sheafdb::backend::name_for;
use sheafdb::graph::Perspective;
use sheafdb::{Content, Damage, Error, Message, Messages, Reads, Result};

use super::api::Asked;
use super::live::Live;
use super::markdown::steps;

/// The rest of a longer text is in the raw JSON.
const SHOWN_CHARS: usize = 20_000;
const FIRST_STRETCH: u64 = 60;
const LONGEST_STRETCH: u64 = 1000;
const MOST_RELATIVES: usize = 200;

pub fn session(live: &Live, id: &str) -> Result<Value> {
    let store = live.store();
    store.messages(id).last_seq()?;
    let (header, drafts, summaries) = (
        store.sessions().header(id)?,
        store.messages(id).drafts().fetch()?,
        store.summaries(id).list().fetch()?,
    );
    let shown = |summary: &sheafdb::Summary| json!({"from": summary.from, "to": summary.to, "text": steps(&clipped(&summary.text))});
    Ok(json!({
        "folder": name_for(id)?,
        "header": header,
        "tree": tree(live, id)?,
        "summaries": Value::from_iter(summaries.iter().map(shown)),
        "drafts": Value::from_iter(drafts.iter().map(|draft| json!({"id": draft.id, "text": steps(&clipped(&draft.text))}))),
        "damage": ([drafts.damage, summaries.damage].concat()),
    }))
}

pub fn conversation(own: &Perspective, id: &str) -> Result<Value> {
    let header = json!({"title": title(own, id)?, "members": own.conversations().members(id)?.external_ids});
    Ok(
        json!({"folder": name_for(id)?, "header": header, "tree": [], "summaries": [], "drafts": [], "damage": []}),
    )
}

pub fn title(own: &Perspective, id: &str) -> Result<String> {
    let found = own.conversations().get(id)?;
    Ok(found.map_or_else(
        || id.into(),
        |found| found.topic.unwrap_or(format!("{} {}", found.connector, found.external_id)),
    ))
}

/// The sessions from the top-level one down, each before its children.
fn tree(live: &Live, id: &str) -> Result<Vec<Value>> {
    let sessions = live.store().sessions();
    let mut top = sessions.header(id)?;
    for _ in 0..MOST_RELATIVES {
        let Some(parent) = top.as_ref().and_then(|header| header.parent.as_ref()) else { break };
        let Some(parent) = sessions.header(parent)? else { break };
        top = Some(parent);
    }
    let (mut left, mut tree) = (Vec::from_iter(top.map(|top| (0, top))), Vec::new());
    while let Some((depth, header)) = left.pop().filter(|_| tree.len() < MOST_RELATIVES) {
        let mut children =
            sessions.headers().children_of(&header.id).limit(MOST_RELATIVES).cached().fetch()?.items;
        children.sort_by_key(|child| std::cmp::Reverse(child.created_at));
        left.extend(children.into_iter().map(|child| (depth + 1, child)));
        tree.push(
            json!({"id": header.id, "title": header.title, "count": header.message_count, "depth": depth}),
        );
    }
    Ok(tree)
}

/// The seqs `from` to `to`, by default the newest, with the retracted messages and with damage where it lies.
pub fn messages<S: Reads>(port: &Messages<S>, asked: &Asked) -> Result<Value> {
    let last = port.last_seq()?;
    let to = asked.to.map_or(last, |to| to.min(last));
    let from = asked
        .from
        .unwrap_or(to.saturating_sub(FIRST_STRETCH) + 1)
        .min(to)
        .max(to.saturating_sub(LONGEST_STRETCH) + 1);
    let (mut items, mut damaged) = (Vec::new(), Vec::new());
    // Damage has no seq. Its line number says where it lies among the retracted messages between two visible ones.
    let place = |damaged: &mut Vec<Damage>, items: &mut Vec<(u64, Value)>, next: u64| {
        let before = items.last().map_or(from - 1, |(seq, _)| *seq);
        for damage in damaged.drain(..) {
            let after = damage.line.unwrap_or(0).min(next).saturating_sub(1).max(before);
            items.push((after, json!({ "damage": damage })));
        }
    };
    // The end is left open, so that a torn last line is met too.
    for message in port.stream(from..=if to == last { u64::MAX } else { to })? {
        match message {
            Ok(message) => {
                place(&mut damaged, &mut items, message.seq);
                items.push((message.seq, shown(&message, false)));
            }
            Err(Error::Damaged(damage)) => damaged.push(damage),
            Err(error) => return Err(error),
        }
    }
    place(&mut damaged, &mut items, u64::MAX);
    items.extend(port.retracted_among(from..=to)?.iter().map(|message| (message.seq, shown(message, true))));
    items.sort_by_key(|(seq, item)| (*seq, item.get("damage").is_some()));
    Ok(
        json!({"from": from, "to": to, "last": last, "items": Value::from_iter(items.into_iter().map(|(_, item)| item))}),
    )
}

/// The one at `from`, retracted or not.
pub fn message<S: Reads>(port: &Messages<S>, asked: &Asked) -> Result<Option<Message>> {
    let seq = asked.from.unwrap_or(0);
    Ok(port.range(seq..=seq)?.items.pop().or(port.retracted_among(seq..=seq)?.items.pop()))
}

fn shown(message: &Message, is_retracted: bool) -> Value {
    let content = message.content();
    let is_opaque = content.is_empty();
    let Content { text, reasoning, media, tool_calls, tool_results, .. } = content;
    let calls = tool_calls
        .iter()
        .map(|call| json!({"id": call.id, "name": call.name, "text": clipped(&call.arguments)}));
    let results =
        tool_results.iter().map(|result| json!({"id": result.call_id, "name": result.name, "text": clipped(&result.text), "failed": result.is_error}));
    json!({
        "seq": message.seq,
        "at": message.at,
        "role": message.role,
        "sender": message.sender,
        "tokens": message.token_count,
        "attachments": message.attachments,
        "retracted": is_retracted,
        "text": steps(&clipped(&text)),
        "reasoning": reasoning.as_deref().map(clipped),
        "media": Value::from_iter(media.iter().map(crate::output::media_label)),
        "calls": Value::from_iter(calls),
        "results": Value::from_iter(results),
        "body": is_opaque.then(|| clipped(message.body.as_str())),
    })
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!(
            "{}\n\n… ({} more in the JSON)",
            &text[..end],
            indicatif::HumanBytes((text.len() - end) as u64)
        ),
        None => text.into(),
    }
}
