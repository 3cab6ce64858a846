//! One process's view of the simulated machine, behind the engine's I/O seam.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use super::files::{Files, Inode};
use super::machine::{Call, HeldLock, Machine, State};
use crate::backend::file::disk::{Disk, File, FileKind, Flush, LockMode, Memory, OpenMode, Stat, WORD_BYTES};

#[derive(Clone)]
pub struct Process {
    pub machine: Arc<Machine>,
    pub id: usize,
}

impl Process {
    pub fn start(machine: &Arc<Machine>) -> Self {
        let mut state = machine.state();
        state.processes += 1;
        Self { machine: machine.clone(), id: state.processes }
    }

    pub fn is_killed(&self) -> bool {
        self.machine.state().killed.contains(&self.id)
    }

    pub fn is_failing(&self) -> bool {
        self.machine.state().failing.contains(&self.id)
    }

    /// A call that does nothing if it fails.
    fn call<T>(&self, call: Call, effect: impl FnOnce(&mut Files) -> io::Result<T>) -> io::Result<T> {
        let whole = |state: &mut State, fails| {
            if fails { Err(ErrorKind::Other.into()) } else { effect(&mut state.files) }
        };
        self.machine.call(self.id, call, whole)
    }

    fn flush(&self, why: Flush, inodes: impl FnOnce(&Files) -> std::ops::Range<Inode>) -> io::Result<()> {
        self.machine.call(self.id, Call::Flush, |State { files, random, omitted, .. }, fails| {
            for inode in inodes(files).filter(|_| *omitted != Some(why)) {
                if fails { files.fail_flush(inode, random) } else { files.flush(inode) }
            }
            Ok(())
        })
    }

    fn file(&self, inode: Inode) -> Box<dyn File> {
        Box::new(Descriptor { process: self.clone(), inode, id: self.machine.state().calls })
    }
}

impl Disk for Process {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn File>> {
        let may_create = matches!(mode, OpenMode::Create | OpenMode::Ensure);
        let creates = may_create && self.machine.state().files.find(path).is_err();
        let inode =
            self.call(if creates { Call::Grow } else { Call::Read }, |files| match files.find(path) {
                Ok(inode) if mode != OpenMode::Create => Ok(inode),
                _ if may_create => files.create(path, FileKind::File),
                found => found,
            })?;
        Ok(self.file(inode))
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        self.call(Call::Read, |files| Ok(files.stat(files.find(path)?)))
    }

    fn is_symlink(&self, path: &str) -> io::Result<bool> {
        self.stat(path).map(|_| false)
    }

    fn identity(&self, path: &str) -> io::Result<u64> {
        self.stat(path).map(|stat| stat.stamp.inode)
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, FileKind)>> {
        self.call(Call::Read, |files| files.list(path))
    }

    fn make_dir(&self, path: &str) -> io::Result<()> {
        match self.call(Call::Grow, |files| files.create(path, FileKind::Dir)) {
            Err(error) if path.is_empty() && error.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.call(Call::Change, |files| match (files.find(from)?, files.list(to)) {
            (_, Ok(inside)) if !inside.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            // POSIX leaves two names of one file as they are.
            (inode, _) if files.find(to).is_ok_and(|other| other == inode) => Ok(()),
            (inode, _) => files.name(&[(from, None), (to, Some(inode))]),
        })
    }

    fn exchange(&self, a: &str, b: &str) -> io::Result<bool> {
        // A machine without a token stands for the systems that cannot exchange either.
        if self.cache_token().is_none() {
            return Ok(false);
        }
        self.call(Call::Change, |files| files.name(&[(a, Some(files.find(b)?)), (b, Some(files.find(a)?))]))?;
        Ok(true)
    }

    fn link(&self, existing: &str, new: &str) -> io::Result<()> {
        self.call(Call::Grow, |files| files.link(files.find(existing)?, new))
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        self.call(Call::Change, |files| match files.stat(files.find(path)?).kind {
            FileKind::Dir => Err(ErrorKind::IsADirectory.into()),
            _ => files.name(&[(path, None)]),
        })
    }

    fn remove_empty_dir(&self, path: &str) -> io::Result<()> {
        self.call(Call::Change, |files| match files.list(path)?.is_empty() {
            true => files.name(&[(path, None)]),
            false => Err(ErrorKind::DirectoryNotEmpty.into()),
        })
    }

    /// A call for each name, so that it can stop halfway.
    fn remove_tree(&self, path: &str) -> io::Result<()> {
        for (name, kind) in self.list(path)? {
            let inside = format!("{path}/{name}");
            match if kind == FileKind::Dir { self.remove_tree(&inside) } else { self.remove_file(&inside) } {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => outcome?,
            }
        }
        self.remove_empty_dir(path)
    }

    fn open_to_flush(&self, path: &str) -> io::Result<Box<dyn File>> {
        if self.machine.state().unflushable.as_deref() == Some(path) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        self.open(path, OpenMode::Read)
    }

    fn flush_all(&self, _: &mut dyn Iterator<Item = &str>, why: Flush) -> io::Result<bool> {
        self.flush(why, Files::inodes).map(|()| true)
    }

    fn cache_token(&self) -> Option<u128> {
        self.machine.state().cache_token
    }

    fn now_ns(&self) -> i64 {
        self.machine.state().files.now_ns
    }

    fn random(&self) -> u64 {
        self.machine.state().random.u64(..)
    }

    fn pause(&self, _: Duration) {
        self.machine.yield_turn();
    }

    fn park(&self) {
        self.machine.yield_turn();
    }
}

struct Descriptor {
    process: Process,
    inode: Inode,
    id: usize,
}

impl Descriptor {
    /// A write that fails has written a beginning.
    fn put(&self, call: Call, bytes: &[u8], offset: Option<usize>, unit: usize) -> io::Result<()> {
        self.process.machine.call(self.process.id, call, |State { files, random, .. }, fails| {
            let len = if fails { random.usize(..=bytes.len() / unit) * unit } else { bytes.len() };
            files.write(self.inode, offset.unwrap_or(files.bytes(self.inode).len()), &bytes[..len]);
            Ok(())
        })
    }

