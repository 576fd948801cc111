//! How a message reads to the agent and in the transcript.

use lanegate_core::internal::excerpt;
use lanegate_core::{KeyRules, MessageEvent};

const MAX_QUOTE_CHARS: usize = 2000;
const MAX_NAME_CHARS: usize = 64;

pub(crate) fn prompt(message: &MessageEvent, rules: KeyRules) -> String {
    let (source, mut lines) = (message.source(), Vec::new());
    if let Some(quote) = message.quote() {
        let author = quote.author().map_or_else(|| "a message".to_owned(), name);
        lines.push(format!("[Replying to {author}: \"{}\"]", excerpt(quote.text(), MAX_QUOTE_CHARS)));
    }
    for attachment in message.attachments() {
        lines.push(format!("[Attached: {}. You cannot open it; say so if it matters.]", attachment.kind()));
    }
    let speaker =
        source.user_name().or(source.user_id()).filter(|_| source.is_shared(rules) && !message.is_internal());
    lines.push(match speaker {
        Some(speaker) => format!("[{}] {}", name(speaker), message.text()),
        None => message.text().to_owned(),
    });
    lines.join("\n")
}

/// People choose their own names, so a name may not close its brackets or begin a line.
fn name(chosen: &str) -> String {
    excerpt(&chosen.replace(['[', ']'], ""), MAX_NAME_CHARS)
}
