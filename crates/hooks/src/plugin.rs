//! One plugin in one profile.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::Registered;
use lanegate_core::{Hooks, Plugin};
use lanegate_util::panic_text;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::quarantine::Quarantine;
use crate::slots::Slots;
use crate::{CommandHook, PluginProcess};

pub(crate) const MAX_WAITING_EVENTS: usize = 10_000;
const MAX_WAITING_STRANGERS: usize = 1000;
/// The shortest time between two notices to the owner about one plugin's faults.
const REPORT_INTERVAL: Duration = Duration::from_secs(600);

/// A plugin's code, and how it is run.
pub enum Code {
    Compiled(Arc<dyn Plugin>),
    Process(Arc<dyn PluginProcess>),
    Command(Arc<dyn CommandHook>),
}

impl Code {
    pub fn name(&self) -> &str {
        match self {
            Self::Compiled(plugin) => plugin.name(),
            Self::Process(process) => process.name(),
            Self::Command(command) => command.name(),
        }
    }
}

/// A plugin with its settings in one profile.
pub struct PluginSpec {
    pub code: Code,
    pub profile: String,
    pub timeout: Duration,
    /// Whether a guard that fails denies what it was judging.
    pub fail_closed: bool,
    /// Whether even its tool guards and send hooks let things pass when they fail.
    pub fails_open: bool,
    pub config: Value,
}

impl PluginSpec {
    /// A hash that is equal for two specs that run the same code in the same way. This blocks.
    ///
    /// It is `None` for a command hook, which has nothing that a reload could keep.
    fn fingerprint(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        self.code.name().hash(&mut hasher);
        self.timeout.hash(&mut hasher);
        self.fail_closed.hash(&mut hasher);
        self.fails_open.hash(&mut hasher);
        self.config.hash(&mut hasher);
        match &self.code {
            Code::Command(_) => return None,
            Code::Compiled(_) => {}
            Code::Process(process) => process.fingerprint().hash(&mut hasher),
        }
        Some(hasher.finish())
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("plugin `{plugin}` cannot load: {cause}")]
pub struct LoadError {
    pub plugin: String,
    pub cause: String,
}

impl LoadError {
    pub(crate) fn new(plugin: &str, cause: impl Into<String>) -> Self {
        Self {
            plugin: plugin.to_owned(),
            cause: cause.into(),
        }
    }
}

/// When the owner was last notified of a fault. Clones share the time.
#[derive(Clone, Default)]
pub struct LastReported(Arc<Mutex<Option<Instant>>>);

/// A plugin in one profile, with all that the registry keeps about it while it runs.
pub(crate) struct LoadedPlugin {
    pub(crate) name: Arc<str>,
    pub(crate) profile: Arc<str>,
    pub(crate) timeout: Duration,
    pub(crate) fail_closed: bool,
    pub(crate) fails_open: bool,
    pub(crate) config: Value,
    /// Set for an external plugin, whose hooks are replaced each time that its process loads it.
    pub(crate) process: Option<Arc<dyn PluginProcess>>,
    pub(crate) quarantine: Quarantine,
    /// Set for a shell hook.
    pub(crate) command: Option<Arc<dyn CommandHook>>,
    /// Whether it stands for one handler of another tool's file, and so has no hooks of its own.
    pub(crate) is_imported: bool,
    /// Limits its concurrent calls, if each takes a process or a thread.
    pub(crate) slots: Option<Slots>,
    hooks: RwLock<Arc<Registered>>,
    /// Cancelled once its hooks are known, or once messages should no longer wait for them.
    pub(crate) hooks_known: CancellationToken,
    /// One permit for each observer event that is waiting or running.
    pub(crate) backlog: Arc<Semaphore>,
    /// A separate backlog for strangers' events, so that they cannot crowd out the others.
    pub(crate) strangers_backlog: Arc<Semaphore>,
    /// A hash of its folder, config and failure policy. It does not depend on the profile.
    behaviour: u64,
    /// A reload keeps the plugin running if this has not changed.
    pub(crate) fingerprint: Option<u64>,
    /// Cancelled to end its process while the gateway goes on running.
    pub(crate) retired: CancellationToken,
    last_reported: LastReported,
}

impl LoadedPlugin {
    pub(crate) fn new(spec: PluginSpec) -> Result<Self, LoadError> {
        let fingerprint = spec.fingerprint();
        let PluginSpec {
            code,
            profile,
            timeout,
            fail_closed,
            fails_open,
            config,
        } = spec;
        let name = Arc::from(code.name());
        let (hooks, is_known) = match &code {
            Code::Compiled(plugin) => (register(&**plugin, &profile, config.clone())?, true),
            Code::Process(process) => process.clone().assumed_hooks(),
            Code::Command(command) => (command.clone().hooks(fail_closed), true),
        };
        let hooks_known = CancellationToken::new();
        if is_known {
            hooks_known.cancel();
        }
        let mut process = None;
        let mut command = None;
        let mut slots = None;
        match code {
            Code::Compiled(_) => {}
            Code::Process(plugin_process) => {
                process = Some(plugin_process);
                slots = Some(Slots::of_threads());
            }
            Code::Command(command_hook) => {
                command = Some(command_hook);
                slots = Some(Slots::of_processes());
            }
        }
        let folder = process.as_ref().map(|process| process.folder());
        let mut behaviour = DefaultHasher::new();
        (folder, fail_closed, fails_open, &config).hash(&mut behaviour);
        Ok(Self {
            name,
            profile: profile.into(),
            timeout,
            fail_closed,
            fails_open,
            config,
            slots,
            process,
            quarantine: Quarantine::default(),
            command,
            is_imported: false,
            hooks: RwLock::new(Arc::new(hooks)),
            hooks_known,
            backlog: Arc::new(Semaphore::new(MAX_WAITING_EVENTS)),
            strangers_backlog: Arc::new(Semaphore::new(MAX_WAITING_STRANGERS)),
            behaviour: behaviour.finish(),
            fingerprint,
            retired: CancellationToken::new(),
            last_reported: LastReported::default(),
        })
    }

