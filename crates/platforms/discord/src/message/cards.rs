//! Reads embeds, components and polls as lines of text.

use lanegate_adapter::items;
use lanegate_core::{Attachment, Part};
use serde_json::Value;

use super::files::{self, Origin};
use super::names::Names;
use crate::json::words;

// The types of the components that a message can have. The others appear only in forms.
const ACTION_ROW: u64 = 1;
const BUTTON: u64 = 2;
const STRING_SELECT: u64 = 3;
const USER_SELECT: u64 = 5;
const CHANNEL_SELECT: u64 = 8;
const SECTION: u64 = 9;
const TEXT_DISPLAY: u64 = 10;
const THUMBNAIL: u64 = 11;
const MEDIA_GALLERY: u64 = 12;
const FILE: u64 = 13;
const SEPARATOR: u64 = 14;
const CONTAINER: u64 = 17;

/// Discord's deepest layout is a container with a section with a button.
const MAX_DEPTH: usize = 8;
const PICTURE: &str = "a picture in a card";

/// Something that a message shows beside its author's words.
#[derive(Default)]
pub(super) struct Card {
    lines: Vec<String>,
    author: Option<String>,
    pub(super) files: Vec<Attachment>,
    pub(super) gaps: Vec<String>,
    pub(super) is_embed: bool,
    /// Whether Discord made it from a link in the message.
    pub(super) is_preview: bool,
}

impl Card {
    /// `typed` is the text of the embed's message.
    pub(super) fn from_embed(embed: &Value, typed: &str, origin: Option<Origin>) -> Self {
        let has_typed_url = words(&embed["url"]).is_some_and(|url| typed.contains(url));
        // Apps can send only the type `rich`, which some previews have too.
        let is_rich = embed["type"].is_null() || embed["type"] == "rich";
        let author = words(&embed["author"]["name"]).or(words(&embed["provider"]["name"]));
        let mut card = Self {
            author: author.map(str::to_owned),
            is_embed: true,
            is_preview: has_typed_url || !is_rich,
            ..Self::default()
        };

        card.add("", &embed["title"]);
        card.add("", &embed["description"]);
        for field in items(&embed["fields"]) {
            card.add("", &field["name"]);
            card.add("", &field["value"]);
        }
        card.add_components(&embed["components"], origin, 0);
        card.add("", &embed["footer"]["text"]);
        if !has_typed_url {
            card.add("Link: ", &embed["url"]);
        }
        card.add_link("Author", &embed["author"]["name"], &embed["author"]["url"]);
        card.add_link(
            "Site",
            &embed["provider"]["name"],
            &embed["provider"]["url"],
        );
        card.add("Time: ", &embed["timestamp"]);

        for (field, what) in [
            ("image", PICTURE),
            ("thumbnail", PICTURE),
            ("video", "a video in a card"),
        ] {
            let media = &embed[field];
            card.add("Alt text: ", &media["description"]);
            if field == "image" && !card.is_preview && media.is_object() {
                card.add_file(files::picture(media, origin), what);
            } else if media.is_object() {
                card.gaps.push(what.to_owned());
            }
        }
        if card.is_empty() && card.gaps.is_empty() && !has_typed_url {
            card.gaps.push("a card without words".to_owned());
        }
        card
    }

    pub(super) fn from_components(components: &Value, origin: Option<Origin>) -> Self {
        let mut card = Self::default();
        card.add_components(components, origin, 0);
        card
    }

    pub(super) fn from_alt_text(file: &Value) -> Self {
        let mut card = Self::default();
        let name = words(&file["filename"]).unwrap_or("a file");
        card.add(&format!("Alt text of {name}: "), &file["description"]);
        card
    }

    pub(super) fn from_poll(poll: &Value) -> Self {
        let mut card = Self::default();
        card.add("Poll: ", &poll["question"]["text"]);
        for answer in items(&poll["answers"]) {
            let media = &answer["poll_media"];
            let mut line = format!("- {}", label(&media["emoji"], &media["text"]));
            let mut counts = items(&poll["results"]["answer_counts"]);
            if let Some(count) = counts.find(|count| count["id"] == answer["answer_id"]) {
                line += &format!(" (votes: {})", count["count"]);
            }
            card.lines.push(line);
        }
        if poll["allow_multiselect"] == true {
            card.lines.push("Several answers are allowed.".to_owned());
        }
        card.add("Ends: ", &poll["expiry"]);
        card
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.files.is_empty()
    }

