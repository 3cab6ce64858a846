//! `stats`.

use console::Style;
use indicatif::{HumanBytes, HumanCount};
use sheafdb::Stats;

use super::Context;
use crate::failure::Result;
use crate::table::Column::{Id, Number, Text};
use crate::table::Table;

const DEFAULT_LIMIT: usize = 10;

pub fn stats(context: &mut Context, limit: Option<usize>) -> Result {
    let (store, out) = (context.reader()?, &mut context.out);
    out.start_progress("Counting", None);
    let Stats { kinds, mut chats, damage, .. } = store.stats()?;
    out.end_progress();
    damage.iter().for_each(|damage| out.warn(damage));
    let all_chats = chats.len();
    chats.truncate(limit.unwrap_or(if out.is_json { usize::MAX } else { DEFAULT_LIMIT }));
    if out.is_json {
        kinds.iter().try_for_each(|kind| out.json(kind))?;
        return chats.iter().try_for_each(|chat| out.json(chat));
    }
    let (number, size) = (|number| HumanCount(number).to_string(), |bytes| HumanBytes(bytes).to_string());
    let mut table = Table::new(&[("KIND", Id), ("COUNT", Number), ("SIZE", Number), ("TOKENS", Number)]);
    for kind in &kinds {
        let tokens = if kind.tokens > 0 { number(kind.tokens) } else { String::new() };
        table.row(Style::new(), &[&kind.kind, &number(kind.count), &size(kind.bytes), &tokens]);
    }
    table.row(Style::new().bold(), &["total", "", &size(kinds.iter().map(|kind| kind.bytes).sum()), ""]);
    table.print(out)?;
    if chats.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&[
        ("CHAT", Id),
        ("TITLE", Text),
        ("MESSAGES", Number),
        ("SIZE", Number),
        ("TOKENS IN", Number),
        ("OUT", Number),
    ]);
    for chat in &chats {
        let [messages, input, output] = [chat.messages, chat.tokens.input, chat.tokens.output].map(number);
        let title = chat.title.as_deref().unwrap_or("-");
        table.row(Style::new(), &[chat.id.as_str(), title, &messages, &size(chat.bytes), &input, &output]);
    }
    out.line("")?;
    table.print(out)?;
    if chats.len() < all_chats { out.remark("These are the largest; see --limit.") } else { Ok(()) }
}
