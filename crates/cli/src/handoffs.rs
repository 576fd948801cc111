//! `lanegate handoffs`: the conversations that staff have.

use std::path::Path;
use std::time::Duration;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views;
use lanegate_store::{Actor, Handoff, Store};
use lanegate_util::Millis;
use serde_json::Value;

use crate::offline;
use crate::report::{Report, time};

const MAX_LISTED: u32 = 10_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the open hand-offs, oldest first (the default)
    List,
    /// Return a conversation to the agent, and tell both sides
    Close {
        /// The hand-off's id
        id: String,
    },
}

pub(crate) fn handoffs(extensions: Extensions, home: &Path, args: Args) -> Result<Report> {
    match args.action.unwrap_or(Action::List) {
        Action::List => crate::on_store(home, async |store| list(store, args.json).await),
        Action::Close { id } => close(extensions, home, &id),
    }
}

async fn list(store: &Store, as_json: bool) -> Result<Report> {
    let open = store.handoffs(Millis::FOREVER, MAX_LISTED).await?;
    if as_json {
        return Ok(Report::json(
            open.iter().map(views::handoff).collect::<Value>(),
        ));
    }
    let mut report = Report::default();
    report.listing(
        [
            "ID",
            "USER",
            "NAME",
            "WHERE",
            "OPENED",
            "WAITS SINCE",
            "REASON",
        ],
        open.iter().map(row),
        "No conversation is with staff.",
    );
    Ok(report)
}

fn close(extensions: Extensions, home: &Path, id: &str) -> Result<Report> {
    let id = id.trim().trim_start_matches('#').to_lowercase();
    let assembly = assemble(extensions, home)?;
    let store = assembly.storage.open()?;
    offline::with_store(assembly, store, async |runtime| {
        let services = runtime.services();
        let found = services.store.handoff(id.clone()).await?;
        let Some(open) = found.filter(|handoff| handoff.closed_at.is_none()) else {
            return refuse(format!(
                "no open hand-off has the id {id}; `lanegate handoffs` lists them"
            ));
        };
        // A plugin that is still starting may have a send hook.
        services.hooks.all_ready(Duration::MAX).await;
        services.hand_back(open, Actor::CommandLine).await?;
        Ok(Report::line(format!(
            "The conversation of #{id} is back with the agent."
        )))
    })
}

fn row(handoff: &Handoff) -> [String; 7] {
    let source = &handoff.source;
    [
        handoff.id.clone(),
        source.user_id().unwrap_or("-").to_owned(),
        source.user_name().unwrap_or("-").to_owned(),
        source.route().to_string(),
        time(handoff.opened_at),
        handoff.waits_from.map_or("-".to_owned(), time),
        handoff.reason.clone(),
    ]
}
