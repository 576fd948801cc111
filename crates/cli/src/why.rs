//! `lanegate why`.

use std::io::Write;
use std::time::Duration;

use lanegate_assembly::error::Result;
use lanegate_core::{InboxId, Outcome, Platform, Step};
use lanegate_server::views;
use lanegate_store::{DeliveryState, Explanation, Filter, OutboxRow, Store};
use lanegate_util::Millis;
use serde_json::Value;

use super::report::{Report, time};

const FOLLOW_GAP: Duration = Duration::from_millis(250);
const FOLLOW_BATCH: u32 = 1000;
/// How long a message that has ended is held back for its sends to be delivered.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(2);
/// Past this many, unfinished messages are shown as they stand.
const MAX_AWAITED: usize = 20_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One message, by the number that logs and this command show
    number: Option<i64>,
    /// Only this platform's messages
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    /// Only this chat's messages
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Option<String>,
    /// Only this sender's messages
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only messages with this id on their platform
    #[arg(long, value_name = "ID")]
    message: Option<String>,
    /// How many of the latest to show [default: 10, or 1000 with --json]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u32>,
    /// Go on, and show each message as it ends. With --json, that is one object on each line
    #[arg(short, long)]
    follow: bool,
    /// Print an array, oldest first
    #[arg(long)]
    json: bool,
}

pub(crate) async fn why(store: &Store, args: Args) -> Result<Report> {
    let filter = Filter {
        inbox_id: args.number.map(InboxId::new),
        platform: args.platform.as_deref().map(Platform::new),
        account: None,
        chat_id: args.chat,
        user_id: args.user,
        message_id: args.message,
        after: None,
    };
    if args.follow {
        return follow(store, filter, args.limit.unwrap_or(10), args.json).await;
    }
    let messages = store
        .explain(
            filter,
            args.limit.unwrap_or(if args.json { 1000 } else { 10 }),
        )
        .await?;
    if args.json {
        return Ok(Report::json(
            messages.iter().map(views::message).collect::<Value>(),
        ));
    }
    if messages.is_empty() {
        return Ok(Report::line("No message of the last 7 days matches."));
    }
    let mut report = Report::default();
    messages
        .iter()
        .for_each(|message| timeline(&mut report, message));
    Ok(report)
}

/// Ends when nobody reads its output any more.
async fn follow(store: &Store, filter: Filter, backlog: u32, as_json: bool) -> Result<Report> {
    let newest = store.explain(Filter::default(), 1).await?;
    let mut seen = newest
        .first()
        .map_or(InboxId::new(0), |message| message.inbox_id);
    let mut messages = store.explain(filter.clone(), backlog).await?;
    loop {
        seen = messages
            .iter()
            .map(|message| message.inbox_id)
            .fold(seen, InboxId::max);
        let (mut report, mut awaited) = (Report::default(), Vec::new());
        for message in &messages {
            let is_sending = message
                .sends
                .iter()
                .any(|send| send.state == DeliveryState::Pending);
            let is_over = message
                .finished_at
                .is_some_and(|at| !is_sending || Millis::now().since(at) > DELIVERY_PATIENCE);
            match (is_over || awaited.len() >= MAX_AWAITED, as_json) {
                (false, _) => awaited.push(message.inbox_id),
                (true, true) => report.push(views::message(message).to_string()),
                (true, false) => timeline(&mut report, message),
            }
        }
        if std::io::stdout()
            .write_all(report.text().as_bytes())
            .is_err()
        {
            return Ok(Report::default());
        }
        if messages.len() < awaited.len() + FOLLOW_BATCH as usize / 2 {
            tokio::time::sleep(FOLLOW_GAP).await;
        }
        messages.clear();
        for id in awaited {
            messages.extend(
                store
                    .explain(
                        Filter {
                            inbox_id: Some(id),
                            ..Filter::default()
                        },
                        1,
                    )
                    .await?,
            );
        }
        messages.extend(
            store
                .explain(
                    Filter {
                        after: Some(seen),
                        ..filter.clone()
                    },
                    FOLLOW_BATCH,
                )
                .await?,
        );
    }
}

fn timeline(report: &mut Report, message: &Explanation) {
    let outcome = match (message.outcome, message.ended_by) {
        (Outcome::Merged, Some(other)) => format!("merged into #{other}"),
        (outcome, Some(other)) => format!("{outcome} by #{other}"),
        (outcome, None) => outcome.to_string(),
    };
    let sender = message
        .user_id
        .as_ref()
        .map(|user| format!(", user {user}"))
        .unwrap_or_default();
    report.push(format!(
        "#{} {outcome}  {}  {}{sender}, message {}",
        message.inbox_id,
        time(message.accepted_at),
        message.route,
        message.message_id
    ));
    if let Some(excerpt) = &message.excerpt {
        report.push(format!("  \"{excerpt}\""));
    }
    if message.outcome == Outcome::Pending && message.steps.is_empty() {
        report.push("  waiting on disk for a gateway to take it up");
    }
    report.table(
        message
            .steps
            .iter()
            .map(step_row)
            .chain(message.sends.iter().map(|send| send_row(message, send))),
    );
    report.push("");
}

pub(crate) fn step_row(step: &Step) -> [String; 4] {
    let stage = step.hook.as_ref().map_or_else(
        || step.stage.clone(),
        |plugin| format!("  {} [{plugin}]", step.stage),
    );
    let took = if step.took_us < 1000 {
        String::new()
    } else {
        format!("{:.1?}", Duration::from_micros(step.took_us))
    };
    let verdict = step.detail.as_ref().map_or_else(
        || step.verdict.clone(),
        |detail| format!("{}: {detail}", step.verdict),
    );
    [
        offset(Duration::from_micros(step.at_us)),
        stage,
        took,
        verdict,
    ]
}

fn send_row(message: &Explanation, send: &OutboxRow) -> [String; 4] {
    let elsewhere = if send.route == message.route {
        String::new()
    } else {
        format!(" to {}", send.route)
    };
    let detail = match (send.state, &send.receipt, &send.error) {
        (DeliveryState::Sent, Some(receipt), _) => format!(" as message {receipt}"),
        (DeliveryState::Sent, None, _) | (_, _, None) => String::new(),
        (_, _, Some(error)) => format!(": {error} (outbox row {})", send.id),
    };
    let at = send
        .settled_at
        .unwrap_or(send.queued_at)
        .since(message.accepted_at);
    [
        offset(at),
        format!("send {}", send.kind),
        String::new(),
        format!("{}{elsewhere}{detail}", send.state),
    ]
}

fn offset(since_accepted: Duration) -> String {
    format!("  +{:.3}s", since_accepted.as_secs_f64())
}
