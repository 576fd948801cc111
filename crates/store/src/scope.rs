//! Divides the rows of one database between the processes that use it.

use lanegate_core::{Account, Platform, Route, WEBHOOK_PLATFORM};

/// The rows that one process serves: those of every platform, or those of one console.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(String);

impl Scope {
    pub fn gateway() -> Self {
        Self("gateway".to_owned())
    }

    pub fn console(chat_id: &str) -> Self {
        Self(format!("console-{chat_id}"))
    }

    pub fn of(route: &Route) -> Self {
        Self::of_chat(route.account(), route.chat_id())
    }

    pub(crate) fn of_chat(account: &Account, chat_id: &str) -> Self {
        match account.platform() {
            platform if *platform == Platform::CONSOLE => Self::console(chat_id),
            platform if platform.as_str() == WEBHOOK_PLATFORM && !account.is_default() => {
                Self(account.name().to_owned())
            }
            _ => Self::gateway(),
        }
    }

    /// The account under which this scope's webhooks wait, so that a console delivers its own.
    pub fn webhook_account(&self) -> Account {
        let name = if *self == Self::gateway() {
            Account::DEFAULT_NAME
        } else {
            &self.0
        };
        Account::new(Platform::new(WEBHOOK_PLATFORM), name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
