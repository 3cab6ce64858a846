//! `append`.

use std::io::{self, BufRead, BufReader, Read};

use serde::Serialize;
use sheafdb::{Appended, Error, Json, MessageId, NewMessage, limits};

use super::Context;
use crate::args::Append;
use crate::failure::{Failure, Result};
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
    let (mut input, mut line, mut expected) =
        (BufReader::new(sheafdb::decoded(io::stdin())), Vec::new(), args.expect_seq);
    for number in 1.. {
        let failure = |problem: &dyn std::fmt::Display| Failure::Input(format!("stdin:{number}: {problem}"));
        line.clear();
        match input
            .by_ref()
            .take(limits::COMMIT_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)
            .map_err(|error| failure(&error))?
        {
            0 => break,
            length if length > limits::COMMIT_BYTES => {
                return Err(failure(&format_args!(
                    "the line is past the limit of {} MiB",
                    limits::COMMIT_BYTES >> 20
                )));
            }
            _ if line.trim_ascii().is_empty() => continue,
            _ => {}
        }
        let appended = parse(&line, args.envelopes).and_then(|batch| match expected {
            Some(seq) => messages.if_last_seq(seq).append_all(batch),
            None => messages.append_all(batch),
        });
        for Appended { message, duplicate, .. } in appended.map_err(|error| failure(&error))? {
            expected = expected.map(|seq| seq.max(message.seq));
            let (seq, id, note) = (message.seq, &message.id, if duplicate { " (duplicate)" } else { "" });
            unless_closed(
                context.out.either(&Acknowledgement { seq, id, duplicate }, format_args!("{seq} {id}{note}")),
            )?;
        }
        unless_closed(context.out.flush())?;
    }
    Ok(())
}

fn parse(line: &[u8], are_envelopes: bool) -> sheafdb::Result<Vec<NewMessage>> {
    let text = str::from_utf8(line).map_err(|_| Error::Invalid("the text is not UTF-8".into()))?.trim_ascii();
    let values = if text.starts_with('[') {
        serde_json::from_str(text)
    } else {
        serde_json::from_str(text).map(|one| vec![one])
    };
    let values: Vec<Json> =
        values.map_err(|error| Error::Invalid(format!("not JSON: {error}").replace(" line 1 ", " ")))?;
    let message = |value: Json| match are_envelopes {
        true if !value.as_str().starts_with('{') => {
            Err(Error::Invalid("an envelope must be a JSON object".into()))
        }
        true => value.parse(),
        false => Ok(NewMessage::new(value)),
    };
    values.into_iter().map(message).collect()
}
