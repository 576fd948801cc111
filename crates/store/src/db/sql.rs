//! What a transaction works with: a connection and its rows, the same for both back ends.

use lanegate_core::{Account, Platform, Route};

use super::Dialect;
use super::value::{Column, Columns, Params, Value};
use crate::{Chat, Result};

pub(crate) type Connection<'a> = dyn Session + 'a;
pub(crate) type Row<'a> = dyn Cells + 'a;

/// What a back end implements to run statements. Transactions use the methods of [`Connection`].
pub(crate) trait Session {
    fn dialect(&self) -> Dialect;
    /// Runs a statement once for each list of values, and gives the total number of rows changed.
    fn execute(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<usize>;
    /// Runs a statement, but may hold it back to send it with the next one. An error is then
    /// returned by that later call.
    fn defer(&self, sql: &str, values: Vec<Value>) -> Result<()>;
    /// Runs a query, and calls `each` with each row.
    fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()>;
}

/// What a back end implements to read a row. Transactions use the methods of [`Row`].
pub(crate) trait Cells {
    fn cell(&self, column: usize) -> Result<Value>;
    fn names(&self) -> Vec<String>;
}

impl Connection<'_> {
    /// Whether several nodes may be using the database.
    pub(crate) fn is_shared(&self) -> bool {
        self.dialect() == Dialect::Postgres
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub(crate) fn change(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.execute(sql, vec![params.values()])
    }

    /// Runs a statement whose result is not needed. On PostgreSQL this saves a round trip.
    pub(crate) fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.defer(sql, params.values())
    }

    /// Runs a query, and converts each row with `read`.
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query(sql, params.values(), &mut |row| {
            rows.push(read(row)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// For a statement that gives one row at most.
    pub(crate) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }

    /// The first column of the first row.
    pub(crate) fn value<T: Column>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.first(sql, params, |row| row.get(0))
    }

    pub(crate) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        let found = self.value(&format!("SELECT EXISTS ({sql})"), params)?;
        Ok(found.unwrap_or(false))
    }
}

impl Row<'_> {
    pub(crate) fn get<T: Column>(&self, column: usize) -> Result<T> {
        T::of(self.cell(column)?)
    }

    pub(crate) fn tuple<T: Columns>(&self) -> Result<T> {
        T::of(self)
    }
}

/// Reads `platform, account` from column `first` on.
pub(crate) fn account_at(row: &Row, first: usize) -> Result<Account> {
    let platform: String = row.get(first)?;
    let name: String = row.get(first + 1)?;
    Ok(Account::new(Platform::new(&platform), &name))
}

/// Reads `platform, account, chat_id` from column `first` on.
pub(crate) fn chat_at(row: &Row, first: usize) -> Result<Chat> {
    Ok(Chat {
        account: account_at(row, first)?,
        id: row.get(first + 2)?,
    })
}

/// Reads `platform, account, chat_id, thread_id` from column `first` on.
pub(crate) fn route_at(row: &Row, first: usize) -> Result<Route> {
    let route = Route::new(account_at(row, first)?, row.get::<String>(first + 2)?);
    match row.get::<Option<String>>(first + 3)? {
        Some(thread_id) => Ok(route.with_thread(thread_id)),
        None => Ok(route),
    }
}
