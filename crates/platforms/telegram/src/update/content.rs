//! Reads what one of Telegram's messages shows, whoever wrote it.

use lanegate_adapter::items;
use lanegate_core::Attachment;
use serde_json::Value;

use super::entities::Formatted;
use super::wire::name_of;
use super::{Me, attachment, rich};

/// All that can be read of a message.
#[derive(Default)]
pub(super) struct Content {
    /// Its words, without any formatting.
    pub(super) text: String,
    /// The quotation that it begins with, as Markdown.
    pub(super) quotation: Option<String>,
    /// The rest of its words, as Markdown.
    pub(super) markdown: String,
    /// The addresses behind its links.
    pub(super) addresses: Vec<String>,
    pub(super) attachments: Vec<Attachment>,
    /// What an app or Telegram shows with it, such as buttons or an invoice.
    pub(super) cards: Vec<String>,
    /// Names what cannot be read.
    pub(super) gaps: Vec<&'static str>,
}

impl Content {
    /// Reads a message, or the `external_reply` of one, which has the same fields.
    pub(super) fn read(message: &Value, me: &Me) -> Self {
        let mut content = Self::default();
        if message["rich_message"].is_object() {
            rich::read(&message["rich_message"], &mut content);
        } else {
            content.read_text(message);
        }
        attachment::read(message, &mut content);
        content.cards.extend(invoice(&message["invoice"]));
        content.cards.extend(giveaway(&message["giveaway"]));
        content.cards.extend(giveaway(&message["giveaway_winners"]));
        content.read_preview(&message["link_preview_options"]);
        // The bot's own buttons tell the agent nothing.
        if message["from"]["id"] != me.id {
            content.cards.extend(buttons(&message["reply_markup"]));
        }
        if message["suggested_post_info"].is_object() {
            content.add_gap("the terms of a suggested post");
        }
        content
    }

    pub(super) fn read_text(&mut self, message: &Value) {
        let text = message["text"].as_str().or(message["caption"].as_str());
        self.text = text.unwrap_or_default().to_owned();
        let formatted = Formatted::of(message);
        self.addresses = formatted.addresses();
        (self.quotation, self.markdown) = match formatted.split_quotation() {
            Some((quotation, rest)) => (Some(quotation), rest),
            None => (None, formatted.markdown()),
        };
    }

    /// A bot gets only the address of a preview, which the sender may have deleted from the text.
    fn read_preview(&mut self, options: &Value) {
        if let Some(url) = options["url"].as_str()
            && options["is_disabled"] != true
            && !self.addresses.iter().any(|address| address == url)
        {
            // People often type an address without its scheme or its last slash.
            let typed = url.split_once("://").map_or(url, |(_, rest)| rest);
            if !self.text.contains(typed.trim_end_matches('/')) {
                self.cards.push(url.to_owned());
            }
        }
    }

    pub(super) fn add_gap(&mut self, what: &'static str) {
        if !self.gaps.contains(&what) {
            self.gaps.push(what);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.trim().is_empty()
            && self.attachments.is_empty()
            && self.cards.is_empty()
            && self.gaps.is_empty()
    }
}

/// Adds each address that `text` does not show on a line of its own.
pub(super) fn add_addresses(text: &mut String, addresses: &[String]) {
    for address in addresses {
        if !text.contains(address) {
            add_line(text, address);
        }
    }
}

pub(super) fn add_line(text: &mut String, line: &str) {
    if !text.is_empty() && !line.is_empty() {
        text.push('\n');
    }
    text.push_str(line);
}

/// The name of the person or chat that first sent a forwarded or quoted message.
pub(super) fn origin_name(origin: &Value) -> Option<String> {
    if let Some(name) = origin["sender_user_name"].as_str() {
        return Some(name.to_owned());
    }
    let name = ["sender_user", "sender_chat", "chat"]
        .iter()
        .find_map(|field| name_of(&origin[field]))?;
    match origin["author_signature"].as_str() {
        Some(signature) => Some(format!("{name} ({signature})")),
        None => Some(name),
    }
}

fn buttons(markup: &Value) -> Option<String> {
    let mut labels = Vec::new();
    for button in items(&markup["inline_keyboard"]).flat_map(items) {
        let label = button["text"].as_str().unwrap_or_default();
        labels.push(match button["url"].as_str() {
            Some(url) => format!("[{label}]({url})"),
            None => label.to_owned(),
        });
    }
    (!labels.is_empty()).then(|| format!("Buttons: {}", labels.join(" | ")))
}

fn invoice(invoice: &Value) -> Option<String> {
    let title = invoice["title"].as_str()?;
    let description = invoice["description"].as_str().unwrap_or_default();
    let amount = &invoice["total_amount"];
    let currency = invoice["currency"].as_str().unwrap_or_default();
    Some(format!(
        "Invoice: {title}\n{description}\nTotal: {amount} in the smallest unit of {currency}"
    ))
}

fn giveaway(giveaway: &Value) -> Option<String> {
    let count = giveaway["winner_count"].as_u64()?;
    let mut text = format!("Giveaway with {count} winners");
    if let Some(prize) = giveaway["prize_description"].as_str() {
        text += &format!("\nPrize: {prize}");
    }
    if let Some(stars) = giveaway["prize_star_count"].as_u64() {
        text += &format!("\nPrize: {stars} Telegram Stars");
    }
    if let Some(months) = giveaway["premium_subscription_month_count"].as_u64() {
        text += &format!("\nPrize: {months} months of Telegram Premium");
    }
    for (field, label) in [("chats", "Chats to join"), ("winners", "Winners")] {
        let names: Vec<_> = items(&giveaway[field]).filter_map(name_of).collect();
        if !names.is_empty() {
            text += &format!("\n{label}: {}", names.join(", "));
        }
    }
    Some(text)
}
