//! Runs a call of async code on a thread of its own, and waits a moment for it.
//!
//! Going through asyncio's executor and back costs as much as a commit on a fast disk. Running the call on the event
//! loop's thread would stall the loop for as long as a lock or the disk takes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use sheafdb::Result;

use crate::call::{Answer, invalid};
use crate::errors::detached;
use crate::handles::lock;

/// The longest that the event loop is held up.
const MOMENT: Duration = Duration::from_micros(500);

/// How long the thread stays awake for the next call. Waking it takes about as long.
const LINGER: Duration = Duration::from_micros(50);

type Work = Box<dyn FnOnce() -> Result<Answer> + Send>;

/// Its thread ends when it is dropped.
pub struct Courier {
    /// A forked child has no such thread.
    process: u32,
    orders: Sender<(Work, Sender<Result<Answer>>)>,
    status: Arc<Status>,
}

#[derive(Default)]
struct Status {
    is_busy: AtomicBool,
    was_slow: AtomicBool,
}

impl Courier {
    pub fn hire() -> std::io::Result<Self> {
        let ((orders, queue), status) = (mpsc::channel::<(Work, Sender<_>)>(), Arc::<Status>::default());
        let own = status.clone();
        std::thread::Builder::new().name("sheaf-async".into()).spawn(move || {
            while let Some((work, reply)) = soon(&queue, LINGER).or_else(|| queue.recv().ok()) {
                let (began, answer) = (Instant::now(), work());
                own.was_slow.store(began.elapsed() > MOMENT, SeqCst);
                own.is_busy.store(false, SeqCst);
                drop(reply.send(answer));
            }
        })?;
        Ok(Self { process: std::process::id(), orders, status })
    }

    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// `None`, with nothing done, if it is busy.
    pub fn send(&self, work: Work) -> Option<Errand> {
        let (reply, answer) = mpsc::channel();
        let patience = if self.status.was_slow.load(SeqCst) { Duration::ZERO } else { MOMENT };
        (!self.status.is_busy.swap(true, SeqCst) && self.orders.send((work, reply)).is_ok())
            .then(|| Errand { answer: Mutex::new(answer), patience })
    }
}

#[pyclass(frozen, module = "sheafdb._native")]
pub struct Errand {
    answer: Mutex<Receiver<Result<Answer>>>,
    patience: Duration,
}

#[pymethods]
impl Errand {
    /// The answer in a list, if it comes within a moment. This thread stays awake, as waking it would take longer.
    fn answer_soon<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let answer = detached(py, || soon(&lock(&self.answer), self.patience).transpose())?;
        answer.into_iter().map(|answer| answer.into_python(py)).collect()
    }

    fn answer<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        detached(py, || lock(&self.answer).recv().map_err(|_| invalid("the call panicked"))?)?.into_python(py)
    }
}

/// What arrives within `patience`, for which this thread stays awake.
fn soon<T>(receiver: &Receiver<T>, patience: Duration) -> Option<T> {
    let began = Instant::now();
    let attempts = std::iter::repeat_with(|| receiver.try_recv().inspect_err(|_| std::thread::yield_now()));
    attempts.take_while(|attempt| attempt.is_ok() || began.elapsed() < patience).flatten().next()
}
