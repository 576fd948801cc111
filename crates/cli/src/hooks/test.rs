//! `lanegate hooks test`: firing one event, and showing what each hook did.

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::{FinalizeReason, Route, Step};
use lanegate_hooks::HookState;
use lanegate_plugins::hermes::{self, Event};
use lanegate_store::{Scope, Store};
use serde_json::json;

use super::no_model::replace_models;
use super::rehearse::rehearse;
use super::sample::{SampleArgs, with_sample};
use crate::report::{Report, with_detail};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A hook's name, such as post_gateway_admission, agent:end, command:status or PreToolUse; or
    /// a plugin's /command
    event: String,
    /// The message's text, or the command's arguments
    #[arg(long, default_value = "Hello", allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    sample: SampleArgs,
    /// Why the session ends, for on_session_finalize
    #[arg(
        long,
        default_value = "new_session",
        value_parser = ["new_session", "session_expired", "shutdown"]
    )]
    reason: String,
    /// What the model answers, if a hook asks it
    #[arg(long, value_name = "TEXT", conflicts_with = "ask_model")]
    model_reply: Option<String>,
    /// Let hooks ask the real model
    #[arg(long)]
    ask_model: bool,
}

pub(super) fn test(mut assembly: Assembly, args: &Args, as_json: bool) -> Result<Report> {
    if !args.ask_model {
        replace_models(&mut assembly, args.model_reply.as_deref());
    }
    let reason = match args.reason.as_str() {
        "session_expired" => FinalizeReason::SessionExpired,
        "shutdown" => FinalizeReason::Shutdown,
        _ => FinalizeReason::NewSession,
    };
    with_sample(
        assembly,
        &args.sample,
        &args.text,
        async |runtime, sample| {
            let hooks = &runtime.services().hooks;
            let route = sample.message.route();
            let Some((steps, result)) = rehearse(hooks, &args.event, sample, reason).await else {
                return refuse(unknown_event(&args.event));
            };
            let effects = effects(runtime.store(), &route).await?;
            let report = if as_json {
                Report::json(json!({ "hooks": steps, "result": result, "effects": effects }))
            } else {
                text_report(&steps, &effects, &result)
            };
            Ok(report.failing_if(steps.iter().any(has_failed)))
        },
    )
}

/// Describes the messages that the hooks have sent or injected.
async fn effects(store: &Store, route: &Route) -> Result<Vec<String>> {
    let mut effects = Vec::new();
    for send in store.undelivered(100).await? {
        effects.push(format!("would send to {}: {:?}", send.route, send.text));
    }
    for injected in store.feed(Scope::of(route)).next(100).await?.messages {
        effects.push(format!("would inject {:?}", injected.message.text()));
    }
    Ok(effects)
}

fn has_failed(step: &Step) -> bool {
    ["error", "panic", "timeout", "untrusted"].contains(&step.verdict.as_str())
}

fn text_report(steps: &[Step], effects: &[String], result: &str) -> Report {
    let mut report = Report::default();
    report.listing(
        ["PLUGIN", "HOOK", "TIME", "VERDICT"],
        steps.iter().map(row),
        "No hook listens to this event, or matches this call; see --tool and --text.",
    );
    for effect in effects {
        report.push(effect);
    }
    report.push(format!("Result: {result}"));
    report
}

fn row(step: &Step) -> [String; 4] {
    [
        step.hook.clone().unwrap_or_default(),
        step.stage.clone(),
        format!("{:.2} ms", step.took_us as f64 / 1000.0),
        with_detail(&step.verdict, step.detail.as_deref()),
    ]
}

fn unknown_event(event: &str) -> String {
    if event.starts_with('/') {
        return format!("no plugin has the command {event}");
    }
    let HookState::Faulty(fault) = hermes::state_of(event) else {
        return format!("nothing in Lanegate fires `{event}`");
    };
    let names: Vec<_> = Event::names().collect();
    format!(
        "{fault}\nThe events are: {}, command:NAME, and those of imported hooks, \
         such as PreToolUse",
        names.join(", ")
    )
}
