//! One config key of a connector.

/// A key in a platform's table. Its constructor says what kind of value it holds.
///
/// The gateway reads each kind as leniently as it reads its own keys, so a flag may be `"yes"`, and
/// any value may be a `"${VARIABLE}"`. The connector's `Config` gets the plain type that each
/// constructor names.
///
/// ```
/// use lanegate_adapter::connector::Key;
///
/// let token = Key::secret("token")
///     .required()
///     .unique()
///     .variable("PAGER_TOKEN")
///     .help("The bot's token.")
///     .question("The token from Pager's settings page");
/// let timeout = Key::duration("timeout").default("20s");
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Key {
    // The gateway's own crates read these fields. They are not stable API.
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub kind: Kind,
    #[doc(hidden)]
    pub default: Option<String>,
    #[doc(hidden)]
    pub help: Option<&'static str>,
    #[doc(hidden)]
    pub variable: Option<&'static str>,
    #[doc(hidden)]
    pub question: Option<&'static str>,
    #[doc(hidden)]
    pub if_missing: Option<&'static str>,
    #[doc(hidden)]
    pub is_required: bool,
    #[doc(hidden)]
    pub is_inherited: bool,
    #[doc(hidden)]
    pub is_unique: bool,
    #[doc(hidden)]
    pub needs_listener: bool,
}

/// What a key holds. Each has a constructor of the same name on [`Key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Kind {
    Text,
    Secret,
    WebhookSecret,
    Password,
    Url,
    Flag,
    Duration,
    Number,
    List,
}

impl Kind {
    pub fn is_secret(self) -> bool {
        matches!(self, Self::Secret | Self::WebhookSecret | Self::Password)
    }
}

impl Key {
    /// A `String`, without the spaces around it. A number in the file becomes text.
    pub fn text(name: &'static str) -> Self {
        Self::new(name, Kind::Text)
    }

    /// A [`Secret`](super::Secret) that the platform has issued, such as a token.
    ///
    /// Like every secret, it is masked in logs, traces and chats, and `init` saves it in `.env`.
    /// Common mistakes in pasting it are refused, such as spaces and extra quotation marks.
    pub fn secret(name: &'static str) -> Self {
        Self::new(name, Kind::Secret)
    }

    /// A [`Secret`](super::Secret) that the owner chooses, and with which requests prove where
    /// they come from. If the key is required or the account needs a listener, fewer than 8
    /// characters are refused, and fewer than 16 get a warning.
    pub fn webhook_secret(name: &'static str) -> Self {
        Self::new(name, Kind::WebhookSecret)
    }

    /// A [`Secret`](super::Secret) that may hold any character.
    pub fn password(name: &'static str) -> Self {
        Self::new(name, Kind::Password)
    }

    /// A [`Url`](super::Url) that begins with `http://` or `https://`.
    pub fn url(name: &'static str) -> Self {
        Self::new(name, Kind::Url)
    }

    /// A `bool`.
    pub fn flag(name: &'static str) -> Self {
        Self::new(name, Kind::Flag)
    }

    /// A [`Duration`](std::time::Duration) above zero, written like `"30s"` or `"2h"`.
    pub fn duration(name: &'static str) -> Self {
        Self::new(name, Kind::Duration)
    }

    /// A whole number, for any integer type. One that the type cannot hold is refused.
    pub fn number(name: &'static str) -> Self {
        Self::new(name, Kind::Number)
    }

    /// A `Vec<String>` of words, written as an array or as one string with commas. It is empty if
    /// the key is left out.
    pub fn list(name: &'static str) -> Self {
        Self::new(name, Kind::List).default("")
    }

    fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            default: None,
            help: None,
            variable: None,
            question: None,
            if_missing: None,
            is_required: false,
            is_inherited: true,
            is_unique: false,
            needs_listener: false,
        }
    }

    /// The value that holds if the key is left out, as the owner would write it.
    pub fn default(mut self, value: impl ToString) -> Self {
        self.default = Some(value.to_string());
        self
    }

    /// Makes it an error to leave the key out or blank. It then has no default.
    ///
    /// A descriptor's first required key is its main key. A table `[NAME]` that has further
    /// accounts but lacks the main key is no account itself, and only holds what they share.
    pub fn required(mut self) -> Self {
        self.is_required = true;
        self.default = None;
        self
    }

    /// What the error says if this required key is missing, such as where to get its value.
    pub fn if_missing(mut self, message: &'static str) -> Self {
        self.if_missing = Some(message);
        self
    }

    /// A sentence about the key for `lanegate schema`, which editors show.
    pub fn help(mut self, text: &'static str) -> Self {
        self.help = Some(text);
        self
    }

    /// The environment variable that stands for the key when there is no config file. The platform
    /// then runs if the variable of its main key is set.
    ///
    /// A secret or a required key also falls back on its variable when a file leaves it out.
    pub fn variable(mut self, name: &'static str) -> Self {
        self.variable = Some(name);
        self
    }

    /// What `lanegate init` asks, to get the value. It also asks for each required key that has no
    /// question, by the key's name.
    pub fn question(mut self, text: &'static str) -> Self {
        self.question = Some(text);
        self
    }

    /// Keeps `[NAME.accounts.X]` from taking this key from `[NAME]`.
    pub fn not_inherited(mut self) -> Self {
        self.is_inherited = false;
        self
    }

    /// Refuses two accounts with the same value, because they would be the same bot. Such a key is
    /// not inherited.
    pub fn unique(mut self) -> Self {
        self.is_unique = true;
        self.not_inherited()
    }

    /// Says that an account which has this key receives by webhook, so the config must have a
    /// listener. If every account does, use
    /// [`Descriptor::needs_listener`](super::Descriptor::needs_listener).
    pub fn needs_listener(mut self) -> Self {
        self.needs_listener = true;
        self
    }
}
