//! `lanegate hooks trust` and `revoke`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_dialects::{Installed, State, Trust, TrustFile};
use lanegate_hooks::ImportedHooks;
use serde_json::{Value, json};

use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A handler's id as `hooks trust` shows it, or an imported file
    #[arg(value_name = "ID_OR_FILE")]
    chosen: Vec<String>,
    /// Every imported hook
    #[arg(long, conflicts_with = "chosen")]
    all: bool,
}

impl Args {
    fn among(&self, handlers: &[Arc<Installed>]) -> Result<Vec<Arc<Installed>>> {
        let names = |word: &String, it: &Installed| {
            *word == it.id()
                || word == it.name()
                || Path::new(word)
                    .canonicalize()
                    .is_ok_and(|path| it.site.path.canonicalize().is_ok_and(|its| its == path))
        };
        if let Some(unknown) = self
            .chosen
            .iter()
            .find(|word| !handlers.iter().any(|it| names(word, it)))
        {
            return refuse(format!(
                "`{unknown}` is no file in hooks.import, and no handler has this id now. `lanegate hooks trust` shows them"
            ));
        }
        Ok(handlers
            .iter()
            .filter(|it| self.chosen.is_empty() || self.chosen.iter().any(|word| names(word, it)))
            .cloned()
            .collect())
    }
}

/// Profiles that import one file share its trust.
fn imported(assembly: &Assembly) -> Vec<Arc<Installed>> {
    let mut hook_files = assembly.hook_files.clone();
    hook_files.sort_by(|a, b| a.profile().cmp(b.profile()));
    let mut all: Vec<_> = hook_files
        .iter()
        .flat_map(|files| files.handlers())
        .collect();
    let mut seen = std::collections::HashSet::new();
    all.retain(|it| (it.is_gone || it.handler.state == State::Active) && seen.insert(it.id()));
    all
}

pub(crate) fn trust(
    assembly: &Assembly,
    home: &Path,
    args: &Args,
    as_object: bool,
) -> Result<Report> {
    let (all, is_told) = (imported(assembly), args.all || !args.chosen.is_empty());
    let mut waiting = args.among(&all)?;
    waiting.retain(|it| it.trust() != Trust::Given);
    let asks = !is_told && !as_object && io::stdin().is_terminal();
    let (mut record, mut report, mut trusted) =
        (TrustFile::read(home)?, Report::default(), Vec::new());
    for installed in &waiting {
        describe(installed, assembly, &mut report);
        let answer = if asks {
            answer_to(std::mem::take(&mut report), installed.is_gone)?
        } else {
            Some(is_told)
        };
        let Some(agrees) = answer else { break };
        if agrees {
            record.trust(installed);
            trusted.push(installed.id());
        }
        // Ctrl-C must not undo the answers so far.
        if agrees && asks {
            record.save(home)?;
        }
    }
    if !trusted.is_empty() {
        record.save(home)?;
    }

    let left = waiting.len() - trusted.len();
    if as_object {
        let object = |it: &Arc<Installed>| {
            let scripts: Value = it.scripts().map(|(path, _)| path).collect();
            let is_trusted = trusted.contains(&it.id());
            let runs = assembly
                .settings
                .secrets
                .redact(&it.handler.action())
                .into_owned();
            json!({ "id": it.id(), "file": it.site.path.to_string_lossy(), "event": it.handler.event(), "runs": runs, "scripts": scripts, "gone": it.is_gone, "trusted": is_trusted })
        };
        return Ok(Report::json(waiting.iter().map(object).collect::<Value>()).failing_if(left > 0));
    }
    report.push(match trusted.len() {
        0 if all.is_empty() => "No hooks are imported. `lanegate import` finds them.".to_owned(),
        0 if left == 0 => "All are trusted already.".to_owned(),
        0 if !asks => {
            format!("Not trusted: {left}. Run this again with their ids, a file, or --all.")
        }
        count => format!("Trusted: {count}. A running gateway takes that up with its next turn."),
    });
    Ok(report.failing_if(left > 0))
}

fn describe(installed: &Installed, assembly: &Assembly, report: &mut Report) {
    let (handler, site) = (&installed.handler, &installed.site);
    let place = if installed.is_gone {
        "gone from".to_owned()
    } else {
        format!("line {} of", handler.line)
    };
    let matching = handler
        .pattern()
        .map(|pattern| format!(" for {pattern}"))
        .unwrap_or_default();
    report.push(format!(
        "{}  {}{matching}, {place} {}",
        installed.id(),
        handler.event(),
        site.path.display()
    ));
    let mut line = |label: &str, text: &str| {
        report.push(format!(
            "  {label:<8}{}",
            assembly
                .settings
                .secrets
                .redact(text)
                .replace('\n', "\n          ")
        ));
    };
    if installed.is_gone {
        line("ran", &handler.action());
        return line("", "Trusting accepts that it no longer runs.");
    }
    line("runs", &handler.action());
    line("in", &site.folder().to_string_lossy());
    installed
        .settings()
        .iter()
        .for_each(|(key, value)| line("with", &format!("{key} = {value}")));
    installed.scripts().for_each(|(path, is_there)| {
        line(
            "script",
            &format!("{path}{}", if is_there { "" } else { " (missing)" }),
        )
    });
    installed.unbound().iter().for_each(|word| {
        line(
            "unbound",
            &format!("{word}: a change to it would go unnoticed"),
        )
    });
    if let Trust::Withdrawn(changed) = installed.trust() {
        line("changed", &changed);
    }
}

/// `None` to leave the rest as it is.
fn answer_to(shown: Report, is_gone: bool) -> Result<Option<bool>> {
    shown.print()?;
    write!(
        io::stdout(),
        "{} [y/N/q] ",
        if is_gone { "Accept that?" } else { "Trust it?" }
    )?;
    io::stdout().flush()?;
    let answer = io::stdin()
        .lines()
        .next()
        .transpose()?
        .map(|line| line.trim().to_lowercase());
    Ok(answer
        .filter(|answer| answer != "q")
        .map(|answer| matches!(answer.as_str(), "y" | "yes")))
}

/// `--all` works even if the config does not.
pub(crate) fn revoke(
    assemble: impl FnOnce() -> Result<Assembly>,
    home: &Path,
    args: &Args,
    as_object: bool,
) -> Result<Report> {
    if !args.all && args.chosen.is_empty() {
        return refuse(
            "name a handler's id from `lanegate hooks list`, an imported file, or --all",
        );
    }
    let mut record = TrustFile::read(home)?;
    let count = if args.all {
        record.revoke_all()
    } else {
        args.among(&imported(&assemble()?))?
            .iter()
            .filter(|it| record.revoke(it))
            .count()
    };
    if count > 0 {
        record.save(home)?;
    }
    Ok(if as_object {
        Report::json(json!({ "revoked": count }))
    } else {
        Report::line(format!("Revoked: {count}"))
    })
}
