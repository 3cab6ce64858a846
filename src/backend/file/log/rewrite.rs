//! Writes a log anew, one object to a line: to mend its tail, to merge the journal's lines, or to repair it.

use std::collections::{BTreeMap, HashSet};

use super::scan::{Piece, Scanner};
use crate::backend::file::disk::lost_found::{LostBytes, is_remnant};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Handle, Root};
use crate::backend::file::disk::stream::Sink;
use crate::backend::file::disk::{Flush, OpenMode, Stamp};
use crate::backend::{Key, key_of};
use crate::error::{Error, Result};
use crate::text;

#[derive(Default)]
pub struct Rewrite<'a> {
    /// Lines that must be in the log afterwards, by seq.
    pub merge: BTreeMap<u64, &'a [u8]>,
    /// Damage that reaches past this offset is set aside. Earlier damage stays, for a person to mend.
    pub aside_from: u64,
    /// Whether a line past that offset that is a variant of one of `merge` is damage, and not an edit.
    pub overrides: bool,
}

/// The caller holds the folder's lock.
pub fn rewrite(root: &Root, path: &str, Rewrite { merge, aside_from, overrides }: Rewrite) -> Result<()> {
    let old = root.open_if_present(path, OpenMode::Read)?;
    let stamp = old.as_ref().map(Handle::stat_regular).transpose()?.map(|stat| stat.stamp);
    let (temp, mut lost, mut missing) = (paths::redone(path), LostBytes::new(root, path), merge.clone());
    let mut new = Sink::new(root.create(&temp)?);
    let ids: HashSet<_> =
        merge.values().filter(|_| overrides).filter_map(|line| key_of(line, Key::Id)).collect();
    let is_garbled = |piece: &Piece| {
        let is_variant = match piece.seq.and_then(|seq| merge.get(&seq)) {
            Some(&line) => line != piece.bytes,
            None => key_of(piece.bytes, Key::Id).is_some_and(|id| ids.contains(&id)),
        };
        overrides && piece.offset >= aside_from && is_variant
    };
    let copy = || -> Result<()> {
        // It is closed before it is replaced, as Windows requires.
        if let Some((old, stamp)) = old.zip(stamp) {
            strike_present(&mut missing, Scanner::new(&old, stamp.len), is_garbled)?;
            let (mut scanner, mut kept_up_to) = (Scanner::new(&old, stamp.len), 0);
            while let Some(piece) = scanner.next()? {
                let seq = piece.seq.filter(|_| !is_garbled(&piece));
                while let Some(earlier) = missing.first_entry().filter(|line| Some(*line.key()) < seq) {
                    new.write_line(earlier.remove())?;
                }
                if seq.is_some() || piece.end() <= aside_from {
                    // Damage keeps its line breaks and its indentation, so that it reads back as the same damage.
                    if piece.is_continuation() {
                        write_spaces(&mut new, piece.offset - kept_up_to)?;
                    } else if kept_up_to == 0 && text::has_byte_order_mark(piece.bytes) {
                        new.write(b"\n")?;
                    } else {
                        new.end_line()?;
                    }
                    new.write(&piece.json())?;
                    kept_up_to = piece.end();
                } else if !is_leftover(piece.bytes, &merge) {
                    piece.set_aside(&mut lost)?;
                }
            }
        }
        missing.values().try_for_each(|line| new.write_line(line))?;
        new.end_line()?;
        replace(root, path, stamp, new, lost)
    };
    copy().inspect_err(|_| drop(root.remove(&temp)))
}

/// Puts `new` in the place of the log that had `stamp`, once it and what it leaves out are durable.
pub fn replace(root: &Root, path: &str, stamp: Option<Stamp>, new: Sink, left_out: LostBytes) -> Result<()> {
    let new = new.finish()?;
    new.flush(Flush::Rewritten)?;
    let temp = new.path().to_owned();
    drop(new);
    left_out.finish("held bytes that are not a valid line, which are")?;
    if root.stat(path)?.map(|stat| stat.stamp) != stamp {
        return Err(Error::Busy(format!("{path} was edited while it was being rewritten")));
    }
    root.rename(&temp, path)
}

fn write_spaces(sink: &mut Sink, count: u64) -> Result<()> {
    const SPACES: &[u8] = &[b' '; 4096];
    for written in (0..count).step_by(SPACES.len()) {
        sink.write(&SPACES[..(count - written).min(SPACES.len() as u64) as usize])?;
    }
    Ok(())
}

/// Takes from `lines` those that the log has. One with the same seq and id is the same line, edited.
fn strike_present(
    lines: &mut BTreeMap<u64, &[u8]>,
    mut scanner: Scanner,
    is_garbled: impl Fn(&Piece) -> bool,
) -> Result<()> {
    while !lines.is_empty()
        && let Some(piece) = scanner.next()?
    {
        if let Some(seq) = piece.seq.filter(|_| !is_garbled(&piece))
            && let Some(&line) = lines.get(&seq)
            && (line == piece.bytes
                || key_of(line, Key::Id).is_some_and(|id| key_of(piece.bytes, Key::Id) == Some(id)))
        {
            lines.remove(&seq);
        }
    }
    Ok(())
}

/// Whether `damage` is only what a crash left of lines that are being written again.
fn is_leftover(damage: &[u8], lines: &BTreeMap<u64, &[u8]>) -> bool {
    let origin = crate::backend::log::leading_seq(damage).and_then(|seq| lines.get(&seq));
    origin.or(lines.values().next()).is_some_and(|line| is_remnant(damage, line))
}
