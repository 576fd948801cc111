//! The one way in which any tool is called: check, hooks, approval, mark, run, hooks.

mod builtin;
mod files;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "mcp")]
mod mcp_changes;
mod patch;
mod schema;
mod terminal;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
#[cfg(feature = "mcp")]
use futures_util::future::join_all;
use lanegate_core::host::{EndStep, TurnHost};
use lanegate_core::{
    AgentError, Detail, Finding, ToolCall, ToolResult, ToolSpec, ToolStatus, TurnHook,
};
use lanegate_util::{did_you_mean, excerpt, made};
use serde_json::{Value, json};

pub use self::builtin::{Builtin, Task};
#[cfg(feature = "mcp")]
pub use self::mcp::{McpAsk, McpServer, McpTransport};

/// Of any tool's result. The built-in ones stay well below it.
const MAX_RESULT_CHARS: usize = 120_000;

#[derive(Default)]
pub struct Toolbox {
    pub builtins: Vec<Builtin>,
    pub workspace: Option<Workspace>,
    #[cfg(feature = "mcp")]
    pub servers: Vec<std::sync::Arc<McpServer>>,
}

/// No `Debug`: variables that `pass_env` lists may be secret.
#[derive(Clone)]
pub struct Workspace {
    /// With no link in it.
    pub root: PathBuf,
    /// All of the terminal's environment.
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    /// For the terminal. `None` if the owner has turned it off.
    pub sandbox: Option<lanegate_process::Sandbox>,
}

/// Runs subagents, and gives each one's report.
pub trait Delegate: Sync {
    fn run(&self, tasks: Vec<Task>) -> BoxFuture<'_, Vec<Value>>;
}

enum Runner {
    Builtin(Builtin),
    Plugin,
    /// With the tool's name on that server.
    #[cfg(feature = "mcp")]
    Mcp(std::sync::Arc<McpServer>, String),
}

/// The tools of one turn.
pub struct Offered<'a> {
    toolbox: &'a Toolbox,
    tools: Vec<(ToolSpec, Runner)>,
    /// The toolbox's count before these were listed.
    changes: u64,
}

impl Toolbox {
    pub async fn offer(&self, host: &dyn TurnHost, to_subagent: bool) -> Offered<'_> {
        let mut offered = self.without_servers(host.plugin_tools());
        if to_subagent {
            let is_for_parent = |runner: &Runner| {
                matches!(
                    runner,
                    Runner::Builtin(Builtin::Clarify | Builtin::DelegateTask)
                )
            };
            offered.tools.retain(|(_, runner)| !is_for_parent(runner));
        }
        #[cfg(feature = "mcp")]
        for (server, tools) in self
            .servers
            .iter()
            .zip(join_all(self.servers.iter().map(|it| it.tools(host))).await)
        {
            offered.add_from(server, tools);
        }
        offered
    }

    /// What a turn would be offered, and what starting each server has shown.
    pub async fn examine(&self, plugin_tools: Vec<ToolSpec>) -> (Offered<'_>, Vec<Finding>) {
        #[cfg_attr(not(feature = "mcp"), expect(unused_mut))]
        let mut examined = (self.without_servers(plugin_tools), Vec::new());
        #[cfg(feature = "mcp")]
        for (server, (finding, tools)) in self
            .servers
            .iter()
            .zip(join_all(self.servers.iter().map(|it| it.examine())).await)
        {
            let (offered, findings) = &mut examined;
            offered.add_from(server, tools);
            findings.push(finding);
        }
        examined
    }

    pub fn nothing(&self) -> Offered<'_> {
        Offered {
            toolbox: self,
            tools: Vec::new(),
            changes: self.changes(),
        }
    }

    /// How often the servers have announced other tools.
    fn changes(&self) -> u64 {
        #[cfg(feature = "mcp")]
        return self.servers.iter().map(|server| server.changes()).sum();
        #[cfg(not(feature = "mcp"))]
        0
    }

    fn without_servers(&self, plugin_tools: Vec<ToolSpec>) -> Offered<'_> {
        let mut offered = self.nothing();
        for builtin in &self.builtins {
            offered
                .tools
                .push((builtin.spec(), Runner::Builtin(*builtin)));
        }
        for spec in plugin_tools {
            offered.add(spec, Runner::Plugin);
        }
        offered
    }
}

