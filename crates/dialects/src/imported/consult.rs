//! Picks the handlers that match a moment, runs them in order, and combines their effects.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lanegate_hooks::{Consultation, Effect, HookContext, HookFailed, Moment, Registry};
use serde_json::Value;

use super::group::Group;
use super::invoke::Invocation;
use super::{Installed, transcript};
use crate::dialect::tools::{self, ToolView};
use crate::dialect::{Event, Subject};

/// A handler, and the event that it matches.
#[derive(Clone, Copy)]
struct Match<'a> {
    installed: &'a Arc<Installed>,
    event: &'static Event,
}

impl Match<'_> {
    fn is_in_background(&self) -> bool {
        self.event.is_observer || self.installed.handler.is_in_background()
    }
}

/// One moment on its way through the handlers of a profile's files.
pub(super) struct Round<'a> {
    pub(super) consultation: Consultation<'a>,
    /// A rewrite changes the tool call in here, so that later handlers see the new arguments.
    pub(super) moment: &'a mut Arc<Moment>,
    /// The combined effect of the handlers so far.
    pub(super) effect: &'a mut Effect,
}

impl Round<'_> {
    pub(super) async fn run_groups(&mut self, groups: &[Group]) {
        for group in groups {
            // A patch is allowed only if each of its files is.
            let was_allowed = self.effect.allows;
            let mut allows_each = true;
            for tool in self.views(&group.handlers[0]) {
                self.effect.allows = false;
                self.run_group(group, tool).await;
                allows_each &= self.effect.allows;
            }
            self.effect.allows = was_allowed || allows_each;
        }
    }

    /// Whether the call is a made-up one, whose only purpose is to test the guards.
    fn is_canary(&self) -> bool {
        self.consultation.hook_context.is_canary
    }

    /// The tool call in the handler's dialect, or a single `None` if the moment has no tool call.
    fn views(&self, installed: &Installed) -> Vec<Option<ToolView>> {
        let Some(call) = self.moment.call() else {
            return vec![None];
        };
        let site = &installed.site;
        let views = tools::views(
            installed.handler.dialect,
            call,
            &site.project,
            &site.tool_names,
        );
        views.into_iter().map(Some).collect()
    }

    async fn run_group(&mut self, group: &Group, mut tool: Option<ToolView>) {
        // A canary also reports the handlers that do not match, so it has to look at all of them.
        let handlers = match &tool {
            Some(tool) if !self.is_canary() => group.candidates(self.moment.point, &tool.names),
            _ => group.handlers.clone(),
        };
        let (background, awaited): (Vec<_>, Vec<_>) = self
            .matching(&handlers, tool.as_ref())
            .into_iter()
            .partition(Match::is_in_background);

        // Background hooks often keep a record, and a made-up call must not end up in it.
        if !self.is_canary() {
            for found in background {
                let run = self.prepare(found, tool.as_ref()).await;
                self.consultation
                    .in_background(&found.installed.registered, async {
                        run.execute().await;
                    });
            }
        }

        let is_serial = group.handlers[0].handler.dialect.is_serial
            || awaited
                .iter()
                .any(|found| found.installed.handler.is_sequential());
        let batch_size = if is_serial { 1 } else { usize::MAX };
        for batch in awaited.chunks(batch_size) {
            if self.is_decided() && !self.is_canary() {
                return;
            }
            let mut effect = self.run_together(batch, tool.as_ref()).await;
            if let Some(wanted) = effect.args.take()
                && let Some(view) = &tool
                && self.moment.point.can_be_refused()
                && let Some(new_view) = self.rewrite(batch[0].installed, view, &wanted)
            {
                tool = Some(new_view);
            }
            self.effect.add(effect);
        }
    }

    /// Whether later handlers can be skipped. At a stop, a block only sends the agent back to
    /// work, so the others still run.
    fn is_decided(&self) -> bool {
        self.effect.halt.is_some() || (self.effect.block.is_some() && !self.moment.point.is_stop())
    }

    /// Runs handlers at the same time, and combines their effects in the order in which they
    /// finish. So the last rewrite to finish wins, as it does in the original tools.
    async fn run_together(&self, batch: &[Match<'_>], tool: Option<&ToolView>) -> Effect {
        let mut running = FuturesUnordered::new();
        for found in batch {
            let run = self.prepare(*found, tool).await;
            running.push(run.execute());
        }
        let mut combined = Effect::default();
        while let Some(effect) = running.next().await {
            combined.add(effect);
        }
        combined
    }

    /// Applies the arguments that a hook wants, or blocks the call if they cannot be translated.
    /// Returns the view for later hooks, or `None` if they can keep the old one.
    fn rewrite(
        &mut self,
        installed: &Installed,
        view: &ToolView,
        wanted: &Value,
    ) -> Option<ToolView> {
        let call = &mut Arc::make_mut(self.moment).tool.as_mut()?.call;
        match view.rewritten(installed.handler.dialect, call, wanted) {
            Ok(args) if args == call.args => return None,
            Ok(args) => {
                call.args = args.clone();
                self.effect.args = Some(args);
            }
            Err(refusal) => self.effect.add(Effect::blocking(refusal)),
        }
        self.views(installed).pop().flatten()
    }

    fn matching<'a>(
        &self,
        handlers: &'a [Arc<Installed>],
        tool: Option<&ToolView>,
    ) -> Vec<Match<'a>> {
        let moment: &Moment = self.moment;
        let mut found: Vec<Match> = Vec::new();
        for installed in handlers {
            if self.consultation.skipped.contains(&installed.site.path) || !installed.takes_part() {
                continue;
            }
            for &event in &installed.handler.events {
                if !event.points.contains(&moment.point) || !(event.when)(moment, tool) {
                    continue;
                }
                if passes_filters(installed, event, moment, tool) {
                    if !found
                        .iter()
                        .any(|earlier| is_duplicate(earlier.installed, installed))
                    {
                        found.push(Match { installed, event });
                    }
                } else if self.is_canary() {
                    let trace = &self.consultation.hook_context.trace;
                    trace
                        .open(event.name, Some(installed.name()))
                        .end("no match");
                }
            }
        }
        found
    }

    async fn prepare(&self, found: Match<'_>, tool: Option<&ToolView>) -> Run {
        let transcript = self.write_transcript(found.installed).await;
        Run {
            registry: self.consultation.registry.clone(),
            hook_context: self.consultation.hook_context.clone(),
            invocation: Invocation {
                installed: found.installed.clone(),
                event: found.event,
                conversation: self.consultation.conversation.clone(),
                moment: self.moment.clone(),
                tool: tool.cloned().unwrap_or_default(),
                transcript,
            },
        }
    }

    /// Updates the transcript file and returns its path. The path is empty if the handler does not
    /// get a transcript.
    async fn write_transcript(&self, installed: &Installed) -> String {
        if installed.handler.dialect.only_observes || installed.granted.is_err() {
            return String::new();
        }
        let context = self.consultation.context(&installed.registered);
        let conversation = self.consultation.conversation;
        match transcript::write(
            &installed.site.home,
            conversation,
            &self.moment.said,
            &context,
        )
        .await
        {
            Ok(path) => path.to_string_lossy().into_owned(),
            Err(error) => {
                tracing::warn!("cannot write the transcript for hooks: {error}");
                String::new()
            }
        }
    }
}

