//! The hook formats of other tools.
//!
//! A [`Dialect`] only translates. It turns a [`Moment`] into a hook's stdin, and the hook's output
//! into an [`Effect`]. To add one, write its table in a new file and list it in [`DIALECTS`].

mod claude;
mod codex;
pub(crate) mod condition;
mod cursor;
mod facts;
mod gemini;
pub(crate) mod shell_line;
mod talkops;
pub(crate) mod tools;

use std::path::Path;
use std::time::Duration;

use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Moment, Point};
use serde_json::Value;

pub(crate) use self::facts::{Facts, HookOutput};
use self::tools::{Tool, ToolView};

/// Every supported format. The first one is the default.
pub static DIALECTS: [&Dialect; 5] = [
    &claude::DIALECT,
    &codex::DIALECT,
    &cursor::DIALECT,
    &gemini::DIALECT,
    &talkops::DIALECT,
];

/// One tool's hook format: where its files are, which events it has, and how its hooks are run.
pub struct Dialect {
    /// The tool's name. Its config folder is this name with a leading dot, such as `.claude`.
    pub name: &'static str,
    /// The files in the config folder that can contain hooks.
    pub files: &'static [&'static str],
    /// Whether handlers are listed in groups that share a matcher, or directly under their event.
    pub(crate) has_groups: bool,
    pub(crate) allows_comments: bool,
    /// The dialect to use instead when `hooks` is a list, not an object.
    pub(crate) list_style: Option<&'static Dialect>,
    /// The keys under `hooks` that are settings, not events.
    pub(crate) setting_keys: &'static [&'static str],
    /// Takes the whole file and one handler, and names the setting that turns the handler off.
    pub(crate) switched_off: fn(&Value, &Value) -> Option<&'static str>,
    pub(crate) events: &'static [Event],
    /// Events that the original tool has, but that Lanegate never fires.
    pub(crate) unsupported_events: &'static [&'static str],

    /// The values of a handler's `type` that Lanegate can run.
    pub(crate) handler_types: &'static [&'static str],
    /// The optional keys and features that this format supports.
    pub(crate) options: &'static [&'static str],
    /// The unit of a handler's `timeout`, or `None` if a handler cannot set one.
    pub(crate) timeout_unit: Option<Duration>,
    pub(crate) default_timeout: fn(Point) -> Duration,
    /// Whether handlers run one after another, instead of all at once.
    pub(crate) is_serial: bool,
    /// Whether identical handlers run only once for an event.
    pub(crate) drops_duplicates: bool,
    /// Whether its hooks only observe: nothing waits for them or reads their output.
    pub(crate) only_observes: bool,
    pub(crate) shell: Shell,
    /// The environment variables that the original tool sets for its hooks.
    pub(crate) variables: &'static [(&'static str, Variable)],
    /// Whether the hooks of the file in the user's home run in that file's folder, instead of in
    /// the project.
    pub(crate) runs_beside_users_file: bool,

    /// How Lanegate's tools appear in this format.
    pub(crate) tools: &'static [Tool],
    /// Names an MCP tool, given the server's name and the tool's name.
    pub(crate) mcp_name: fn(&str, &str) -> String,
    /// Whether arguments from a hook are merged into the old ones, instead of replacing them.
    pub(crate) merges_rewrites: bool,
    /// This format's names for causes, where they differ from Claude Code's.
    pub(crate) cause_names: &'static [(Cause, &'static str)],
    /// Compiles a handler's `matcher`.
    pub(crate) matcher: fn(&str, Subject) -> Result<Matcher, String>,
    /// Builds the JSON that a hook reads from stdin.
    pub(crate) stdin: fn(&Facts) -> Value,
    /// Interprets a hook's output. An error means that the hook has failed.
    pub(crate) reply: fn(&HookOutput) -> Result<Effect, String>,
}

/// An event of a dialect, and when it fires.
pub(crate) struct Event {
    pub(crate) name: &'static str,
    pub(crate) points: &'static [Point],
    pub(crate) subject: Subject,
    /// A further condition, for an event that fires at only some of the moments at its points.
    pub(crate) when: fn(&Moment, Option<&ToolView>) -> bool,
    /// Whether its hooks run in the background, with no effect on the turn.
    pub(crate) is_observer: bool,
    /// Whether stdin includes the content of the file that is about to be read.
    pub(crate) shows_content: bool,
}

/// What a handler's matcher is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    /// Nothing: the event ignores matchers.
    None,
    /// The tool's names.
    Tool,
    /// The shell command that the agent runs.
    Command,
    /// The dialect's name for the moment's cause.
    Cause,
    /// A fixed word.
    Constant(&'static str),
}

/// The shell that runs a handler's command line.
#[derive(Clone, Copy)]
pub(crate) enum Shell {
    Bash,
    Sh,
    /// The user's login shell, as `$SHELL -lc`.
    Login,
}

/// Where the value of one of a dialect's environment variables comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variable {
    Project,
    PluginRoot,
    PluginData,
    SessionId,
    Transcript,
    Event,
    Text(&'static str),
}

impl Event {
    const fn new(name: &'static str, points: &'static [Point], subject: Subject) -> Self {
        Self {
            name,
            points,
            subject,
            when: |_, _| true,
            is_observer: false,
            shows_content: false,
        }
    }

    const fn when(self, when: fn(&Moment, Option<&ToolView>) -> bool) -> Self {
        Self { when, ..self }
    }

    const fn observer(self) -> Self {
        Self {
            is_observer: true,
            ..self
        }
    }

    /// Whether its hooks can block an action.
    pub(crate) fn is_guard(&self) -> bool {
        !self.is_observer && self.points.iter().any(|point| point.can_be_refused())
    }
}

impl Dialect {
    /// Finds a dialect by its name, ignoring case.
    pub fn named(name: &str) -> Option<&'static Self> {
        DIALECTS
            .into_iter()
            .find(|dialect| dialect.name.eq_ignore_ascii_case(name))
    }

    /// Picks the dialect by the innermost config folder in `path`, such as `.cursor`. Without one,
    /// it returns the default dialect.
    pub fn of_path(path: &Path) -> &'static Self {
        path.iter()
            .rev()
            .find_map(|part| Self::named(part.to_str()?.strip_prefix('.')?))
            .unwrap_or(DIALECTS[0])
    }

    /// The first point at which the named event fires, in the first dialect that has the event.
    pub fn point_of(event: &str) -> Option<Point> {
        for dialect in DIALECTS {
            let in_list_style = dialect.list_style.and_then(|list| list.event(event));
            if let Some(found) = in_list_style.or(dialect.event(event)) {
                return found.points.first().copied();
            }
        }
        None
    }

    pub(crate) fn event(&self, name: &str) -> Option<&'static Event> {
        self.events.iter().find(|event| event.name == name)
    }

    /// How this format presents one of Lanegate's tools, if it has its own form for it.
    pub(crate) fn tool(&self, name: &str) -> Option<&'static Tool> {
        self.tools.iter().find(|tool| tool.own_name == name)
    }

    pub(crate) fn has_option(&self, key: &str) -> bool {
        self.options.contains(&key)
    }

    pub(crate) fn cause_name(&self, cause: Cause) -> &'static str {
        match self.cause_names.iter().find(|(named, _)| *named == cause) {
            Some((_, name)) => name,
            None => cause.into(),
        }
    }
}
