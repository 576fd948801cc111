//! All that one message shows. A forwarded or a quoted message is read in the same way.

use lanegate_adapter::{excerpt, items};
use lanegate_core::Attachment;
use serde_json::Value;

use super::cards::Card;
use super::files::{self, Origin};
use crate::json::words;

const MAX_DESCRIPTION_CHARS: usize = 300;
/// The fields that have no words to read, and what to call each.
const UNREADABLE_FIELDS: [(&str, &str); 3] = [
    ("activity", "an invitation to a game or another activity"),
    ("call", "a call"),
    ("shared_client_theme", "a colour theme"),
];

pub(super) struct Content<'a> {
    pub(super) raw: &'a Value,
    /// What its author typed.
    pub(super) words: &'a str,
    /// Its uploads, stickers and poll. Its cards have files of their own.
    pub(super) files: Vec<Attachment>,
    pub(super) cards: Vec<Card>,
    /// The names of what cannot be read.
    pub(super) gaps: Vec<String>,
}

impl<'a> Content<'a> {
    pub(super) fn read(raw: &'a Value, origin: Option<Origin>) -> Self {
        let mut content = Self {
            raw,
            words: words(&raw["content"]).unwrap_or_default(),
            files: Vec::new(),
            cards: Vec::new(),
            gaps: Vec::new(),
        };
        for embed in items(&raw["embeds"]) {
            content.add_card(Card::from_embed(embed, content.words, origin));
        }
        content.add_card(Card::from_components(&raw["components"], origin));
        for file in items(&raw["attachments"]) {
            content.files.push(files::upload(file, raw, origin));
            content.add_card(Card::from_alt_text(file));
        }
        content.add_stickers();
        content.add_poll();
        for (field, what) in UNREADABLE_FIELDS {
            if !raw[field].is_null() {
                content.add_gap(what);
            }
        }
        content
    }

    pub(super) fn is_empty(&self) -> bool {
        self.words.is_empty()
            && self.files.is_empty()
            && self.cards.is_empty()
            && self.gaps.is_empty()
    }

    /// Its author's words, and then those of its cards.
    pub(super) fn text(&self) -> String {
        let mut paragraphs = vec![self.words.to_owned()];
        paragraphs.extend(self.cards.iter().map(Card::text));
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join("\n")
    }

    pub(super) fn all_files(&self) -> impl Iterator<Item = &Attachment> {
        let in_cards = self.cards.iter().flat_map(|card| &card.files);
        self.files.iter().chain(in_cards)
    }

    pub(super) fn leave_out_previews(&mut self) {
        if self.cards.iter().any(|card| card.is_preview) {
            self.cards.retain(|card| !card.is_preview);
            self.add_gap("a link's preview");
        }
    }

    pub(super) fn add_gap(&mut self, what: &str) {
        if !self.gaps.iter().any(|known| known == what) {
            self.gaps.push(what.to_owned());
        }
    }

    fn add_card(&mut self, card: Card) {
        for gap in &card.gaps {
            self.add_gap(gap);
        }
        if !card.is_empty() {
            self.cards.push(card);
        }
    }

    fn add_stickers(&mut self) {
        let mut stickers = &self.raw["sticker_items"];
        if items(stickers).next().is_none() {
            stickers = &self.raw["stickers"];
        }
        for sticker in items(stickers) {
            match words(&sticker["name"]) {
                Some(name) => self.files.push(described("sticker", name)),
                None => self.add_gap("a sticker"),
            }
        }
    }

    fn add_poll(&mut self) {
        let poll = &self.raw["poll"];
        if poll.is_null() {
            return;
        }
        match words(&poll["question"]["text"]) {
            Some(question) => self.files.push(described("poll", question)),
            None => self.add_gap("a poll's question"),
        }
        self.add_card(Card::from_poll(poll));
    }
}

fn described(kind: &str, description: &str) -> Attachment {
    Attachment::new(kind).with_description(excerpt(description, MAX_DESCRIPTION_CHARS))
}
