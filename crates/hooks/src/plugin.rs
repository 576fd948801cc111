//! Loading one plugin for one profile.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::Plugin;
use lanegate_core::internal::{self, Registered};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

const MAX_COMMAND_NAME: usize = 32;
const MAX_WAITING_EVENTS: usize = 10_000;
const REPORT_GAP: Duration = Duration::from_secs(600);

/// A plugin with its settings in one profile.
pub struct PluginSpec {
    pub plugin: Arc<dyn Plugin>,
    pub profile: String,
    pub timeout: Duration,
    pub fail_closed: bool,
    pub config: serde_json::Value,
}

#[derive(Debug, thiserror::Error)]
#[error("plugin `{plugin}` cannot load: {cause}")]
pub struct LoadError {
    pub plugin: String,
    pub cause: String,
}

pub(crate) struct Loaded {
    pub(crate) name: Arc<str>,
    pub(crate) profile: Arc<str>,
    pub(crate) timeout: Duration,
    pub(crate) fail_closed: bool,
    pub(crate) hooks: Registered,
    /// One permit for each observer event that is waiting or running.
    pub(crate) backlog: Arc<Semaphore>,
    last_reported: Mutex<Option<Instant>>,
}

impl Loaded {
    /// `owner_of` names whoever has a command already.
    pub(crate) fn new(
        spec: PluginSpec,
        owner_of: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, LoadError> {
        let name = spec.plugin.name();
        let fault = |cause| LoadError { plugin: name.to_owned(), cause };
        let hooks =
            catch_unwind(AssertUnwindSafe(|| internal::register(&*spec.plugin, &spec.profile, spec.config)))
                .map_err(|panic| fault(format!("it panicked: {}", internal::panic_text(&*panic))))?
                .map_err(|error| fault(error.to_string()))?;

        for (position, command) in hooks.commands.iter().enumerate() {
            let command = command.name.as_str();
            let plain = command.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            if !plain || !(1..=MAX_COMMAND_NAME).contains(&command.len()) {
                return Err(fault(format!(
                    "`{command}` is no command name; use up to {MAX_COMMAND_NAME} of a-z, 0-9 and _, with no slash"
                )));
            }
            let repeated = hooks.commands.iter().take(position).any(|earlier| earlier.name == command);
            if let Some(owner) = owner_of(command).or_else(|| repeated.then(|| "this plugin".to_owned())) {
                return Err(fault(format!("/{command} already belongs to {owner}; choose another name")));
            }
        }
        Ok(Self {
            name: name.into(),
            profile: spec.profile.into(),
            timeout: spec.timeout,
            fail_closed: spec.fail_closed,
            hooks,
            backlog: Arc::new(Semaphore::new(MAX_WAITING_EVENTS)),
            last_reported: Mutex::new(None),
        })
    }

    /// Whether the owner should hear of a fault now, or has heard of one lately.
    pub(crate) fn report_is_due(&self) -> bool {
        let mut last = self.last_reported.lock();
        let due = last.is_none_or(|last| last.elapsed() >= REPORT_GAP);
        if due {
            *last = Some(Instant::now());
        }
        due
    }

    pub(crate) fn hook_names(&self) -> Vec<String> {
        let hooks = &self.hooks;
        let counts = [
            ("pre_gateway_dispatch", hooks.pre_gateway_dispatch.len()),
            ("post_gateway_admission", hooks.post_gateway_admission.len()),
            ("pre_gateway_send", hooks.pre_gateway_send.len()),
            ("on_session_finalize", hooks.on_session_finalize.len()),
            ("on_session_start", hooks.on_session_start.len()),
            ("on_session_end", hooks.on_session_end.len()),
            ("on_session_reset", hooks.on_session_reset.len()),
            ("on_unauthorized", hooks.on_unauthorized.len()),
            ("on_startup", hooks.on_startup.len()),
        ];
        let events = counts.into_iter().filter(|(_, count)| *count > 0).map(|(name, _)| name.to_owned());
        events.chain(hooks.commands.iter().map(|command| format!("/{}", command.name))).collect()
    }
}
