//! What a failed request means.

use std::fmt;
use std::time::Duration;

use lanegate_core::{AdapterError, SendError};
use lanegate_util::excerpt;
use serde_json::Value;

pub(crate) const UNKNOWN_MESSAGE: u64 = 10008;
pub(crate) const THREAD_EXISTS: u64 = 160_004;
pub(crate) const BAD_TOKEN: &str = "Discord rejected the token. In the Developer Portal, open the application's Bot \
    page, press Reset Token, and put the new one into the config";

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    Limited(Duration),
    BadToken,
    /// Discord has understood the request, and will not do it.
    Refused {
        code: u64,
        words: String,
    },
    /// The network or Discord is failing.
    Passing(String),
}

impl Fault {
    pub(crate) fn of_answer(status: u16, body: &Value) -> Self {
        match (status, body["code"].as_u64()) {
            (401, _) => Self::BadToken,
            (413, _) => Self::Refused {
                code: 0,
                words: "the file is over this server's limit".to_owned(),
            },
            (400..500, Some(code)) => Self::Refused {
                code,
                words: explain(code, body),
            },
            // Without a code, it comes from a proxy in front of Discord.
            _ => Self::Passing(format!("Discord answered with HTTP {status}")),
        }
    }

    pub(crate) fn has_code(&self, wanted: u64) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

fn explain(code: u64, body: &Value) -> String {
    let words = match code {
        10003 => "the channel or thread has been deleted",
        50001 => "the bot cannot see this channel: it was removed, or lacks View Channel",
        50007 => "the user has blocked the bot, or takes no DMs from it",
        50013 => "the bot lacks a permission in this channel",
        50083 | 160_005 => "the thread is locked",
        _ => body["message"].as_str().unwrap_or("no reason given"),
    };
    format!("{} (Discord error {code})", excerpt(words, 200))
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limited(_) => f.write_str("Discord's rate limit is used up"),
            Self::BadToken => f.write_str(BAD_TOKEN),
            Self::Refused { words, .. } | Self::Passing(words) => f.write_str(words),
        }
    }
}

impl From<Fault> for SendError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Limited(wait) => Self::RetryAfter(wait),
            Fault::Refused { words, .. } => Self::Rejected(words),
            // Even if it has arrived, its nonce makes a repeat safe.
            Fault::BadToken | Fault::Passing(_) => Self::NotSent(fault.to_string()),
        }
    }
}

impl From<Fault> for AdapterError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::BadToken => Self::fatal(BAD_TOKEN),
            Fault::Limited(wait) => Self::passing(fault.to_string()).with_retry_after(wait),
            _ => Self::passing(fault.to_string()),
        }
    }
}
