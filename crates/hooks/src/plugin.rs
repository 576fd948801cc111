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
const REPORT_GAP: Duration = Duration::from_secs(600);

/// Where a plugin runs.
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
    pub fail_closed: bool,
    /// Whether even its tool guards and send hooks let things pass when they fail.
    pub fails_open: bool,
    pub config: Value,
}

impl PluginSpec {
    /// Two specs with one mark run the same code in the same way. `None` if it has nothing that a
    /// reload could keep. This blocks.
    fn mark(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        (
            self.code.name(),
            self.timeout,
            self.fail_closed,
            self.fails_open,
            &self.config,
        )
            .hash(&mut hasher);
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

/// When the owner last heard of a fault.
#[derive(Clone, Default)]
pub struct LastReported(Arc<Mutex<Option<Instant>>>);

pub(crate) struct Loaded {
    pub(crate) name: Arc<str>,
    pub(crate) profile: Arc<str>,
    pub(crate) timeout: Duration,
    pub(crate) fail_closed: bool,
    pub(crate) fails_open: bool,
    pub(crate) config: Value,
    /// Set for an external plugin, whose hooks are replaced each time that its process loads it.
    pub(crate) process: Option<Arc<dyn PluginProcess>>,
    pub(crate) quarantine: Quarantine,
    pub(crate) command: Option<Arc<dyn CommandHook>>,
    /// It stands for one handler of another tool's file, and has no hooks of its own.
    pub(crate) is_imported: bool,
    /// Set if each run takes a process or a thread.
    pub(crate) slots: Option<Slots>,
    hooks: RwLock<Arc<Registered>>,
    /// Cancelled once there is no more point in waiting to learn its hooks.
    pub(crate) known: CancellationToken,
    /// One permit for each observer event that is waiting or running.
    pub(crate) backlog: Arc<Semaphore>,
    /// The same for strangers' events, which must not crowd out the others.
    pub(crate) strangers_backlog: Arc<Semaphore>,
    /// Its code, config and failure policy, whichever profile it runs for.
    behaviour: u64,
    /// What a reload compares.
    pub(crate) mark: Option<u64>,
    /// Ends its process before the gateway stops.
    pub(crate) retired: CancellationToken,
    last_reported: LastReported,
}

impl Loaded {
    pub(crate) fn new(spec: PluginSpec) -> Result<Self, LoadError> {
        let mark = spec.mark();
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
        let known = CancellationToken::new();
        if is_known {
            known.cancel();
        }
        let (process, command, slots) = match code {
            Code::Compiled(_) => (None, None, None),
            Code::Process(process) => (Some(process), None, Some(Slots::of_threads())),
            Code::Command(command) => (None, Some(command), Some(Slots::of_processes())),
        };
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
            known,
            backlog: Arc::new(Semaphore::new(MAX_WAITING_EVENTS)),
            strangers_backlog: Arc::new(Semaphore::new(MAX_WAITING_STRANGERS)),
            behaviour: behaviour.finish(),
            mark,
            retired: CancellationToken::new(),
            last_reported: LastReported::default(),
        })
    }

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
            known: CancellationToken::new(),
            backlog: Arc::new(Semaphore::new(MAX_WAITING_EVENTS)),
            strangers_backlog: Arc::new(Semaphore::new(MAX_WAITING_STRANGERS)),
            behaviour: 0,
            mark: None,
            retired: CancellationToken::new(),
            last_reported: reported.clone(),
        }
    }

    /// Whether both run the same code in the same way, perhaps for two profiles. Shell hooks are named by their number in each.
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

    pub(crate) fn hooks(&self) -> Arc<Registered> {
        self.hooks.read().clone()
    }

    pub(crate) fn replace_hooks(&self, hooks: Registered) {
        *self.hooks.write() = Arc::new(hooks);
    }

    /// Whether the owner should hear of a fault now, or has heard of one lately.
    pub(crate) fn report_is_due(&self) -> bool {
        let mut last = self.last_reported.0.lock();
        let due = last.is_none_or(|last| last.elapsed() >= REPORT_GAP);
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}

fn register(plugin: &dyn Plugin, profile: &str, config: Value) -> Result<Registered, LoadError> {
    let fault = |cause| LoadError {
        plugin: plugin.name().to_owned(),
        cause,
    };
    catch_unwind(AssertUnwindSafe(|| {
        Hooks::collect_from(plugin, profile, config)
    }))
    .map_err(|panic| fault(format!("it panicked: {}", panic_text(&*panic))))?
    .map_err(|error| fault(error.to_string()))
}
