//! Converts Discord's messages, from events and from history, into Lanegate's.
//!
//! A message's text keeps Discord's notation, for hooks. Its parts have names in place of ids.

mod cards;
mod content;
mod files;
mod kinds;
mod names;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_adapter::items;
use lanegate_adapter::markup::is_quotation;
use lanegate_core::{Account, Addressee, ChatType, Inbound, Part, Quote};
use serde_json::Value;

use self::content::Content;
pub(crate) use self::files::Origin;
pub(crate) use self::kinds::{REPLY, THREAD_STARTER};
use self::names::Names;
use crate::directory::{Channel, Directory, display_name};
use crate::json::id;

/// Above its lowest 22 bits, an id holds the milliseconds since the start of 2015.
const EPOCH: Duration = Duration::from_millis(1_420_070_400_000);
pub(crate) const TIME_SHIFT: u32 = 22;
/// The type of a `message_reference` that forwards a message.
const FORWARD: u8 = 1;

/// The ids by which people mention the bot.
#[derive(Clone, Copy)]
struct Me<'a> {
    id: &'a str,
    role: Option<&'a str>,
}

/// The lowest id that a message sent at `time` can have.
pub(crate) fn id_at(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH + EPOCH).unwrap_or_default();
    u64::try_from(since.as_millis()).unwrap_or_default() << TIME_SHIFT
}

fn time_of(id: u64) -> SystemTime {
    UNIX_EPOCH + EPOCH + Duration::from_millis(id >> TIME_SHIFT)
}

/// Reads the messages of one channel.
pub(crate) struct Reader<'a> {
    pub(crate) account: &'a Account,
    pub(crate) bot_id: &'a str,
    pub(crate) directory: &'a Directory,
    pub(crate) channel: &'a Channel,
}

impl Reader<'_> {
    /// Converts a message. The error says why it is ignored.
    pub(crate) fn read(&self, raw: &Value) -> Result<Inbound, String> {
        let message_id: u64 = id(&raw["id"]).ok_or("a message without a readable id")?;
        let source = self
            .channel
            .source(self.account, &raw["author"], &raw["member"]);
        if source.user_id().is_none() {
            return Err("a message without an author".to_owned());
        }
        if let Some(what) = kinds::describe_system_message(raw) {
            return Err(what);
        }

        let origin = Origin::of(raw);
        let mut own = Content::read(raw, origin);
        let forwards = forwards(raw, origin);
        if own.is_empty() && forwards.is_empty() {
            return Err("a message with nothing readable in it".to_owned());
        }

        let own_role = self.directory.own_role(self.channel);
        let me = Me {
            id: self.bot_id,
            role: own_role.as_deref(),
        };
        let words = match after_leading_mention(me, own.words) {
            // A bare mention stays, or else the message would be empty.
            Some("") if own.cards.is_empty() && forwards.is_empty() => own.words,
            Some(rest) => rest,
            None => own.words,
        };
        // A preview's words would become arguments of the command.
        if words.starts_with(['/', '!']) {
            own.leave_out_previews();
        }

        let addressee = addressee(me, raw, source.chat_type());
        let is_quoted = is_quotation(words);
        // Only the first message of a forum's post has the id of its own channel.
        let is_post = message_id == self.channel.id.get();
        let title = self.channel.name.as_deref().filter(|_| is_post);
        let text = full_text(words, title, &own, &forwards);
        let mut inbound = Inbound::new(source, message_id.to_string(), text)
            .with_addressee(addressee)
            .with_forwarded(is_quoted)
            .with_edited(raw["edited_timestamp"].is_string())
            .with_sent_at(time_of(message_id));

        let names = self.names(raw);
        if is_quoted {
            inbound = inbound.with_part(Part::forward(names.apply(words)));
        } else if !words.is_empty() {
            inbound = inbound.with_part(Part::words(names.apply(words)));
        }
        if let Some(title) = title {
            inbound = inbound.with_part(Part::title(title));
        }
        for file in own.files.drain(..) {
            inbound = inbound.with_attachment(file);
        }
        for card in own.cards {
            inbound = inbound.with_part(card.into_part(&names));
        }
        for gap in own.gaps {
            inbound = inbound.with_part(Part::gap(gap));
        }
        for forward in forwards {
            inbound = self.add_forward(inbound, forward);
        }
        Ok(self.add_quote(inbound, raw))
    }

    /// Discord does not say who wrote a forwarded message.
    fn add_forward(&self, mut inbound: Inbound, forward: Content) -> Inbound {
        let mut part = Part::forward(self.names(forward.raw).apply(&forward.text()));
        for file in forward.all_files() {
            part = part.with_attachment(file.clone());
        }
        inbound = inbound.with_part(part);
        for gap in &forward.gaps {
            inbound = inbound.with_part(Part::gap(format!("{gap}, in the forwarded message")));
        }
        inbound
    }

    fn add_quote(&self, mut inbound: Inbound, raw: &Value) -> Inbound {
        let quoted = &raw["referenced_message"];
        let Some(quoted_id) = quoted["id"].as_str() else {
            if raw["type"] != REPLY {
                return inbound;
            }
            // Null means deleted. The field is missing if Discord has not looked the message up.
            let gap = match raw.get("referenced_message") {
                Some(_) => "the message that this replies to, which has been deleted",
                None => "the message that this replies to, which Discord did not supply",
            };
            return inbound.with_part(Part::gap(gap));
        };

        let origin = Origin::of(raw);
        let mut content = Content::read(quoted, origin);
        content.gaps.extend(kinds::describe_system_message(quoted));
        let forwards = forwards(quoted, origin);
        let mut text = full_text(content.words, None, &content, &forwards);
        // Hooks and the agent read the same text of a quote, so its ids stay and names follow.
        text += &self.names(quoted).legend(&text);

        let mut quote = Quote::new(quoted_id, text);
        if let Some(author) = display_name(&quoted["author"]) {
            quote = quote.with_author(author);
        }
        if let Some(id) = quoted["author"]["id"].as_str()
            && id != self.bot_id
        {
            quote = quote.with_author_id(id);
        }
        for content in std::iter::once(&content).chain(&forwards) {
            for file in content.all_files() {
                quote = quote.with_attachment(file.clone());
            }
            for gap in &content.gaps {
                inbound = inbound.with_part(Part::gap(format!("{gap}, in the quoted message")));
            }
        }
        inbound.with_quote(quote)
    }

    fn names<'a>(&'a self, message: &'a Value) -> Names<'a> {
        Names {
            message,
            directory: self.directory,
            channel: self.channel,
        }
    }
}

