//! Discord's errors, and what to tell the owner about them.

use lanegate_adapter::{Failure, Response, excerpt};

pub(crate) const UNKNOWN_MESSAGE: &str = "10008";
/// The errors with which Discord may refuse a reply, and still accept an ordinary message: its
/// question is gone, a system message or invalid, or the bot may not read the channel's history.
pub(crate) const REPLY_REFUSED: [&str; 4] = [UNKNOWN_MESSAGE, "50021", "50035", "160002"];
pub(crate) const THREAD_EXISTS: &str = "160004";

pub(crate) const BAD_TOKEN: &str = "Discord rejected the token. In the Developer Portal, open the \
    application's Bot page, press Reset Token, and put the new one into the config";
pub(crate) const NO_INTENT: &str = "Discord refused the Message Content intent. In the Developer \
    Portal, open the application's Bot page, and turn on Message Content Intent under Privileged \
    Gateway Intents. From 10,000 users on, Discord must approve it each year";
pub(crate) const WRONG_SHARDS: &str = "Discord refused the number of shards that it had asked for";
pub(crate) const NOT_DISCORD: &str = "the answer is not Discord's; check api_url";

/// Classifies a response that is neither a success nor a rate limit.
pub(crate) fn classify(response: &Response) -> Failure {
    let body = response.json();
    match (response.status().as_u16(), body["code"].as_u64()) {
        (401, _) => Failure::unauthorized(BAD_TOKEN),
        (413, _) => Failure::rejected("the file is over this server's limit"),
        (400..500, Some(code)) => {
            let reason = explain(code).or(body["message"].as_str());
            let reason = excerpt(reason.unwrap_or("no reason given"), 200);
            Failure::rejected(format!("{reason} (Discord error {code})"))
                .with_code(code.to_string())
        }
        _ => response.failure(),
    }
}

/// A more helpful text than Discord's own, for the errors that owners often meet.
fn explain(code: u64) -> Option<&'static str> {
    match code {
        10003 => Some("the channel or thread has been deleted"),
        50001 => Some("the bot cannot see this channel: it was removed, or lacks View Channel"),
        50007 => Some("the user has blocked the bot, or takes no DMs from it"),
        50013 => Some("the bot lacks a permission in this channel"),
        50083 | 160_005 => Some("the thread is locked"),
        _ => None,
    }
}
