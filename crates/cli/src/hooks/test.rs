//! `lanegate hooks test`.

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::Platforms;
use lanegate_core::{
    Addressee, BUILTIN_TOOLS, ChatType, FinalizeReason, Inbound, InboxId, MessageEvent, Platform,
    SessionSource, Step, ToolCall,
};
use lanegate_hooks::HookState;
use lanegate_plugins::hermes::{self, Event};
use lanegate_runtime::Runtime;
use lanegate_store::{Scope, new_session};
use lanegate_util::did_you_mean;
use serde_json::{Value, json};
use tracing::Level;

use crate::offline;
use super::rehearse::{Sample, rehearse};
use crate::report::Report;
use crate::logging;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A hook's name, such as post_gateway_admission, agent:end, command:status or PreToolUse; or a plugin's /command
    event: String,
    /// The message's text, or the command's arguments
    #[arg(long, default_value = "Hello", allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    made: Made,
    /// Why the session ends, for on_session_finalize
    #[arg(long, default_value = "new_session", value_parser = ["new_session", "session_expired", "shutdown"])]
    reason: String,
}

/// The made-up message and tool call.
#[derive(clap::Args)]
pub(crate) struct Made {
    /// The platform that it comes from
    #[arg(long, default_value = "console", value_name = "NAME")]
    platform: String,
    /// Its sender
    #[arg(long, default_value = "local", value_name = "ID")]
    user: String,
    /// A group that it is written in [default: a DM]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Option<String>,
    /// A thread or topic that it is written in
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// The profile whose hooks run [default: the one that it is routed to]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The tool that is called, by Lanegate's name for it
    #[arg(long, default_value = "terminal", value_name = "NAME")]
    tool: String,
    /// Its arguments [default: the text as "command", or as "path" for a file tool]
    #[arg(long, value_name = "JSON", value_parser = object)]
    args: Option<Value>,
}

/// Loads the hooks against an empty store, for `act` to fire them.
pub(crate) fn with_sample(
    assembly: Assembly,
    made: &Made,
    text: &str,
    act: impl AsyncFnOnce(&Runtime, Sample) -> Result<Report>,
) -> Result<Report> {
    let profiles: Vec<_> = assembly
        .settings
        .all_profiles()
        .map(|profile| &*profile.name)
        .collect();
    if let Some(unknown) = made
        .profile
        .as_deref()
        .filter(|profile| !profiles.contains(profile))
    {
        return refuse(format!(
            "there is no profile `{unknown}`{}",
            did_you_mean(unknown, profiles)
        ));
    }
    // What a plugin prints, and its tracebacks, are what its author is here for.
    logging::init(Level::INFO, assembly.settings.secrets.clone());
    let message = inbound(&assembly.platforms, made, text);
    offline::in_sandbox(assembly, async |runtime| {
        let services = runtime.services();
        services.hooks.reports().await;
        let routed = lanegate_pipeline::arrival(&services, message, false).message;
        let routed = made
            .profile
            .iter()
            .fold(routed, |message, profile| message.routed_to(profile));
        let key = services
            .settings
            .profile(routed.source().profile())
            .key_rules
            .key(routed.source());
        let session = runtime
            .store()
            .session_or(new_session(key.clone(), routed.source().clone()))
            .await?;
        let of_plugins = services.hooks.tools(routed.source().profile());
        let tools = Vec::from_iter(
            BUILTIN_TOOLS
                .into_iter()
                .chain(of_plugins.iter().map(|tool| tool.name.as_str())),
        );
        if !tools.contains(&&*made.tool) && !made.tool.starts_with("mcp__") {
            return refuse(format!(
                "--tool takes Lanegate's name for a tool: {}, or mcp__SERVER__TOOL",
                tools.join(", ")
            ));
        }
        let subject = if matches!(&*made.tool, "read_file" | "write_file" | "patch") {
            "path"
        } else {
            "command"
        };
        let has_subject = matches!(
            &*made.tool,
            "terminal" | "read_file" | "write_file" | "patch"
        );
        if made
            .args
            .as_ref()
            .is_some_and(|args| has_subject && args[subject].is_null() && args["patch"].is_null())
        {
            return refuse(format!(
                "--args takes Lanegate's names, and {} needs `{subject}`",
                made.tool
            ));
        }
        let sample = Sample {
            // No accepted message has this number.
            message: MessageEvent::new(InboxId::new(0), key, routed, true, false),
            session: session.into(),
            call: lanegate_util::made(|call: &mut ToolCall| {
                (call.name, call.args) = (
                    made.tool.clone(),
                    made.args
                        .clone()
                        .unwrap_or_else(|| json!({ subject: text })),
                );
            }),
            reason: FinalizeReason::NewSession,
        };
        act(runtime, sample).await
    })
}

