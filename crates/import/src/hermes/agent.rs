//! How turns and sessions behave.

use std::path::Path;

use jiff::tz::TimeZone;
use lanegate_config::in_users_home;
use lanegate_hooks::text_file;
use serde_json::Value;

use super::source::Source;
use crate::item::{Item, literal};
use crate::values::{flag, scalar};

/// Settings that are a number: Hermes's key, and then Lanegate's table and key.
const COUNTS: [(&str, &str, &str); 2] = [
    ("agent.max_turns", "agent", "max_steps"),
    ("model.max_tokens", "agent", "max_tokens"),
];
/// The same for settings that are a number of seconds.
const SECONDS: [(&str, &str, &str); 4] = [
    ("agent.gateway_timeout", "agent", "timeout"),
    ("agent.clarify_timeout", "agent", "clarify_timeout"),
    ("terminal.timeout", "agent", "tool_timeout"),
    ("approvals.timeout", "approvals", "timeout"),
];

/// How the `SOUL.md` that Hermes installs begins.
const DEFAULT_SOUL: &str = "You are Hermes Agent, an intelligent";

pub(super) fn carry(source: &mut Source) {
    carry_system_prompt(source);
    carry_workspace(source);
    carry_sessions(source);
    for (theirs, table, key) in COUNTS {
        let value = source.take(theirs);
        source.set(table, key, count(&value));
    }
    for (theirs, table, key) in SECONDS {
        let seconds = count(&source.take(theirs));
        source.set(table, key, seconds.map(|seconds| format!("{seconds}s")));
    }
    let compresses = flag(&source.take("compression.enabled"));
    source.set("agent", "compress", compresses);
    if let Some(mode) = source.take_text("approvals.mode")
        && mode != "manual"
    {
        source.warn(format!(
            "approvals.mode: {mode}. Here a person is asked, until you set it yourself"
        ));
    }
    if source.profile.is_none() {
        carry_gateway(source);
        source.warn("its built-in tools stay off until you set agent.tools and agent.workspace");
    }
}

fn carry_system_prompt(source: &mut Source) {
    let mut parts = Vec::new();
    let path = source.folder.join("SOUL.md");
    match text_file::read(&path) {
        Ok(Some(soul)) if !soul.starts_with(DEFAULT_SOUL) && !soul.trim().is_empty() => {
            parts.push(soul.trim().replace("\r\n", "\n"));
        }
        Ok(_) => {}
        Err(cause) => source.plan.warn(&path, cause),
    }
    if let Some(prompt) = scalar(&source.take("agent.system_prompt")) {
        parts.push(prompt);
    }
    if !parts.is_empty() {
        source.set("agent", "system_prompt", Some(literal(&parts.join("\n\n"))));
    }
}

fn carry_workspace(source: &mut Source) {
    let Some(written) = source
        .take_text("terminal.cwd")
        .filter(|folder| folder != ".")
    else {
        return;
    };
    let folder = in_users_home(&written).unwrap_or_else(|| written.clone().into());
    // If the workspace contained a home folder, the tools could read that home's secrets.
    let holds = |home: &Path| home.starts_with(&folder);
    let is_private = holds(&source.folder) || std::env::home_dir().is_some_and(|home| holds(&home));
    if folder.is_absolute() && folder.is_dir() && !is_private {
        source.set("agent", "workspace", Some(literal(&written)));
    } else {
        source.leave(format!(
            "terminal.cwd: {written} cannot be a workspace here"
        ));
    }
}

fn carry_sessions(source: &mut Source) {
    if let Some(mode) = source.take_text("display.busy_input_mode") {
        let mode = mode.to_lowercase();
        if matches!(mode.as_str(), "queue" | "interrupt" | "steer") {
            source.set("sessions", "busy", Some(mode));
        } else {
            source.leave(format!("display.busy_input_mode: {mode}"));
        }
    }
    for key in ["group_sessions_per_user", "thread_sessions_per_user"] {
        let is_on = flag(&source.take_gateway(key));
        source.set("sessions", key, is_on);
    }
    carry_reset(source);
}

fn carry_reset(source: &mut Source) {
    let mode = scalar(&source.take_gateway("session_reset.mode")).map(|mode| mode.to_lowercase());
    let minutes = source.take_gateway("session_reset.idle_minutes");
    let hour = source.take_gateway("session_reset.at_hour");
    let (when_idle, daily) = match mode.as_deref() {
        None | Some("none") => return,
        Some("idle") => (true, false),
        Some("daily") => (false, true),
        Some("both") => (true, true),
        Some(other) => return source.leave(format!("session_reset.mode: {other}")),
    };
    if when_idle {
        let default = minutes.is_null().then_some(1440);
        match count(&minutes).or(default) {
            Some(minutes) => source.set("sessions", "idle_expiry", Some(format!("{minutes}m"))),
            None => source.leave(format!("session_reset.idle_minutes: {minutes}")),
        }
    }
    if daily {
        let default = hour.is_null().then_some(4);
        match whole_number(&hour).filter(|hour| *hour < 24).or(default) {
            Some(hour) => source.set("sessions", "daily_reset", Some(format!("{hour:02}:00"))),
            None => source.leave(format!("session_reset.at_hour: {hour}")),
        }
    }
}

/// Carries over the settings that apply to the whole gateway, and that a profile cannot have.
fn carry_gateway(source: &mut Source) {
    let at_once = count(&source.take_gateway("max_concurrent_sessions"));
    source.set("limits", "concurrent_turns", at_once);
    let written = source.take_text("timezone");
    match source.variable("HERMES_TIMEZONE").or(written) {
        Some(name) if TimeZone::get(&name).is_ok() => {
            source.add(Item::Keys(Vec::new(), vec![("timezone", name.into())]));
        }
        Some(name) => source.leave(format!("timezone: there is no {name}")),
        None => {}
    }
}

fn whole_number(value: &Value) -> Option<u32> {
    scalar(value)?.trim_end_matches(".0").parse().ok()
}

fn count(value: &Value) -> Option<u32> {
    whole_number(value).filter(|count| (1..100_000_000).contains(count))
}
