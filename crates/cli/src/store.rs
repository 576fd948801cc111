//! `lanegate store migrate`.

use std::path::Path;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::storage::Storage;
use lanegate_store::{Scope, ScopeLock, Store};
use serde_json::{Map, json};

use super::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the home's lanegate.db, which stays as it is, into the empty database that store.url names
    Migrate {
        /// Print each table's rows as JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn store(
    home: &Path,
    Args {
        action: Action::Migrate { json },
    }: &Args,
) -> Result<Report> {
    let target = Storage::of_home(home)?;
    if !target.is_shared() {
        return refuse(
            "set store.url in config.toml to the PostgreSQL database that is to take the copy",
        );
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

    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    let bar =
        ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let shown = bar.clone();
    let progress = Arc::new(move |done, total| {
        shown.set_length(total);
        shown.set_position(done);
    });
    let (store, runtime) = (
        target.open()?,
        tokio::runtime::Builder::new_current_thread().build()?,
    );
    let tables = runtime.block_on(store.copy_from(home, progress));
    bar.finish_and_clear();

    let tables = tables?.into_iter();
    if *json {
        return Ok(Report::json(
            json!({ "rows": Map::from_iter(tables.map(|(table, rows)| (table, rows.into()))) }),
        ));
    }
    let mut report = Report::line(format!(
        "Copied to {target}. Both sides count the same rows:"
    ));
    report.table(
        tables
            .filter(|(_, rows)| *rows > 0)
            .map(|(table, rows)| [format!("  {table}"), rows.to_string()]),
    );
    report.push(
        "lanegate.db is as it was, and no longer used. `lanegate run` starts the first node.",
    );
    Ok(report)
}
