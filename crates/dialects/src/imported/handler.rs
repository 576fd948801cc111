//! One handler of a hook file: its events, its filters, what it runs, and its timeout.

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
/// How many times in a row a handler may send the agent back to work.
const DEFAULT_ROUNDS: u64 = 8;
/// The same, in a dialect where a handler can set its own `loop_limit`.
const DEFAULT_LOOP_LIMIT: u64 = 5;
const MAX_LOOP_LIMIT: u64 = 100;

/// Everything that the file says about a handler.
///
/// It is stored in the trust file and hashed into ids, so the fields must keep their names and
/// their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    /// Empty when `hooks` is a list, because there each handler names its own events.
    pub(super) event: String,
    pub(super) matcher: Value,
    pub(super) sequential: bool,
    /// The variables that the file sets for all its handlers.
    pub(super) env: Value,
    pub(super) handler: Value,
}

impl Definition {
    /// A copy without the values of secrets, for storing and showing. A secret can therefore be
    /// rotated without trusting the handler again.
    pub(super) fn masked(&self) -> Self {
        let mut masked = self.clone();
        mask_secrets(&mut masked.env);
        if let Some(env) = masked.handler.get_mut("env") {
            mask_secrets(env);
        }
        masked
    }
}

fn mask_secrets(env: &mut Value) {
    let Value::Object(variables) = env else {
        return;
    };
    for (name, value) in variables {
        if is_named_like_secret(name) {
            *value = "[secret]".into();
        }
    }
}

/// Whether a handler can run, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It runs, once it is trusted.
    Active,
    /// The original tool would run it, but Lanegate cannot.
    Unsupported(String),
    /// It has a mistake, so the original tool would not run it either.
    Ignored(String),
    /// A setting in the file turns it off.
    Off(String),
}

/// What a handler runs.
#[derive(Debug, PartialEq)]
pub(super) enum Runner {
    /// A command line for the dialect's shell.
    Line(String),
    /// A program and its arguments, run without a shell.
    Argv(Vec<String>),
    /// A URL to post the event to.
    Http(String),
    /// A question for the model.
    Prompt(String),
    /// Nothing, because the handler is invalid or unsupported.
    None,
}

