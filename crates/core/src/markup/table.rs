//! Writes Markdown tables in a form that a chat without tables can show.

use std::ops::Range;

use pulldown_cmark::{Alignment, Event, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::repair::apply;
use super::{parser, source};

/// A code block that is wider than this wraps on a phone, and its columns are then lost.
const MAX_WIDTH: usize = 48;
const COLUMN_GAP: &str = "  ";

/// Replaces each table with a code block of aligned columns. A table that is too wide for that, or
/// has links, becomes a list with one item for each row.
///
/// ```
/// let table = "| Plan | Price |\n|---|--:|\n| Small | 5 |";
/// let block = "```\nPlan   Price\n-----  -----\nSmall      5\n```";
/// assert_eq!(lanegate_core::markup::replace_tables(table), block);
/// ```
pub fn replace_tables(markdown: &str) -> String {
    let markdown = &join_cell_lines(markdown);
    let mut edits = Vec::new();
    for table in tables(markdown) {
        let written = table.as_columns().unwrap_or_else(|| table.as_list());
        let source = markdown.get(table.range.clone()).unwrap_or_default();
        // Inside a quotation or a list, each further line begins as the table's second one does.
        let second_line = source.lines().nth(1).unwrap_or_default();
        let prefix: String = second_line
            .chars()
            .take_while(|c| " \t>".contains(*c))
            .collect();
        let mut text = written.replace('\n', &format!("\n{prefix}"));
        if source.ends_with('\n') {
            text.push('\n');
        }
        edits.push((table.range, text));
    }
    apply(markdown, edits)
}

/// Replaces each `<br>` in a table with a space. Models break a cell's line with that tag, and a
/// chat would show it as it is.
///
/// ```
/// let joined = lanegate_core::markup::join_cell_lines("| a<br>b |\n|---|");
/// assert_eq!(joined, "| a b |\n|---|");
/// ```
pub fn join_cell_lines(markdown: &str) -> String {
    if !markdown.contains('|') {
        return markdown.to_owned();
    }
    let mut edits = Vec::new();
    let mut is_in_table = false;
    for (event, range) in parser(markdown).into_offset_iter() {
        match event {
            Event::Start(Tag::Table(_)) => is_in_table = true,
            Event::End(TagEnd::Table) => is_in_table = false,
            Event::InlineHtml(tag) if is_in_table => {
                let name = tag.trim_matches(['<', '>', '/', ' ']);
                if name.eq_ignore_ascii_case("br") {
                    edits.push((range, " ".to_owned()));
                }
            }
            _ => {}
        }
    }
    apply(markdown, edits)
}

/// Whether the Markdown has a table.
pub fn has_table(markdown: &str) -> bool {
    !tables(markdown).is_empty()
}

struct Table<'a> {
    range: Range<usize>,
    alignments: Vec<Alignment>,
    /// The header comes first.
    rows: Vec<Vec<Cell<'a>>>,
    has_links: bool,
}

struct Cell<'a> {
    markdown: &'a str,
    /// Its words without their styles.
    text: String,
}

fn tables(markdown: &str) -> Vec<Table<'_>> {
    let mut tables = Vec::new();
    if !markdown.contains('|') {
        return tables;
    }
    let mut open = None;
    for (event, range) in parser(markdown).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::Table(alignments)), _) => {
                open = Some(Table {
                    range,
                    alignments,
                    rows: Vec::new(),
                    has_links: false,
                });
            }
            (Event::End(TagEnd::Table), _) => tables.extend(open.take()),
            (event, Some(table)) => table.add(event, markdown.get(range).unwrap_or_default()),
            _ => {}
        }
    }
    tables
}

impl<'a> Table<'a> {
    fn add(&mut self, event: Event, source: &'a str) {
        match event {
            Event::Start(Tag::TableHead | Tag::TableRow) => self.rows.push(Vec::new()),
            Event::Start(Tag::TableCell) => {
                if let Some(row) = self.rows.last_mut() {
                    row.push(Cell {
                        markdown: source.trim(),
                        text: String::new(),
                    });
                }
            }
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => self.has_links = true,
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => {
                if let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut()) {
                    cell.text += &text;
                }
            }
            _ => {}
        }
    }

    fn as_columns(&self) -> Option<String> {
        let mut widths = vec![1; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().max(*width);
            }
        }
        let gaps = COLUMN_GAP.len() * widths.len().saturating_sub(1);
        if self.has_links || widths.iter().sum::<usize>() + gaps > MAX_WIDTH {
            return None;
        }

        let mut lines: Vec<String> = self
            .rows
            .iter()
            .map(|row| self.line(row, &widths))
            .collect();
        let rules: Vec<String> = widths.iter().map(|width| "-".repeat(*width)).collect();
        lines.insert(lines.len().min(1), rules.join(COLUMN_GAP));
        Some(source::fenced(&lines.join("\n"), ""))
    }

    fn line(&self, row: &[Cell], widths: &[usize]) -> String {
        let mut cells = Vec::new();
        for ((cell, width), alignment) in row.iter().zip(widths).zip(&self.alignments) {
            let padding = " ".repeat(width - cell.text.width());
            cells.push(match alignment {
                Alignment::Right => format!("{padding}{}", cell.text),
                _ => format!("{}{padding}", cell.text),
            });
        }
        cells.join(COLUMN_GAP).trim_end().to_owned()
    }

    /// Each row is an item, under which its other cells stand with the names of their columns.
    fn as_list(&self) -> String {
        let Some((header, rows)) = self.rows.split_first() else {
            return String::new();
        };
        if rows.is_empty() {
            let names: Vec<_> = header
                .iter()
                .map(|cell| format!("- {}", cell.markdown))
                .collect();
            return names.join("\n");
        }
        let mut lines = Vec::new();
        for row in rows {
            let cells = header
                .iter()
                .zip(row)
                .filter(|(_, cell)| !cell.markdown.is_empty());
            for (index, (name, cell)) in cells.enumerate() {
                let bullet = if index == 0 { "-" } else { "  -" };
                let name = super::escape(name.text.trim());
                lines.push(if name.is_empty() {
                    format!("{bullet} {}", cell.markdown)
                } else {
                    format!("{bullet} **{name}**: {}", cell.markdown)
                });
            }
        }
        lines.join("\n")
    }
}
