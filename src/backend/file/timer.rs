//! Checkpoints a store that has gone quiet, a moment after its oldest commit.

use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::engine::Engine;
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
    is_stopped: bool,
    thread: Option<JoinHandle<()>>,
}

impl Timer {
    pub fn arm(&self, engine: &Arc<Engine>) {
        let mut status = sync::lock(&self.0.status);
        if std::mem::replace(&mut status.is_armed, true)
            || engine.setup.config.tuning.checkpoint_after.is_none()
        {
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

    pub fn stop(&self) {
        let mut status = sync::lock(&self.0.status);
        status.is_stopped = true;
        let thread = status.thread.take();
        drop(status);
        self.0.changed.notify_one();
        thread.map(JoinHandle::join);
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
            left = engine.checkpoint_if_due();
        }
    }
}
