//! What the home chats are told about problems.

use lanegate_core::{Reply, SendKind};
use lanegate_hooks::HookContext;
use lanegate_metrics::{ProblemKind, Symptom};
use lanegate_pipeline::{Notice, Outgoing, Services};
use lanegate_store::{ProblemId, Send};

/// Turns a notice into outbox rows.
pub(crate) struct Notices<'a> {
    pub(super) services: &'a Services,
    pub(super) hook_context: HookContext,
}

impl<'a> Notices<'a> {
    /// For notices that belong to no message. The store knows them by that, and never takes their
    /// own failure for a problem.
    pub(crate) fn from_gateway(services: &'a Services) -> Self {
        Self {
            services,
            hook_context: HookContext::without_message(&services.settings.default_profile.name),
        }
    }

    /// Runs the send hooks, and returns a send for each home chat.
    pub(crate) async fn prepare(&self, words: Reply) -> Vec<Send> {
        let outbox = self.services.outbox();
        let mut sends = Vec::new();
        for home in self.services.settings.homes() {
            let outgoing = Outgoing::new(SendKind::Notice, words.clone());
            sends.extend(
                outbox
                    .prepare(&self.hook_context, home, vec![outgoing])
                    .await,
            );
        }
        sends
    }
}

pub(crate) fn wake_homes(services: &Services) {
    for home in services.settings.homes() {
        services.post.wake(home);
    }
}

pub(super) fn of_beginning(services: &Services, symptom: &Symptom) -> Option<Reply> {
    let notices = &services.settings.notices;
    let notice = match symptom.kind {
        ProblemKind::BadKey => Notice::HomeBadKey,
        ProblemKind::NoCredit => Notice::HomeNoCredit,
        ProblemKind::ModelDown => Notice::HomeModelDown,
        ProblemKind::TurnsFailing => Notice::HomeTurnsFailing,
        ProblemKind::SendsFailing => Notice::HomeSendsFailing,
        ProblemKind::ModelGone => {
            let (provider, model) = symptom.model.as_ref()?;
            let notice = Notice::HomeModelGone;
            return Some(notices.say(notice, &[("provider", provider), ("model", model)]));
        }
        ProblemKind::PluginFailing => {
            let words = of_failed_hook(services, &symptom.subject, &symptom.part, &symptom.reason);
            return Some(words);
        }
    };
    let name = placeholder(symptom.kind);
    Some(notices.say(
        notice,
        &[(name, &symptom.subject), ("reason", &symptom.reason)],
    ))
}

pub(super) fn of_failed_hook(services: &Services, plugin: &str, hook: &str, fault: &str) -> Reply {
    services.settings.notices.say(
        Notice::HomeHookFailed,
        &[("hook", &hook), ("plugin", &plugin), ("fault", &fault)],
    )
}

pub(super) fn of_recovery(services: &Services, kind: ProblemKind, subject: &str) -> Reply {
    let notice = match kind {
        ProblemKind::BadKey
        | ProblemKind::NoCredit
        | ProblemKind::ModelGone
        | ProblemKind::ModelDown => Notice::HomeModelBack,
        ProblemKind::TurnsFailing => Notice::HomeTurnsBack,
        ProblemKind::SendsFailing => Notice::HomeSendsBack,
        ProblemKind::PluginFailing => Notice::HomePluginBack,
    };
    let notices = &services.settings.notices;
    notices.say(notice, &[(placeholder(kind), &subject)])
}

pub(super) fn is_about_model(id: &ProblemId) -> bool {
    id.kind.parse().map(placeholder) == Ok("model")
}

/// Whether two problems are of different kinds, but about the same model.
pub(super) fn share_recovery(one: &ProblemId, other: &ProblemId) -> bool {
    one.kind != other.kind
        && one.subject == other.subject
        && is_about_model(one)
        && is_about_model(other)
}

/// The name of a problem's subject in its notices.
fn placeholder(kind: ProblemKind) -> &'static str {
    match kind {
        ProblemKind::BadKey
        | ProblemKind::NoCredit
        | ProblemKind::ModelGone
        | ProblemKind::ModelDown => "model",
        ProblemKind::TurnsFailing => "profile",
        ProblemKind::SendsFailing => "account",
        ProblemKind::PluginFailing => "plugin",
    }
}
