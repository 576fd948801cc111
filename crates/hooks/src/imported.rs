//! Other tools' hook files: what the registry asks of them, and how their handlers are run under
//! its deadlines and failure policies.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::Call;
use lanegate_core::{Context, async_trait};

use crate::hook::Hook;
use crate::plugin::LoadedPlugin;
use crate::{
    Conversation, Effect, HookContext, HookFailed, LastReported, Moment, OpenStep, PluginReport,
    Point, Registry, Standing,
};

/// The imported hook files of one profile.
#[async_trait]
pub trait ImportedHooks: Send + Sync {
    fn profile(&self) -> &str;

    /// Whether any handler may run at this point.
    fn has_hooks_at(&self, point: Point) -> bool;

    /// Whether a handler may run at this point whose answer the gateway waits for.
    fn has_decider_at(&self, point: Point) -> bool;

    /// Runs the handlers that match, and adds what they want to `effect`. A rewritten tool call is
    /// also put into `moment`, for later handlers to see.
    async fn consult(
        &self,
        consultation: Consultation<'_>,
        moment: &mut Arc<Moment>,
        effect: &mut Effect,
    );

    /// Reads any changes to the files, and to the list of trusted hooks. This blocks.
    fn refresh(&self);

    /// Logs each handler that will not run, with the reason.
    fn log_inactive(&self);

    /// Returns a report for each file. `other_tools` are the names of plugins' tools.
    fn reports(&self, other_tools: &[String]) -> Vec<PluginReport>;

    /// Returns the state of each active handler, without reading any file.
    fn standings(&self) -> Vec<Standing>;
}

/// What imported hooks need from the registry while they handle one moment.
#[derive(Clone, Copy)]
pub struct Consultation<'a> {
    pub registry: &'a Arc<Registry>,
    pub hook_context: &'a HookContext,
    pub conversation: &'a Arc<Conversation>,
    /// The files whose hooks are not to run.
    pub skipped: &'a [PathBuf],
}

impl Consultation<'_> {
    /// A context through which the handler reaches the gateway while it is not running.
    pub fn context(&self, handler: &ImportedHandler) -> Context {
        self.registry.context(&handler.0, self.hook_context, "")
    }

    /// Does `work` without waiting for it, after the handler's earlier work for this session.
    pub fn in_background(
        &self,
        handler: &ImportedHandler,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let key = &self.conversation.session_key;
        self.registry
            .in_background(&handler.0, self.hook_context, key, work);
    }
}

/// One handler of an imported file, with its deadline and its failure policy.
pub struct ImportedHandler(Arc<LoadedPlugin>);

impl ImportedHandler {
    /// Handlers that share `last_reported` also share the limit on how often the owner is notified
    /// of their faults.
    pub fn new(
        name: &str,
        profile: &Arc<str>,
        timeout: Duration,
        fail_closed: bool,
        last_reported: &LastReported,
    ) -> Self {
        let plugin = LoadedPlugin::imported(name, profile, timeout, fail_closed, last_reported);
        Self(Arc::new(plugin))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn is_fail_closed(&self) -> bool {
        self.0.fail_closed
    }

    /// Runs `call` as the hook `event`.
    ///
    /// A fault is traced, logged and reported here. On success, the caller ends the step with the
    /// verdict.
    pub async fn run<I: Clone + Send + 'static>(
        &self,
        registry: &Registry,
        hook_context: &HookContext,
        event: &str,
        call: Call<I, Effect>,
        input: I,
    ) -> Result<(Effect, OpenStep), HookFailed> {
        let hook = Hook::new(&self.0, event.into(), call, 0);
        registry
            .run(&hook, hook_context, input, self.0.timeout)
            .await
    }
}
