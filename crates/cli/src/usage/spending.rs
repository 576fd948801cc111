//! `lanegate usage --by`: tokens and cost by person, day and model.

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_assembly::assemble::timezone_of;
use lanegate_assembly::error::Result;
use lanegate_budgets::from_billionths;
use lanegate_store::{Grouping, Spending, Store};
use serde_json::{Map, Value, json};

use super::Args;
use crate::dates::day;
use crate::report::{Report, csv_text};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum By {
    Person,
    Day,
    Model,
}

/// One line of the report, as its columns' names and values.
type Line = Vec<(&'static str, Value)>;

pub(super) async fn report(store: &Store, home: &Path, args: &Args) -> Result<Report> {
    let zone = timezone_of(home)?;
    let (since, until) = args.range.in_zone(&zone)?;
    let is_by = |by| args.by.is_empty() || args.by.contains(&by);
    let grouping = Grouping {
        by_person: is_by(By::Person),
        by_time: is_by(By::Day),
        by_model: is_by(By::Model),
    };
    // People's names come from the index.
    store.update_index().await?;

    let mut sums: BTreeMap<_, Spending> = BTreeMap::new();
    for part in store.spending(grouping, since, until).await? {
        let person = part.person.as_ref().map(ToString::to_string);
        let key = (day(part.at, &zone), person, part.model.clone());
        sums.entry(key)
            .and_modify(|sum| sum.add(&part))
            .or_insert(part);
    }
    let lines: Vec<_> = sums
        .iter()
        .map(|((day, ..), sum)| line(grouping, day.to_string(), sum))
        .collect();

    if args.json {
        let object = |line: Line| {
            line.into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect::<Map<_, _>>()
        };
        return Ok(Report::json(
            lines.into_iter().map(object).collect::<Value>(),
        ));
    }
    let headings = line(grouping, String::new(), &Spending::default());
    let headings = headings.into_iter().map(|(name, _)| name.to_owned());
    if args.csv {
        let rows = lines.iter().map(|line| cells(line, "", csv_text));
        return Ok(Report::csv([headings.collect()].into_iter().chain(rows))?);
    }
    if lines.is_empty() {
        return Ok(Report::line("No tokens were used in that time."));
    }
    let headings = headings.map(|name| name.replace('_', " ").to_uppercase());
    let rows = lines.iter().map(|line| cells(line, "-", str::to_owned));
    let mut report = Report::default();
    report.table([headings.collect()].into_iter().chain(rows));
    Ok(report)
}

fn line(grouping: Grouping, day: String, sum: &Spending) -> Line {
    let mut line = Vec::new();
    if grouping.by_time {
        line.push(("day", json!(day)));
    }
    if grouping.by_person {
        let person = sum.person.as_ref();
        line.push(("platform", json!(person.map(|person| &person.platform))));
        line.push(("user_id", json!(person.map(|person| &person.user_id))));
        line.push(("name", json!(sum.name)));
    }
    if grouping.by_model {
        line.push(("model", json!(sum.model)));
    }
    // If no call has a price, the cost is unknown, and not zero.
    let cost = (sum.unpriced_calls < sum.calls).then(|| from_billionths(sum.cost));
    line.extend([
        ("calls", json!(sum.calls)),
        ("input_tokens", json!(sum.input_tokens)),
        ("cached_tokens", json!(sum.cached_tokens)),
        ("output_tokens", json!(sum.output_tokens)),
        (
            "cost",
            json!(cost.and_then(|cost| cost.parse::<f64>().ok())),
        ),
        ("unpriced_calls", json!(sum.unpriced_calls)),
    ]);
    line
}

fn cells(line: &Line, if_none: &str, as_text: fn(&str) -> String) -> Vec<String> {
    let cell = |(_, value): &(_, Value)| match value {
        Value::Null => if_none.to_owned(),
        Value::String(text) => as_text(text),
        // JSON would write a small cost with an exponent.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or(0.0).to_string(),
        other => other.to_string(),
    };
    line.iter().map(cell).collect()
}
