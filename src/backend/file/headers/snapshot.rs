//! A collection's headers, saved so that opening is cheap. It can be read a page at a time.
//!
//! The file is a header, the rows in listing order, and a sorted directory from each group and each folder
//! name to the offsets of its rows. Only an erasure flushes it, and whatever in it fails a checksum is left out.

use std::io::{BufReader, Read};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::backend::file::disk::OpenMode;
use crate::backend::file::disk::checksummed::{verified, with_checksum};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Handle, Root, join};
use crate::backend::file::disk::stream::{Sink, Stream};
use crate::backend::file::shared::ring::RingPosition;
use crate::backend::{Collection, Folder, Header, Row, Scan};
use crate::error::Result;

const HEADER_BYTES: usize = 64;
/// A row's length and checksum. An erased row keeps its length and is zeros from there on.
const FRAME_BYTES: usize = 4 + 8;
const POSTING_BYTES: u64 = 16;
const MAX_ROW_BYTES: usize = 64 << 20;

#[derive(BorshSerialize, BorshDeserialize)]
struct FileHeader {
    version: u32,
    /// Sheaf's own changes are included up to this generation and offset in the ring.
    seen: (u64, u64),
    rows_end: u64,
    postings: u64,
}

/// A row, with a digest of the stamps of the files that it was computed from.
pub type Saved = (Arc<Row>, u64);

pub struct SnapshotFile {
    file: Handle,
    header: FileHeader,
}

impl SnapshotFile {
    pub fn open(root: &Root, collection: &Collection, version: u32) -> Option<Self> {
        Self::open_as(root, collection, OpenMode::Read)
            .ok()?
            .filter(|snapshot| snapshot.header.version == version)
    }

    fn open_as(root: &Root, collection: &Collection, mode: OpenMode) -> Result<Option<Self>> {
        let Some(file) = root.open_if_present(&path_of(collection), mode)? else { return Ok(None) };
        let len = file.stat()?.stamp.len;
        let header = verified::<FileHeader>(&file.read_range(0, HEADER_BYTES)?);
        let is_whole = |header: &FileHeader| {
            header.postings.saturating_mul(POSTING_BYTES).checked_add(header.rows_end) == Some(len)
        };
        Ok(header.filter(is_whole).map(|header| Self { file, header }))
    }

    pub fn place(&self) -> RingPosition {
        let (generation, end) = self.header.seen;
        RingPosition { generation, end, hidden: Vec::new() }
    }

    /// Every row that can be read.
    pub fn rows(&self) -> Vec<Saved> {
        let stream = Stream { file: &self.file, offset: HEADER_BYTES as u64, end: self.header.rows_end };
        let (mut source, mut buffer) = (BufReader::with_capacity(256 << 10, stream), Vec::new());
        std::iter::from_fn(|| read_row(&mut source, &mut buffer)).flatten().collect()
    }

    /// The rows that `scan` asks for, or `None` if the file is damaged.
    pub fn page(&self, scan: &Scan) -> Option<Vec<Arc<Row>>> {
        let ranges = scan.groups.iter().map(|group| self.postings(xxh3_64(&group.0)));
        let narrowest =
            ranges.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|range| range.end - range.start)?;
        let (mut page, mut buffer) = (Vec::new(), Vec::new());
        for posting in narrowest {
            if page.len() == scan.limit {
                break;
            }
            let mut source =
                Stream { file: &self.file, offset: self.posting(posting)?.1, end: self.header.rows_end };
            page.extend(
                read_row(&mut source, &mut buffer)?.map(|(row, _)| row).filter(|row| scan.admits(row)),
            );
        }
        Some(page)
    }

    fn postings(&self, key: u64) -> Option<std::ops::Range<u64>> {
        let first_where = |is_past: &dyn Fn(u64) -> bool| {
            let (mut low, mut high) = (0, self.header.postings);
            while low < high {
                let middle = low.midpoint(high);
                if is_past(self.posting(middle)?.0) { high = middle } else { low = middle + 1 }
            }
            Some(low)
        };
        let start = first_where(&|found| found >= key)?;
        Some(start..first_where(&|found| found > key)?.max(start))
    }

    fn posting(&self, index: u64) -> Option<(u64, u64)> {
        borsh::from_slice(
            &self
                .file
                .read_range(self.header.rows_end + index * POSTING_BYTES, POSTING_BYTES as usize)
                .ok()?,
        )
        .ok()
    }

    /// Blanks the row of the folder `name`. `None` means that it could not make sure of that.
    fn blank(&self, name: &str) -> Option<()> {
        for posting in self.postings(xxh3_64(name.as_bytes()))? {
            let offset = self.posting(posting)?.1;
            let (mut source, mut row) =
                (Stream { file: &self.file, offset, end: self.header.rows_end }, Vec::new());
            read_row(&mut source, &mut row)?;
            self.file.write_at(&vec![0; FRAME_BYTES - 4 + row.len()], offset + 4).ok()?;
        }
        Some(())
    }
}

