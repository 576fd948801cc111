//! `lanegate usage --budgets`: how full each budget is.

use lanegate_assembly::error::Result;
use lanegate_budgets::Measure;
use lanegate_server::views;
use lanegate_store::{Store, Tally};
use serde_json::Value;

use super::Args;
use crate::report::{Report, time};

pub(super) async fn report(store: &Store, args: &Args) -> Result<Report> {
    let tallies = store.tallies(args.limit).await?;
    if args.json {
        return Ok(Report::json(
            tallies.iter().map(views::tally).collect::<Value>(),
        ));
    }
    let mut report = Report::default();
    report.listing(
        ["WHO", "USED", "LIMIT", "RESETS", "BUDGET"],
        tallies.iter().map(row),
        "Nothing has been used of any budget in its current period.",
    );
    Ok(report)
}

fn row(Tally { counter, used, .. }: &Tally) -> [String; 5] {
    let measure = Measure::of_budget(&counter.budget);
    [
        counter.subject.clone(),
        measure.show(*used),
        measure.show(counter.most),
        time(counter.ends_at),
        counter.budget.clone(),
    ]
}
