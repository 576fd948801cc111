//! `lanegate approvals`.

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views::json_time;
use lanegate_store::{StandingApproval, Store};
use serde_json::{Value, json};

use super::report::{Report, time};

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
    /// Have it asked for again
    Revoke {
        #[arg(required_unless_present = "all")]
        id: Option<i64>,
        /// Every approval
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
}

pub(crate) async fn approvals(store: &Store, args: Args) -> Result<Report> {
    if let Some(Action::Revoke { id, .. }) = args.action {
        return match (store.revoke_approvals(id).await?, id) {
            (0, Some(id)) => refuse(format!(
                "there is no approval {id}; `lanegate approvals` lists them"
            )),
            (count, _) if args.json => Ok(Report::json(json!({ "revoked": count }))),
            (count, _) => Ok(Report::line(format!("Revoked: {count}"))),
        };
    }
    let (approvals, mut report) = (store.standing_approvals().await?, Report::default());
    let session = |it: &StandingApproval| Some(it.session_id.clone()).filter(|id| !id.is_empty());
    if args.json {
        let object = |it: &StandingApproval| json!({ "id": it.id, "profile": it.profile, "session_id": session(it), "rule": it.label, "granted_by": it.granted_by, "at": json_time(it.at) });
        return Ok(Report::json(
            approvals.iter().map(object).collect::<Value>(),
        ));
    }
    let row = |it: &StandingApproval| {
        [
            it.id.to_string(),
            it.profile.clone(),
            session(it).unwrap_or_else(|| "always".to_owned()),
            it.granted_by.clone(),
            time(it.at),
            it.label.clone(),
        ]
    };
    report.listing(
        ["ID", "PROFILE", "FOR", "BY", "AT", "COVERS"],
        approvals.iter().map(row).collect(),
        "Nothing is approved beyond once.",
    );
    Ok(report)
}
