use lanegate_core::{Platform, Route};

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
        Self::of_chat(route.account().platform(), route.chat_id())
    }

    pub(crate) fn of_chat(platform: &Platform, chat_id: &str) -> Self {
        if *platform == Platform::CONSOLE { Self::console(chat_id) } else { Self::gateway() }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
