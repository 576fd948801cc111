//! The checked config, as the pipeline reads it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use lanegate_budgets::{Budget, Prices};
use lanegate_core::{
    Account, Addressee, Agent, ChatType, KeyRules, Platform, Route, SessionSource,
};
use lanegate_media::Transcriber;
use lanegate_schedules::Schedule;
use lanegate_util::Secrets;
use strum::{EnumString, VariantNames};

use crate::{Notices, RoleRule};

/// Everything from the config that decides what happens to a message.
pub struct Settings {
    pub policies: HashMap<Account, Policy>,
    pub routes: Vec<RouteRule>,
    pub default_profile: Profile,
    pub profiles: BTreeMap<String, Profile>,
    pub notices: Notices,
    pub notify_on_expiry: bool,
    pub notify_on_shutdown: bool,
    pub concurrent_turns: usize,
    pub media: MediaSettings,
    pub secrets: Secrets,
    pub timezone: TimeZone,
    /// By name.
    pub schedules: BTreeMap<String, Schedule>,
    pub reminders: ReminderLimits,
    pub roles: Vec<RoleRule>,
    pub budgets: Vec<Budget>,
    pub prices: Prices,
    pub handoff: Option<HandoffSettings>,
    /// How long transcripts are kept, if not for good.
    pub keep_records: Option<Duration>,
    /// Where copies of transcripts are written for imported hooks.
    pub transcript_copies: PathBuf,
}

/// Where staff take over conversations.
#[derive(Clone)]
pub struct HandoffSettings {
    pub chat: Route,
    /// The ids to ping with each card and reminder.
    pub ping: Vec<String>,
    pub remind_after: Option<Duration>,
    /// How often one person may ask for staff in an hour.
    pub per_hour: u32,
}

/// What bounds people's reminders.
#[derive(Clone, Copy)]
pub struct ReminderLimits {
    pub per_user: u32,
    /// The shortest time between two runs of one reminder.
    pub min_interval: Duration,
}

/// Where received files are kept, and how large a file may be.
#[derive(Clone)]
pub struct MediaSettings {
    pub folder: PathBuf,
    /// The size limit of one file, received or sent.
    pub max_mib: usize,
    /// The size limit of the whole folder.
    pub quota_bytes: u64,
    pub keep: Duration,
}

impl MediaSettings {
    pub fn max_bytes(&self) -> usize {
        self.max_mib.saturating_mul(1 << 20)
    }
}

impl Settings {
    /// Returns the account's policy. An account that has none admits nobody.
    pub fn policy(&self, account: &Account) -> &Policy {
        static CLOSED: LazyLock<Policy> = LazyLock::new(Policy::closed);
        self.policies.get(account).unwrap_or(&CLOSED)
    }

    /// Returns the named profile, or else the default one, since a stored message may name a
    /// profile that has been removed from the config.
    pub fn profile(&self, name: &str) -> &Profile {
        self.profiles.get(name).unwrap_or(&self.default_profile)
    }

    /// The home chats, each listed once. If several bots share one, the first account in sort order
    /// sends to it.
    pub fn homes(&self) -> Vec<&Route> {
        let mut homes: Vec<_> = self
            .policies
            .values()
            .filter_map(|policy| policy.home.as_ref())
            .collect();
        homes.sort_by(|a, b| a.account().cmp(b.account()));
        let mut by_chat = BTreeMap::new();
        for home in homes {
            let chat = (home.account().platform(), home.chat_id());
            by_chat.entry(chat).or_insert(home);
        }
        by_chat.into_values().collect()
    }

    pub fn all_profiles(&self) -> impl Iterator<Item = &Profile> {
        std::iter::once(&self.default_profile).chain(self.profiles.values())
    }
}

