//! Markdown to spans. What not every platform can show (headings, lists, tables) becomes text that reads the same.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::{Span, Style};

const MAX_INDENT: usize = 8;
const MAX_URL_BYTES: usize = 2048;

pub(super) fn parse(markdown: &str) -> Vec<Span> {
    let options =
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let mut page = Page::default();
    let follows_word = |at| {
        markdown
            .get(..at)
            .is_some_and(|before: &str| before.ends_with(|c: char| c.is_ascii_alphanumeric()))
    };
    for (event, source) in Parser::new_ext(markdown, options).into_offset_iter() {
        match event {
            // In 2*3*4 the stars are arithmetic, though CommonMark reads them as emphasis.
            Event::Start(Tag::Emphasis) if follows_word(source.start) => {
                page.write("*");
                page.open(None, "*".to_owned());
            }
            Event::Start(tag) => page.start(tag),
            Event::End(tag) => page.end(tag),
            // HTML in an answer is something to read, never markup.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => page.write(&text),
            Event::Code(code) => {
                page.open(Some(Style::Code), String::new());
                page.write(&code);
                page.close();
            }
            Event::SoftBreak | Event::HardBreak => page.write("\n"),
            Event::TaskListMarker(done) => page.write(if done { "☑ " } else { "☐ " }),
            Event::Rule => {
                page.gap(2);
                page.write("———");
                page.gap(2);
            }
            _ => {}
        }
    }
    page.spans
}

#[derive(Default)]
struct Page {
    spans: Vec<Span>,
    styles: Vec<Style>,
    /// For each open element: whether it added a style, and the text that follows it.
    open: Vec<(bool, String)>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    /// Line breaks that are due before the next text.
    breaks: usize,
    /// Set after a list's bullet, which its paragraph must follow on the same line.
    after_bullet: bool,
    cells_in_row: usize,
}

impl Page {
    fn start(&mut self, tag: Tag) {
        let (mut style, mut suffix) = (None, String::new());
        match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.gap(2),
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
            Tag::TableHead | Tag::TableRow => {
                self.gap(1);
                self.cells_in_row = 0;
                style = matches!(tag, Tag::TableHead).then_some(Style::Bold);
            }
            Tag::TableCell => {
                self.write(if self.cells_in_row > 0 { " | " } else { "" });
                self.cells_in_row += 1;
            }
            Tag::Strong => style = Some(Style::Bold),
            Tag::Emphasis => style = Some(Style::Italic),
            Tag::Strikethrough => style = Some(Style::Struck),
            Tag::Link {
                link_type: pulldown_cmark::LinkType::Email,
                ..
            } => {}
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                // Other schemes are shown, not linked: tg:// could ping a user, and a relative link is refused.
                let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                if is_web && dest_url.len() <= MAX_URL_BYTES {
                    style = Some(Style::Link((&*dest_url).into()));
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
                if let Some(last) = self
                    .spans
                    .last_mut()
                    .filter(|last| last.text.ends_with('\n'))
                {
                    last.text.pop();
                }
                self.gap(2);
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::BlockQuote(_) | TagEnd::Table => {
                self.gap(2)
            }
            TagEnd::List(_) => drop(self.lists.pop()),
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
            Some(Some(number)) => format!("{}.", std::mem::replace(number, *number + 1)),
            _ => "•".to_owned(),
        };
        self.write(&format!("{indent}{marker} "));
        self.after_bullet = true;
    }

    /// A link with no text would vanish.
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

    /// No platform nests a style in its own kind. Leaving those out also bounds the depth.
    fn open(&mut self, style: Option<Style>, suffix: String) {
        let is_new = |style: &Style| {
            !self
                .styles
                .iter()
                .any(|it| std::mem::discriminant(it) == std::mem::discriminant(style))
        };
        let style = style.filter(is_new);
        self.open.push((style.is_some(), suffix));
        self.styles.extend(style);
    }

    fn close(&mut self) {
        if let Some((added_style, suffix)) = self.open.pop() {
            self.styles
                .truncate(self.styles.len() - usize::from(added_style));
            self.write(&suffix);
        }
    }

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
        if let Some(last) = self.spans.last().filter(|_| breaks > 0) {
            // Between blocks, only a quote that holds both goes on.
            let quoted = last.styles.contains(&Style::Quote) && self.styles.contains(&Style::Quote);
            self.push(
                &"\n".repeat(breaks),
                quoted.then_some(Style::Quote).into_iter().collect(),
            );
        }
        self.after_bullet = false;
        let mut styles = self.styles.clone();
        // Platforms allow nothing but a quote around code. Of a link and code, the link is worth more.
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

pub(super) fn language(kind: &CodeBlockKind) -> String {
    let CodeBlockKind::Fenced(info) = kind else {
        return String::new();
    };
    info.chars()
        .take_while(|c| c.is_ascii_alphanumeric() || "+-#_.".contains(*c))
        .take(32)
        .collect()
}
