//! What has failed and worked lately in this process, and which failures the owner should hear of.

use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_core::{ApiCall, Outcome};
use lanegate_util::Millis;
use strum::{Display, EnumString, VariantNames};

/// A shorter outage is not worth a notice.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(10);
/// A turn that fails this soon after a model's failure is put down to that.
const MODEL_TO_BLAME: Duration = Duration::from_secs(10);
const FAILED_TURNS_IN_A_ROW: u32 = 3;
const FAILED_TURNS_OF_ONE_SENDER: u32 = 6;

/// The kinds of problem. Their names are promised to users, in `/healthz` and the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ProblemKind {
    BadKey,
    NoCredit,
    ModelGone,
    ModelDown,
    TurnsFailing,
    SendsFailing,
    PluginFailing,
}

/// The latest failure of one kind, in one part of a subject.
#[derive(Clone, Debug)]
pub struct Symptom {
    pub kind: ProblemKind,
    pub subject: String,
    pub part: String,
    /// It quotes nobody, because a provider's or a plugin's error may hold people's words.
    pub reason: String,
    pub at: Millis,
    /// Whether it is a problem by itself. If not, it only shows that a known one is not over.
    pub is_serious: bool,
    /// The provider and the model, if it is about one.
    pub model: Option<(String, String)>,
}

/// All keys come from the config, so the maps are bounded.
#[derive(Default)]
pub(crate) struct Symptoms {
    /// By profile, and then by subject. Two profiles may use one model with different keys.
    models: BTreeMap<String, BTreeMap<String, Model>>,
    /// By profile.
    turns: BTreeMap<String, Turns>,
}

#[derive(Default)]
struct Model {
    provider: String,
    name: String,
    answered_at: Millis,
    failures: BTreeMap<ProblemKind, Streak>,
}

/// Failures with no success between them.
#[derive(Default)]
struct Streak {
    first_at: Millis,
    last_at: Millis,
    /// It is zero once a success has followed.
    length: u32,
    /// Whether it is more than one failure that a retry may mend.
    is_confirmed: bool,
    reason: String,
}

#[derive(Default)]
struct Turns {
    answered_at: Millis,
    streak: Streak,
    first_sender: String,
}

impl Streak {
    fn add(&mut self, now: Millis) {
        if self.length == 0 {
            self.first_at = now;
            self.is_confirmed = false;
        }
        self.length = self.length.saturating_add(1);
        self.last_at = now;
    }
}

impl Symptoms {
    pub(crate) fn call_ended(&mut self, profile: &str, call: &ApiCall, now: Millis) {
        let models = self.models.entry(profile.to_owned()).or_default();
        let model = models.entry(subject_of(call)).or_insert_with(|| Model {
            provider: call.provider.clone(),
            name: call.model.clone(),
            ..Model::default()
        });
        let Some(failure) = &call.failure else {
            model.answered_at = now;
            for streak in model.failures.values_mut() {
                streak.length = 0;
            }
            return;
        };
        let kind = match failure.reason.as_str() {
            "auth" => ProblemKind::BadKey,
            "billing" => ProblemKind::NoCredit,
            "model_not_found" | "transcriber_not_found" => ProblemKind::ModelGone,
            "server_error" | "timeout" | "rate_limit" => ProblemKind::ModelDown,
            // The cause may lie in this one request.
            _ => return,
        };
        let streak = model.failures.entry(kind).or_default();
        streak.add(now);
        streak.is_confirmed |= streak.length > 1 || !failure.retryable;
        streak.reason = match failure.status {
            Some(status) => format!("{}, HTTP {status}", failure.reason),
            None => failure.reason.clone(),
        };
    }

    pub(crate) fn message_ended(
        &mut self,
        profile: &str,
        sender: &str,
        outcome: Outcome,
        now: Millis,
    ) {
        let is_answered = matches!(outcome, Outcome::Replied | Outcome::Withheld);
        let counts =
            is_answered || (outcome == Outcome::Failed && !self.blames_model(profile, now));
        if !counts {
            return;
        }
        let turns = self.turns.entry(profile.to_owned()).or_default();
        if is_answered {
            turns.answered_at = now;
            turns.streak.length = 0;
            return;
        }
        if turns.streak.length == 0 {
            turns.first_sender = sender.to_owned();
        }
        turns.streak.add(now);
        // As long as only one person's turns fail, the cause may be what that person sends.
        turns.streak.is_confirmed |=
            turns.first_sender != sender || turns.streak.length >= FAILED_TURNS_OF_ONE_SENDER;
    }

    fn blames_model(&self, profile: &str, now: Millis) -> bool {
        let Some(models) = self.models.get(profile) else {
            return false;
        };
        let mut streaks = models.values().flat_map(|model| model.failures.values());
        streaks.any(|streak| streak.length > 0 && now.since(streak.last_at) < MODEL_TO_BLAME)
    }

