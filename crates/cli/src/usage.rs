//! `lanegate usage`.

use lanegate_assembly::error::Result;
use lanegate_server::views::json_time;
use lanegate_store::{FailedCall, GoneModel, Spent, Store};
use serde_json::{Value, json};

use super::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this session's tokens and failures
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// How many of the latest sessions and failures to show
    #[arg(short = 'n', long, default_value_t = 20, value_name = "COUNT")]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn usage(store: &Store, args: Args) -> Result<Report> {
    let (models, gone) = (store.spent_by_model().await?, store.gone_models().await?);
    let sessions = store.spent(args.session.clone(), args.limit).await?;
    let models = if args.session.is_some() {
        Vec::new()
    } else {
        models
    };
    let failures = store.failed_calls(args.session, args.limit).await?;
    if args.json {
        return Ok(Report::json(json!({
            "models": models.iter().map(spent_json).collect::<Value>(),
            "sessions": sessions.iter().map(spent_json).collect::<Value>(),
            "failures": failures.iter().map(failure_json).collect::<Value>(),
            "gone_models": gone.iter().map(gone_json).collect::<Value>(),
        })));
    }

    let row = |it: &Spent, session: &str| {
        let (input, output) = (
            it.usage.input_tokens().to_string(),
            it.usage.output_tokens().to_string(),
        );
        [
            session.to_owned(),
            it.provider.clone(),
            it.model.clone(),
            it.calls.to_string(),
            input,
            it.cached.read.to_string(),
            output,
            time(it.last_at),
        ]
    };
    let of_sessions = sessions.iter().map(|it| {
        row(
            it,
            if it.session_id.is_empty() {
                "(plugins)"
            } else {
                &it.session_id
            },
        )
    });
    let (mut report, rows) = (
        Report::default(),
        of_sessions
            .chain(models.iter().map(|it| row(it, "(all)")))
            .collect(),
    );
    report.listing(
        [
            "SESSION", "PROVIDER", "MODEL", "CALLS", "IN", "CACHED", "OUT", "LAST",
        ],
        rows,
        "No tokens have been used.",
    );
    if !failures.is_empty() {
        let row = |it: &FailedCall| {
            [
                time(it.at),
                it.model.clone(),
                it.reason.clone(),
                it.attempt.to_string(),
                it.message.clone(),
            ]
        };
        report.push("");
        report.listing(
            ["FAILED AT", "MODEL", "REASON", "ATTEMPT", "MESSAGE"],
            failures.iter().map(row).collect(),
            "",
        );
    }
    if !gone.is_empty() {
        let row = |it: &GoneModel| {
            let state = if it.gone_since.is_some() {
                "gone"
            } else {
                "answers again"
            };
            [
                it.model.clone(),
                it.provider.clone(),
                it.count.to_string(),
                time(it.first_seen),
                time(it.last_seen),
                state.to_owned(),
            ]
        };
        report.push("");
        report.listing(
            [
                "NOT FOUND",
                "PROVIDER",
                "TIMES",
                "FIRST SEEN",
                "LAST SEEN",
                "NOW",
            ],
            gone.iter().map(row).collect(),
            "",
        );
    }
    Ok(report)
}

fn spent_json(it: &Spent) -> Value {
    json!({
        "session_id": Some(&it.session_id).filter(|id| !id.is_empty()), "provider": it.provider, "model": it.model, "calls": it.calls,
        "input_tokens": it.usage.input_tokens(), "output_tokens": it.usage.output_tokens(), "last_at": json_time(it.last_at),
        "cache_read_tokens": it.cached.read, "cache_write_tokens": it.cached.written,
    })
}

fn failure_json(it: &FailedCall) -> Value {
    json!({
        "at": json_time(it.at), "session_id": Some(&it.session_id).filter(|id| !id.is_empty()), "inbox_id": it.inbox_id,
        "provider": it.provider, "model": it.model, "status_code": it.status, "reason": it.reason, "retryable": it.retryable,
        "attempt": it.attempt, "message": it.message,
    })
}

fn gone_json(it: &GoneModel) -> Value {
    json!({
        "provider": it.provider, "model": it.model, "count": it.count, "first_seen": json_time(it.first_seen),
        "last_seen": json_time(it.last_seen), "is_gone": it.gone_since.is_some(),
    })
}
