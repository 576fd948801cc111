//! Slack's accounts.

use std::sync::Arc;

use lanegate_slack::{Settings, Slack};
use url::Url;

use super::bots::{Id, Made, Maker};
use super::platforms::Section;
use super::{Assembler, flag};

pub(super) const MAKER: Maker = Maker {
    token_key: "bot_token",
    token_source: "the app's OAuth & Permissions page",
    api_url: "https://slack.com/api",
    judge_id,
    make,
};

fn make(assembler: &mut Assembler, section: &Section, bot_token: String, api_url: Url) -> Made {
    let table = section.table;
    let app_token = assembler.token(section, "app_token", &table.app_token, "SLACK_APP_TOKEN")?;
    if bot_token.starts_with("xapp-") {
        return Err(assembler.fault_in(
            section,
            "bot_token",
            "this is the app token. The bot token begins with xoxb-",
        ));
    }
    let Some(app_token) = app_token.filter(|token| !token.starts_with("xox")) else {
        let message = "Socket Mode needs a token that begins with xapp-. Make one with the scope connections:write \
            under Basic Information, App-Level Tokens";
        return Err(assembler.fault_in(section, "app_token", message));
    };
    let (reply_in_thread, thread_dms) = (
        flag(table.reply_in_thread, true),
        flag(table.thread_dms, true),
    );
    let settings = Settings {
        bot_token,
        app_token,
        api_url,
        reply_in_thread,
        thread_dms,
    };
    Ok(Arc::new(Slack::new(section.account.clone(), settings)))
}

fn judge_id(kind: Id, id: &str) -> Option<&'static str> {
    let is_id = |letters: &[char]| {
        id.starts_with(letters)
            && id
                .chars()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
    };
    match kind {
        Id::Role => Some("Slack has no roles"),
        Id::User if !is_id(&['U', 'W', 'B']) => {
            Some("A member's id looks like U012AB3CD: use Copy member ID in their profile")
        }
        Id::Chat if !is_id(&['C', 'G', 'D']) => {
            Some("A channel's id looks like C012AB3CD: it is at the foot of the channel's details")
        }
        _ => None,
    }
}
