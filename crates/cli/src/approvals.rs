//! `lanegate approvals`: the approvals that last longer than one tool call.

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views::json_time;
use lanegate_store::{Actor, StandingApproval, Store};
use serde_json::{Value, json};

use crate::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List what runs without asking (the default)
    List,
    /// Remove an approval, so that the agent has to ask again
    Revoke {
        /// The approval's id, from the list
        #[arg(required_unless_present = "all")]
        id: Option<i64>,
        /// Every approval
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
}

pub(crate) async fn approvals(store: &Store, args: Args) -> Result<Report> {
    match args.action.unwrap_or(Action::List) {
        Action::List => list(store, args.json).await,
        Action::Revoke { id, .. } => revoke(store, id, args.json).await,
    }
}

/// Revokes every approval if there is no `id`.
async fn revoke(store: &Store, id: Option<i64>, as_json: bool) -> Result<Report> {
    let count = store.revoke_approvals(id, Actor::CommandLine).await?;
    if let Some(id) = id
        && count == 0
    {
        return refuse(format!(
            "there is no approval {id}; `lanegate approvals` lists them"
        ));
    }
    if as_json {
        return Ok(Report::json(json!({ "revoked": count })));
    }
    Ok(Report::line(format!("Revoked: {count}")))
}

async fn list(store: &Store, as_json: bool) -> Result<Report> {
    let approvals = store.standing_approvals().await?;
    if as_json {
        let objects: Vec<_> = approvals.iter().map(to_json).collect();
        return Ok(Report::json(objects));
    }
    let mut report = Report::default();
    report.listing(
        ["ID", "PROFILE", "FOR", "BY", "AT", "COVERS"],
        approvals.iter().map(row),
        "There are no standing approvals.",
    );
    Ok(report)
}

/// `None` for an approval that holds in every session.
fn session_id(approval: &StandingApproval) -> Option<&str> {
    Some(approval.session_id.as_str()).filter(|id| !id.is_empty())
}

fn to_json(approval: &StandingApproval) -> Value {
    json!({
        "id": approval.id,
        "profile": approval.profile,
        "session_id": session_id(approval),
        "rule": approval.label,
        "granted_by": approval.granted_by,
        "at": json_time(approval.at),
    })
}

fn row(approval: &StandingApproval) -> [String; 6] {
    [
        approval.id.to_string(),
        approval.profile.clone(),
        session_id(approval).unwrap_or("always").to_owned(),
        approval.granted_by.clone(),
        time(approval.at),
        approval.label.clone(),
    ]
}
