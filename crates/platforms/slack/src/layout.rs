//! Lays out a chunk as the `text` and `blocks` of a message.

use lanegate_core::{Button, Outbound};
use serde_json::{Value, json};

use crate::markdown::is_markdown;
use crate::{mrkdwn, tags};

/// How many elements one `actions` block holds.
pub(crate) const MAX_BUTTONS: usize = 25;

/// What a message shows. Where it has blocks, its text is only for notifications.
pub(crate) struct Layout {
    pub(crate) text: String,
    pub(crate) blocks: Vec<Value>,
}

impl Layout {
    /// Has Slack draw a chunk of Markdown, below a `heading` if there is one.
    pub(crate) fn markdown(message: &Outbound, heading: Option<Value>) -> Self {
        let mut blocks = Vec::from_iter(heading);
        blocks.push(json!({ "type": "markdown", "text": message.text() }));
        blocks.extend(actions(message));
        Self {
            text: mrkdwn::from_markdown(message.text()),
            blocks,
        }
    }

    /// Shows any chunk in mrkdwn or as plain text, with blocks only if it has buttons.
    pub(crate) fn basic(message: &Outbound) -> Self {
        let text = if is_markdown(message) {
            mrkdwn::from_markdown(message.text())
        } else {
            message.text().to_owned()
        };
        let blocks = match actions(message) {
            Some(actions) if message.is_plain() => vec![plain_block(&text), actions],
            Some(actions) => vec![
                json!({ "type": "section", "text": verbatim(&text) }),
                actions,
            ],
            None => Vec::new(),
        };
        Self { text, blocks }
    }

    /// An update has no `mrkdwn` switch, so only a block keeps its text plain.
    pub(crate) fn basic_for_edit(message: &Outbound) -> Self {
        let mut layout = Self::basic(message);
        if message.is_plain() && layout.blocks.is_empty() {
            layout.blocks.push(plain_block(&layout.text));
        }
        layout
    }

    /// The fields of a new message, without its address.
    pub(crate) fn into_new_message(self, message: &Outbound) -> Value {
        let mut request = json!({ "text": self.text, "mrkdwn": !message.is_plain() });
        if !self.blocks.is_empty() {
            request["blocks"] = self.blocks.into();
        }
        if !message.allows_previews() {
            request["unfurl_links"] = false.into();
            request["unfurl_media"] = false.into();
        }
        request
    }
}

/// The block with a message's buttons, if it has any.
pub(crate) fn actions(message: &Outbound) -> Option<Value> {
    let buttons: Vec<Value> = message.buttons().iter().map(button).collect();
    (!buttons.is_empty()).then(|| json!({ "type": "actions", "elements": buttons }))
}

/// A line of small print with a link.
pub(crate) fn link_line(url: &str, label: &str) -> Value {
    let link = tags::link(url, &mrkdwn::escape(label));
    json!({ "type": "context", "elements": [verbatim(&link)] })
}

/// Without `verbatim`, Slack turns "@here" into a ping.
fn verbatim(text: &str) -> Value {
    json!({ "type": "mrkdwn", "text": text, "verbatim": true })
}

/// Slack reads no markup in a rich text's `text` element. A section would do as well, but Slack
/// refuses to put one in the place of a draft, which it keeps as rich text.
fn plain_block(escaped: &str) -> Value {
    let text = json!({ "type": "text", "text": mrkdwn::unescape(escaped) });
    let section = json!({ "type": "rich_text_section", "elements": [text] });
    json!({ "type": "rich_text", "elements": [section] })
}

fn button(button: &Button) -> Value {
    json!({
        "type": "button",
        "text": { "type": "plain_text", "text": button.label() },
        "action_id": button.value(),
        "value": button.value(),
    })
}
