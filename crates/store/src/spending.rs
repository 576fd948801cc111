//! Sums up the model calls by person, time and model, for reports.

use lanegate_core::Platform;
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Person, Result, Store};

/// Every time zone's day begins at a multiple of this many milliseconds.
pub(crate) const QUARTER_HOUR: i64 = 15 * 60 * 1000;
const MAX_ROWS: u32 = 2_000_000;

/// What to keep apart in a report.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grouping {
    pub by_person: bool,
    pub by_time: bool,
    pub by_model: bool,
}

/// The sum of some calls. What the report does not keep apart is empty.
#[derive(Clone, Debug, Default)]
pub struct Spending {
    /// `None` also for calls that no person has caused.
    pub person: Option<Person>,
    pub name: Option<String>,
    /// The start of a quarter of an hour.
    pub at: Millis,
    pub model: String,
    pub calls: i64,
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub output_tokens: i64,
    /// In billionths, for the calls that have a price.
    pub cost: i64,
    pub unpriced_calls: i64,
}

impl Spending {
    pub fn add(&mut self, part: &Self) {
        self.calls += part.calls;
        self.input_tokens += part.input_tokens;
        self.cached_tokens += part.cached_tokens;
        self.output_tokens += part.output_tokens;
        self.cost += part.cost;
        self.unpriced_calls += part.unpriced_calls;
    }
}

impl Store {
    /// The calls from `since` and before `until`.
    pub async fn spending(
        &self,
        grouping: Grouping,
        since: Millis,
        until: Millis,
    ) -> Result<Vec<Spending>> {
        let sql = format!(
            "SELECT sums.*,
                    (SELECT name FROM names
                     WHERE names.user_id = sums.person AND names.platform = sums.place
                     ORDER BY seen_at DESC LIMIT 1)
             FROM (SELECT CASE WHEN $1 AND user_id IS NOT NULL THEN platform END AS place,
                          CASE WHEN $1 THEN user_id END AS person,
                          CASE WHEN $2 THEN at - at % {QUARTER_HOUR} ELSE 0 END AS quarter,
                          CASE WHEN $3 THEN model ELSE '' END AS of_model,
                          count(*) AS calls,
                          CAST(sum(input_tokens) AS BIGINT) AS input_sum,
                          CAST(sum(cache_read_tokens) AS BIGINT) AS cached_sum,
                          CAST(sum(output_tokens) AS BIGINT) AS output_sum,
                          CAST(coalesce(sum(cost), 0) AS BIGINT) AS cost_sum,
                          count(*) - count(cost) AS unpriced
                   FROM model_calls WHERE at >= $4 AND at < $5 GROUP BY 1, 2, 3, 4) sums
             LIMIT {MAX_ROWS}"
        );
        let params = (
            grouping.by_person,
            grouping.by_time,
            grouping.by_model,
            since.0,
            until.0,
        );
        self.db
            .read(move |db: &Connection| db.all(&sql, params, spending))
            .await
    }
}

fn spending(row: &Row) -> Result<Spending> {
    let platform: Option<String> = row.get(0)?;
    let user_id: Option<String> = row.get(1)?;
    Ok(Spending {
        person: platform
            .zip(user_id)
            .map(|(platform, id)| Person::new(Platform::new(&platform), id)),
        at: Millis(row.get(2)?),
        model: row.get(3)?,
        calls: row.get(4)?,
        input_tokens: row.get(5)?,
        cached_tokens: row.get(6)?,
        output_tokens: row.get(7)?,
        cost: row.get(8)?,
        unpriced_calls: row.get(9)?,
        name: row.get(10)?,
    })
}
