//! Copying a home's SQLite database into PostgreSQL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::db::{Connection, Row, Value};
use crate::{Result, Store, StoreError, sqlite};

/// Called with the number of rows copied so far, and the number in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

impl Store {
    /// Copies all of it in one transaction, or nothing. Gives each table's rows, which have been counted on both sides.
    pub async fn copy_from(&self, home: &Path, progress: Progress) -> Result<Vec<(String, i64)>> {
        self.lease().ok_or(StoreError::NotShared)?;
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
    let count = |db: &Connection, table: &str| {
        Ok(db
            .value(&format!("SELECT count(*) FROM {table}"), ())?
            .unwrap_or(0))
    };
    target.run("SET LOCAL idle_in_transaction_session_timeout = 0", ())?;
    // A health check may have left its mark.
    target.change("DELETE FROM send_keys WHERE key = 'probe'", ())?;
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name";
    let names: Vec<String> = source.all(sql, (), |row| row.get(0))?;
    for table in names.iter().map(String::as_str).chain(["nodes"]) {
        if target.exists(&format!("SELECT 1 FROM {table}"), ())? {
            return Err(StoreError::Refused(format!(
                "the PostgreSQL database is in use: its table `{table}` has rows. Nothing was copied. Name an empty database"
            )));
        }
    }

    let tables = names
        .into_iter()
        .map(|table| Ok((count(source, &table)?, table)))
        .collect::<Result<Vec<(i64, _)>>>()?;
    let total = tables.iter().map(|(rows, _)| rows.unsigned_abs()).sum();
    let mut done = 0;
    for (rows, table) in &tables {
        copy_table(source, target, table, &mut || {
            done += 1;
            progress(done, total);
        })?;
        if count(target, table)? != *rows {
            return Err(StoreError::Refused(format!(
                "the table `{table}` has changed meanwhile. Nothing was copied"
            )));
        }
    }
    Ok(tables
        .into_iter()
        .map(|(rows, table)| (table, rows))
        .collect())
}

fn copy_table(
    source: &Connection,
    target: &Connection,
    table: &str,
    copied: &mut dyn FnMut(),
) -> Result<()> {
    let own: Vec<String> =
        source.all("SELECT name FROM pragma_table_info($1)", [table], |row| {
            row.get(0)
        })?;
    let sql = "SELECT column_name::text, data_type::text, is_identity = 'YES'
               FROM information_schema.columns
               WHERE table_schema = 'lanegate' AND table_name = $1 AND column_name = ANY ($2)";
    let columns: Vec<(String, String, bool)> = target.all(sql, (table, own), |row| row.tuple())?;
    let names: Vec<_> = columns.iter().map(|(name, ..)| name.as_str()).collect();
    let names = names.join(", ");
    let parameters: Vec<_> = (1..=columns.len())
        .map(|number| format!("${number}"))
        .collect();
    let insert = format!(
        "INSERT INTO {table} ({names}) VALUES ({})",
        parameters.join(", ")
    );
    let typed = |row: &Row, (column, (_, kind, _)): (usize, &(String, String, bool))| {
        Ok(match kind.as_str() {
            "boolean" => Value::Truth(row.get(column)?),
            "bigint" => Value::Number(row.get(column)?),
            "bytea" => Value::Bytes(row.get(column)?),
            _ => Value::Text(row.get(column)?),
        })
    };
    source.query(
        &format!("SELECT {names} FROM {table}"),
        Vec::new(),
        &mut |row| {
            copied();
            target.defer(
                &insert,
                columns
                    .iter()
                    .enumerate()
                    .map(|column| typed(row, column))
                    .collect::<Result<_>>()?,
            )
        },
    )?;

    // Numbers are never given twice, not even those of rows that have been pruned.
    if columns.iter().any(|(.., is_numbered)| *is_numbered) {
        let sql = format!(
            "SELECT max(coalesce((SELECT max(id) FROM {table}), 0),
                        coalesce((SELECT seq FROM sqlite_sequence WHERE name = $1), 0))"
        );
        let next = source.value::<i64>(&sql, [table])?.unwrap_or(0) + 1;
        target.run(
            "SELECT setval(pg_get_serial_sequence($1, 'id'), $2, false)",
            (table, next),
        )?;
    }
    Ok(())
}
