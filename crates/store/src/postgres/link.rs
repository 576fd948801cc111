//! One connection, used from one thread. It is opened on first use, and again after any error.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Error, Statement};

use super::server::Server;
use super::values::{to_sql, type_of};
use crate::db::{Dialect, Row, Session, Value};
use crate::{Result, StoreError};

/// How many statements are held back at most before they are sent.
const MAX_DEFERRED: usize = 1000;

/// A prepared statement with its parameters.
type Call = (Statement, Vec<Value>);

pub(super) struct Link {
    server: Arc<Server>,
    /// The limit for one round trip.
    timeout: Duration,
    /// Dropping these closes the connection, which rolls back any transaction.
    open: RefCell<Option<(Open, Runtime)>>,
}

struct Open {
    client: Client,
    statements: HashMap<String, Statement>,
    deferred: Vec<Call>,
}

struct Answer {
    rows: Vec<tokio_postgres::Row>,
    changed: usize,
}

impl Link {
    pub(super) fn new(server: Arc<Server>, timeout: Duration) -> Self {
        Self {
            server,
            timeout,
            open: RefCell::default(),
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.open.borrow().is_some()
    }

    pub(super) fn close(&self) {
        self.open.take();
    }

    /// Sends the statements that have been held back.
    pub(super) fn flush(&self) -> Result<()> {
        let has_deferred = self
            .open
            .borrow()
            .as_ref()
            .is_some_and(|(open, _)| !open.deferred.is_empty());
        if has_deferred {
            self.with(async |open| open.send(Vec::new()).await)?;
        }
        Ok(())
    }

    /// Runs several statements, which take no parameters.
    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.flush()?;
        self.with(async |open| open.client.batch_execute(sql).await)
    }

    fn ask(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<Vec<Answer>> {
        self.with(async |open| {
            let mut calls = Vec::new();
            for values in runs {
                calls.push(open.call(sql, values).await?);
            }
            open.send(calls).await
        })
    }

    /// Runs `work` on the connection. Any error closes the connection, so that nothing can run in
    /// what is left of a transaction.
    fn with<T>(&self, work: impl AsyncFnOnce(&mut Open) -> Result<T, Error>) -> Result<T> {
        let (mut open, runtime) = match self.open.take() {
            Some(open) => open,
            None => self.connect()?,
        };
        let result = self.wait(&runtime, work(&mut open))?;
        self.open.replace(Some((open, runtime)));
        Ok(result)
    }

    fn wait<T>(
        &self,
        runtime: &Runtime,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T> {
        let in_time = runtime.block_on(async { tokio::time::timeout(self.timeout, work).await });
        in_time
            .map_err(|_| self.server.timed_out(self.timeout))?
            .map_err(|error| self.server.classify(&error))
    }

    fn connect(&self) -> Result<(Open, Runtime)> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let (client, driver) = runtime.block_on(self.server.connect())?;
        runtime.spawn(driver);
        self.wait(&runtime, client.batch_execute(self.server.settings()))?;
        let open = Open {
            client,
            statements: HashMap::new(),
            deferred: Vec::new(),
        };
        Ok((open, runtime))
    }
}

impl Open {
    async fn call(&mut self, sql: &str, values: Vec<Value>) -> Result<Call, Error> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok((statement.clone(), values));
        }
        let types: Vec<_> = values.iter().map(type_of).collect();
        let statement = self.client.prepare_typed(sql, &types).await?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok((statement, values))
    }

    /// Sends the deferred statements and then `calls`, in order and without waiting between them.
    /// Gives the answers to `calls`.
    async fn send(&mut self, calls: Vec<Call>) -> Result<Vec<Answer>, Error> {
        let deferred_count = self.deferred.len();
        // Each statement is sent when it is first polled. Reading the answers in order gives the
        // first error, which is the cause of those behind it.
        let mut pipeline = FuturesOrdered::new();
        for call in self.deferred.drain(..).chain(calls) {
            pipeline.push_back(answer(&self.client, call));
        }
        let mut answers: Vec<Answer> = pipeline.try_collect().await?;
        Ok(answers.split_off(deferred_count))
    }
}

async fn answer(client: &Client, (statement, values): Call) -> Result<Answer, Error> {
    let params = values.into_iter().map(to_sql);
    let mut stream = pin!(client.query_raw(&statement, params).await?);
    let rows = stream.as_mut().try_collect().await?;
    let changed = stream.rows_affected().unwrap_or(0) as usize;
    Ok(Answer { rows, changed })
}

impl Session for Link {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn execute(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<usize> {
        let answers = self.ask(sql, runs)?;
        Ok(answers.iter().map(|answer| answer.changed).sum())
    }

    fn defer(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        self.with(async |open| {
            let call = open.call(sql, values).await?;
            open.deferred.push(call);
            if open.deferred.len() >= MAX_DEFERRED {
                open.send(Vec::new()).await?;
            }
            Ok(())
        })
    }

    fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        for answer in self.ask(sql, vec![values])? {
            for row in &answer.rows {
                each(row)?;
            }
        }
        Ok(())
    }
}
