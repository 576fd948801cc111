//! Makes one of the gateway's messages from one or more of Telegram's.

use std::time::{Duration, UNIX_EPOCH};

use lanegate_core::{Account, Addressee, Attachment, Inbound, Part};
use serde_json::Value;

use super::content::{Content, add_addresses, add_line, origin_name};
use super::entities::quoted;
use super::group::separator_after;
use super::wire::{Message, name_of};
use super::{Me, Reason, mention, quote, service, source};

/// Makes one message with the words and files of all `members`. The rest comes from `first`, of
/// which `message` is the parsed form.
pub(super) fn read(
    account: &Account,
    me: &Me,
    message: &Message,
    first: &Value,
    members: &[&Value],
) -> Result<Inbound, Reason> {
    if message.from.as_ref().is_some_and(|user| user.id == me.id) {
        return Err("the bot's own message".to_owned());
    }
    let mut whole = Whole::default();
    for member in members {
        let mut content = Content::read(member, me);
        if content.is_empty() {
            if let Some(kind) = service::kind_of(member) {
                return Err(format!("a service message ({kind})"));
            }
            if member["text"].is_string() {
                return Err("a message without words".to_owned());
            }
            content.add_gap("a message of an unknown kind");
        }
        whole.add(me, member, content);
    }

    let source = source(account, message, first);
    let inbound = Inbound::new(source, message.message_id.to_string(), whole.full_text())
        .with_addressee(whole.addressee)
        .with_sent_at(UNIX_EPOCH + Duration::from_secs(message.date.into()))
        .with_forwarded(!whole.borrowed.is_empty())
        // A DM's message ids start again when the account gets another bot.
        .with_dedupe_key(format!("{}:{}", me.id, message.message_id));
    Ok(quote::add(whole.add_parts_to(inbound), first, me))
}

/// What the members of an album or a paste say together.
#[derive(Default)]
struct Whole {
    addressee: Addressee,
    /// Everyone's words as they are shown, without the bot's name.
    text: String,
    addresses: Vec<String>,
    own: Section,
    /// What is forwarded, quoted or written by an inline bot.
    borrowed: Vec<Section>,
    cards: Vec<String>,
    gaps: Vec<&'static str>,
    /// What goes before the next member's words.
    separator: &'static str,
}

/// One author's words and files.
#[derive(Default)]
struct Section {
    author: Option<String>,
    markdown: String,
    attachments: Vec<Attachment>,
}

impl Whole {
    fn add(&mut self, me: &Me, message: &Value, content: Content) {
        if self.addressee == Addressee::Anyone {
            self.addressee = mention::addressee(me, message, &content.text);
        }
        let separator = std::mem::replace(&mut self.separator, separator_after(message));
        let text = mention::without_own_name(me, &content.text);
        append(&mut self.text, separator, &text);
        self.addresses.extend(content.addresses);
        self.cards.extend(content.cards);
        self.gaps.extend(content.gaps);

        let mut markdown = mention::without_own_name(me, &content.markdown);
        let origin = &message["forward_origin"];
        let section = if origin.is_object() || message["via_bot"].is_object() {
            if let Some(quotation) = &content.quotation {
                markdown = format!("{}\n\n{markdown}", quoted(quotation));
            }
            self.section_of(origin_name(origin).or(name_of(&message["via_bot"])))
        } else {
            if let Some(quotation) = &content.quotation {
                append(&mut self.section_of(None).markdown, separator, quotation);
            }
            &mut self.own
        };
        append(&mut section.markdown, separator, &markdown);
        section.attachments.extend(content.attachments);
    }

    /// The section for someone else's next words. It is the last one, if that is theirs too.
    fn section_of(&mut self, author: Option<String>) -> &mut Section {
        if self
            .borrowed
            .last()
            .is_none_or(|last| last.author != author)
        {
            self.borrowed.push(Section {
                author,
                ..Section::default()
            });
        }
        let last = self.borrowed.len() - 1;
        &mut self.borrowed[last]
    }

    /// The text for hooks. Guards go by it, so it has the addresses and cards that the agent reads.
    fn full_text(&self) -> String {
        let mut text = self.text.clone();
        add_addresses(&mut text, &self.addresses);
        for card in &self.cards {
            add_line(&mut text, &quoted(card));
        }
        text
    }

    fn add_parts_to(self, mut inbound: Inbound) -> Inbound {
        let text_says_all = self.borrowed.is_empty() && self.own.markdown == inbound.text();
        if !text_says_all && !self.own.markdown.is_empty() {
            inbound = inbound.with_part(Part::words(self.own.markdown));
        }
        for attachment in self.own.attachments {
            inbound = inbound.with_attachment(attachment);
        }
        for section in self.borrowed {
            let mut part = Part::forward(section.markdown);
            if let Some(author) = section.author {
                part = part.with_author(author);
            }
            for attachment in section.attachments {
                part = part.with_attachment(attachment);
            }
            inbound = inbound.with_part(part);
        }
        for card in self.cards {
            inbound = inbound.with_part(Part::card(card));
        }
        for gap in self.gaps {
            inbound = inbound.with_part(Part::gap(gap));
        }
        inbound
    }
}

fn append(text: &mut String, separator: &str, more: &str) {
    if more.trim().is_empty() {
        return;
    }
    if !text.is_empty() {
        text.push_str(separator);
    }
    text.push_str(more);
}
