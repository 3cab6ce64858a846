//! One connection, out of the pool. Statements whose rows nobody needs travel with the next that has some.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row};

use super::failure::{explain, is_refusal};
use super::pool::{Pool, Purpose};
use super::statement::{Statement, sql};
use crate::backend::forks::Forks;
use crate::error::{Error, Result};

/// Each statement then sees all that was committed before its locks were granted, whatever the server's default.
pub const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
pub const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// More than this is not held back.
const QUEUED_BYTES: usize = 4 << 20;
const QUEUED_STATEMENTS: usize = 1024;

pub struct Connection {
    pool: Arc<Pool>,
    client: Option<Client>,
    forks: Option<Forks>,
    purpose: Purpose,
    in_transaction: bool,
    queue: Vec<Statement>,
    queued_bytes: usize,
    /// After a failure nothing more is sent, so nothing can be committed.
    failure: Option<Error>,
    /// It failed without the server's word on what had been sent.
    is_lost: bool,
}

impl Pool {
    /// Takes a connection and sends the statements that `first` makes, which must be safe to send twice.
    pub fn start(
        self: &Arc<Self>,
        purpose: Purpose,
        first: impl Fn() -> Vec<Statement>,
    ) -> Result<(Connection, Vec<Vec<Row>>)> {
        // Each attempt but the last uses up an idle connection, which the server may have closed meanwhile.
        for _ in 0..self.settings.pool_size {
            let (mut connection, was_idle) = self.take(purpose)?;
            match connection.send(first()) {
                Err(_) if was_idle && connection.is_lost => {}
                answers => return answers.map(|answers| (connection, answers)),
            }
        }
        let (mut connection, _) = self.take(purpose)?;
        connection.send(first()).map(|answers| (connection, answers))
    }

    /// Runs one query by itself.
    pub fn query(self: &Arc<Self>, query: impl Fn() -> Statement) -> Result<Vec<Row>> {
        Ok(self.start(Purpose::Reading, || vec![query()])?.1.remove(0))
    }
}

impl Connection {
    pub fn new(pool: Arc<Pool>, (client, forks): (Client, Option<Forks>), purpose: Purpose) -> Self {
        let (in_transaction, queue, queued_bytes, failure, is_lost) = Default::default();
        Self {
            pool,
            client: Some(client),
            forks,
            purpose,
            in_transaction,
            queue,
            queued_bytes,
            failure,
            is_lost,
        }
    }

    pub fn query(&mut self, query: Statement) -> Result<Vec<Row>> {
        Ok(self.send(vec![query])?.pop().unwrap_or_default())
    }

    /// Sends `statement`, which carries about `bytes`, with the next query at the latest.
    pub fn defer(&mut self, statement: Statement, bytes: usize) -> Result<()> {
        self.queue.push(statement);
        self.queued_bytes += bytes;
        if self.queued_bytes > QUEUED_BYTES || self.queue.len() >= QUEUED_STATEMENTS {
            self.send(Vec::new())?;
        }
        Ok(())
    }

    /// Runs a script of several statements inside the transaction.
    pub fn run_script(&mut self, script: &str) -> Result<()> {
        self.send(Vec::new())?;
        let outcome = pollster::block_on(self.client().batch_execute(&self.in_schema(script)));
        outcome.map_err(|error| self.fail(&error))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let outcome = self.query(sql("COMMIT"));
        self.in_transaction = outcome.is_err();
        outcome.map(drop).map_err(|error| if self.is_lost { error.outcome_unknown() } else { error })
    }

    pub fn repurpose(&mut self, purpose: Purpose) {
        self.pool.repurpose(std::mem::replace(&mut self.purpose, purpose), purpose);
    }

    /// Sends what is queued and then `statements`, all before any answer is awaited.
    fn send(&mut self, statements: Vec<Statement>) -> Result<Vec<Vec<Row>>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if self.pool.is_inherited() {
            return Err(Error::Invalid("a stream cannot be read on in a forked process".into()));
        }
        let mut queue = std::mem::take(&mut self.queue);
        queue.extend(statements);
        self.queued_bytes = 0;
        self.in_transaction |= queue.first().is_some_and(|first| first.sql.starts_with("BEGIN"));
        let this = &*self;
        let mut answers: Vec<_> = queue.iter().map(|one| Box::pin(maybe_done(this.execute(one)))).collect();
        // The driver sends a statement when its future is first polled.
        answers.iter_mut().for_each(|answer| _ = answer.now_or_never());
        let rows = answers.into_iter().map(|mut answer| {
            pollster::block_on(&mut answer);
            answer.as_mut().take_output().expect("it has been awaited")
        });
        rows.collect::<Result<_, _>>().map_err(|error| self.fail(&error))
    }

    async fn execute(&self, statement: &Statement) -> Result<Vec<Row>, tokio_postgres::Error> {
        let parameters =
            statement.parameters.iter().map(|(value, of)| (&**value as &(dyn ToSql + Sync), of.clone()));
        self.client().query_typed(&self.in_schema(statement.sql), &parameters.collect::<Vec<_>>()).await
    }

    fn fail(&mut self, error: &tokio_postgres::Error) -> Error {
        self.is_lost = !is_refusal(error);
        self.failure.insert(explain(&self.pool.settings.server, error)).clone()
    }

    fn in_schema(&self, sql: &str) -> String {
        sql.replace("sheaf.", &format!("\"{}\".", self.pool.settings.schema))
    }

    fn client(&self) -> &Client {
        self.client.as_ref().expect("only a drop takes it")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(client) = self.client.take() else { return };
        if self.pool.is_inherited() {
            return std::mem::forget(client);
        }
        let is_clean = !self.is_lost
            && (!self.in_transaction || pollster::block_on(client.batch_execute("ROLLBACK")).is_ok());
        self.pool.give_back(is_clean.then_some((client, self.forks)), self.purpose);
    }
}
