//! Compares what a store holds, or would hold after a power cut, with what the model allows.

use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::disk::Process;
use super::files::Files;
use super::machine::Machine;
use super::model::{Chat, Chats, History};
use super::setup::{Verdict, config, open};
use super::workload::{CHATS, id};
use crate::backend::config::Config;
use crate::backend::file::disk::Flush;
use crate::{Access, Error, Lockable, Result, Store, sync};

pub struct Referee {
    pub history: History,
    pub random: Rng,
    pub omitted: Option<Flush>,
    pub crash_states: usize,
    pub verdict: Verdict,
}

impl Referee {
    pub fn object(&mut self, problem: String) {
        self.verdict = self.verdict.clone().and(Err(problem));
    }

    pub fn cut_power(&mut self, files: &Files) {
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

pub fn sidebar(store: &Store) -> Result<Sidebar> {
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
pub fn check_erased(machine: &Arc<Machine>, state: &Chats, history: &History) -> Verdict {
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