    pub(super) fn text(&self) -> String {
        self.lines.join("\n")
    }

    pub(super) fn into_part(self, names: &Names) -> Part {
        let mut part = Part::card(names.apply(&self.text()));
        if let Some(author) = self.author {
            part = part.with_author(author);
        }
        for file in self.files {
            part = part.with_attachment(file);
        }
        part
    }

    fn add_components(&mut self, components: &Value, origin: Option<Origin>, depth: usize) {
        for component in items(components) {
            self.add_component(component, origin, depth);
        }
    }

    fn add_component(&mut self, component: &Value, origin: Option<Origin>, depth: usize) {
        if depth > MAX_DEPTH {
            self.gaps.push("deeply nested components".to_owned());
            return;
        }
        match component["type"].as_u64().unwrap_or_default() {
            ACTION_ROW | SECTION | CONTAINER | SEPARATOR => {}
            TEXT_DISPLAY => self.add("", &component["content"]),
            BUTTON => {
                let label = label(&component["emoji"], &component["label"]);
                self.lines.push(match words(&component["url"]) {
                    Some(url) => format!("Button: [{label}]({url})"),
                    None if label.is_empty() => "A button without a label".to_owned(),
                    None => format!("Button: {label}"),
                });
            }
            STRING_SELECT | USER_SELECT..=CHANNEL_SELECT => self.add_menu(component),
            THUMBNAIL => {
                self.add("Alt text: ", &component["description"]);
                self.gaps.push(PICTURE.to_owned());
            }
            MEDIA_GALLERY => {
                for item in items(&component["items"]) {
                    self.add("Alt text: ", &item["description"]);
                    self.add_file(files::picture(&item["media"], origin), PICTURE);
                }
            }
            FILE => self.add_file(files::in_component(component, origin), "a file in a card"),
            unknown => self.gaps.push(format!("a component of type {unknown}")),
        }
        self.add_components(&component["components"], origin, depth + 1);
        if component["accessory"].is_object() {
            self.add_component(&component["accessory"], origin, depth + 1);
        }
    }

    fn add_menu(&mut self, menu: &Value) {
        let placeholder = words(&menu["placeholder"]).unwrap_or("Make a selection");
        self.lines.push(format!("Menu: {placeholder}"));
        for option in items(&menu["options"]) {
            let mut line = format!("- {}", label(&option["emoji"], &option["label"]));
            if let Some(description) = words(&option["description"]) {
                line += &format!(": {description}");
            }
            if option["default"] == true {
                line += " (selected)";
            }
            self.lines.push(line);
        }
        for selected in items(&menu["default_values"]) {
            let sign = match selected["type"].as_str() {
                Some("channel") => "#",
                Some("role") => "@&",
                _ => "@",
            };
            if let Some(id) = words(&selected["id"]) {
                self.lines.push(format!("- <{sign}{id}> (selected)"));
            }
        }
    }

    /// Adds a line, unless the value has no words.
    fn add(&mut self, prefix: &str, value: &Value) {
        if let Some(words) = words(value) {
            self.lines.push(format!("{prefix}{words}"));
        }
    }

    fn add_link(&mut self, what: &str, name: &Value, url: &Value) {
        match words(name).zip(words(url)) {
            Some((name, url)) => self.lines.push(format!("{what}: [{name}]({url})")),
            None => self.add(&format!("{what}: "), name),
        }
    }

    fn add_file(&mut self, file: Option<Attachment>, what: &str) {
        match file {
            Some(file) => self.files.push(file),
            None => self.gaps.push(what.to_owned()),
        }
    }
}

/// The text of a button or an option, after its emoji.
fn label(emoji: &Value, text: &Value) -> String {
    let emoji = match words(&emoji["name"]) {
        // Only a custom emoji has an id.
        Some(name) if emoji["id"].is_string() => format!(":{name}:"),
        name => name.unwrap_or_default().to_owned(),
    };
    let label = format!("{emoji} {}", words(text).unwrap_or_default());
    label.trim().to_owned()
}
