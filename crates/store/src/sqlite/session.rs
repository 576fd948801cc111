//! Our statements and values, as rusqlite takes them.

use rusqlite::params_from_iter;
use rusqlite::types::{Value as Native, ValueRef};

use super::Faults;
use crate::db::{Cells, Row, Session, Value};
use crate::{Result, StoreError};

pub(super) struct Sqlite {
    pub(super) connection: rusqlite::Connection,
    pub(super) faults: Faults,
}

impl Session for Sqlite {
    fn is_shared(&self) -> bool {
        false
    }

    fn execute(&self, sql: &str, runs: Vec<Vec<Value>>) -> Result<usize> {
        let run = |values: Vec<Value>| {
            self.connection
                .prepare_cached(sql)?
                .execute(params_from_iter(values.into_iter().map(native)))
        };
        runs.into_iter()
            .map(run)
            .sum::<rusqlite::Result<usize>>()
            .map_err(|error| self.faults.classify(&error))
    }

    fn defer(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        self.execute(sql, vec![values]).map(drop)
    }

    fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let failed = |error| self.faults.classify(&error);
        let mut statement = self.connection.prepare_cached(sql).map_err(failed)?;
        let mut rows = statement
            .query(params_from_iter(values.into_iter().map(native)))
            .map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            each(row)?;
        }
        Ok(())
    }
}

impl Cells for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Result<Value> {
        Ok(
            match self
                .get_ref(column)
                .map_err(|error| StoreError::Failed(error.to_string()))?
            {
                ValueRef::Integer(number) => Value::Number(Some(number)),
                ValueRef::Text(text) => {
                    Value::Text(Some(String::from_utf8_lossy(text).into_owned()))
                }
                ValueRef::Blob(bytes) => Value::Bytes(Some(bytes.to_vec())),
                _ => Value::Text(None),
            },
        )
    }

    fn names(&self) -> Vec<String> {
        self.as_ref().column_names().map(str::to_owned).collect()
    }
}

fn native(value: Value) -> Native {
    match value {
        Value::Truth(truth) => truth.into(),
        Value::Number(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) => bytes.into(),
        Value::Numbers(list) => serde_json::json!(list).to_string().into(),
        Value::Texts(list) => serde_json::json!(list).to_string().into(),
    }
}
