//! `lanegate hooks inspect`: how Lanegate reads another tool's hook file.

use std::path::PathBuf;

use lanegate_assembly::error::Result;
use lanegate_dialects::{DIALECTS, Dialect, Handler, HookFile};
use lanegate_util::excerpt;
use serde_json::Value;

use crate::report::{Report, with_detail};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A hook file of Claude Code, Codex, Cursor, Gemini CLI or TalkOps
    file: PathBuf,
    /// The file's format [default: guessed from its path, or else claude]
    #[arg(long, ignore_case = true, value_parser = DIALECTS.map(|dialect| dialect.name))]
    dialect: Option<String>,
}

pub(super) fn inspect(args: &Args, as_json: bool) -> Result<Report> {
    let path = std::path::absolute(&args.file)?;
    let named = args.dialect.as_deref().and_then(Dialect::named);
    let dialect = named.unwrap_or_else(|| Dialect::of_path(&path));
    let file = HookFile::read(&path, dialect)?;
    let handlers: Vec<_> = file.handlers.iter().map(Handler::describe).collect();
    if as_json {
        return Ok(Report::json(handlers));
    }
    let mut report = Report::line(format!("Format: {}", dialect.name));
    report.listing(
        ["LINE", "EVENT", "MATCHER", "RUNS", "STATE"],
        handlers.iter().map(row),
        "It has no handlers.",
    );
    Ok(report)
}

fn row(handler: &Value) -> [String; 5] {
    let cell = |key: &str| handler[key].as_str().unwrap_or("-");
    [
        handler["line"].to_string(),
        cell("event").to_owned(),
        excerpt(cell("matcher"), 30),
        excerpt(cell("runs"), 50),
        with_detail(cell("state"), handler["reason"].as_str()),
    ]
}
