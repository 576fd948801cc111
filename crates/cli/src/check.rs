//! `lanegate check`: loads everything that `run` would, but connects to no platform or model.

use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::{Assembly, assemble};
use lanegate_assembly::error::Result;
use lanegate_schedules::{Rule, local_time};
use lanegate_store::{Chat, Store};
use lanegate_util::Millis;
use serde_json::json;

use crate::hooks::Inventory;
use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the faults and warnings as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn check(extensions: Extensions, home: &Path, args: &Args) -> Result<Report> {
    let assembly = match load(extensions, home) {
        Ok(assembly) => assembly,
        Err(fault) if args.json => {
            let object = json!({ "faults": [fault.to_string()], "warnings": [] });
            return Ok(Report::json(object).failing_if(true));
        }
        Err(fault) => return Err(fault),
    };
    if args.json {
        return Ok(Inventory::load(assembly)?.diagnose_in_json());
    }
    let report = summary(&assembly, home);
    Ok(Inventory::load(assembly)?.diagnose(report))
}

fn load(extensions: Extensions, home: &Path) -> Result<Assembly> {
    let mut assembly = assemble(extensions, home)?;
    assembly.storage.verify()?;
    assembly.warnings.extend(unknown_chats(&assembly, home));
    Ok(assembly)
}

/// Warnings of schedules whose chats may be mistyped or incomplete. Only the platform could tell for
/// sure.
fn unknown_chats(assembly: &Assembly, home: &Path) -> Vec<String> {
    let settings = &assembly.settings;
    let mut warnings = Vec::new();
    for (name, schedule) in &settings.schedules {
        let route = schedule.source().route();
        let id = route.chat_id();
        let policy = settings.policy(route.account());
        let lists = [
            &policy.allow_users,
            &policy.admins,
            &policy.allow_chats,
            &policy.only_chats,
        ];
        let is_known = lists.iter().any(|list| list.names(id))
            || policy
                .home
                .as_ref()
                .is_some_and(|home| home.chat_id() == id)
            || Store::knows_chat(home, &Chat::from(&route)).unwrap_or(false);
        if !is_known {
            warnings.push(format!(
                "the schedule {name} sends to {route}, which no list of the config names, and \
                 which has had no recent message. Try it with `lanegate schedules run {name}`"
            ));
        }
        let mut routes = settings.routes.iter();
        if schedule.source().scope_id().is_none()
            && routes
                .any(|rule| rule.platform == *route.account().platform() && rule.guild_id.is_some())
        {
            warnings.push(format!(
                "the schedule {name} has no guild_id, so its runs miss a route by server while its \
                 chat has no open conversation. Add one, unless the chat is a direct message"
            ));
        }
    }
    warnings
}

fn summary(assembly: &Assembly, home: &Path) -> Report {
    let mut report = Report::line(format!("Config from {}", assembly.origin));
    if !home.is_dir() {
        report.push(format!(
            "Home {} does not exist yet; the first run creates it",
            home.display()
        ));
    }
    report.push(format!("Store: {}", assembly.storage));
    let accounts: Vec<_> = assembly
        .adapters
        .iter()
        .map(|adapter| adapter.account().to_string())
        .collect();
    if accounts.is_empty() {
        report.push("Platforms: only the console");
    } else {
        report.push(format!("Platforms: {}", accounts.join(", ")));
    }
    for profile in assembly.settings.all_profiles() {
        let name = &*profile.name;
        let agent = profile.agent.name();
        let powers = assembly.powers.get(name).map_or("", String::as_str);
        report.push(format!("Profile {name}: agent {agent}{powers}"));
        let fallbacks = profile.agent.fallbacks().join(", then ");
        if !fallbacks.is_empty() {
            report.push(format!("Profile {name}: falls back to {fallbacks}"));
        }
        if let Some(transcriber) = &profile.transcriber {
            let model = transcriber.name();
            report.push(format!("Profile {name}: voice notes go to {model}"));
        }
    }
    for (name, schedule) in &assembly.settings.schedules {
        let route = schedule.source().route();
        let mut line = format!("Schedule {name}: {}, to {route}", schedule.rule);
        if matches!(schedule.rule, Rule::Cron(_))
            && let Some(at) = schedule.first_run(Millis::now())
        {
            line += &format!(", next on {}", local_time(at, &schedule.zone()));
        }
        report.push(line);
    }
    report
}
