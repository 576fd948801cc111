//! The files that a handler runs, as far as its command names them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::handler::{Handler, Runner};
use super::site::{Site, expand, from_home};
use crate::dialect::shell_line::{self, program_name, without_wrappers};

const INTERPRETERS: [&str; 14] = [
    ".", "source", "sh", "bash", "zsh", "dash", "python", "node", "bun", "deno", "tsx", "ruby",
    "perl", "php",
];
const ENDINGS: [&str; 14] = [
    "sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "awk",
];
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

/// The scripts that a handler names. Other files, such as a log, are left out, because they change all the time.
#[derive(Default)]
pub(super) struct Scripts {
    pub(super) found: Vec<Script>,
    /// Programs and scripts whose path is known only when it runs.
    pub(super) unbound: Vec<String>,
}

impl Scripts {
    pub(super) fn of(site: &Site, handler: &Handler) -> Self {
        let (mut variables, mut folder) = (site.variables(handler, None), site.folder().to_owned());
        let top = site
            .folder()
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .unwrap_or(site.folder());
        variables.insert("PWD".to_owned(), folder.to_string_lossy().into_owned());
        let filled = |word: &String| expand(&from_home(word), |name| variables.get(name).cloned());
        let line = match handler.runner {
            Runner::Line(_) | Runner::Argv(_) => shell_line::split(&handler.action()),
            _ => return Self::default(),
        };

        let mut scripts = Self::default();
        for words in line
            .commands
            .iter()
            .map(|words| Vec::from_iter(words.iter().map(filled)))
        {
            if let [cd, target] = words.as_slice()
                && cd == "cd"
            {
                folder = if target.contains('$') {
                    folder
                } else {
                    folder.join(target)
                };
                continue;
            }
            let starts = [&folder, top, site.path.parent().unwrap_or(top)];
            let inputs = line
                .inputs
                .iter()
                .map(filled)
                .filter(|_| words.len() == 1 && is_interpreter(&words[0]));
            for (word, is_program) in named_in(&words, &folder)
                .into_iter()
                .chain(inputs.map(|word| (word, false)))
            {
                scripts.add(&word, is_program, &starts);
            }
        }
        // A script can be named in any other way too: as an argument of `sh -c`, in a variable, or inside code.
        let action = filled(&handler.action());
        let whole_words = line
            .commands
            .iter()
            .flatten()
            .chain(&line.inputs)
            .map(filled);
        let pieces = action
            .split(|c: char| c.is_whitespace() || "\"'`=,;:()[]<>|&".contains(c))
            .map(str::to_owned);
        for word in whole_words.chain(pieces) {
            let word = from_home(&word);
            for start in [site.folder(), &folder] {
                if is_script(&start.join(&word)) {
                    scripts.add(&word, false, &[start, top, top]);
                }
            }
        }
        scripts
    }

    /// `starts` begins with the working directory. The others are guesses at what `$(…)/` stands for.
    fn add(&mut self, word: &str, is_program: bool, starts: &[&Path; 3]) {
        let path = match word.rsplit_once('$') {
            None => starts[0].join(word),
            Some((_, rest)) => {
                let guesses = rest
                    .split_once('/')
                    .into_iter()
                    .flat_map(|(_, tail)| starts.map(|start| start.join(tail)));
                let Some(guess) = guesses.into_iter().find(|path| path.is_file()) else {
                    return self.unbound.push(word.to_owned());
                };
                guess
            }
        };
        let path: PathBuf = path.components().collect();
        if !SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system))
            && !self.found.iter().any(|script| script.path == path)
        {
            self.found.push(Script { path, is_program });
        }
    }
}

/// The words of one command that are scripts, and whether each is the program itself.
fn named_in(words: &[String], folder: &Path) -> Vec<(String, bool)> {
    // A wrapper's own arguments cannot be told from the command, so that begins at the first word that could be one.
    let is_wrapped = without_wrappers(words).len() < words.len();
    let could_be_program =
        |word: &&String| !word.contains('=') && (word.contains('/') || runs_its_arguments(word));
    let start = words
        .iter()
        .skip(1)
        .position(|word| is_wrapped && could_be_program(&word))
        .map(|at| &words[at + 1..]);
    let Some((program, arguments)) = start.unwrap_or(without_wrappers(words)).split_first() else {
        return Vec::new();
    };

    let name = plain_name(program);
    let is_inline = |flag: &String| match flag
        .strip_prefix('-')
        .filter(|letters| !letters.starts_with('-'))
    {
        Some(letters) if name.ends_with("sh") || name == "python" => letters.ends_with('c'),
        letters => letters.is_some_and(|letters| letters.ends_with(['e', 'p'])),
    };
    let mut operands = arguments
        .iter()
        .take_while(|word| !is_inline(word))
        .filter(|word| !word.starts_with('-'));
    let script = match arguments {
        [flag, module, ..] if name == "python" && flag == "-m" => {
            Some(module.replace('.', "/") + ".py").filter(|file| folder.join(file).is_file())
        }
        _ if is_interpreter(program) => operands
            .find(|word| word.contains(['/', '.', '$']) || folder.join(word).is_file())
            .cloned(),
        _ => operands
            .find(|word| runs_its_arguments(program) && looks_like_script(word))
            .cloned(),
    };
    // A script may hand on to another, as in `bash run-python.sh guard.py`.
    let is_launcher = script.is_some() || program.contains('/');
    let handed_on = arguments
        .iter()
        .filter(|word| is_launcher && looks_like_script(word) && folder.join(word).is_file());
    let own = program
        .contains(['/', '$'])
        .then(|| (program.clone(), true));
    own.into_iter()
        .chain(
            script
                .into_iter()
                .chain(handed_on.cloned())
                .map(|word| (word, false)),
        )
        .collect()
}

/// `python` for `/usr/bin/python3.11`.
fn plain_name(program: &str) -> &str {
    program_name(program)
        .trim_end_matches(|c: char| c.is_ascii_digit() || (c == '.' && program != "."))
}

fn is_interpreter(program: &str) -> bool {
    INTERPRETERS.contains(&plain_name(program))
}

fn runs_its_arguments(program: &str) -> bool {
    is_interpreter(program)
        || [
            "uv", "npx", "bunx", "pnpm", "poetry", "pipx", "awk", "lua", "py",
        ]
        .contains(&plain_name(program))
}

fn looks_like_script(word: &str) -> bool {
    !word.contains(['\n', ';', '*'])
        && word
            .rsplit_once('.')
            .is_some_and(|(_, ending)| ENDINGS.contains(&ending))
}

/// Whether a file is there, and has a script's ending or first line.
fn is_script(path: &Path) -> bool {
    let has_shebang = || {
        let mut start = [0; 2];
        File::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
            && start == *b"#!"
    };
    path.is_file() && (looks_like_script(&path.to_string_lossy()) || has_shebang())
}

/// Reads each.
pub(super) fn marks(scripts: &[Script]) -> Marks {
    scripts
        .iter()
        .map(|script| {
            (
                script.path.to_string_lossy().into_owned(),
                mark(&script.path),
            )
        })
        .collect()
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
