//! A computer whose threads take turns as a seed decides, and on which any one call can go wrong.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::ThreadId;
use std::time::Duration;

use fastrand::Rng;

use super::files::{Files, Inode};
use super::system::System;
use crate::backend::file::disk::{Flush, LockMode, Mount};
use crate::sync;

/// What happens at one call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// `kill -9`, in the middle of the call.
    Kill,
    FailOnce,
    /// That call and all later ones of its process.
    FailForGood,
    /// For a while, whatever needs room fails, in every process.
    DiskFull,
    /// Ctrl-Z, just before the call. The process goes on when all others have ended.
    Stop,
    /// The next file in a chat that a call changes can no longer be changed by anyone: for this many calls.
    Refuse(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Read,
    /// Changes the disk and needs no room.
    Change,
    Grow,
    Flush,
    /// A write to shared memory, which fails only on a full disk that copies on write.
    Store,
}

/// Is shown the disk after each call that changes it.
pub type Observer = Box<dyn FnMut(&Files, Call, bool) + Send>;

type Edit = fn(&mut Files);

pub struct Machine {
    state: Mutex<State>,
    turn_passed: Condvar,
}

pub struct State {
    pub files: Files,
    pub random: Rng,
    pub calls: usize,
    pub flushes: usize,
    pub bytes_read: HashMap<Inode, usize>,
    /// The number of a call, and what happens at it.
    pub fault: Option<(usize, Fault)>,
    /// What a person does to the files just before the call with that number.
    pub interference: Option<(usize, Edit)>,
    pub observer: Option<Observer>,
    /// A flush that is left out, to show that the simulation notices.
    pub omitted: Option<Flush>,
    /// A file that nobody may open in order to flush it.
    pub unflushable: Option<String>,
    /// A path that refuses every change, and the number of the call at which that ends.
    pub refusing: Option<(String, usize)>,
    pub mount: Mount,
    /// Pauses alone move it on.
    pub elapsed: Duration,
    /// How often each file is open, by process.
    pub open_files: Vec<(usize, Inode)>,
    pub stopped: HashSet<usize>,
    pub locks: Vec<HeldLock>,
    pub processes: usize,
    pub killed: HashSet<usize>,
    pub failing: HashSet<usize>,
    threads: Vec<ThreadId>,
    /// Those that wait for their process to go on.
    stopped_threads: HashSet<ThreadId>,
    running: Option<ThreadId>,
}

pub struct HeldLock {
    /// The inode, and whether it was reached through the shared folder.
    pub file: (Inode, bool),
    pub process: usize,
    pub descriptor: usize,
    pub mode: LockMode,
}

const FULL_FOR_CALLS: usize = 150;

