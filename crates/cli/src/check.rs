//! `lanegate check`.

use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::Result;
use serde_json::json;

use super::hooks::Examined;
use super::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the faults and warnings as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn check(gateway: Extensions, home: &Path, args: &Args) -> Result<Report> {
    let assembly = assemble(gateway, home)
        .and_then(|assembly| Ok(assembly.storage.verify().map(|()| assembly)?));
    let assembly = match (assembly, args.json) {
        (Ok(assembly), true) => return Ok(Examined::new(assembly)?.diagnose_in_json()),
        (Err(fault), true) => {
            return Ok(
                Report::json(json!({ "faults": [fault.to_string()], "warnings": [] }))
                    .failing_if(true),
            );
        }
        (assembly, false) => assembly?,
    };

    let mut report = Report::line(format!("Config from {}", assembly.origin));
    if !home.is_dir() {
        report.push(format!(
            "Home {} does not exist yet; the first run makes it",
            home.display()
        ));
    }
    report.push(format!("Store: {}", assembly.storage));
    let accounts: Vec<_> = assembly
        .adapters
        .iter()
        .map(|adapter| adapter.account().to_string())
        .collect();
    report.push(format!(
        "Platforms: {}",
        if accounts.is_empty() {
            "only the console".to_owned()
        } else {
            accounts.join(", ")
        }
    ));
    for profile in assembly.settings.all_profiles() {
        let powers = assembly
            .powers
            .get(&*profile.name)
            .map_or("", String::as_str);
        report.push(format!(
            "Profile {}: agent {}{powers}",
            profile.name,
            profile.agent.name()
        ));
    }
    Ok(Examined::new(assembly)?.diagnose(report))
}
