//! A small store on the simulated machine, for tests that follow a script.

use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::disk::Process;
use super::files::Files;
use super::machine::{Fault, Machine};
use super::setup::{Verdict, config, open};
use super::system::System;
use crate::backend::config::Config;
use crate::backend::file::disk::{FileKind, Flush};
use crate::{NewMessage, NewSession, Result, Store, sync};

pub const LOG: &str = "default/conversations/a/messages.jsonl";
pub const SESSION: &str = "default/conversations/a/session.json";
/// How many of the states that a power cut could leave are tried at each call.
const CUTS: u64 = 6;

/// A machine with the chats `a` and `b`, each holding the message "old", all of it durable.
pub struct Scene {
    pub machine: Arc<Machine>,
    pub process: Process,
    pub store: Store,
    omitted: Option<Flush>,
}

impl Scene {
    pub fn new(omitted: Option<Flush>) -> Self {
        Self::with(config(), omitted)
    }

    pub fn on(system: System, omitted: Option<Flush>) -> Self {
        Self::build(system, config(), omitted)
    }

    pub fn with(config: Config, omitted: Option<Flush>) -> Self {
        Self::build(System::Linux, config, omitted)
    }

    fn build(system: System, config: Config, omitted: Option<Flush>) -> Self {
        let machine = Machine::boot(Files::on(system), 1);
        let process = Process::start(&machine);
        let store = open(&process, config).unwrap();
        for chat in ["a", "b"] {
            store.sessions().create(NewSession::new().id(chat).title("old")).unwrap();
            say(&store, &[chat], "old").unwrap();
        }
        store.checkpoint().unwrap();
        machine.state().omitted = omitted;
        Self { machine, process, store, omitted }
    }

    /// A scene with whatever `store` holds.
    pub fn around(process: Process, store: Store) -> Self {
        Self { machine: process.machine.clone(), process, store, omitted: None }
    }

    pub fn other_process(&self) -> Store {
        open(&Process::start(&self.machine), config()).unwrap()
    }

    /// Makes `fault` happen `calls` calls into `action`. `None` if it was over before that.
    pub fn with_fault<T>(&self, calls: usize, fault: Fault, action: impl FnOnce() -> T) -> Option<T> {
        let at = self.machine.state().calls + calls;
        self.machine.state().fault = Some((at, fault));
        let outcome = action();
        let mut state = self.machine.state();
        state.fault = None;
        (state.calls >= at).then_some(outcome)
    }

    /// Makes `fault` happen at each call of `action` in turn, in a new scene that `set_up` has prepared, and passes
    /// that to `check` with the outcome.
    pub fn at_every_call<T>(
        fault: Fault,
        set_up: impl Fn(&Self),
        action: impl Fn(&Self) -> T,
        check: impl FnMut(&Self, T),
    ) {
        Self::at_every_call_on(System::Linux, fault, set_up, action, check);
    }

    pub fn at_every_call_on<T>(
        system: System,
        fault: Fault,
        set_up: impl Fn(&Self),
        action: impl Fn(&Self) -> T,
        mut check: impl FnMut(&Self, T),
    ) {
        for calls in 1.. {
            let scene = Self::on(system, None);
            set_up(&scene);
            match scene.with_fault(calls, fault, || action(&scene)) {
                Some(outcome) => check(&scene, outcome),
                None => return assert!(calls > 3, "the action does next to nothing"),
            }
        }
    }

    pub fn files(&self) -> Files {
        self.machine.state().files.clone()
    }

    /// Kills the writer, lets `change` alter the disk, and opens the store after a restart of the machine.
    pub fn restart_after(&self, change: impl FnOnce(&mut Files)) -> Store {
        let mut files = self.files();
        self.machine.state().kill(self.process.id);
        change(&mut files);
        open(&Process::start(&Machine::boot(files, 2)), config()).unwrap()
    }

    /// Cuts the power after each call of `action`, and at its end, and passes each restarted store to `check`.
    pub fn cut_during(
        &self,
        action: impl FnOnce(),
        check: impl Fn(&Store, &Files) -> Result<bool>,
    ) -> Verdict {
        let moments = Arc::<Mutex<Vec<Files>>>::default();
        let seen = moments.clone();
        self.machine.state().observer =
            Some(Box::new(move |files, _, _| sync::lock(&seen).push(files.clone())));
        action();
        let mut state = self.machine.state();
        state.observer = None;
        sync::lock(&moments).push(state.files.clone());
        for (moment, files) in sync::lock(&moments).iter().enumerate() {
            for seed in (0..CUTS).map(|cut| moment as u64 * CUTS + cut) {
                let machine = Machine::boot(files.after_power_cut(&mut Rng::with_seed(seed)), seed + 2);
                machine.state().omitted = self.omitted;
                let store = open(&Process::start(&machine), config()).map_err(|error| error.to_string())?;
                let files = machine.state().files.clone();
                match check(&store, &files) {
                    Ok(true) => {}
                    found => {
                        return Err(format!(
                            "{found:?} at moment {moment}: {:?}",
                            [texts(&store, "a"), texts(&store, "b")]
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn cut_now(&self, check: impl Fn(&Store, &Files) -> Result<bool>) -> Verdict {
        self.cut_during(|| {}, check)
    }
}

/// One commit that appends `text` to each of `chats`.
pub fn say(store: &Store, chats: &[&str], text: &str) -> Result<()> {
    let mut batch = store.batch();
    chats.iter().for_each(|&chat| drop(batch.messages(chat).append(NewMessage::user(text))));
    batch.commit()
}

pub fn texts(store: &Store, chat: &str) -> Result<Vec<String>> {
    Ok(store.messages(chat).all()?.iter().map(|message| message.content().text).collect())
}

pub fn title(store: &Store) -> Result<String> {
    Ok(store.sessions().get("a")?.and_then(|session| session.title).unwrap_or_default())
}

/// Replaces a file as an editor does.
pub fn save(files: &mut Files, path: &str, change: impl FnOnce(&str) -> String) {
    let text = change(&files.text(path));
    files.now_ns += 1000;
    files.name(&[(path, None)]).unwrap();
    let inode = files.create(path, FileKind::File).unwrap();
    files.write(inode, 0, text.as_bytes());
    files.flush(inode);
    files.flush(files.find(path.rsplit_once('/').unwrap().0).unwrap());
}
