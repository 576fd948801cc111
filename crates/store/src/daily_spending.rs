//! Spending by day, from running sums, so that its cost does not grow with the number of calls.
//!
//! No turn writes those sums, because all nodes would wait for the same row.

use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::spending::QUARTER_HOUR;
use crate::{Result, Spending, Store};

/// How many calls one transaction sums up, and how many unsummed ones a report reads.
const SLICE: i64 = 5000;
/// On PostgreSQL, a call can become visible after one with a higher id, but not this much later.
const SETTLING_TIME: Duration = Duration::from_secs(60);
const SUMS: &str = "CAST(sum(calls) AS BIGINT), CAST(sum(input_tokens) AS BIGINT),
                    CAST(sum(cached_tokens) AS BIGINT), CAST(sum(output_tokens) AS BIGINT),
                    CAST(sum(cost) AS BIGINT), CAST(sum(unpriced_calls) AS BIGINT)";

#[derive(Debug, Default)]
pub struct DailySpending {
    /// By the day's start, the profile and the model.
    pub sums: BTreeMap<(Millis, String, String), Spending>,
    /// Whether some calls are missing, because the sums have yet to catch up.
    pub is_behind: bool,
}

impl Store {
    /// Adds the calls to the sums that are not in them yet.
    pub async fn update_sums(&self) -> Result<()> {
        let locks = self.db.locks(|| ["spending".to_owned()]);
        while self
            .db
            .write_locked(locks.clone(), false, sum_slice)
            .await?
        {}
        Ok(())
    }

    /// `midnights` has the start of each day, in order, and then the end of the last.
    pub async fn daily_spending(&self, midnights: Vec<Millis>) -> Result<DailySpending> {
        self.db.read(move |db| by_day(db, &midnights)).await
    }
}

/// The id of the last call that is in the sums.
fn summed_to(db: &Connection) -> Result<i64> {
    let sql = "SELECT coalesce(max(last_call), 0) FROM spending_sums";
    Ok(db.value(sql, ())?.unwrap_or(0))
}

/// Sums up the calls that `range` selects, in the columns of `spending_sums`.
fn summing(range: &str) -> String {
    format!(
        "SELECT at - at % {QUARTER_HOUR} AS quarter, profile, model, count(*) AS calls,
                CAST(sum(input_tokens) AS BIGINT) AS input_tokens,
                CAST(sum(cache_read_tokens) AS BIGINT) AS cached_tokens,
                CAST(sum(output_tokens) AS BIGINT) AS output_tokens,
                CAST(coalesce(sum(cost), 0) AS BIGINT) AS cost,
                count(*) - count(cost) AS unpriced_calls, max(id) AS last_call
         FROM (SELECT * FROM model_calls WHERE {range} ORDER BY id LIMIT {SLICE}) slice
         WHERE TRUE GROUP BY 1, 2, 3"
    )
}

/// Says whether there may be more to sum up.
fn sum_slice(db: &Connection) -> Result<bool> {
    let after = summed_to(db)?;
    let sql = format!(
        "SELECT coalesce(min(CASE WHEN at > $2 THEN id END), max(id) + 1, 0)
         FROM (SELECT id, at FROM model_calls WHERE id > $1 ORDER BY id LIMIT {SLICE}) slice"
    );
    let settled = Millis::now() - SETTLING_TIME;
    let below: i64 = db.value(&sql, (after, settled.0))?.unwrap_or(0);
    let sql = format!(
        "INSERT INTO spending_sums {}
         ON CONFLICT (quarter, profile, model) DO UPDATE
         SET calls = spending_sums.calls + excluded.calls,
             input_tokens = spending_sums.input_tokens + excluded.input_tokens,
             cached_tokens = spending_sums.cached_tokens + excluded.cached_tokens,
             output_tokens = spending_sums.output_tokens + excluded.output_tokens,
             cost = spending_sums.cost + excluded.cost,
             unpriced_calls = spending_sums.unpriced_calls + excluded.unpriced_calls,
             last_call = excluded.last_call",
        summing("id > $1 AND id < $2")
    );
    Ok(db.change(&sql, (after, below))? > 0)
}

fn by_day(db: &Connection, midnights: &[Millis]) -> Result<DailySpending> {
    let mut report = DailySpending::default();
    let mut add = |day: Millis, (profile, part): (String, Spending)| {
        let key = (day, profile, part.model.clone());
        report.sums.entry(key).or_default().add(&part);
    };

    let after = summed_to(db)?;
    let sql = format!(
        "SELECT min(quarter), profile, model, {SUMS} FROM spending_sums
         WHERE quarter >= $1 AND quarter < $2 GROUP BY profile, model"
    );
    for day in midnights.windows(2) {
        for part in db.all(&sql, (day[0].0, day[1].0), spending)? {
            add(day[0], part);
        }
    }
    // If another node has added to the sums meanwhile, the newest calls would count twice.
    let is_stable = summed_to(db)? == after;
    let mut unsummed = 0;
    if is_stable {
        for part in db.all(&summing("id > $1"), [after], spending)? {
            unsummed += part.1.calls;
            let at = part.1.at;
            if let Some(day) = midnights
                .windows(2)
                .find(|day| (day[0]..day[1]).contains(&at))
            {
                add(day[0], part);
            }
        }
    }
    report.is_behind = !is_stable || unsummed == SLICE;
    Ok(report)
}

fn spending(row: &Row) -> Result<(String, Spending)> {
    let part = Spending {
        at: Millis(row.get(0)?),
        model: row.get(2)?,
        calls: row.get(3)?,
        input_tokens: row.get(4)?,
        cached_tokens: row.get(5)?,
        output_tokens: row.get(6)?,
        cost: row.get(7)?,
        unpriced_calls: row.get(8)?,
        ..Spending::default()
    };
    Ok((row.get(1)?, part))
}
