//! Runs a workload on the simulated machine, and checks what power cuts during it would leave.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::disk::Process;
use super::files::Files;
use super::machine::{Call, Fault, Machine};
use super::model::{Chat, Chats, Event, History, Outcome, TRACE_BODIES};
use super::workload::{CHATS, Op, Workload, Write, id};
use crate::backend::config::{Config, Tuning};
use crate::backend::file::FileBackend;
use crate::backend::file::disk::{Disk, Flush};
use crate::{Access, Error, Layout, Lockable, Result, SessionTree, Store, Timestamp, sync};

/// How the store broke a promise.
pub type Verdict<T = ()> = std::result::Result<T, String>;

/// Small, so that journals fill, rings wrap, and chats share locks.
pub fn config() -> Config {
    let tuning = Tuning {
        stripes: 4,
        journal_min_bytes: 5 << 10,
        journal_max_bytes: 9 << 10,
        ring_bytes: 256,
        summary_buckets: 1,
        checkpoint_after: None,
        flush_one_by_one: 100,
    };
    Config { tuning, lock_timeout: Duration::from_secs(60), ..Config::default() }
}

pub fn open(process: &Process, config: Config) -> Result<Store> {
    let backend =
        FileBackend::open_on(Arc::new(process.clone()), Path::new("store"), config, Arc::new(Layout))?;
    // With the machine's own time and ids, a seed decides every byte.
    let (for_clock, for_ids) = (process.clone(), process.clone());
    Store::options()
        .clock(move || Timestamp::from_nanosecond(for_clock.now_ns().into()).unwrap())
        .ids(move || format!("{:016x}", for_ids.random()))
        .trace_bodies(TRACE_BODIES)
        .open_backend(Arc::new(backend))
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Trial {
    pub fault: Option<(usize, Fault)>,
    pub omitted: Option<Flush>,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub calls: usize,
    pub crash_states: usize,
}

struct Referee {
    history: History,
    random: Rng,
    omitted: Option<Flush>,
    crash_states: usize,
    verdict: Verdict,
}

/// Without a fault, the power is cut after every call that changes the disk. With one, it is cut after some of
/// the flushes that follow it, and at the end.
pub fn run(workload: &Workload, Trial { fault, omitted }: Trial) -> Verdict<Tally> {
    let machine = Machine::boot(Files::new(), workload.seed);
    let random = Rng::with_seed(workload.seed ^ fault.map_or(0, |(at, _)| at as u64));
    let referee = Referee { history: History::default(), random, omitted, crash_states: 0, verdict: Ok(()) };
    let referee = Arc::new(Mutex::new(referee));
    {
        let (mut state, referee) = (machine.state(), referee.clone());
        (state.fault, state.omitted) = (fault, omitted);
        state.cache_token = state.cache_token.filter(|_| workload.has_cache_token);
        state.observer = Some(Box::new(move |files, call, is_after_fault| {
            let mut referee = sync::lock(&referee);
            let odds = if call == Call::Flush { 8 } else { 200 };
            if fault.is_none() || (is_after_fault && referee.random.u8(..odds) == 0) {
                referee.cut_power(files);
            }
        }));
    }
    let mut config = config();
    config.tuning.flush_one_by_one = workload.flush_one_by_one;
    let writer = Writer { machine: &machine, referee: &referee, config, expects_errors: fault.is_some() };
    let first = Mutex::default();
    let mut programs = Vec::<Box<dyn FnOnce() + Send>>::new();
    for (index, ops) in workload.processes.iter().enumerate() {
        let (writer, shared) = (&writer, (index == 0).then_some(&first));
        programs.push(Box::new(move || writer.process(ops, shared)));
    }
    programs.push(Box::new(|| writer.second_thread(&workload.second_thread, &first)));
    machine.run(programs);

    let (files, calls) = {
        let mut state = machine.state();
        (state.fault, state.observer) = (None, None);
        (state.files.clone(), state.calls)
    };
    let mut referee = sync::lock(&referee);
    referee.cut_power(&files);
    referee.verdict.clone()?;
    let state = inspect(&machine, &referee.history).map_err(|problem| format!("at the end: {problem}"))?;
    check_erased(&machine, &state, &referee.history)?;
    Ok(Tally { calls, crash_states: referee.crash_states })
}

impl Referee {
    fn cut_power(&mut self, files: &Files) {
        if self.verdict.is_ok() {
            let cuts_again = self.random.u8(..32) == 0;
            self.verdict =
                self.restart(files, cuts_again).map_err(|problem| format!("after a power cut: {problem}"));
        }
    }

    fn restart(&mut self, files: &Files, cuts_again: bool) -> Verdict {
        let machine = Machine::boot(files.after_power_cut(&mut self.random), self.random.u64(..));
        machine.state().omitted = self.omitted;
        self.crash_states += 1;
        if self.random.u8(..4) == 0 {
            inspect_read_only(&machine, &self.history)?;
        }
        let during_recovery = Arc::<Mutex<Vec<Files>>>::default();
        if cuts_again {
            let seen = during_recovery.clone();
            machine.state().observer =
                Some(Box::new(move |files, _, _| sync::lock(&seen).push(files.clone())));
        }
        inspect(&machine, &self.history)?;
        for text in self.history.erased() {
            let holders = machine.state().files.grep(&text);
            if !holders.is_empty() {
                return Err(format!("the erased {text} is in {holders:?} after {:?}", self.history));
            }
        }
        let during_recovery = std::mem::take(&mut *sync::lock(&during_recovery));
        during_recovery.iter().try_for_each(|files| {
            self.restart(files, false).map_err(|problem| format!("and another: {problem}"))
        })
    }
}

/// Opens the store, and requires a state that the model allows, with a true sidebar and no damage.
pub fn inspect(machine: &Arc<Machine>, history: &History) -> Verdict<Chats> {
    let read = || {
        let store = open(&Process::start(machine), config())?;
        let ids: [_; CHATS] = std::array::from_fn(id);
        let state = store.transaction(&ids.each_ref().map(|id| id as &dyn Lockable), |tx| {
            let mut state = Chats::default();
            (0..CHATS)
                .try_for_each(|chat| Chat::read(tx, chat).map(|found| state[chat] = found))
                .map(|()| state)
        })?;
        Ok((state, sidebar(&store)?, store.check()?))
    };
    let (state, listed, findings) = read().map_err(|error: Error| error.to_string())?;
    let possible = history.possible_states();
    match () {
        () if !possible.contains(&state) => {
            Err(format!("found {state:?},\nnot one of {possible:?}\nafter {history:?}"))
        }
        () if listed != sidebar_of(&state) => Err(format!("the sidebar shows {listed:?} for {state:?}")),
        () if !findings.is_empty() => Err(format!("check finds {findings:?}")),
        () => Ok(state),
    }
}

/// A read-only handle may refuse, but what it shows is a state that the model allows.
fn inspect_read_only(machine: &Arc<Machine>, history: &History) -> Verdict {
    let config = Config { access: Access::ReadOnly, ..config() };
    match open(&Process::start(machine), config).and_then(|store| sidebar(&store)) {
        Err(Error::NeedsRecovery | Error::NotFound { kind: "store", .. }) => Ok(()),
        Ok(listed) if history.possible_states().iter().any(|state| sidebar_of(state) == listed) => Ok(()),
        listed => Err(format!("a read-only handle lists {listed:?} after {history:?}")),
    }
}

type Sidebar = Vec<(String, String, usize)>;

fn sidebar(store: &Store) -> Result<Sidebar> {
    let row = |header: Arc<crate::SessionHeader>| {
        let title = header.problem.clone().or(header.title.clone()).unwrap_or_default();
        (header.id.to_string(), title, header.message_count as usize)
    };
    let mut rows: Vec<_> = store.sessions().headers().fetch()?.whole()?.into_iter().map(row).collect();
    rows.sort();
    Ok(rows)
}

fn sidebar_of(state: &Chats) -> Sidebar {
    let row = |index: usize| {
        state[index]
            .as_ref()
            .map(|chat: &Chat| (id(index).to_string(), chat.title.clone(), chat.messages.len()))
    };
    (0..CHATS).filter_map(row).collect()
}

/// With every chat deleted, no file holds any text that was ever seen in one.
fn check_erased(machine: &Arc<Machine>, state: &Chats, history: &History) -> Verdict {
    let store = open(&Process::start(machine), config()).map_err(|error| error.to_string())?;
    for chat in (0..CHATS).filter(|&chat| state[chat].is_some()) {
        store.sessions().delete(id(chat)).map_err(|error| error.to_string())?;
    }
    let seen = history.0.iter().flat_map(|event| &event.saw).chain(state).flatten().flat_map(Chat::texts);
    let holders: Vec<_> = seen.flat_map(|text| machine.state().files.grep(text)).collect();
    if holders.is_empty() {
        Ok(())
    } else {
        Err(format!("deleted text is left in {holders:?} after {history:?}"))
    }
}

struct Writer<'a> {
    machine: &'a Arc<Machine>,
    referee: &'a Mutex<Referee>,
    config: Config,
    expects_errors: bool,
}