    /// The entry for one handler of an imported hook file.
    pub(crate) fn imported(
        name: &str,
        profile: &Arc<str>,
        timeout: Duration,
        fail_closed: bool,
        reported: &LastReported,
    ) -> Self {
        Self {
            name: name.into(),
            profile: profile.clone(),
            timeout,
            fail_closed,
            config: Value::Null,
            process: None,
            quarantine: Quarantine::default(),
            command: None,
            is_imported: true,
            fails_open: !fail_closed,
            slots: Some(Slots::of_processes()),
            hooks: RwLock::default(),
            hooks_known: CancellationToken::new(),
            backlog: Arc::new(Semaphore::new(MAX_WAITING_EVENTS)),
            strangers_backlog: Arc::new(Semaphore::new(MAX_WAITING_STRANGERS)),
            behaviour: 0,
            fingerprint: None,
            retired: CancellationToken::new(),
            last_reported: reported.clone(),
        }
    }

    /// Whether both run the same code in the same way, perhaps for two profiles.
    ///
    /// Shell hooks are named by their number in each profile, so equal names in two profiles do not
    /// mean the same hook.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name
            && self.behaviour == other.behaviour
            && (self.command.is_none() || self.profile == other.profile)
    }

    /// Resolves once a call would not have to wait for its process, or when its deadline passes.
    pub(crate) async fn started(&self) {
        if let Some(process) = &self.process {
            let _ = tokio::time::timeout(self.timeout, process.started()).await;
        }
    }

    /// Whether it has said which hooks it has.
    pub(crate) fn has_loaded(&self) -> bool {
        match &self.process {
            Some(process) => process.has_loaded(),
            None => true,
        }
    }

    /// Why its process is down, if it has one and that is down now.
    pub(crate) fn process_fault(&self) -> Option<String> {
        self.process.as_ref()?.fault()
    }

    pub(crate) fn hooks(&self) -> Arc<Registered> {
        self.hooks.read().clone()
    }

    pub(crate) fn replace_hooks(&self, hooks: Registered) {
        *self.hooks.write() = Arc::new(hooks);
    }

    /// Whether the owner should be notified of a fault now. If so, the interval starts again.
    pub(crate) fn report_is_due(&self) -> bool {
        let mut last = self.last_reported.0.lock();
        let due = last.is_none_or(|last| last.elapsed() >= REPORT_INTERVAL);
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}

/// Calls a compiled plugin's `register`. A panic in it becomes an error.
fn register(plugin: &dyn Plugin, profile: &str, config: Value) -> Result<Registered, LoadError> {
    let collect = AssertUnwindSafe(|| Hooks::collect_from(plugin, profile, config));
    let cause = match catch_unwind(collect) {
        Ok(Ok(hooks)) => return Ok(hooks),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => format!("it panicked: {}", panic_text(&*panic)),
    };
    Err(LoadError::new(plugin.name(), cause))
}
