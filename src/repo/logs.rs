//! Logs of objects: reading them as a type, and writing them anew.

use std::collections::HashMap;
use std::io::{self, Read};

use serde::de::DeserializeOwned;

use super::slot;
use super::tx::Tx;
use crate::backend::{Folder, Key, Line, LogReader, Order, Seqs, Staged, View};
use crate::error::{Damage, Error, Result};
use crate::text;
use crate::text::Object;

pub const ALL: Seqs = 1..=u64::MAX;

/// The lines of a log, each as a `T`. Damage is an error among them; any other error is the last item.
pub fn objects<T: DeserializeOwned>(
    view: &dyn View,
    folder: &Folder,
    log: &str,
    seqs: Seqs,
    order: Order,
) -> Result<impl Iterator<Item = Result<T>> + Send + use<T>> {
    let (mut reader, path) = (Some(view.read_log(folder, log, seqs, order)?), folder.join(log));
    Ok(std::iter::from_fn(move || {
        let item = reader.as_mut()?.next_line().transpose()?.and_then(|line| parse(&line, &path));
        reader.take_if(|_| is_fatal(&item));
        Some(item)
    }))
}

/// The first line whose `key` is `value`.
pub fn find<T: DeserializeOwned>(
    view: &dyn View,
    folder: &Folder,
    log: &str,
    key: Key,
    value: &str,
) -> Result<Option<T>> {
    let parse = |json: Vec<u8>| {
        parse(&Line { seq: crate::backend::seq_of(&json).unwrap_or(0), json: &json }, &folder.join(log))
    };
    view.find(folder, log, key, value)?.map(parse).transpose()
}

pub fn parse<T: DeserializeOwned>(line: &Line, path: &str) -> Result<T> {
    let damage = |error| Damage::new(path, None, format!("seq {}: {}", line.seq, text::reason(&error)));
    Ok(slot::parse(line.json).map_err(damage)?)
}

pub fn is_fatal<T>(item: &Result<T>) -> bool {
    item.as_ref().is_err_and(|error| !matches!(error, Error::Damaged(_)))
}

/// Passes over damage.
pub fn readable<T>(items: impl Iterator<Item = Result<T>>) -> impl Iterator<Item = Result<T>> {
    items.filter(|item| item.is_ok() || is_fatal(item))
}

/// Replaces a log with those of its lines that `keep` accepts.
pub fn retain<T: DeserializeOwned>(
    tx: &mut Tx,
    folder: &Folder,
    log: &str,
    mut keep: impl FnMut(T) -> bool,
) -> Result<()> {
    let path = folder.join(log);
    let kept = restage(tx, folder, log, ALL, |line, copy| {
        copy.extend_from_slice(if keep(parse(line, &path)?) { line.json } else { b"" });
        Ok(())
    })?;
    tx.attach(folder, log, kept)
}

/// Sets fields of the lines with these seqs. It writes the whole log again, so it is for what rarely happens.
pub fn set_fields(tx: &mut Tx, folder: &Folder, log: &str, mut changes: HashMap<u64, Object>) -> Result<()> {
    let path = folder.join(log);
    let staged = restage(tx, folder, log, ALL, |line, copy| {
        let Some(change) = changes.remove(&line.seq) else {
            copy.extend_from_slice(line.json);
            return Ok(());
        };
        let mut fields: Object = parse(line, &path)?;
        fields.extend(change);
        // Readers count on a message's body being the last field.
        fields.sort_by_key(|key, _| key == "body");
        serde_json::to_writer(copy, &fields).map_err(|error| Error::Invalid(error.to_string()))
    })?;
    tx.attach(folder, log, staged)
}

/// Stages the lines of a log that are in `seqs`, each as `write` puts it; it may write nothing for a line.
/// Damage is an error, since the copy would lose it silently.
pub fn restage(
    tx: &Tx,
    folder: &Folder,
    log: &str,
    seqs: Seqs,
    write: impl FnMut(&Line, &mut Vec<u8>) -> Result<()>,
) -> Result<Staged> {
    let lines = tx.read_log(folder, log, seqs, Order::Ascending)?;
    tx.repo().backend().stage(&mut Rewritten { lines, write, line: io::Cursor::default() })
}

struct Rewritten<F> {
    lines: Box<dyn LogReader>,
    write: F,
    line: io::Cursor<Vec<u8>>,
}

impl<F: FnMut(&Line, &mut Vec<u8>) -> Result<()>> Read for Rewritten<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line.position() == self.line.get_ref().len() as u64 {
            let Some(line) = self.lines.next_line().map_err(io::Error::other)? else { return Ok(0) };
            self.line.set_position(0);
            let bytes = self.line.get_mut();
            bytes.clear();
            (self.write)(&line, bytes).map_err(io::Error::other)?;
            bytes.extend((!bytes.is_empty()).then_some(b'\n'));
        }
        self.line.read(buffer)
    }
}
