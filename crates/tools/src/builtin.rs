//! The built-in tools' names and arguments, which are Hermes's.

use std::sync::OnceLock;

use lanegate_core::ToolSpec;
use lanegate_core::host::{ReminderAction, TurnHost};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::VariantNames;

use crate::files::{self, ReadFile, WriteFile};
use crate::patch::Patch;
use crate::terminal::Terminal;
use crate::{Delegate, Workspace, cronjob};

const MAX_CHOICES: usize = 10;
const MAX_TASKS: usize = 5;
const PATCH_FORMAT: &str = "*** Begin Patch, then *** Update File:, *** Add File: or \
    *** Delete File: sections, then *** End Patch";

/// A tool that Lanegate itself provides.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Builtin {
    Terminal,
    ReadFile,
    WriteFile,
    Patch,
    Clarify,
    DelegateTask,
    Cronjob,
    Handoff,
}

/// A call whose arguments have been read.
pub(crate) enum Parsed {
    Terminal(Terminal),
    ReadFile(ReadFile),
    WriteFile(WriteFile),
    Patch(Patch),
    Clarify(Clarify),
    Delegate(Vec<Task>),
    Cronjob(ReminderAction),
    Handoff(Handoff),
}

#[derive(Deserialize)]
pub(crate) struct Handoff {
    reason: String,
}

#[derive(Deserialize)]
pub(crate) struct Clarify {
    question: String,
    choices: Option<Vec<String>>,
}

/// One task for a subagent.
#[derive(Deserialize)]
pub struct Task {
    pub goal: String,
    pub context: Option<String>,
}

impl Builtin {
    pub fn needs_workspace(self) -> bool {
        matches!(
            self,
            Self::Terminal | Self::ReadFile | Self::WriteFile | Self::Patch
        )
    }

