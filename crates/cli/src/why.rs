//! `lanegate why`: the timeline of each recent message.

use std::io::{self, Write};
use std::time::Duration;

use lanegate_assembly::error::Result;
use lanegate_core::{InboxId, Outcome, Platform, Step};
use lanegate_server::views;
use lanegate_store::{DeliveryState, Explanation, Filter, OutboxRow, SendProgress, Store};
use lanegate_util::Millis;

use crate::report::{Report, time, with_detail};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
const FOLLOW_BATCH: u32 = 1000;
/// How long `--follow` waits for a finished message's sends to be delivered.
const DELIVERY_WAIT: Duration = Duration::from_secs(2);
/// While `--follow` waits for this many messages, it shows further ones unfinished.
const MAX_AWAITED: usize = 20_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One message, by the number that the log and this command show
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
    /// How many of the latest messages to show [default: 10, or 1000 with --json]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u32>,
    /// Keep running, and show each message when it ends. With --json, print one object on each line
    #[arg(short, long)]
    follow: bool,
    /// Print a JSON array, oldest first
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
    let limit = args.limit.unwrap_or(if args.json { 1000 } else { 10 });
    let messages = store.explain(filter, limit).await?;
    if args.json {
        let objects: Vec<_> = messages.iter().map(views::message).collect();
        return Ok(Report::json(objects));
    }
    if messages.is_empty() {
        return Ok(Report::line("No message of the last 7 days matches."));
    }
    let mut report = Report::default();
    for message in &messages {
        add_timeline(&mut report, message);
    }
    Ok(report)
}

/// Prints each message when it ends, until nobody reads the output any more.
async fn follow(store: &Store, filter: Filter, backlog: u32, as_json: bool) -> Result<Report> {
    let mut last_seen = match store.explain(Filter::default(), 1).await?.first() {
        Some(newest) => newest.inbox_id,
        None => InboxId::new(0),
    };
    let mut messages = store.explain(filter.clone(), backlog).await?;
    loop {
        let mut report = Report::default();
        let mut awaited = Vec::new();
        for message in &messages {
            last_seen = last_seen.max(message.inbox_id);
            if !has_ended(message) && awaited.len() < MAX_AWAITED {
                awaited.push(message.inbox_id);
            } else if as_json {
                report.push(views::message(message).to_string());
            } else {
                add_timeline(&mut report, message);
            }
        }
        if io::stdout().write_all(report.text().as_bytes()).is_err() {
            return Ok(Report::default());
        }
        let is_catching_up = messages.len() - awaited.len() >= FOLLOW_BATCH as usize / 2;
        if !is_catching_up {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }

        messages.clear();
        for id in awaited {
            let by_id = Filter {
                inbox_id: Some(id),
                ..Filter::default()
            };
            messages.extend(store.explain(by_id, 1).await?);
        }
        let newer = Filter {
            after: Some(last_seen),
            ..filter.clone()
        };
        messages.extend(store.explain(newer, FOLLOW_BATCH).await?);
    }
}

fn has_ended(message: &Explanation) -> bool {
    let Some(finished_at) = message.finished_at else {
        return false;
    };
    let mut sends = message.sends.iter();
    let is_sending = sends.any(|send| send.state == DeliveryState::Pending);
    !is_sending || Millis::now().since(finished_at) > DELIVERY_WAIT
}

fn add_timeline(report: &mut Report, message: &Explanation) {
    report.push(heading(message));
    if let Some(excerpt) = &message.excerpt {
        report.push(format!("  \"{excerpt}\""));
    }
    if message.outcome == Outcome::Pending && message.steps.is_empty() {
        report.push("  waiting on disk for a gateway to process it");
    }
    let steps = message.steps.iter().map(step_row);
    let sends = message.sends.iter().map(|send| send_row(message, send));
    report.table(steps.chain(sends));
    report.push("");
}

fn heading(message: &Explanation) -> String {
    let outcome = match (message.outcome, message.ended_by) {
        (Outcome::Merged, Some(other)) => format!("merged into #{other}"),
        (outcome, Some(other)) => format!("{outcome} by #{other}"),
        (outcome, None) => outcome.to_string(),
    };
    let sender = match &message.user_id {
        Some(user) => format!(", user {user}"),
        None => String::new(),
    };
    format!(
        "#{} {outcome}  {}  {}{sender}, message {}",
        message.inbox_id,
        time(message.accepted_at),
        message.route,
        message.message_id
    )
}

fn step_row(step: &Step) -> [String; 4] {
    let stage = match &step.hook {
        Some(plugin) => format!("  {} [{plugin}]", step.stage),
        None => step.stage.clone(),
    };
    let took = if step.took_us < 1000 {
        String::new()
    } else {
        format!("{:.1?}", Duration::from_micros(step.took_us))
    };
    let verdict = with_detail(&step.verdict, step.detail.as_deref());
    [
        offset(Duration::from_micros(step.at_us)),
        stage,
        took,
        verdict,
    ]
}

fn send_row(message: &Explanation, send: &OutboxRow) -> [String; 4] {
    let mut result = send.state.to_string();
    if send.route != message.route {
        result += &format!(" to {}", send.route);
    }
    if send.state == DeliveryState::Sent {
        if let Some(receipt) = &send.receipt {
            result += &format!(" as message {receipt}");
        }
        match send.progress {
            Some(SendProgress::Accepted | SendProgress::Sent) => result += ", not delivered yet",
            Some(progress) => result += &format!(", {progress}"),
            None => {}
        }
    } else if let Some(error) = &send.error {
        result += &format!(": {error} (outbox row {})", send.id);
    }
    let at = send.settled_at.unwrap_or(send.first_queued_at);
    [
        offset(at.since(message.accepted_at)),
        format!("send {}", send.kind),
        String::new(),
        result,
    ]
}

fn offset(since_accepted: Duration) -> String {
    format!("  +{:.3}s", since_accepted.as_secs_f64())
}
