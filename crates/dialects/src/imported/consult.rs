//! Which handlers a moment concerns, in what order they run, and what they want together.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lanegate_hooks::{Consultation, Effect, HookFailed, Moment};

use super::group::Group;
use super::invoke::Invocation;
use super::{Installed, transcript};
use crate::dialect::tools::{self, Shown};
use crate::dialect::{Event, Subject};

/// A handler, with the one of its events that is happening.
type Match<'a> = (&'a Arc<Installed>, &'static Event);

/// One moment on its way through the handlers of a profile's files.
pub(super) struct Round<'a> {
    pub(super) consultation: Consultation<'a>,
    pub(super) moment: &'a mut Arc<Moment>,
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
                self.run_matching(group, tool).await;
                allows_each &= self.effect.allows;
            }
            self.effect.allows = was_allowed || allows_each;
        }
    }

    /// One `None` outside tools.
    fn views(&self, Installed { handler, site, .. }: &Installed) -> Vec<Option<Shown>> {
        let shown = |call| {
            tools::show(handler.dialect, call, &site.project, &site.tool_names)
                .into_iter()
                .map(Some)
                .collect()
        };
        self.moment.call().map_or_else(|| vec![None], shown)
    }

    async fn run_matching(&mut self, group: &Group, mut tool: Option<Shown>) {
        // A canary also tells of the handlers that do not match.
        let shown = tool
            .as_ref()
            .filter(|_| !self.consultation.occasion.is_canary);
        let handlers = shown.map_or_else(
            || group.handlers.clone(),
            |it| group.candidates(self.moment.point, &it.names),
        );
        let (detached, awaited): (Vec<Match>, Vec<Match>) = self
            .matching(&handlers, tool.as_ref())
            .into_iter()
            .partition(|(it, event)| event.is_observer || it.handler.is_in_background());
        // A canary's call is made up, so nothing that only keeps a record must hear of it.
        for found in detached
            .into_iter()
            .filter(|_| !self.consultation.occasion.is_canary)
        {
            let running = self.running(found, tool.as_ref()).await;
            self.consultation.in_background(&found.0.registered, async {
                running.await;
            });
        }

        let is_sequential = |(it, _): &Match| {
            it.handler.definition.sequential && it.handler.dialect.options.contains(&"sequential")
        };
        let is_serial =
            group.handlers[0].handler.dialect.is_serial || awaited.iter().any(is_sequential);
        for batch in awaited.chunks(if is_serial { 1 } else { usize::MAX }) {
            let is_decided = self.effect.halt.is_some()
                || (self.effect.block.is_some() && !self.moment.point.is_stop());
            if is_decided && !self.consultation.occasion.is_canary {
                return;
            }
            let (mut all, mut effect) = (FuturesUnordered::new(), Effect::default());
            for found in batch {
                let running = self.running(*found, tool.as_ref()).await;
                all.push(running);
            }
            // So the rewrite that ends last wins, as it does in the originals.
            while let Some(later) = all.next().await {
                effect.add(later);
            }
            if let Some((wanted, shown)) = effect
                .args
                .take()
                .zip(tool.as_ref())
                .filter(|_| self.moment.point.can_be_refused())
            {
                tool = self.rewrite(batch[0].0, shown, &wanted).or(tool);
            }
            self.effect.add(effect);
        }
    }

    /// Gives the call as later hooks are to see it, if that has changed.
    fn rewrite(
        &mut self,
        installed: &Installed,
        shown: &Shown,
        wanted: &serde_json::Value,
    ) -> Option<Shown> {
        let call = &mut Arc::make_mut(self.moment).tool.as_mut()?.call;
        match shown.rewritten(installed.handler.dialect, call, wanted) {
            Ok(args) if args == call.args => return None,
            Ok(args) => (call.args, self.effect.args) = (args.clone(), Some(args)),
            Err(refusal) => self.effect.add(Effect::blocking(refusal)),
        }
        self.views(installed).pop()?
    }

    fn matching<'a>(&self, handlers: &'a [Arc<Installed>], tool: Option<&Shown>) -> Vec<Match<'a>> {
        let (moment, mut found) = (&**self.moment, Vec::<Match>::new());
        for installed in handlers
            .iter()
            .filter(|installed| !self.consultation.skipped.contains(&installed.site.path))
        {
            let handler = &installed.handler;
            let is_happening = |event: &&&Event| {
                event.points.contains(&moment.point)
                    && installed.takes_part()
                    && (event.when)(moment, tool)
            };
            for event in handler.events.iter().filter(is_happening) {
                let matches = match event.subject {
                    Subject::None => true,
                    Subject::Tool => tool.is_some_and(|tool| {
                        tool.names.iter().any(|name| handler.matcher.matches(name))
                    }),
                    Subject::Command => handler
                        .matcher
                        .matches(moment.command().unwrap_or_default()),
                    Subject::Cause => handler.matcher.matches(handler.dialect.word(moment.cause)),
                    Subject::Constant(word) => handler.matcher.matches(word),
                };
                if matches
                    && handler
                        .condition
                        .as_ref()
                        .zip(tool)
                        .is_none_or(|(rule, tool)| rule.holds(tool, &installed.site.project))
                {
                    found.extend(
                        (!found
                            .iter()
                            .any(|(earlier, _)| stands_for(earlier, installed)))
                        .then_some((installed, *event)),
                    );
                } else if self.consultation.occasion.is_canary {
                    self.consultation
                        .occasion
                        .trace
                        .open(event.name, Some(installed.name()))
                        .end("no match");
                }
            }
        }
        found
    }

    /// The run itself, which needs nothing of this consultation.
    async fn running(
        &self,
        (installed, event): Match<'_>,
        tool: Option<&Shown>,
    ) -> impl Future<Output = Effect> + Send + use<> {
        let (registry, occasion, installed) = (
            self.consultation.registry.clone(),
            self.consultation.occasion.clone(),
            installed.clone(),
        );
        let (conversation, moment, tool) = (
            self.consultation.conversation.clone(),
            self.moment.clone(),
            tool.cloned().unwrap_or_default(),
        );
        let mut transcript = String::new();
        if !installed.handler.dialect.only_observes && installed.granted.is_ok() {
            let context = self.consultation.context(&installed.registered);
            match transcript::write(&installed.site.home, &conversation, &moment.said, &context)
                .await
            {
                Ok(path) => transcript = path.to_string_lossy().into_owned(),
                Err(error) => tracing::warn!("hooks get no transcript: {error}"),
            }
        }
        async move {
            let is_out_of_rounds =
                moment.point.is_stop() && u64::from(moment.round) >= installed.handler.max_rounds();
            let call =
                Arc::new(|invocation: Invocation, context| Box::pin(invocation.run(context)) as _);
            let invocation = Invocation {
                installed: installed.clone(),
                event,
                conversation,
                moment,
                tool,
                transcript,
            };
            match installed
                .registered
                .run(&registry, &occasion, event.name, call, invocation)
                .await
            {
                Ok((mut effect, mut step)) => {
                    match (effect.block.take_if(|_| is_out_of_rounds), effect.verdict()) {
                        (Some(_), _) => {
                            tracing::warn!(
                                "{} has sent the agent back too often, so the answer stands",
                                installed.name()
                            );
                            step.end_with("overruled", "it has sent the agent back too often");
                        }
                        (None, (verdict, "")) => step.end(verdict),
                        (None, (verdict, words)) => {
                            step.end_with(verdict, registry.secrets().redact(words))
                        }
                    }
                    effect
                }
                Err(HookFailed { denies: true }) => Effect::blocking(format!(
                    "The required check `{}` has failed.",
                    installed.name()
                )),
                Err(_) => Effect::default(),
            }
        }
    }
}

/// Whether a later handler is a duplicate that its dialect drops.
fn stands_for(earlier: &Installed, later: &Installed) -> bool {
    let traits = |it: &Installed| {
        (
            it.granted.is_ok(),
            it.is_fail_closed(),
            it.handler.is_in_background(),
        )
    };
    later.handler.dialect.drops_duplicates
        && earlier.handler.runner == later.handler.runner
        && earlier.handler.option("env") == later.handler.option("env")
        && earlier.site.plugin_root() == later.site.plugin_root()
        && traits(earlier) == traits(later)
}
