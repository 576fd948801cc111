//! `lanegate outbox`.

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views;
use lanegate_store::{DeliveryState, OutboxRow, Store};
use lanegate_util::{Millis, excerpt};
use serde_json::Value;

use super::report::{Report, time};

const MAX_LISTED: u32 = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as an array
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the oldest 1000 sends that are waiting or have failed (the default)
    List,
    /// Try again now
    Retry(Which),
    /// Give up for good
    Drop(Which),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Which {
    /// The row's id
    id: Option<i64>,
    /// Every row that is waiting or has failed
    #[arg(long)]
    all: bool,
}

pub(crate) async fn outbox(store: &Store, args: Args) -> Result<Report> {
    let (count, id, done) = match args.action.unwrap_or(Action::List) {
        Action::List => return Ok(list(store.undelivered(MAX_LISTED).await?, args.json)),
        Action::Retry(Which { id, .. }) => (store.retry_sends(id).await?, id, "Due again"),
        Action::Drop(Which { id, .. }) => (store.drop_sends(id).await?, id, "Dropped"),
    };
    match (count, id) {
        (0, Some(id)) => refuse(format!(
            "no undelivered send has the id {id}; `lanegate outbox` lists them"
        )),
        _ => Ok(Report::line(format!("{done}: {count}"))),
    }
}

fn list(sends: Vec<OutboxRow>, as_array: bool) -> Report {
    if as_array {
        return Report::json(sends.iter().map(views::send).collect::<Value>());
    }
    let row = |send: &OutboxRow| {
        let is_parked = send.state == DeliveryState::Pending && send.not_before > Millis::now();
        [
            send.id.to_string(),
            if is_parked {
                format!("waits until {}", time(send.not_before))
            } else {
                send.state.to_string()
            },
            send.route.to_string(),
            send.kind.to_string(),
            send.attempts.to_string(),
            excerpt(&send.text, 30),
            send.error.clone().unwrap_or_default(),
        ]
    };
    let (mut report, headings) = (
        Report::default(),
        ["ID", "STATE", "TO", "KIND", "TRIES", "TEXT", "LAST ERROR"],
    );
    report.listing(
        headings,
        sends.iter().map(row).collect(),
        "Everything has been delivered.",
    );
    report
}
