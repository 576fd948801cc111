//! `lanegate nodes`: the gateways that share a store.

use lanegate_assembly::error::Result;
use lanegate_server::views;
use lanegate_store::{NodeListing, Store};

use crate::report::{Report, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print a JSON array of nodes
    #[arg(long)]
    json: bool,
}

pub(crate) async fn nodes(store: &Store, args: &Args) -> Result<Report> {
    let nodes = store.nodes().await?;
    if args.json {
        let objects: Vec<_> = nodes.iter().map(views::node).collect();
        return Ok(Report::json(objects));
    }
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
        nodes.iter().map(row),
        "No node is running. `lanegate run` starts one.",
    );
    Ok(report)
}

fn row(node: &NodeListing) -> [String; 8] {
    let accounts: Vec<_> = node.accounts.iter().map(ToString::to_string).collect();
    [
        node.id.to_string(),
        node.name.clone(),
        node.state.clone(),
        time(node.joined_at),
        format!("{:.1}s", node.lease_left_ms as f64 / 1000.0),
        node.lanes.to_string(),
        node.messages.to_string(),
        accounts.join(", "),
    ]
}
