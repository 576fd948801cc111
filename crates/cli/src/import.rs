//! `lanegate import`: taking over the settings of Hermes, and other tools' hook files.

use std::path::{Path, PathBuf};

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::Result;
use lanegate_import::{Outcome, Plan, apply};
use serde_json::json;

use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A Hermes home, a project's folder or a hook file [default: ~/.hermes, your home directory
    /// and the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Treat this folder as a Hermes home, even if it does not look like one
    #[arg(long, value_name = "DIR")]
    hermes: Option<PathBuf>,
    /// Show what would be imported, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn import(extensions: Extensions, home: &Path, args: Args) -> Result<Report> {
    let platforms = extensions.connectors.platforms();
    let plan = if args.paths.is_empty() && args.hermes.is_none() {
        Plan::of_usual_places(platforms)?
    } else {
        Plan::of(platforms, &args.paths, args.hermes.as_deref())?
    };
    let outcome = apply(&plan, home, args.dry_run)?;

    // Loading the config shows whether what was imported works together with the rest.
    let has_imported = !outcome.carried.is_empty() || outcome.carried_before > 0;
    let mut fault = None;
    if !args.dry_run
        && has_imported
        && outcome.unsettled.is_empty()
        && let Err(error) = assemble(extensions, home)
    {
        fault = Some(error.to_string());
    }

    let report = if args.json {
        let left: Vec<_> = plan.warnings.iter().chain(&plan.left).collect();
        Report::json(json!({
            "unsettled": outcome.unsettled,
            "carried": outcome.carried,
            "kept": outcome.kept,
            "changed": outcome.changed,
            "carried_before": outcome.carried_before,
            "left": left,
            "fault": fault,
        }))
    } else {
        let mut report = sections(&plan, &outcome, args.dry_run);
        report.push(match &fault {
            Some(fault) => format!("The config now needs a fix: {fault}"),
            None => next_step(&plan, &outcome, args.dry_run),
        });
        report
    };
    Ok(report.failing_if(fault.is_some() || plan.is_incomplete))
}

/// Lists what was and was not imported, under headings.
fn sections(plan: &Plan, outcome: &Outcome, is_dry_run: bool) -> Report {
    let carried = if is_dry_run { "Would carry" } else { "Carried" };
    let changed = "Changed in the source since it was carried; change it here by hand";
    let mut report = Report::default();
    for (heading, lines) in [
        ("To settle before the gateway can start", &outcome.unsettled),
        ("Check these first", &plan.warnings),
        (changed, &outcome.changed),
        (carried, &outcome.carried),
        ("Left as you have it", &outcome.kept),
        ("Not carried", &plan.left),
    ] {
        if !lines.is_empty() {
            report.push(format!("{heading}:"));
        }
        for line in lines {
            report.push(format!("  {line}"));
        }
    }
    report
}

fn next_step(plan: &Plan, outcome: &Outcome, is_dry_run: bool) -> String {
    let carried = &outcome.carried;
    let advice = if plan.is_incomplete {
        "A file could not be read. Fix it, and run this again."
    } else if is_dry_run {
        "Nothing was written."
    } else if !outcome.unsettled.is_empty() {
        "Next: fix the items of the first list in config.toml, \
         and delete each `unsettled` key there."
    } else if carried.is_empty() && outcome.carried_before > 0 {
        let count = outcome.carried_before;
        return format!("Nothing new. Carried before, as imported.json records: {count}");
    } else if carried.is_empty() {
        "Nothing was found to import. Name a Hermes home, a project or a hook file."
    } else if carried.iter().any(|key| key.starts_with("hooks.import")) {
        "Next: set agent.workspace if hooks should guard tools, \
         then run `lanegate hooks trust` and `lanegate check`."
    } else {
        "Next: `lanegate check`."
    };
    advice.to_owned()
}
