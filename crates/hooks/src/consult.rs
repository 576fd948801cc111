//! Running a profile's imported hooks for a [`Moment`], and then the ones that it inherits.

use std::sync::Arc;

use crate::{
    Consultation, Conversation, Effect, HookContext, ImportedHooks, Moment, Point, Registry,
};

impl Registry {
    /// Whether the profile has or inherits an imported hook for this point.
    pub fn imports(&self, profile: &str, point: Point) -> bool {
        self.imports_for(profile, point)
            .any(|files| files.has_hooks_at(point))
    }

    /// Whether the profile has an imported hook for this point whose answer the gateway waits for.
    pub fn imports_decider(&self, profile: &str, point: Point) -> bool {
        self.imported
            .get(profile)
            .is_some_and(|files| files.has_decider_at(point))
    }

    /// Reads any changes to the profile's hook files, and to the list of trusted hooks.
    pub async fn refresh_imports(&self, profile: &str) {
        for files in self.imports_for(profile, Point::BeforeTool) {
            let files = Arc::clone(files);
            let _ = tokio::task::spawn_blocking(move || files.refresh()).await;
        }
    }

    /// Runs the imported hooks that match this moment, and returns what they want done.
    pub async fn consult(
        self: &Arc<Self>,
        hook_context: &HookContext,
        conversation: &Arc<Conversation>,
        moment: Moment,
    ) -> Effect {
        let own = self.imported.get(&*hook_context.profile);
        let inherited = self.inherited_imports(&hook_context.profile, moment.point);
        let mut effect = Effect::default();
        if own.is_none() && inherited.is_none() {
            return effect;
        }
        let mut moment = Arc::new(moment);
        let mut consultation = Consultation {
            registry: self,
            hook_context,
            conversation,
            skipped: &[],
        };
        if let Some(files) = own {
            files.consult(consultation, &mut moment, &mut effect).await;
        }
        if let Some((files, skipped)) = inherited {
            // An inherited hook can forbid a call, but it cannot waive an approval.
            let is_allowed = effect.allows;
            consultation.skipped = skipped;
            files.consult(consultation, &mut moment, &mut effect).await;
            effect.allows = is_allowed;
        }
        effect
    }

    /// The profile's own files, and then those that it inherits at `point`.
    fn imports_for(
        &self,
        profile: &str,
        point: Point,
    ) -> impl Iterator<Item = &Arc<dyn ImportedHooks>> {
        let own = self.imported.get(profile);
        let inherited = self
            .inherited_imports(profile, point)
            .map(|(files, _)| files);
        own.into_iter().chain(inherited)
    }
}
