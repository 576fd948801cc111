//! Parses Markdown into spans. Headings and lists become ordinary text, because not every platform
//! can show them.

use std::mem::discriminant;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::repair::separate_stars;
use super::{Span, Style, keep_literals, parser, replace_tables};

const MAX_INDENT: usize = 8;
const MAX_URL_BYTES: usize = 2048;
/// Stands between stars and punctuation while a text is parsed. Unicode keeps it for such uses.
const SEPARATOR: char = '\u{fdd1}';

pub(super) fn parse(markdown: &str) -> Vec<Span> {
    let markdown = replace_tables(&keep_literals(markdown));
    let markdown = &separate_stars(&markdown, SEPARATOR);
    let mut builder = SpanBuilder::default();
    let follows_word = |at| {
        markdown
            .get(..at)
            .is_some_and(|before: &str| before.ends_with(|c: char| c.is_ascii_alphanumeric()))
    };
    for (event, source) in parser(markdown).into_offset_iter() {
        match event {
            // In 2*3*4 the stars are arithmetic, though CommonMark reads them as emphasis.
            Event::Start(Tag::Emphasis) if follows_word(source.start) => {
                builder.write("*");
                builder.open(None, "*".to_owned());
            }
            Event::Start(tag) => builder.start(tag),
            Event::End(tag) => builder.end(tag),
            // HTML in an answer is shown as text.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                builder.write(&text.replace(SEPARATOR, ""));
            }
            Event::Code(code) => {
                builder.open(Some(Style::Code), String::new());
                builder.write(&code);
                builder.close();
            }
            Event::SoftBreak | Event::HardBreak => builder.write("\n"),
            Event::TaskListMarker(done) => builder.write(if done { "☑ " } else { "☐ " }),
            Event::Rule => {
                builder.gap(2);
                builder.write("———");
                builder.gap(2);
            }
            _ => {}
        }
    }
    builder.spans
}

#[derive(Default)]
struct SpanBuilder {
    spans: Vec<Span>,
    styles: Vec<Style>,
    open: Vec<OpenElement>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    /// Line breaks that are due before the next text.
    breaks: usize,
    /// Set after a list's bullet, which its paragraph must follow on the same line.
    after_bullet: bool,
}

/// An element that has started and not yet ended.
struct OpenElement {
    added_style: bool,
    /// Text to write after its content.
    suffix: String,
}

impl SpanBuilder {
    fn start(&mut self, tag: Tag) {
        let mut style = None;
        let mut suffix = String::new();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.gap(2),
            Tag::Heading { .. } => style = self.block(Style::Bold),
            Tag::BlockQuote(_) => style = self.block(Style::Quote),
            Tag::CodeBlock(kind) => {
                self.after_bullet = false;
                style = self.block(Style::CodeBlock(language(&kind).into()));
            }
            Tag::List(first) => {
                self.after_bullet = false;
                self.gap(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
            }
            Tag::Item => self.bullet(),
            Tag::Strong => style = Some(Style::Bold),
            Tag::Emphasis => style = Some(Style::Italic),
            Tag::Strikethrough => style = Some(Style::Struck),
            Tag::Link {
                link_type: pulldown_cmark::LinkType::Email,
                ..
            } => {}
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                // Other schemes are shown, not linked: tg:// could ping a user, and a relative link
                // is refused.
                let dest_url = dest_url.replace(SEPARATOR, "");
                let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                if is_web && dest_url.len() <= MAX_URL_BYTES {
                    style = Some(Style::Link(dest_url.into()));
                } else if !dest_url.is_empty() {
                    suffix = format!(" ({dest_url})");
                }
            }
            _ => {}
        }
        self.open(style, suffix);
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                if let Some(last) = self.spans.last_mut()
                    && last.text.ends_with('\n')
                {
                    last.text.pop();
                }
                self.gap(2);
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::BlockQuote(_) => self.gap(2),
            TagEnd::List(_) => {
                self.lists.pop();
            }
            TagEnd::Item => self.after_bullet = false,
            TagEnd::Link | TagEnd::Image => self.name_empty_link(),
            _ => {}
        }
        self.close();
    }

    fn block(&mut self, style: Style) -> Option<Style> {
        self.gap(2);
        Some(style)
    }

    fn bullet(&mut self) {
        self.gap(1);
        let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT));
        let marker = match self.lists.last_mut() {
            Some(Some(number)) => {
                let marker = format!("{number}.");
                *number += 1;
                marker
            }
            _ => "•".to_owned(),
        };
        self.write(&format!("{indent}{marker} "));
        self.after_bullet = true;
    }

    /// Shows the URL of a link that has no text, which would otherwise vanish.
    fn name_empty_link(&mut self) {
        if let Some(link @ Style::Link(url)) = &self.styles.last().cloned()
            && !self
                .spans
                .last()
                .is_some_and(|span| span.styles.contains(link))
        {
            self.write(url);
        }
    }

    /// Starts an element. A style inside one of the same kind is left out, because no platform can
    /// nest them. That also bounds the depth.
    fn open(&mut self, style: Option<Style>, suffix: String) {
        let mut added_style = false;
        if let Some(style) = style {
            let kind = discriminant(&style);
            if !self.styles.iter().any(|open| discriminant(open) == kind) {
                self.styles.push(style);
                added_style = true;
            }
        }
        self.open.push(OpenElement {
            added_style,
            suffix,
        });
    }

    fn close(&mut self) {
        let Some(element) = self.open.pop() else {
            return;
        };
        if element.added_style {
            self.styles.pop();
        }
        self.write(&element.suffix);
    }

    /// Asks for at least this many line breaks before the next text.
    fn gap(&mut self, breaks: usize) {
        if !self.after_bullet {
            self.breaks = self.breaks.max(breaks);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let breaks = std::mem::take(&mut self.breaks);
        if breaks > 0
            && let Some(last) = self.spans.last()
        {
            // The gap between two blocks has no style, unless both are inside one quote.
            let quoted = last.styles.contains(&Style::Quote) && self.styles.contains(&Style::Quote);
            let styles = if quoted {
                vec![Style::Quote]
            } else {
                Vec::new()
            };
            self.push(&"\n".repeat(breaks), styles);
        }
        self.after_bullet = false;
        let mut styles = self.styles.clone();
        // Platforms allow no style but a quote around code. Code inside a link loses its own style,
        // because the link matters more.
        if styles.iter().any(|style| matches!(style, Style::Link(_))) {
            styles.retain(|style| *style != Style::Code);
        } else if styles.contains(&Style::Code) {
            styles.retain(|style| matches!(style, Style::Code | Style::Quote));
        }
        self.push(text, styles);
    }

    fn push(&mut self, text: &str, styles: Vec<Style>) {
        match self.spans.last_mut() {
            Some(last) if last.styles == styles => last.text += text,
            _ => self.spans.push(Span {
                text: text.to_owned(),
                styles,
            }),
        }
    }
}

/// The language that a code block names, cut to characters that are safe in any markup.
pub(super) fn language(kind: &CodeBlockKind) -> String {
    let CodeBlockKind::Fenced(info) = kind else {
        return String::new();
    };
    info.chars()
        .take_while(|c| c.is_ascii_alphanumeric() || "+-#_.".contains(*c))
        .take(32)
        .collect()
}
