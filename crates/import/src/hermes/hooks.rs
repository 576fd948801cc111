//! Plugins, gateway hooks, shell hooks and webhooks.

use std::path::{Path, PathBuf};

use lanegate_config::values::WebUrl;
use lanegate_config::{discover, in_users_home};
use lanegate_core::DEFAULT_PROFILE;
use lanegate_hooks::{HookState, text_file};
use lanegate_plugins::{Webhook, hermes};
use lanegate_util::is_named_like_secret;
use serde_json::{Value, json};

use super::source::{Source, flag, scalar, words};
use crate::{Item, literal, literal_table};

pub(super) fn carry(source: &mut Source) {
    carry_folders(source);
    let accepts_all = flag(&source.take("hooks_auto_accept")) == Some(true)
        || source.variables.contains_key("HERMES_ACCEPT_HOOKS");
    let consents = text_file::read(&source.folder.join("shell-hooks-allowlist.json"))
        .ok()
        .flatten();
    let consents: Value = consents
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    for (event, entries) in source.take("hooks").as_object().into_iter().flatten() {
        let Some(entries) = entries.as_array() else {
            source.leave(format!("hooks.{event}"));
            continue;
        };
        for (number, entry) in (1..).zip(entries) {
            let is_this = |it: &Value| it["event"] == *event && it["command"] == entry["command"];
            let is_refused = !accepts_all
                && consents["approvals"]
                    .as_array()
                    .is_some_and(|all| !all.iter().any(is_this));
            let (list, converted) = match event.as_str() {
                "outbound" => ("hooks.webhook", webhook(source, number, entry)),
                _ if is_refused => ("", Err("it was never approved in Hermes".to_owned())),
                _ => ("hooks.shell", shell_hook(source, event, number, entry)),
            };
            match converted {
                Ok(converted) => source
                    .plan
                    .items
                    .push(Item::Entry(source.path(list), converted)),
                Err(fault) => {
                    source.warn(format!("hooks.{event} {number} is not carried: {fault}"))
                }
            }
        }
    }
}

fn carry_folders(source: &mut Source) {
    let scan = discover::scan(&source.folder);
    let (enabled, disabled) = (
        words(&source.take("plugins.enabled")),
        words(&source.take("plugins.disabled")),
    );
    let target = discover::profile_folder(Path::new(""), source.profile.unwrap_or(DEFAULT_PROFILE));
    let inside = |folder: &Path| {
        folder
            .strip_prefix(&source.folder)
            .map(PathBuf::from)
            .unwrap_or_default()
    };
    source.plan.left.extend(scan.strays);
    for found in scan.plugins.iter().chain(&scan.hooks) {
        match &found.defect {
            Some(defect) => source.plan.warnings.push(defect.clone()),
            None => source.plan.items.push(Item::Folder(
                found.folder.clone(),
                target.join(inside(&found.folder)),
            )),
        }
    }
    for name in enabled.iter().filter(|name| !disabled.contains(name)) {
        let Some(found) = scan
            .plugins
            .iter()
            .find(|it| it.defect.is_none() && (it.name == *name || it.folder.ends_with(name)))
        else {
            source.warn(format!(
                "the plugin {name} is not carried: it is not in the plugins folder"
            ));
            continue;
        };
        source.plan.items.push(Item::Entry(
            source.path("plugins.enabled"),
            literal(&found.name),
        ));
        let places = [
            format!("plugins.entries.{name}.settings"),
            format!("plugins.{name}"),
        ];
        if let Some(settings) = places
            .map(|place| source.take(&place))
            .into_iter()
            .find(Value::is_object)
        {
            let table = [source.path("plugins.settings"), vec![found.name.clone()]].concat();
            source.plan.items.push(Item::Keys(
                table,
                vec![("config", literal_table(&settings))],
            ));
        }
    }
}

