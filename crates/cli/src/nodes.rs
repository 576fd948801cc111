//! `lanegate nodes`.

use lanegate_assembly::error::Result;
use lanegate_server::views;
use lanegate_store::{NodeListing, Store};
use serde_json::Value;

use super::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print an array of nodes
    #[arg(long)]
    json: bool,
}

pub(crate) async fn nodes(store: &Store, args: &Args) -> Result<Report> {
    let nodes = store.nodes().await?;
    if args.json {
        return Ok(Report::json(Value::from_iter(
            nodes.iter().map(views::node),
        )));
    }
    let row = |node: &NodeListing| {
        [
            node.id.to_string(),
            node.name.clone(),
            node.state.clone(),
            time(node.joined_at),
            format!("{:.1}s", node.lease_left_ms as f64 / 1000.0),
            node.lanes.to_string(),
            node.messages.to_string(),
            Vec::from_iter(node.accounts.iter().map(ToString::to_string)).join(", "),
        ]
    };
    let headings = [
        "NODE",
        "PROCESS",
        "STATE",
        "JOINED",
        "LEASE",
        "LANES",
        "UNFINISHED",
        "ACCOUNTS",
    ];
    let mut report = Report::default();
    report.listing(
        headings,
        nodes.iter().map(row).collect(),
        "No node is running. `lanegate run` starts one.",
    );
    Ok(report)
}
