//! Other tools' hook formats. A [`Dialect`] only translates: a [`Moment`] out, and an [`Effect`] back.
//!
//! To add one, write its table in a file of its own, and list it in [`DIALECTS`].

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

pub(crate) use self::facts::{Ended, Facts};
use self::tools::Tool;

/// The first is the default.
pub static DIALECTS: [&Dialect; 5] = [
    &claude::DIALECT,
    &codex::DIALECT,
    &cursor::DIALECT,
    &gemini::DIALECT,
    &talkops::DIALECT,
];

pub struct Dialect {
    /// Its folder is this after a dot.
    pub name: &'static str,
    /// The files in that folder that can hold hooks.
    pub files: &'static [&'static str],
    /// Whether handlers stand in groups with a matcher, or right under their event.
    pub(crate) has_groups: bool,
    pub(crate) allows_comments: bool,
    /// What it is when `hooks` is a list.
    pub(crate) list_style: Option<&'static Dialect>,
    /// Keys of `hooks` that are no events.
    pub(crate) settings: &'static [&'static str],
    /// Given the file and a handler, names the switch that turns it off.
    pub(crate) switched_off: fn(&Value, &Value) -> Option<&'static str>,
    pub(crate) events: &'static [Event],
    /// Events that it has, and that nothing here fires, apart by spaces.
    pub(crate) without_source: &'static str,

    /// The types of handler that run here, and the optional keys that it reads.
    pub(crate) types: &'static [&'static str],
    pub(crate) options: &'static [&'static str],
    /// `None` if a handler cannot choose its timeout.
    pub(crate) timeout_unit: Option<Duration>,
    pub(crate) usual_timeout: fn(Point) -> Duration,
    pub(crate) is_serial: bool,
    pub(crate) drops_duplicates: bool,
    /// Nothing waits for its hooks, or reads their output.
    pub(crate) only_observes: bool,
    pub(crate) shell: Shell,
    pub(crate) variables: &'static [(&'static str, Variable)],
    /// The hooks of the file in the user's home run in that file's folder.
    pub(crate) runs_beside_users_file: bool,

    pub(crate) tools: &'static [Tool],
    /// From a server's name and its tool's.
    pub(crate) mcp_name: fn(&str, &str) -> String,
    /// Whether rewritten arguments are laid over the old ones, or replace them.
    pub(crate) merges_rewrites: bool,
    /// Where its words for causes are not Claude Code's.
    pub(crate) words: &'static [(Cause, &'static str)],
    pub(crate) matcher: fn(&str, Subject) -> Result<Matcher, String>,
    pub(crate) stdin: fn(&Facts) -> Value,
    /// An error is a failure of the hook.
    pub(crate) reply: fn(&Ended) -> Result<Effect, String>,
}

pub(crate) struct Event {
    pub(crate) name: &'static str,
    pub(crate) points: &'static [Point],
    pub(crate) subject: Subject,
    /// Narrows it to some of the moments at its points.
    pub(crate) when: fn(&Moment, Option<&tools::Shown>) -> bool,
    pub(crate) is_observer: bool,
    /// Its stdin holds the file that is about to be read.
    pub(crate) shows_content: bool,
}

/// What a matcher is tested on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    /// Matchers are ignored.
    None,
    Tool,
    Command,
    Cause,
    Constant(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) enum Shell {
    Bash,
    Sh,
    /// `$SHELL -lc`.
    Login,
}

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

    const fn when(self, when: fn(&Moment, Option<&tools::Shown>) -> bool) -> Self {
        Self { when, ..self }
    }

    const fn observer(self) -> Self {
        Self {
            is_observer: true,
            ..self
        }
    }

    /// Whether its hooks can keep something from happening.
    pub(crate) fn is_guard(&self) -> bool {
        !self.is_observer && self.points.iter().any(|point| point.can_be_refused())
    }
}

impl Dialect {
    pub fn named(name: &str) -> Option<&'static Self> {
        DIALECTS
            .into_iter()
            .find(|dialect| dialect.name.eq_ignore_ascii_case(name))
    }

    /// By the nearest of their folders in the path.
    pub fn of_path(path: &Path) -> &'static Self {
        path.iter()
            .rev()
            .find_map(|part| Self::named(part.to_str()?.strip_prefix('.')?))
            .unwrap_or(DIALECTS[0])
    }

    /// Where an event of any dialect fires first.
    pub fn point_of(event: &str) -> Option<Point> {
        let mut all = DIALECTS
            .into_iter()
            .flat_map(|dialect| dialect.list_style.into_iter().chain([dialect]));
        all.find_map(|dialect| dialect.event(event)?.points.first().copied())
    }

    pub(crate) fn event(&self, name: &str) -> Option<&'static Event> {
        self.events.iter().find(|event| event.name == name)
    }

    pub(crate) fn word(&self, cause: Cause) -> &'static str {
        self.words
            .iter()
            .find(|(its, _)| *its == cause)
            .map_or(cause.into(), |(_, word)| word)
    }
}
