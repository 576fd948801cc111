//! Renders Markdown for a terminal, which wraps the lines itself.

use anstyle::{AnsiColor, Style};
use lanegate_assembly::console::printable;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

#[derive(Default)]
struct Renderer {
    output: String,
    has_styles: bool,
    styles: Vec<Style>,
    /// What each new line begins with, for each open quote, list item and code block.
    indents: Vec<String>,
    /// For each open list, the number of its next item, if it has numbers.
    lists: Vec<Option<u64>>,
    /// For each open link, its address, and where its words begin.
    links: Vec<(String, usize)>,
    /// The cells of the open table. They have no styles, so that they can be measured.
    table: Option<Vec<Vec<String>>>,
}

pub(super) fn render(markdown: &str, has_styles: bool) -> String {
    let mut renderer = Renderer {
        has_styles,
        ..Renderer::default()
    };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(tag) => renderer.open(tag),
            Event::End(tag) => renderer.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                renderer.write(&text)
            }
            Event::Code(code) => renderer.write_code(&code),
            Event::SoftBreak | Event::HardBreak => renderer.write("\n"),
            Event::TaskListMarker(is_done) => renderer.write(if is_done { "[x] " } else { "[ ] " }),
            Event::Rule => {
                renderer.begin_block();
                renderer.write("────────\n");
            }
            _ => {}
        }
    }
    renderer.output
}

impl Renderer {
    fn open(&mut self, tag: Tag) {
        let style = self.style();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.begin_block(),
            Tag::Heading { .. } => {
                self.begin_block();
                self.styles.push(style.bold().underline());
            }
            Tag::BlockQuote(_) => {
                self.begin_block();
                self.indents.push("│ ".to_owned());
            }
            // Code is not indented, so that it can be copied as it is.
            Tag::CodeBlock(_) => {
                self.begin_block();
                self.styles.push(code(style));
            }
            Tag::List(first) => {
                self.begin_block();
                self.lists.push(first);
            }
            Tag::Item => self.begin_item(),
            Tag::Strong => self.styles.push(style.bold()),
            Tag::Emphasis => self.styles.push(style.italic()),
            Tag::Strikethrough => self.styles.push(style.strikethrough()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.output.len()));
            }
            Tag::Table(_) => {
                self.begin_block();
                self.table = Some(Vec::new());
            }
            Tag::TableHead | Tag::TableRow => self.table.get_or_insert_default().push(Vec::new()),
            Tag::TableCell => {
                if let Some(row) = self.table.as_mut().and_then(|rows| rows.last_mut()) {
                    row.push(String::new());
                }
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph => self.end_line(),
            TagEnd::Heading(_) | TagEnd::CodeBlock => {
                self.styles.pop();
                self.end_line();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.indents.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                let (address, start) = self.links.pop().unwrap_or_default();
                if !self
                    .output
                    .get(start..)
                    .is_some_and(|words| words.contains(&address))
                {
                    self.write(&format!(" ({address})"));
                }
            }
            TagEnd::Table => self.write_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    /// Leaves a blank line before a block, except in a list.
    fn begin_block(&mut self) {
        let follows_marker = !self.lists.is_empty() && self.output.ends_with(' ');
        if follows_marker {
            return;
        }
        self.end_line();
        if self.lists.is_empty() && !self.output.is_empty() && !self.output.ends_with("\n\n") {
            self.output.push('\n');
        }
    }

    fn begin_item(&mut self) {
        self.end_line();
        let marker = match self.lists.last_mut() {
            Some(Some(number)) => {
                *number += 1;
                format!("{}. ", *number - 1)
            }
            _ => "• ".to_owned(),
        };
        self.write(&marker);
        self.indents.push(" ".repeat(marker.width()));
    }

    fn end_line(&mut self) {
        if !self.is_at_line_start() {
            self.output.push('\n');
        }
    }

    fn is_at_line_start(&self) -> bool {
        self.output.is_empty() || self.output.ends_with('\n')
    }

    fn write_code(&mut self, text: &str) {
        if self.has_styles && self.table.is_none() {
            self.styles.push(code(self.style()));
            self.write(text);
            self.styles.pop();
        } else {
            self.write(&format!("`{text}`"));
        }
    }

    fn write(&mut self, text: &str) {
        // An entity such as `&#27;` becomes a control character only when it is parsed.
        let text = printable(text);
        let rows = self.table.as_mut();
        if let Some(cell) = rows.and_then(|rows| rows.last_mut()?.last_mut()) {
            cell.push_str(&text);
            return;
        }
        let style = if self.has_styles {
            self.style()
        } else {
            Style::new()
        };
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.output.push('\n');
            }
            if line.is_empty() {
                continue;
            }
            if self.is_at_line_start() {
                self.output += &self.indents.concat();
            }
            self.output += &format!("{style}{line}{style:#}");
        }
    }

    fn write_table(&mut self) {
        let rows = self.table.take().unwrap_or_default();
        let width_of = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.width()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len))
            .map(width_of)
            .collect();
        for (number, row) in rows.iter().enumerate() {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(&widths) {
                line += cell;
                line += &" ".repeat(width - cell.width() + 2);
            }
            let style = self.style();
            self.styles
                .push(if number == 0 { style.bold() } else { style });
            self.write(&format!("{}\n", line.trim_end()));
            self.styles.pop();
        }
    }
}

fn code(style: Style) -> Style {
    style.fg_color(Some(AnsiColor::Cyan.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_shape_without_their_marks() {
        let markdown = "# Plan\nSee [this](https://a.example) and <https://b.example>.\n\n\
            1. one\n   - inner\n2. two\n\n> said\n> twice\n\n```sh\nls -l\n```\n\n\
            | a | 名前 |\n|---|---|\n| long | x |";
        let expected = "Plan\n\nSee this (https://a.example) and https://b.example.\n\n\
            1. one\n   • inner\n2. two\n\n│ said\n│ twice\n\nls -l\n\na     名前\nlong  x\n";
        assert_eq!(render(markdown, false), expected);
    }

    #[test]
    fn only_our_own_styles_reach_the_terminal() {
        assert_eq!(render("**a** &#27;[2J", true), "\x1b[1ma\x1b[0m [2J\n");
    }

    #[test]
    fn any_text_is_rendered_without_a_panic() {
        let samples = ["- [x] a **b [c](d)**\n  > e\n\n| a |\n|-|\n| `b` ![c](d) |\n\n9. f\n\n---"];
        lanegate_test_support::fuzz(&samples, |text| drop(render(text, true)));
    }
}
