//! Writes a text with its entities as Markdown, where they carry more than looks.

use std::collections::BTreeMap;
use std::ops::Range;

use lanegate_adapter::items;
use serde_json::Value;

use super::wire::name_of;

/// A text and its entities, whose offsets and lengths count UTF-16 units.
pub(super) struct Formatted<'a> {
    units: Vec<u16>,
    entities: Vec<Entity<'a>>,
}

struct Entity<'a> {
    range: Range<usize>,
    kind: &'a str,
    raw: &'a Value,
}

impl<'a> Formatted<'a> {
    /// Entities that do not lie within the text are left out.
    pub(super) fn new(text: &Value, entities: &'a Value) -> Self {
        let units: Vec<u16> = text.as_str().unwrap_or_default().encode_utf16().collect();
        let mut entities: Vec<_> = items(entities).filter_map(Entity::read).collect();
        entities.retain(|entity| entity.range.end <= units.len() && !entity.range.is_empty());
        entities.sort_by_key(|entity| (entity.range.start, usize::MAX - entity.range.end));
        Self { units, entities }
    }

    /// The text or the caption of a message, or the text of a quote.
    pub(super) fn of(message: &'a Value) -> Self {
        if message["text"].is_string() {
            Self::new(&message["text"], &message["entities"])
        } else {
            Self::new(&message["caption"], &message["caption_entities"])
        }
    }

    pub(super) fn markdown(&self) -> String {
        self.write(0..self.units.len())
    }

    /// If the text begins with a quotation, returns that and the rest, both as Markdown.
    pub(super) fn split_quotation(&self) -> Option<(String, String)> {
        let quotation = self.entities.iter().find(|entity| entity.is_quotation())?;
        let before = self.text(0..quotation.range.start);
        if has_own_words(&before) {
            return None;
        }
        let after = self.write(quotation.range.end..self.units.len());
        let rest = format!("{before}{after}").trim().to_owned();
        let quoted = self.write_with(quotation.range.clone(), |entity| !entity.is_quotation());
        Some((quoted, rest))
    }

    /// The addresses behind its links.
    pub(super) fn addresses(&self) -> Vec<String> {
        let links = self.entities.iter();
        let urls = links.filter_map(|entity| entity.raw["url"].as_str());
        urls.map(str::to_owned).collect()
    }

    /// Whether it mentions the user with this id or name.
    pub(super) fn mentions(&self, id: i64, is_name: impl Fn(&str) -> bool) -> bool {
        self.entities.iter().any(|entity| match entity.kind {
            "mention" => is_name(self.text(entity.range.clone()).trim_start_matches('@')),
            "text_mention" => entity.raw["user"]["id"] == id,
            _ => false,
        })
    }

    fn text(&self, range: Range<usize>) -> String {
        String::from_utf16_lossy(self.units.get(range).unwrap_or_default())
    }

    fn write(&self, range: Range<usize>) -> String {
        self.write_with(range, |_| true)
    }

    /// Writes a range of the text, with those of the entities in it that `is_wanted`.
    fn write_with(&self, range: Range<usize>, is_wanted: fn(&Entity) -> bool) -> String {
        // Outer entities come first, so their closing marks go after those of the inner ones.
        let mut marks: BTreeMap<usize, String> = BTreeMap::new();
        let mut quotations = Vec::new();
        for entity in self.entities.iter().filter(|entity| is_wanted(entity)) {
            let start = entity.range.start.max(range.start);
            let end = entity.range.end.min(range.end);
            if start >= end {
                continue;
            }
            if entity.is_quotation() {
                quotations.push(start..end);
            }
            if let Some((opening, closing)) = self.marks(entity) {
                marks.entry(start).or_default().push_str(&opening);
                marks.entry(end).or_default().insert_str(0, &closing);
            }
        }

        let mut markdown = String::new();
        let mut position = range.start;
        for c in self.text(range).chars() {
            markdown.extend(marks.remove(&position));
            markdown.push(c);
            position += c.len_utf16();
            if c == '\n'
                && quotations
                    .iter()
                    .any(|q| q.start < position && position < q.end)
            {
                markdown += "> ";
            }
        }
        // These are the marks at the end, and any that a faulty offset put inside a character.
        markdown.extend(marks.into_values());
        markdown
    }

    /// What goes before and after an entity's text.
    fn marks(&self, entity: &Entity) -> Option<(String, String)> {
        let text = self.text(entity.range.clone());
        let is_break = |index: Option<usize>| {
            let unit = index.and_then(|index| self.units.get(index));
            unit.is_none_or(|unit| *unit == u16::from(b'\n'))
        };
        let new_line = |is_there: bool| if is_there { "" } else { "\n" };
        let before = new_line(is_break(entity.range.start.checked_sub(1)));
        let after = new_line(is_break(Some(entity.range.end)));
        Some(match entity.kind {
            "text_link" => ("[".into(), format!("]({})", entity.raw["url"].as_str()?)),
            "text_mention" => (String::new(), person_behind(&text, &entity.raw["user"])?),
            "strikethrough" => ("~~".into(), "~~".into()),
            "code" => (backticks(&text, 1), backticks(&text, 1)),
            "pre" => {
                let fence = backticks(&text, 3);
                let language = entity.raw["language"].as_str().unwrap_or_default();
                let opening = format!("{before}{fence}{language}\n");
                (opening, format!("\n{fence}{after}"))
            }
            _ if entity.is_quotation() => (format!("{before}> "), after.into()),
            _ => return None,
        })
    }
}

impl<'a> Entity<'a> {
    fn read(raw: &'a Value) -> Option<Self> {
        let offset = usize::try_from(raw["offset"].as_u64()?).ok()?;
        let length = usize::try_from(raw["length"].as_u64()?).ok()?;
        Some(Self {
            range: offset..offset.checked_add(length)?,
            kind: raw["type"].as_str()?,
            raw,
        })
    }

    fn is_quotation(&self) -> bool {
        self.kind.ends_with("blockquote")
    }
}

/// Whether a text has more than mentions. A leading mention is taken out of the text, so it does not
/// count as the sender's words.
pub(super) fn has_own_words(text: &str) -> bool {
    let is_mention = |word: &str| word.starts_with(['@', ',', ':']);
    !text.split_whitespace().all(is_mention)
}

/// What to write after a mention whose words are not the person's name.
pub(super) fn person_behind(words: &str, user: &Value) -> Option<String> {
    let name = name_of(user)?;
    (name != words).then(|| format!(" ({name})"))
}

/// At least `least` backticks, and more than any run of them in `code`.
pub(super) fn backticks(code: &str, least: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// Marks each line as a quotation.
pub(super) fn quoted(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}