/// The first process's present handle, for its second thread; the flag says that the process has ended.
type Shared = Mutex<(Option<(Process, Store)>, bool)>;

impl Writer<'_> {
    fn process(&self, ops: &[Op], shared: Option<&Shared>) {
        let share = |now| drop(shared.map(|shared| std::mem::replace(&mut *sync::lock(shared), now)));
        let mut running = None;
        for &op in ops {
            let is_over = |(process, _): &mut (Process, _)| {
                op == Op::Restart || process.is_killed() || process.is_failing()
            };
            if running.take_if(is_over).is_some() {
                share((None, false));
            }
            if running.is_none() {
                let process = Process::start(self.machine);
                running = self.note(open(&process, self.config.clone())).map(|store| (process, store));
                share((running.clone(), false));
            }
            let Some((process, store)) = &running else { continue };
            match op {
                Op::Write(write) => self.write(process, store, write),
                Op::Checkpoint => drop(self.note(store.checkpoint())),
                Op::List => drop(self.note(sidebar(store))),
                Op::Restart => {}
            }
        }
        share((None, true));
    }

    fn second_thread(&self, writes: &[Write], shared: &Shared) {
        let mut writes = writes.iter().peekable();
        while writes.peek().is_some() {
            let now = sync::lock(shared).clone();
            match now {
                (Some((process, store)), _) => {
                    writes.next().into_iter().for_each(|&write| self.write(&process, &store, write))
                }
                (None, false) => self.machine.yield_turn(),
                (None, true) => return,
            }
        }
    }

    fn write(&self, process: &Process, store: &Store, write: Write) {
        let locks = write.chats().into_iter().map(|chat| match write {
            Write::Delete(_) | Write::Replace(_) => Box::new(SessionTree(id(chat))) as Box<dyn Lockable>,
            _ => Box::new(id(chat)),
        });
        let (locks, mut event): (Vec<_>, _) = (locks.collect(), None);
        let committed = store.transaction(&locks.iter().map(|lock| &**lock).collect::<Vec<_>>(), |tx| {
            let saw = write.chats().into_iter().map(|chat| Chat::read(tx, chat)).collect::<Result<_>>()?;
            let index = {
                let events = &mut sync::lock(self.referee).history.0;
                events.push(Event { write, saw, outcome: Outcome::Unknown });
                *event.insert(events.len() - 1)
            };
            write.to_store(tx, index)
        });
        let outcome = match &committed {
            _ if process.is_killed() => Outcome::Unknown,
            Ok(()) => Outcome::Acknowledged,
            Err(Error::OutcomeUnknown(_)) => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        event.into_iter().for_each(|event| sync::lock(self.referee).history.0[event].outcome = outcome);
        self.note(committed);
    }

    /// Only a fault may cause an error, and even a fault shows no damage.
    fn note<T>(&self, outcome: Result<T>) -> Option<T> {
        let is_excused = |error: &Error| {
            self.expects_errors
                && matches!(error, Error::Io { .. } | Error::Busy(_) | Error::OutcomeUnknown(_))
        };
        if let Some(error) = outcome.as_ref().err().filter(|error| !is_excused(error)) {
            let verdict = &mut sync::lock(self.referee).verdict;
            *verdict = verdict.clone().and(Err(format!("a writer met: {error}")));
        }
        outcome.ok()
    }
}
