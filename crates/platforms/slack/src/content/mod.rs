//! Reads all that a message shows: its text, blocks, files and attachments.
//!
//! Everything is first written in the notation of a message's `text`, with its escapes and tags.
//! The text for hooks and the parts for the agent are both made from that, so they have the same
//! words. The recursion here is bounded by the JSON parser's limit on nesting.

mod attachments;
mod blocks;
mod files;
mod rich_text;
#[cfg(test)]
mod tests;

use lanegate_adapter::items;
use lanegate_adapter::markup::is_quotation;
use lanegate_core::{Attachment, Inbound, Part, SessionSource};
use serde_json::Value;

pub(crate) use self::files::{FILE_ID_PREFIX, download_url};
use crate::json::filled;
use crate::names::{Names, Subject};
use crate::tags;

/// Whose words a piece has.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    Words,
    Forward,
    #[default]
    Card,
    /// A card that Slack or an app has made for a link.
    Preview,
}

/// One thing that a message shows beside its text.
#[derive(Default)]
struct Piece {
    kind: Kind,
    author: Option<String>,
    lines: Vec<String>,
    files: Vec<Attachment>,
    /// Names what cannot be read.
    gaps: Vec<String>,
}

impl Piece {
    fn new(kind: Kind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    fn text(&self) -> String {
        self.lines.join("\n")
    }

    fn add_line(&mut self, line: impl Into<String>) {
        let line = line.into();
        if !line.trim().is_empty() {
            self.lines.push(line);
        }
    }

    /// Adds a field that is in Slack's notation already.
    fn add_field(&mut self, field: &Value) {
        self.add_line(field.as_str().unwrap_or_default());
    }

    /// Adds a label, with the address behind it if there is one.
    fn add_link(&mut self, url: &Value, label: &str) {
        match filled(url) {
            Some(url) => self.add_line(tags::link(url, label)),
            None => self.add_line(label),
        }
    }

    fn add_gap(&mut self, what: impl Into<String>) {
        self.gaps.push(what.into());
    }

    /// Names something of a `kind` that Slack has added since this was written.
    fn add_unknown(&mut self, what: &str, kind: &str) {
        let is_name = kind.len() <= 40 && kind.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        if is_name && !kind.is_empty() {
            self.add_gap(format!("{what} of kind {kind}"));
        } else {
            self.add_gap(format!("{what} of an unknown kind"));
        }
    }

    /// Adds the blocks of a message, without those that only repeat its `text`.
    fn add_blocks_beside(&mut self, text: &str, blocks: &Value) {
        for block in items(blocks) {
            self.add_block_beside(text, block);
        }
    }

    fn add_block_beside(&mut self, text: &str, block: &Value) {
        let start = self.lines.len();
        blocks::read(block, self);
        let mut added = self.lines.iter().skip(start);
        let is_repeated = if block["type"] == "rich_text" {
            added.all(|line| has_words_of(text, line))
        } else {
            added.all(|line| text.contains(line.as_str()))
        };
        if is_repeated {
            self.lines.truncate(start);
        }
    }
}

/// Slack makes a message's `text` from its rich text, with marks and numbers of its own. So only
/// letters and digits are compared. A mark can be inside a word.
fn has_words_of(text: &str, rich_text: &str) -> bool {
    let letters: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
    let mut rest = letters.as_str();
    for line in rich_text.lines() {
        let line = rich_text::without_list_marker(line);
        for word in line.split(|c: char| !c.is_alphanumeric()) {
            match rest.split_once(word) {
                Some((_, after)) => rest = after,
                None => return false,
            }
        }
    }
    true
}

/// All that a message shows.
pub(crate) struct Content {
    /// The message's `text`. For an app that sends blocks, it is only the notification.
    pub(crate) own_text: String,
    own_files: Vec<Attachment>,
    pieces: Vec<Piece>,
}

impl Content {
    pub(crate) fn read(raw: &Value) -> Self {
        let own_text = raw["text"].as_str().unwrap_or_default();
        let is_from_app = raw["bot_id"].is_string();
        let mut words = Piece::new(Kind::Words);
        let mut card = Piece::new(Kind::Card);
        for block in items(&raw["blocks"]) {
            let is_typed = block["type"] == "rich_text" || blocks::is_table(block);
            if is_typed && !is_from_app {
                words.add_block_beside(own_text, block);
            } else {
                card.add_block_beside(own_text, block);
            }
        }
        if raw["streaming_state"] == "in_progress" {
            card.add_gap("the rest of a message that is still being written");
        }

        let mut about_files = Piece::new(Kind::Card);
        for file in items(&raw["files"]) {
            files::read(file, &mut about_files);
        }
        let own_files = std::mem::take(&mut about_files.files);

        let mut pieces = vec![words, card, about_files];
        for attachment in items(&raw["attachments"]) {
            pieces.push(attachments::read(attachment, is_from_app));
        }
        let has_forward = pieces.iter().any(|piece| piece.kind == Kind::Forward);
        if !has_forward && links_to_message(own_text) {
            pieces[0].add_gap("the Slack message behind a link");
        }
        // The sender's own words come first.
        pieces.sort_by_key(|piece| piece.kind != Kind::Words);
        Self {
            own_text: own_text.to_owned(),
            own_files,
            pieces,
        }
    }

