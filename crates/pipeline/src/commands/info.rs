//! The commands that only show information: `/status`, `/usage`, `/whoami` and `/help`.

use lanegate_budgets::{Per, reset_time};
use lanegate_store::{Spent, StoreError};

use super::catalog::listed;
use crate::budgets::purse_of;
use crate::pauses::is_paused_here;
use crate::request::{Authorized, Job};
use crate::{ADMIN_ROLE, Notice, Services};

const MAX_MODELS: u32 = 20;

pub(super) async fn status(services: &Services, job: &Job) -> Result<String, StoreError> {
    let message = &job.original;
    let notices = &services.settings.notices;
    let store = &services.store;
    let standing = store
        .standing(
            message.session_key().clone(),
            services.scope.clone(),
            message.source().clone(),
        )
        .await?;
    let is_paused = standing.scope_paused || is_paused_here(services, message.source()).await?;
    let state = match job.place.waiting() {
        Some(count) => notices.fill(Notice::StatusBusy, &[("count", &count)]),
        None if is_paused => notices.fill(Notice::StatusPaused, &[]),
        None => notices.fill(Notice::StatusIdle, &[]),
    };
    let session = standing.session.as_ref();
    let usage = session.map(|session| session.usage).unwrap_or_default();
    let session_id = session.map_or("-", |session| session.id.as_str());
    let profile = services.settings.profile(&job.hook_context.profile);
    let summary = notices.fill(
        Notice::Status,
        &[
            ("session", &session_id),
            ("agent", &profile.agent.name()),
            ("turns", &session.map_or(0, |session| session.turns)),
            ("tokens", &(usage.input_tokens() + usage.output_tokens())),
            ("state", &state),
        ],
    );
    let mut lines = vec![summary];
    for account in services.post.degraded() {
        lines.push(notices.fill(Notice::StatusDegraded, &[("account", &account)]));
    }
    Ok(lines.join("\n"))
}

pub(super) async fn usage(services: &Services, sender: &Authorized) -> Result<String, StoreError> {
    let job = &sender.request.job;
    let store = &services.store;
    let notices = &services.settings.notices;
    let spent = match store.session(job.original.session_key().clone()).await? {
        Some(session) => {
            store
                .spent(Some(session.id.to_string()), MAX_MODELS)
                .await?
        }
        None => Vec::new(),
    };
    let line = |spent: &Spent| {
        let values: [(&str, &dyn std::fmt::Display); 5] = [
            ("model", &spent.model),
            ("input", &spent.usage.input_tokens()),
            ("cached", &spent.cached.read),
            ("output", &spent.usage.output_tokens()),
            ("calls", &spent.calls),
        ];
        notices.fill(Notice::UsageOfModel, &values)
    };
    let mut lines: Vec<_> = spent.iter().map(line).collect();
    if lines.is_empty() {
        lines.push(notices.fill(Notice::UsageNone, &[]));
    }
    lines.extend(budget_lines(services, sender).await?);
    Ok(lines.join("\n"))
}

/// What the sender has used of each budget. Only admins see the gateway's.
async fn budget_lines(services: &Services, sender: &Authorized) -> Result<Vec<String>, StoreError> {
    let Some(purse) = purse_of(&sender.request.job) else {
        return Ok(Vec::new());
    };
    let shown = purse
        .counters()
        .filter(|(budget, _)| sender.is_admin || budget.per != Per::Gateway);
    let (budgets, counters): (Vec<_>, Vec<_>) = shown.unzip();
    let used = services.store.used(counters.clone()).await?;

    let settings = &services.settings;
    let mut lines = Vec::new();
    for ((budget, counter), used) in budgets.into_iter().zip(counters).zip(used) {
        lines.push(settings.notices.fill(
            Notice::BudgetUsed,
            &[
                ("budget", &counter.budget),
                ("used", &budget.measure.show(used)),
                ("limit", &budget.measure.show(budget.most)),
                ("time", &reset_time(counter.ends_at, &settings.timezone)),
            ],
        ));
    }
    Ok(lines)
}

pub(super) fn whoami(services: &Services, sender: &Authorized) -> String {
    let message = &sender.request.message;
    let notices = &services.settings.notices;
    let role = if sender.is_admin {
        Notice::RoleAdmin
    } else {
        Notice::RoleUser
    };
    let mut roles = services.access().roles(message.source());
    roles.retain(|name| name != ADMIN_ROLE);
    roles.insert(0, notices.text(role).to_owned());
    notices.fill(
        Notice::Whoami,
        &[
            ("user", &message.source().user_id().unwrap_or("-")),
            ("chat", &message.route()),
            ("role", &roles.join(", ")),
            ("profile", &message.source().profile()),
            ("key", message.session_key()),
        ],
    )
}

pub(super) fn help(services: &Services, sender: &Authorized) -> String {
    let mut lines = vec![services.settings.notices.fill(Notice::Help, &[])];
    let source = sender.request.message.source();
    let is_staff_chat = services
        .desk()
        .is_some_and(|desk| desk.is_staff_chat(source));
    for command in listed(services, &sender.request.job.hook_context.profile) {
        let is_of_use = is_staff_chat || !command.is_for_staff;
        if is_of_use && command.is_open_to(services, source, sender.is_admin) {
            lines.push(format!("/{} - {}", command.name, command.description));
        }
    }
    lines.join("\n")
}