    /// Describes the tool to the model.
    pub(crate) fn spec(self) -> &'static ToolSpec {
        const COUNT: usize = Builtin::VARIANTS.len();
        static SPECS: [OnceLock<ToolSpec>; COUNT] = [const { OnceLock::new() }; COUNT];
        SPECS[self as usize].get_or_init(|| self.write_spec())
    }

    fn write_spec(self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": self.properties(),
            "required": self.required(),
        });
        let changes_things = matches!(self, Self::Terminal | Self::WriteFile | Self::Patch);
        ToolSpec {
            needs_approval: changes_things,
            is_read_only: !changes_things && self != Self::Cronjob,
            ..ToolSpec::new(&self.to_string(), self.description(), parameters)
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Terminal => {
                "Run a shell command in the workspace. It has no stdin, and whatever it \
                 leaves running is killed. Write only in the workspace, and in $TMPDIR, which \
                 lasts for one command."
            }
            Self::ReadFile => "Read a text file, with line numbers, or list a folder.",
            Self::WriteFile => "Make or replace a file, with any folders.",
            Self::Patch => "Edit files: replace a string in one, or apply a patch.",
            Self::Clarify => {
                "Ask the user a question in the middle of a task, and wait for the answer."
            }
            Self::DelegateTask => {
                "Hand one goal, or up to 5 tasks at once, to subagents. They have your tools, \
                 and see none of this chat."
            }
            Self::Cronjob => cronjob::DESCRIPTION,
            Self::Handoff => {
                "Hand this conversation to the human staff. Use it when the user asks for a \
                 person, or needs something that only staff can do. You are then silent until \
                 they hand it back."
            }
        }
    }

    fn required(self) -> &'static [&'static str] {
        match self {
            Self::Terminal => &["command"],
            Self::ReadFile => &["path"],
            Self::WriteFile => &["path", "content"],
            Self::Clarify => &["question"],
            Self::Cronjob => &["action"],
            Self::Handoff => &["reason"],
            Self::Patch | Self::DelegateTask => &[],
        }
    }

    /// The JSON Schema of each argument.
    fn properties(self) -> Value {
        let typed = |kind: &str, about: &str| json!({ "type": kind, "description": about });
        let text = |about| typed("string", about);
        let path = text("Relative to the workspace");
        match self {
            Self::Terminal => {
                json!({
                    "command": text("The command"),
                    "timeout": typed("integer", "In seconds"),
                    "workdir": path,
                })
            }
            Self::ReadFile => {
                json!({
                    "path": path,
                    "offset": typed("integer", "The first line, from 1"),
                    "limit": typed("integer", "500 lines by default, 2000 at most"),
                })
            }
            Self::WriteFile => json!({ "path": path, "content": text("All of it") }),
            Self::Patch => {
                json!({
                    "mode": { "type": "string", "enum": ["replace", "patch"] },
                    "path": path,
                    "old_string": text("It must occur once, unless replace_all is set"),
                    "new_string": text("What takes its place"),
                    "replace_all": typed("boolean", "Replace every occurrence"),
                    "patch": text(PATCH_FORMAT),
                })
            }
            Self::Clarify => {
                json!({
                    "question": { "type": "string" },
                    "choices": { "type": "array", "items": { "type": "string" } },
                })
            }
            Self::DelegateTask => {
                let task = json!({
                    "goal": text("What to do"),
                    "context": text("All that it needs to know"),
                });
                let tasks = json!({
                    "type": "array",
                    "items": { "type": "object", "properties": task, "required": ["goal"] },
                });
                json!({ "goal": task["goal"], "context": task["context"], "tasks": tasks })
            }
            Self::Cronjob => cronjob::properties(),
            Self::Handoff => json!({ "reason": text("What staff need to know, in a sentence") }),
        }
    }

    /// Reads and checks the arguments. An error is written for the model.
    pub(crate) fn parse(self, args: &Value) -> Result<Parsed, String> {
        Ok(match self {
            Self::Terminal => Parsed::Terminal(read::<Terminal>(args)?.checked()?),
            Self::ReadFile => Parsed::ReadFile(read(args)?),
            Self::WriteFile => Parsed::WriteFile(read(args)?),
            Self::Patch => Parsed::Patch(Patch::parse(args)?),
            Self::Clarify => Parsed::Clarify(read::<Clarify>(args)?.checked()?),
            Self::DelegateTask => match args["tasks"].as_array().map_or(0, Vec::len) {
                0 => Parsed::Delegate(vec![read(args)?]),
                1..=MAX_TASKS => Parsed::Delegate(read(&args["tasks"])?),
                _ => return Err(format!("Give at most {MAX_TASKS} tasks at once.")),
            },
            Self::Cronjob => Parsed::Cronjob(cronjob::parse(args)?),
            Self::Handoff => Parsed::Handoff(read(args)?),
        })
    }
}

impl Clarify {
    fn checked(self) -> Result<Self, String> {
        if self.question.trim().is_empty() {
            return Err("The question is empty.".to_owned());
        }
        if let Some(choices) = &self.choices
            && choices.len() > MAX_CHOICES
        {
            return Err(format!("Give at most {MAX_CHOICES} choices."));
        }
        Ok(self)
    }
}

pub(crate) fn read<T: DeserializeOwned>(args: &Value) -> Result<T, String> {
    T::deserialize(args).map_err(|error| format!("The arguments are wrong: {error}."))
}

impl Parsed {
    pub(crate) async fn run(
        self,
        host: &dyn TurnHost,
        subagents: &dyn Delegate,
        workspace: Option<&Workspace>,
    ) -> Result<Value, String> {
        let workspace = workspace.ok_or("There is no workspace.");
        match self {
            Self::Terminal(terminal) => terminal.run(host, workspace?).await,
            Self::ReadFile(read) => files::within(workspace?, move |files| read.run(files)).await,
            Self::WriteFile(write) => {
                files::within(workspace?, move |files| write.run(files)).await
            }
            Self::Patch(patch) => files::within(workspace?, move |files| patch.run(files)).await,
            Self::Clarify(Clarify { question, choices }) => {
                let answer = host
                    .ask(&question, choices.as_deref().unwrap_or_default())
                    .await?;
                Ok(json!({
                    "question": question,
                    "choices_offered": choices,
                    "user_response": answer,
                }))
            }
            Self::Delegate(tasks) => Ok(json!({ "results": subagents.run(tasks).await })),
            Self::Cronjob(action) => host.manage_reminders(action).await,
            Self::Handoff(Handoff { reason }) => host.hand_off(&reason).await,
        }
    }
}
