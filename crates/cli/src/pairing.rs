//! `lanegate pairing`: giving strangers access, and taking it away.
//!
//! A running gateway reads the store for each message, so these changes take effect at once.

use lanegate_assembly::error::{Result, refuse};
use lanegate_core::Platform;
use lanegate_server::views::paired_user;
use lanegate_store::{Actor, Approval, PairedUser, Store};
use lanegate_util::Millis;
use serde_json::{Value, json};

use crate::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List waiting requests and paired users (the default)
    List,
    /// Let the stranger who was given CODE write to the bot in DMs
    Approve {
        /// The platform's name, such as telegram
        platform: String,
        /// The code that the stranger got, or a request id from the list
        code: String,
    },
    /// Turn a request down. Its sender is told, and gets no new code for a day
    Deny {
        /// A request id from the list
        request: String,
    },
    /// Take a paired user's access away
    Revoke {
        /// The platform's name, such as telegram
        platform: String,
        /// The user's id on that platform
        user: String,
        /// Only on this bot account
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
    },
    /// Forget the waiting requests, without a word to their senders
    ClearPending,
}

pub(crate) async fn pairing(store: &Store, args: Args) -> Result<Report> {
    match args.action.unwrap_or(Action::List) {
        Action::List => list(store, args.json).await,
        Action::Approve { platform, code } => approve(store, &platform, code).await,
        Action::Deny { request } => deny(store, request).await,
        Action::Revoke {
            platform,
            user,
            account,
        } => revoke(store, &platform, &user, account).await,
        Action::ClearPending => {
            let count = store.clear_pairing_requests().await?;
            Ok(Report::line(format!("Requests forgotten: {count}")))
        }
    }
}

async fn approve(store: &Store, platform: &str, code: String) -> Result<Report> {
    let approval = store
        .approve_pairing(
            Platform::new(platform),
            code,
            Millis::now(),
            Actor::CommandLine,
        )
        .await?;
    match approval {
        Approval::Approved(user) => Ok(Report::line(format!(
            "{} (id {}) may now write to {} in DMs.",
            name(&user),
            user.user_id,
            user.account
        ))),
        Approval::Unknown { tries_left } => refuse(format!(
            "no waiting request on {platform} has that code; codes last an hour. \
             Tries left before pairing locks: {tries_left}"
        )),
        Approval::LockedOut { until } => refuse(format!(
            "pairing on {platform} is locked until {} after 5 wrong codes. \
             A request id from `lanegate pairing list` still works",
            time(until)
        )),
    }
}

async fn deny(store: &Store, request_id: String) -> Result<Report> {
    let Some(user) = store
        .decide_pairing(request_id, false, Actor::CommandLine)
        .await?
    else {
        return refuse("no waiting request has that id; `lanegate pairing list` shows them");
    };
    Ok(Report::line(format!(
        "{} (id {}) is not let in.",
        name(&user),
        user.user_id
    )))
}

async fn revoke(
    store: &Store,
    platform: &str,
    user: &str,
    account: Option<String>,
) -> Result<Report> {
    let count = store
        .revoke_pairing(
            Platform::new(platform),
            account,
            user.trim().to_owned(),
            Actor::CommandLine,
        )
        .await?;
    if count == 0 {
        return refuse(format!(
            "{user} is not paired on {platform}. To remove a user from allow_users, edit the config"
        ));
    }
    Ok(Report::line(format!(
        "{user} is no longer paired on {platform}."
    )))
}

async fn list(store: &Store, as_json: bool) -> Result<Report> {
    let (requests, paired) = store.pairings().await?;
    if as_json {
        let pending: Value = requests
            .iter()
            .map(|request| paired_user(&request.user, Some(&request.request_id)))
            .collect();
        let approved: Value = paired.iter().map(|user| paired_user(user, None)).collect();
        return Ok(Report::json(
            json!({ "pending": pending, "approved": approved }),
        ));
    }
    let mut rows = Vec::new();
    for request in &requests {
        let state = format!("waiting, request {}", request.request_id);
        rows.push(row(&request.user, state));
    }
    for user in &paired {
        rows.push(row(user, "approved".to_owned()));
    }
    let mut report = Report::default();
    report.listing(
        ["ACCOUNT", "USER", "NAME", "SINCE", "STATE"],
        rows,
        "Nobody is paired or waiting.",
    );
    Ok(report)
}

fn row(user: &PairedUser, state: String) -> [String; 5] {
    [
        user.account.to_string(),
        user.user_id.clone(),
        name(user).to_owned(),
        time(user.at),
        state,
    ]
}

fn name(user: &PairedUser) -> &str {
    user.user_name.as_deref().unwrap_or("-")
}
