//! One process's view of the simulated machine, behind the engine's I/O seam.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::files::{Files, Inode};
use super::machine::{Call, HeldLock, Machine, State};
use super::system::System;
use crate::backend::file::disk::paths::TRASH;
use crate::backend::file::disk::root::parent;
use crate::backend::file::disk::{
    Disk, File, FileKind, Flush, Identity, LockMode, Memory, Mount, OpenMode, Stat, WORD_BYTES,
};
use crate::sync;

#[derive(Clone)]
pub struct Process {
    pub machine: Arc<Machine>,
    pub id: usize,
    /// It reaches the store through a shared folder, which passes on no locks and no memory.
    is_distant: bool,
}

impl Process {
    pub fn start(machine: &Arc<Machine>) -> Self {
        let mut state = machine.state();
        state.processes += 1;
        Self { machine: machine.clone(), id: state.processes, is_distant: false }
    }

    pub fn start_distant(machine: &Arc<Machine>) -> Self {
        Self { is_distant: true, ..Self::start(machine) }
    }

    pub fn is_killed(&self) -> bool {
        self.machine.state().killed.contains(&self.id)
    }

    pub fn is_failing(&self) -> bool {
        self.machine.state().failing.contains(&self.id)
    }

    fn system(&self) -> System {
        self.machine.state().files.system
    }

    /// A call that does nothing if it fails.
    fn call<T>(&self, call: Call, effect: impl FnOnce(&mut Files) -> io::Result<T>) -> io::Result<T> {
        self.call_on_machine(call, |state| effect(&mut state.files))
    }

    fn call_on_machine<T>(
        &self,
        call: Call,
        effect: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        self.machine.call(
            self.id,
            call,
            |state, fails| if fails { Err(ErrorKind::Other.into()) } else { effect(state) },
        )
    }

    fn flush(&self, why: Flush, inodes: impl FnOnce(&Files) -> std::ops::Range<Inode>) -> io::Result<()> {
        self.machine.call(self.id, Call::Flush, |State { files, random, omitted, .. }, fails| {
            for inode in inodes(files).filter(|_| *omitted != Some(why)) {
                if fails { files.fail_flush(inode, random) } else { files.flush(inode) }
            }
            if !fails && *omitted != Some(why) {
                files.flush_drive();
            }
            Ok(())
        })
    }

    fn file(&self, state: &mut State, inode: Inode, path: &str) -> Box<dyn File> {
        state.open_files.push((self.id, inode));
        Box::new(Descriptor { process: self.clone(), inode, id: state.calls, path: path.into() })
    }

    fn unlink(&self, path: &str, check: impl FnOnce(&State) -> io::Result<()>) -> io::Result<()> {
        self.call_on_machine(Call::Change, |state| {
            if state.files.stat(state.files.find(path)?).kind == FileKind::Dir {
                return Err(ErrorKind::IsADirectory.into());
            }
            state.check_changeable(path)?;
            check(state)?;
            state.files.name(&[(path, None)])
        })
    }
}

impl Disk for Process {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn File>> {
        let may_create = matches!(mode, OpenMode::Create | OpenMode::Ensure);
        let creates = may_create && self.machine.state().files.find(path).is_err();
        self.call_on_machine(if creates { Call::Grow } else { Call::Read }, |state| {
            let inode = match state.files.find(path) {
                Ok(_) if mode != OpenMode::Read && state.refuses(path) => {
                    Err(ErrorKind::PermissionDenied.into())
                }
                Ok(inode) if mode != OpenMode::Create => Ok(inode),
                _ if may_create => state.files.create(path, FileKind::File),
                found => found,
            }?;
            Ok(self.file(state, inode, path))
        })
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        self.call(Call::Read, |files| Ok(files.stat(files.find(path)?)))
    }

    fn is_symlink(&self, path: &str) -> io::Result<bool> {
        self.stat(path).map(|_| false)
    }

    fn identity(&self, path: &str) -> io::Result<Identity> {
        self.stat(path).map(|stat| Identity { id: stat.stamp.inode, len: stat.stamp.len })
    }

    fn check_replaceable(&self, path: &str) -> io::Result<()> {
        self.call_on_machine(Call::Read, |state| match state.refuses(path) {
            true => Err(ErrorKind::PermissionDenied.into()),
            false => Ok(()),
        })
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
        self.call_on_machine(Call::Change, |state| {
            let inode = state.files.find(from)?;
            state.check_changeable(from)?;
            state.check_changeable(to)?;
            state.check_closed(to)?;
            if state.files.stat(inode).kind == FileKind::Dir {
                state.check_closed(from)?;
            }
            let files = &mut state.files;
            match files.list(to) {
                Ok(inside) if !inside.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
                // POSIX leaves two names of one file as they are.
                _ if files.find(to).is_ok_and(|other| other == inode) => Ok(()),
                // A power cut may keep either half.
                _ if [from, to].map(parent).contains(&TRASH) => {
                    files.name(&[(to, Some(inode))]).and_then(|()| files.name(&[(from, None)]))
                }
                _ => files.name(&[(from, None), (to, Some(inode))]),
            }
        })
    }

