//! `lanegate store migrate`: moving from SQLite to PostgreSQL.

use std::path::Path;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::storage::Storage;
use lanegate_store::{Scope, ScopeLock, Store};
use serde_json::{Map, json};

use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the home's lanegate.db into the empty database that store.url names. The file is not
    /// changed
    Migrate {
        /// Print the number of rows in each table as JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn store(home: &Path, args: &Args) -> Result<Report> {
    let Action::Migrate { json: as_json } = args.action;
    let target = Storage::of_home(home)?;
    if !target.is_shared() {
        return refuse("set store.url in config.toml to the PostgreSQL database to copy into");
    }
    if !Store::exists(home) {
        return refuse(format!(
            "{} has no lanegate.db, so there is nothing to copy",
            home.display()
        ));
    }
    let Some(_lock) = ScopeLock::try_acquire(home, &Scope::gateway())? else {
        return refuse(format!(
            "a gateway is running on {}. Stop it first",
            home.display()
        ));
    };

    let mut row_counts = copy_with_progress_bar(home, &target.open()?)?;
    if as_json {
        let mut rows = Map::new();
        for (table, count) in row_counts {
            rows.insert(table, count.into());
        }
        return Ok(Report::json(json!({ "rows": rows })));
    }
    let mut report = Report::line(format!(
        "Copied to {target}. Both sides have the same rows:"
    ));
    row_counts.retain(|(_, count)| *count > 0);
    report.table(
        row_counts
            .iter()
            .map(|(table, count)| [format!("  {table}"), count.to_string()]),
    );
    report.push(
        "lanegate.db is unchanged, and no longer used. `lanegate run` starts the first node.",
    );
    Ok(report)
}

/// Returns the number of rows in each table.
fn copy_with_progress_bar(home: &Path, target: &Store) -> Result<Vec<(String, i64)>> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style);
    let on_progress = Arc::new({
        let bar = bar.clone();
        move |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let row_counts = runtime.block_on(target.copy_from(home, on_progress));
    bar.finish_and_clear();
    Ok(row_counts?)
}
