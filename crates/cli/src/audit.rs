//! `lanegate audit`: who has decided what about whom.

use std::path::Path;

use lanegate_assembly::assemble::timezone_of;
use lanegate_assembly::error::Result;
use lanegate_server::views;
use lanegate_store::{AuditEntry, AuditFilter, Store};
use serde_json::Value;

use crate::dates::Range;
use crate::report::{Report, csv_text, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only what this person has decided, or what is about them
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only actions that begin with this, such as ban, approval, pairing or hand
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    #[command(flatten)]
    range: Range,
    /// How many of the latest entries to show [default: 100, and all for --csv]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(crate) async fn audit(store: &Store, home: &Path, args: Args) -> Result<Report> {
    let (since, until) = args.range.in_zone(&timezone_of(home)?)?;
    let filter = AuditFilter {
        user_id: args.user.map(|id| id.trim().to_owned()),
        action: args.action.map(|name| name.trim().to_owned()),
        since,
        until,
    };
    let limit = args.limit.unwrap_or(if args.csv { u32::MAX } else { 100 });
    let entries = store.audit_log(filter, limit).await?;
    if args.json {
        return Ok(Report::json(
            entries.iter().map(views::audit_entry).collect::<Value>(),
        ));
    }
    if args.csv {
        let headings = ["at", "action", "by", "about", "detail"].map(str::to_owned);
        let rows = entries
            .iter()
            .map(|entry| row(entry).map(|cell| csv_text(&cell)));
        return Ok(Report::csv(
            [headings].into_iter().chain(rows).map(Vec::from),
        )?);
    }

    let mut report = Report::default();
    let headings = ["AT", "ACTION", "BY", "ABOUT", "DETAIL"];
    report.listing(headings, entries.iter().map(row), "No entry matches.");
    if entries.len() == limit as usize {
        report.push(format!("These are the latest {limit}. Use -n for more."));
    }
    Ok(report)
}

fn row(entry: &AuditEntry) -> [String; 5] {
    [
        time(entry.at),
        entry.action.clone(),
        entry.actor.clone(),
        entry
            .subject
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        entry.detail.clone(),
    ]
}
