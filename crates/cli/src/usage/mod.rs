//! `lanegate usage`: tokens used, model calls that failed, and models that were not found.

mod budgets;
mod spending;

use std::path::Path;

use lanegate_assembly::error::Result;
use lanegate_server::views::json_time;
use lanegate_store::{FailedCall, GoneModel, Spent, Store};
use serde_json::{Value, json};

use self::spending::By;
use crate::dates::Range;
use crate::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this session's tokens and failures
    #[arg(long, value_name = "ID", conflicts_with_all = ["by", "since", "until", "csv"])]
    session: Option<String>,
    /// Add up tokens and cost by any of these, as in --by person,day
    #[arg(long, value_delimiter = ',', ignore_case = true, value_name = "WHAT")]
    by: Vec<By>,
    #[command(flatten)]
    range: Range,
    /// Print those sums as CSV. Without --by, they are by person, day and model
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Show what has been used of each budget, beginning with the fullest
    #[arg(long, conflicts_with_all = ["session", "by", "since", "until", "csv"])]
    budgets: bool,
    /// How many of the latest sessions and failures to show, or of the fullest budgets
    #[arg(short = 'n', long, default_value_t = 20, value_name = "COUNT")]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn usage(store: &Store, home: &Path, args: Args) -> Result<Report> {
    if args.budgets {
        return budgets::report(store, &args).await;
    }
    if !args.by.is_empty() || args.csv || args.range.is_set() {
        return spending::report(store, home, &args).await;
    }

    let models = match args.session {
        Some(_) => Vec::new(),
        None => store.spent_by_model().await?,
    };
    let gone = store.gone_models().await?;
    let sessions = store.spent(args.session.clone(), args.limit).await?;
    let failures = store.failed_calls(args.session, args.limit).await?;
    if args.json {
        return Ok(Report::json(json!({
            "models": models.iter().map(spent_json).collect::<Value>(),
            "sessions": sessions.iter().map(spent_json).collect::<Value>(),
            "failures": failures.iter().map(failure_json).collect::<Value>(),
            "gone_models": gone.iter().map(gone_json).collect::<Value>(),
        })));
    }

    let mut rows = Vec::new();
    for spent in &sessions {
        let session = non_empty(&spent.session_id).unwrap_or("(plugins)");
        rows.push(spent_row(spent, session));
    }
    for spent in &models {
        rows.push(spent_row(spent, "(all)"));
    }
    let mut report = Report::default();
    let headings = [
        "SESSION", "PROVIDER", "MODEL", "CALLS", "IN", "CACHED", "OUT", "LAST",
    ];
    report.listing(headings, rows, "No tokens have been used.");
    if !failures.is_empty() {
        let headings = ["FAILED AT", "MODEL", "REASON", "ATTEMPT", "MESSAGE"];
        report.push("");
        report.listing(headings, failures.iter().map(failure_row), "");
    }
    if !gone.is_empty() {
        let headings = [
            "NOT FOUND",
            "PROVIDER",
            "TIMES",
            "FIRST SEEN",
            "LAST SEEN",
            "NOW",
        ];
        report.push("");
        report.listing(headings, gone.iter().map(gone_row), "");
    }
    Ok(report)
}

/// The store has an empty session id for a call that belongs to no session.
fn non_empty(session_id: &str) -> Option<&str> {
    Some(session_id).filter(|id| !id.is_empty())
}

fn spent_row(spent: &Spent, session: &str) -> [String; 8] {
    [
        session.to_owned(),
        spent.provider.clone(),
        spent.model.clone(),
        spent.calls.to_string(),
        spent.usage.input_tokens().to_string(),
        spent.cached.read.to_string(),
        spent.usage.output_tokens().to_string(),
        time(spent.last_at),
    ]
}

fn spent_json(spent: &Spent) -> Value {
    json!({
        "session_id": non_empty(&spent.session_id),
        "provider": spent.provider,
        "model": spent.model,
        "calls": spent.calls,
        "cut_calls": spent.cut_calls,
        "input_tokens": spent.usage.input_tokens(),
        "output_tokens": spent.usage.output_tokens(),
        "last_at": json_time(spent.last_at),
        "cache_read_tokens": spent.cached.read,
        "cache_write_tokens": spent.cached.written,
    })
}

fn failure_row(call: &FailedCall) -> [String; 5] {
    [
        time(call.at),
        call.model.clone(),
        call.reason.clone(),
        call.attempt.to_string(),
        call.message.clone(),
    ]
}

fn failure_json(call: &FailedCall) -> Value {
    json!({
        "at": json_time(call.at),
        "session_id": non_empty(&call.session_id),
        "inbox_id": call.inbox_id,
        "provider": call.provider,
        "model": call.model,
        "status_code": call.status,
        "reason": call.reason,
        "retryable": call.retryable,
        "attempt": call.attempt,
        "message": call.message,
    })
}

fn gone_row(gone: &GoneModel) -> [String; 6] {
    let state = match gone.gone_since {
        Some(_) => "gone",
        None => "answers again",
    };
    [
        gone.model.clone(),
        gone.provider.clone(),
        gone.count.to_string(),
        time(gone.first_seen),
        time(gone.last_seen),
        state.to_owned(),
    ]
}

fn gone_json(gone: &GoneModel) -> Value {
    json!({
        "provider": gone.provider,
        "model": gone.model,
        "count": gone.count,
        "first_seen": json_time(gone.first_seen),
        "last_seen": json_time(gone.last_seen),
        "is_gone": gone.gone_since.is_some(),
    })
}
