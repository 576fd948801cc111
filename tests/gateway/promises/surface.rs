//! Each list may grow, and never loses a line.

use std::collections::BTreeSet;

use serde_json::Value;

use super::promised;
use crate::world::World;

fn keeps(list: &str, today: BTreeSet<String>) {
    let text = std::fs::read_to_string(promised(list)).unwrap();
    let listed = BTreeSet::from_iter(text.lines().map(str::to_owned));
    let gone = Vec::from_iter(listed.difference(&today));
    assert!(
        gone.is_empty(),
        "programs rely on these, which are gone: {gone:#?}"
    );
    if std::env::var_os("UPDATE_PROMISES").is_some() {
        return std::fs::write(
            promised(list),
            String::from_iter(today.iter().map(|line| format!("{line}\n"))),
        )
        .unwrap();
    }
    let new = Vec::from_iter(today.difference(&listed));
    assert!(
        new.is_empty(),
        "to promise these for good, run this test with UPDATE_PROMISES=1: {new:#?}"
    );
}

#[tokio::test]
async fn commands_flags_and_arguments() {
    let (world, mut waiting, mut found) = (
        World::new("").await,
        vec!["lanegate".to_owned()],
        BTreeSet::new(),
    );
    while let Some(command) = waiting.pop() {
        let help = world
            .cli(&Vec::from_iter(command.split(' ').skip(1).chain(["-h"])))
            .await
            .out;
        for section in help.split("\n\n") {
            let mut lines = section.lines().map(str::trim);
            let heading = lines.next().unwrap();
            for (position, name) in (1..).zip(lines.filter_map(|line| line.split("  ").next())) {
                match heading {
                    "Commands:" if name != "help" => waiting.push(format!("{command} {name}")),
                    "Arguments:" => found.extend([format!("{command} {position}:{name}")]),
                    "Options:" if name.starts_with('-') => found.extend(
                        name.split(", ")
                            .filter(|flag| {
                                command == "lanegate"
                                    || !["-h", "--help", "--home <DIR>"].contains(flag)
                            })
                            .map(|flag| format!("{command} {flag}")),
                    ),
                    _ => {}
                }
            }
        }
        found.insert(command);
    }
    keeps("commands.txt", found);
}

#[tokio::test]
async fn config_keys_and_their_choices() {
    /// A definition's name. Each platform's table, such as `Platform-slack`, also counts as a
    /// `Platform`, which stands for any of them.
    fn names(definition: &str) -> impl Iterator<Item = &str> {
        let family = definition.split_once('-').map(|(family, _)| family);
        [Some(definition), family].into_iter().flatten()
    }

    /// A table that is used in many places is listed once, under its definition's name.
    fn walk(path: &str, schema: &Value, found: &mut BTreeSet<String>) {
        let entries = |key: &str| schema[key].as_object().into_iter().flatten();
        for (key, inner) in entries("properties") {
            found.insert(format!("{path}.{key}"));
            walk(&format!("{path}.{key}"), inner, found);
        }
        for (definition, inner) in entries("definitions") {
            for name in names(definition) {
                walk(name, inner, found);
            }
        }
        found.extend(
            schema["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|choice| format!("{path} = {choice}")),
        );
        if let Some(reference) = schema["$ref"].as_str() {
            let definition = reference.trim_start_matches("#/definitions/");
            // The accounts of a `Platform` are those of any platform.
            let is_family = path.starts_with("Platform.");
            for name in names(definition).filter(|name| !(is_family && name.contains('-'))) {
                found.insert(format!("{path}: {name}"));
            }
        }
        let lists = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter_map(|key| schema[key].as_array())
            .flatten();
        let singles = ["items", "additionalProperties", "propertyNames"]
            .into_iter()
            .filter_map(|key| schema.get(key));
        lists
            .chain(singles)
            .for_each(|inner| walk(path, inner, found));
    }
    let mut found = BTreeSet::new();
    walk(
        "",
        &serde_json::from_str(&World::new("").await.cli(&["schema"]).await.out).unwrap(),
        &mut found,
    );
    keeps("config.txt", found);
}

/// `api.rs` checks that each route that is described is there.
#[tokio::test]
async fn routes() {
    let (_world, _gateway, api) = World::listening("").await;
    let (_, described) = api.get("/openapi.json").await;
    let mut found = BTreeSet::new();
    for (path, methods) in described["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            let fields =
                operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
                    .as_object();
            found.extend(
                fields
                    .into_iter()
                    .flatten()
                    .map(|(field, _)| format!("{route} {field}")),
            );
            found.insert(route);
        }
    }
    for (name, schema) in described["components"]["schemas"].as_object().unwrap() {
        found.extend(
            schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| format!("{name}.{key}")),
        );
    }
    keeps("routes.txt", found);
}

const SHAPES: &str = r#"
import dataclasses
def paths(path, value):
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    yield path
    for key, inner in value.items() if isinstance(value, dict) else []:
        yield from paths(f"{path}.{key}", inner)

def handle(event, context):
    record(paths=list(paths(event, context)))
"#;

#[tokio::test]
async fn hooks_and_their_payloads() {
    let world = World::new("plugins.enabled = ['shapes']").await;
    world.plugin("shapes", "def register(ctx): pass");
    let hint = world.cli(&["hooks", "test", "none"]).await.err;
    let names = hint
        .split_once("The events are: ")
        .unwrap()
        .1
        .split(", ")
        .take_while(|name| *name != "command:NAME");
    let events = Vec::from_iter(names.chain(["command:status"]));
    let (of_gateway, of_plugins): (Vec<&str>, Vec<&str>) =
        events.iter().partition(|name| name.contains(':'));
    world.gateway_hook("hooks/shapes", &format!("{of_gateway:?}"), SHAPES);
    let register = "ctx.register_hook(name, lambda name_=name, **payload: handle(name_, payload))";
    world.plugin(
        "shapes",
        &format!("{SHAPES}\ndef register(ctx):\n    for name in {of_plugins:?}: {register}"),
    );

    for event in &events {
        let tried = world
            .cli(&[
                "hooks",
                "test",
                event,
                "--platform",
                "telegram",
                "--chat",
                "-1",
                "--thread",
                "2",
            ])
            .await;
        assert_eq!(tried.code, Some(0), "{event}: {}{}", tried.out, tried.err);
    }
    let records = world.records(events.len()).await;
    let paths = records
        .iter()
        .flat_map(|record| record["paths"].as_array().unwrap());
    keeps(
        "payloads.txt",
        paths
            .map(|path| path.as_str().unwrap().to_owned())
            .collect(),
    );
}