    /// Leaves out the previews of links, which would otherwise be part of a command's arguments.
    pub(crate) fn drop_previews(&mut self) {
        self.pieces.retain(|piece| piece.kind != Kind::Preview);
    }

    /// What it shows beside its own text, in Slack's notation.
    pub(crate) fn other_text(&self) -> String {
        let lines = self.pieces.iter().flat_map(|piece| &piece.lines);
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn is_empty(&self) -> bool {
        let has_something = |piece: &Piece| {
            !piece.lines.is_empty() || !piece.files.is_empty() || !piece.gaps.is_empty()
        };
        self.own_text.trim().is_empty()
            && self.own_files.is_empty()
            && !self.pieces.iter().any(has_something)
    }

    /// What it needs names for.
    pub(crate) fn subjects(&self) -> Vec<Subject> {
        let mut subjects = tags::subjects(&self.own_text);
        for piece in &self.pieces {
            subjects.extend(tags::subjects(piece.author.as_deref().unwrap_or_default()));
            subjects.extend(tags::subjects(&piece.text()));
        }
        subjects
    }

    /// The sender's own words, followed by everyone else's. Each line of those is quoted, so that
    /// they cannot be a command.
    fn text(&self) -> String {
        let mut paragraphs = vec![tags::as_typed(&self.own_text)];
        for piece in &self.pieces {
            let text = tags::as_typed(&piece.text());
            if piece.kind == Kind::Words || text.is_empty() {
                paragraphs.push(text);
            } else {
                paragraphs.push(format!("> {}", text.replace('\n', "\n> ")));
            }
        }
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join("\n")
    }

    pub(crate) fn into_inbound(self, source: SessionSource, ts: &str, names: &Names) -> Inbound {
        let text = self.text();
        let is_person = !source.is_bot();
        let is_forwarded = is_person && is_quotation(&text);
        let mut inbound = Inbound::new(source, ts, text).with_forwarded(is_forwarded);

        let own = tags::as_shown(&self.own_text, names);
        if is_person && is_quotation(&own) {
            inbound = inbound.with_part(Part::forward(own));
        } else if !own.is_empty() {
            inbound = inbound.with_part(Part::words(own));
        }
        for file in self.own_files {
            inbound = inbound.with_attachment(file);
        }
        let mut gaps = Vec::new();
        for mut piece in self.pieces {
            gaps.append(&mut piece.gaps);
            if !piece.lines.is_empty() || !piece.files.is_empty() {
                inbound = inbound.with_part(part(piece, names));
            }
        }
        gaps.sort();
        gaps.dedup();
        for gap in gaps {
            inbound = inbound.with_part(Part::gap(gap));
        }
        inbound
    }
}

fn part(piece: Piece, names: &Names) -> Part {
    let text = tags::as_shown(&piece.text(), names);
    let mut part = match piece.kind {
        Kind::Words => Part::words(text),
        Kind::Forward => Part::forward(text),
        Kind::Card | Kind::Preview => Part::card(text),
    };
    if let Some(author) = piece.author {
        part = part.with_author(tags::as_shown(&author, names).trim_start_matches('@'));
    }
    for file in piece.files {
        part = part.with_attachment(file);
    }
    part
}

/// Whether a text links to a message. Slack may attach that message only after it has sent the
/// event. It is not fetched, because the bot may see channels that the sender may not.
fn links_to_message(text: &str) -> bool {
    let mut paths = text.split(".slack.com/archives/").skip(1);
    paths.any(|path| {
        let after_channel = path.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        after_channel.starts_with("/p")
    })
}
