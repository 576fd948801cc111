//! What a transaction works with. Statements are written once, in the SQL that both back ends understand.

use lanegate_core::{Account, Platform, Route};

use super::Dialect;
use super::value::{Column, Columns, Params, Value};
use crate::Result;

pub(crate) type Connection<'a> = dyn Session + 'a;
pub(crate) type Row<'a> = dyn Cells + 'a;

pub(crate) trait Session {
    fn dialect(&self) -> Dialect;
    /// Runs a statement once for each list of values, and gives the number of rows that it has changed in all.
    fn execute(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<usize>;
    /// Like `execute`, but it may wait to go out with the next statement, which then gets its error.
    fn defer(&self, sql: &str, values: Vec<Value>) -> Result<()>;
    fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()>;
}

pub(crate) trait Cells {
    fn cell(&self, column: usize) -> Result<Value>;
    fn names(&self) -> Vec<String>;
}

impl Connection<'_> {
    /// Whether several nodes may be using the database.
    pub(crate) fn is_shared(&self) -> bool {
        self.dialect() == Dialect::Postgres
    }

    /// The number of rows changed. Where that is not needed, [`run`](Self::run) saves a round trip.
    pub(crate) fn change(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.execute(sql, vec![params.values()])
    }

    pub(crate) fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.defer(sql, params.values())
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query(sql, params.values(), &mut |row| {
            read(row).map(|it| rows.push(it))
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

    pub(crate) fn value<T: Column>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.first(sql, params, |row| row.get(0))
    }

    pub(crate) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self
            .value(&format!("SELECT EXISTS ({sql})"), params)?
            .unwrap_or(false))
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
    Ok(Account::new(
        Platform::new(&row.get::<String>(first)?),
        &row.get::<String>(first + 1)?,
    ))
}

/// Reads `platform, account, chat_id, thread_id` from column `first` on.
pub(crate) fn route_at(row: &Row, first: usize) -> Result<Route> {
    let route = Route::new(account_at(row, first)?, row.get::<String>(first + 2)?);
    Ok(row
        .get::<Option<String>>(first + 3)?
        .into_iter()
        .fold(route, Route::with_thread))
}
