//! Putting a moment to a profile's imported hooks, and then to those that it inherits.

use std::sync::Arc;

use crate::{Consultation, Conversation, Effect, ImportedHooks, Moment, Occasion, Point, Registry};

impl Registry {
    /// Whether any imported hook may run there.
    pub fn imports(&self, profile: &str, point: Point) -> bool {
        self.imports_for(profile, point)
            .any(|files| files.has_hooks_at(point))
    }

    /// Whether one may run there that is waited for, and has a say.
    pub fn imports_decider(&self, profile: &str, point: Point) -> bool {
        self.imported
            .get(profile)
            .is_some_and(|files| files.has_decider_at(point))
    }

    /// Takes up changes to the profile's hook files, and to what is trusted.
    pub async fn refresh_imports(&self, profile: &str) {
        for files in self.imports_for(profile, Point::BeforeTool) {
            let files = Arc::clone(files);
            let _ = tokio::task::spawn_blocking(move || files.refresh()).await;
        }
    }

    /// What the imported hooks want done at this moment.
    pub async fn consult(
        self: &Arc<Self>,
        occasion: &Occasion,
        conversation: &Arc<Conversation>,
        moment: Moment,
    ) -> Effect {
        let own = self.imported.get(&*occasion.profile);
        let inherited = self.inherited_imports(&occasion.profile, moment.point);
        let mut effect = Effect::default();
        if own.is_none() && inherited.is_none() {
            return effect;
        }
        let mut moment = Arc::new(moment);
        let mut consultation = Consultation {
            registry: self,
            occasion,
            conversation,
            skipped: &[],
        };
        if let Some(files) = own {
            files.consult(consultation, &mut moment, &mut effect).await;
        }
        if let Some((files, skipped)) = inherited {
            // A profile inherits what forbids, and not what waives an approval.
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
