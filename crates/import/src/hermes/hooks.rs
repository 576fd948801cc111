//! Plugins, gateway hooks, shell hooks and webhooks.

use std::path::Path;

use lanegate_config::discover::{self, Found, Scan};
use lanegate_config::in_users_home;
use lanegate_config::values::WebUrl;
use lanegate_core::DEFAULT_PROFILE;
use lanegate_hooks::{HookState, text_file};
use lanegate_plugins::{ShellHook, Webhook, hermes};
use lanegate_util::is_named_like_secret;
use serde_json::{Value, json};

use super::source::Source;
use crate::item::{Item, literal, literal_table};
use crate::values::{fields, flag, read_json, scalar, words};

const MAX_SHELL_SECONDS: f64 = 300.0;
const MAX_WEBHOOK_SECONDS: f64 = 50.0;

/// Returns whether there is any plugin or gateway hook.
pub(super) fn carry(source: &mut Source) -> bool {
    let scan = discover::scan(&source.folder);
    carry_folders(source, &scan);
    let has_enabled = carry_enabled(source, &scan.plugins);
    carry_hooks(source);
    has_enabled || !scan.hooks.is_empty()
}

fn carry_folders(source: &mut Source, scan: &Scan) {
    let target = discover::profile_folder(Path::new(""), source.profile.unwrap_or(DEFAULT_PROFILE));
    source.plan.left.extend_from_slice(&scan.strays);
    for found in scan.plugins.iter().chain(&scan.hooks) {
        if let Some(defect) = &found.defect {
            source.plan.warnings.push(defect.clone());
            continue;
        }
        let relative = found
            .folder
            .strip_prefix(&source.folder)
            .unwrap_or(Path::new(""));
        source.add(Item::Folder(found.folder.clone(), target.join(relative)));
    }
}

/// Enables the plugins that Hermes has enabled, with their settings. Returns whether there are any.
fn carry_enabled(source: &mut Source, plugins: &[Found]) -> bool {
    let enabled = words(&source.take("plugins.enabled"));
    let disabled = words(&source.take("plugins.disabled"));
    for name in enabled.iter().filter(|name| !disabled.contains(name)) {
        let is_this_plugin = |found: &&Found| {
            found.defect.is_none() && (found.name == *name || found.folder.ends_with(name))
        };
        let Some(found) = plugins.iter().find(is_this_plugin) else {
            source.warn(format!(
                "the plugin {name} is not carried: it is not in the plugins folder. If it is a package, \
                 install it for plugins.python, and add it to plugins.enabled"
            ));
            continue;
        };
        source.add(Item::Entry(
            source.path("plugins.enabled"),
            literal(&found.name),
        ));

        let places = [
            source.take(&format!("plugins.entries.{name}.settings")),
            source.take(&format!("plugins.{name}")),
        ];
        if let Some(settings) = places.into_iter().find(Value::is_object) {
            let mut table = source.path("plugins.settings");
            table.push(found.name.clone());
            source.add(Item::Keys(
                table,
                vec![("config", literal_table(&settings))],
            ));
        }
    }
    !enabled.is_empty()
}

/// Carries over the `hooks` section, which has webhooks under `outbound` and shell hooks by event.
fn carry_hooks(source: &mut Source) {
    let approvals = take_approvals(source);
    for (event, entries) in fields(&source.take("hooks")) {
        let Some(entries) = entries.as_array() else {
            source.leave(format!("hooks.{event}"));
            continue;
        };
        for (number, entry) in (1..).zip(entries) {
            let item = if event == "outbound" {
                webhook(source, number, entry)
            } else if is_approved(approvals.as_deref(), event, entry) {
                shell_hook(source, event, number, entry)
            } else {
                Err("it was never approved in Hermes".to_owned())
            };
            match item {
                Ok(item) => source.add(item),
                Err(reason) => {
                    source.warn(format!("hooks.{event} {number} is not carried: {reason}"));
                }
            }
        }
    }
}

/// The shell hooks that the owner has approved in Hermes. Returns `None` if all count as approved.
fn take_approvals(source: &mut Source) -> Option<Vec<Value>> {
    let accepts_all = flag(&source.take("hooks_auto_accept")) == Some(true)
        || source.variables.contains_key("HERMES_ACCEPT_HOOKS");
    if accepts_all {
        return None;
    }
    let path = source.folder.join("shell-hooks-allowlist.json");
    match read_json(&path) {
        Ok(Value::Null) => None,
        Ok(allowlist) => Some(
            allowlist["approvals"]
                .as_array()
                .cloned()
                .unwrap_or_default(),
        ),
        Err(cause) => {
            let what = format!("{cause}, so no shell hook counts as approved");
            source.plan.warn(&path, what);
            Some(Vec::new())
        }
    }
}