/// The messages that this one forwards.
fn forwards(raw: &Value, origin: Option<Origin>) -> Vec<Content<'_>> {
    let mut snapshots: Vec<&Value> = items(&raw["message_snapshots"])
        .map(|snapshot| &snapshot["message"])
        .collect();
    if snapshots.is_empty() && raw["message_reference"]["type"] == FORWARD {
        snapshots.push(&Value::Null);
    }
    let mut forwards = Vec::new();
    for snapshot in snapshots {
        let mut forward = Content::read(snapshot, origin);
        if forward.is_empty() {
            forward.add_gap("content that Discord did not supply");
        }
        forwards.push(forward);
    }
    forwards
}

/// All the words of a message: the sender's, and then the others on quoted lines.
fn full_text(words: &str, title: Option<&str>, own: &Content, forwards: &[Content]) -> String {
    let mut paragraphs = vec![words.to_owned()];
    paragraphs.extend(title.map(quote_lines));
    for card in &own.cards {
        // Bots and webhooks often write in embeds alone, and those are then the message's text.
        if own.words.is_empty() && card.is_embed {
            paragraphs.push(card.text());
        } else {
            paragraphs.push(quote_lines(&card.text()));
        }
    }
    for forward in forwards {
        paragraphs.push(quote_lines(&forward.text()));
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n")
}

fn quote_lines(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}

fn addressee(me: Me, raw: &Value, chat_type: ChatType) -> Addressee {
    let mentions_me = items(&raw["mentions"]).any(|user| user["id"] == me.id);
    let mentions_my_role = me
        .role
        .is_some_and(|mine| items(&raw["mention_roles"]).any(|role| role == mine));
    let replies_to_me = raw["referenced_message"]["author"]["id"] == me.id;
    if mentions_me || mentions_my_role || replies_to_me {
        Addressee::Bot
    } else if items(&raw["mentions"]).any(|user| user["bot"] == true) {
        Addressee::Other
    } else if chat_type == ChatType::Thread {
        Addressee::Thread
    } else {
        Addressee::Anyone
    }
}

/// What follows the mention of the bot, if the text begins with one.
fn after_leading_mention<'a>(me: Me, text: &'a str) -> Option<&'a str> {
    let (target, rest) = text.trim_start().strip_prefix("<@")?.split_once('>')?;
    let is_me = match target.strip_prefix('&') {
        Some(role) => me.role == Some(role),
        None => target.trim_start_matches('!') == me.id,
    };
    is_me.then(|| rest.trim_start_matches([',', ':']).trim_start())
}
