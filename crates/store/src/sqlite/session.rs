//! Runs statements, and converts values, with rusqlite.

use rusqlite::CachedStatement;
use rusqlite::types::{Assign, ToSql, ValueRef};

use super::Errors;
use crate::db::{Cells, Dialect, Row, Session, Value};
use crate::{Result, StoreError};

pub(super) struct Sqlite {
    pub(super) connection: rusqlite::Connection,
    pub(super) errors: Errors,
}

impl Sqlite {
    /// Prepares a statement, and gives each `$N` in it the Nth value.
    fn prepare(&self, sql: &str, values: &[Value]) -> rusqlite::Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        // To SQLite, `$2` is only a name. It numbers the names in the order in which they appear.
        for index in 1..=statement.parameter_count() {
            let name = statement.parameter_name(index).unwrap_or("?");
            let Some(value) = value_named(name, values) else {
                return Err(rusqlite::Error::InvalidParameterName(name.to_owned()));
            };
            statement.raw_bind_parameter(index, value)?;
        }
        Ok(statement)
    }
}

/// The value of the parameter `name`, which has the form `$N`.
fn value_named<'a>(name: &str, values: &'a [Value]) -> Option<&'a Value> {
    let number: usize = name.strip_prefix('$')?.parse().ok()?;
    values.get(number.checked_sub(1)?)
}

impl Session for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn execute(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<usize> {
        let failed = |error| self.errors.classify(&error);
        let mut changed = 0;
        for values in runs {
            let mut statement = self.prepare(sql, &values).map_err(failed)?;
            changed += statement.raw_execute().map_err(failed)?;
        }
        Ok(changed)
    }

    fn defer(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        self.execute(sql, vec![values])?;
        Ok(())
    }

    fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let failed = |error| self.errors.classify(&error);
        let mut statement = self.prepare(sql, &values).map_err(failed)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(failed)? {
            each(row)?;
        }
        Ok(())
    }
}

impl Cells for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Result<Value> {
        let cell = self
            .get_ref(column)
            .map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(match cell {
            ValueRef::Integer(number) => Value::Number(Some(number)),
            ValueRef::Text(text) => Value::Text(Some(String::from_utf8_lossy(text).into_owned())),
            ValueRef::Blob(bytes) => Value::Bytes(Some(bytes.to_vec())),
            _ => Value::Text(None),
        })
    }

    fn names(&self) -> Vec<String> {
        self.as_ref().column_names().map(str::to_owned).collect()
    }
}

impl ToSql for Value {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Bool(flag) => flag.to_sql(target),
            Self::Number(number) => number.to_sql(target),
            Self::Text(text) => text.to_sql(target),
            Self::Bytes(bytes) => bytes.to_sql(target),
            Self::Numbers(list) => serde_json::json!(list).to_string().to_sql(target),
            Self::Texts(list) => serde_json::json!(list).to_string().to_sql(target),
        }
    }
}