/// One handler, as its file defines it.
pub struct Handler {
    /// The line of the file at which it begins.
    pub line: usize,
    pub state: State,
    pub(super) dialect: &'static Dialect,
    pub(super) definition: Definition,
    pub(crate) events: Vec<&'static Event>,
    pub(super) matcher: Matcher,
    pub(super) condition: Option<Condition>,
    pub(super) runner: Runner,
    pub(super) timeout: Duration,
    /// The keys of its group that mean nothing. `hooks doctor` looks for typos among them.
    pub(super) unknown_group_keys: Vec<String>,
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
            unknown_group_keys: Vec::new(),
        };
        // Every step runs even after an error, so that a fail-closed handler with a mistake still
        // knows what it guards. The first error becomes its state.
        let steps = [
            handler.read_events(),
            handler.read_runner(),
            handler.read_filters(),
            handler.read_timeout(),
        ];
        if let Some(state) = steps.into_iter().find_map(Result::err) {
            handler.state = state;
        }
        handler
    }

    /// The value of an optional key, if the dialect supports that key.
    pub(super) fn option(&self, key: &str) -> Option<&Value> {
        if !self.dialect.has_option(key) {
            return None;
        }
        self.definition.handler.get(key)
    }

    pub(super) fn is_on(&self, key: &str) -> bool {
        self.option(key).is_some_and(|value| value == true)
    }

    pub(super) fn is_in_background(&self) -> bool {
        self.is_on("async") || self.is_on("asyncRewake")
    }

    /// Whether its group asks for handlers to run one after another.
    pub(super) fn is_sequential(&self) -> bool {
        self.definition.sequential && self.dialect.has_option("sequential")
    }

    /// Whether it can block an action.
    pub(super) fn is_guard(&self) -> bool {
        !self.is_in_background() && self.events.iter().any(|event| event.is_guard())
    }

    pub(super) fn says_fail_closed(&self) -> bool {
        self.says("failClosed", "true") || self.says("onFailure", "block")
    }

    /// Whether an option has this value, in any letter case and with or without quotes. A slip in
    /// typing must not leave a guard open.
    fn says(&self, key: &str, word: &str) -> bool {
        let mut fields = self.definition.handler.as_object().into_iter().flatten();
        self.dialect.has_option(key)
            && fields.any(|(name, value)| {
                let value = value.to_string();
                let value = value.trim_matches(['"', ' ']);
                name.eq_ignore_ascii_case(key) && value.eq_ignore_ascii_case(word)
            })
    }

    /// How many times in a row it may send the agent back to work.
    pub(super) fn max_rounds(&self) -> u64 {
        if !self.dialect.has_option("loop_limit") {
            return DEFAULT_ROUNDS;
        }
        match self.option("loop_limit") {
            Some(limit) => limit.as_u64().unwrap_or(MAX_LOOP_LIMIT).min(MAX_LOOP_LIMIT),
            None => DEFAULT_LOOP_LIMIT,
        }
    }

    /// The names of its events as the file has them. No names means every event.
    pub(super) fn event_names(&self) -> Vec<&str> {
        if !self.definition.event.is_empty() {
            return vec![&self.definition.event];
        }
        match &self.definition.handler["events"] {
            Value::Array(names) => names
                .iter()
                .map(|name| name.as_str().unwrap_or_default())
                .collect(),
            Value::String(name) => vec![name],
            _ => Vec::new(),
        }
    }

    /// The names of its events for display, or `*` if it has every event.
    pub fn event(&self) -> String {
        let names = self.event_names().join(", ");
        if names.is_empty() {
            "*".to_owned()
        } else {
            names
        }
    }

    /// Its matcher, unless that matches everything.
    pub fn pattern(&self) -> Option<&str> {
        self.definition
            .matcher
            .as_str()
            .filter(|pattern| !matches!(pattern.trim(), "" | "*"))
    }

    /// What it runs, for display. For a command, this is a line of shell.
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

    /// Whether it runs a program, as opposed to a request or a prompt.
    pub(super) fn is_command(&self) -> bool {
        matches!(self.runner, Runner::Line(_) | Runner::Argv(_))
    }

    /// Its entry in the JSON output of `hooks inspect`.
    pub fn describe(&self) -> Value {
        let (state, reason) = match &self.state {
            State::Active => ("active", None),
            State::Unsupported(reason) => ("unsupported", Some(reason)),
            State::Ignored(reason) | State::Off(reason) => ("ignored", Some(reason)),
        };
        json!({
            "event": self.event(),
            "state": state,
            "reason": reason,
            "line": self.line,
            "dialect": self.dialect.name,
            "matcher": self.pattern(),
            "runs": self.action(),
            "timeout_ms": self.timeout.as_millis(),
            "fail_closed": self.says_fail_closed() && self.is_guard(),
        })
    }

    fn read_events(&mut self) -> Result<(), State> {
        let names = self.event_names();
        let events: Vec<_> = self
            .dialect
            .events
            .iter()
            .filter(|event| names.is_empty() || names.contains(&event.name))
            .collect();
        if events.is_empty()
            && let Some(name) = names.first()
        {
            return Err(unknown_event(self.dialect, name));
        }
        self.events = events;
        Ok(())
    }

    fn read_runner(&mut self) -> Result<(), State> {
        let kind = self.definition.handler["type"]
            .as_str()
            .unwrap_or("command");
        self.runner = match kind {
            "command" => self.read_command()?,
            "http" | "prompt" | "agent" | "mcp_tool"
                if !self.dialect.handler_types.contains(&kind) =>
            {
                return Err(State::Unsupported(format!(
                    "Lanegate does not run `{kind}` handlers in this format"
                )));
            }
            "http" => Runner::Http(self.required_text("url")?),
            "prompt" => Runner::Prompt(self.required_text("prompt")?),
            _ => {
                let hint = did_you_mean(kind, ["command"]);
                return Err(State::Ignored(format!(
                    "`{kind}` is not a handler type{hint}"
                )));
            }
        };
        Ok(())
    }

    fn read_command(&self) -> Result<Runner, State> {
        if self.option("shell").is_some_and(|shell| shell != "bash") {
            return Err(State::Unsupported(
                "bash is the only supported shell".to_owned(),
            ));
        }
        if let Some(args) = self.option("args") {
            let mut words = vec![self.required_text("command")?];
            words.extend(strings(args)?);
            return Ok(Runner::Argv(words));
        }
        let command = &self.definition.handler["command"];
        if command[0].is_string() && self.dialect.has_option("argv") {
            return Ok(Runner::Argv(strings(command)?));
        }
        Ok(Runner::Line(self.required_text("command")?))
    }

    fn required_text(&self, key: &str) -> Result<String, State> {
        match self.definition.handler[key].as_str() {
            Some(text) if !text.trim().is_empty() => Ok(text.to_owned()),
            _ => Err(State::Ignored(format!("it needs a `{key}`, as a string"))),
        }
    }

    /// Reads the `matcher` and the `if`.
    fn read_filters(&mut self) -> Result<(), State> {
        let subject = self
            .events
            .first()
            .map_or(Subject::None, |event| event.subject);
        if !self.definition.matcher.is_string() && !self.definition.matcher.is_null() {
            return Err(State::Ignored("its matcher must be a string".to_owned()));
        }
        if subject != Subject::None
            && let Some(pattern) = self.pattern()
        {
            self.matcher = (self.dialect.matcher)(pattern, subject).map_err(State::Ignored)?;
        }
        if let Some(rule) = self.option("if").and_then(Value::as_str) {
            if subject != Subject::Tool {
                let reason = "`if` never matches on an event without a tool";
                return Err(State::Ignored(reason.to_owned()));
            }
            self.condition = Some(Condition::parse(rule).map_err(State::Ignored)?);
        }
        Ok(())
    }

    fn read_timeout(&mut self) -> Result<(), State> {
        if !matches!(self.runner, Runner::Prompt(_)) {
            let point = self
                .events
                .first()
                .map_or(Point::default(), |event| event.points[0]);
            self.timeout = (self.dialect.default_timeout)(point);
        }
        let Some(unit) = self.dialect.timeout_unit else {
            return Ok(());
        };
        let written = &self.definition.handler["timeout"];
        if written.is_null() || written == 0 {
            return Ok(());
        }
        let Some(timeout) = parse_duration(written, unit) else {
            return Err(State::Ignored("its timeout must be a number".to_owned()));
        };
        self.timeout = timeout.min(MAX_TIMEOUT);
        Ok(())
    }
}

fn strings(list: &Value) -> Result<Vec<String>, State> {
    Vec::deserialize(list)
        .map_err(|_| State::Ignored("its arguments must be a list of strings".to_owned()))
}

/// Reads a number of `unit`s. The number may be in quotes.
fn parse_duration(value: &Value, unit: Duration) -> Option<Duration> {
    let count: f64 = match value {
        Value::String(text) => text.trim().parse().ok()?,
        _ => value.as_f64()?,
    };
    Duration::try_from_secs_f64(count * unit.as_secs_f64()).ok()
}

/// The state of a handler whose event is not in the dialect's table.
pub(super) fn unknown_event(dialect: &Dialect, name: &str) -> State {
    if dialect.unsupported_events.contains(&name) {
        return State::Unsupported(format!("nothing in Lanegate fires {name}"));
    }
    let hint = match DIALECTS.iter().find(|other| other.event(name).is_some()) {
        Some(other) => format!(", but of {}", other.name),
        None => did_you_mean(name, dialect.events.iter().map(|event| event.name)),
    };
    State::Ignored(format!(
        "`{name}` is not an event of {}{hint}",
        dialect.name
    ))
}
