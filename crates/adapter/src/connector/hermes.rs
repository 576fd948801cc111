//! How Hermes sets up a platform, for `lanegate import`.

/// Where Hermes's settings for one platform differ from those that all its platforms share.
///
/// Its tokens are the descriptor's required keys, which are read from their variables.
///
/// ```
/// use lanegate_adapter::connector::{HermesImport, UserLists};
///
/// let hermes = HermesImport::new("channels")
///     .user_lists(UserLists::OwnElseGateway)
///     .flag("auto_thread", "auto_thread");
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct HermesImport {
    // The gateway's own crates read these fields. They are not stable API.
    #[doc(hidden)]
    pub name: Option<&'static str>,
    /// Hermes's name for a credential, and ours.
    #[doc(hidden)]
    pub credentials: Vec<(&'static str, &'static str)>,
    #[doc(hidden)]
    pub word_for_chats: &'static str,
    #[doc(hidden)]
    pub user_lists: UserLists,
    #[doc(hidden)]
    pub is_id: fn(&str) -> bool,
    #[doc(hidden)]
    pub has_allowed_groups: bool,
    #[doc(hidden)]
    pub has_allowed_roles: bool,
    #[doc(hidden)]
    pub is_mention_optional: bool,
    /// Hermes's key, and ours.
    #[doc(hidden)]
    pub flags: Vec<(&'static str, &'static str)>,
    /// Hermes's key, ours, and the ending to take off.
    #[doc(hidden)]
    pub urls: Vec<(&'static str, &'static str, &'static str)>,
}

/// How Hermes combines its lists of allowed users: the variable `NAME_ALLOWED_USERS`, the key
/// `allow_from`, and `GATEWAY_ALLOWED_USERS` for all platforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UserLists {
    /// The variable counts, or else the key. The gateway's users are allowed too.
    OwnAndGateway,
    /// The variable counts, or else the key. The gateway's users count only if both are unset.
    OwnElseGateway,
    /// A user must be in both the variable and the key. The gateway's users count only if the key
    /// is unset.
    VariableAndKey,
}

impl HermesImport {
    /// `word_for_chats` is how its keys end, such as `channels` in `allowed_channels`.
    pub fn new(word_for_chats: &'static str) -> Self {
        Self {
            name: None,
            credentials: Vec::new(),
            word_for_chats,
            user_lists: UserLists::OwnAndGateway,
            is_id: |entry| entry.parse::<i64>().is_ok(),
            has_allowed_groups: false,
            has_allowed_roles: false,
            is_mention_optional: false,
            flags: Vec::new(),
            urls: Vec::new(),
        }
    }

    /// The platform's name in Hermes, if that is not ours.
    pub fn named(mut self, name: &'static str) -> Self {
        self.name = Some(name);
        self
    }

    /// Reads the credential `ours` from the key that Hermes calls `theirs`, or from the variable
    /// `NAME_THEIRS`.
    pub fn credential(mut self, theirs: &'static str, ours: &'static str) -> Self {
        self.credentials.push((theirs, ours));
        self
    }

    /// How it combines its lists of users. The default is [`UserLists::OwnAndGateway`].
    pub fn user_lists(mut self, rule: UserLists) -> Self {
        self.user_lists = rule;
        self
    }

    /// Tells ids from names, which Hermes also takes in its lists. By default ids are numbers.
    pub fn recognizes_ids(mut self, is_id: fn(&str) -> bool) -> Self {
        self.is_id = is_id;
        self
    }

    /// Says that `group_allowed_chats` lets in every member of some groups.
    pub fn allowed_groups(mut self) -> Self {
        self.has_allowed_groups = true;
        self
    }

    /// Says that `allowed_roles` lets in the members with some roles.
    pub fn allowed_roles(mut self) -> Self {
        self.has_allowed_roles = true;
        self
    }

    /// Says that the bot needs no mention, unless `require_mention` is set for the platform or at
    /// the top level.
    pub fn mention_optional(mut self) -> Self {
        self.is_mention_optional = true;
        self
    }

    /// Carries the flag that Hermes calls `theirs` to the key `ours`.
    pub fn flag(mut self, theirs: &'static str, ours: &'static str) -> Self {
        self.flags.push((theirs, ours));
        self
    }

    /// Carries the URL that Hermes calls `theirs` to the key `ours`, without `ending`.
    pub fn url(mut self, theirs: &'static str, ours: &'static str, ending: &'static str) -> Self {
        self.urls.push((theirs, ours, ending));
        self
    }
}
