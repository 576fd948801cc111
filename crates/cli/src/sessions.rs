//! `lanegate sessions`: listing sessions and reading their transcripts.

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views::json_time;
use lanegate_store::{SessionListing, Store};
use serde_json::{Value, json};

use crate::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Leave out the sessions that have ended
    #[arg(long, global = true)]
    open: bool,
    /// How many of the latest sessions, or transcript entries, to show
    #[arg(
        short = 'n',
        long,
        global = true,
        default_value_t = 100,
        value_name = "COUNT"
    )]
    limit: u32,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List sessions, latest first (the default)
    List,
    /// Print a session's transcript
    Show {
        /// A session's id, or the key of an open one
        session: String,
    },
}

pub(crate) async fn sessions(store: &Store, args: Args) -> Result<Report> {
    match &args.action {
        None | Some(Action::List) => list(store, &args).await,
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
    let entries = store
        .transcript(session.id.clone(), args.limit as usize)
        .await?;
    if args.json {
        let object = json!({ "session": to_json(&listing), "transcript": entries });
        return Ok(Report::json(object));
    }
    let route = session.source.route();
    let mut report = Report::line(format!("Session {} in {route}", session.id));
    for entry in &entries {
        report.push(format!("\n{}: {}", entry.role(), entry.content()));
    }
    Ok(report)
}

async fn list(store: &Store, args: &Args) -> Result<Report> {
    let sessions = store.list_sessions(!args.open, args.limit).await?;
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
