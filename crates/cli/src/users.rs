//! `lanegate users`: exporting and erasing what is stored about one person.

use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_core::Platform;
use lanegate_store::{Footprint, Store};
use serde_json::{Map, Value, json};

use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print what is erased as JSON. An export is always JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a person's messages, transcripts, sessions and pairings as JSON
    Export(Person),
    /// Delete a person's data and files. Without --yes, only show what would be deleted
    Erase {
        #[command(flatten)]
        person: Person,
        /// Really delete it. This cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Person {
    /// The platform's name, such as telegram
    platform: String,
    /// The person's id on that platform, as `lanegate why` shows it
    user: String,
}

pub(crate) async fn users(store: &Store, home: &Path, args: Args) -> Result<Report> {
    let (Action::Export(person) | Action::Erase { person, .. }) = &args.action;
    let platform = Platform::new(&person.platform);
    let user = person.user.trim().to_owned();
    let footprint = store.footprint(platform.clone(), user.clone()).await?;
    let files = files_of(home, &footprint);
    let tables = store.export(footprint.clone()).await?;
    let counts = count_items(&tables, &files);
    let stored_requests = footprint.stored_requests;
    if counts.is_empty() && stored_requests == 0 {
        return refuse(format!(
            "nothing is stored about {user} on {platform}; `lanegate why` shows users' ids"
        ));
    }
    let state = store.state_mentioning(user.clone()).await?;
    let state_json: Vec<_> = state
        .iter()
        .map(|(plugin, key)| json!({ "plugin": plugin, "key": key }))
        .collect();

    let Action::Erase { yes, .. } = args.action else {
        let files: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
        return Ok(Report::json(json!({
            "platform": platform,
            "user_id": user,
            "tables": tables,
            "files": files,
            "plugin_state": state_json,
            "waiting_requests": stored_requests,
        })));
    };
    if yes {
        erase(store, home, footprint, &files).await?;
    }
    if args.json {
        let object = json!({
            "erased": yes,
            "counts": counts,
            "plugin_state": state_json,
            "waiting_requests": stored_requests,
        });
        return Ok(Report::json(object));
    }
    let mut report = Report::line(if yes {
        "Erased:"
    } else {
        "This would be erased permanently. To do it, add --yes"
    });
    report.table(
        counts
            .iter()
            .map(|(name, count)| [format!("  {name}"), count.to_string()]),
    );
    for (plugin, key) in state {
        report.push(format!(
            "Left to the plugin `{plugin}`: its state or timer {key:?} holds that id."
        ));
    }
    if stored_requests > 0 {
        report.push(format!(
            "Not erased: webhook requests that hold that id and wait to be read: \
             {stored_requests}. Erase again after the gateway has run."
        ));
    }
    Ok(report)
}

/// The number of rows in each table, and of files. Counts of zero are left out.
fn count_items(tables: &Map<String, Value>, files: &[PathBuf]) -> Map<String, Value> {
    let mut counts = Map::new();
    for (table, rows) in tables {
        let count = rows.as_array().map_or(0, Vec::len);
        if count > 0 {
            counts.insert(table.clone(), count.into());
        }
    }
    if !files.is_empty() {
        counts.insert("files".to_owned(), files.len().into());
    }
    counts
}

async fn erase(store: &Store, home: &Path, footprint: Footprint, files: &[PathBuf]) -> Result<()> {
    if footprint.unfinished > 0 && crate::is_gateway_running(store, home).await? {
        return refuse(
            "a message of theirs is under way, and would be written again. \
             Wait for it, or stop the gateway",
        );
    }
    // The files go first, because only the rows say whose they are.
    for file in files {
        std::fs::remove_file(file)?;
    }
    store.erase(footprint).await?;
    if !store.is_shared() && !Store::clear_log(home)? {
        return refuse(
            "it is erased, but lanegate.db-wal is in use \
             and may hold the text until the gateway stops",
        );
    }
    Ok(())
}

/// The files that a person has sent, and the copies of their transcripts that hooks were given.
fn files_of(home: &Path, footprint: &Footprint) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Ok(entries) = home.join("media").read_dir() {
        for entry in entries.flatten() {
            let path = entry.path();
            if let Some(number) = message_number(&path)
                && footprint.messages.binary_search(&number).is_ok()
            {
                files.push(path);
            }
        }
    }
    for id in footprint
        .own_sessions
        .iter()
        .chain(&footprint.shared_sessions)
    {
        let path = home.join("transcripts").join(format!("{id}.jsonl"));
        if path.exists() {
            files.push(path);
        }
    }
    files
}

/// The name of a media file begins with the number of its message and a hyphen.
fn message_number(path: &Path) -> Option<i64> {
    let (number, _) = path.file_name()?.to_str()?.split_once('-')?;
    number.parse().ok()
}