impl Machine {
    pub fn boot(files: Files, seed: u64) -> Arc<Self> {
        let mut random = Rng::with_seed(seed);
        let state = State {
            files,
            mount: Mount { boot: random.u64(..), device: 1, attachment: Some(1) },
            refusing: None,
            elapsed: Duration::ZERO,
            open_files: Vec::new(),
            stopped: HashSet::new(),
            stopped_threads: HashSet::new(),
            random,
            calls: 0,
            flushes: 0,
            bytes_read: HashMap::new(),
            fault: None,
            interference: None,
            observer: None,
            omitted: None,
            unflushable: None,
            locks: Vec::new(),
            processes: 0,
            killed: HashSet::new(),
            failing: HashSet::new(),
            threads: Vec::new(),
            running: None,
        };
        Arc::new(Self { state: Mutex::new(state), turn_passed: Condvar::new() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.state)
    }

    /// Runs each of `programs` on a thread, of which only one runs at a time.
    pub fn run<'a>(&self, programs: Vec<Box<dyn FnOnce() + Send + 'a>>) {
        struct Leaving<'a>(&'a Machine);
        impl Drop for Leaving<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state();
                state.threads.retain(|thread| *thread != std::thread::current().id());
                self.0.pass_turn(&mut state);
            }
        }
        std::thread::scope(|scope| {
            let mut state = self.state();
            for program in programs {
                let thread = scope.spawn(|| {
                    drop(self.await_turn(self.state()));
                    let _leaving = Leaving(self);
                    program();
                });
                state.threads.push(thread.thread().id());
            }
            self.pass_turn(&mut state);
        });
    }

    pub fn yield_turn(&self) {
        let mut state = self.state();
        self.pass_turn(&mut state);
        drop(self.await_turn(state));
    }

    /// Makes one call for `process`. If it is to fail, `effect` is told so, and does part of its work.
    pub fn call<T>(
        &self,
        process: usize,
        call: Call,
        effect: impl FnOnce(&mut State, bool) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut state = self.state();
        // Most turns end at a flush, which is where real threads wait.
        if state.threads.len() > 1 && state.random.u8(..) < if call == Call::Flush { 160 } else { 12 } {
            self.pass_turn(&mut state);
            state = self.await_turn(state);
        }
        if state.fault == Some((state.calls + 1, Fault::Stop)) {
            state.calls += 1;
            state.stopped.insert(process);
        }
        state = self.await_resumption(state, process);
        if state.killed.contains(&process) {
            return Err(io::Error::other("the process was killed"));
        }
        state.calls += 1;
        state.flushes += usize::from(call == Call::Flush);
        state.files.now_ns += 200_000;
        let calls = state.calls;
        if let Some((_, edit)) = state.interference.take_if(|(at, _)| *at == calls) {
            edit(&mut state.files);
        }
        let failure = state.failure(process, call);
        let outcome = effect(&mut state, failure.is_some());
        let State { files, observer, fault, calls, .. } = &mut *state;
        if let Some(observer) = observer.as_mut().filter(|_| call != Call::Read) {
            observer(files, call, fault.is_some_and(|(at, _)| at <= *calls));
        }
        failure.map_or(outcome, Err)
    }

    /// Lets `duration` pass for `process`.
    pub fn pause(&self, process: usize, duration: Duration) {
        let mut state = self.await_resumption(self.state(), process);
        state.elapsed += duration.max(Duration::from_millis(1));
        self.pass_turn(&mut state);
        drop(self.await_turn(state));
    }

    /// As `yield_turn`, for a thread that has nothing to do while any process is stopped.
    pub fn idle(&self) {
        let state = self.state();
        let stopped = state.stopped.iter().next().copied().unwrap_or_default();
        drop(self.await_resumption(state, stopped));
        self.yield_turn();
    }

    fn await_resumption<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        process: usize,
    ) -> MutexGuard<'a, State> {
        while state.stopped.contains(&process) {
            state.stopped_threads.insert(std::thread::current().id());
            self.pass_turn(&mut state);
            state = self.await_turn(state);
        }
        state
    }

    fn pass_turn(&self, state: &mut State) {
        if state.threads.iter().all(|thread| state.stopped_threads.contains(thread)) {
            state.stopped.clear();
            state.stopped_threads.clear();
        }
        let awake: Vec<_> =
            state.threads.iter().filter(|thread| !state.stopped_threads.contains(thread)).collect();
        state.running = state.random.choice(awake).copied();
        self.turn_passed.notify_all();
    }

    fn await_turn<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let me = std::thread::current().id();
        sync::wait_until(&self.turn_passed, state, Duration::MAX, |state| {
            state.running.is_none_or(|running| running == me)
        })
    }
}

impl State {
    pub fn kill(&mut self, process: usize) {
        self.killed.insert(process);
        self.locks.retain(|lock| lock.process != process);
        self.open_files.retain(|(owner, _)| *owner != process);
    }

    /// Fails if `path` refuses changes. With [`Fault::Refuse`] it may begin to now.
    pub fn check_changeable(&mut self, path: &str) -> io::Result<()> {
        if let Some((at, Fault::Refuse(calls))) = self.fault
            && at <= self.calls
            && self.refusing.is_none()
            && path.starts_with("default/conversations/")
            && !path.contains("/.sheaf-")
        {
            self.refusing = Some((path.into(), self.calls.saturating_add(calls)));
        }
        match self.refuses(path) {
            true => Err(io::Error::new(ErrorKind::PermissionDenied, "simulated refusal")),
            false => Ok(()),
        }
    }

    pub fn refuses(&self, path: &str) -> bool {
        self.refusing.as_ref().is_some_and(|(refusing, until)| refusing == path && self.calls < *until)
    }

    /// Fails if the system guards open files, and `path` is one or holds one.
    pub fn check_closed(&self, path: &str) -> io::Result<()> {
        if !self.files.system.guards_open_files() {
            return Ok(());
        }
        let mut inodes =
            self.files.walk(path).into_iter().chain([path.into()]).flat_map(|path| self.files.find(&path));
        match inodes.any(|inode| self.open_files.iter().any(|(_, open)| *open == inode)) {
            true => Err(io::Error::new(ErrorKind::ResourceBusy, "simulated sharing violation")),
            false => Ok(()),
        }
    }

    fn failure(&mut self, process: usize, call: Call) -> Option<io::Error> {
        let (at, fault) = self.fault?;
        let fails = match fault {
            Fault::Kill if at == self.calls => {
                self.kill(process);
                true
            }
            Fault::Kill | Fault::Stop | Fault::Refuse(_) => false,
            Fault::FailOnce => at == self.calls && call != Call::Store,
            Fault::FailForGood => {
                self.failing.extend((at == self.calls).then_some(process));
                self.failing.contains(&process) && call != Call::Store
            }
            Fault::DiskFull => {
                let needs_room =
                    call == Call::Grow || (call == Call::Store && self.files.system == System::MacOs);
                (at..at + FULL_FOR_CALLS).contains(&self.calls) && needs_room
            }
        };
        let kind = if fault == Fault::DiskFull { ErrorKind::StorageFull } else { ErrorKind::Other };
        fails.then(|| io::Error::new(kind, format!("simulated {fault:?} at call {}", self.calls)))
    }
}
