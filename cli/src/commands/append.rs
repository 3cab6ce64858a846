//! `append`.

use serde::Serialize;
use sheafdb::{Appended, Error, Json, MessageId, NewMessage};

use super::Context;
use crate::args::Append;
use crate::failure::Result;
use crate::input::each_line;
use crate::output::unless_closed;

#[derive(Serialize)]
struct Acknowledgement<'a> {
    seq: u64,
    id: &'a MessageId,
    duplicate: bool,
}

/// Stops at the first line that fails: skipping it would change the meaning of those after it.
pub fn append(context: &mut Context, args: &Append) -> Result {
    let store = context.writer()?;
    let messages = store.messages(&args.id);
    messages.last_seq()?;
    let mut expected = args.expect_seq;
    each_line(|line| {
        let line = parse(line)?;
        if args.envelopes && line.as_str().starts_with('[') {
            // The store takes the messages one at a time, and would commit those before a bad one.
            line.elements().try_for_each(|envelope| message(envelope, true).map(drop))?;
        }
        let (single, array) = match line.as_str().starts_with('[') {
            true => (None, line),
            false => (Some(message(line, args.envelopes)?), Json::default()),
        };
        let elements = array.elements().map(|value| message(value, args.envelopes).expect("it was checked"));
        let batch = single.into_iter().chain(elements);
        let appended = match expected {
            Some(seq) => messages.if_last_seq(seq).append_all(batch),
            None => messages.append_all(batch),
        };
        for Appended { message, duplicate, .. } in appended? {
            expected = expected.map(|seq| seq.max(message.seq));
            let (seq, id, note) = (message.seq, &message.id, if duplicate { " (duplicate)" } else { "" });
            unless_closed(
                context.out.either(&Acknowledgement { seq, id, duplicate }, format_args!("{seq} {id}{note}")),
            )?;
        }
        unless_closed(context.out.flush())
    })
}

fn parse(text: &str) -> sheafdb::Result<Json> {
    serde_json::from_str(text).or_else(|error| match error.is_eof() {
        true => Err(Error::Invalid(
            "the JSON does not end on its line; put each message or array on one line, as `jq -c .` does"
                .into(),
        )),
        // It fails too, and says why.
        false => text.parse(),
    })
}

fn message(value: Json, is_envelope: bool) -> sheafdb::Result<NewMessage> {
    match is_envelope {
        true if !value.as_str().starts_with('{') => {
            Err(Error::Invalid("an envelope must be a JSON object".into()))
        }
        true => value.parse(),
        false => Ok(NewMessage::new(value)),
    }
}
