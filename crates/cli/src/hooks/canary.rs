//! `lanegate hooks canary`.

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::Result;
use lanegate_core::Step;
use lanegate_pipeline::{Fate, canary as send_canary};
use serde_json::json;

use super::test::{self, Made};
use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The terminal command to try. It is never run
    #[arg(default_value = "echo canary")]
    command: String,
    /// Exit with 1 unless it is this
    #[arg(long, value_parser = ["blocked", "allowed"])]
    expect: Option<String>,
    #[command(flatten)]
    made: Made,
}

pub(crate) fn canary(assembly: Assembly, args: Args, as_object: bool) -> Result<Report> {
    test::with_sample(
        assembly,
        &args.made,
        &args.command,
        async |runtime, sample| {
            let tried = sample.call.args.clone();
            let (steps, fate, call) = send_canary(
                &runtime.services(),
                sample.message,
                &sample.session,
                sample.call,
            )
            .await;
            let (word, mut result) = match &fate {
                Fate::Refused(reason) => ("blocked", format!("blocked: {reason}")),
                Fate::NeedsApproval { .. } => (
                    "asks",
                    "not blocked; it would wait for an approval".to_owned(),
                ),
                Fate::Runs => (
                    "runs",
                    "not blocked; it would run without an approval".to_owned(),
                ),
            };
            if call.args != tried {
                result += &format!(", as {}", call.args);
            }
            let is_unexpected = args
                .expect
                .as_deref()
                .is_some_and(|expected| (expected == "blocked") != (word == "blocked"));
            let has_blocked = |step: &Step| {
                matches!(step.verdict.as_str(), "block" | "halt")
                    || step
                        .detail
                        .as_deref()
                        .is_some_and(|it| it.starts_with("failed closed"))
            };
            if as_object {
                let guard = |step: &Step| json!({ "guard": step.hook, "event": step.stage, "blocked": has_blocked(step), "verdict": step.verdict, "detail": step.detail });
                let guards = Vec::from_iter(steps.iter().map(guard));
                return Ok(Report::json(
                    json!({ "guards": guards, "fate": word, "result": result }),
                )
                .failing_if(is_unexpected));
            }
            let row = |step: &Step| {
                let [_, _, _, verdict] = crate::why::step_row(step);
                [
                    step.hook.clone().unwrap_or_default(),
                    step.stage.clone(),
                    if has_blocked(step) { "yes" } else { "no" }.to_owned(),
                    verdict,
                ]
            };
            let mut report =
                Report::line(format!("Trying {} {tried}, without running it", call.name));
            report.listing(
                ["GUARD", "EVENT", "BLOCKED", "VERDICT"],
                steps.iter().map(row).collect(),
                "No hook guards tools.",
            );
            report.push(format!("Result: {result}"));
            Ok(report.failing_if(is_unexpected))
        },
    )
}
