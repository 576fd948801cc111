//! Buttons under a reply, and their presses.

use serde::{Deserialize, Serialize};

use crate::{MessageEvent, Session, SessionSource};

/// A choice under a [`Reply`](crate::Reply). It works for 7 days, in the chat that it was sent to.
///
/// Access is checked for a press as for a message. The press goes to the
/// [`on_button`](crate::Hooks::on_button) hook of the plugin that sent the button. If there is no
/// such hook, the button's value becomes a message from the person who pressed it. After the first
/// press, only the reply's [repeatable](Self::repeatable) buttons still work.
///
/// ```
/// # use lanegate_core::{Button, Hooks, Reply};
/// # fn register(hooks: &mut Hooks) {
/// hooks.command("deploy", "Deploy main", |_, _| async {
///     Ok(Some(Reply::plain("Where to?").with_button(Button::new("Staging", "staging"))))
/// });
/// hooks.on_button(|press, _| async move {
///     let target = press.button().value();
///     Ok(Some(format!("Deploying to {target}.").into()))
/// });
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub(crate) label: String,
    value: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    repeatable: bool,
}

impl Button {
    /// A button that shows the first 70 characters of `label`. Its `value` stays in the gateway, so
    /// nobody can forge it.
    pub fn new(label: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            value: value.into(),
            repeatable: false,
        }
    }

    /// Lets it be pressed any number of times, as in a menu or a poll.
    #[must_use]
    pub fn repeatable(self) -> Self {
        Self {
            repeatable: true,
            ..self
        }
    }

    /// The text on the button.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The value that a press passes to the plugin.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Whether it can be pressed again.
    pub fn is_repeatable(&self) -> bool {
        self.repeatable
    }
}

/// An authorized press of one of a plugin's buttons.
#[derive(Clone, Debug)]
pub struct ButtonPress {
    pub(crate) message: MessageEvent,
    pub(crate) button: Button,
    pub(crate) session: Option<Session>,
    pub(crate) is_admin: bool,
}

impl ButtonPress {
    /// The press as a message, with its number and route.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// Who pressed, and where. In a group that may be anyone who is allowed there.
    pub fn source(&self) -> &SessionSource {
        self.message.source()
    }

    /// The button, as the plugin made it.
    pub fn button(&self) -> &Button {
        &self.button
    }

    /// The conversation that sent the button, open or ended. A send that belonged to no
    /// conversation has none.
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// Whether the person who pressed is an admin.
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl ButtonPress {
    pub fn new(
        message: MessageEvent,
        button: Button,
        session: Option<Session>,
        is_admin: bool,
    ) -> Self {
        Self {
            message,
            button,
            session,
            is_admin,
        }
    }
}

/// A press is this command with the button's token, whether it is tapped or typed.
#[doc(hidden)]
pub const PRESS_COMMAND: &str = "press";
