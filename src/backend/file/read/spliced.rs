//! A file that exists only for its reader: the beginning of a real one, and then bytes from memory.

use std::io::{self, ErrorKind};

use crate::backend::file::disk::root::{Handle, Root};
use crate::backend::file::disk::{File, FileKind, Flush, LockMode, Memory, Stamp, Stat};

pub struct Spliced {
    /// How many bytes come from the file, and the file.
    head: Option<(u64, Handle)>,
    tail: Vec<u8>,
}

impl Spliced {
    pub fn open(root: &Root, path: &str, head: Option<(u64, Handle)>, tail: Vec<u8>) -> Handle {
        root.handle(path, Box::new(Self { head, tail }))
    }

    fn head_len(&self) -> u64 {
        self.head.as_ref().map_or(0, |(len, _)| *len)
    }
}

impl File for Spliced {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if let Some((len, file)) = self.head.as_ref().filter(|(len, _)| offset < *len) {
            let wanted = (len - offset).min(buffer.len() as u64) as usize;
            return file.read_at(&mut buffer[..wanted], offset).map_err(io::Error::other);
        }
        let mut rest = self.tail.get((offset - self.head_len()) as usize..).unwrap_or_default();
        io::Read::read(&mut rest, buffer)
    }

    fn stat(&self) -> io::Result<Stat> {
        let head = self.head.as_ref().map(|(_, file)| file.stat()).transpose().map_err(io::Error::other)?;
        let stamp = Stamp { len: self.size()?, ..head.map(|stat| stat.stamp).unwrap_or_default() };
        Ok(Stat { kind: FileKind::File, stamp })
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.head_len() + self.tail.len() as u64)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        refused()
    }

    fn append(&self, _: &[u8]) -> io::Result<()> {
        refused()
    }

    fn set_len(&self, _: u64) -> io::Result<()> {
        refused()
    }

    fn set_modified(&self, _: i64) -> io::Result<()> {
        refused()
    }

    fn reserve(&self, _: u64, _: u64) -> io::Result<()> {
        refused()
    }

    fn map(&self, _: usize, _: bool) -> io::Result<Box<dyn Memory>> {
        refused()
    }

    fn flush(&self, _: Flush) -> io::Result<()> {
        refused()
    }

    fn try_lock(&self, _: LockMode) -> io::Result<bool> {
        refused()
    }

    fn unlock(&self) -> io::Result<()> {
        refused()
    }
}

fn refused<T>() -> io::Result<T> {
    Err(ErrorKind::Unsupported.into())
}
