//! Discord's accounts.

use std::sync::Arc;

use lanegate_discord::{Discord, Settings};
use url::Url;

use super::bots::{Id, Made, Maker};
use super::platforms::Section;
use super::{Assembler, flag};

pub(super) const MAKER: Maker = Maker {
    token_key: "token",
    token_source: "the Bot page of Discord's Developer Portal",
    api_url: "https://discord.com",
    judge_id,
    make,
};

fn make(assembler: &mut Assembler, section: &Section, token: String, api_url: Url) -> Made {
    if api_url
        .path_segments()
        .into_iter()
        .flatten()
        .rev()
        .take(3)
        .any(|segment| segment == "api")
    {
        return Err(assembler.fault_in(
            section,
            "api_url",
            "leave out /api/v10, which is added to it",
        ));
    }
    if token.contains(':') {
        return Err(assembler.fault_in(
            section,
            "token",
            "Discord's tokens have no colon. Is this Telegram's?",
        ));
    }
    let table = section.table;
    let settings = Settings {
        token,
        api_url,
        auto_thread: flag(table.auto_thread, true),
        free_response: table.free_response.clone().unwrap_or_default().0,
        allow_roles: table.allow_roles.clone().unwrap_or_default().0,
    };
    Ok(Arc::new(Discord::new(section.account.clone(), settings)))
}

fn judge_id(_: Id, id: &str) -> Option<&'static str> {
    id.parse::<u64>()
        .err()
        .map(|_| "Discord's ids are numbers: turn on Developer Mode, and use Copy ID")
}