    fn release(&self, state: &mut State) {
        state.locks.retain(|lock| (lock.process, lock.descriptor) != (self.process.id, self.id));
    }
}

impl File for Descriptor {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let read = self.process.call(Call::Read, |files| {
            io::Read::read(&mut files.bytes(self.inode).get(offset as usize..).unwrap_or_default(), buffer)
        })?;
        *self.process.machine.state().bytes_read.entry(self.inode).or_default() += read;
        Ok(read)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let grows =
            offset as usize + bytes.len() > self.process.machine.state().files.bytes(self.inode).len();
        self.put(if grows { Call::Grow } else { Call::Change }, bytes, Some(offset as usize), 1)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.put(Call::Grow, bytes, None, 1)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.process.call(Call::Change, |files| {
            files.resize(self.inode, len as usize);
            Ok(())
        })
    }

    fn set_modified(&self, time_ns: i64) -> io::Result<()> {
        self.process.call(Call::Change, |files| {
            files.set_modified(self.inode, time_ns);
            Ok(())
        })
    }

    fn reserve(&self, _: u64, _: u64) -> io::Result<()> {
        self.process.call(Call::Grow, |_| Ok(()))
    }

    fn stat(&self) -> io::Result<Stat> {
        self.process.call(Call::Read, |files| Ok(files.stat(self.inode)))
    }

    fn size(&self) -> io::Result<u64> {
        self.stat().map(|stat| stat.stamp.len)
    }

    fn map(&self, _: usize, _: bool) -> io::Result<Box<dyn Memory>> {
        let mapping = Descriptor { process: self.process.clone(), inode: self.inode, id: 0 };
        self.process.call(Call::Read, |_| Ok(())).map(|()| Box::new(mapping) as _)
    }

    fn flush(&self, why: Flush) -> io::Result<()> {
        self.process.flush(why, |_| self.inode..self.inode + 1)
    }

    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        self.process.machine.call(self.process.id, Call::Read, |state, fails| {
            self.release(state);
            let excludes = |lock: &HeldLock| [lock.mode, mode].contains(&LockMode::Exclusive);
            let is_free =
                !fails && !state.locks.iter().any(|lock| lock.inode == self.inode && excludes(lock));
            let lock = HeldLock { inode: self.inode, process: self.process.id, descriptor: self.id, mode };
            state.locks.extend(is_free.then_some(lock));
            Ok(is_free)
        })
    }

    fn unlock(&self) -> io::Result<()> {
        self.release(&mut self.process.machine.state());
        Ok(())
    }
}

impl Memory for Descriptor {
    fn read(&self, buffer: &mut [u8], offset: usize) {
        buffer
            .copy_from_slice(&self.process.machine.state().files.bytes(self.inode)[offset..][..buffer.len()]);
    }

    fn write(&self, bytes: &[u8], offset: usize) {
        // The only failure is a kill, after which nothing that the process does counts.
        let _ = self.put(Call::Store, bytes, Some(offset), WORD_BYTES);
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.release(&mut self.process.machine.state());
    }
}
