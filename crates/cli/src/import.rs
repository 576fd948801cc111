//! `lanegate import`.

use std::path::{Path, PathBuf};

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::Result;
use lanegate_import::{Outcome, Plan, apply};
use serde_json::json;

use super::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A Hermes home, a project's folder or a hook file [default: ~/.hermes, your home and this folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A Hermes home that is not recognized as one
    #[arg(long, value_name = "DIR")]
    hermes: Option<PathBuf>,
    /// Show what would be carried, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn import(gateway: Extensions, home: &Path, args: Args) -> Result<Report> {
    let platforms = gateway.connectors.platforms();
    let plan = if args.paths.is_empty() && args.hermes.is_none() {
        Plan::of_usual_places(platforms)?
    } else {
        Plan::of(platforms, &args.paths, args.hermes.as_deref())?
    };
    let Outcome {
        carried,
        kept,
        changed,
        carried_before,
        unsettled,
    } = apply(&plan, home, args.dry_run)?;
    let has_written = !args.dry_run && !carried.is_empty();
    let should_load = !args.dry_run && (has_written || carried_before > 0) && unsettled.is_empty();
    let fault = should_load
        .then(|| assemble(gateway, home).err())
        .flatten()
        .map(|fault| fault.to_string());
    if args.json {
        let outcome = json!({
            "unsettled": unsettled,
            "carried": carried,
            "kept": kept,
            "changed": changed,
            "carried_before": carried_before,
            "left": Vec::from_iter(plan.warnings.iter().chain(&plan.left)),
            "fault": fault,
        });
        return Ok(Report::json(outcome).failing_if(fault.is_some() || plan.is_incomplete));
    }

    let mut report = Report::default();
    for (heading, lines) in [
        ("To settle before the gateway can start", &unsettled),
        ("Check these first", &plan.warnings),
        (
            "Changed in the source since it was carried; change it here by hand",
            &changed,
        ),
        (
            if args.dry_run {
                "Would carry"
            } else {
                "Carried"
            },
            &carried,
        ),
        ("Left as you have it", &kept),
        ("Not carried", &plan.left),
    ] {
        if !lines.is_empty() {
            report.push(format!("{heading}:"));
        }
        for line in lines {
            report.push(format!("  {line}"));
        }
    }
    report.push(match &fault {
        Some(fault) => format!("The config now needs a mend: {fault}"),
        None if plan.is_incomplete => "A file could not be read. Mend it, and run this again.".to_owned(),
        None if args.dry_run => "Nothing was written.".to_owned(),
        None if !unsettled.is_empty() => {
            "Next: settle what is listed first in config.toml, and delete each `unsettled` key there.".to_owned()
        }
        None if !has_written && carried_before > 0 => {
            format!("Nothing new. Carried before, as imported.json records: {carried_before}")
        }
        None if !has_written => {
            "Nothing was found to carry. Name a Hermes home, a project or a hook file.".to_owned()
        }
        None if carried.iter().any(|it| it.starts_with("hooks.import")) => {
            "Next: set agent.workspace if hooks are to guard tools, then `lanegate hooks trust` and `lanegate check`.".to_owned()
        }
        None => "Next: `lanegate check`.".to_owned(),
    });
    Ok(report.failing_if(fault.is_some() || plan.is_incomplete))
}
