//! What a command prints. It is collected first, so that an error never follows half a result.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use lanegate_assembly::console::printable;
pub(crate) use lanegate_server::views::to_the_second as time;
use serde_json::Value;
use tabwriter::TabWriter;

/// A command's output, and whether it exits with a failure.
#[derive(Default)]
pub(crate) struct Report {
    text: String,
    has_failed: bool,
}

impl Report {
    pub(crate) fn line(text: impl AsRef<str>) -> Self {
        let mut report = Self::default();
        report.push(text);
        report
    }

    pub(crate) fn json(value: impl Into<Value>) -> Self {
        Self::verbatim(format!("{:#}\n", value.into()))
    }

    /// For text that must be printed unchanged, such as a script. Control characters stay in it.
    pub(crate) fn verbatim(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            has_failed: false,
        }
    }

    /// A table as CSV. Pass each cell that holds someone's words through [`csv_text`].
    pub(crate) fn csv(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in rows {
            writer.write_record(row)?;
        }
        let bytes = writer.into_inner().map_err(|error| error.into_error())?;
        Ok(Self::verbatim(String::from_utf8_lossy(&bytes)))
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Adds a line, without its control characters.
    pub(crate) fn push(&mut self, line: impl AsRef<str>) {
        self.text += printable(line.as_ref()).trim_end();
        self.text.push('\n');
    }

    /// Adds rows with their columns aligned.
    pub(crate) fn table<Row: AsRef<[String]>>(&mut self, rows: impl IntoIterator<Item = Row>) {
        let mut table = TabWriter::new(Vec::new()).minwidth(0).padding(2);
        for row in rows {
            // Writing to memory cannot fail.
            let _ = writeln!(table, "{}", tab_separated(row.as_ref()));
        }
        let aligned = table.into_inner().unwrap_or_default();
        for line in String::from_utf8_lossy(&aligned).lines() {
            self.push(line);
        }
    }

    /// Adds a table with headings, or the line `if_empty` if there are no rows.
    pub(crate) fn listing<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
        if_empty: &str,
    ) {
        let mut table = vec![headings.map(str::to_owned)];
        table.extend(rows);
        if table.len() == 1 {
            self.push(if_empty);
        } else {
            self.table(table);
        }
    }

    /// Adds the last line of a command that looks for faults, and fails if there are any.
    pub(crate) fn with_fault_count(mut self, count: usize) -> Self {
        if count == 0 {
            self.push("No faults found.");
        } else {
            self.push(format!("Faults found: {count}"));
        }
        self.failing_if(count > 0)
    }

    /// Makes the command exit with 1.
    pub(crate) fn failing_if(self, has_failed: bool) -> Self {
        Self { has_failed, ..self }
    }

    pub(crate) fn print(self) -> io::Result<ExitCode> {
        match io::stdout().write_all(self.text.as_bytes()) {
            // A reader such as `head` may leave early, which is not an error.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ if self.has_failed => Ok(ExitCode::FAILURE),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

/// Joins a row's cells with tabs.
///
/// Cells hold text that people chose, such as names. A line break in one would look like a new row,
/// and a tab or a wide gap like a new column, so each becomes one space. A cell keeps its indent.
/// The last cell also keeps its gaps, since no column follows it and it may be an exact command.
fn tab_separated(row: &[String]) -> String {
    let Some((last, others)) = row.split_last() else {
        return String::new();
    };
    let mut line = String::new();
    for cell in others {
        let cell = printable(cell);
        let words: Vec<_> = cell.split_whitespace().collect();
        line.extend(cell.chars().take_while(|&character| character == ' '));
        line += &words.join(" ");
        line.push('\t');
    }
    line + &printable(last).replace(char::is_whitespace, " ")
}

/// Keeps a cell from being read as a formula, by a spreadsheet that splits at commas or at
/// semicolons.
pub(crate) fn csv_text(text: &str) -> String {
    let escape = |piece: &str| {
        let is_formula = piece
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@']);
        if is_formula {
            format!("'{piece}")
        } else {
            piece.to_owned()
        }
    };
    let one_line = printable(text).replace(char::is_whitespace, " ");
    one_line
        .split(';')
        .map(escape)
        .collect::<Vec<_>>()
        .join(";")
}

/// Formats `text: detail`, or only `text` if there is no detail.
pub(crate) fn with_detail(text: &str, detail: Option<&str>) -> String {
    match detail {
        Some(detail) => format!("{text}: {detail}"),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table<const N: usize>(rows: &[[&str; N]]) -> String {
        let mut report = Report::default();
        report.table(rows.iter().map(|row| row.map(str::to_owned)));
        report.text
    }

    #[test]
    fn columns_line_up_by_their_width_on_the_screen() {
        let text = table(&[["  太郎", "", "a"], ["  Ann", "", "b"]]);
        assert_eq!(text, "  太郎    a\n  Ann     b\n");
    }

    #[test]
    fn a_cell_cannot_look_like_another_row_or_column() {
        let text = table(&[
            ["a\tb\nc   d\u{2028}\u{1b}e", "rm  x\n\ty"],
            ["Ann", "approved"],
        ]);
        assert_eq!(text, "a b c d e  rm  x  y\nAnn        approved\n");
    }
}
