//! The sample message and tool call that `hooks test` and `hooks canary` give to hooks.

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::Platforms;
use lanegate_core::{
    Addressee, BUILTIN_TOOLS, ChatType, Inbound, InboxId, MessageEvent, Platform, Session,
    SessionSource, ToolCall, ToolSpec,
};
use lanegate_runtime::Runtime;
use lanegate_store::new_session;
use lanegate_util::did_you_mean;
use serde_json::{Value, json};
use tracing::Level;

use crate::logging::{self, Format};
use crate::offline;
use crate::report::Report;

const FILE_TOOLS: [&str; 3] = ["read_file", "write_file", "patch"];

#[derive(clap::Args)]
pub(super) struct SampleArgs {
    /// The platform that the message comes from
    #[arg(long, default_value = "console", value_name = "NAME")]
    platform: String,
    /// The message's sender
    #[arg(long, default_value = "local", value_name = "ID")]
    user: String,
    /// The group that the message is written in [default: a DM]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Option<String>,
    /// The thread or topic that the message is written in
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// The profile whose hooks run [default: the one that the message is routed to]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The tool that is called, by Lanegate's name for it
    #[arg(long, default_value = "terminal", value_name = "NAME")]
    tool: String,
    /// The tool's arguments [default: the text as "command", or as "path" for a file tool]
    #[arg(long, value_name = "JSON", value_parser = parse_object)]
    args: Option<Value>,
}

pub(super) struct Sample {
    pub(super) message: MessageEvent,
    pub(super) session: Session,
    pub(super) call: ToolCall,
}

/// Loads the hooks with an empty store, and runs `action` with a sample for them.
pub(super) fn with_sample(
    assembly: Assembly,
    args: &SampleArgs,
    text: &str,
    action: impl AsyncFnOnce(&Runtime, Sample) -> Result<Report>,
) -> Result<Report> {
    if let Some(profile) = &args.profile {
        require_profile(&assembly, profile)?;
    }
    // A plugin's author needs to see what it prints, which is logged at this level.
    let _log = logging::init(Format::Text, Level::INFO, assembly.settings.secrets.clone());
    let message = args.message(&assembly.platforms, text);
    offline::with_temporary_store(assembly, async |runtime| {
        let sample = args.sample(runtime, message, text).await?;
        action(runtime, sample).await
    })
}

fn require_profile(assembly: &Assembly, name: &str) -> Result<()> {
    let profiles = assembly.settings.all_profiles();
    let names: Vec<_> = profiles.map(|profile| &*profile.name).collect();
    if names.contains(&name) {
        return Ok(());
    }
    let suggestion = did_you_mean(name, names);
    refuse(format!("there is no profile `{name}`{suggestion}"))
}

impl SampleArgs {
    fn message(&self, platforms: &Platforms, text: &str) -> Inbound {
        let platform = Platform::new(&self.platform);
        let chat_type = match (&self.chat, &self.thread) {
            (None, _) => ChatType::Dm,
            (Some(chat), Some(thread)) if is_forum(platforms, &platform, chat, thread) => {
                ChatType::Forum
            }
            (Some(_), _) => ChatType::Group,
        };
        let chat_id = self.chat.as_ref().unwrap_or(&self.user);
        let mut source = SessionSource::new(platform, chat_type, chat_id).with_user(&self.user);
        if let Some(thread) = &self.thread {
            source = source.with_thread(thread);
        }
        Inbound::new(source, "1", text).with_addressee(Addressee::Bot)
    }

    async fn sample(&self, runtime: &Runtime, message: Inbound, text: &str) -> Result<Sample> {
        let services = runtime.services();
        // This waits until every plugin has loaded.
        services.hooks.reports().await;

        let mut message = lanegate_pipeline::arrival(&services, message, false).message;
        if let Some(profile) = &self.profile {
            message = message.routed_to(profile);
        }
        let source = message.source();
        let profile = source.profile();
        let key = services.settings.profile(profile).key_rules.key(source);
        let session = new_session(key.clone(), source.clone());
        let session = runtime.store().session_or(session).await?;
        let call = self.tool_call(&services.hooks.tools(profile), text)?;
        Ok(Sample {
            // No accepted message has the number 0.
            message: MessageEvent::new(InboxId::new(0), key, message, true, false),
            session: session.into(),
            call,
        })
    }

    fn tool_call(&self, plugin_tools: &[ToolSpec], text: &str) -> Result<ToolCall> {
        let name = self.tool.as_str();
        let mut known = BUILTIN_TOOLS.to_vec();
        known.extend(plugin_tools.iter().map(|tool| tool.name.as_str()));
        if !known.contains(&name) && !name.starts_with("mcp__") {
            return refuse(format!(
                "--tool takes Lanegate's name for a tool: {}, or mcp__SERVER__TOOL",
                known.join(", ")
            ));
        }

        let is_file_tool = FILE_TOOLS.contains(&name);
        let main_arg = if is_file_tool { "path" } else { "command" };
        if let Some(args) = &self.args
            && (is_file_tool || name == "terminal")
            && args[main_arg].is_null()
            && args["patch"].is_null()
        {
            return refuse(format!(
                "--args takes Lanegate's names, and {name} needs `{main_arg}`"
            ));
        }
        let mut call = ToolCall::default();
        call.name = name.to_owned();
        call.args = match &self.args {
            Some(args) => args.clone(),
            None => json!({ main_arg: text }),
        };
        Ok(call)
    }
}

/// Whether the platform calls a group with this thread a forum.
fn is_forum(platforms: &Platforms, platform: &Platform, chat: &str, thread: &str) -> bool {
    let Some(descriptor) = platforms.find(platform.as_str()) else {
        return false;
    };
    let source = (descriptor.chat_source)(platform.clone().into(), chat, Some(thread));
    source.chat_type() == ChatType::Forum
}

fn parse_object(text: &str) -> Result<Value, &'static str> {
    match serde_json::from_str(text) {
        Ok(object @ Value::Object(_)) => Ok(object),
        _ => Err("expected a JSON object"),
    }
}
