//! One limit, and whom it applies to.

use jiff::tz::TimeZone;
use lanegate_core::{Platform, SessionSource};
use lanegate_store::Counter;
use lanegate_util::Millis;
use strum::{Display, EnumString, VariantNames};

use crate::{Period, from_billionths};

/// Who shares a budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Per {
    User,
    Chat,
    Gateway,
}

/// What a budget counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    Messages,
    Tokens,
    /// In billionths of the prices' currency.
    Cost,
}

impl Measure {
    /// What the budget with this [name](Budget::name) counts.
    pub fn of_budget(name: &str) -> Self {
        let (first_word, _) = name.split_once(' ').unwrap_or_default();
        first_word.parse().unwrap_or(Self::Tokens)
    }

    /// Writes an amount for people.
    pub fn show(self, amount: i64) -> String {
        match self {
            Self::Cost => from_billionths(amount),
            _ => amount.to_string(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub per: Per,
    pub period: Period,
    pub measure: Measure,
    pub most: i64,
    pub profile: Option<String>,
    pub platform: Option<Platform>,
    /// If there are any, it applies only to people who have one of them.
    pub roles: Vec<String>,
    pub except_roles: Vec<String>,
}

/// For whom a message is answered, or a model is called.
pub struct Spender<'a> {
    pub profile: &'a str,
    /// `None` for a plugin's own question.
    pub source: Option<&'a SessionSource>,
    /// False for an alert or a schedule, which have a chat and no sender.
    pub is_person: bool,
    pub roles: Vec<String>,
}

impl Budget {
    /// Its name in the store and in reports. The limit is not in it, so that what has been used
    /// still counts after the limit is changed.
    pub fn name(&self) -> String {
        let mut name = format!("{} per {} and {}", self.measure, self.per, self.period);
        if let Some(profile) = &self.profile {
            name += &format!(", profile {profile}");
        }
        if let Some(platform) = &self.platform {
            name += &format!(", on {platform}");
        }
        if !self.roles.is_empty() {
            name += &format!(", for {}", self.roles.join(" or "));
        }
        if !self.except_roles.is_empty() {
            name += &format!(", except {}", self.except_roles.join(" and "));
        }
        name
    }

    /// Whose count the spender adds to, if the budget applies to them.
    pub(crate) fn subject(&self, spender: &Spender) -> Option<String> {
        let has_any = |roles: &[String]| roles.iter().any(|role| spender.roles.contains(role));
        let platform = spender.source.map(SessionSource::platform);
        let applies = self
            .profile
            .as_deref()
            .is_none_or(|name| name == spender.profile)
            && (self.platform.is_none() || self.platform.as_ref() == platform)
            && (self.roles.is_empty() || has_any(&self.roles))
            && !has_any(&self.except_roles);
        if !applies || (self.per == Per::User && !spender.is_person) {
            return None;
        }
        if self.per == Per::Gateway {
            return Some("the gateway".to_owned());
        }

        let source = spender.source?;
        let platform = source.platform();
        Some(match source.user_id() {
            Some(user) if self.per == Per::User => format!("user {platform} {user}"),
            // A chat that speaks as itself counts as one person. A thread counts as its chat.
            _ => {
                let chat = source.parent_chat_id().unwrap_or(source.chat_id());
                format!("chat {platform} {chat}")
            }
        })
    }

    pub(crate) fn counter(&self, subject: &str, zone: &TimeZone) -> Counter {
        Counter {
            subject: subject.to_owned(),
            budget: self.name(),
            ends_at: self.period.end(Millis::now(), zone),
            most: self.most,
        }
    }
}
