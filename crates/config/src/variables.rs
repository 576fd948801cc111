//! The variables that stand for keys when there is no config file. Most have Hermes's names.

use super::Environment;

/// Each name follows its platform's, as in `SLACK_ALLOWED_USERS`.
type Names = &'static [(&'static str, &'static str)];

const SHARED: Names = &[
    ("API_URL", "api_url"),
    ("ALLOWED_USERS", "allow_users"),
    ("ALLOW_ALL_USERS", "allow_all"),
    ("ALLOW_BOTS", "allow_bots"),
    ("HOME_CHANNEL", "home_chat"),
    ("REQUIRE_MENTION", "require_mention"),
    ("ADMINS", "admins"),
];
const PLATFORMS: &[(&str, Names)] = &[
    #[cfg(feature = "telegram")]
    (
        "telegram",
        &[
            ("BOT_TOKEN", "token"),
            ("GROUP_ALLOWED_CHATS", "allow_chats"),
            ("FREE_RESPONSE_CHATS", "free_response"),
        ],
    ),
    #[cfg(feature = "discord")]
    (
        "discord",
        &[
            ("BOT_TOKEN", "token"),
            ("ALLOWED_ROLES", "allow_roles"),
            ("AUTO_THREAD", "auto_thread"),
            ("FREE_RESPONSE_CHANNELS", "free_response"),
        ],
    ),
    #[cfg(feature = "slack")]
    (
        "slack",
        &[
            ("BOT_TOKEN", "bot_token"),
            ("APP_TOKEN", "app_token"),
            ("FREE_RESPONSE_CHANNELS", "free_response"),
        ],
    ),
];

pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) key: String,
    platform: &'static str,
}

impl Variable {
    /// A platform's variables count only beside its token.
    pub(crate) fn is_in_use(&self, environment: &Environment) -> bool {
        let token = format!("{}_BOT_TOKEN", self.platform.to_uppercase());
        environment.get(&self.name).is_some() && environment.get(&token).is_some()
    }
}

pub(crate) fn all() -> impl Iterator<Item = Variable> {
    PLATFORMS.iter().flat_map(|(platform, own)| {
        own.iter().chain(SHARED).map(move |(name, key)| Variable {
            name: format!("{}_{name}", platform.to_uppercase()),
            key: format!("{platform}.{key}"),
            platform,
        })
    })
}
