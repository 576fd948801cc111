//! `lanegate hooks`: listing, testing and trusting hooks of every kind.

mod canary;
mod inspect;
mod inventory;
mod no_model;
mod rehearse;
mod sample;
mod test;
mod trust;
mod verdict;

use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::Result;

pub(crate) use self::inventory::Inventory;
use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List each hook, where it was loaded from, and its state (the default)
    List,
    /// Fire an event with a sample message, and show each hook's verdict and time. Nothing is sent
    /// or stored
    Test(Box<test::Args>),
    /// Report each problem and how to fix it. Exit with 1 if there is one
    Doctor,
    /// Explain each handler in another tool's hook file, without running any
    Inspect(inspect::Args),
    /// Show what imported hooks would run, and allow it. With no argument, ask about each one if
    /// there is a terminal
    Trust(trust::Args),
    /// Stop trusting imported hooks
    Revoke(trust::Args),
    /// Show which guards would block a tool call, without running the tool
    Canary(Box<canary::Args>),
}

pub(crate) fn hooks(extensions: Extensions, home: &Path, args: Args) -> Result<Report> {
    let assembly = || assemble(extensions, home);
    let as_json = args.json;
    match args.action.unwrap_or(Action::List) {
        Action::List => Ok(Inventory::load(assembly()?)?.list(as_json)),
        Action::Test(args) => test::test(assembly()?, &args, as_json),
        Action::Inspect(args) => inspect::inspect(&args, as_json),
        Action::Trust(args) => trust::trust(&assembly()?, home, &args, as_json),
        Action::Revoke(args) => trust::revoke(assembly, home, &args, as_json),
        Action::Canary(args) => canary::canary(assembly()?, &args, as_json),
        Action::Doctor if as_json => Ok(Inventory::load(assembly()?)?.strict().diagnose_in_json()),
        Action::Doctor => Ok(Inventory::load(assembly()?)?
            .strict()
            .diagnose(Report::default())),
    }
}
