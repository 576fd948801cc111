//! What waiting timers cost, and whether a crowd of due ones delays people's answers.
//!
//! One timer and one reminder are set in the ordinary way, and then copied in the database.

use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::cases::chat_calmly;
use crate::gateway::Gateway;
use crate::stand_in::REMIND;
use crate::{Result, percentile};

const WAITING: i64 = 1_000_000;
const DUE: i64 = 10_000;
/// The chat of the timer and the reminder that are copied. Each copy has a chat of its own.
const MODEL_CHAT: u64 = 777_777_777;
const CONFIG: &str = "agent.tools = ['cronjob']\nplugins.enabled = ['later']";
const PLUGIN: &str = r#"
def register(ctx):
    ctx.register_command("later", lambda _, route: ctx.set_timer("model", 86400, route) or "Set.")
    ctx.register_hook("on_timer", lambda value, timer_id: ctx.send(value, "Due.", timer_id))
"#;

/// Numbers from `?1` to `?2`.
const SERIES: &str =
    "WITH RECURSIVE series (n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM series WHERE n < ?2)";
const COPY_TIMER: &[&str] = &["
    INSERT INTO timers (owner, key, id, due_at, set_for, value)
    SELECT owner, n, n, ?3, ?3, replace(value, '777777777', n) FROM timers, series
    WHERE key = 'model'"];
const COPY_REMINDER: &[&str] = &[
    "INSERT INTO schedules (id, owner, platform, account, user_id, created_at, definition)
     SELECT n, owner, platform, account, n, ?3, replace(definition, '777777777', n)
     FROM schedules, series WHERE user_id = '777777777'",
    "INSERT INTO timers (owner, key, due_at) SELECT 'reminders gateway', n, ?3 FROM series",
];

pub(crate) async fn report() -> Result {
    let files = [
        ("plugins/later/plugin.yaml", "name: later"),
        ("plugins/later/__init__.py", PLUGIN),
    ];
    let gateway = Gateway::with_files(CONFIG, &files).await?;
    for text in ["/later", REMIND] {
        gateway.stand_in.turn(MODEL_CHAT, text).await?;
    }
    gateway.report_idle("two timers").await?;
    let now = i64::try_from(UNIX_EPOCH.elapsed()?.as_millis())?;
    copy(&gateway, COPY_TIMER, 10_000_000, WAITING, now + 86_400_000)?;
    gateway.report_idle(&format!("{WAITING} timers")).await?;

    let crowds = [
        ("plugin timers", COPY_TIMER, 20_000_000),
        ("reminders", COPY_REMINDER, 30_000_000),
    ];
    for (name, statements, first) in crowds {
        copy(&gateway, statements, first, DUE, now)?;
        let began = Instant::now();
        let mut latencies = Vec::new();
        while has_due_timers(&gateway, now)? {
            latencies.extend(chat_calmly(&gateway.stand_in, 1000).await?);
        }
        let slowest = latencies.iter().max().copied().unwrap_or(Duration::ZERO);
        println!(
            "  {DUE} {name} due together: done within {:.0?}; other chats' answers took {:.1?} at \
             the median, and {slowest:.1?} at most",
            began.elapsed(),
            percentile(latencies, 50),
        );
    }
    Ok(())
}

fn copy(gateway: &Gateway, statements: &[&str], first: i64, count: i64, due_at: i64) -> Result {
    let db = gateway.database()?;
    for sql in statements {
        db.execute(
            &format!("{SERIES} {sql}"),
            (first, first + count - 1, due_at),
        )?;
    }
    Ok(())
}

fn has_due_timers(gateway: &Gateway, due_at: i64) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM timers
                              WHERE owner IN ('reminders gateway', 'plugin gateway default later')
                                AND due_at <= ?1)";
    Ok(gateway
        .database()?
        .query_row(sql, [due_at], |row| row.get(0))?)
}
