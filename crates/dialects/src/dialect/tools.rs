//! Presents Lanegate's tool calls under a dialect's names, and translates rewritten arguments back.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use lanegate_core::ToolCall;
use lanegate_util::patch::{self, Section, Verb};
use serde_json::{Map, Value, json};

use super::Dialect;

/// Pairs of Lanegate's name for an argument and the dialect's name for it.
type Fields = &'static [(&'static str, &'static str)];

/// How one tool appears in a dialect.
pub(crate) struct Tool {
    /// The name of a built-in tool, or a name that `hooks.tool_names` can map another tool to.
    pub(crate) own_name: &'static str,
    /// The dialect's names for the tool. Stdin gets the first, and matchers are tried on all.
    pub(crate) names: &'static [&'static str],
    input: Input,
}

/// How a call's arguments become the dialect's `tool_input`.
#[derive(Clone, Copy, Default)]
enum Input {
    #[default]
    Unchanged,
    Fields(Fields),
    /// Built by a function. Such an input cannot be translated back.
    Built(fn(&ToolCall) -> Value),
}

impl Tool {
    pub(super) const fn named(own_name: &'static str, names: &'static [&'static str]) -> Self {
        Self {
            own_name,
            names,
            input: Input::Unchanged,
        }
    }

    /// Shows only these arguments, renamed. `path` and `workdir` become absolute paths, and
    /// `timeout_ms` is Lanegate's `timeout` in milliseconds.
    pub(super) const fn with_fields(self, fields: Fields) -> Self {
        Self {
            input: Input::Fields(fields),
            ..self
        }
    }

    pub(super) const fn built_by(self, build: fn(&ToolCall) -> Value) -> Self {
        Self {
            input: Input::Built(build),
            ..self
        }
    }
}

/// A tool call as the hooks of one dialect see it.
#[derive(Clone, Default)]
pub(crate) struct ToolView {
    /// The dialect's names for the tool. Stdin gets the first, and matchers are tried on all.
    pub(crate) names: Vec<String>,
    pub(crate) input: Value,
    /// Lanegate's name for the tool. For one file of a patch, it is the equivalent tool.
    pub(crate) own_name: String,
    translation: Input,
    is_part_of_patch: bool,
}

impl ToolView {
    fn new(
        dialect: &Dialect,
        call: &ToolCall,
        project: &Path,
        aliases: &BTreeMap<String, String>,
    ) -> Self {
        let alias = aliases.get(&call.name);
        let tool = dialect.tool(alias.unwrap_or(&call.name));

        let mut names = Vec::new();
        if let Some(tool) = tool {
            names.extend(tool.names.iter().map(ToString::to_string));
        } else if let Some(alias) = alias {
            names.push(alias.clone());
        }
        if let Some((server, name)) = mcp_parts(&call.name) {
            names.push((dialect.mcp_name)(server, name));
        }
        if names.is_empty() {
            names.push(call.name.clone());
        }

        let translation = tool.map_or(Input::Unchanged, |tool| tool.input);
        let input = match translation {
            Input::Unchanged => call.args.clone(),
            Input::Fields(fields) => to_dialect(fields, call, project),
            Input::Built(build) => build(call),
        };
        Self {
            names,
            input,
            own_name: call.name.clone(),
            translation,
            is_part_of_patch: false,
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    /// For an MCP tool, the server's name and the tool's name.
    pub(crate) fn mcp(&self) -> Option<(&str, &str)> {
        mcp_parts(&self.own_name)
    }

    /// Translates the input that a hook asks for back into arguments for `call`.
    pub(crate) fn rewritten(
        &self,
        dialect: &Dialect,
        call: &ToolCall,
        wanted: &Value,
    ) -> Result<Value, String> {
        let mut input = Map::new();
        if dialect.merges_rewrites {
            input = object_of(&self.input);
        }
        input.extend(object_of(wanted));
        let input = Value::Object(input);

        if input == self.input {
            return Ok(object_of(&call.args).into());
        }
        match self.translation {
            Input::Unchanged => Ok(input),
            Input::Fields(fields) if !self.is_part_of_patch => {
                Ok(from_dialect(fields, call, &input))
            }
            _ => Err(format!(
                "A hook has changed the arguments in a way that `{}` does not support.",
                call.name
            )),
        }
    }
}

/// How a call appears in `dialect`. This is usually one view. But where the dialect's edit tool
/// takes a single file, a patch gets a view for each file, so that a guard on paths sees them all.
pub(crate) fn views(
    dialect: &Dialect,
    call: &ToolCall,
    project: &Path,
    aliases: &BTreeMap<String, String>,
) -> Vec<ToolView> {
    let edits_one_file = |tool: &Tool| matches!(tool.input, Input::Fields(_));
    if call.name == "patch"
        && dialect.tool("patch").is_some_and(edits_one_file)
        && let Some(text) = patch::text_in(&call.args)
        && let Ok(sections) = patch::sections(text)
    {
        let mut views = Vec::new();
        for part in sections.iter().flat_map(equivalent_calls) {
            let mut view = ToolView::new(dialect, &part, project, aliases);
            view.is_part_of_patch = true;
            views.push(view);
        }
        return views;
    }
    vec![ToolView::new(dialect, call, project, aliases)]
}

/// The single-file calls that correspond to one section of a patch.
fn equivalent_calls(section: &Section) -> Vec<ToolCall> {
    let mut old_lines = Vec::new();
    let mut new_lines = Vec::new();
    for hunk in &section.hunks {
        old_lines.extend_from_slice(&hunk.old);
        new_lines.extend_from_slice(&hunk.new);
    }
    let old = old_lines.join("\n");
    let new = new_lines.join("\n");

    let write_to = |path: &str| tool_call("write_file", json!({ "path": path, "content": new }));
    let mut calls = vec![match section.verb {
        Verb::Add => write_to(&section.path),
        Verb::Update | Verb::Delete => tool_call(
            "patch",
            json!({ "path": section.path, "old_string": old, "new_string": new }),
        ),
    }];
    if let Some(destination) = &section.moved_to {
        calls.push(write_to(destination));
    }
    calls
}

fn tool_call(name: &str, args: Value) -> ToolCall {
    let mut call = ToolCall::default();
    call.name = name.to_owned();
    call.args = args;
    call
}

/// The call's arguments under the dialect's names.
fn to_dialect(fields: Fields, call: &ToolCall, project: &Path) -> Value {
    let mut input = Map::new();
    for &(own_name, dialect_name) in fields {
        let value = match own_name {
            "path" | "workdir" => json!(call.arg(own_name).map(|path| absolute(project, path))),
            "timeout_ms" => {
                let seconds = call.args["timeout"].as_f64();
                json!(seconds.map(|seconds| (seconds * 1000.0) as u64))
            }
            _ => call.args[own_name].clone(),
        };
        if !value.is_null() {
            input.insert(dialect_name.to_owned(), value);
        }
    }
    input.into()
}

/// The call's arguments, with each one that the dialect knows taken from `input`.
fn from_dialect(fields: Fields, call: &ToolCall, input: &Value) -> Value {
    let mut args = object_of(&call.args);
    for &(own_name, dialect_name) in fields {
        let value = &input[dialect_name];
        if own_name == "timeout_ms" {
            let seconds = value.as_f64().map(|millis| millis / 1000.0);
            args.insert("timeout".to_owned(), json!(seconds));
        } else {
            args.insert(own_name.to_owned(), value.clone());
        }
    }
    args.retain(|_, value| !value.is_null());
    args.into()
}

fn object_of(value: &Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

fn mcp_parts(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?.split_once("__")
}

/// Joins `path` to `base`, and removes `.` and `..`. They could get a path past a guard that only
/// compares text.
pub(crate) fn absolute(base: &Path, path: &str) -> String {
    let mut normalized = PathBuf::new();
    for part in base.join(path).components() {
        if part == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(part);
        }
    }
    normalized.to_string_lossy().into_owned()
}
