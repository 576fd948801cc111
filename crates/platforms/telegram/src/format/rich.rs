//! Writes Markdown as the HTML of a rich message.
//!
//! Telegram would take the Markdown itself, but reads more into it than a model means. Text between
//! two dollar signs becomes a formula, HTML tags are obeyed, and an image's address is fetched.

use lanegate_adapter::markup::{allow_cjk_emphasis, keep_literals, utf16_length};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag};

use super::html::escape;

/// Only texts for which `has_table` holds come here, and their tables are small enough to parse.
const OPTIONS: Options = Options::ENABLE_STRIKETHROUGH
    .union(Options::ENABLE_TABLES)
    .union(Options::ENABLE_TASKLISTS);

// These are Telegram's limits for a rich message.
const MAX_BLOCKS: usize = 500;
const MAX_COLUMNS: usize = 20;
const MAX_DEPTH: usize = 16;

/// Cuts Markdown between its outermost blocks, into sections of up to `max_length` UTF-16 units. A
/// block that is longer than that is a section of its own.
pub(super) fn sections(markdown: &str, max_length: usize) -> Vec<&str> {
    let parser = Parser::new_ext(markdown, OPTIONS);
    // A link would lose its address if its definition went into another section.
    if parser.reference_definitions().iter().next().is_some() {
        return vec![markdown];
    }
    let slice = |start: usize, end: usize| markdown.get(start..end).unwrap_or_default();
    let mut sections = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut length = 0;
    let mut depth = 0;
    for (event, range) in parser.into_offset_iter() {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        if depth > 0 {
            continue;
        }
        let block_length = utf16_length(slice(end, range.end));
        if length > 0 && length + block_length > max_length {
            sections.push(slice(start, end));
            start = end;
            length = 0;
        }
        length += block_length;
        end = end.max(range.end);
    }
    sections.push(slice(start, markdown.len()));
    sections
}

/// Returns `None` if the result would be over one of Telegram's limits.
pub(super) fn write(markdown: &str) -> Option<String> {
    let markdown = allow_cjk_emphasis(&keep_literals(markdown));
    let mut writer = Writer::default();
    for event in Parser::new_ext(&markdown, OPTIONS) {
        writer.add(event);
        if writer.blocks > MAX_BLOCKS
            || writer.columns.len() > MAX_COLUMNS
            || writer.closings.len() > MAX_DEPTH
        {
            return None;
        }
    }
    Some(writer.html)
}

#[derive(Default)]
struct Writer {
    html: String,
    /// What ends each open element, outermost first.
    closings: Vec<String>,
    blocks: usize,
    columns: Vec<Alignment>,
    next_column: usize,
    is_in_header: bool,
}

impl Writer {
    fn add(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(_) => self.close(),
            Event::Code(code) => self.html += &format!("<code>{}</code>", escape(&code)),
            Event::SoftBreak | Event::HardBreak => self.html += "<br>",
            // This is the only way to break a line in a cell.
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                self.html += "<br>";
            }
            Event::Html(line) => self.html += &escape(&line).replace('\n', "<br>"),
            Event::Text(text) | Event::InlineHtml(text) => self.html += &escape(&text),
            Event::TaskListMarker(true) => self.html += "☑ ",
            Event::TaskListMarker(false) => self.html += "☐ ",
            Event::Rule => {
                self.blocks += 1;
                self.html += "<hr/>";
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.block("p", ""),
            Tag::Heading { level, .. } => self.block(&level.to_string(), ""),
            Tag::BlockQuote(_) => self.block("blockquote", ""),
            Tag::CodeBlock(kind) => self.code_block(&kind),
            Tag::List(None) => self.block("ul", ""),
            Tag::List(Some(first)) => self.block("ol", &format!(" start=\"{first}\"")),
            Tag::Item => self.block("li", ""),
            Tag::Table(columns) => {
                self.columns = columns;
                self.block("table", " bordered");
            }
            Tag::TableHead | Tag::TableRow => {
                self.is_in_header = tag == Tag::TableHead;
                self.next_column = 0;
                self.block("tr", "");
            }
            Tag::TableCell => self.cell(),
            Tag::Strong => self.element("b", ""),
            Tag::Emphasis => self.element("i", ""),
            Tag::Strikethrough => self.element("s", ""),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.link(&dest_url),
            _ => self.closings.push(String::new()),
        }
    }

    fn close(&mut self) {
        let closing = self.closings.pop().unwrap_or_default();
        // A link without words would not be seen, so it shows its address.
        if closing == "</a>"
            && let Some(start) = self.html.strip_suffix("\">")
            && let Some((_, address)) = start.rsplit_once('"')
        {
            let address = address.to_owned();
            self.html += &address;
        }
        self.html += &closing;
    }

    fn element(&mut self, name: &str, attributes: &str) {
        self.html += &format!("<{name}{attributes}>");
        self.closings.push(format!("</{name}>"));
    }

    fn block(&mut self, name: &str, attributes: &str) {
        self.blocks += 1;
        self.element(name, attributes);
    }

    fn code_block(&mut self, kind: &CodeBlockKind) {
        let language: String = match kind {
            CodeBlockKind::Fenced(info) => info
                .chars()
                .take_while(|c| c.is_ascii_alphanumeric() || "+#-_".contains(*c))
                .collect(),
            CodeBlockKind::Indented => String::new(),
        };
        if language.is_empty() {
            return self.block("pre", "");
        }
        self.blocks += 1;
        self.html += &format!("<pre><code class=\"language-{language}\">");
        self.closings.push("</code></pre>".to_owned());
    }

    fn cell(&mut self) {
        let attributes = match self.columns.get(self.next_column) {
            Some(Alignment::Center) => " align=\"center\"",
            Some(Alignment::Right) => " align=\"right\"",
            _ => "",
        };
        self.next_column += 1;
        self.element(if self.is_in_header { "th" } else { "td" }, attributes);
    }

    /// Only a web address becomes a link. Any other is written out after the link's words.
    fn link(&mut self, url: &str) {
        let is_web = url.starts_with("https://") || url.starts_with("http://");
        let is_in_link = self.closings.iter().any(|closing| closing == "</a>");
        let address = escape(url).replace('"', "&quot;");
        if is_web && !is_in_link {
            self.element("a", &format!(" href=\"{address}\""));
        } else if url.is_empty() {
            self.closings.push(String::new());
        } else {
            self.closings.push(format!(" ({address})"));
        }
    }
}
