//! `lanegate schedules`: the config's schedules, people's reminders, and plugins' timers.

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::RunKind;
use lanegate_schedules::{Schedule, local_time};
use lanegate_server::views;
use lanegate_store::{Store, StoredSchedule};
use lanegate_util::{Millis, did_you_mean, excerpt};
use serde_json::Value;

use crate::report::{Report, time};

const MAX_LISTED: u32 = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as a JSON array
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the schedules and the oldest reminders, with their next and last runs (the default)
    List,
    /// Run one now, even if it is paused. Its other runs stay as they are
    Run(Named),
    /// Stop its runs until `resume`
    Pause(Named),
    /// End a pause
    Resume(Named),
    /// Delete a reminder
    Remove(Named),
}

#[derive(clap::Args)]
struct Named {
    /// A schedule's name, or a reminder's id
    name: String,
}

/// The schedules in the store, and those that are only in the config so far.
struct Schedules<'a> {
    store: &'a Store,
    home: &'a Path,
    configured: BTreeMap<String, Schedule>,
}

pub(crate) fn schedules(extensions: Extensions, home: &Path, args: Args) -> Result<Report> {
    // A broken config must not keep anyone from pausing a schedule.
    let configured = assemble(extensions, home).map(|assembly| assembly.settings.schedules);
    crate::on_store(home, async |store| {
        let schedules = Schedules {
            store,
            home,
            configured: configured.unwrap_or_default(),
        };
        match args.action.unwrap_or(Action::List) {
            Action::List => schedules.list(args.json).await,
            Action::Run(Named { name }) => schedules.run(name).await,
            Action::Pause(Named { name }) => schedules.pause(name).await,
            Action::Resume(Named { name }) => schedules.resume(name).await,
            Action::Remove(Named { name }) => schedules.remove(name).await,
        }
    })
}

impl Schedules<'_> {
    async fn list(&self, as_json: bool) -> Result<Report> {
        let mut all = self.store.schedules(MAX_LISTED).await?;
        let is_cut = all.len() == MAX_LISTED as usize;
        for (name, schedule) in &self.configured {
            if all.iter().all(|stored| stored.id != *name) {
                all.push(StoredSchedule::unstarted(name.clone(), schedule.clone()));
            }
        }
        if as_json {
            return Ok(Report::json(
                all.iter().map(views::schedule).collect::<Value>(),
            ));
        }
        let mut report = Report::default();
        report.listing(
            [
                "NAME", "WHEN", "TO", "STATE", "NEXT RUN", "LAST RUN", "RUNS", "MISSED", "TEXT",
            ],
            all.iter().map(row),
            "There are no schedules or reminders.",
        );
        if is_cut {
            report.push(format!("Only the first {MAX_LISTED} are shown."));
        }
        for timers in self.store.plugin_timers().await? {
            report.push(format!(
                "Timers of the plugin {} in the profile {}: {}, of which {} are firing or have \
                 failed. The next is due at {}.",
                timers.plugin,
                timers.profile,
                timers.count,
                timers.unfinished,
                time(timers.next_at),
            ));
        }
        Ok(report)
    }

    async fn run(&self, name: String) -> Result<Report> {
        if let Some((id, _)) = self.find(&name).await?.last_run
            && self.store.is_run_going(id).await?
        {
            return refuse(format!(
                "the last run of {name} has not ended; see `lanegate why {id}`"
            ));
        }
        self.store.request_run(name.clone()).await?;
        Ok(Report::line(
            if crate::is_gateway_running(self.store, self.home).await? {
                format!("{name} runs now. `lanegate schedules` shows how it ends.")
            } else {
                format!("{name} runs when `lanegate run` starts.")
            },
        ))
    }

    async fn pause(&self, name: String) -> Result<Report> {
        self.find(&name).await?;
        self.store.pause_schedule(name.clone()).await?;
        Ok(Report::line(format!(
            "Paused. To go on: lanegate schedules resume {name}"
        )))
    }

    async fn resume(&self, name: String) -> Result<Report> {
        let zone = self.find(&name).await?.schedule.zone();
        Ok(Report::line(
            match self.store.resume_schedule(name).await? {
                Some(at) if at <= Millis::now() => "It is overdue, so it runs now.".to_owned(),
                Some(at) => format!("Its next run is on {}.", local_time(at, &zone)),
                None => "It has no further run.".to_owned(),
            },
        ))
    }

    async fn remove(&self, name: String) -> Result<Report> {
        if self.find(&name).await?.schedule.kind != RunKind::Reminder {
            return refuse(format!(
                "{name} comes from config.toml, and would be back at the next start. Delete it \
                 there and reload, or use `lanegate schedules pause {name}`"
            ));
        }
        self.store.remove_schedule(name).await?;
        Ok(Report::line("Removed."))
    }

    async fn find(&self, name: &str) -> Result<StoredSchedule> {
        if let Some(found) = self.store.schedule(name.to_owned()).await? {
            return Ok(found);
        }
        if self.configured.contains_key(name) {
            return refuse(format!(
                "{name} is new in config.toml; start or reload the gateway first"
            ));
        }
        let hint = did_you_mean(name, self.configured.keys().map(String::as_str));
        refuse(format!(
            "`lanegate schedules` lists no schedule or reminder `{name}`{hint}"
        ))
    }
}

fn row(stored: &StoredSchedule) -> [String; 9] {
    let schedule = &stored.schedule;
    let local = |at: Millis| local_time(at, &schedule.zone());
    let last_run = stored.last_run.map(|(id, at)| {
        let outcome = stored.last_outcome.as_deref().unwrap_or("pending");
        format!("{} #{id} {outcome}", local(at))
    });
    let mut to = schedule.source().route().to_string();
    if let Some(user) = views::reminder_owner(schedule) {
        to += &format!(", for {user}");
    }
    [
        stored.id.clone(),
        schedule.rule.to_string(),
        to,
        views::schedule_state(stored).to_owned(),
        stored.next_at.map_or("-".to_owned(), local),
        last_run.unwrap_or("-".to_owned()),
        stored.runs.to_string(),
        stored.missed.to_string(),
        excerpt(&schedule.text, 30),
    ]
}
