//! What callbacks hold on to while a plugin's processes come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_core::{BoxError, HookResult};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, SetOnce, watch};

use super::External;
use super::connection::Connection;
use super::quarantine::Quarantine;
use crate::Registry;

/// When one hook has missed this many deadlines in a row, the plugin is probably deadlocked.
pub(super) const MAX_TIMEOUTS: u32 = 3;

pub(crate) struct Link {
    pub(crate) external: Arc<External>,
    pub(super) config: Value,
    pub(super) timeout: Duration,
    pub(super) status: watch::Sender<Status>,
    /// What the last process that loaded said of itself.
    pub(super) offer: Mutex<Offer>,
    /// The first process's fault, or `None` if it loaded.
    pub(super) first_attempt: SetOnce<Option<String>>,
    /// Whether it may use the gateway's terminal, as it does for a subcommand.
    pub(super) has_terminal: Arc<AtomicBool>,
    pub(crate) quarantine: Quarantine,
    /// Whether it has registered a guard that cannot run here.
    pub(super) has_lost_guard: AtomicBool,
    /// By hook, since its last answer.
    pub(super) timeouts: Mutex<HashMap<Arc<str>, u32>>,
    pub(super) is_stuck: Notify,
}

#[derive(Clone)]
pub(super) enum Status {
    /// Calls wait.
    Starting,
    Up(Arc<Connection>),
    /// Calls fail at once, with this cause.
    Down(String),
}

#[derive(Clone)]
pub(super) enum Target {
    /// By name, not position: a call may wait for a new process, whose code registers other hooks.
    Hook {
        name: String,
        nth: usize,
    },
    Command,
    Tool,
    Cli,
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
    pub(super) inactive: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct OfferedTool {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parameters: Value,
    pub(super) needs_approval: bool,
    pub(super) read_only: bool,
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
    pub(crate) fn new(external: Arc<External>, config: Value, timeout: Duration) -> Self {
        let status = watch::Sender::new(Status::Starting);
        Self {
            external,
            config,
            timeout,
            status,
            offer: Mutex::default(),
            first_attempt: SetOnce::new(),
            has_terminal: Arc::default(),
            quarantine: Quarantine::default(),
            has_lost_guard: AtomicBool::new(false),
            timeouts: Mutex::default(),
            is_stuck: Notify::new(),
        }
    }

    /// Whether any of its processes has said what hooks it has.
    pub(crate) fn has_loaded(&self) -> bool {
        self.offer.lock().protocol != 0
    }

    pub(crate) fn note_answer(&self, hook: &str) {
        self.timeouts.lock().remove(hook);
    }

    pub(crate) fn note_timeout(&self, hook: &Arc<str>) {
        let mut timeouts = self.timeouts.lock();
        let count = timeouts.entry(hook.clone()).or_default();
        *count += 1;
        if *count >= MAX_TIMEOUTS {
            self.is_stuck.notify_waiters();
        }
    }

    /// Resolves once a call would not have to wait for its process.
    pub(crate) async fn started(&self) {
        let _ = tokio::time::timeout(self.timeout, self.connection()).await;
    }

    async fn connection(&self) -> HookResult<Arc<Connection>> {
        let status = self
            .status
            .subscribe()
            .wait_for(|status| !matches!(status, Status::Starting))
            .await?
            .clone();
        match status {
            Status::Up(connection) => Ok(connection),
            Status::Down(cause) => Err(format!(
                "it is not running: {}",
                cause.lines().next().unwrap_or_default()
            )
            .into()),
            Status::Starting => Err("it is starting".into()),
        }
    }

    pub(super) async fn call(&self, target: &Target, mut params: Value) -> HookResult<Value> {
        let connection = self.connection().await?;
        let method = match target {
            Target::Command => "command",
            Target::Tool => "tool",
            Target::Cli => "cli",
            Target::Hook { name, nth } => {
                let offer = self.offer.lock();
                let mut handlers = offer
                    .hooks
                    .iter()
                    .enumerate()
                    .filter(|(_, offered)| *offered == name);
                let Some((handler, _)) = handlers.nth(*nth) else {
                    return Ok(Value::Null);
                };
                params["handler"] = handler.into();
                "hook"
            }
        };
        Ok(connection.request(method, params).await?)
    }

    /// Why it is down, if it is now.
    pub(crate) fn fault(&self) -> Option<String> {
        if let Status::Down(cause) = &*self.status.borrow() {
            Some(cause.clone())
        } else {
            None
        }
    }

    pub(crate) async fn first_attempt(&self) -> Option<String> {
        self.first_attempt.wait().await.clone()
    }
}

impl Registry {
    /// The subcommands that plugins add to the command line.
    pub fn cli_commands(&self) -> Vec<String> {
        let links = self.all_plugins().filter_map(|plugin| plugin.link.as_ref());
        links
            .flat_map(|link| link.offer.lock().cli_commands.clone())
            .map(|command| command.name)
            .collect()
    }

    /// Runs one of them with this process's terminal, and gives its exit code.
    pub async fn run_cli(&self, name: &str, args: &[String]) -> Result<u8, BoxError> {
        let offers = |link: &&Arc<Link>| {
            link.offer
                .lock()
                .cli_commands
                .iter()
                .any(|command| command.name == name)
        };
        let link = self
            .all_plugins()
            .filter_map(|plugin| plugin.link.as_ref())
            .find(offers)
            .ok_or("no plugin has it")?;
        link.has_terminal.store(true, Ordering::Relaxed);
        let code = link
            .call(&Target::Cli, json!({ "name": name, "args": args }))
            .await;
        Ok(code
            .map_err(|error| self.secrets.redact(&error.to_string()).into_owned())?
            .as_i64()
            .map_or(0, |code| code.try_into().unwrap_or(1)))
    }
}
