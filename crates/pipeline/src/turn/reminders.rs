//! Creates, lists and removes reminders, for the `cronjob` tool. Errors are written for the model.

use humantime::format_duration;
use jiff::tz::TimeZone;
use lanegate_core::host::ReminderAction;
use lanegate_core::{ChatType, RunKind, SessionSource, StoredSource};
use lanegate_schedules::{Rule, Schedule, local_time};
use lanegate_store::{StoreError, StoredSchedule};
use lanegate_util::{Millis, excerpt};
use serde_json::{Value, json};

use super::Host;
use crate::Services;

const MAX_PROMPT_CHARS: usize = 4000;
const MAX_LISTED: u32 = 200;
const LISTED_PROMPT_CHARS: usize = 300;

/// The person whose turn it is.
struct Owner<'a> {
    services: &'a Services,
    source: &'a SessionSource,
    user_id: &'a str,
}

pub(super) async fn manage(host: &Host, action: ReminderAction) -> Result<Value, String> {
    let message = &host.job.original;
    let source = message.source();
    // Outsiders may have written an internal message, and a run that set reminders could multiply
    // without end.
    let is_from_person = !message.is_internal() && !source.is_bot();
    let Some(user_id) = source.user_id().filter(|_| is_from_person) else {
        return Err("Only a turn that a person has just started can use reminders.".to_owned());
    };
    let senders = super::people::senders(host).await;
    let is_another = |sender: &SessionSource| sender.user_id() != Some(user_id);
    if senders.map_err(unavailable)?.iter().any(is_another) {
        let reason = "Several people have written in this turn, so it is unclear whose reminders \
                      are meant. Have the person ask again.";
        return Err(reason.to_owned());
    }
    let owner = Owner {
        services: &host.services,
        source,
        user_id,
    };
    match action {
        ReminderAction::Create {
            schedule,
            prompt,
            timezone,
        } => owner.create(&schedule, prompt, timezone).await,
        ReminderAction::List => owner.list().await,
        ReminderAction::Remove { id } => owner.remove(id).await,
    }
}

impl Owner<'_> {
    async fn create(
        &self,
        when: &str,
        prompt: String,
        timezone: Option<String>,
    ) -> Result<Value, String> {
        let settings = &self.services.settings;
        let limits = settings.reminders;
        if prompt.chars().count() > MAX_PROMPT_CHARS {
            return Err(format!("The prompt is over {MAX_PROMPT_CHARS} characters."));
        }
        let zone = match timezone {
            Some(name) => TimeZone::get(&name).map_err(|_| {
                let name = excerpt(&name, 60);
                format!("`{name}` is not the name of a time zone, such as Asia/Tokyo.")
            })?,
            None => settings.timezone.clone(),
        };
        let now = Millis::now();
        let rule = Rule::parse(when, now, &zone).map_err(|error| format!("Not set: {error}."))?;
        if rule
            .shortest_gap(now)
            .is_some_and(|gap| gap < limits.min_interval)
        {
            let least = format_duration(limits.min_interval);
            return Err(format!(
                "Not set: a reminder may repeat at most every {least}."
            ));
        }

        let reminder = Schedule {
            rule,
            timezone: zone.iana_name().map(str::to_owned),
            source: StoredSource(self.source.clone()),
            kind: RunKind::Reminder,
            text: prompt,
            skips_missed: false,
        };
        let id = format!("r.{:012x}", rand::random::<u64>() >> 16);
        let result = json!({
            "success": true,
            "job_id": id,
            "schedule": reminder.rule.to_string(),
            "next_run_at": reminder.first_run(now).map(|at| local_time(at, &zone)),
        });
        let store = &self.services.store;
        let is_added = store.add_reminder(id, reminder, limits.per_user).await;
        if !is_added.map_err(unavailable)? {
            return Err(format!(
                "Not set: a person may have {} reminders. One must be removed first.",
                limits.per_user
            ));
        }
        Ok(result)
    }

    async fn list(&self) -> Result<Value, String> {
        let account = self.source.account().clone();
        let user_id = self.user_id.to_owned();
        let store = &self.services.store;
        let found = store.reminders(account, user_id, self.is_admin(), MAX_LISTED);
        let found = found.await.map_err(unavailable)?;
        let jobs: Vec<_> = found.iter().map(|stored| self.describe(stored)).collect();
        Ok(json!({ "success": true, "jobs": jobs }))
    }

    fn describe(&self, stored: &StoredSchedule) -> Value {
        let reminder = &stored.schedule;
        let source = reminder.source();
        let mut job = json!({
            "job_id": stored.id,
            "schedule": reminder.rule.to_string(),
            "next_run_at": stored.next_at.map(|at| local_time(at, &reminder.zone())),
            "paused": stored.paused_by.is_some(),
        });
        // Other people read the answer in a group.
        let is_shown =
            self.source.chat_type() == ChatType::Dm || source.chat_id() == self.source.chat_id();
        job["prompt"] = if is_shown {
            excerpt(&reminder.text, LISTED_PROMPT_CHARS).into()
        } else {
            "(Set in another chat. It is shown there, and in a direct message.)".into()
        };
        if is_shown && source.user_id() != Some(self.user_id) {
            job["owner"] = json!({ "id": source.user_id(), "name": source.user_name() });
        }
        job
    }

    async fn remove(&self, id: String) -> Result<Value, String> {
        let store = &self.services.store;
        let found = store.schedule(id.clone()).await.map_err(unavailable)?;
        if !found.is_some_and(|found| self.may_remove(&found.schedule)) {
            return Err("The sender has no reminder with this job_id. Use list.".to_owned());
        }
        store.remove_schedule(id).await.map_err(unavailable)?;
        Ok(json!({ "success": true }))
    }

    fn may_remove(&self, schedule: &Schedule) -> bool {
        let source = schedule.source();
        schedule.kind == RunKind::Reminder
            && source.account() == self.source.account()
            && (source.user_id() == Some(self.user_id) || self.is_admin())
    }

    fn is_admin(&self) -> bool {
        self.services.access().is_admin(self.source)
    }
}

/// The store's own error can name files, so it goes only to the log.
fn unavailable(error: StoreError) -> String {
    tracing::warn!("the cronjob tool has failed: {error}");
    "Reminders are unavailable at the moment, and nothing was changed.".to_owned()
}
