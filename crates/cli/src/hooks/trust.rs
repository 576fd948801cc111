//! `lanegate hooks trust` and `revoke`. An imported hook runs only after its owner has trusted it.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_dialects::{Installed, State, Trust, TrustFile};
use lanegate_hooks::ImportedHooks;
use lanegate_util::Secrets;
use serde_json::{Value, json};

use crate::report::Report;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A handler's id as `hooks trust` shows it, or an imported file
    #[arg(value_name = "ID_OR_FILE")]
    chosen: Vec<String>,
    /// Every imported hook
    #[arg(long, conflicts_with = "chosen")]
    all: bool,
}

impl Args {
    fn has_selection(&self) -> bool {
        self.all || !self.chosen.is_empty()
    }

    /// The handlers that the arguments name, or all of them if they name none.
    fn select(&self, handlers: &[Arc<Installed>]) -> Result<Vec<Arc<Installed>>> {
        for word in &self.chosen {
            if !handlers.iter().any(|handler| is_named(handler, word)) {
                return refuse(format!(
                    "`{word}` is not a file in hooks.import, and no handler has this id now. \
                     `lanegate hooks trust` shows them"
                ));
            }
        }
        let mut selected = handlers.to_vec();
        if !self.chosen.is_empty() {
            selected.retain(|handler| self.chosen.iter().any(|word| is_named(handler, word)));
        }
        Ok(selected)
    }
}

/// Whether `word` is the handler's id, its name or the path of its file.
fn is_named(handler: &Installed, word: &str) -> bool {
    if word == handler.id() || word == handler.name() {
        return true;
    }
    match (
        Path::new(word).canonicalize(),
        handler.site.path.canonicalize(),
    ) {
        (Ok(named), Ok(actual)) => named == actual,
        _ => false,
    }
}

/// Lists each imported handler once. Profiles that import the same file share its trust.
fn imported(assembly: &Assembly) -> Vec<Arc<Installed>> {
    let mut hook_files = assembly.hook_files.clone();
    hook_files.sort_by(|a, b| a.profile().cmp(b.profile()));
    let mut seen = HashSet::new();
    let mut handlers = Vec::new();
    for installed in hook_files.iter().flat_map(|files| files.handlers()) {
        let needs_trust = installed.is_gone || installed.handler.state == State::Active;
        if needs_trust && seen.insert(installed.id()) {
            handlers.push(installed);
        }
    }
    handlers
}

pub(super) fn trust(
    assembly: &Assembly,
    home: &Path,
    args: &Args,
    as_json: bool,
) -> Result<Report> {
    let secrets = &assembly.settings.secrets;
    let all = imported(assembly);
    let mut waiting = args.select(&all)?;
    waiting.retain(|handler| handler.trust() != Trust::Given);
    let is_interactive = !args.has_selection() && !as_json && io::stdin().is_terminal();

    let mut record = TrustFile::read(home)?;
    let mut trusted = 0;
    if is_interactive {
        trusted = ask_about_each(&waiting, &mut record, home, secrets)?;
    } else if args.has_selection() && !waiting.is_empty() {
        for handler in &waiting {
            record.trust(handler);
        }
        record.save(home)?;
        trusted = waiting.len();
    }
    let untrusted = waiting.len() - trusted;

    if as_json {
        let object = |handler: &Arc<Installed>| to_json(handler, args.has_selection(), secrets);
        let objects: Vec<_> = waiting.iter().map(object).collect();
        return Ok(Report::json(objects).failing_if(untrusted > 0));
    }
    let mut report = Report::default();
    if !is_interactive {
        for handler in &waiting {
            describe(handler, secrets, &mut report);
        }
    }
    report.push(match trusted {
        0 if all.is_empty() => "No hooks are imported. `lanegate import` finds them.".to_owned(),
        0 if untrusted == 0 => "All are trusted already.".to_owned(),
        0 if !is_interactive => {
            format!("Not trusted: {untrusted}. Run this again with their ids, a file, or --all.")
        }
        count => format!("Trusted: {count}. A running gateway applies this from its next turn."),
    });
    Ok(report.failing_if(untrusted > 0))
}

