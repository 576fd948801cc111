//! One connection, used from one thread. It is opened when it is needed, and again after any break.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Error, Statement};

use super::address::Server;
use super::translate;
use crate::db::{Dialect, Row, Session, Value};
use crate::{Result, StoreError};

/// What is deferred goes out at the latest when there is this much of it.
const MAX_DEFERRED: usize = 1000;

type Call = (Statement, Vec<Value>);

pub(super) struct Link {
    server: Arc<Server>,
    patience: Duration,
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
    pub(super) fn new(server: Arc<Server>, patience: Duration) -> Self {
        Self {
            server,
            patience,
            open: RefCell::default(),
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.open.borrow().is_some()
    }

    pub(super) fn close(&self) {
        self.open.take();
    }

    pub(super) fn flush(&self) -> Result<()> {
        let is_empty = self
            .open
            .borrow()
            .as_ref()
            .is_none_or(|(open, _)| open.deferred.is_empty());
        if is_empty {
            Ok(())
        } else {
            self.with(async |open| open.send(Vec::new()).await.map(drop))
        }
    }

    /// Several statements, with no parameters.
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

    /// Any error closes the connection, so that nothing can run in what is left of a transaction.
    fn with<T>(&self, work: impl AsyncFnOnce(&mut Open) -> Result<T, Error>) -> Result<T> {
        let (mut open, runtime) = self.open.take().map_or_else(|| self.connect(), Ok)?;
        let result = self.wait(&runtime, work(&mut open))?;
        self.open.replace(Some((open, runtime)));
        Ok(result)
    }

    fn wait<T>(
        &self,
        runtime: &Runtime,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T> {
        let in_time = runtime.block_on(async { tokio::time::timeout(self.patience, work).await });
        in_time
            .map_err(|_| self.server.silent(self.patience))?
            .map_err(|error| self.server.classify(&error))
    }

    fn connect(&self) -> Result<(Open, Runtime)> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let (client, wire) = runtime.block_on(self.server.connect())?;
        runtime.spawn(wire);
        self.wait(&runtime, client.batch_execute(self.server.settings()))?;
        Ok((
            Open {
                client,
                statements: HashMap::new(),
                deferred: Vec::new(),
            },
            runtime,
        ))
    }
}

impl Open {
    async fn call(&mut self, sql: &str, values: Vec<Value>) -> Result<Call, Error> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok((statement.clone(), values));
        }
        let kinds = Vec::from_iter(values.iter().map(translate::kind));
        let statement = self
            .client
            .prepare_typed(&translate::statement(sql), &kinds)
            .await?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok((statement, values))
    }

    /// Sends what is deferred and then `calls`, in order and without waiting between them. Gives the answers to `calls`.
    async fn send(&mut self, calls: Vec<Call>) -> Result<Vec<Answer>, Error> {
        let (earlier, client) = (self.deferred.len(), &self.client);
        let answer = async |(statement, values): Call| {
            let mut stream = pin!(
                client
                    .query_raw(&statement, values.into_iter().map(translate::native))
                    .await?
            );
            let rows = stream.as_mut().try_collect().await?;
            Ok(Answer {
                rows,
                changed: stream.rows_affected().unwrap_or(0) as usize,
            })
        };
        // Each is sent at its first poll, and the first error is the one that explains those behind it.
        let answers = FuturesOrdered::from_iter(self.deferred.drain(..).chain(calls).map(answer));
        Ok(answers.try_collect::<Vec<_>>().await?.split_off(earlier))
    }
}

impl Session for Link {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn execute(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<usize> {
        Ok(self
            .ask(sql, runs)?
            .iter()
            .map(|answer| answer.changed)
            .sum())
    }

    fn defer(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        self.with(async |open| {
            let call = open.call(sql, values).await?;
            open.deferred.push(call);
            if open.deferred.len() < MAX_DEFERRED {
                Ok(())
            } else {
                open.send(Vec::new()).await.map(drop)
            }
        })
    }

    fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        self.ask(sql, vec![values])?
            .iter()
            .flat_map(|answer| &answer.rows)
            .try_for_each(|row| each(row))
    }
}