    pub(crate) fn list(&self, now: Millis) -> Vec<Symptom> {
        let mut symptoms = Vec::new();
        for (profile, models) in &self.models {
            let last_answer = models.values().map(|model| model.answered_at).max();
            for (subject, model) in models {
                for (&kind, streak) in &model.failures {
                    let has_stand_in = last_answer > Some(streak.first_at);
                    let is_outage = streak.length > 0
                        && (streak.is_confirmed || has_stand_in)
                        && now.since(streak.first_at) >= SHORTEST_OUTAGE;
                    symptoms.push(Symptom {
                        kind,
                        subject: subject.clone(),
                        part: profile.clone(),
                        reason: streak.reason.clone(),
                        at: streak.last_at,
                        is_serious: kind != ProblemKind::ModelDown || is_outage,
                        model: Some((model.provider.clone(), model.name.clone())),
                    });
                }
            }
        }
        for (profile, Turns { streak, .. }) in &self.turns {
            symptoms.push(Symptom {
                kind: ProblemKind::TurnsFailing,
                subject: profile.clone(),
                part: String::new(),
                reason: "several turns have failed in a row".to_owned(),
                at: streak.last_at,
                is_serious: streak.is_confirmed && streak.length >= FAILED_TURNS_IN_A_ROW,
                model: None,
            });
        }
        symptoms
    }

    pub(crate) fn model_answered_at(&self, subject: &str, profile: &str) -> Option<Millis> {
        Some(self.models.get(profile)?.get(subject)?.answered_at)
    }

    pub(crate) fn turn_answered_at(&self, profile: &str) -> Option<Millis> {
        Some(self.turns.get(profile)?.answered_at)
    }
}

/// Names a model with its host, because a fallback may be the same model elsewhere. The path is
/// left out, because a proxy may have a secret there.
fn subject_of(call: &ApiCall) -> String {
    match call.base_url.split('/').nth(2) {
        Some(host) => format!("{} at {host}", call.model),
        None => call.model.clone(),
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::ApiFailure;

    use super::*;

    fn call(model: &str, failure: Option<&str>) -> ApiCall {
        let mut call = ApiCall::default();
        call.model = model.to_owned();
        call.base_url = "http://127.0.0.1:1/secret/v1".to_owned();
        call.failure = failure.map(|reason| {
            let mut failure = ApiFailure::default();
            failure.reason = reason.to_owned();
            failure.retryable = true;
            failure
        });
        call
    }

    fn serious(symptoms: &Symptoms, now: i64) -> Vec<String> {
        let mut found = Vec::new();
        for symptom in symptoms.list(Millis(now)) {
            if symptom.is_serious {
                found.push(format!("{} {}", symptom.kind, symptom.subject));
            }
        }
        found
    }

    #[test]
    fn an_outage_counts_once_it_has_lasted_and_a_fallback_does_not_hide_it() {
        let mut symptoms = Symptoms::default();
        symptoms.call_ended("p", &call("main", Some("server_error")), Millis(1000));
        assert!(serious(&symptoms, 60_000).is_empty(), "one failure");
        symptoms.call_ended("p", &call("spare", None), Millis(2000));
        assert!(serious(&symptoms, 3000).is_empty(), "too short");
        assert_eq!(
            serious(&symptoms, 11_000),
            ["model_down main at 127.0.0.1:1"]
        );
        symptoms.call_ended("other", &call("main", None), Millis(12_000));
        assert_eq!(serious(&symptoms, 13_000).len(), 1);
        symptoms.call_ended("p", &call("main", None), Millis(14_000));
        assert!(serious(&symptoms, 15_000).is_empty());
    }

    #[test]
    fn failed_turns_count_if_they_are_several_peoples_and_no_model_is_to_blame() {
        let mut symptoms = Symptoms::default();
        for _ in 0..5 {
            symptoms.call_ended("p", &call("m", Some("format_error")), Millis(1));
            symptoms.message_ended("p", "ann", Outcome::Failed, Millis(1));
        }
        assert!(serious(&symptoms, 2).is_empty());
        symptoms.message_ended("p", "bob", Outcome::Failed, Millis(2));
        assert_eq!(serious(&symptoms, 3), ["turns_failing p"]);

        symptoms.message_ended("p", "ann", Outcome::Replied, Millis(3));
        for _ in 0..FAILED_TURNS_OF_ONE_SENDER {
            symptoms.message_ended("p", "ann", Outcome::Failed, Millis(3));
        }
        assert_eq!(serious(&symptoms, 3), ["turns_failing p"]);

        symptoms.message_ended("p", "ann", Outcome::Replied, Millis(3));
        for sender in ["ann", "bob", "cy"] {
            symptoms.call_ended("p", &call("m", Some("billing")), Millis(4));
            symptoms.message_ended("p", sender, Outcome::Failed, Millis(4));
        }
        assert_eq!(serious(&symptoms, 5), ["no_credit m at 127.0.0.1:1"]);
    }
}
