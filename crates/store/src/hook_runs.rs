//! How often each hook has run and failed.

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Result, Store};

const MAX_LISTED: u32 = 10_000;

/// The runs of one hook of one profile's plugin.
#[derive(Clone, Debug)]
pub struct HookRuns {
    pub profile: String,
    pub plugin: String,
    pub hook: String,
    pub runs: i64,
    pub failures: i64,
    pub total_micros: i64,
    pub worked_at: Millis,
    pub failed_at: Millis,
    /// The kind of the last failure. Its words are not kept, because they may quote a person.
    pub fault: Option<String>,
    pub failed_in: Option<InboxId>,
}

impl Store {
    /// Adds runs to the hooks' totals, without waiting.
    pub fn add_hook_runs(&self, added: Vec<HookRuns>) {
        let sql = "
            INSERT INTO hook_runs AS old VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (profile, plugin, hook) DO UPDATE
            SET runs = old.runs + $4, failures = old.failures + $5,
                total_micros = old.total_micros + $6,
                worked_at = CASE WHEN $7 > old.worked_at THEN $7 ELSE old.worked_at END,
                failed_at = CASE WHEN $8 > old.failed_at THEN $8 ELSE old.failed_at END,
                fault = CASE WHEN $8 > old.failed_at THEN $9 ELSE old.fault END,
                failed_in = CASE WHEN $8 > old.failed_at THEN $10 ELSE old.failed_in END";
        let add = move |db: &Connection| {
            for runs in &added {
                let params = (
                    &runs.profile,
                    &runs.plugin,
                    &runs.hook,
                    runs.runs,
                    runs.failures,
                    runs.total_micros,
                    runs.worked_at.0,
                    runs.failed_at.0,
                    &runs.fault,
                    runs.failed_in.map(InboxId::get),
                );
                db.run(sql, params)?;
            }
            Ok(())
        };
        let locks = self.db.locks(|| ["hook runs".to_owned()]);
        self.db.write_cost(false, locks, add);
    }

    pub async fn hook_runs(&self) -> Result<Vec<HookRuns>> {
        let sql = "SELECT * FROM hook_runs ORDER BY profile, plugin, hook LIMIT $1";
        self.db
            .read(|db| db.all(sql, [MAX_LISTED], hook_runs))
            .await
    }
}

fn hook_runs(row: &Row) -> Result<HookRuns> {
    Ok(HookRuns {
        profile: row.get(0)?,
        plugin: row.get(1)?,
        hook: row.get(2)?,
        runs: row.get(3)?,
        failures: row.get(4)?,
        total_micros: row.get(5)?,
        worked_at: Millis(row.get(6)?),
        failed_at: Millis(row.get(7)?),
        fault: row.get(8)?,
        failed_in: row.get::<Option<_>>(9)?.map(InboxId::new),
    })
}
