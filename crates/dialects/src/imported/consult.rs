//! Which handlers a moment concerns, in what order they run, and what they want together.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::group::Group;
use super::invoke::Invocation;
use super::{Installed, transcript};
use crate::dialect::tools::{self, Shown};
use crate::dialect::{Conversation, Effect, Event, Moment, Point, Subject};
use crate::run::Hook;
use crate::{HookFailed, Occasion, Registry};

/// A handler, with the one of its events that is happening.
type Match<'a> = (&'a Arc<Installed>, &'static Event);

struct Consultation<'a> {
    registry: &'a Arc<Registry>,
    occasion: &'a Occasion,
    conversation: &'a Arc<Conversation>,
    moment: Arc<Moment>,
    effect: Effect,
    /// The files whose hooks are not to run.
    skipped: &'a [std::path::PathBuf],
}

impl Registry {
    /// Whether any imported hook may run there.
    pub fn imports(&self, profile: &str, point: Point) -> bool {
        let inherited = self
            .inherited_imports(profile, point)
            .map(|(shelf, _)| shelf);
        self.shelves
            .get(profile)
            .into_iter()
            .chain(inherited)
            .any(|shelf| shelf.contents().points.contains(&point))
    }

    /// Whether one may run there that is waited for, and has a say.
    pub fn imports_decider(&self, profile: &str, point: Point) -> bool {
        let decides = |it: &Arc<Installed>| {
            let is_awaited = it.takes_part() && !it.handler.is_in_background();
            is_awaited
                && it
                    .handler
                    .events
                    .iter()
                    .any(|event| !event.is_observer && event.points.contains(&point))
        };
        self.shelves
            .get(profile)
            .is_some_and(|shelf| shelf.contents().handlers.iter().any(decides))
    }

    /// Takes up changes to the profile's hook files, and to what is trusted.
    pub async fn refresh_imports(&self, profile: &str) {
        let inherited = self
            .inherited_imports(profile, Point::BeforeTool)
            .map(|(shelf, _)| shelf);
        for shelf in self.shelves.get(profile).into_iter().chain(inherited) {
            let shelf = Arc::clone(shelf);
            let refresh = move || {
                let errors = shelf.refresh()?;
                errors
                    .iter()
                    .for_each(|error| tracing::warn!("its hooks stay as they were: {error}"));
                shelf.log_lacks();
                Some(())
            };
            drop(tokio::task::spawn_blocking(refresh).await);
        }
    }

    /// Dialects take turns, in the order of `hooks.import`, until one blocks.
    pub async fn consult(
        self: &Arc<Self>,
        occasion: &Occasion,
        conversation: &Arc<Conversation>,
        moment: Moment,
    ) -> Effect {
        let own = self.shelves.get(&*occasion.profile);
        let inherited = self.inherited_imports(&occasion.profile, moment.point);
        if own.is_none() && inherited.is_none() {
            return Effect::default();
        }
        let mut consultation = Consultation {
            registry: self,
            occasion,
            conversation,
            moment: Arc::new(moment),
            effect: Effect::default(),
            skipped: &[],
        };
        if let Some(shelf) = own {
            consultation.run_groups(&shelf.contents().groups).await;
        }
        if let Some((shelf, skipped)) = inherited {
            // A profile inherits what forbids, and not what waives an approval.
            let is_allowed = consultation.effect.allows;
            consultation.skipped = skipped;
            consultation.run_groups(&shelf.contents().groups).await;
            consultation.effect.allows = is_allowed;
        }
        consultation.effect
    }
}

impl Consultation<'_> {
    async fn run_groups(&mut self, groups: &[Group]) {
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
        let shown = tool.as_ref().filter(|_| !self.occasion.is_canary);
        let handlers = shown.map_or_else(
            || group.handlers.clone(),
            |it| group.candidates(self.moment.point, &it.names),
        );
        let (detached, awaited): (Vec<Match>, Vec<Match>) = self
            .matching(&handlers, tool.as_ref())
            .into_iter()
            .partition(|(it, event)| event.is_observer || it.handler.is_in_background());
        // A canary's call is made up, so nothing that only keeps a record must hear of it.
        for found in detached.into_iter().filter(|_| !self.occasion.is_canary) {
            let (running, key) = (
                self.running(found, tool.as_ref()).await,
                &self.conversation.session_key,
            );
            self.registry
                .in_background(&found.0.plugin, self.occasion, key, async {
                    drop(running.await)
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
            if is_decided && !self.occasion.is_canary {
                return;
            }
            let (mut all, mut effect) = (FuturesUnordered::new(), Effect::default());
            for found in batch {
                all.push(self.running(*found, tool.as_ref()).await);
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
        let call = &mut Arc::make_mut(&mut self.moment).tool.as_mut()?.call;
        match shown.rewritten(installed.handler.dialect, call, wanted) {
            Ok(args) if args == call.args => return None,
            Ok(args) => (call.args, self.effect.args) = (args.clone(), Some(args)),
            Err(refusal) => self.effect.add(Effect::blocking(refusal)),
        }
        self.views(installed).pop()?
    }

    fn matching<'a>(&self, handlers: &'a [Arc<Installed>], tool: Option<&Shown>) -> Vec<Match<'a>> {
        let (moment, mut found) = (&*self.moment, Vec::<Match>::new());
        for installed in handlers
            .iter()
            .filter(|installed| !self.skipped.contains(&installed.site.path))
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
                } else if self.occasion.is_canary {
                    self.occasion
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
            self.registry.clone(),
            self.occasion.clone(),
            installed.clone(),
        );
        let (conversation, moment, tool) = (
            self.conversation.clone(),
            self.moment.clone(),
            tool.cloned().unwrap_or_default(),
        );
        let mut transcript = String::new();
        if !installed.handler.dialect.only_observes && installed.granted.is_ok() {
            let context = registry.context(&installed.plugin, &occasion, "");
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
            let hook = Hook::new(&installed.plugin, event.name.into(), call, 0);
            let invocation = Invocation {
                installed: installed.clone(),
                event,
                conversation,
                moment,
                tool,
                transcript,
            };
            match registry
                .run::<_, Effect>(&hook, &occasion, invocation, installed.handler.timeout)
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
                            step.end_with(verdict, registry.secrets.redact(words))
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
