//! Copying a home's SQLite database into PostgreSQL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::db::{Connection, Row, Value};
use crate::{Result, Store, StoreError, sqlite};

/// Is called with the number of rows copied so far, and the total.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

impl Store {
    /// Copies all of the database in `home` in one transaction, or nothing. Gives the number of
    /// rows in each table, which has been checked on both sides.
    pub async fn copy_from(&self, home: &Path, progress: Progress) -> Result<Vec<(String, i64)>> {
        if !self.is_shared() {
            return Err(StoreError::NotShared);
        }
        // Checking every page takes longer than a transaction may stand idle.
        sqlite::verify(home)?;
        let home: PathBuf = home.to_owned();
        self.db
            .take_in(move |target| copy(&sqlite::read_only(&home)?, target, &*progress))
            .await
    }
}

fn copy(
    source: &Connection,
    target: &Connection,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<(String, i64)>> {
    target.run("SET LOCAL idle_in_transaction_session_timeout = 0", ())?;
    // The other database builds its own index of words.
    let sql = "SELECT name FROM sqlite_schema
               WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'transcript_words%'
               ORDER BY name";
    let names: Vec<String> = source.all(sql, (), |row| row.get(0))?;
    require_empty(target, &names)?;

    let mut tables = Vec::new();
    for table in names {
        let rows = count_rows(source, &table)?;
        tables.push((table, rows));
    }
    let total = tables.iter().map(|(_, rows)| rows.unsigned_abs()).sum();
    let mut done = 0;
    for (table, rows) in &tables {
        copy_table(source, target, table, &mut || {
            done += 1;
            progress(done, total);
        })?;
        if count_rows(target, table)? != *rows {
            return Err(StoreError::Refused(format!(
                "the table `{table}` has changed meanwhile. Nothing was copied"
            )));
        }
    }
    Ok(tables)
}

fn require_empty(target: &Connection, tables: &[String]) -> Result<()> {
    // A health check may have left this row.
    target.run("DELETE FROM send_keys WHERE key = 'probe'", ())?;
    for table in tables.iter().map(String::as_str).chain(["nodes"]) {
        if target.exists(&format!("SELECT 1 FROM {table}"), ())? {
            return Err(StoreError::Refused(format!(
                "the PostgreSQL database is in use: its table `{table}` has rows. Nothing was \
                 copied. Name an empty database"
            )));
        }
    }
    Ok(())
}

fn count_rows(db: &Connection, table: &str) -> Result<i64> {
    let count = db.value(&format!("SELECT count(*) FROM {table}"), ())?;
    Ok(count.unwrap_or(0))
}

/// A column as PostgreSQL describes it.
struct Column {
    name: String,
    data_type: String,
    is_identity: bool,
}

impl Column {
    /// Reads a cell of a SQLite row as a value of this column's type.
    fn read(&self, row: &Row, index: usize) -> Result<Value> {
        Ok(match self.data_type.as_str() {
            "boolean" => Value::Bool(row.get(index)?),
            "bigint" => Value::Number(row.get(index)?),
            "bytea" => Value::Bytes(row.get(index)?),
            _ => Value::Text(row.get(index)?),
        })
    }
}

/// The columns that the table has in both databases.
fn common_columns(source: &Connection, target: &Connection, table: &str) -> Result<Vec<Column>> {
    let sql = "SELECT name FROM pragma_table_info($1)";
    let names: Vec<String> = source.all(sql, [table], |row| row.get(0))?;
    let sql = "SELECT column_name::text, data_type::text, is_identity = 'YES'
               FROM information_schema.columns
               WHERE table_schema = 'lanegate' AND table_name = $1 AND column_name = ANY ($2)";
    target.all(sql, (table, names), |row| {
        let (name, data_type, is_identity) = row.tuple()?;
        Ok(Column {
            name,
            data_type,
            is_identity,
        })
    })
}

fn copy_table(
    source: &Connection,
    target: &Connection,
    table: &str,
    on_row: &mut dyn FnMut(),
) -> Result<()> {
    let columns = common_columns(source, target, table)?;
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let names = names.join(", ");
    let parameters: Vec<String> = (1..=columns.len())
        .map(|number| format!("${number}"))
        .collect();
    let parameters = parameters.join(", ");
    let select = format!("SELECT {names} FROM {table}");
    let insert = format!("INSERT INTO {table} ({names}) VALUES ({parameters})");
    source.query(&select, Vec::new(), &mut |row| {
        on_row();
        let mut values = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            values.push(column.read(row, index)?);
        }
        target.run(&insert, values)
    })?;

    if columns.iter().any(|column| column.is_identity) {
        continue_numbering(source, target, table)?;
    }
    Ok(())
}

/// Makes sure that no id is given twice, not even that of a row that has been pruned.
fn continue_numbering(source: &Connection, target: &Connection, table: &str) -> Result<()> {
    let sql = format!(
        "SELECT max(coalesce((SELECT max(id) FROM {table}), 0),
                    coalesce((SELECT seq FROM sqlite_sequence WHERE name = $1), 0))"
    );
    let last_id: i64 = source.value(&sql, [table])?.unwrap_or(0);
    let sql = "SELECT setval(pg_get_serial_sequence($1, 'id'), $2, false)";
    target.run(sql, (table, last_id + 1))
}