/// `None` at the end or at damage; `Some(None)` for an erased row.
fn read_row(source: &mut impl Read, buffer: &mut Vec<u8>) -> Option<Option<Saved>> {
    let (len, checksum) =
        <(u32, u64)>::deserialize_reader(source).ok().filter(|(len, _)| *len as usize <= MAX_ROW_BYTES)?;
    buffer.resize(len as usize, 0);
    source.read_exact(buffer).ok()?;
    if checksum != xxh3_64(buffer) {
        return (len > 0 && checksum == 0 && buffer.iter().all(|&byte| byte == 0)).then_some(None);
    }
    let (name, stamps, header) = borsh::from_slice::<(String, u64, Header)>(buffer).ok()?;
    Some(Some((Row::new(&name, header), stamps)))
}

/// A snapshot on its way to the disk. It must be begun before its rows are brought up to date: an erasure
/// from then on removes the temp file, so that what it erased is never installed.
pub struct Draft {
    root: Root,
    temp: String,
    target: String,
}

impl Draft {
    pub fn begin(root: &Root, collection: &Collection) -> Result<Self> {
        let target = path_of(collection);
        let temp = format!("{target}.{:016x}", root.disk().random());
        root.ensure(&temp)?;
        Ok(Self { root: root.clone(), temp, target })
    }

    /// `rows` come in listing order.
    pub fn finish<'a>(
        &self,
        version: u32,
        place: &RingPosition,
        rows: impl Iterator<Item = (&'a Row, u64)>,
    ) -> Result<()> {
        let root = &self.root;
        let mut sink = Sink::new(root.open(&self.temp, OpenMode::Write)?);
        sink.write(&[0; HEADER_BYTES])?;
        let (mut offset, mut postings) = (HEADER_BYTES as u64, Vec::new());
        for (row, stamps) in rows {
            let bytes = root.at(&self.temp, borsh::to_vec(&(&*row.name, stamps, &row.header)))?;
            sink.write(&(bytes.len() as u32).to_le_bytes())?;
            sink.write(&xxh3_64(&bytes).to_le_bytes())?;
            sink.write(&bytes)?;
            let keys = row.header.groups.iter().map(|group| &group.0[..]).chain([row.name.as_bytes()]);
            postings.extend(keys.map(|key| (xxh3_64(key), offset)));
            offset += (FRAME_BYTES + bytes.len()) as u64;
        }
        postings.sort_unstable();
        postings.iter().try_for_each(|(key, offset)| {
            sink.write([key.to_le_bytes(), offset.to_le_bytes()].as_flattened())
        })?;
        let file = sink.finish()?;
        let seen = (place.generation, place.first_unseen());
        let header = FileHeader { version, seen, rows_end: offset, postings: postings.len() as u64 };
        file.write_at(&with_checksum::<HEADER_BYTES>(&header), 0)?;
        drop(file);
        // Removing first spares the flush that ext4 starts for a rename over a file.
        root.remove(&self.target)?;
        root.rename(&self.temp, &self.target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.root.remove(&self.temp);
    }
}

/// Leaves nothing of a folder's header in any snapshot.
pub fn erase(root: &Root, folder: &Folder) -> Result<()> {
    for (draft, _) in root.list(paths::SNAPSHOTS)?.iter().filter(|(name, _)| name.contains('.')) {
        root.remove(&join(paths::SNAPSHOTS, draft))?;
    }
    let collection = folder.collection();
    let snapshot = SnapshotFile::open_as(root, &collection, OpenMode::Write).ok().flatten();
    match snapshot.and_then(|snapshot| snapshot.blank(folder.name())) {
        Some(()) => Ok(()),
        None => root.remove(&path_of(&collection)),
    }
}

pub fn path_of(collection: &Collection) -> String {
    join(paths::SNAPSHOTS, &paths::digest(collection.path()))
}
