//! What the models have cost, by day and by model, and how full the budgets are.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use lanegate_budgets::Measure;
use lanegate_store::Spending;
use lanegate_util::Millis;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ROWS, catch_up, known_profile};
use crate::problem::Problem;
use crate::{Shared, request, views};

const DEFAULT_DAYS: i32 = 30;
/// Calls are kept for this long.
const MAX_DAYS: i32 = 90;

#[derive(Deserialize)]
struct Parameters {
    days: Option<i32>,
    profile: Option<String>,
}

pub(super) async fn get(State(app): Shared, uri: Uri) -> Answer {
    let parameters: Parameters = request::query(&uri)?;
    let count = parameters.days.unwrap_or(DEFAULT_DAYS);
    if !(1..=MAX_DAYS).contains(&count) {
        return Err(Problem::bad_request(format!(
            "days: expected 1 to {MAX_DAYS}"
        )));
    }
    let services = app.gateway.services();
    let wanted = known_profile(&services, parameters.profile)?;
    let store = &services.store;
    let zone = &services.settings.timezone;
    let mut days = days_until_tomorrow(count, zone);
    let midnights = days.iter().map(|(_, start)| *start).collect();
    days.pop();

    catch_up(store.update_sums()).await;
    let (report, tallies) = tokio::try_join!(store.daily_spending(midnights), store.tallies(ROWS))?;
    let mut total = Spending::default();
    let mut by_day = BTreeMap::<_, Spending>::new();
    let mut by_model = BTreeMap::<_, Spending>::new();
    for ((day, profile, model), part) in &report.sums {
        if wanted.as_ref().is_none_or(|wanted| wanted == profile) {
            total.add(part);
            by_day.entry(day).or_default().add(part);
            by_model.entry(model).or_default().add(part);
        }
    }

    let days: Value = days
        .iter()
        .map(|(day, start)| row(&day.to_string(), &by_day.remove(start).unwrap_or_default()))
        .collect();
    Ok(Json(json!({
        "timezone": zone.iana_name(),
        "total": row("total", &total),
        "days": days,
        "models": by_model.iter().map(|(model, sum)| row(model, sum)).collect::<Value>(),
        "budgets": tallies.iter().map(views::tally).collect::<Value>(),
        "is_behind": report.is_behind,
    })))
}

/// The last `count` days and tomorrow, each with its first moment.
fn days_until_tomorrow(count: i32, zone: &TimeZone) -> Vec<(Date, Millis)> {
    let now = Timestamp::from_millisecond(Millis::now().0).unwrap_or_default();
    let today = now.to_zoned_datetime(zone.clone()).date();
    let mut days = Vec::new();
    for offset in 1 - count..=1 {
        let day = today.saturating_add(offset.days());
        if let Ok(start) = day.to_zoned_datetime(zone.clone()) {
            days.push((day, Millis(start.timestamp().as_millisecond())));
        }
    }
    days
}

fn row(name: &str, sum: &Spending) -> Value {
    json!({
        "name": name,
        "calls": sum.calls,
        "input_tokens": sum.input_tokens,
        "cached_tokens": sum.cached_tokens,
        "output_tokens": sum.output_tokens,
        "cost": views::amount(Measure::Cost, sum.cost),
        "unpriced_calls": sum.unpriced_calls,
    })
}
