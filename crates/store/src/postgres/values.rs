//! Converts values to and from PostgreSQL's types.

use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::db::{Cells, Value};
use crate::{Result, StoreError};

/// PostgreSQL's text cannot hold a NUL, but people's messages can. So a NUL is escaped with this
/// character, which Unicode reserves for a program's internal use.
const ESCAPE: char = '\u{fdd0}';
const ESCAPED_NUL: &str = "\u{fdd0}0";
const ESCAPED_ESCAPE: &str = "\u{fdd0}1";

pub(super) fn type_of(value: &Value) -> Type {
    match value {
        Value::Bool(_) => Type::BOOL,
        Value::Number(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
        Value::Numbers(_) => Type::INT8_ARRAY,
        Value::Texts(_) => Type::TEXT_ARRAY,
    }
}

pub(super) fn to_sql(value: Value) -> Box<dyn ToSql + Send + Sync> {
    match value {
        Value::Bool(flag) => Box::new(flag),
        Value::Number(number) => Box::new(number),
        Value::Text(text) => Box::new(text.map(escaped)),
        Value::Bytes(bytes) => Box::new(bytes),
        Value::Numbers(list) => Box::new(list),
        Value::Texts(list) => Box::new(list.into_iter().map(escaped).collect::<Vec<_>>()),
    }
}

fn escaped(text: String) -> String {
    if !text.contains(['\0', ESCAPE]) {
        return text;
    }
    text.replace(ESCAPE, ESCAPED_ESCAPE)
        .replace('\0', ESCAPED_NUL)
}

fn unescaped(text: &str) -> String {
    if !text.contains(ESCAPE) {
        return text.to_owned();
    }
    text.replace(ESCAPED_NUL, "\0")
        .replace(ESCAPED_ESCAPE, &ESCAPE.to_string())
}

impl Cells for tokio_postgres::Row {
    fn cell(&self, column: usize) -> Result<Value> {
        let kind = self.columns().get(column).map(|column| column.type_());
        Ok(match kind {
            Some(&Type::BOOL) => Value::Bool(get(self, column)?),
            Some(&Type::INT8) => Value::Number(get(self, column)?),
            Some(&Type::BYTEA) => Value::Bytes(get(self, column)?),
            _ => Value::Text(get::<&str>(self, column)?.map(unescaped)),
        })
    }

    fn names(&self) -> Vec<String> {
        self.columns()
            .iter()
            .map(|column| column.name().to_owned())
            .collect()
    }
}

fn get<'a, T: FromSql<'a>>(row: &'a tokio_postgres::Row, column: usize) -> Result<Option<T>> {
    row.try_get(column)
        .map_err(|error| StoreError::Failed(error.to_string()))
}
