//! Connects a profile's hook files to the hook registry.

use std::sync::Arc;

use lanegate_core::async_trait;
use lanegate_hooks::{Consultation, Effect, ImportedHooks, Moment, PluginReport, Point, Standing};

use super::consult::Round;
use super::{HookFiles, State, Trust};

#[async_trait]
impl ImportedHooks for HookFiles {
    fn profile(&self) -> &str {
        &self.profile
    }

    fn has_hooks_at(&self, point: Point) -> bool {
        self.contents().points.contains(&point)
    }

    fn has_decider_at(&self, point: Point) -> bool {
        self.contents()
            .handlers
            .iter()
            .filter(|installed| installed.takes_part() && !installed.handler.is_in_background())
            .flat_map(|installed| &installed.handler.events)
            .any(|event| !event.is_observer && event.points.contains(&point))
    }

    /// Dialects take turns, in the order of `hooks.import`, until one blocks.
    async fn consult(
        &self,
        consultation: Consultation<'_>,
        moment: &mut Arc<Moment>,
        effect: &mut Effect,
    ) {
        let mut round = Round {
            consultation,
            moment,
            effect,
        };
        round.run_groups(&self.contents().groups).await;
    }

    fn refresh(&self) {
        let Some(errors) = self.read_changes() else {
            return;
        };
        for error in errors {
            tracing::warn!("keeping the hooks that were loaded before: {error}");
        }
        self.log_inactive();
    }

    fn log_inactive(&self) {
        for installed in &self.contents().handlers {
            let reason = match (&installed.handler.state, installed.trust()) {
                (State::Off(_), _) | (State::Active, Trust::Given) => continue,
                (State::Unsupported(reason) | State::Ignored(reason), _) => reason.clone(),
                (State::Active, untrusted) => untrusted.to_string(),
            };
            let consequence = if installed.is_fail_closed() {
                "denies what it guards"
            } else {
                "does not run"
            };
            tracing::warn!(
                "the {} hook {} {consequence}: {reason}",
                installed.handler.event(),
                installed.name()
            );
        }
    }

    fn reports(&self, other_tools: &[String]) -> Vec<PluginReport> {
        self.diagnose(other_tools)
    }

    fn standings(&self) -> Vec<Standing> {
        let mut standings = Vec::new();
        for installed in &self.contents().handlers {
            if installed.handler.state != State::Active {
                continue;
            }
            let events = &installed.handler.events;
            standings.push(Standing {
                name: installed.name().to_owned(),
                profile: self.profile.to_string(),
                kind: "imported hook",
                hooks: events.iter().map(|event| event.name.to_owned()).collect(),
                fault: installed.granted.as_ref().err().map(ToString::to_string),
            });
        }
        standings
    }
}
