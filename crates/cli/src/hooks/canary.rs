//! `lanegate hooks canary`: asking every guard about a tool call that is never run.

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::Result;
use lanegate_core::Step;
use lanegate_pipeline::Fate;
use lanegate_runtime::Runtime;
use serde_json::{Value, json};

use super::sample::{Sample, SampleArgs, with_sample};
use crate::report::{Report, with_detail};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The terminal command to try. It is never run
    #[arg(default_value = "echo canary")]
    command: String,
    /// Exit with 1 if the result is not this one
    #[arg(long, value_parser = ["blocked", "allowed"])]
    expect: Option<String>,
    #[command(flatten)]
    sample: SampleArgs,
}

pub(super) fn canary(assembly: Assembly, args: &Args, as_json: bool) -> Result<Report> {
    let action =
        async |runtime: &Runtime, sample| Ok(try_call(runtime, sample, args, as_json).await);
    with_sample(assembly, &args.sample, &args.command, action)
}

async fn try_call(runtime: &Runtime, sample: Sample, args: &Args, as_json: bool) -> Report {
    let original_args = sample.call.args.clone();
    let services = runtime.services();
    let (steps, fate, call) =
        lanegate_pipeline::canary(&services, sample.message, &sample.session, sample.call).await;
    let mut result = describe(&fate);
    if call.args != original_args {
        result += &format!(", as {}", call.args);
    }
    let is_blocked = matches!(fate, Fate::Refused(_));
    let is_unexpected = match args.expect.as_deref() {
        Some("blocked") => !is_blocked,
        Some(_) => is_blocked,
        None => false,
    };

    if as_json {
        let guards: Vec<_> = steps.iter().map(to_json).collect();
        let object = json!({ "guards": guards, "fate": name(&fate), "result": result });
        return Report::json(object).failing_if(is_unexpected);
    }
    let mut report = Report::line(format!(
        "Trying {} {original_args}, without running it",
        call.name
    ));
    report.listing(
        ["GUARD", "EVENT", "BLOCKED", "VERDICT"],
        steps.iter().map(row),
        "No hook guards tools.",
    );
    report.push(format!("Result: {result}"));
    report.failing_if(is_unexpected)
}

fn name(fate: &Fate) -> &'static str {
    match fate {
        Fate::Refused(_) => "blocked",
        Fate::NeedsApproval { .. } => "asks",
        Fate::Runs => "runs",
    }
}

fn describe(fate: &Fate) -> String {
    match fate {
        Fate::Refused(reason) => format!("blocked: {reason}"),
        Fate::NeedsApproval { .. } => "not blocked; it would wait for an approval".to_owned(),
        Fate::Runs => "not blocked; it would run without an approval".to_owned(),
    }
}

fn has_blocked(step: &Step) -> bool {
    let detail = step.detail.as_deref().unwrap_or_default();
    matches!(step.verdict.as_str(), "block" | "halt") || detail.starts_with("failed closed")
}

fn to_json(step: &Step) -> Value {
    json!({
        "guard": step.hook,
        "event": step.stage,
        "blocked": has_blocked(step),
        "verdict": step.verdict,
        "detail": step.detail,
    })
}

fn row(step: &Step) -> [String; 4] {
    let blocked = if has_blocked(step) { "yes" } else { "no" };
    [
        step.hook.clone().unwrap_or_default(),
        step.stage.clone(),
        blocked.to_owned(),
        with_detail(&step.verdict, step.detail.as_deref()),
    ]
}