impl Offered<'_> {
    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|(spec, _)| spec)
    }

    fn add(&mut self, spec: ToolSpec, runner: Runner) {
        self.tools.push((
            ToolSpec {
                parameters: schema::portable(&spec.parameters),
                ..spec
            },
            runner,
        ));
    }

    /// Providers refuse two tools with one name, which shortening a long name can lead to.
    #[cfg(feature = "mcp")]
    fn add_from(&mut self, server: &std::sync::Arc<McpServer>, tools: Vec<(ToolSpec, String)>) {
        for (mut spec, name_on_server) in tools {
            if self.specs().any(|known| known.name == spec.name) {
                let start: String = spec.name.chars().take(ToolSpec::MAX_NAME - 5).collect();
                spec.name = format!("{start}_{}", self.tools.len());
            }
            self.add(spec, Runner::Mcp(server.clone(), name_on_server));
        }
    }

    pub fn is_from_mcp(&self, name: &str) -> bool {
        let runner = self
            .tools
            .iter()
            .find(|(spec, _)| spec.name == name)
            .map(|(_, runner)| runner);
        !matches!(runner, None | Some(Runner::Builtin(_) | Runner::Plugin))
    }

    /// Whether a server has announced other tools since these were listed.
    pub fn is_outdated(&self) -> bool {
        self.changes != self.toolbox.changes()
    }

    pub fn is_only_clarify(&self) -> bool {
        matches!(
            self.tools.as_slice(),
            [(_, Runner::Builtin(Builtin::Clarify))]
        )
    }

    /// What the model is told. An error ends the turn.
    pub async fn call(
        &self,
        host: &dyn TurnHost,
        children: &dyn Delegate,
        call: ToolCall,
    ) -> Result<String, AgentError> {
        let mut record = Record::new(host, call);
        let outcome = match self.check(&record.result.call) {
            Err(mistake) => Err((ToolStatus::Error, mistake)),
            Ok((spec, runner)) => match host
                .clear_tool(&mut record.result.call, spec.needs_approval)
                .await
            {
                Err(refusal) => Err((ToolStatus::Blocked, refusal)),
                Ok(()) => {
                    if !spec.is_read_only {
                        host.mark_side_effects().await?;
                    }
                    record.start();
                    self.run(host, children, runner, &record.result.call)
                        .await
                        .map_err(|error| (ToolStatus::Error, error))
                }
            },
        };
        Ok(host.tool_result(record.end(outcome)).await)
    }

    /// Nobody is asked to approve a call that cannot run.
    fn check(&self, call: &ToolCall) -> Result<&(ToolSpec, Runner), String> {
        let Some(tool @ (spec, runner)) =
            self.tools.iter().find(|(spec, _)| spec.name == call.name)
        else {
            return Err(format!(
                "There is no tool `{}`{}",
                excerpt(&call.name, 80),
                did_you_mean(&call.name, self.specs().map(|it| it.name.as_str()))
            ));
        };
        if !call.args.is_object() {
            return Err("The arguments are not a valid JSON object.".to_owned());
        }
        let mut required = spec.parameters["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        if let Some(missing) = required.find(|name| call.args.get(name).is_none()) {
            return Err(format!("The argument `{missing}` is missing."));
        }
        let needs_sandbox = self
            .toolbox
            .workspace
            .as_ref()
            .is_some_and(|workspace| workspace.sandbox.is_some());
        match runner {
            Runner::Builtin(Builtin::Terminal) if needs_sandbox && !lanegate_process::Sandbox::is_available() => {
                Err("The terminal is off, because this system has no sandbox. The owner can see why with `lanegate check`.".to_owned())
            }
            Runner::Builtin(builtin) => builtin.parse(&call.args).map(|_| tool),
            _ => Ok(tool),
        }
    }

    async fn run(
        &self,
        host: &dyn TurnHost,
        children: &dyn Delegate,
        runner: &Runner,
        call: &ToolCall,
    ) -> Result<String, String> {
        match runner {
            Runner::Builtin(builtin) => builtin
                .parse(&call.args)?
                .run(host, children, self.toolbox.workspace.as_ref())
                .await
                .map(|it| it.to_string()),
            Runner::Plugin => host.run_plugin_tool(call).await,
            #[cfg(feature = "mcp")]
            Runner::Mcp(server, name) => server.call(host, name, &call.args).await,
        }
    }
}

/// Tells `why` and `post_tool_call` of a call's end when it is dropped, even by a stop.
pub struct Record<'a> {
    host: &'a dyn TurnHost,
    pub result: ToolResult,
    began: Option<Instant>,
    step: Option<EndStep>,
}

impl<'a> Record<'a> {
    pub fn new(host: &'a dyn TurnHost, call: ToolCall) -> Self {
        let subject = ["command", "path"]
            .iter()
            .find_map(|name| call.arg(name))
            .unwrap_or_default();
        let step = Some(host.step(
            &format!("tool {}", excerpt(&call.name, ToolSpec::MAX_NAME)),
            subject,
        ));
        let mut record = Self {
            host,
            result: made(|it: &mut ToolResult| it.call = call),
            began: None,
            step,
        };
        record.set(Err((
            ToolStatus::Cancelled,
            "The turn has ended.".to_owned(),
        )));
        record
    }

    pub fn start(&mut self) {
        self.began = Some(Instant::now());
    }

    pub fn end(mut self, outcome: Result<String, (ToolStatus, String)>) -> ToolResult {
        self.set(outcome);
        self.result.clone()
    }

    fn set(&mut self, outcome: Result<String, (ToolStatus, String)>) {
        let result = &mut self.result;
        (result.status, result.result, result.error) = match outcome
            .map(bounded)
            .map_err(|(status, error)| (status, bounded(error)))
        {
            Ok(text) => (ToolStatus::Ok, text, None),
            Err((status, error)) => (status, json!({ "error": error }).to_string(), Some(error)),
        };
        result.duration = self.began.map(|began| began.elapsed()).unwrap_or_default();
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let mut result = std::mem::take(&mut self.result);
        result.duration = self.began.map(|began| began.elapsed()).unwrap_or_default();
        let cause = result
            .error
            .as_deref()
            .filter(|_| result.status == ToolStatus::Error);
        self.step
            .take()
            .into_iter()
            .for_each(|end| end(&result.status.to_string(), cause.unwrap_or_default()));
        self.host
            .observe(TurnHook::PostToolCall, Detail::ToolResult(result));
    }
}

fn bounded(text: String) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(MAX_RESULT_CHARS).collect();
    match chars.count() {
        0 => text,
        rest => format!("{start}\n[{rest} more characters left out]"),
    }
}
