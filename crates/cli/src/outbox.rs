//! `lanegate outbox`: the sends that have not been delivered.

use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views;
use lanegate_store::{DeliveryState, OutboxRow, Store};
use lanegate_util::{Millis, excerpt};

use crate::report::{Report, time};

const MAX_LISTED: u32 = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as a JSON array
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the oldest 1000 sends that are waiting or have failed (the default)
    List,
    /// Try again now
    Retry(Selection),
    /// Stop trying, and never deliver it
    Drop(Selection),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Selection {
    /// The row's id
    id: Option<i64>,
    /// Every row that is waiting or has failed
    #[arg(long)]
    all: bool,
}

pub(crate) async fn outbox(store: &Store, args: Args) -> Result<Report> {
    match args.action.unwrap_or(Action::List) {
        Action::List => Ok(list(&store.undelivered(MAX_LISTED).await?, args.json)),
        Action::Retry(Selection { id, .. }) => {
            count_changed("Due again", store.retry_sends(id).await?, id)
        }
        Action::Drop(Selection { id, .. }) => {
            count_changed("Dropped", store.drop_sends(id).await?, id)
        }
    }
}

/// Reports how many sends were changed. It is an error if `id` named one that does not exist.
fn count_changed(label: &str, count: usize, id: Option<i64>) -> Result<Report> {
    match id {
        Some(id) if count == 0 => refuse(format!(
            "no undelivered send has the id {id}; `lanegate outbox` lists them. \
             A prompt that has failed can only be dropped"
        )),
        _ => Ok(Report::line(format!("{label}: {count}"))),
    }
}

fn list(sends: &[OutboxRow], as_json: bool) -> Report {
    if as_json {
        let objects: Vec<_> = sends.iter().map(views::send).collect();
        return Report::json(objects);
    }
    let mut report = Report::default();
    report.listing(
        ["ID", "STATE", "TO", "KIND", "TRIES", "TEXT", "LAST ERROR"],
        sends.iter().map(row),
        "Everything has been delivered.",
    );
    report
}

fn row(send: &OutboxRow) -> [String; 7] {
    let state = if send.state == DeliveryState::Pending && send.not_before > Millis::now() {
        format!("waits until {}", time(send.not_before))
    } else {
        send.state.to_string()
    };
    [
        send.id.to_string(),
        state,
        send.route.to_string(),
        send.kind.to_string(),
        send.attempts.to_string(),
        excerpt(&send.text, 30),
        send.error.clone().unwrap_or_default(),
    ]
}
