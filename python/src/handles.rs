//! What Python holds: a store, a batch and a subscription.

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyAssertionError;
use pyo3::prelude::*;
use serde::Deserialize;
use sheafdb::{Access, Durability, Result, testing};

use crate::call::{Answer, Call, invalid, parse, value};
use crate::courier::{Courier, Errand};
use crate::errors::{detached, exception};
use crate::ports;
use crate::streams::Source;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn seconds(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| invalid(format!("{seconds} is not a number of seconds")))
}

#[derive(Deserialize)]
struct Settings {
    namespace: String,
    read_only: bool,
    buffered: bool,
    watch: bool,
    lock_timeout: f64,
    trace_bodies: usize,
    secret_key: Option<String>,
    routes: HashMap<String, PathBuf>,
    pgvector: Option<String>,
    deterministic: bool,
}

impl Settings {
    fn open(self, location: PathBuf) -> Result<sheafdb::Store> {
        let mut options =
            if self.deterministic { testing::deterministic() } else { sheafdb::Store::options() };
        if let Some(key) = self.secret_key {
            options = options.keyring(key.parse()?);
        }
        for (section, location) in self.routes {
            options = options.route(section.parse()?, location);
        }
        self.pgvector
            .into_iter()
            .fold(options, sheafdb::Options::pgvector)
            .namespace(self.namespace)
            .access(if self.read_only { Access::ReadOnly } else { Access::Create })
            .durability(if self.buffered { Durability::Buffered } else { Durability::Durable })
            .watch(self.watch)
            .lock_timeout(seconds(self.lock_timeout)?)
            .trace_bodies(self.trace_bodies)
            .open(location)
    }
}

/// The mutexes are only taken with the GIL, so a fork never finds them locked.
#[pyclass(frozen, module = "sheafdb._native")]
pub struct Store {
    open: Mutex<Option<sheafdb::Store>>,
    courier: Mutex<Option<Courier>>,
}

impl From<sheafdb::Store> for Store {
    fn from(store: sheafdb::Store) -> Self {
        Self { open: Mutex::new(Some(store)), courier: Mutex::default() }
    }
}

impl Store {
    fn share(&self, py: Python) -> PyResult<sheafdb::Store> {
        let store = lock(&self.open).clone();
        store.ok_or_else(|| exception(py, "ClosedError", "the store is closed"))
    }

    /// Runs `work` without the GIL, unless the store is closed.
    pub fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&sheafdb::Store) -> Result<T> + Send,
    ) -> PyResult<T> {
        let store = self.share(py)?;
        detached(py, move || work(&store))
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python, location: PathBuf, settings: &str) -> PyResult<Self> {
        let store = detached(py, || parse::<Settings>("Store()", settings)?.open(location))?;
        Ok(store.into())
    }

    fn namespace(&self, py: Python, name: &str) -> PyResult<Self> {
        self.with(py, |store| store.namespace(name)).map(Self::from)
    }

    fn close(&self, py: Python) {
        let store = lock(&self.open).take();
        py.detach(|| drop(store));
    }

    fn call<'py>(
        &self,
        py: Python<'py>,
        port: &str,
        method: &str,
        arguments: &[u8],
        contents: Vec<Source>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let run = |store: &_| ports::in_store(store, &mut Call::new(port, method, arguments, contents)?);
        self.with(py, run)?.into_python(py)
    }

    /// Begins a call on another thread, or returns `None` if one is under way.
    fn begin(
        &self,
        py: Python,
        port: String,
        method: String,
        arguments: Vec<u8>,
    ) -> PyResult<Option<Errand>> {
        let (store, mut courier) = (self.share(py)?, lock(&self.courier));
        std::mem::forget(courier.take_if(|courier| courier.is_inherited()));
        let courier = match &mut *courier {
            Some(courier) => courier,
            none => none.insert(Courier::hire()?),
        };
        let run = move || ports::in_store(&store, &mut Call::new(&port, &method, &arguments, Vec::new())?);
        Ok(courier.send(Box::new(run)))
    }

    fn batch(&self, py: Python) -> PyResult<Batch> {
        self.with(py, |store| Ok(Batch(Mutex::new(Some((store.clone(), store.batch(), Vec::new()))))))
    }

    fn subscribe(&self, py: Python) -> PyResult<Subscription> {
        self.with(py, |store| Ok(Subscription(Mutex::new(store.subscribe()?))))
    }

    fn assert_golden(&self, py: Python, golden: PathBuf) -> PyResult<()> {
        // The library's test kit fails by panicking.
        let compare =
            |store: &_| Ok(panic::catch_unwind(AssertUnwindSafe(|| testing::assert_golden(store, golden))));
        self.with(py, compare)?
            .map_err(|failure| PyAssertionError::new_err(failure.downcast_ref::<String>().cloned()))
    }
}

#[pyclass(frozen, module = "sheafdb._native")]
pub struct Batch(Mutex<Option<(sheafdb::Store, sheafdb::Batch, Vec<Answer>)>>);

const ENDED: &str = "the batch has been committed or discarded; start another";

#[pymethods]
impl Batch {
    /// Queues a write, and returns the place of its result among those of `commit`.
    fn call(
        &self,
        py: Python,
        port: &str,
        method: &str,
        arguments: &[u8],
        contents: Vec<Source>,
    ) -> PyResult<usize> {
        detached(py, || {
            let mut open = lock(&self.0);
            let (store, batch, answers) = open.as_mut().ok_or_else(|| invalid(ENDED))?;
            answers.push(ports::in_batch(store, batch, &mut Call::new(port, method, arguments, contents)?)?);
            Ok(answers.len() - 1)
        })
    }

    fn commit<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let answers = detached(py, || {
            let (_, batch, answers) = lock(&self.0).take().ok_or_else(|| invalid(ENDED))?;
            batch.commit().map(|()| answers)
        })?;
        answers.into_iter().map(|answer| answer.into_python(py)).collect()
    }

    fn discard(&self, py: Python) {
        py.detach(|| drop(lock(&self.0).take()));
    }
}

#[pyclass(frozen, module = "sheafdb._native")]
pub struct Subscription(Mutex<sheafdb::Subscription>);

#[pymethods]
impl Subscription {
    fn receive<'py>(&self, py: Python<'py>, timeout: f64) -> PyResult<Bound<'py, PyAny>> {
        detached(py, || value(lock(&self.0).recv_timeout(seconds(timeout)?)))?.into_python(py)
    }
}
