//! A daily quota for each user, which holds across restarts and counts a replayed message once.
//!
//!     cargo run --example daily_quota
//!
//! It allows 3 messages a day. To change that, set `per_day` under `[plugins.settings.daily_quota.config]`.

use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use lanegate::{Admission, Gateway, plugin_fn};
use serde::Deserialize;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    per_day: Option<i64>,
}

fn main() -> ExitCode {
    let quota = plugin_fn("daily_quota", |hooks| {
        let per_day = hooks.config::<Config>()?.per_day.unwrap_or(3);
        hooks.post_gateway_admission(move |message, ctx| async move {
            let source = message.source();
            let day = message.sent_at().duration_since(UNIX_EPOCH)?.as_secs() / DAY.as_secs();
            let key = format!(
                "{day}/{}/{}",
                source.platform(),
                source.user_id().unwrap_or(source.chat_id())
            );
            if ctx.state().increment(&key, 1, Some(2 * DAY)).await? <= per_day {
                return Ok(Admission::Pass);
            }
            Ok(Admission::reply(format!(
                "You have used today's {per_day} messages. More at midnight UTC."
            )))
        });
        Ok(())
    });
    Gateway::new().plugin(quota).main()
}
