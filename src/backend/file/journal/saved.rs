//! `.sheaf/saved/`: records that are durable outside the journal.
//!
//! A checkpoint carries over what is not yet in the plain files, and a commit saves its own record when the journal
//! cannot be flushed. Each file belongs to one epoch, so that starting the next disowns them with the journal's.

use std::collections::BTreeMap;

use super::file::{Journal, Position};
use super::record::Record;
use crate::backend::file::disk::flushing::flush_with_name;
use crate::backend::file::disk::paths::SAVED;
use crate::backend::file::disk::root::{Root, join};
use crate::backend::file::disk::{Flush, OpenMode};
use crate::error::Result;

/// In the order in which they are applied.
pub type Records = BTreeMap<Position, Record>;

/// Every record that an epoch has, in the journal or saved.
#[derive(Default)]
pub struct Contents {
    pub records: Records,
    /// Where the journal's own records end. `None` if there has been no epoch.
    pub end: Option<Position>,
}

/// Saves the records that the epoch `next` begins with.
pub fn carry_over(root: &Root, next: u64, records: &Records) -> Result<()> {
    save(root, &format!("{next:016x}-carried"), &records.iter().collect::<Vec<_>>())
}

/// Saves records that have just been written to the journal.
pub fn save_new(root: &Root, records: &[(&Position, &Record)]) -> Result<()> {
    let Some((first, _)) = records.first() else { return Ok(()) };
    // Whoever finishes a dead writer's commit must not replace the file that the writer saved.
    save(root, &format!("{:016x}-{:016x}", first.epoch, root.disk().random()), records)
}

pub fn is_empty(root: &Root) -> Result<bool> {
    Ok(root.list(SAVED)?.is_empty())
}

/// Whether any file, of whichever epoch, may hold a record.
pub fn has_records(root: &Root) -> Result<bool> {
    for (_, path) in list(root)? {
        if load(root, &path)?.is_none_or(|records| !records.is_empty()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Makes it durable that files have been removed.
pub fn flush_removals(root: &Root) -> Result<()> {
    root.open_to_flush(SAVED)?.map_or(Ok(()), |directory| directory.flush(Flush::Saved))
}

/// Removes the files of every other epoch.
pub fn remove_all_but(root: &Root, epoch: u64) -> Result<()> {
    list(root)?.iter().filter(|(own, _)| *own != epoch).try_for_each(|(_, path)| root.remove(path))
}

/// For recovery: whoever saved a file may have been killed before it was durable.
pub fn flush_again(root: &Root, epoch: u64) -> Result<()> {
    for (_, path) in list(root)?.iter().filter(|(own, _)| *own == epoch) {
        let file = root.open(path, OpenMode::Write)?;
        file.write_again(file.size()?)?;
        flush_with_name(file, Flush::Replay, Flush::Replay)?;
    }
    Ok(())
}

/// The records of the present epoch. It needs no lock.
pub fn read_all(journal: &Journal) -> Result<Contents> {
    let root = journal.0.root();
    loop {
        let header = journal.epoch()?;
        let epoch = match header {
            Some(epoch) => Some(epoch),
            None => latest_epoch(root)?,
        };
        let contents = epoch.map(|epoch| read_epoch(journal, epoch)).transpose()?.unwrap_or_default();
        if journal.epoch()? == header {
            return Ok(contents);
        }
    }
}

pub fn read_epoch(journal: &Journal, epoch: u64) -> Result<Contents> {
    let mut records = read_saved(journal.0.root(), epoch)?;
    let end = journal.read_from(Position::start(epoch), |at, record| drop(records.insert(at, record)))?;
    Ok(Contents { records, end: Some(end) })
}

pub fn read_saved(root: &Root, epoch: u64) -> Result<Records> {
    let mut records = Records::new();
    for (_, path) in list(root)?.iter().filter(|(own, _)| *own == epoch) {
        records.extend(load(root, path)?.into_iter().flatten());
    }
    Ok(records)
}

/// The record at `position`, unless a checkpoint has dropped it.
pub fn find(journal: &Journal, position: Position) -> Result<Option<Record>> {
    match journal.read(position)? {
        Some((record, _)) => Ok(Some(record)),
        None => Ok(read_all(journal)?.records.remove(&position)),
    }
}

/// The header is torn only while an epoch is started, by which time that epoch's file is whole.
fn latest_epoch(root: &Root) -> Result<Option<u64>> {
    for (epoch, path) in list(root)?.into_iter().rev() {
        if load(root, &path)?.is_some() {
            return Ok(Some(epoch));
        }
    }
    Ok(None)
}

/// The epoch and the path of each file, in order.
fn list(root: &Root) -> Result<Vec<(u64, String)>> {
    let describe = |(name, _): (String, _)| {
        Some((u64::from_str_radix(name.split_once('-')?.0, 16).ok()?, join(SAVED, &name)))
    };
    let mut files: Vec<_> = root.list(SAVED)?.into_iter().filter_map(describe).collect();
    files.sort_unstable();
    Ok(files)
}

fn save(root: &Root, name: &str, records: &[(&Position, &Record)]) -> Result<()> {
    let path = join(SAVED, name);
    let bytes = root.at(&path, borsh::to_vec(records))?;
    root.make_dirs("", SAVED)?;
    let file = root.write(&path, blake3::hash(&bytes).as_bytes())?;
    file.append(&bytes)?;
    flush_with_name(file, Flush::Saved, Flush::Saved)
}

/// `None` if the file is not whole.
fn load(root: &Root, path: &str) -> Result<Option<Vec<(Position, Record)>>> {
    let Some(file) = root.open_if_present(path, OpenMode::Read)? else { return Ok(None) };
    let bytes = file.read_range(0, file.stat_regular()?.stamp.len as usize)?;
    let whole = bytes.split_first_chunk().filter(|(hash, rest)| blake3::hash(rest) == **hash);
    let records = whole.and_then(|(_, rest)| borsh::from_slice::<Vec<(Position, Record)>>(rest).ok());
    Ok(records.filter(|records| records.iter().all(|(_, record)| record.is_contained())))
}
