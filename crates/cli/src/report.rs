//! What a command prints.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use lanegate_assembly::console::printable;
use lanegate_util::Millis;
use serde_json::Value;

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
        Self::verbatim(serde_json::to_string_pretty(&value.into()).unwrap_or_default() + "\n")
    }

    /// For what is ours, such as a script, and must come out as it is.
    pub(crate) fn verbatim(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            has_failed: false,
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn push(&mut self, line: impl AsRef<str>) {
        self.text += printable(line.as_ref()).trim_end();
        self.text.push('\n');
    }

    /// Adds rows with their columns aligned.
    pub(crate) fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) {
        // A name with a line break in it must not pass for another row.
        let rows: Vec<_> = rows
            .into_iter()
            .map(|row| row.map(|cell| cell.replace('\n', " ")))
            .collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        });
        for row in &rows {
            self.push(
                row.iter()
                    .zip(widths)
                    .map(|(cell, width)| format!("{cell:width$}  "))
                    .collect::<String>(),
            );
        }
    }

    /// A table under headings, or `if_empty`.
    pub(crate) fn listing<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: Vec<[String; N]>,
        if_empty: &str,
    ) {
        if rows.is_empty() {
            return self.push(if_empty);
        }
        self.table([headings.map(str::to_owned)].into_iter().chain(rows));
    }

    /// Makes the command exit with 1.
    pub(crate) fn failing_if(self, has_failed: bool) -> Self {
        Self { has_failed, ..self }
    }

    pub(crate) fn print(self) -> io::Result<ExitCode> {
        match io::stdout().write_all(self.text.as_bytes()) {
            // A reader such as `head` may leave early.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => Ok(if self.has_failed {
                ExitCode::FAILURE
            } else {
                ExitCode::SUCCESS
            }),
        }
    }
}

pub(crate) fn time(at: Millis) -> String {
    humantime::format_rfc3339_seconds(at.min(Millis::FOREVER).into()).to_string()
}
