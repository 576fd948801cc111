//! The line editor. It runs on a thread of its own, because a read cannot be cancelled.

use std::borrow::Cow;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lanegate_assembly::error::Result;
use lanegate_util::Secrets;
use rustix::termios::{Termios, tcgetattr};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{ColorMode, CompletionType, Config, Context};
use tokio::sync::{mpsc, oneshot};
use unicode_width::UnicodeWidthStr;

use super::screen::Screen;
use super::{Lines, MAX_LINE_BYTES, Typed, keys};

const HISTORY_FILE: &str = "console_history";
const HISTORY_ENTRIES: usize = 1000;
const OWN_COMMANDS: [&str; 3] = ["attach", "exit", "quit"];
/// On these, the editor would read plain lines, and show a password.
const SIMPLE_TERMINALS: [&str; 3] = ["dumb", "cons25", "emacs"];

type CommandNames = Box<dyn Fn() -> Vec<String> + Send>;
type Readline = rustyline::Editor<Helper, FileHistory>;

pub(super) fn is_possible() -> bool {
    let terminal = std::env::var("TERM").unwrap_or_default().to_lowercase();
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && !SIMPLE_TERMINALS.contains(&&*terminal)
}

/// Dropping it gives the terminal back as it was, even in the middle of a line.
pub(super) struct Editor {
    screen: Arc<Screen>,
    modes: Termios,
    is_closed: Arc<AtomicBool>,
}

impl Editor {
    pub(super) fn start(
        screen: Arc<Screen>,
        home: &Path,
        commands: CommandNames,
        secrets: Secrets,
    ) -> Result<(Self, Lines)> {
        let editor = Self {
            screen: screen.clone(),
            modes: tcgetattr(io::stdin()).map_err(io::Error::from)?,
            is_closed: Arc::default(),
        };
        let helper = Helper {
            screen: screen.clone(),
            commands,
            files: FilenameCompleter::new(),
        };
        let mut readline = readline(helper, &editor.modes).map_err(io::Error::other)?;
        let printer = readline
            .create_external_printer()
            .map_err(io::Error::other)?;
        screen.set_printer(Some(Box::new(printer)));

        let (sender, receiver) = mpsc::channel(1);
        let keyboard = Keyboard {
            readline,
            screen: screen.clone(),
            history: home.join(HISTORY_FILE),
            secrets,
            is_closed: editor.is_closed.clone(),
        };
        std::thread::spawn(move || {
            // A print may hold the printer while it waits for the keyboard. This drops the keyboard
            // first, which ends that wait.
            keyboard.send_lines(&sender);
            screen.set_printer(None);
            screen.give_password(String::new());
        });
        Ok((editor, receiver))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.screen.set_printer(None);
        keys::leave_raw_mode(&self.modes);
    }
}

fn readline(helper: Helper, modes: &Termios) -> rustyline::Result<Readline> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .history_ignore_space(true)
        .completion_type(CompletionType::List)
        // Without this, NO_COLOR would also switch off the masking of a password.
        .color_mode(ColorMode::Forced)
        .build();
    let mut readline = Readline::with_config(config)?;
    keys::bind(&mut readline, &helper.screen, modes);
    readline.set_helper(Some(helper));
    Ok(readline)
}

struct Keyboard {
    readline: Readline,
    screen: Arc<Screen>,
    history: PathBuf,
    secrets: Secrets,
    is_closed: Arc<AtomicBool>,
}

impl Keyboard {
    /// Passes on what is typed, until the input ends or the console leaves.
    fn send_lines(mut self, console: &mpsc::Sender<Result<Typed>>) {
        // There is no history yet in a new home.
        let _ = self.readline.load_history(&self.history);
        while !self.is_closed.load(Ordering::Relaxed) {
            match self.read_message() {
                Ok(line) => {
                    let is_last = matches!(line.trim(), "/exit" | "/quit");
                    if console.blocking_send(Ok(Typed::Line(line))).is_err() || is_last {
                        return;
                    }
                }
                Err(ReadlineError::Interrupted) => {
                    let (go_on, decision) = oneshot::channel();
                    let interrupt = Ok(Typed::Interrupt { go_on });
                    if console.blocking_send(interrupt).is_err()
                        || decision.blocking_recv().is_err()
                    {
                        return;
                    }
                }
                Err(_) => return,
            }
        }
    }

    /// Reads the next line that is neither a password nor too long.
    fn read_message(&mut self) -> rustyline::Result<String> {
        loop {
            let line = match self.readline.readline("> ") {
                Err(ReadlineError::Interrupted) if self.screen.wants_password() => String::new(),
                other => other?,
            };
            if self.screen.wants_password() {
                self.screen.give_password(line);
            } else if line.len() as u64 > MAX_LINE_BYTES {
                self.screen
                    .show_notice("That is over the limit of 1 MiB, and was not sent.");
            } else {
                self.remember(&line);
                return Ok(line.replace("\\\n", "\n"));
            }
        }
    }

    fn remember(&mut self, line: &str) {
        let added = self.readline.add_history_entry(self.secrets.redact(line));
        if let Err(error) = added.and_then(|_| self.readline.append_history(&self.history)) {
            tracing::debug!("the console's history was not saved: {error}");
        }
    }
}

struct Helper {
    screen: Arc<Screen>,
    commands: CommandNames,
    files: FilenameCompleter,
}

impl rustyline::Helper for Helper {}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let begun = line
            .strip_prefix('/')
            .filter(|_| !self.screen.wants_password());
        match begun {
            Some(rest) if rest.starts_with("attach ") => self.files.complete_path(line, position),
            Some(start) if position == line.len() => {
                let mut names = (self.commands)();
                names.extend(OWN_COMMANDS.map(str::to_owned));
                names.retain(|name| name.starts_with(start));
                names.sort();
                names.dedup();
                let pair = |name| Pair {
                    display: format!("/{name}"),
                    replacement: format!("/{name} "),
                };
                Ok((0, names.into_iter().map(pair).collect()))
            }
            _ => Ok((0, Vec::new())),
        }
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        if context.input().ends_with('\\') && !self.screen.wants_password() {
            return Ok(ValidationResult::Incomplete);
        }
        Ok(ValidationResult::Valid(None))
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if self.screen.wants_password() {
            "*".repeat(line.width()).into()
        } else {
            line.into()
        }
    }

    fn highlight_char(&self, _: &str, _: usize, _: CmdKind) -> bool {
        self.screen.wants_password()
    }
}
