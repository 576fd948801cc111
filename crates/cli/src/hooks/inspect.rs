//! `lanegate hooks inspect`.

use std::path::PathBuf;

use lanegate_assembly::error::Result;
use lanegate_dialects::{DIALECTS, Dialect, Handler, HookFile};
use lanegate_util::excerpt;
use serde_json::Value;

use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A hook file of Claude Code, Codex, Cursor, Gemini CLI or TalkOps
    file: PathBuf,
    /// Its format [default: by the tool's folder in its path, else claude]
    #[arg(long, ignore_case = true, value_parser = DIALECTS.map(|dialect| dialect.name))]
    dialect: Option<String>,
}

pub(crate) fn inspect(args: &Args, as_array: bool) -> Result<Report> {
    let path = std::path::absolute(&args.file)?;
    let dialect = args
        .dialect
        .as_deref()
        .and_then(Dialect::named)
        .unwrap_or_else(|| Dialect::of_path(&path));
    let handlers: Vec<_> = HookFile::read(&path, dialect)?
        .handlers
        .iter()
        .map(Handler::describe)
        .collect();
    if as_array {
        return Ok(Report::json(handlers));
    }
    let row = |handler: &Value| {
        let cell = |key: &str| handler[key].as_str().unwrap_or("-").to_owned();
        let state = handler["reason"].as_str().map_or_else(
            || cell("state"),
            |reason| format!("{}: {reason}", cell("state")),
        );
        [
            handler["line"].to_string(),
            cell("event"),
            excerpt(&cell("matcher"), 30),
            excerpt(&cell("runs"), 50),
            state,
        ]
    };
    let mut report = Report::line(format!("Format: {}", dialect.name));
    report.listing(
        ["LINE", "EVENT", "MATCHER", "RUNS", "STATE"],
        handlers.iter().map(row).collect(),
        "It has no handlers.",
    );
    Ok(report)
}