/// An agent, and the rules for the sessions that it serves.
pub struct Profile {
    pub name: Arc<str>,
    pub agent: Arc<dyn Agent>,
    pub transcriber: Option<Arc<dyn Transcriber>>,
    pub turn_timeout: Duration,
    /// How long a turn waits for a model that does not answer. It may be zero.
    pub outage_patience: Duration,
    pub history_chars: usize,
    pub compresses: bool,
    pub tool_timeout: Duration,
    pub approvals: ApprovalMode,
    pub approvers: Approvers,
    pub approval_timeout: Duration,
    pub clarify_timeout: Duration,
    pub busy: Busy,
    pub idle_expiry: Option<Duration>,
    /// The time of day at which its sessions end.
    pub daily_reset: Option<Time>,
    pub key_rules: KeyRules,
    pub see_unaddressed: bool,
}

/// Who may do what on one account.
#[derive(Clone, Debug)]
pub struct Policy {
    pub allow_users: IdSet,
    pub allow_chats: IdSet,
    /// If there are any, the only groups and channels that the bot takes part in.
    pub only_chats: IdSet,
    pub ignore_chats: IdSet,
    pub allow_roles: IdSet,
    pub allow_all: bool,
    pub allow_bots: AllowBots,
    pub admins: IdSet,
    pub user_commands: IdSet,
    pub home: Option<Route>,
    pub unknown_dm: UnknownDm,
    pub require_mention: bool,
    pub free_response: IdSet,
    pub listen_only: IdSet,
    pub streaming: bool,
    pub pace: bool,
}

impl Policy {
    /// Admits nobody, and offers no pairing.
    pub fn closed() -> Self {
        Self {
            unknown_dm: UnknownDm::Ignore,
            ..Self::default()
        }
    }

    /// Whether `allow_bots` lets in a message that a bot has sent.
    pub fn admits_bot(&self, source: &SessionSource, addressee: Addressee) -> bool {
        let is_addressed = addressee == Addressee::Bot || source.chat_type() == ChatType::Dm;
        self.allow_bots == AllowBots::All
            || (self.allow_bots == AllowBots::Mentions && is_addressed)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allow_users: IdSet::default(),
            allow_chats: IdSet::default(),
            only_chats: IdSet::default(),
            ignore_chats: IdSet::default(),
            allow_roles: IdSet::default(),
            allow_all: false,
            allow_bots: AllowBots::None,
            admins: IdSet::default(),
            user_commands: IdSet::everything(),
            home: None,
            unknown_dm: UnknownDm::Pair,
            require_mention: true,
            free_response: IdSet::default(),
            listen_only: IdSet::default(),
            streaming: true,
            pace: true,
        }
    }
}

/// A set of ids or names, in which `*` matches everything.
#[derive(Clone, Debug, Default)]
pub struct IdSet(HashSet<String>);

impl IdSet {
    pub fn everything() -> Self {
        Self::from_iter(["*"])
    }

    pub fn contains(&self, id: &str) -> bool {
        self.names(id) || self.names("*")
    }

    /// Whether `id` itself is listed, and not only matched by `*`.
    pub fn names(&self, id: &str) -> bool {
        self.0.contains(id)
    }

    /// The ids that are listed, without `*`, in no order.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|id| *id != "*")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Into<String>> FromIterator<T> for IdSet {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        Self(ids.into_iter().map(Into::into).collect())
    }
}

/// Sends the messages that match all of its fields to a profile.
#[derive(Clone, Debug)]
pub struct RouteRule {
    pub platform: Platform,
    pub account: Option<String>,
    pub guild_id: Option<String>,
    pub chat_id: Option<String>,
    pub thread_id: Option<String>,
    pub user_id: Option<String>,
    pub profile: String,
}

/// What happens to a message that arrives during its session's turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Busy {
    #[default]
    Queue,
    Interrupt,
    Collect,
    Steer,
}

/// Who decides on a tool call that needs approval: a person, a model first, or nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalMode {
    #[default]
    Manual,
    Smart,
    Off,
}

/// Which people may approve a tool call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Approvers {
    /// The listed user who has asked, or an admin.
    #[default]
    Requester,
    Admins,
    /// An admin who has not asked.
    Others,
}

/// What happens to a direct message from a stranger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum UnknownDm {
    Pair,
    Ignore,
}

/// Which messages from other bots are let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum AllowBots {
    None,
    Mentions,
    All,
}
