//! The connections of one handle in one process.
//!
//! A thread of the pool's own does the I/O, and callers only wait for its answers. They enter no runtime, so
//! they may be on the thread of any.

use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Client;

use super::connection::Connection;
use super::failure::explain;
use super::url::Settings;
use crate::backend::forks::Forks;
use crate::error::{Error, Result};
use crate::sync;

/// How long a caller waits for connections that streams hold, before it makes another.
const PATIENCE: Duration = Duration::from_millis(100);

/// What a connection is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Reading,
    /// Writers never take the last connection: one of them may need to read before the others can go on.
    Writing,
    /// For a stream that outlives its view, for as long as its owner likes. It is never waited for.
    Streaming,
}

pub struct Pool {
    pub settings: Arc<Settings>,
    pub timeout: Duration,
    runtime: Option<Runtime>,
    process: u32,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with the forks before it was made.
    idle: Vec<(Client, Option<Forks>)>,
    /// How many are out, by purpose.
    taken: [usize; 3],
}

impl Pool {
    pub fn new(settings: Arc<Settings>, timeout: Duration) -> Result<Arc<Self>> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("sheaf-postgres").enable_all().build();
        let runtime = Some(runtime.map_err(|cause| Error::io("a thread for Postgres", cause))?);
        let (state, returned) = Default::default();
        Ok(Arc::new(Self { settings, timeout, runtime, process: std::process::id(), state, returned }))
    }

    /// A forked child has the parent's sockets and not its thread, so it must leave the pool alone.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// A connection, and whether it has lain idle, and so may be dead.
    pub fn take(self: &Arc<Self>, purpose: Purpose) -> Result<(Connection, bool)> {
        let size = self.settings.pool_size;
        let has_room = |state: &State, counts_streams: bool| {
            let [reading, writing, streaming] = state.taken;
            purpose == Purpose::Streaming
                || (reading + writing + if counts_streams { streaming } else { 0 } < size
                    && (purpose == Purpose::Reading || writing + 1 < size))
        };
        let state = sync::wait_until(&self.returned, sync::lock(&self.state), PATIENCE, |state| {
            has_room(state, true)
        });
        let mut state = sync::wait_until(&self.returned, state, self.timeout, |state| has_room(state, false));
        if !has_room(&state, false) {
            let (server, timeout) = (&self.settings.server, self.timeout);
            return Err(Error::Busy(format!(
                "all {size} connections to {server} stayed in use for {timeout:?}"
            )));
        }
        state.taken[purpose as usize] += 1;
        let forks = Forks::now();
        state.idle.retain(|(client, before)| !client.is_closed() && *before == forks);
        let idle = state.idle.pop();
        drop(state);
        let was_idle = idle.is_some();
        let client = idle
            .map_or_else(|| self.connect(), |(client, _)| Ok(client))
            .inspect_err(|_| self.give_back(None, purpose))?;
        Ok((Connection::new(self.clone(), (client, forks), purpose), was_idle))
    }

    pub fn give_back(&self, client: Option<(Client, Option<Forks>)>, purpose: Purpose) {
        let mut state = sync::lock(&self.state);
        state.taken[purpose as usize] -= 1;
        if state.idle.len() < self.settings.pool_size {
            state.idle.extend(client);
        }
        self.returned.notify_all();
    }

    pub fn repurpose(&self, from: Purpose, to: Purpose) {
        sync::lock(&self.state).taken[to as usize] += 1;
        self.give_back(None, from);
    }

    fn connect(&self) -> Result<Client> {
        let (settings, (sender, receiver)) = (self.settings.clone(), mpsc::channel());
        let task = self.runtime.as_ref().expect("only a drop takes it").spawn(async move {
            match settings.driver.connect(settings.tls.clone()).await {
                Ok((client, connection)) => {
                    drop(sender.send(Ok(client)));
                    // How it ends shows in the errors of its statements.
                    drop(connection.await);
                }
                Err(error) => drop(sender.send(Err(explain(&settings.server, &error)))),
            }
        });
        // The driver's own timeout is for each host, and leaves out the handshake.
        let Settings { driver, server, .. } = &*self.settings;
        let hosts = driver.get_hosts().len().max(1) as u32;
        let timeout = driver.get_connect_timeout().map_or(Duration::MAX, |each| each.saturating_mul(hosts));
        receiver.recv_timeout(timeout).unwrap_or_else(|_| {
            task.abort();
            Err(Error::Unavailable(format!("{server}: no answer within {timeout:?}")))
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let (runtime, idle) = (self.runtime.take(), std::mem::take(&mut self.state));
        if self.is_inherited() {
            return std::mem::forget((runtime, idle));
        }
        drop(idle);
        // A plain drop waits, which Tokio forbids on its own threads.
        runtime.into_iter().for_each(Runtime::shutdown_background);
    }
}

/// A pool for each process that uses the handle.
pub struct Pools {
    pool: Arc<Pool>,
    forked: std::sync::OnceLock<Box<Pools>>,
}

impl Pools {
    pub fn new(settings: Arc<Settings>, timeout: Duration) -> Result<Self> {
        Ok(Self { pool: Pool::new(settings, timeout)?, forked: Default::default() })
    }

    pub fn current(&self) -> Result<&Arc<Pool>> {
        match self.forked.get() {
            _ if !self.pool.is_inherited() => Ok(&self.pool),
            Some(forked) => forked.current(),
            None => {
                let forked = Self::new(self.pool.settings.clone(), self.pool.timeout)?;
                self.forked.get_or_init(|| Box::new(forked)).current()
            }
        }
    }
}