/// Returns how many handlers the person has trusted.
fn ask_about_each(
    handlers: &[Arc<Installed>],
    record: &mut TrustFile,
    home: &Path,
    secrets: &Secrets,
) -> Result<usize> {
    let mut trusted = 0;
    for handler in handlers {
        let mut description = Report::default();
        describe(handler, secrets, &mut description);
        description.print()?;
        let question = if handler.is_gone {
            "Accept that?"
        } else {
            "Trust it?"
        };
        match ask(question)?.as_deref() {
            None | Some("q") => break,
            Some("y" | "yes") => {
                // Each answer is saved at once, so that Ctrl-C does not undo it.
                record.trust(handler);
                record.save(home)?;
                trusted += 1;
            }
            Some(_) => {}
        }
    }
    Ok(trusted)
}

/// Returns the answer in lower case, or `None` at the end of the input.
fn ask(question: &str) -> io::Result<Option<String>> {
    write!(io::stdout(), "{question} [y/N/q] ")?;
    io::stdout().flush()?;
    let line = io::stdin().lines().next().transpose()?;
    Ok(line.map(|line| line.trim().to_lowercase()))
}

/// Shows all that the owner needs to judge a handler.
fn describe(installed: &Installed, secrets: &Secrets, report: &mut Report) {
    let handler = &installed.handler;
    let mut heading = format!("{}  {}", installed.id(), handler.event());
    if let Some(pattern) = handler.pattern() {
        heading += &format!(" for {pattern}");
    }
    let path = installed.site.path.display();
    if installed.is_gone {
        report.push(format!("{heading}, gone from {path}"));
    } else {
        report.push(format!("{heading}, line {} of {path}", handler.line));
    }

    let mut detail = |label: &str, text: &str| {
        let text = secrets.redact(text).replace('\n', "\n          ");
        report.push(format!("  {label:<8}{text}"));
    };
    if installed.is_gone {
        detail("ran", &handler.action());
        detail("", "Trusting accepts that it no longer runs.");
        return;
    }
    detail("runs", &handler.action());
    detail("in", &installed.site.folder().to_string_lossy());
    for (key, value) in installed.settings() {
        detail("with", &format!("{key} = {value}"));
    }
    for (path, exists) in installed.scripts() {
        let note = if exists { "" } else { " (missing)" };
        detail("script", &format!("{path}{note}"));
    }
    for word in installed.unbound() {
        detail(
            "unbound",
            &format!("{word}: a change to it would go unnoticed"),
        );
    }
    if let Trust::Withdrawn(change) = installed.trust() {
        detail("changed", &change);
    }
}

fn to_json(installed: &Installed, is_trusted: bool, secrets: &Secrets) -> Value {
    let scripts: Vec<_> = installed.scripts().map(|(path, _)| path).collect();
    let action = installed.handler.action();
    json!({
        "id": installed.id(),
        "file": installed.site.path.to_string_lossy(),
        "event": installed.handler.event(),
        "runs": secrets.redact(&action),
        "scripts": scripts,
        "gone": installed.is_gone,
        "trusted": is_trusted,
    })
}

/// The config is loaded only if it is needed, so that `--all` works even with a broken one.
pub(super) fn revoke(
    assemble: impl FnOnce() -> Result<Assembly>,
    home: &Path,
    args: &Args,
    as_json: bool,
) -> Result<Report> {
    if !args.has_selection() {
        return refuse(
            "name a handler's id from `lanegate hooks list`, an imported file, or --all",
        );
    }
    let mut record = TrustFile::read(home)?;
    let mut count = 0;
    if args.all {
        count = record.revoke_all();
    } else {
        for handler in args.select(&imported(&assemble()?))? {
            if record.revoke(&handler) {
                count += 1;
            }
        }
    }
    if count > 0 {
        record.save(home)?;
    }
    if as_json {
        return Ok(Report::json(json!({ "revoked": count })));
    }
    Ok(Report::line(format!("Revoked: {count}")))
}
