//! Finds the script files that a handler's command names, so that trust can cover their content.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use digest_io::IoWrapper;
use sha2::{Digest, Sha256};

use super::handler::Handler;
use super::site::{Site, Variables, expand, expand_tilde};
use crate::dialect::shell_line::{self, Line, program_name, without_wrappers};

/// Programs whose first operand is a script, whatever its name.
const INTERPRETERS: [&str; 14] = [
    ".", "source", "sh", "bash", "zsh", "dash", "python", "node", "bun", "deno", "tsx", "ruby",
    "perl", "php",
];
/// Programs that can have a script among their operands. Only its extension shows which one it is.
const LAUNCHERS: [&str; 9] = [
    "uv", "npx", "bunx", "pnpm", "poetry", "pipx", "awk", "lua", "py",
];
const SCRIPT_EXTENSIONS: [&str; 14] = [
    "sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "awk",
];
/// Programs in these folders are left out, so that a system upgrade does not withdraw trust.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/sbin"];
/// A larger file is taken to be a compiled program, and is identified by its size and time.
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// For the path of each script, a fingerprint of its content, or `None` if the file is missing.
pub(super) type Fingerprints = BTreeMap<String, Option<String>>;

pub(super) struct Script {
    pub(super) path: PathBuf,
    /// Whether it is run directly, as opposed to being passed to an interpreter.
    pub(super) is_program: bool,
}

/// The scripts that a handler names. Other files, such as a log, are left out, because they change
/// all the time.
#[derive(Default)]
pub(super) struct Scripts {
    pub(super) found: Vec<Script>,
    /// Programs and scripts whose paths are known only when the handler runs.
    pub(super) unbound: Vec<String>,
}

impl Scripts {
    pub(super) fn of(site: &Site, handler: &Handler) -> Self {
        if !handler.is_command() {
            return Self::default();
        }
        let action = handler.action();
        let line = shell_line::split(&action);
        let mut finder = Finder::new(site, handler);
        for words in &line.commands {
            finder.follow_command(words, &line.inputs);
        }
        finder.add_mentioned(&action, &line);
        finder.scripts
    }

    /// Reads each script from the disk.
    pub(super) fn fingerprints(&self) -> Fingerprints {
        let mut fingerprints = Fingerprints::new();
        for Script { path, .. } in &self.found {
            fingerprints.insert(path.to_string_lossy().into_owned(), fingerprint(path));
        }
        fingerprints
    }

    /// Adds the script that `word` names, relative to `cwd`.
    ///
    /// A word such as `$(git rev-parse --show-toplevel)/guard.sh` has a part that only the shell
    /// can work out. For that part, this tries `cwd` and then each of `guesses`.
    fn add(&mut self, word: &str, is_program: bool, cwd: &Path, guesses: &[&Path]) {
        let Some(path) = resolve(word, cwd, guesses) else {
            self.unbound.push(word.to_owned());
            return;
        };
        // This removes each `.` from the path.
        let path: PathBuf = path.components().collect();
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        let is_known = self.found.iter().any(|script| script.path == path);
        if !is_system && !is_known {
            self.found.push(Script { path, is_program });
        }
    }
}

fn resolve(word: &str, cwd: &Path, guesses: &[&Path]) -> Option<PathBuf> {
    let Some((_, after_dollar)) = word.rsplit_once('$') else {
        return Some(cwd.join(word));
    };
    let (_, tail) = after_dollar.split_once('/')?;
    std::iter::once(&cwd)
        .chain(guesses)
        .map(|folder| folder.join(tail))
        .find(|path| path.is_file())
}

/// Goes through a command line as the shell would, and collects its scripts.
struct Finder<'a> {
    site: &'a Site,
    variables: Variables,
    /// The root of the Git repository that the hook runs in, or else the folder that it runs in.
    repository: &'a Path,
    /// The working directory after the `cd` commands so far.
    cwd: PathBuf,
    scripts: Scripts,
}

impl<'a> Finder<'a> {
    fn new(site: &'a Site, handler: &Handler) -> Self {
        let folder = site.folder();
        let mut variables = site.variables(handler, None);
        variables.insert("PWD".to_owned(), folder.to_string_lossy().into_owned());
        let repository = folder
            .ancestors()
            .find(|folder| folder.join(".git").exists());
        Self {
            site,
            variables,
            repository: repository.unwrap_or(folder),
            cwd: folder.to_owned(),
            scripts: Scripts::default(),
        }
    }

    fn expand(&self, word: &str) -> String {
        expand(&expand_tilde(word), |name| {
            self.variables.get(name).cloned()
        })
    }

    /// Adds the scripts that one command runs. `inputs` are the files after `<` in the whole line.
    fn follow_command(&mut self, words: &[String], inputs: &[String]) {
        let words: Vec<_> = words.iter().map(|word| self.expand(word)).collect();
        if let [program, target] = words.as_slice()
            && program == "cd"
        {
            if !target.contains('$') {
                self.cwd.push(target);
            }
            return;
        }

        let hook_folder = self.site.path.parent().unwrap_or(self.repository);
        let guesses = [self.repository, hook_folder];
        if let [program, arguments @ ..] = wrapped_command(&words) {
            if program.contains(['/', '$']) {
                self.scripts.add(program, true, &self.cwd, &guesses);
            }
            for script in script_arguments(program, arguments, &self.cwd) {
                self.scripts.add(&script, false, &self.cwd, &guesses);
            }
        }
        // An interpreter without arguments reads its script from stdin, as in `sh < guard`.
        if let [program] = words.as_slice()
            && is_interpreter(program)
        {
            for input in inputs {
                let script = self.expand(input);
                self.scripts.add(&script, false, &self.cwd, &guesses);
            }
        }
    }

