//! `lanegate sessions`.

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views::json_time;
use lanegate_store::{SessionListing, Store};
use serde_json::{Value, json};

use super::report::{Report, time};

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
    let mut report = Report::default();
    if let Some(Action::Show { session: name }) = args.action {
        let Some(found) = store.find_session(name.clone()).await? else {
            return refuse(format!(
                "no session has the id or key {name}; `lanegate sessions` lists them"
            ));
        };
        let entries = store
            .transcript(found.session.id.clone(), args.limit as usize)
            .await?;
        if args.json {
            return Ok(Report::json(
                json!({ "session": as_json(&found), "transcript": entries }),
            ));
        }
        report.push(format!(
            "Session {} in {}",
            found.session.id,
            found.session.source.route()
        ));
        entries
            .iter()
            .for_each(|entry| report.push(format!("\n{}: {}", entry.role(), entry.content())));
        return Ok(report);
    }

    let sessions = store.list_sessions(!args.open, args.limit).await?;
    if args.json {
        return Ok(Report::json(
            sessions.iter().map(as_json).collect::<Value>(),
        ));
    }
    let row = |SessionListing {
                   session,
                   end_reason,
               }: &SessionListing| {
        [
            session.id.to_string(),
            session.key.to_string(),
            session.turns.to_string(),
            (session.usage.input_tokens() + session.usage.output_tokens()).to_string(),
            time(session.last_active),
            end_reason
                .as_ref()
                .map_or_else(|| "open".to_owned(), |reason| format!("ended: {reason}")),
        ]
    };
    report.listing(
        ["ID", "KEY", "TURNS", "TOKENS", "LAST ACTIVE", "STATE"],
        sessions.iter().map(row).collect(),
        "There are no sessions.",
    );
    Ok(report)
}

fn as_json(
    SessionListing {
        session,
        end_reason,
    }: &SessionListing,
) -> Value {
    json!({
        "session_id": session.id,
        "session_key": session.key,
        "source": session.source,
        "route": session.source.route(),
        "turns": session.turns,
        "usage": session.usage,
        "created_at": json_time(session.created_at),
        "last_active": json_time(session.last_active),
        "end_reason": end_reason,
    })
}
