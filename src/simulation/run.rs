//! Runs a workload on the simulated machine, and checks what power cuts during it would leave.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::actor::Actor;
use super::files::Files;
use super::machine::{Call, Fault, Machine};
use super::model::History;
use super::referee::{Referee, check_erased, inspect};
use super::setup::{Verdict, config};
use super::workload::Workload;
use crate::backend::file::disk::Flush;
use crate::sync;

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

/// Without a fault, the power is cut after every call that changes the disk. With one, it is cut after some of
/// the flushes that follow it, and at the end.
pub fn run(workload: &Workload, Trial { fault, omitted }: Trial) -> Verdict<Tally> {
    let machine = Machine::boot(Files::on(workload.system), workload.seed);
    let random = Rng::with_seed(workload.seed ^ fault.map_or(0, |(at, _)| at as u64));
    let referee = Referee { history: History::default(), random, omitted, crash_states: 0, verdict: Ok(()) };
    let referee = Arc::new(Mutex::new(referee));
    {
        let (mut state, referee) = (machine.state(), referee.clone());
        (state.fault, state.omitted) = (fault, omitted);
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
    let fault = fault.map(|(_, fault)| fault);
    if fault == Some(Fault::Stop) {
        config.lock_timeout = Duration::from_millis(300);
    }
    let actor = Actor { machine: &machine, referee: &referee, config, fault };
    let first = Mutex::default();
    let mut programs = Vec::<Box<dyn FnOnce() + Send>>::new();
    for (index, ops) in workload.processes.iter().enumerate() {
        let (actor, shared) = (&actor, (index == 0).then_some(&first));
        programs.push(Box::new(move || actor.process(ops, shared)));
    }
    programs.push(Box::new(|| actor.second_thread(&workload.second_thread, &first)));
    machine.run(programs);

    let (files, calls) = {
        let mut state = machine.state();
        (state.fault, state.observer, state.refusing) = (None, None, None);
        (state.files.clone(), state.calls)
    };
    let mut referee = sync::lock(&referee);
    referee.cut_power(&files);
    referee.verdict.clone()?;
    let state = inspect(&machine, &referee.history).map_err(|problem| format!("at the end: {problem}"))?;
    check_erased(&machine, &state, &referee.history)?;
    Ok(Tally { calls, crash_states: referee.crash_states })
}
