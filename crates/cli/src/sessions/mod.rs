//! `lanegate sessions`: listing and searching sessions, and reading their transcripts.

mod search;

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views::json_time;
use lanegate_store::{SessionListing, Store, TimedEntry};
use serde_json::{Value, json};
use std::path::Path;

use crate::report::{Report, time};

const LISTED: u32 = 100;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Leave out the sessions that have ended
    #[arg(long, global = true)]
    open: bool,
    /// How many of the latest to show [default: 100 sessions, or all of a transcript]
    #[arg(short = 'n', long, global = true, value_name = "COUNT")]
    limit: Option<u32>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List sessions, latest first (the default)
    List,
    /// Find sessions by their words, people and dates
    Search(search::Args),
    /// Print a session's transcript, with times
    Show {
        /// A session's id, or the key of an open one
        session: String,
    },
}

pub(crate) async fn sessions(store: &Store, home: &Path, args: Args) -> Result<Report> {
    match &args.action {
        None | Some(Action::List) => list(store, &args).await,
        Some(Action::Search(query)) => search::search(store, home, query, &args).await,
        Some(Action::Show { session }) => show(store, session, &args).await,
    }
}

/// Finds a session by its id, or an open one by its key.
pub(crate) async fn find(store: &Store, name: &str) -> Result<SessionListing> {
    match store.find_session(name.to_owned()).await? {
        Some(listing) => Ok(listing),
        None => refuse(format!(
            "no session has the id or key {name}; `lanegate sessions` lists them"
        )),
    }
}

async fn show(store: &Store, name: &str, args: &Args) -> Result<Report> {
    let listing = find(store, name).await?;
    let session = &listing.session;
    let limit = args.limit.unwrap_or(u32::MAX);
    let entries = store.latest_entries(session.id.clone(), limit).await?;
    if args.json {
        let transcript: Value = entries.iter().map(entry_json).collect();
        return Ok(Report::json(
            json!({ "session": to_json(&listing), "transcript": transcript }),
        ));
    }

    let route = session.source.route();
    let mut report = Report::line(format!("Session {} in {route}", session.id));
    if entries.len() == limit as usize {
        report.push(format!("These are its latest {limit} entries."));
    }
    for TimedEntry { at, entry, .. } in &entries {
        let mut lines = entry.content().lines();
        let first = lines.next().unwrap_or_default();
        report.push("");
        report.push(format!("{} {}: {first}", time(*at), entry.role()));
        for line in lines {
            // The indent keeps a person's words from passing for another entry.
            report.push(format!("  {line}"));
        }
    }
    Ok(report)
}

fn entry_json(timed: &TimedEntry) -> Value {
    let mut object = json!(timed.entry);
    object["at"] = json!(json_time(timed.at));
    object
}

async fn list(store: &Store, args: &Args) -> Result<Report> {
    let sessions = store
        .list_sessions(!args.open, args.limit.unwrap_or(LISTED))
        .await?;
    if args.json {
        let objects: Vec<_> = sessions.iter().map(to_json).collect();
        return Ok(Report::json(objects));
    }
    let mut report = Report::default();
    report.listing(
        ["ID", "KEY", "TURNS", "TOKENS", "LAST ACTIVE", "STATE"],
        sessions.iter().map(row),
        "There are no sessions.",
    );
    Ok(report)
}

fn row(listing: &SessionListing) -> [String; 6] {
    let session = &listing.session;
    let tokens = session.usage.input_tokens() + session.usage.output_tokens();
    let state = match &listing.end_reason {
        Some(reason) => format!("ended: {reason}"),
        None => "open".to_owned(),
    };
    [
        session.id.to_string(),
        session.key.to_string(),
        session.turns.to_string(),
        tokens.to_string(),
        time(session.last_active),
        state,
    ]
}

fn to_json(listing: &SessionListing) -> Value {
    let session = &listing.session;
    json!({
        "session_id": session.id,
        "session_key": session.key,
        "source": session.source,
        "route": session.source.route(),
        "turns": session.turns,
        "usage": session.usage,
        "created_at": json_time(session.created_at),
        "last_active": json_time(session.last_active),
        "end_reason": listing.end_reason,
    })
}
