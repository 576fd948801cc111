//! `lanegate check`.

use std::path::Path;

use lanegate_store::Store;

use super::hooks::Examined;
use super::report::Report;
use crate::Gateway;
use crate::assemble::assemble;
use crate::error::Result;

pub(super) fn check(gateway: Gateway, home: &Path) -> Result<Report> {
    let assembly = assemble(gateway, home)?;
    Store::verify(home)?;

    let mut report = Report::line(format!("Config from {}", assembly.origin));
    if !home.is_dir() {
        report.push(format!("Home {} does not exist yet; the first run makes it", home.display()));
    }
    let accounts: Vec<_> = assembly.adapters.iter().map(|adapter| adapter.account().to_string()).collect();
    report.push(format!(
        "Platforms: {}",
        if accounts.is_empty() { "only the console".to_owned() } else { accounts.join(", ") }
    ));
    for profile in assembly.settings.all_profiles() {
        let powers = assembly.powers.get(&*profile.name).map_or("", String::as_str);
        report.push(format!("Profile {}: agent {}{powers}", profile.name, profile.agent.name()));
    }
    Ok(Examined::new(assembly)?.diagnose(report))
}
