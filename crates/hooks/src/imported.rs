//! Other tools' hook files: what the registry asks of them, and how their handlers are run under
//! its deadlines and failure policies.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::Call;
use lanegate_core::{Context, async_trait};

use crate::hook::Hook;
use crate::plugin::Loaded;
use crate::{
    Conversation, Effect, HookFailed, LastReported, Moment, Occasion, OpenStep, PluginReport,
    Point, Registry, Standing,
};

/// The imported hook files of one profile.
#[async_trait]
pub trait ImportedHooks: Send + Sync {
    fn profile(&self) -> &str;

    /// Whether any handler may run at this point.
    fn has_hooks_at(&self, point: Point) -> bool;

    /// Whether one may run there that is waited for, and whose answer counts.
    fn has_decider_at(&self, point: Point) -> bool;

    /// Runs the handlers that match, and adds what they want to `effect`. A rewritten tool call is
    /// also put into `moment`, for later handlers to see.
    async fn consult(
        &self,
        consultation: Consultation<'_>,
        moment: &mut Arc<Moment>,
        effect: &mut Effect,
    );

    /// Takes up changes to the files, and to what is trusted. This blocks.
    fn refresh(&self);

    /// Logs each handler that will not run, with the reason.
    fn log_inactive(&self);

    /// One for each file. `other_tools` are the names of plugins' tools.
    fn reports(&self, other_tools: &[String]) -> Vec<PluginReport>;

    /// One for each active handler. This reads no file.
    fn standings(&self) -> Vec<Standing>;
}

/// What one moment is put to imported hooks for.
#[derive(Clone, Copy)]
pub struct Consultation<'a> {
    pub registry: &'a Arc<Registry>,
    pub occasion: &'a Occasion,
    pub conversation: &'a Arc<Conversation>,
    /// The files whose hooks are not to run.
    pub skipped: &'a [PathBuf],
}

impl Consultation<'_> {
    /// The handler's way to the gateway, outside any run of it.
    pub fn context(&self, handler: &ImportedHandler) -> Context {
        self.registry.context(&handler.0, self.occasion, "")
    }

    /// Does `work` without waiting for it, after the handler's earlier work for this session.
    pub fn in_background(
        &self,
        handler: &ImportedHandler,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let key = &self.conversation.session_key;
        self.registry
            .in_background(&handler.0, self.occasion, key, work);
    }
}

/// One handler of an imported file, with its deadline and its failure policy.
pub struct ImportedHandler(Arc<Loaded>);

impl ImportedHandler {
    /// Handlers that share `last_reported` report their faults to the owner as one.
    pub fn new(
        name: &str,
        profile: &Arc<str>,
        timeout: Duration,
        fail_closed: bool,
        last_reported: &LastReported,
    ) -> Self {
        Self(Arc::new(Loaded::imported(
            name,
            profile,
            timeout,
            fail_closed,
            last_reported,
        )))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn is_fail_closed(&self) -> bool {
        self.0.fail_closed
    }

    /// Runs `call` as the hook `event`. A fault is traced, logged and reported here. A verdict is
    /// for the caller to put into the step.
    pub async fn run<I: Clone + Send + 'static>(
        &self,
        registry: &Registry,
        occasion: &Occasion,
        event: &str,
        call: Call<I, Effect>,
        input: I,
    ) -> Result<(Effect, OpenStep), HookFailed> {
        let hook = Hook::new(&self.0, event.into(), call, 0);
        registry.run(&hook, occasion, input, self.0.timeout).await
    }
}
