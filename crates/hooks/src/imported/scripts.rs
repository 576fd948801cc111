//! The files that a handler runs, as far as its command names them.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::handler::{Handler, Runner};
use super::site::{Site, expand, from_home};
use crate::dialect::shell_line::{self, program_name, without_wrappers};

const INTERPRETERS: [&str; 14] = [
    ".", "source", "sh", "bash", "zsh", "dash", "python", "node", "bun", "deno", "tsx", "ruby", "perl", "php",
];
const ENDINGS: [&str; 14] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "awk"];
/// An upgrade of the system is no change to a hook.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/sbin"];
/// A larger file is a compiled program, and is known by its size and time.
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// For each script, a mark of its content, or `None` if it is not there.
pub(super) type Marks = BTreeMap<String, Option<String>>;

#[derive(Clone)]
pub(super) struct Script {
    pub(super) path: PathBuf,
    /// It is the program itself, and no interpreter's argument.
    pub(super) is_program: bool,
}

/// The simple commands of a handler, with their variables filled in.
pub(super) fn commands(site: &Site, handler: &Handler) -> Vec<Vec<String>> {
    let (mut variables, folder) = (site.variables(handler, None), site.folder());
    let top = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder);
    variables.extend(
        [("PWD", folder), ("_TOP", top)]
            .map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())),
    );
    let line = match &handler.runner {
        Runner::Line(line) => {
            line.replace("$(git rev-parse --show-toplevel)", "${_TOP}").replace("$(pwd)", "${PWD}")
        }
        Runner::Argv(_) => handler.action(),
        _ => String::new(),
    };
    let filled = |words: &Vec<String>| {
        without_wrappers(words)
            .iter()
            .map(|word| expand(&from_home(word), |name| variables.get(name).cloned()))
            .collect()
    };
    shell_line::split(&line).commands.iter().map(filled).collect()
}

/// Other files that it names, such as a log, are left out, because they change all the time.
pub(super) fn of(site: &Site, handler: &Handler) -> Vec<Script> {
    let (mut scripts, mut folder) = (Vec::<Script>::new(), site.folder().to_owned());
    for words in commands(site, handler) {
        let Some((program, arguments)) = words.split_first() else { continue };
        let name = program_name(program)
            .trim_end_matches(|c: char| c.is_ascii_digit() || (c == '.' && program != "."));
        let named = match arguments {
            [target] if name == "cd" => {
                folder = folder.join(target);
                continue;
            }
            [flag, module, ..] if name == "python" && flag == "-m" => {
                Some(module.replace('.', "/") + ".py").filter(|file| folder.join(file).is_file())
            }
            [first, ..] if INTERPRETERS.contains(&name) && !first.starts_with('-') && first != "run" => {
                Some(first.clone())
            }
            _ => arguments
                .iter()
                .find(|word| looks_like_script(word))
                .filter(|_| runs_its_arguments(name))
                .cloned(),
        };
        // A script may hand on to another, as in `bash run-python.sh guard.py`.
        let is_launcher = named.is_some() || program.contains('/');
        let handed_on = arguments
            .iter()
            .filter(|word| is_launcher && looks_like_script(word) && folder.join(word).is_file());
        let own = program.contains('/').then(|| (program.clone(), true));
        for (word, is_program) in
            own.into_iter().chain(named.into_iter().chain(handed_on.cloned()).map(|word| (word, false)))
        {
            let path: PathBuf = folder.join(&word).components().collect();
            let is_known =
                !word.contains('$') && !SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system));
            if is_known && !scripts.iter().any(|script| script.path == path) {
                scripts.push(Script { path, is_program });
            }
        }
    }
    scripts
}

fn runs_its_arguments(program: &str) -> bool {
    INTERPRETERS.contains(&program)
        || ["uv", "npx", "bunx", "pnpm", "poetry", "pipx", "awk", "lua", "py"].contains(&program)
}

fn looks_like_script(word: &str) -> bool {
    !word.contains(['\n', ';', '*'])
        && word.rsplit_once('.').is_some_and(|(_, ending)| ENDINGS.contains(&ending))
}

/// Reads each.
pub(super) fn marks(scripts: &[Script]) -> Marks {
    scripts.iter().map(|script| (script.path.to_string_lossy().into_owned(), mark(&script.path))).collect()
}

fn mark(path: &Path) -> Option<String> {
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    if about.len() > MAX_HASHED_BYTES {
        return Some(format!(
            "{} bytes at {}",
            about.len(),
            humantime::format_rfc3339_nanos(about.modified().ok()?.max(std::time::UNIX_EPOCH))
        ));
    }
    let mut hash = Sha256::new();
    std::io::copy(&mut File::open(path).ok()?, &mut hash).ok()?;
    Some(format!("{:x}", hash.finalize()))
}
