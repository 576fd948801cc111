//! `lanegate users`.

use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_core::Platform;
use lanegate_store::{Footprint, Store};
use serde_json::{Map, Value, json};

use super::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print what is erased as JSON. An export always is
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print their messages, transcripts, sessions and pairings as JSON
    Export(Person),
    /// Delete all of that, and their files. Without --yes, only show what would go
    Erase {
        #[command(flatten)]
        person: Person,
        /// Do it. It cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Person {
    platform: String,
    /// Their id there, as `lanegate why` shows it
    user: String,
}

pub(crate) async fn users(store: &Store, home: &Path, args: Args) -> Result<Report> {
    let (Action::Export(person) | Action::Erase { person, .. }) = &args.action;
    let (platform, user) = (
        Platform::new(&person.platform),
        person.user.trim().to_owned(),
    );
    let footprint = store.footprint(platform.clone(), user.clone()).await?;
    let (files, rows) = (
        files(home, &footprint),
        store.export(footprint.clone()).await?,
    );
    let sizes = rows
        .iter()
        .map(|(table, rows)| (table.clone(), rows.as_array().map_or(0, Vec::len)));
    let counts = Vec::from_iter(
        sizes
            .chain([("files".to_owned(), files.len())])
            .filter(|(_, count)| *count > 0),
    );
    if counts.is_empty() {
        return refuse(format!(
            "nothing is stored about {user} on {platform}; `lanegate why` shows users' ids"
        ));
    }
    let state = store.state_mentioning(user.clone()).await?;
    let state_json = Value::from_iter(
        state
            .iter()
            .map(|(plugin, key)| json!({ "plugin": plugin, "key": key })),
    );

    let Action::Erase { yes, .. } = args.action else {
        let files = Vec::from_iter(files.iter().map(|path| path.to_string_lossy()));
        let about = json!({ "platform": platform, "user_id": user, "tables": rows, "files": files, "plugin_state": state_json });
        return Ok(Report::json(about));
    };
    if yes {
        erase(store, home, footprint, &files).await?;
    }
    if args.json {
        let counts = Map::from_iter(
            counts
                .into_iter()
                .map(|(table, count)| (table, count.into())),
        );
        return Ok(Report::json(
            json!({ "erased": yes, "counts": counts, "plugin_state": state_json }),
        ));
    }
    let mut report = Report::line(if yes {
        "Erased:"
    } else {
        "This would be erased, for good. To do it, add --yes"
    });
    report.table(
        counts
            .into_iter()
            .map(|(table, count)| [format!("  {table}"), count.to_string()]),
    );
    for (plugin, key) in state {
        report.push(format!(
            "Left to the plugin `{plugin}`: its state {key:?} holds that id."
        ));
    }
    Ok(report)
}

async fn erase(store: &Store, home: &Path, footprint: Footprint, files: &[PathBuf]) -> Result<()> {
    if footprint.unfinished > 0 && super::is_served(store, home).await? {
        return refuse(
            "a message of theirs is under way, and would be written again. Wait for it, or stop the gateway",
        );
    }
    // Files first, because only the rows tell whose they are.
    files.iter().try_for_each(std::fs::remove_file)?;
    store.erase(footprint).await?;
    if !store.is_shared() && !Store::clear_log(home)? {
        return refuse(
            "it is erased, but lanegate.db-wal is in use and may hold the text until the gateway stops",
        );
    }
    Ok(())
}

/// What they have sent, and the copies of transcripts that hooks are given.
fn files(home: &Path, footprint: &Footprint) -> Vec<PathBuf> {
    let is_theirs = |path: &PathBuf| {
        let number = path
            .file_name()
            .and_then(|name| name.to_str()?.split_once('-')?.0.parse().ok());
        number.is_some_and(|number| footprint.messages.binary_search(&number).is_ok())
    };
    let media = home
        .join("media")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    let sessions = footprint
        .own_sessions
        .iter()
        .chain(&footprint.shared_sessions);
    let transcripts = sessions.map(|id| home.join("transcripts").join(format!("{id}.jsonl")));
    media
        .filter(is_theirs)
        .chain(transcripts.filter(|path| path.exists()))
        .collect()
}
