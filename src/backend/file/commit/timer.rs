//! Checkpoints a store that has gone quiet, a moment after its oldest commit.

use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::backend::file::engine::{Engine, log_failure};
use crate::backend::file::shared::state::State;
use crate::error::Result;
use crate::sync;

#[derive(Default)]
pub struct Timer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    status: Mutex<Status>,
    changed: Condvar,
}

#[derive(Default)]
struct Status {
    /// This handle has committed since the thread last looked at the journal.
    is_armed: bool,
    has_committed: bool,
    is_stopped: bool,
    thread: Option<JoinHandle<()>>,
}

impl Timer {
    pub fn arm(&self, engine: &Arc<Engine>) {
        let mut status = sync::lock(&self.0.status);
        status.has_committed = true;
        if std::mem::replace(&mut status.is_armed, true) || engine.config.tuning.checkpoint_after.is_none() {
            return;
        }
        if status.thread.is_none() {
            let (shared, engine) = (self.0.clone(), engine.clone());
            // Without the thread, the next commit or the close checkpoints.
            status.thread = std::thread::Builder::new()
                .name("sheaf-checkpoint".into())
                .spawn(move || shared.run(&engine))
                .ok();
        }
        self.0.changed.notify_one();
    }

    /// Ends the thread, and says whether this handle ever committed.
    pub fn stop(&self) -> bool {
        let mut status = sync::lock(&self.0.status);
        status.is_stopped = true;
        let (thread, has_committed) = (status.thread.take(), status.has_committed);
        drop(status);
        self.0.changed.notify_one();
        thread.map(JoinHandle::join);
        has_committed
    }
}

impl Shared {
    fn run(&self, engine: &Engine) {
        let mut left = None;
        loop {
            let is_woken = |status: &Status| status.is_stopped || (left.is_none() && status.is_armed);
            let mut status = sync::wait_until(
                &self.changed,
                sync::lock(&self.status),
                left.unwrap_or(Duration::MAX),
                is_woken,
            );
            if status.is_stopped {
                return;
            }
            status.is_armed = false;
            drop(status);
            left = log_failure(checkpoint_if_due(engine)).flatten();
        }
    }
}

/// Returns how long to wait before looking again, unless the journal is empty.
fn checkpoint_if_due(engine: &Engine) -> Result<Option<Duration>> {
    // A store that was removed meanwhile must not be made again.
    if engine.root.stat(crate::backend::file::disk::paths::JOURNAL)?.is_none() {
        return Ok(None);
    }
    match engine.snapshot()?.live.and_then(|(_, state)| time_left(engine, &state)) {
        Some(Duration::ZERO) => engine.checkpoint().map(|()| None),
        left => Ok(left),
    }
}

/// How long until a checkpoint is due, if one will be.
pub fn time_left(engine: &Engine, state: &State) -> Option<Duration> {
    let after = engine.config.tuning.checkpoint_after.filter(|_| !state.tail.end.is_start())?;
    // A clock that stepped back must not put it off.
    Some(
        after
            .saturating_sub(Duration::from_nanos(engine.root.disk().now_ns().abs_diff(state.tail.oldest_ns))),
    )
}