    fn exchange(&self, a: &str, b: &str) -> io::Result<bool> {
        if self.system() != System::Linux {
            return Ok(false);
        }
        self.call_on_machine(Call::Change, |state| {
            state.check_changeable(b)?;
            let files = &mut state.files;
            files.name(&[(a, Some(files.find(b)?)), (b, Some(files.find(a)?))]).map(|()| true)
        })
    }

    fn link(&self, existing: &str, new: &str) -> io::Result<()> {
        self.call(Call::Grow, |files| match files.system {
            System::UsbDrive => Err(ErrorKind::Unsupported.into()),
            _ => files.link(files.find(existing)?, new),
        })
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        self.unlink(path, |state| state.check_closed(path))
    }

    fn remove_when_closed(&self, path: &str) -> io::Result<()> {
        self.unlink(path, |_| Ok(()))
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
        let is_refused = {
            let state = self.machine.state();
            // Windows must open a file for writing to flush it.
            state.unflushable.as_deref() == Some(path)
                || (state.files.system.guards_open_files() && state.refuses(path))
        };
        if is_refused { Err(ErrorKind::PermissionDenied.into()) } else { self.open(path, OpenMode::Read) }
    }

    fn flush_all(&self, _: &mut dyn Iterator<Item = &str>, why: Flush) -> io::Result<bool> {
        if self.system() == System::Linux { self.flush(why, Files::inodes).map(|()| true) } else { Ok(false) }
    }

    fn mount(&self) -> Mount {
        let state = self.machine.state();
        let attachment = state.mount.attachment.filter(|_| state.files.system != System::UsbDrive);
        Mount { device: state.mount.device + u64::from(self.is_distant), attachment, ..state.mount }
    }

    fn elapsed(&self) -> Duration {
        self.machine.state().elapsed
    }

    fn now_ns(&self) -> i64 {
        self.machine.state().files.now_ns
    }

    fn random(&self) -> u64 {
        self.machine.state().random.u64(..)
    }

    fn pause(&self, duration: Duration) {
        self.machine.pause(self.id, duration);
    }

    fn park(&self) {
        self.machine.pause(self.id, Duration::ZERO);
    }
}

struct Descriptor {
    process: Process,
    inode: Inode,
    id: usize,
    /// The one that it was opened by.
    path: String,
}

impl Descriptor {
    /// A write that fails has written a beginning.
    fn put(&self, call: Call, bytes: &[u8], offset: Option<usize>, unit: usize) -> io::Result<()> {
        self.process.machine.call(self.process.id, call, |state, fails| {
            state.check_changeable(&self.path)?;
            let State { files, random, .. } = state;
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
        self.process.call_on_machine(Call::Read, |state| {
            if self.process.is_distant {
                return Ok(Box::new(PrivateMemory(state.files.bytes(self.inode).to_vec().into())) as _);
            }
            state.open_files.push((self.process.id, self.inode));
            Ok(Box::new(Descriptor {
                process: self.process.clone(),
                inode: self.inode,
                id: 0,
                path: String::new(),
            }) as _)
        })
    }

    fn flush(&self, why: Flush) -> io::Result<()> {
        // A drive's cache is emptied through any file, and that need not be written again.
        self.process.flush(why, |_| self.inode..self.inode + usize::from(why != Flush::Drive))
    }

    fn write_out(&self, why: Flush) -> io::Result<Option<u64>> {
        if self.process.system() != System::MacOs {
            return self.flush(why).map(|()| None);
        }
        self.process.machine.call(
            self.process.id,
            Call::Change,
            |State { files, random, omitted, .. }, fails| {
                if *omitted != Some(why) {
                    if fails { files.fail_flush(self.inode, random) } else { files.write_out(self.inode) }
                }
                Ok(Some(1))
            },
        )
    }

    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        self.process.machine.call(self.process.id, Call::Read, |state, fails| {
            self.release(state);
            let excludes = |lock: &HeldLock| [lock.mode, mode].contains(&LockMode::Exclusive);
            let file = (self.inode, self.process.is_distant);
            let is_free = !fails && !state.locks.iter().any(|lock| lock.file == file && excludes(lock));
            let lock = HeldLock { file, process: self.process.id, descriptor: self.id, mode };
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

    fn write(&self, bytes: &[u8], offset: usize) -> io::Result<()> {
        self.put(Call::Store, bytes, Some(offset), WORD_BYTES)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let mut state = self.process.machine.state();
        self.release(&mut state);
        if let Some(at) = state.open_files.iter().position(|open| *open == (self.process.id, self.inode)) {
            state.open_files.swap_remove(at);
        }
    }
}

/// A mapping through a shared folder: what the file held at that moment, and this process's own writes.
struct PrivateMemory(Mutex<Vec<u8>>);

impl Memory for PrivateMemory {
    fn read(&self, buffer: &mut [u8], offset: usize) {
        buffer.copy_from_slice(&sync::lock(&self.0)[offset..][..buffer.len()]);
    }

    fn write(&self, bytes: &[u8], offset: usize) -> io::Result<()> {
        sync::lock(&self.0)[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}
