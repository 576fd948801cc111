//! How long each of the dashboard's pages and searches takes with a million messages stored.
//!
//! One turn is held in the ordinary way. The others are written into the database, a week's worth,
//! and the gateway then indexes them itself.

use std::net::TcpListener;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde_json::Value;
use tokio::time::sleep;

use crate::gateway::Gateway;
use crate::{Result, percentile};

const MESSAGES: i64 = 1_000_000;
const TOKEN: &str = "bench-token-0123456789";
const REQUESTS: usize = 9;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Message `n` of `?1`, from one of 50,000 people. The last is at the time `?2`.
const SERIES: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1),
    series AS (SELECT n, n + 100 AS number, CAST(100000 + n % 50000 AS TEXT) AS person,
                      ?2 - (?1 - n) * 550 AS moment,
                      'Where is my order' || n || '? I have asked about topic' || (n % 1000)
                        || ' before, and it is ' || CASE n % 2 WHEN 0 THEN 'even' ELSE 'odd' END AS said
               FROM numbers)";
const FILL: [&str; 7] = [
    "INSERT INTO inbox (id, scope, platform, account, chat_id, dedupe_key, message_id, user_id, lane,
                        accepted_at, finished_at, outcome, excerpt, steps)
     SELECT number, scope, platform, account, person, n, n, person, 'agent:main:telegram:dm:' || person,
            moment, moment + 900, CASE n % 500 WHEN 0 THEN 'failed' ELSE 'replied' END, said, steps
     FROM series, (SELECT * FROM inbox WHERE id = 1)",
    "INSERT INTO sessions (id, key, scope, profile, source, started, created_at, last_active)
     SELECT 's' || person, 'agent:main:telegram:dm:' || person, scope, profile,
            json_set(source, '$.chat_id', person, '$.user_id', person), TRUE, ?2, ?2
     FROM series, (SELECT * FROM sessions LIMIT 1) WHERE n <= 50000",
    "INSERT INTO transcript (session_id, user_id, inbox_id, role, at, content, context)
     SELECT 's' || person, person, number, role, moment + 900,
            CASE role WHEN 'user' THEN said ELSE 'It left the warehouse today, and arrives soon.' END,
            json_set(context, '$.sender', 'Person ' || person, '$.handle', 'p' || person)
     FROM series CROSS JOIN (SELECT role, context FROM transcript ORDER BY id LIMIT 2)",
    "INSERT INTO outbox (scope, platform, account, chat_id, kind, inbox_id, state, queued_at, settled_at,
                         error, text)
     SELECT 'gateway', 'telegram', 'default', person, 'reply', number,
            CASE n % 200 WHEN 0 THEN 'failed' ELSE 'sent' END, moment, moment + 1000,
            CASE n % 200 WHEN 0 THEN 'Forbidden' END, ''
     FROM series",
    "INSERT INTO model_calls (at, profile, session_id, provider, model, input_tokens, output_tokens,
                              cache_read_tokens, cache_write_tokens, is_cut, cost)
     SELECT moment, 'default', 's' || person, 'bench', 'model' || (n % 3), 900, 80, 0, 0, FALSE, 2000
     FROM series",
    "INSERT INTO paired_users
     SELECT 'telegram', 'default', person, 'Person ' || person, moment FROM series WHERE n <= 50000",
    "INSERT INTO audit (at, action, actor, platform, user_id, detail)
     SELECT moment, 'pairing_approved', 'dashboard', 'telegram', person, '' FROM series WHERE n % 10 = 0",
];

const PAGES: [&str; 26] = [
    "status",
    "state",
    "messages",
    "messages?from=m500000",
    "messages?who=Person+123456",
    "messages?who=@p123456",
    "messages?who=person",
    "messages?who=nobody",
    "messages?who=person+1&outcome=failed",
    "messages?who=person+14&words=topic7",
    "messages?words=order777",
    "messages?words=warehouse",
    "messages?words=even+odd",
    "messages?words=注文",
    "messages?words=topic7&who=100007",
    "messages?words=topic7&outcome=failed",
    "messages?outcome=failed",
    "messages?chat=123456",
    "messages/500000",
    "transcript?session=s123456",
    "people",
    "people?who=person+1234",
    "desk",
    "outbox",
    "spending?days=90",
    "audit?user=nobody",
];

pub(crate) async fn report() -> Result {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let config = format!(
        "http = {{ listen = '{address}', token = '{TOKEN}', requests_per_second = 10000 }}"
    );
    let mut gateway = Gateway::start(&config).await?;
    let filled_at = SystemTime::now() - Duration::from_secs(120);
    let now = filled_at.duration_since(UNIX_EPOCH)?.as_millis() as i64;
    let database = gateway.database()?;
    database.execute("UPDATE model_calls SET at = 0", ())?;
    for sql in FILL {
        database.execute(&format!("{SERIES} {sql}"), (MESSAGES, now))?;
    }
    drop(database);
    gateway.restart().await?;

    let client = reqwest::Client::builder().no_proxy().build()?;
    let get = async |page: &str| -> Result<Value> {
        let request = client.get(format!("http://{address}/dashboard/{page}"));
        Ok(request
            .bearer_auth(TOKEN)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?)
    };
    let began = Instant::now();
    while get("messages").await?["is_index_behind"] == true {
        sleep(Duration::from_secs(1)).await;
    }
    println!("  indexed {MESSAGES} messages in {:.0?}", began.elapsed());

    let day = |ago: u32| humantime::format_rfc3339_seconds(filled_at - DAY * ago);
    let by_date = format!("messages?since={}&until={}", day(4), day(3));
    for page in PAGES.into_iter().chain([&*by_date, "schedules"]) {
        let mut times = Vec::new();
        let mut answer = Value::Null;
        for _ in 0..REQUESTS {
            let began = Instant::now();
            answer = get(page).await?;
            times.push(began.elapsed());
        }
        let slowest = times.iter().max().copied().unwrap_or_default();
        let median = percentile(times, 50);
        println!(
            "  {page}: median {median:.0?}, slowest {slowest:.0?}{}",
            found(&answer)
        );
    }
    Ok(())
}

/// A search that is fast because it has found nothing yet must show that.
fn found(answer: &Value) -> String {
    match answer["hits"].as_array() {
        Some(hits) if answer["next"].is_null() => format!(", {} hits", hits.len()),
        Some(hits) => format!(", {} hits so far", hits.len()),
        None => String::new(),
    }
}
