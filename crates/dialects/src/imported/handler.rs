//! One handler of a hook file, and what it asks for.

use std::time::Duration;

use lanegate_hooks::Point;
use lanegate_hooks::matcher::Matcher;
use lanegate_util::{did_you_mean, is_named_like_secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::dialect::condition::Condition;
use crate::dialect::{DIALECTS, Dialect, Event, Subject};

const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const PROMPT_TIMEOUT: Duration = Duration::from_secs(30);
/// How often in a row a handler may send the agent back to work.
const ROUNDS: u64 = 8;
const ROUNDS_WITH_LOOP_LIMIT: u64 = 5;
const MAX_ROUNDS: u64 = 100;

/// All that the file says about a handler. Trust is bound to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    /// Empty in a list, whose handlers name their own.
    pub(super) event: String,
    pub(super) matcher: Value,
    pub(super) sequential: bool,
    /// The file's own variables.
    pub(super) env: Value,
    pub(super) handler: Value,
}

impl Definition {
    /// As it is recorded and shown: without the values of secrets, which may change without a word.
    pub(super) fn masked(&self) -> Self {
        let mut masked = self.clone();
        let tables = [Some(&mut masked.env), masked.handler.get_mut("env")]
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut);
        tables
            .flatten()
            .filter(|(name, _)| is_named_like_secret(name))
            .for_each(|(_, value)| *value = "[secret]".into());
        masked
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    /// Its own tool runs it, and we cannot.
    Unsupported(String),
    /// A mistake, for which its own tool would not run it either.
    Ignored(String),
    /// On purpose.
    Off(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Runner {
    Line(String),
    Argv(Vec<String>),
    Http(String),
    Prompt(String),
    None,
}

pub struct Handler {
    pub line: usize,
    pub state: State,
    pub(super) dialect: &'static Dialect,
    pub(super) definition: Definition,
    pub(crate) events: Vec<&'static Event>,
    pub(super) matcher: Matcher,
    pub(super) condition: Option<Condition>,
    pub(super) runner: Runner,
    pub(super) timeout: Duration,
    /// The other keys of its group.
    pub(super) stray_keys: Vec<String>,
}

impl Handler {
    pub(super) fn new(dialect: &'static Dialect, definition: Definition, line: usize) -> Self {
        let mut handler = Self {
            line,
            state: State::Active,
            dialect,
            definition,
            events: Vec::new(),
            matcher: Matcher::All,
            condition: None,
            runner: Runner::None,
            timeout: PROMPT_TIMEOUT,
            stray_keys: Vec::new(),
        };
        // Each is tried, so that a fail-closed handler with a fault still knows what it guards.
        let steps = [
            handler.read_events(),
            handler.read_runner(),
            handler.read_filters(),
            handler.read_timeout(),
        ];
        handler.state = steps
            .into_iter()
            .find_map(Result::err)
            .unwrap_or(State::Active);
        handler
    }

    /// One of the optional keys, if its dialect has that.
    pub(super) fn option(&self, key: &str) -> Option<&Value> {
        self.definition
            .handler
            .get(key)
            .filter(|_| self.dialect.options.contains(&key))
    }

    pub(super) fn is_on(&self, key: &str) -> bool {
        self.option(key).is_some_and(|value| value == true)
    }

    pub(super) fn is_in_background(&self) -> bool {
        self.is_on("async") || self.is_on("asyncRewake")
    }

    pub(super) fn is_guard(&self) -> bool {
        !self.is_in_background() && self.events.iter().any(|event| event.is_guard())
    }

    pub(super) fn says_fail_closed(&self) -> bool {
        self.is_on("failClosed") || self.option("onFailure").is_some_and(|word| word == "block")
    }

    pub(super) fn max_rounds(&self) -> u64 {
        let usual = if self.dialect.options.contains(&"loop_limit") {
            ROUNDS_WITH_LOOP_LIMIT
        } else {
            ROUNDS
        };
        self.option("loop_limit").map_or(usual, |limit| {
            limit.as_u64().unwrap_or(MAX_ROUNDS).min(MAX_ROUNDS)
        })
    }

    pub(super) fn event_names(&self) -> Vec<&str> {
        match (
            self.definition.event.as_str(),
            &self.definition.handler["events"],
        ) {
            ("", Value::Array(names)) => names
                .iter()
                .map(|name| name.as_str().unwrap_or_default())
                .collect(),
            ("", name) => name.as_str().into_iter().collect(),
            (name, _) => vec![name],
        }
    }

    pub fn event(&self) -> String {
        Some(self.event_names().join(", "))
            .filter(|names| !names.is_empty())
            .unwrap_or_else(|| "*".to_owned())
    }

    pub fn pattern(&self) -> Option<&str> {
        self.definition
            .matcher
            .as_str()
            .filter(|pattern| !matches!(pattern.trim(), "" | "*"))
    }

    /// What it runs, in words.
    pub fn action(&self) -> String {
        match &self.runner {
            Runner::Line(line) => line.clone(),
            Runner::Argv(words) => {
                shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
            }
            Runner::Http(url) => format!("POST {url}"),
            Runner::Prompt(prompt) => format!("ask the model: {prompt}"),
            Runner::None => self.definition.handler.to_string(),
        }
    }

    /// For `hooks inspect`.
    pub fn describe(&self) -> Value {
        let (state, reason) = match &self.state {
            State::Active => ("active", None),
            State::Unsupported(reason) => ("unsupported", Some(reason)),
            State::Ignored(reason) | State::Off(reason) => ("ignored", Some(reason)),
        };
        json!({
            "event": self.event(), "state": state, "reason": reason, "line": self.line, "dialect": self.dialect.name,
            "matcher": self.pattern(), "runs": self.action(), "timeout_ms": self.timeout.as_millis(),
            "fail_closed": self.says_fail_closed() && self.is_guard(),
        })
    }

    fn read_events(&mut self) -> Result<(), State> {
        let (dialect, names) = (self.dialect, self.event_names());
        let events = Vec::from_iter(
            dialect
                .events
                .iter()
                .filter(|event| names.is_empty() || names.contains(&event.name)),
        );
        let fault = names
            .first()
            .filter(|_| events.is_empty())
            .map(|name| without_event(dialect, name));
        self.events = events;
        fault.map_or(Ok(()), Err)
    }

    fn read_runner(&mut self) -> Result<(), State> {
        let handler = &self.definition.handler;
        let text = |key: &str| {
            let text = handler[key].as_str().filter(|text| !text.trim().is_empty());
            text.map(str::to_owned)
                .ok_or_else(|| State::Ignored(format!("it needs a `{key}`, as a string")))
        };
        let strings = |list: &Value| {
            Vec::<String>::deserialize(list)
                .map_err(|_| State::Ignored("its arguments must be a list of strings".to_owned()))
        };
        self.runner = match (
            handler["type"].as_str().unwrap_or("command"),
            self.option("args"),
        ) {
            (kind @ ("http" | "prompt" | "agent" | "mcp_tool"), _)
                if !self.dialect.types.contains(&kind) =>
            {
                return Err(State::Unsupported(format!(
                    "handlers of the type `{kind}` do not run here in this format"
                )));
            }
            ("command", _) if self.option("shell").is_some_and(|shell| shell != "bash") => {
                return Err(State::Unsupported("only bash runs hooks here".to_owned()));
            }
            ("command", Some(args)) => {
                Runner::Argv([vec![text("command")?], strings(args)?].concat())
            }
            ("command", _)
                if handler["command"][0].is_string() && self.dialect.options.contains(&"argv") =>
            {
                Runner::Argv(strings(&handler["command"])?)
            }
            ("command", _) => Runner::Line(text("command")?),
            ("http", _) => Runner::Http(text("url")?),
            ("prompt", _) => Runner::Prompt(text("prompt")?),
            (kind, _) => {
                return Err(State::Ignored(format!(
                    "`{kind}` is no type of handler{}",
                    did_you_mean(kind, ["command"])
                )));
            }
        };
        Ok(())
    }

    fn read_filters(&mut self) -> Result<(), State> {
        let subject = self
            .events
            .first()
            .map_or(Subject::None, |event| event.subject);
        if !self.definition.matcher.is_string() && !self.definition.matcher.is_null() {
            return Err(State::Ignored("its matcher must be a string".to_owned()));
        }
        if let Some(pattern) = self.pattern().filter(|_| subject != Subject::None) {
            self.matcher = (self.dialect.matcher)(pattern, subject).map_err(State::Ignored)?;
        }
        match self.option("if").and_then(Value::as_str) {
            Some(_) if subject != Subject::Tool => {
                return Err(State::Ignored("`if` never holds outside tools".to_owned()));
            }
            rule => {
                self.condition = rule
                    .map(Condition::parse)
                    .transpose()
                    .map_err(State::Ignored)?
            }
        }
        Ok(())
    }

    fn read_timeout(&mut self) -> Result<(), State> {
        if !matches!(self.runner, Runner::Prompt(_)) {
            self.timeout = (self.dialect.usual_timeout)(
                self.events
                    .first()
                    .map_or(Point::default(), |event| event.points[0]),
            );
        }
        let written = &self.definition.handler["timeout"];
        let Some(unit) = self
            .dialect
            .timeout_unit
            .filter(|_| !written.is_null() && written != 0)
        else {
            return Ok(());
        };
        let count = written
            .as_f64()
            .or_else(|| written.as_str()?.trim().parse().ok());
        let time =
            count.and_then(|count| Duration::try_from_secs_f64(count * unit.as_secs_f64()).ok());
        self.timeout = time
            .ok_or_else(|| State::Ignored("its timeout must be a number".to_owned()))?
            .min(MAX_TIMEOUT);
        Ok(())
    }
}

/// Why a name that is none of a dialect's events here never fires.
pub(super) fn without_event(dialect: &Dialect, name: &str) -> State {
    if dialect
        .without_source
        .split_whitespace()
        .any(|known| known == name)
    {
        return State::Unsupported(format!("nothing in Lanegate fires {name}"));
    }
    let hint = match DIALECTS.iter().find(|other| other.event(name).is_some()) {
        Some(other) => format!(", but of {}", other.name),
        None => did_you_mean(name, dialect.events.iter().map(|event| event.name)),
    };
    State::Ignored(format!("`{name}` is no event of {}{hint}", dialect.name))
}
