//! MCP servers. A server is carried over only if that offers no tool that Hermes held back.

use lanegate_core::ToolSpec;
use lanegate_util::{Secrets, is_named_like_secret};
use serde_json::{Map, Value};

use super::source::Source;
use crate::item::{Item, Keys, literal};
use crate::values::{fields, flag, has_content, scalar, words};

const MAX_NAME_CHARS: usize = 32;

/// Returns the names of the servers that were carried over.
pub(super) fn carry(source: &mut Source) -> Vec<String> {
    let Value::Object(servers) = source.take("mcp_servers") else {
        return Vec::new();
    };
    let withheld = withheld(source, &servers);
    let mut carried = Vec::new();
    for (name, server) in &servers {
        if flag(&server["enabled"]) == Some(false) {
            continue;
        }
        let new_name = free_name(source, name);
        let keys = if withheld.contains(name) {
            Err("Hermes keeps it from some of its bots, and here all would get it")
        } else {
            keys(source, &new_name, server)
        };
        match keys {
            Ok(keys) => {
                source.add(Item::Keys(vec!["mcp".to_owned(), new_name.clone()], keys));
                carried.push(new_name);
            }
            Err(reason) => source.warn(format!("the MCP server {name} is not carried: {reason}")),
        }
    }
    carried
}

/// The servers that are disabled, or that some platform's toolsets leave out.
fn withheld(source: &mut Source, servers: &Map<String, Value>) -> Vec<String> {
    let mut withheld = toolsets(source, "agent.disabled_toolsets");
    for platform in source.plan.hermes_platforms() {
        let toolsets = toolsets(source, &format!("platform_toolsets.{platform}"));
        let allows_none = toolsets.iter().any(|name| name == "no_mcp");
        // A platform that names no server at all gets every one.
        let names_some = toolsets.iter().any(|name| servers.contains_key(name));
        for name in servers.keys() {
            if allows_none || (names_some && !toolsets.contains(name)) {
                withheld.push(name.clone());
            }
        }
    }
    withheld
}

/// Takes a list of toolsets. A server's toolset may have `mcp-` before the server's name, so such a
/// name is returned in both forms.
fn toolsets(source: &mut Source, key: &str) -> Vec<String> {
    let mut names = Vec::new();
    for name in words(&source.take(key)) {
        if let Some(server) = name.strip_prefix("mcp-") {
            names.push(server.to_owned());
        }
        names.push(name);
    }
    names
}

/// A valid name for the server. Here all profiles share one set of names, so a name that is already
/// taken gets the profile's name before it.
fn free_name(source: &Source, name: &str) -> String {
    let is_taken = |item: &Item| matches!(item, Item::Keys(table, _) if *table == ["mcp", name]);
    let name = match source.profile {
        Some(profile) if source.plan.items.iter().any(is_taken) => format!("{profile}-{name}"),
        _ => name.to_owned(),
    };
    name.replace(|c| !ToolSpec::is_name_char(c), "_")
        .replace("__", "_")
        .chars()
        .take(MAX_NAME_CHARS)
        .collect()
}

/// Returns the keys for `[mcp.NAME]`, or the reason why the server cannot be carried over.
fn keys(source: &mut Source, name: &str, server: &Value) -> Result<Keys, &'static str> {
    let tools = words(&server["tools"]["include"]);
    if tools.is_empty() && has_content(&server["tools"]["exclude"]) {
        return Err("it excludes some tools. Add it by hand, and list the others in `tools`");
    }
    if server["transport"] == "sse" || has_content(&server["auth"]) {
        return Err("only stdio and streamable HTTP without a sign-in work here");
    }
    // Each null keeps these keys out of a table that already uses the other transport.
    let mut keys = if let Some(url) = scalar(&server["url"]) {
        let is_secret = url.contains(['?', '@']);
        vec![
            (
                "url",
                value(source, &format!("MCP_{name}_URL"), &url, is_secret),
            ),
            ("headers", table(source, name, &server["headers"])),
            ("command", Value::Null),
        ]
    } else if let Some(program) = scalar(&server["command"]) {
        vec![
            ("command", command(source, name, &program, &server["args"])),
            ("env", table(source, name, &server["env"])),
            ("url", Value::Null),
        ]
    } else {
        return Err("it has neither a command nor a url");
    };
    let tools = (!tools.is_empty()).then_some(tools);
    let timeout = server["timeout"]
        .as_u64()
        .filter(|seconds| *seconds > 0)
        .map(|seconds| format!("{seconds}s"));
    keys.push(("tools", tools.into()));
    keys.push(("timeout", timeout.into()));
    Ok(keys)
}

/// A server's program and arguments as one list, with any secret moved to `.env`.
fn command(source: &mut Source, server: &str, program: &str, args: &Value) -> Value {
    let mut command = vec![literal(&source.expand(program))];
    let mut follows_secret_flag = false;
    for (number, argument) in (1..).zip(arguments(args)) {
        let is_secret = follows_secret_flag || holds_secret(&argument);
        let variable = format!("MCP_{server}_ARGUMENT_{number}");
        command.push(value(source, &variable, &argument, is_secret));
        follows_secret_flag =
            argument.starts_with('-') && is_named_like_secret(&argument) && !argument.contains('=');
    }
    command.into()
}

/// Reads a list of arguments, which may have been saved as a string of JSON.
fn arguments(written: &Value) -> Vec<String> {
    let parsed = written
        .as_str()
        .and_then(|text| serde_json::from_str::<Value>(text).ok());
    let Value::Array(items) = parsed.as_ref().unwrap_or(written) else {
        return scalar(written).into_iter().collect();
    };
    let text = |item: &Value| match item {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    items.iter().map(text).collect()
}

fn holds_secret(argument: &str) -> bool {
    let has_password = url::Url::parse(argument).is_ok_and(|url| url.password().is_some());
    let is_secret_flag = argument
        .split_once('=')
        .is_some_and(|(name, _)| is_named_like_secret(name));
    has_password || is_secret_flag || Secrets::default().redact_likely(argument) != argument
}

/// Converts a server's variables or headers. Returns null if there are none.
fn table(source: &mut Source, server: &str, written: &Value) -> Value {
    let mut table = Map::new();
    for (key, text) in fields(written) {
        let text = scalar(text).unwrap_or_default();
        let is_secret =
            is_named_like_secret(key) || key.to_lowercase().contains("auth") || holds_secret(&text);
        let variable = format!("MCP_{server}_{key}");
        table.insert(key.clone(), value(source, &variable, &text, is_secret));
    }
    if table.is_empty() {
        Value::Null
    } else {
        table.into()
    }
}

/// Converts one text for the config. If it is a secret, or any of it came from Hermes's `.env`, it
/// goes into `.env` as `variable`, and the config refers to that.
fn value(source: &mut Source, variable: &str, written: &str, is_secret: bool) -> Value {
    let text = source.expand(written);
    if text.contains("${") {
        // The process will have to supply it, as it did for Hermes.
        written.into()
    } else if (is_secret || text != written) && !text.is_empty() {
        source.secret(variable, text)
    } else {
        text.into()
    }
}
