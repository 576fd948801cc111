//! MCP servers. One is carried only if its tools can be offered as narrowly as they were.

use lanegate_core::ToolSpec;
use lanegate_util::{Secrets, is_named_like_secret};
use serde_json::{Map, Value};

use super::source::{Source, flag, says_something, scalar, words};
use crate::{Item, literal};

const MAX_NAME_CHARS: usize = 32;

/// Gives the names of the servers that it has carried.
pub(super) fn carry(source: &mut Source) -> Vec<String> {
    let Value::Object(servers) = source.take("mcp_servers") else {
        return Vec::new();
    };
    let withheld = withheld(source, &servers);
    let mut carried = Vec::new();
    for (name, server) in servers
        .iter()
        .filter(|(_, server)| flag(&server["enabled"]) != Some(false))
    {
        let own_name = free_name(source, name);
        let keys = if withheld.contains(name) {
            Err("Hermes keeps it from some of its bots, and here all would get it")
        } else {
            keys(source, &own_name, server)
        };
        match keys {
            Ok(keys) => {
                source
                    .plan
                    .items
                    .push(Item::Keys(vec!["mcp".to_owned(), own_name.clone()], keys));
                carried.push(own_name);
            }
            Err(fault) => source.warn(format!("the MCP server {name} is not carried: {fault}")),
        }
    }
    carried
}

/// The servers that some platform's toolsets leave out.
fn withheld(source: &mut Source, servers: &Map<String, Value>) -> Vec<String> {
    let mut withheld = toolsets(source, "agent.disabled_toolsets");
    for platform in source.plan.hermes_platforms() {
        let toolsets = toolsets(source, &format!("platform_toolsets.{platform}"));
        let has_none = toolsets.iter().any(|name| name == "no_mcp");
        if has_none || toolsets.iter().any(|name| servers.contains_key(name)) {
            withheld.extend(
                servers
                    .keys()
                    .filter(|name| has_none || !toolsets.contains(name))
                    .cloned(),
            );
        }
    }
    withheld
}

/// A server's toolset goes by its name, with or without `mcp-` before it.
fn toolsets(source: &mut Source, key: &str) -> Vec<String> {
    let mut names = words(&source.take(key));
    names.extend(
        names
            .clone()
            .iter()
            .filter_map(|name| name.strip_prefix("mcp-"))
            .map(str::to_owned),
    );
    names
}

/// Profiles share the names of servers here.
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

fn keys(
    source: &mut Source,
    name: &str,
    server: &Value,
) -> Result<Vec<(&'static str, Value)>, &'static str> {
    let tools = words(&server["tools"]["include"]);
    if tools.is_empty() && says_something(&server["tools"]["exclude"]) {
        return Err("it excludes some tools. Add it by hand, and list the others in `tools`");
    }
    if server["transport"] == "sse" || says_something(&server["auth"]) {
        return Err("only stdio and streamable HTTP without a sign-in work here");
    }
    let timeout = server["timeout"]
        .as_u64()
        .filter(|seconds| *seconds > 0)
        .map(|seconds| format!("{seconds}s"));
    let mut keys = match (scalar(&server["url"]), scalar(&server["command"])) {
        (Some(url), _) => vec![
            (
                "url",
                value(
                    source,
                    &format!("MCP_{name}_URL"),
                    &url,
                    url.contains(['?', '@']),
                ),
            ),
            ("headers", table(source, name, &server["headers"])),
            ("command", Value::Null),
        ],
        (None, Some(program)) => {
            let mut command = vec![literal(&source.expand(&program))];
            let mut follows_secret_flag = false;
            for (number, argument) in (1..).zip(arguments(&server["args"])) {
                let is_secret = follows_secret_flag || holds_secret(&argument);
                follows_secret_flag = argument.starts_with('-')
                    && is_named_like_secret(&argument)
                    && !argument.contains('=');
                command.push(value(
                    source,
                    &format!("MCP_{name}_ARGUMENT_{number}"),
                    &argument,
                    is_secret,
                ));
            }
            vec![
                ("command", command.into()),
                ("env", table(source, name, &server["env"])),
                ("url", Value::Null),
            ]
        }
        (None, None) => return Err("it has neither a command nor a url"),
    };
    keys.push((
        "tools",
        Some(tools).filter(|tools| !tools.is_empty()).into(),
    ));
    keys.push(("timeout", timeout.into()));
    Ok(keys)
}

/// A list, also one that has been saved as a JSON string.
fn arguments(written: &Value) -> Vec<String> {
    let parsed = written
        .as_str()
        .and_then(|text| serde_json::from_str::<Value>(text).ok());
    let list = parsed.as_ref().unwrap_or(written).as_array();
    let text = |item: &Value| {
        item.as_str()
            .map_or_else(|| item.to_string(), str::to_owned)
    };
    list.map_or_else(
        || Vec::from_iter(scalar(written)),
        |items| items.iter().map(text).collect(),
    )
}

fn holds_secret(argument: &str) -> bool {
    let has_password = url::Url::parse(argument).is_ok_and(|url| url.password().is_some());
    let is_secret_flag = argument
        .split_once('=')
        .is_some_and(|(name, _)| is_named_like_secret(name));
    has_password || is_secret_flag || Secrets::default().redact_likely(argument) != argument
}

/// A server's variables or headers.
fn table(source: &mut Source, server: &str, written: &Value) -> Value {
    let mut table = Map::new();
    for (key, text) in written.as_object().into_iter().flatten() {
        let text = scalar(text).unwrap_or_default();
        let is_secret =
            is_named_like_secret(key) || key.to_lowercase().contains("auth") || holds_secret(&text);
        table.insert(
            key.clone(),
            value(source, &format!("MCP_{server}_{key}"), &text, is_secret),
        );
    }
    if table.is_empty() {
        Value::Null
    } else {
        table.into()
    }
}

/// A secret, and whatever was in `.env`, goes to `.env` as `variable`.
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
