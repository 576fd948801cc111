//! All that the gateway knows about a platform before it builds an account.

use lanegate_core::{Account, ChatType, SessionSource};

use super::{HermesImport, Key};

type IdCheck = fn(IdKind, &str) -> Result<(), &'static str>;
type ChatSource = fn(Account, &str, Option<&str>) -> SessionSource;

/// A platform's name, its keys, and what the gateway's commands need to know about it. All but the
/// name is optional.
///
/// The platform's table also takes the policy keys that every platform has, such as `allow_users`.
/// The gateway handles those itself.
///
/// ```
/// use lanegate_adapter::connector::{Descriptor, IdKind, Key};
///
/// let descriptor = Descriptor::new("pager", "Pager")
///     .key(Key::secret("token").required().variable("PAGER_TOKEN"))
///     .key(Key::webhook_secret("webhook_secret").required())
///     .needs_listener()
///     .check_ids(|kind, id| match kind {
///         IdKind::User if !id.starts_with('+') => Err("Pager's users are phone numbers, such as +123"),
///         _ => Ok(()),
///     });
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Descriptor {
    // The gateway's own crates read these fields. They are not stable API.
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub title: &'static str,
    #[doc(hidden)]
    pub keys: Vec<Key>,
    /// Each policy key with its variable.
    #[doc(hidden)]
    pub policy_variables: Vec<(&'static str, &'static str)>,
    #[doc(hidden)]
    pub policy_lists: Vec<&'static str>,
    #[doc(hidden)]
    pub check_id: IdCheck,
    #[doc(hidden)]
    pub chat_source: ChatSource,
    #[doc(hidden)]
    pub recognizes_token: fn(&str) -> bool,
    #[doc(hidden)]
    pub hermes: Option<HermesImport>,
    #[doc(hidden)]
    pub needs_listener: bool,
    #[doc(hidden)]
    pub has_short_webhook_path: bool,
    #[doc(hidden)]
    pub dm_id_is_user_id: bool,
    #[doc(hidden)]
    pub drops_cursors_on_restore: bool,
}

/// What an id in the config stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdKind {
    /// A person or a bot, as in `allow_users`.
    User,
    /// A chat, as in `allow_chats`.
    Chat,
    /// A thread, as in a route's `thread_id`.
    Thread,
    /// A role, as in `allow_roles`.
    Role,
}

impl Descriptor {
    /// `name` is the platform's name in the config, in session keys and in URLs. It may hold
    /// lower-case letters, digits and `_`. `title` is how people write it.
    pub fn new(name: &'static str, title: &'static str) -> Self {
        Self {
            name,
            title,
            keys: Vec::new(),
            policy_variables: Vec::new(),
            policy_lists: Vec::new(),
            check_id: |_, _| Ok(()),
            chat_source: |account, chat_id, _| {
                SessionSource::new(account, ChatType::Group, chat_id)
            },
            recognizes_token: |_| false,
            hermes: None,
            needs_listener: false,
            has_short_webhook_path: false,
            dm_id_is_user_id: false,
            drops_cursors_on_restore: false,
        }
    }

    /// Adds a key of the platform's own.
    pub fn key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Names the environment variable that stands for a policy key when there is no config file.
    /// Some have one already, such as `NAME_ALLOWED_USERS` and `NAME_ADMINS`.
    pub fn policy_variable(mut self, key: &'static str, variable: &'static str) -> Self {
        self.policy_variables.push((key, variable));
        self
    }

    /// Gives `Config` a copy of a policy key that is a list, such as `free_response`, as a
    /// `Vec<String>` of the same name. The gateway still enforces the policy.
    pub fn policy_list(mut self, key: &'static str) -> Self {
        self.policy_lists.push(key);
        self
    }

    /// Checks the ids in policy keys and routes. `check` says why an id can match nothing, as when
    /// it is a user's name, and the owner gets that as a warning.
    pub fn check_ids(mut self, check: fn(IdKind, &str) -> Result<(), &'static str>) -> Self {
        self.check_id = check;
        self
    }

    /// Describes a chat that the config names by its id and perhaps a thread's, such as the chat
    /// for alerts. `source` should give what the adapter gives for a message there, so that both
    /// share a session. The gateway adds the thread to it. By default every such chat is a group.
    pub fn chat_source(mut self, source: fn(Account, &str, Option<&str>) -> SessionSource) -> Self {
        self.chat_source = source;
        self
    }

    /// Says that every account receives by [webhook](super::Webhook), so the config must have a
    /// listener. `lanegate init` adds one.
    pub fn needs_listener(mut self) -> Self {
        self.needs_listener = true;
        self
    }

    /// Serves the webhook at `/NAME` as well as at `/platforms/NAME`.
    pub fn short_webhook_path(mut self) -> Self {
        self.has_short_webhook_path = true;
        self
    }

    /// Lets `lanegate init --token TOKEN` choose this platform by the form of the token.
    pub fn recognizes_token(mut self, is_own: fn(&str) -> bool) -> Self {
        self.recognizes_token = is_own;
        self
    }

    /// Says that a DM has the same id as its user, so `lanegate init --admin ID` can also set
    /// `home_chat`.
    pub fn dm_id_is_user_id(mut self) -> Self {
        self.dm_id_is_user_id = true;
        self
    }

    /// Makes `lanegate restore` drop the platform's cursors. Use it if the adapter reads history
    /// from a cursor, and so would answer again all that came after the backup.
    pub fn drops_cursors_on_restore(mut self) -> Self {
        self.drops_cursors_on_restore = true;
        self
    }

    /// Lets `lanegate import` carry this platform's bot from a Hermes home.
    pub fn hermes(mut self, hermes: HermesImport) -> Self {
        self.hermes = Some(hermes);
        self
    }

    /// The first required key.
    #[doc(hidden)]
    pub fn main_key(&self) -> Option<&Key> {
        self.keys.iter().find(|key| key.is_required)
    }

    #[doc(hidden)]
    pub fn find_key(&self, name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.name == name)
    }
}
