//! A tool call under another tool's names, and the way back for a rewrite.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use lanegate_core::ToolCall;
use lanegate_util::patch;
use lanegate_util::patch::{Section, Verb};
use serde_json::{Map, Value, json};

use super::Dialect;

pub(crate) struct Tool {
    /// A built-in tool, or Claude Code's name for one that `hooks.tool_names` can stand for.
    pub(crate) ours: &'static str,
    /// Stdin has the first. Matchers see all.
    pub(crate) names: &'static [&'static str],
    input: Input,
}

enum Input {
    Unchanged,
    /// Our argument, and theirs.
    Fields(&'static [(&'static str, &'static str)]),
    Built(fn(&ToolCall) -> Value),
}

impl Tool {
    pub(super) const fn named(ours: &'static str, names: &'static [&'static str]) -> Self {
        Self {
            ours,
            names,
            input: Input::Unchanged,
        }
    }

    /// A `path` or `workdir` is shown as an absolute path, and a `timeout_ms` stands for our `timeout`.
    pub(super) const fn with(self, fields: &'static [(&'static str, &'static str)]) -> Self {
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

#[derive(Clone, Default)]
pub(crate) struct Shown {
    /// Stdin has the first. Matchers see all.
    pub(crate) names: Vec<String>,
    pub(crate) input: Value,
    /// The tool that it is here, or that a part of a patch amounts to.
    pub(crate) ours: String,
    row: Option<&'static Tool>,
    is_part: bool,
}

impl Shown {
    pub(crate) fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    /// The server's name and the tool's.
    pub(crate) fn mcp(&self) -> Option<(&str, &str)> {
        mcp_parts(&self.ours)
    }

    /// The call's own arguments, given those that a hook wants in this form.
    pub(crate) fn rewritten(
        &self,
        dialect: &Dialect,
        call: &ToolCall,
        wanted: &Value,
    ) -> Result<Value, String> {
        let mut all = if dialect.merges_rewrites {
            self.input.as_object().cloned().unwrap_or_default()
        } else {
            Map::new()
        };
        all.extend(wanted.as_object().cloned().unwrap_or_default());
        let (wanted, mut args) = (
            Value::Object(all),
            call.args.as_object().cloned().unwrap_or_default(),
        );
        match self.row.map_or(&Input::Unchanged, |row| &row.input) {
            _ if wanted == self.input => {}
            Input::Unchanged => return Ok(wanted),
            Input::Fields(fields) if !self.is_part => {
                for (ours, theirs) in *fields {
                    let (key, value) = match (*ours, &wanted[theirs]) {
                        ("timeout_ms", millis) => (
                            "timeout",
                            json!(millis.as_f64().map(|millis| millis / 1000.0)),
                        ),
                        (key, value) => (key, value.clone()),
                    };
                    args.insert(key.to_owned(), value);
                }
                args.retain(|_, value| !value.is_null());
            }
            _ => {
                return Err(format!(
                    "A hook has changed the arguments in a way that `{}` cannot take.",
                    call.name
                ));
            }
        }
        Ok(args.into())
    }
}

/// One for each file of a patch, so that a guard on paths sees them all; otherwise one.
pub(crate) fn show(
    dialect: &Dialect,
    call: &ToolCall,
    project: &Path,
    aliases: &BTreeMap<String, String>,
) -> Vec<Shown> {
    let row = |ours: &str| dialect.tools.iter().find(|row| row.ours == ours);
    let shown = |call: &ToolCall, is_part| {
        let alias = aliases.get(&call.name);
        let row = row(alias.unwrap_or(&call.name));
        let mut names: Vec<String> = row
            .iter()
            .flat_map(|row| row.names)
            .map(|name| (*name).to_owned())
            .collect();
        names.extend(alias.filter(|_| row.is_none()).cloned());
        names.extend(mcp_parts(&call.name).map(|(server, tool)| (dialect.mcp_name)(server, tool)));
        names.extend(names.is_empty().then(|| call.name.clone()));
        let input = match row.map_or(&Input::Unchanged, |row| &row.input) {
            Input::Unchanged => call.args.clone(),
            Input::Fields(fields) => fields
                .iter()
                .filter_map(|(ours, theirs)| Some((*theirs, field(call, ours, project)?)))
                .collect(),
            Input::Built(build) => build(call),
        };
        Shown {
            names,
            input,
            ours: call.name.clone(),
            row,
            is_part,
        }
    };
    let takes_one_file = call.name == "patch"
        && row("patch").is_some_and(|row| matches!(row.input, Input::Fields(_)));
    match patch::text_in(&call.args)
        .filter(|_| takes_one_file)
        .and_then(|text| patch::sections(text).ok())
    {
        Some(sections) => sections
            .iter()
            .flat_map(parts)
            .map(|part| shown(&part, true))
            .collect(),
        None => vec![shown(call, false)],
    }
}

fn parts(
    Section {
        path,
        verb,
        moved_to,
        hunks,
    }: &Section,
) -> Vec<ToolCall> {
    let call = |name: &str, args| {
        let mut call = ToolCall::default();
        (call.name, call.args) = (name.to_owned(), args);
        call
    };
    let joined = |side: fn(&patch::Hunk) -> &Vec<String>| {
        Vec::from_iter(hunks.iter().flat_map(side).cloned()).join("\n")
    };
    let (old, new) = (joined(|hunk| &hunk.old), joined(|hunk| &hunk.new));
    let written = |path| call("write_file", json!({ "path": path, "content": new }));
    let own = match verb {
        Verb::Add => written(path),
        Verb::Update | Verb::Delete => call(
            "patch",
            json!({ "path": path, "old_string": old, "new_string": new }),
        ),
    };
    std::iter::once(own)
        .chain(moved_to.iter().map(written))
        .collect()
}

fn field(call: &ToolCall, name: &str, project: &Path) -> Option<Value> {
    match name {
        "path" | "workdir" => Some(absolute(project, call.arg(name)?).into()),
        "timeout_ms" => Some(((call.args["timeout"].as_f64()? * 1000.0) as u64).into()),
        _ => call
            .args
            .get(name)
            .filter(|value| !value.is_null())
            .cloned(),
    }
}

fn mcp_parts(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?.split_once("__")
}

/// Without `.` and `..`, which would get round a guard that compares text.
pub(crate) fn absolute(base: &Path, path: &str) -> String {
    let mut plain = PathBuf::new();
    for part in base.join(path).components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain.to_string_lossy().into_owned()
}