fn shell_hook(
    source: &mut Source,
    event: &str,
    number: usize,
    entry: &Value,
) -> Result<Value, String> {
    if let HookState::Faulty(reason) | HookState::Inactive(reason) = hermes::state_of(event) {
        return Err(reason);
    }
    let command = scalar(&entry["command"])
        .filter(|line| shlex::split(line).is_some())
        .ok_or("it has no whole command")?;
    let matcher = scalar(&entry["matcher"]).filter(|_| event.ends_with("_tool_call"));
    if let Some(pattern) = &matcher {
        lanegate_plugins::ShellHook::check_matcher(pattern)?;
    }
    let timeout = entry["timeout"]
        .as_f64()
        .filter(|seconds| *seconds >= 1.0)
        .map(|seconds| format!("{}s", seconds.min(300.0) as u64));
    let says_so = ["fail_closed", "failClosed"]
        .iter()
        .any(|key| flag(&entry[key]) == Some(true));
    let (fail_closed, matcher) = (
        (event == "pre_tool_call" && says_so).then_some(true),
        matcher.as_deref().map(literal),
    );
    let is_read = |key: &str| {
        ["command", "matcher", "fail_closed", "failClosed"].contains(&key)
            || (key == "timeout" && timeout.is_some())
    };
    for key in entry
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .filter(|key| !is_read(key))
    {
        source.leave(format!("hooks.{event} {number} goes without its `{key}`"));
    }
    let pass_env = Some(secrets_named_by(source, &command)).filter(|names| !names.is_empty());
    Ok(
        json!({ "event": event, "matcher": matcher, "command": literal(&command), "timeout": timeout, "fail_closed": fail_closed, "pass_env": pass_env }),
    )
}

/// In Hermes a hook has them all. Here it gets those that its command or its scripts name.
fn secrets_named_by(source: &Source, command: &str) -> Vec<String> {
    let script = |word: &String| {
        Some(in_users_home(word).unwrap_or_else(|| word.into()))
            .filter(|path| path.is_absolute() && path.is_file())
    };
    let scripts = shlex::split(command)
        .unwrap_or_default()
        .iter()
        .filter_map(script)
        .collect::<Vec<_>>();
    let text = String::from_iter(
        scripts
            .iter()
            .filter_map(|path| text_file::read(path).ok()?)
            .chain([command.to_owned()]),
    );
    source
        .variables
        .keys()
        .filter(|name| is_named_like_secret(name) && text.contains(*name))
        .cloned()
        .collect()
}

fn webhook(source: &mut Source, number: usize, entry: &Value) -> Result<Value, String> {
    let url = scalar(&entry["url"]).unwrap_or_default();
    url.parse::<WebUrl>()?;
    let from_variable =
        scalar(&entry["secret_env"]).and_then(|name| source.variables.get(&name).cloned());
    let secret = from_variable
        .or(scalar(&entry["secret"]))
        .ok_or("it has no secret, and nothing is sent unsigned here")?;
    let (events, others): (Vec<_>, Vec<_>) = words(&entry["events"])
        .into_iter()
        .partition(|it| Webhook::state_of(it) == HookState::Active);
    if events.is_empty() {
        return Err("none of its events is sent here".to_owned());
    }
    let lacks = Vec::from_iter(
        others
            .into_iter()
            .chain(scalar(&entry["matcher"]).map(|_| "its matcher".to_owned())),
    );
    if !lacks.is_empty() {
        source.leave(format!(
            "hooks.outbound {number} goes without {}",
            lacks.join(", ")
        ));
    }
    let own = scalar(&entry["name"]).unwrap_or_else(|| format!("hermes-{number}"));
    let name = source
        .profile
        .map_or(own.clone(), |profile| format!("{profile}-{own}"));
    let timeout = entry["timeout"]
        .as_f64()
        .map(|seconds| format!("{}s", seconds.clamp(1.0, 50.0) as u64));
    let secret = source.secret(&format!("WEBHOOK_{own}_SECRET"), secret);
    Ok(
        json!({ "name": literal(&name), "url": literal(&url), "events": events, "secret": secret, "timeout": timeout }),
    )
}
