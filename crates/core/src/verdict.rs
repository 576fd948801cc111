//! The decisions that hooks return.

use crate::Reply;

/// What a `pre_gateway_dispatch` hook decides. The first plugin that does not abstain wins.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dispatch {
    /// Leave the decision to later plugins.
    Abstain,
    /// Go on unchanged, whatever later plugins say. This does not authorize the sender.
    Allow,
    /// Drop the message silently.
    #[non_exhaustive]
    Skip {
        /// Shown by `lanegate why`.
        reason: String,
    },
    /// Go on with other text, which may be a command.
    #[non_exhaustive]
    Rewrite {
        /// The new text.
        text: String,
    },
}

impl Dispatch {
    /// Drops the message, for a reason that `lanegate why` shows.
    pub fn skip(reason: impl Into<String>) -> Self {
        Self::Skip {
            reason: reason.into(),
        }
    }

    /// Replaces the message's text.
    pub fn rewrite(text: impl Into<String>) -> Self {
        Self::Rewrite { text: text.into() }
    }
}

/// What a `post_gateway_admission` hook decides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Admission {
    /// Go on to the next plugin, and then to the agent.
    Pass,
    /// The plugin has dealt with the message.
    #[non_exhaustive]
    Handled {
        /// The reply to send, if any.
        reply: Option<Reply>,
        /// Whether the exchange goes into the transcript.
        record: bool,
    },
}

impl Admission {
    /// Handles the message without a reply. The agent does not run.
    pub fn handled() -> Self {
        Self::Handled {
            reply: None,
            record: false,
        }
    }

    /// Handles the message with this reply. The agent does not run.
    pub fn reply(reply: impl Into<Reply>) -> Self {
        Self::Handled {
            reply: Some(reply.into()),
            record: false,
        }
    }

    /// Also puts a handled exchange into the transcript, so that the agent knows of it.
    #[must_use]
    pub fn recorded(self) -> Self {
        match self {
            Self::Handled { reply, .. } => Self::Handled {
                reply,
                record: true,
            },
            Self::Pass => Self::Pass,
        }
    }
}

/// What a `pre_gateway_send` hook decides. Each plugin sees the text that the one before it left.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendVerdict {
    /// Send it as it is.
    Pass,
    /// Send other text in its place.
    #[non_exhaustive]
    Rewrite {
        /// The new text.
        text: String,
    },
    /// Send nothing.
    Drop,
}

impl SendVerdict {
    /// Replaces the text.
    pub fn rewrite(text: impl Into<String>) -> Self {
        Self::Rewrite { text: text.into() }
    }
}

/// What an `on_command` hook decides. The first verdict other than `Allow` wins.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandVerdict {
    /// Leave it to later hooks, and then run the command.
    Allow,
    /// Refuse the command.
    #[non_exhaustive]
    Deny {
        /// The reply to send instead of the usual notice.
        reply: Option<Reply>,
    },
    /// The hook has done the command's work.
    #[non_exhaustive]
    Handled {
        /// The reply to send, if any.
        reply: Option<Reply>,
    },
    /// Run another command, if the sender may use that one.
    #[non_exhaustive]
    Rewrite {
        /// Its name, without the slash.
        name: String,
        /// Its arguments.
        args: String,
    },
}

impl CommandVerdict {
    /// Refuses the command, with `reply` or else the usual notice.
    pub fn deny(reply: Option<Reply>) -> Self {
        Self::Deny { reply }
    }

    /// Says that the hook has done the command's work, so the command does not run.
    pub fn handled(reply: Option<Reply>) -> Self {
        Self::Handled { reply }
    }

    /// Runs another command instead.
    pub fn rewrite(name: impl Into<String>, args: impl Into<String>) -> Self {
        Self::Rewrite {
            name: name.into(),
            args: args.into(),
        }
    }
}