    /// Adds every existing script that the line names in some other way: as an argument of `sh -c`,
    /// in a variable, or inside inline code.
    fn add_mentioned(&mut self, action: &str, line: &Line) {
        let mut words = Vec::new();
        for word in line.commands.iter().flatten().chain(&line.inputs) {
            words.push(self.expand(word));
        }
        let is_separator = |c: char| c.is_whitespace() || "\"'`=,;:()[]<>|&".contains(c);
        words.extend(self.expand(action).split(is_separator).map(str::to_owned));

        for word in words {
            let word = expand_tilde(&word);
            for folder in [self.site.folder(), &self.cwd] {
                if is_script(&folder.join(&word)) {
                    self.scripts.add(&word, false, folder, &[self.repository]);
                }
            }
        }
    }
}

/// The command that wrappers such as `sudo -u bot` run.
///
/// A wrapper's own arguments cannot be told from the command for certain. So the command is taken
/// to begin at the first word that could be a program.
fn wrapped_command(words: &[String]) -> &[String] {
    let unwrapped = without_wrappers(words);
    if unwrapped.len() == words.len() {
        return words;
    }
    for (index, word) in words.iter().enumerate().skip(1) {
        if !word.contains('=') && (word.contains('/') || runs_scripts(word)) {
            return &words[index..];
        }
    }
    unwrapped
}

/// The arguments of a command that are scripts.
fn script_arguments(program: &str, arguments: &[String], cwd: &Path) -> Vec<String> {
    let mut scripts = Vec::new();
    if let Some(script) = main_script(program, arguments, cwd) {
        scripts.push(script);
    }
    // One script can run another, as in `bash run-python.sh guard.py`.
    if !scripts.is_empty() || program.contains('/') {
        for word in arguments {
            if has_script_extension(word) && cwd.join(word).is_file() {
                scripts.push(word.clone());
            }
        }
    }
    scripts
}

/// The script that an interpreter or a launcher is asked to run.
fn main_script(program: &str, arguments: &[String], cwd: &Path) -> Option<String> {
    let name = base_name(program);
    if name == "python"
        && let [flag, module, ..] = arguments
        && flag == "-m"
    {
        let file = module.replace('.', "/") + ".py";
        return cwd.join(&file).is_file().then_some(file);
    }
    let mut operands = arguments
        .iter()
        .take_while(|word| !starts_inline_code(name, word))
        .filter(|word| !word.starts_with('-'));
    if is_interpreter(program) {
        operands
            .find(|word| word.contains(['/', '.', '$']) || cwd.join(word).is_file())
            .cloned()
    } else if runs_scripts(program) {
        operands.find(|word| has_script_extension(word)).cloned()
    } else {
        None
    }
}

/// Whether `word` is a flag that is followed by code instead of a file, as in `python -c` and
/// `node -e`.
fn starts_inline_code(program: &str, word: &str) -> bool {
    if !word.starts_with('-') || word.starts_with("--") {
        return false;
    }
    if program.ends_with("sh") || program == "python" {
        word.ends_with('c')
    } else {
        word.ends_with(['e', 'p'])
    }
}

/// A program's name without its folder and version: `python` for `/usr/bin/python3.11`.
fn base_name(program: &str) -> &str {
    if program == "." {
        return program;
    }
    program_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn is_interpreter(program: &str) -> bool {
    INTERPRETERS.contains(&base_name(program))
}

fn runs_scripts(program: &str) -> bool {
    is_interpreter(program) || LAUNCHERS.contains(&base_name(program))
}

/// Whether `word` is a file name with a script's extension, and not code or a glob.
fn has_script_extension(word: &str) -> bool {
    !word.contains(['\n', ';', '*'])
        && word
            .rsplit_once('.')
            .is_some_and(|(_, extension)| SCRIPT_EXTENSIONS.contains(&extension))
}

/// Whether a file exists, and has a script's extension or begins with `#!`.
fn is_script(path: &Path) -> bool {
    path.is_file() && (has_script_extension(&path.to_string_lossy()) || has_shebang(path))
}

fn has_shebang(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"#!"
}

/// The trust file stores this text, so a change to its form would withdraw all trust.
fn fingerprint(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() {
        return None;
    }
    if metadata.len() > MAX_HASHED_BYTES {
        let modified = metadata.modified().ok()?.max(UNIX_EPOCH);
        let modified = humantime::format_rfc3339_nanos(modified);
        return Some(format!("{} bytes at {modified}", metadata.len()));
    }
    let mut hash = IoWrapper(Sha256::new());
    std::io::copy(&mut File::open(path).ok()?, &mut hash).ok()?;
    Some(hex::encode(hash.0.finalize()))
}
