//! A daily quota of messages for each user, to show a plugin that keeps counts. For a real limit,
//! use `[[budgets]]`.
//!
//!     cargo run --example daily_quota
//!
//! The counts are stored, so they last across restarts. A message that is run again after a crash
//! is counted only once.
//!
//! The quota is 3 messages a day. To change it, add this to `config.toml`:
//!
//!     [plugins.settings.daily_quota.config]
//!     per_day = 10

use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use lanegate::{Admission, Context, Gateway, HookResult, MessageEvent, UserErase, plugin_fn};
use serde::Deserialize;

const DAY: Duration = Duration::from_secs(24 * 3600);
const DEFAULT_PER_DAY: i64 = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    per_day: Option<i64>,
}

/// Counts a message, and answers in the agent's place if its sender is over the quota.
async fn check_quota(message: MessageEvent, ctx: Context, per_day: i64) -> HookResult<Admission> {
    let source = message.source();
    let sender = source.user_id().unwrap_or(source.chat_id());
    let day = message.sent_at().duration_since(UNIX_EPOCH)?.as_secs() / DAY.as_secs();
    let key = format!("{day}/{}/{sender}", source.platform());

    // Each day has its own counter. It expires by itself, so old ones do not pile up.
    let count = ctx.state().increment(&key, 1, Some(2 * DAY)).await?;
    if count <= per_day {
        return Ok(Admission::Pass);
    }
    let text = format!("You have used today's {per_day} messages. More at midnight UTC.");
    Ok(Admission::reply(text))
}

async fn erase(person: UserErase, ctx: Context) -> HookResult {
    let ending = format!("/{}/{}", person.platform(), person.user_id());
    for key in ctx.state().keys("").await? {
        if key.ends_with(&ending) {
            ctx.state().remove(&key).await?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let quota = plugin_fn("daily_quota", |hooks| {
        let config: Config = hooks.config()?;
        let per_day = config.per_day.unwrap_or(DEFAULT_PER_DAY);
        hooks.post_gateway_admission(move |message, ctx| check_quota(message, ctx, per_day));
        hooks.on_user_erase(erase);
        Ok(())
    });
    Gateway::new().plugin(quota).main()
}
