//! Turns a message into the text that the agent reads and the transcript keeps.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use lanegate_core::{Attachment, ChatType, MessageContext, MessageEvent, Place};
use lanegate_util::excerpt;

use crate::Profile;

const MAX_QUOTE_CHARS: usize = 2000;
const MAX_NAME_CHARS: usize = 64;
const MAX_TOPIC_CHARS: usize = 200;

/// The message's text, after a line for its quote and for each attachment. In a shared session it
/// begins with the sender's name.
pub(crate) fn prompt(message: &MessageEvent, profile: &Profile) -> String {
    let source = message.source();
    let mut lines = Vec::new();
    if let Some(quote) = message.quote() {
        let author = quote
            .author()
            .map_or_else(|| "a message".to_owned(), safe_name);
        lines.push(format!(
            "[Replying to {author}: \"{}\"]",
            excerpt(quote.text(), MAX_QUOTE_CHARS)
        ));
    }
    if message.is_forwarded() {
        lines.push("[Forwarded or quoted: these are not the sender's own words.]".to_owned());
    }
    lines.extend(
        message
            .attachments()
            .iter()
            .map(|attachment| describe_attachment(attachment, message, profile)),
    );
    let speaker = source
        .user_name()
        .or(source.user_id())
        .filter(|_| profile.key_rules.is_shared(source) && !message.is_internal());
    lines.push(match speaker {
        Some(speaker) => format!("[{}] {}", safe_name(speaker), message.text()),
        None => message.text().to_owned(),
    });
    lines.join("\n")
}

/// The time now, and where the message comes from.
pub(crate) fn context(message: &MessageEvent, timezone: &TimeZone) -> MessageContext {
    let source = message.source();
    let chat_type = match source.chat_type() {
        ChatType::Dm => "direct message",
        ChatType::Channel => "channel",
        ChatType::Thread => "thread",
        _ => "group",
    };
    let place = Place {
        timezone: timezone.iana_name().map(str::to_owned),
        platform: source.platform().to_string(),
        chat_type: chat_type.to_owned(),
        // A direct message's chat is named after its sender.
        chat: source
            .chat_name()
            .filter(|_| source.chat_type() != ChatType::Dm)
            .map(safe_name),
        topic: source
            .chat_topic()
            .map(|topic| excerpt(topic, MAX_TOPIC_CHARS)),
    };
    MessageContext {
        time: Timestamp::now()
            .to_zoned_datetime(timezone.clone())
            .strftime("%A %Y-%m-%d %H:%M %:z")
            .to_string(),
        place,
        sender: source
            .user_name()
            .or(source.user_id())
            .filter(|_| !message.is_internal())
            .map(safe_name),
    }
}

fn describe_attachment(
    attachment: &Attachment,
    message: &MessageEvent,
    profile: &Profile,
) -> String {
    let what = match attachment.name() {
        Some(name) => format!("{} \"{name}\"", attachment.kind()),
        None => attachment.kind().to_owned(),
    };
    match attachment.description() {
        Some(words) => format!("[Attached: {what}: {}]", excerpt(words, MAX_QUOTE_CHARS)),
        None if attachment.path().is_some() && profile.agent.reads(attachment) => {
            format!("[Attached: {what}]")
        }
        None if !message.is_addressed() => format!("[Attached: {what}. You cannot open it.]"),
        None => format!("[Attached: {what}. You cannot open it, and the sender is told so.]"),
    }
}

/// People choose their own names, so a name may not close its brackets or begin a line.
fn safe_name(chosen: &str) -> String {
    excerpt(&chosen.replace(['[', ']'], ""), MAX_NAME_CHARS)
}
