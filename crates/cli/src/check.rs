//! `lanegate check`: loads everything that `run` would, but connects to no platform or model.

use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::{Assembly, assemble};
use lanegate_assembly::error::Result;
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
    let assembly = assemble(extensions, home)?;
    assembly.storage.verify()?;
    Ok(assembly)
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
    report
}