/// A handler that is ready to run. It borrows nothing, so it can go on in the background.
struct Run {
    registry: Arc<Registry>,
    hook_context: HookContext,
    invocation: Invocation,
}

impl Run {
    /// Runs the handler under its deadline and failure policy, and records the result for `why`.
    async fn execute(self) -> Effect {
        let Self {
            registry,
            hook_context,
            invocation,
        } = self;
        let installed = invocation.installed.clone();
        let event = invocation.event.name;
        let is_out_of_rounds = invocation.moment.point.is_stop()
            && u64::from(invocation.moment.round) >= installed.handler.max_rounds();
        let name = installed.name();

        let call =
            Arc::new(|invocation: Invocation, context| Box::pin(invocation.run(context)) as _);
        let result = installed
            .registered
            .run(&registry, &hook_context, event, call, invocation)
            .await;
        let (mut effect, mut step) = match result {
            Ok(finished) => finished,
            Err(HookFailed { denies: true, .. }) => {
                return Effect::blocking(format!("The required check `{name}` has failed."));
            }
            Err(HookFailed { denies: false, .. }) => return Effect::default(),
        };

        if is_out_of_rounds && effect.block.is_some() {
            effect.block = None;
            tracing::warn!("{name} has sent the agent back too often, so the answer is kept");
            step.end_with("overruled", "it has sent the agent back too often");
        } else {
            match effect.verdict() {
                (verdict, "") => step.end(verdict),
                (verdict, reason) => step.end_with(verdict, registry.secrets().redact(reason)),
            }
        }
        effect
    }
}

/// Whether the handler's `matcher` and its `if` both accept the moment.
fn passes_filters(
    installed: &Installed,
    event: &Event,
    moment: &Moment,
    tool: Option<&ToolView>,
) -> bool {
    let handler = &installed.handler;
    let matcher = &handler.matcher;
    let matches = match event.subject {
        Subject::None => true,
        Subject::Tool => {
            tool.is_some_and(|tool| tool.names.iter().any(|name| matcher.matches(name)))
        }
        Subject::Command => matcher.matches(moment.command().unwrap_or_default()),
        Subject::Cause => matcher.matches(handler.dialect.cause_name(moment.cause)),
        Subject::Constant(word) => matcher.matches(word),
    };
    match (&handler.condition, tool) {
        (Some(condition), Some(tool)) => matches && condition.holds(tool, &installed.site.project),
        _ => matches,
    }
}

/// Whether `later` would do the same as `earlier`, in a dialect that runs such handlers only once.
fn is_duplicate(earlier: &Installed, later: &Installed) -> bool {
    later.handler.dialect.drops_duplicates
        && earlier.handler.runner == later.handler.runner
        && earlier.handler.option("env") == later.handler.option("env")
        && earlier.site.plugin_root() == later.site.plugin_root()
        && earlier.granted.is_ok() == later.granted.is_ok()
        && earlier.is_fail_closed() == later.is_fail_closed()
        && earlier.handler.is_in_background() == later.handler.is_in_background()
}
