//! Streams wait in an unnamed temporary file until their commit sends them, so the server holds no orphans.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, Weak};

use crate::backend::{Staged, StagedBytes};
use crate::error::{Error, Result};
use crate::sync;

pub const PIECE_BYTES: usize = 1 << 20;
/// Streams share a file, so that many of them take few descriptors; but not for ever, so that it is freed.
const SHARED_BYTES: u64 = 64 << 20;

type Spool = Mutex<File>;

/// The file in use, and the process whose it is.
#[derive(Default)]
pub struct Stager(Mutex<(Weak<Spool>, u32)>);

#[derive(Clone)]
pub struct Spooled {
    file: Arc<Spool>,
    /// Where each piece starts, and its length.
    pieces: Vec<(u64, usize)>,
}

impl Stager {
    pub fn stage(&self, content: &mut dyn Read) -> Result<Staged> {
        let mut spooled = Spooled { file: self.file().map_err(in_temp)?, pieces: Vec::new() };
        let mut hasher = blake3::Hasher::new();
        loop {
            let piece = next_piece(content).map_err(|cause| Error::io("the content to store", cause))?;
            if piece.is_empty() {
                return Ok(Staged {
                    size: hasher.count(),
                    hash: hasher.finalize().into(),
                    bytes: Arc::new(spooled),
                });
            }
            hasher.update(&piece);
            let mut file = sync::lock(&spooled.file);
            let start = file.seek(SeekFrom::End(0)).map_err(in_temp)?;
            file.write_all(&piece).map_err(in_temp)?;
            spooled.pieces.push((start, piece.len()));
        }
    }

    fn file(&self) -> io::Result<Arc<Spool>> {
        let mut current = sync::lock(&self.0);
        if let Some(file) = current.0.upgrade().filter(|_| current.1 == std::process::id())
            && sync::lock(&file).metadata()?.len() < SHARED_BYTES
        {
            return Ok(file);
        }
        let file = Arc::new(Mutex::new(tempfile::tempfile()?));
        *current = (Arc::downgrade(&file), std::process::id());
        Ok(file)
    }
}

impl StagedBytes for Spooled {
    fn open(&self) -> Result<Box<dyn Read + Send>> {
        let (file, mut pieces) = (self.file.clone(), self.pieces.clone().into_iter());
        Ok(concatenated(move || {
            let (start, length) = pieces.next().unwrap_or_default();
            let (mut file, mut piece) = (sync::lock(&file), vec![0; length]);
            file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut piece)).map_err(in_temp)?;
            Ok(piece)
        }))
    }
}

/// Empty at the end.
pub fn next_piece(content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    content.take(PIECE_BYTES as u64).read_to_end(&mut piece).map(|_| piece)
}

/// The pieces that `next` gives, up to an empty one.
pub fn concatenated(next: impl FnMut() -> Result<Vec<u8>> + Send + 'static) -> Box<dyn Read + Send> {
    struct Pieces<F>(io::Cursor<Vec<u8>>, F);

    impl<F: FnMut() -> Result<Vec<u8>>> Read for Pieces<F> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if self.0.position() == self.0.get_ref().len() as u64 {
                self.0 = io::Cursor::new(self.1().map_err(io::Error::other)?);
            }
            self.0.read(buffer)
        }
    }
    Box::new(Pieces(io::Cursor::default(), next))
}

fn in_temp(cause: io::Error) -> Error {
    Error::io(std::env::temp_dir(), cause)
}
