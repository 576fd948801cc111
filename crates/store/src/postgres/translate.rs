//! Our statements and values, as PostgreSQL takes them.

use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::db::{Cells, Value};
use crate::{Result, StoreError};

/// PostgreSQL's text cannot hold a NUL, and people's messages can. Unicode sets this aside for a program's own use.
const ESCAPE: char = '\u{fdd0}';
const ESCAPED_NUL: &str = "\u{fdd0}0";
const ESCAPED_ESCAPE: &str = "\u{fdd0}1";

/// All that differs in our SQL: placeholders, hints to SQLite's planner, and the names of two functions.
pub(super) fn statement(sql: &str) -> String {
    let sql = sql
        .replace("json_each(", "unnest(")
        .replace("instr(", "strpos(")
        .replace("NOT INDEXED", "");
    let mut hinted = sql.split("INDEXED BY ");
    let head = hinted.next();
    let sql = String::from_iter(
        head.into_iter()
            .chain(hinted.map(|rest| rest.split_once(char::is_whitespace).map_or("", |it| it.1))),
    );

    let mut pieces = sql.split('?');
    let head = pieces.next().unwrap_or_default().to_owned();
    (1..)
        .zip(pieces)
        .fold(head, |sql, (number, rest): (u32, _)| {
            match rest.starts_with(|c: char| c.is_ascii_digit()) {
                true => format!("{sql}${rest}"),
                false => format!("{sql}${number}{rest}"),
            }
        })
}

pub(super) fn kind(value: &Value) -> Type {
    match value {
        Value::Truth(_) => Type::BOOL,
        Value::Number(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
        Value::Numbers(_) => Type::INT8_ARRAY,
        Value::Texts(_) => Type::TEXT_ARRAY,
    }
}

pub(super) fn native(value: Value) -> Box<dyn ToSql + Send + Sync> {
    match value {
        Value::Truth(truth) => Box::new(truth),
        Value::Number(number) => Box::new(number),
        Value::Text(text) => Box::new(text.map(escaped)),
        Value::Bytes(bytes) => Box::new(bytes),
        Value::Numbers(list) => Box::new(list),
        Value::Texts(list) => Box::new(Vec::from_iter(list.into_iter().map(escaped))),
    }
}

fn escaped(text: String) -> String {
    match text.contains('\0') || text.contains(ESCAPE) {
        true => text
            .replace(ESCAPE, ESCAPED_ESCAPE)
            .replace('\0', ESCAPED_NUL),
        false => text,
    }
}

fn unescaped(text: &str) -> String {
    match text.contains(ESCAPE) {
        true => text
            .replace(ESCAPED_NUL, "\0")
            .replace(ESCAPED_ESCAPE, ESCAPE.encode_utf8(&mut [0; 4])),
        false => text.to_owned(),
    }
}

impl Cells for tokio_postgres::Row {
    fn cell(&self, column: usize) -> Result<Value> {
        fn get<'a, T: FromSql<'a>>(
            row: &'a tokio_postgres::Row,
            column: usize,
        ) -> Result<Option<T>> {
            row.try_get(column)
                .map_err(|error| StoreError::Failed(error.to_string()))
        }
        Ok(
            match self.columns().get(column).map(|column| column.type_()) {
                Some(&Type::BOOL) => Value::Truth(get(self, column)?),
                Some(&Type::INT8) => Value::Number(get(self, column)?),
                Some(&Type::BYTEA) => Value::Bytes(get(self, column)?),
                _ => Value::Text(get::<&str>(self, column)?.map(unescaped)),
            },
        )
    }

    fn names(&self) -> Vec<String> {
        self.columns()
            .iter()
            .map(|column| column.name().to_owned())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn placeholders_are_numbered_and_hints_go() {
        assert_eq!(
            super::statement("FROM t INDEXED BY i WHERE a = ? AND instr(b, ?)"),
            "FROM t WHERE a = $1 AND strpos(b, $2)"
        );
        assert_eq!(super::statement("?2, ?1, ?10"), "$2, $1, $10");
    }
}