pub(crate) fn test(assembly: Assembly, args: Args, as_object: bool) -> Result<Report> {
    with_sample(
        assembly,
        &args.made,
        &args.text,
        async |runtime, mut sample| {
            let (services, store, route) =
                (runtime.services(), runtime.store(), sample.message.route());
            let others = [FinalizeReason::SessionExpired, FinalizeReason::Shutdown];
            sample.reason = others
                .into_iter()
                .find(|it| it.to_string() == args.reason)
                .unwrap_or(sample.reason);
            let Some((steps, result)) = rehearse(&services.hooks, &args.event, sample).await else {
                return refuse(no_such(&args.event));
            };

            let sends = store
                .undelivered(100)
                .await?
                .into_iter()
                .map(|send| format!("would send to {}: {:?}", send.route, send.text));
            let injected = store.feed(Scope::of(&route)).next(100).await?;
            let effects: Vec<_> = sends
                .chain(
                    injected
                        .iter()
                        .map(|it| format!("would inject {:?}", it.message.text())),
                )
                .collect();
            let has_failed = steps.iter().any(|step| {
                matches!(
                    step.verdict.as_str(),
                    "error" | "panic" | "timeout" | "untrusted"
                )
            });
            if as_object {
                return Ok(Report::json(
                    json!({ "hooks": steps, "result": result, "effects": effects }),
                )
                .failing_if(has_failed));
            }
            let row = |step: &Step| {
                let [_, _, _, verdict] = crate::why::step_row(step);
                [
                    step.hook.clone().unwrap_or_default(),
                    step.stage.clone(),
                    format!("{:.2} ms", step.took_us as f64 / 1000.0),
                    verdict,
                ]
            };
            let mut report = Report::default();
            report.listing(
                ["PLUGIN", "HOOK", "TIME", "VERDICT"],
                steps.iter().map(row).collect(),
                "No hook listens to this event, or matches this call; see --tool and --text.",
            );
            effects.iter().for_each(|effect| report.push(effect));
            report.push(format!("Result: {result}"));
            Ok(report.failing_if(has_failed))
        },
    )
}

fn object(text: &str) -> std::result::Result<Value, &'static str> {
    serde_json::from_str(text)
        .ok()
        .filter(Value::is_object)
        .ok_or("expected a JSON object")
}

fn inbound(platforms: &Platforms, args: &Made, text: &str) -> Inbound {
    let platform = Platform::new(&args.platform);
    let is_forum = |chat: &str, thread: &str| {
        platforms.find(platform.as_str()).is_some_and(|descriptor| {
            let source = (descriptor.chat_source)(platform.clone().into(), chat, Some(thread));
            source.chat_type() == ChatType::Forum
        })
    };
    let chat_type = match (&args.chat, &args.thread) {
        (None, _) => ChatType::Dm,
        (Some(chat), Some(thread)) if is_forum(chat, thread) => ChatType::Forum,
        (Some(_), _) => ChatType::Group,
    };
    let source = SessionSource::new(
        platform,
        chat_type,
        args.chat.as_ref().unwrap_or(&args.user),
    )
    .with_user(&args.user);
    Inbound::new(
        args.thread
            .iter()
            .fold(source, |source, thread| source.with_thread(thread)),
        "1",
        text,
    )
    .with_addressee(Addressee::Bot)
}

fn no_such(event: &str) -> String {
    match hermes::state_of(event) {
        _ if event.starts_with('/') => format!("no plugin has the command {event}"),
        HookState::Faulty(fault) => format!(
            "{fault}\nThe events are: {}, command:NAME, and those of imported hooks, such as PreToolUse",
            Event::names().collect::<Vec<_>>().join(", ")
        ),
        _ => format!("nothing in Lanegate fires `{event}`"),
    }
}
