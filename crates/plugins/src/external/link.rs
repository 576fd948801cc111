//! The link between a plugin's callbacks and whichever of its processes is running.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanegate_core::HookResult;
use lanegate_core::registered::Skill;
use lanegate_hooks::CallError;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, SetOnce, watch};

use super::External;
use super::connection::Connection;

/// When one hook has missed this many deadlines in a row, the plugin is probably deadlocked.
pub(super) const MAX_TIMEOUTS: u32 = 3;

/// The state of one external plugin that is kept when its process is restarted.
pub(super) struct Link {
    pub(super) external: External,
    pub(super) status: watch::Sender<Status>,
    /// What the last process that loaded has registered.
    pub(super) offer: Mutex<Offer>,
    /// The first process's fault, or `None` if it loaded.
    pub(super) first_attempt: SetOnce<Option<String>>,
    /// Whether it may use the gateway's terminal, as it does for a subcommand.
    pub(super) has_terminal: Arc<AtomicBool>,
    /// Whether it has registered a guard that cannot run here.
    pub(super) has_lost_guard: AtomicBool,
    /// For each hook, how often it has timed out since it last answered.
    pub(super) timeouts: Mutex<HashMap<Arc<str>, u32>>,
    /// Notified when a hook reaches [`MAX_TIMEOUTS`].
    pub(super) is_stuck: Notify,
}

#[derive(Clone)]
pub(super) enum Status {
    /// The process is starting, and calls wait for it.
    Starting,
    Up(Arc<Connection>),
    /// Calls fail at once, with this cause.
    Down(String),
}

/// What a call is for.
#[derive(Clone)]
pub(super) enum Target {
    /// The `nth` hook of this name. Its position among all hooks would not do, because a call may
    /// wait for a new process that registers different hooks.
    Hook {
        name: String,
        nth: usize,
    },
    Command,
    Tool,
    Cli,
    Diagnosis,
}

/// The answer to `initialize`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Offer {
    pub(super) protocol: u32,
    pub(super) hooks: Vec<String>,
    pub(super) commands: Vec<OfferedCommand>,
    pub(super) cli_commands: Vec<OfferedCommand>,
    pub(super) tools: Vec<OfferedTool>,
    pub(super) skills: Vec<Skill>,
    pub(super) redaction_patterns: Vec<String>,
    pub(super) inactive: Vec<String>,
}

impl Offer {
    /// The position among all its hooks of the `nth` hook with this name.
    fn handler_index(&self, name: &str, nth: usize) -> Option<usize> {
        let hooks = self.hooks.iter().enumerate();
        let (index, _) = hooks.filter(|(_, offered)| *offered == name).nth(nth)?;
        Some(index)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct OfferedTool {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parameters: Value,
    pub(super) needs_approval: bool,
    pub(super) read_only: bool,
    /// Why the model is not offered it for now.
    pub(super) unavailable: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct OfferedCommand {
    pub(super) name: String,
    #[serde(default)]
    pub(super) description: String,
    #[serde(default)]
    pub(super) admin_only: bool,
}

impl Link {
    pub(super) fn new(external: External) -> Self {
        let status = watch::Sender::new(Status::Starting);
        Self {
            external,
            status,
            offer: Mutex::default(),
            first_attempt: SetOnce::new(),
            has_terminal: Arc::default(),
            has_lost_guard: AtomicBool::new(false),
            timeouts: Mutex::default(),
            is_stuck: Notify::new(),
        }
    }

    /// The connection to its current process. This waits while the process is starting.
    pub(super) async fn connection(&self) -> HookResult<Arc<Connection>> {
        let status = self
            .status
            .subscribe()
            .wait_for(|status| !matches!(status, Status::Starting))
            .await?
            .clone();
        match status {
            Status::Up(connection) => Ok(connection),
            Status::Down(cause) => {
                let first_line = cause.lines().next().unwrap_or_default();
                Err(CallError::NotRunning(first_line.to_owned()).into())
            }
            Status::Starting => Err("it is starting".into()),
        }
    }

    pub(super) async fn call(&self, target: &Target, mut params: Value) -> HookResult<Value> {
        let connection = self.connection().await?;
        let method = match target {
            Target::Command => "command",
            Target::Tool => "tool",
            Target::Cli => "cli",
            Target::Diagnosis => "diagnose",
            Target::Hook { name, nth } => {
                let Some(handler) = self.offer.lock().handler_index(name, *nth) else {
                    // The current process no longer has this hook.
                    return Ok(Value::Null);
                };
                params["handler"] = handler.into();
                "hook"
            }
        };
        Ok(connection.request(method, params).await?)
    }
}
