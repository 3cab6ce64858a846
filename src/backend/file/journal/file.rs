//! `.sheaf/journal`: a header that names an epoch, and that epoch's records, each chained to the one before.

use borsh::{BorshDeserialize, BorshSerialize};

use super::record::Record;
use crate::backend::file::disk::Flush;
use crate::backend::file::disk::checksummed::{verified, with_checksum};
use crate::backend::file::disk::root::Handle;
use crate::error::Result;
use crate::limits;

const MAGIC: [u8; 8] = *b"sheaf-j1";
const HEADER_BYTES: usize = 32;
/// Records never share a page with the header, so that a torn write of one cannot harm it.
const FIRST_RECORD: u64 = PAGE_BYTES as u64;
const PAGE_BYTES: usize = 4096;
/// A record's length, then its link in the chain.
const FRAME_BYTES: usize = 4 + 16;
/// Paths and hashes come on top of a commit's JSON.
pub const MAX_RECORD_BYTES: usize = 2 * limits::COMMIT_BYTES;

/// A place between two records. Epochs count up, so a later place is greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Position {
    pub epoch: u64,
    pub offset: u64,
    chain: [u8; 16],
}

impl Position {
    pub fn start(epoch: u64) -> Self {
        Self { epoch, offset: FIRST_RECORD, chain: u128::from(epoch).to_le_bytes() }
    }

    pub fn is_start(&self) -> bool {
        self.offset == FIRST_RECORD
    }

    fn after(&self, payload_bytes: usize, payload: &blake3::Hash) -> Self {
        let link = blake3::Hasher::new().update(&self.chain).update(payload.as_bytes()).finalize();
        let chain = *link.as_bytes().first_chunk().expect("a hash has 32 bytes");
        Self { epoch: self.epoch, offset: self.offset + (FRAME_BYTES + payload_bytes) as u64, chain }
    }
}

/// A record as bytes, hashed before any lock is taken.
pub struct Encoded {
    frame: Vec<u8>,
    payload: blake3::Hash,
}

impl Encoded {
    pub fn new(record: &Record) -> Result<Self> {
        let len = borsh::object_length(record).unwrap_or(usize::MAX);
        limits::check_bytes("a journal record", len, MAX_RECORD_BYTES)?;
        let mut frame = Vec::with_capacity(FRAME_BYTES + len);
        frame.extend((len as u32).to_le_bytes());
        frame.resize(FRAME_BYTES, 0);
        record.serialize(&mut frame).expect("the length was checked");
        Ok(Self { payload: blake3::hash(&frame[FRAME_BYTES..]), frame })
    }

    pub fn len(&self) -> u64 {
        self.frame.len() as u64
    }
}

pub struct Journal(pub Handle);

impl Journal {
    /// `None` if the header is damaged. It is only ever written when every record is durable elsewhere.
    pub fn epoch(&self) -> Result<Option<u64>> {
        let header = verified::<([u8; 8], u64)>(&self.0.read_range(0, HEADER_BYTES)?);
        Ok(header.filter(|(magic, _)| *magic == MAGIC).map(|(_, epoch)| epoch))
    }

    /// Disowns every record, durably.
    pub fn begin_epoch(&self, epoch: u64) -> Result<()> {
        self.0.write_at(&with_checksum::<HEADER_BYTES>(&(MAGIC, epoch)), 0)?;
        self.0.flush(Flush::Epoch)
    }

    /// Writes a record at `place`, and returns the place after it.
    pub fn write(&self, place: Position, record: &mut Encoded) -> Result<Position> {
        let after = place.after(record.frame.len() - FRAME_BYTES, &record.payload);
        record.frame[4..FRAME_BYTES].copy_from_slice(&after.chain);
        self.0.write_at(&record.frame, place.offset).map(|()| after)
    }

    /// The record at `place` and the place after it, or `None` where the journal ends.
    pub fn read(&self, place: Position) -> Result<Option<(Record, Position)>> {
        let frame = self.0.read_range(place.offset, FRAME_BYTES)?;
        let Some((len, chain)) = frame.split_first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(*len) as usize;
        if len == 0 || len > MAX_RECORD_BYTES {
            return Ok(None);
        }
        let payload = self.0.read_range(place.offset + FRAME_BYTES as u64, len)?;
        let after = place.after(len, &blake3::hash(&payload));
        let record = (after.chain == chain).then(|| borsh::from_slice(&payload).ok()).flatten();
        Ok(record.filter(Record::is_contained).map(|record| (record, after)))
    }

    /// Passes each record from `place` on to `visit`, and returns the place after the last.
    pub fn read_from(
        &self,
        mut place: Position,
        mut visit: impl FnMut(Position, Record),
    ) -> Result<Position> {
        while let Some((record, after)) = self.read(place)? {
            visit(place, record);
            place = after;
        }
        Ok(place)
    }

    /// Fills a range with zeros. Flushing a record that overwrites them need not touch the inode, which
    /// halves its cost. Single pages keep the kernel from caching the file in larger units.
    pub fn zero(&self, from: u64, to: u64) -> Result<()> {
        for offset in (from.max(FIRST_RECORD)..to).step_by(PAGE_BYTES) {
            self.0.write_at(&[0; PAGE_BYTES][..PAGE_BYTES.min((to - offset) as usize)], offset)?;
        }
        Ok(())
    }

    /// Destroys the records of past epochs, and shrinks the file to `capacity`.
    pub fn wipe(&self, capacity: u64) -> Result<()> {
        self.0.set_len(capacity)?;
        self.zero(0, capacity)
    }
}
