//! `lanegate pairing`. A running gateway reads the store on each check, so these take effect at once.

use lanegate_assembly::error::{Result, refuse};
use lanegate_core::Platform;
use lanegate_server::views::paired_user;
use lanegate_store::{Approval, PairedUser, Store};
use lanegate_util::Millis;
use serde_json::{Value, json};

use super::report::{Report, time};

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
    /// Open DMs to the stranger who was given CODE
    Approve {
        platform: String,
        /// The code that the stranger got, or a request id from the list
        code: String,
    },
    /// Take a paired user's access away
    Revoke {
        platform: String,
        user: String,
        /// Only on this bot account
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
    },
    /// Forget the waiting requests, to make room for new ones
    ClearPending,
}

pub(crate) async fn pairing(store: &Store, args: Args) -> Result<Report> {
    match args.action.unwrap_or(Action::List) {
        Action::List => list(store, args.json).await,
        Action::Approve { platform, code } => {
            match store
                .approve_pairing(Platform::new(&platform), code, Millis::now())
                .await?
            {
                Approval::Approved(user) => Ok(Report::line(format!(
                    "{} (id {}) may now write to {} in DMs.",
                    name(&user),
                    user.user_id,
                    user.account
                ))),
                Approval::Unknown { tries_left } => refuse(format!(
                    "no waiting request on {platform} has that code; codes last an hour. Tries left before pairing locks: {tries_left}"
                )),
                Approval::LockedOut { until } => refuse(format!(
                    "pairing on {platform} is locked until {} after 5 wrong codes. A request id from `lanegate pairing list` still works",
                    time(until)
                )),
            }
        }
        Action::Revoke {
            platform,
            user,
            account,
        } => {
            match store
                .revoke_pairing(Platform::new(&platform), account, user.trim().to_owned())
                .await?
            {
                0 => refuse(format!(
                    "{user} is not paired on {platform}. A user in allow_users is removed in the config"
                )),
                _ => Ok(Report::line(format!(
                    "{user} is no longer paired on {platform}."
                ))),
            }
        }
        Action::ClearPending => Ok(Report::line(format!(
            "Requests forgotten: {}",
            store.clear_pairing_requests().await?
        ))),
    }
}

async fn list(store: &Store, as_object: bool) -> Result<Report> {
    let (requests, paired) = store.pairings().await?;
    if as_object {
        return Ok(Report::json(json!({
            "pending": requests.iter().map(|it| paired_user(&it.user, Some(&it.request_id))).collect::<Value>(),
            "approved": paired.iter().map(|user| paired_user(user, None)).collect::<Value>(),
        })));
    }
    let row = |user: &PairedUser, state: String| {
        [
            user.account.to_string(),
            user.user_id.clone(),
            name(user).to_owned(),
            time(user.at),
            state,
        ]
    };
    let waiting = requests
        .iter()
        .map(|it| row(&it.user, format!("waiting, request {}", it.request_id)));
    let rows = waiting
        .chain(paired.iter().map(|user| row(user, "approved".to_owned())))
        .collect();
    let mut report = Report::default();
    report.listing(
        ["ACCOUNT", "USER", "NAME", "SINCE", "STATE"],
        rows,
        "Nobody is paired or waiting.",
    );
    Ok(report)
}

fn name(user: &PairedUser) -> &str {
    user.user_name.as_deref().unwrap_or("-")
}