fn is_approved(approvals: Option<&[Value]>, event: &str, entry: &Value) -> bool {
    let Some(approvals) = approvals else {
        return true;
    };
    approvals
        .iter()
        .any(|approval| approval["event"] == event && approval["command"] == entry["command"])
}

/// Converts a shell hook, or says why it cannot be carried over.
fn shell_hook(
    source: &mut Source,
    event: &str,
    number: usize,
    entry: &Value,
) -> Result<Item, String> {
    if let HookState::Faulty(reason) | HookState::Inactive(reason) = hermes::state_of(event) {
        return Err(reason);
    }
    let command = scalar(&entry["command"])
        .filter(|line| shlex::split(line).is_some())
        .ok_or("its command is missing, or has a quotation mark that is not closed")?;
    let matcher = scalar(&entry["matcher"]).filter(|_| event.ends_with("_tool_call"));
    if let Some(pattern) = &matcher {
        ShellHook::check_matcher(pattern)?;
    }
    let timeout = entry["timeout"]
        .as_f64()
        .filter(|seconds| *seconds >= 1.0)
        .map(|seconds| format!("{}s", seconds.min(MAX_SHELL_SECONDS) as u64));
    let asks_to_fail_closed = ["fail_closed", "failClosed"]
        .iter()
        .any(|key| flag(&entry[key]) == Some(true));
    let fail_closed = asks_to_fail_closed && event == "pre_tool_call";

    for (key, _) in fields(entry) {
        let is_carried = match key.as_str() {
            "command" | "matcher" | "fail_closed" | "failClosed" => true,
            "timeout" => timeout.is_some(),
            _ => false,
        };
        if !is_carried {
            source.leave(format!("hooks.{event} {number} goes without its `{key}`"));
        }
    }
    let pass_env = secrets_named_by(source, &command);
    let hook = json!({
        "event": event,
        "matcher": matcher.as_deref().map(literal),
        "command": literal(&command),
        "timeout": timeout,
        "fail_closed": fail_closed.then_some(true),
        "pass_env": (!pass_env.is_empty()).then_some(pass_env),
    });
    Ok(Item::Entry(source.path("hooks.shell"), hook))
}

/// The secret variables that a command or its scripts mention. In Hermes a hook gets every secret,
/// and here it gets only these.
fn secrets_named_by(source: &Source, command: &str) -> Vec<String> {
    let mut text = String::new();
    for word in shlex::split(command).unwrap_or_default() {
        let path = in_users_home(&word).unwrap_or_else(|| word.into());
        if path.is_absolute()
            && path.is_file()
            && let Ok(Some(script)) = text_file::read(&path)
        {
            text += &script;
        }
    }
    text += command;
    source
        .variables
        .keys()
        .filter(|name| is_named_like_secret(name) && text.contains(*name))
        .cloned()
        .collect()
}

/// Converts an outbound webhook, or says why it cannot be carried over.
fn webhook(source: &mut Source, number: usize, entry: &Value) -> Result<Item, String> {
    let url = scalar(&entry["url"]).unwrap_or_default();
    url.parse::<WebUrl>()?;
    let from_variable =
        scalar(&entry["secret_env"]).and_then(|name| source.variables.get(&name).cloned());
    let secret = from_variable
        .or(scalar(&entry["secret"]))
        .ok_or("it has no secret, and nothing is sent unsigned here")?;
    let (events, mut dropped): (Vec<_>, Vec<_>) = words(&entry["events"])
        .into_iter()
        .partition(|event| Webhook::state_of(event) == HookState::Active);
    if events.is_empty() {
        return Err("none of its events is sent here".to_owned());
    }
    if scalar(&entry["matcher"]).is_some() {
        dropped.push("its matcher".to_owned());
    }
    if !dropped.is_empty() {
        source.leave(format!(
            "hooks.outbound {number} goes without {}",
            dropped.join(", ")
        ));
    }

    let own_name = scalar(&entry["name"]).unwrap_or_else(|| format!("hermes-{number}"));
    let secret = source.secret(&format!("WEBHOOK_{own_name}_SECRET"), secret);
    let name = match source.profile {
        Some(profile) => format!("{profile}-{own_name}"),
        None => own_name,
    };
    let timeout = entry["timeout"]
        .as_f64()
        .map(|seconds| format!("{}s", seconds.clamp(1.0, MAX_WEBHOOK_SECONDS) as u64));
    let webhook = json!({
        "name": literal(&name),
        "url": literal(&url),
        "events": events,
        "secret": secret,
        "timeout": timeout,
    });
    Ok(Item::Entry(source.path("hooks.webhook"), webhook))
}
