//! The tools that a model can call: the built-in ones, those of plugins, and those of MCP servers.
//! Not stable API.
//!
//! A [`Toolbox`] holds what the config names, and makes the [`Offered`] tools of each turn. Every
//! call goes through [`Offered::call`].

mod builtin;
mod coerce;
mod cronjob;
mod files;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "mcp")]
mod mcp_changes;
mod patch;
mod record;
mod schema;
mod sudo;
mod terminal;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::BoxFuture;
#[cfg(feature = "mcp")]
use futures_util::future::join_all;
use lanegate_core::host::TurnHost;
use lanegate_core::{AgentError, Finding, ToolCall, ToolSpec, ToolStatus};
use lanegate_process::Sandbox;
use lanegate_util::{did_you_mean, excerpt};
use serde_json::Value;

pub use self::builtin::{Builtin, Task};
#[cfg(feature = "mcp")]
pub use self::mcp::{McpAsk, McpServer, McpTransport};
pub use self::record::Record;

const NO_SANDBOX: &str = "The terminal is off, because this system has no sandbox. The owner can \
    see why with `lanegate check`.";

/// The tools that the config gives an agent.
#[derive(Default)]
pub struct Toolbox {
    pub builtins: Vec<Builtin>,
    pub workspace: Option<Workspace>,
    #[cfg(feature = "mcp")]
    pub servers: Vec<std::sync::Arc<McpServer>>,
}

/// Where the terminal and the file tools work. It does not implement `Debug`, because the variables
/// that `pass_env` lists may be secret.
#[derive(Clone)]
pub struct Workspace {
    /// The folder, as a path with no symbolic link in it.
    pub root: PathBuf,
    /// All of the terminal's environment.
    pub env: Vec<(String, String)>,
    /// The longest that a command may run.
    pub timeout: Duration,
    /// The terminal's sandbox, or `None` if the owner has turned it off.
    pub sandbox: Option<Sandbox>,
}

/// Runs subagents, and returns each one's report.
pub trait Delegate: Sync {
    fn run(&self, tasks: Vec<Task>) -> BoxFuture<'_, Vec<Value>>;
}

/// What runs a tool.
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
    /// The value of `Toolbox::changes` before these tools were listed.
    changes: u64,
}

impl Toolbox {
    /// Lists the tools for a turn, starting MCP servers as needed. A subagent cannot ask
    /// questions, delegate, set reminders or hand off.
    pub async fn offer(&self, host: &dyn TurnHost, to_subagent: bool) -> Offered<'_> {
        let mut offered = self.without_servers(host.plugin_tools());
        if to_subagent {
            let is_for_parent = |runner: &Runner| matches!(runner, Runner::Builtin(builtin) if !builtin.needs_workspace());
            offered.tools.retain(|(_, runner)| !is_for_parent(runner));
        }
        #[cfg(feature = "mcp")]
        {
            // Starting a server is a large future, which every turn would otherwise carry.
            let list = |server| Box::pin(McpServer::tools(server, host));
            let lists = join_all(self.servers.iter().map(list)).await;
            for (server, tools) in self.servers.iter().zip(lists) {
                offered.add_from(server, tools);
            }
        }
        offered.tools.retain(|(spec, _)| host.may_offer(&spec.name));
        offered
    }

    /// What a turn would be offered, and what starting each server has shown.
    #[cfg_attr(not(feature = "mcp"), expect(unused_mut))]
    pub async fn examine(&self, plugin_tools: Vec<ToolSpec>) -> (Offered<'_>, Vec<Finding>) {
        let mut offered = self.without_servers(plugin_tools);
        let mut findings = Vec::new();
        #[cfg(feature = "mcp")]
        {
            let results = join_all(self.servers.iter().map(|server| server.examine())).await;
            for (server, (finding, tools)) in self.servers.iter().zip(results) {
                offered.add_from(server, tools);
                findings.push(finding);
            }
        }
        (offered, findings)
    }

    /// An offer of no tools, for a request outside a turn.
    pub fn nothing(&self) -> Offered<'_> {
        Offered {
            toolbox: self,
            tools: Vec::new(),
            changes: self.changes(),
        }
    }

    /// How often the MCP servers have announced that their tools have changed.
    fn changes(&self) -> u64 {
        #[cfg(feature = "mcp")]
        return self.servers.iter().map(|server| server.changes()).sum();
        #[cfg(not(feature = "mcp"))]
        0
    }

    fn without_servers(&self, plugin_tools: Vec<ToolSpec>) -> Offered<'_> {
        let mut offered = self.nothing();
        for builtin in &self.builtins {
            let spec = builtin.spec();
            // A plugin may bring its own `cronjob` or `handoff`.
            if plugin_tools.iter().all(|tool| tool.name != spec.name) {
                offered
                    .tools
                    .push((spec.clone(), Runner::Builtin(*builtin)));
            }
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

    fn add(&mut self, mut spec: ToolSpec, runner: Runner) {
        spec.parameters = schema::portable(&spec.parameters).into();
        self.tools.push((spec, runner));
    }

    /// Adds a server's tools. Shortened names can collide, and providers refuse two tools with one
    /// name, so a repeated name gets a number.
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
        match self.find(name) {
            Some((_, runner)) => !matches!(runner, Runner::Builtin(_) | Runner::Plugin),
            None => false,
        }
    }

    fn find(&self, name: &str) -> Option<&(ToolSpec, Runner)> {
        self.tools.iter().find(|(spec, _)| spec.name == name)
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

    /// Checks a call, puts it to the hooks and to a person, runs it, and returns what the model is
    /// told. A tool that fails or is refused is a result too; an error ends the turn.
    pub async fn call(
        &self,
        host: &dyn TurnHost,
        subagents: &dyn Delegate,
        call: ToolCall,
    ) -> Result<String, AgentError> {
        let mut record = Record::new(host, call);
        let outcome = match self.authorize(host, &mut record.result.call).await {
            Ok((spec, runner)) => {
                if !spec.is_read_only {
                    host.mark_side_effects().await?;
                }
                record.start();
                let result = self.run(host, subagents, runner, &record.result.call).await;
                result.map_err(|error| (ToolStatus::Error, error))
            }
            Err(refusal) => Err(refusal),
        };
        Ok(host.tool_result(record.end(outcome)).await)
    }

    /// Returns the tool if the call may run. Hooks may change the call's arguments.
    async fn authorize(
        &self,
        host: &dyn TurnHost,
        call: &mut ToolCall,
    ) -> Result<&(ToolSpec, Runner), (ToolStatus, String)> {
        if let Some((spec, runner)) = self.find(&call.name)
            && !matches!(runner, Runner::Builtin(_))
            && call.args.is_object()
        {
            coerce::coerce(&mut call.args, &spec.parameters);
        }
        let tool @ (spec, _) = self
            .check(call)
            .map_err(|mistake| (ToolStatus::Error, mistake))?;
        match host.clear_tool(call, spec.needs_approval).await {
            Ok(()) => Ok(tool),
            Err(refusal) => Err((ToolStatus::Blocked, refusal)),
        }
    }

    /// Finds the tool and checks the arguments, so that nobody is asked to approve a call that
    /// cannot run.
    fn check(&self, call: &ToolCall) -> Result<&(ToolSpec, Runner), String> {
        let Some(tool @ (spec, runner)) = self.find(&call.name) else {
            let name = excerpt(&call.name, 80);
            let hint = did_you_mean(&call.name, self.specs().map(|spec| spec.name.as_str()));
            return Err(format!("There is no tool `{name}`{hint}"));
        };
        if !call.args.is_object() {
            return Err("The arguments are not a valid JSON object.".to_owned());
        }
        if let Some(required) = spec.parameters["required"].as_array() {
            for name in required.iter().filter_map(Value::as_str) {
                if call.args.get(name).is_none() {
                    return Err(format!("The argument `{name}` is missing."));
                }
            }
        }
        if let Runner::Builtin(builtin) = runner {
            if *builtin == Builtin::Terminal && self.lacks_sandbox() {
                return Err(NO_SANDBOX.to_owned());
            }
            builtin.parse(&call.args)?;
        }
        Ok(tool)
    }

    /// Whether the config asks for a sandbox that this system cannot provide.
    fn lacks_sandbox(&self) -> bool {
        let workspace = self.toolbox.workspace.as_ref();
        workspace.is_some_and(|workspace| workspace.sandbox.is_some()) && !Sandbox::is_available()
    }

    async fn run(
        &self,
        host: &dyn TurnHost,
        subagents: &dyn Delegate,
        runner: &Runner,
        call: &ToolCall,
    ) -> Result<String, String> {
        match runner {
            Runner::Builtin(builtin) => {
                let parsed = builtin.parse(&call.args)?;
                let workspace = self.toolbox.workspace.as_ref();
                Ok(parsed.run(host, subagents, workspace).await?.to_string())
            }
            Runner::Plugin => host.run_plugin_tool(call).await,
            #[cfg(feature = "mcp")]
            Runner::Mcp(server, name) => server.call(host, name, &call.args).await,
        }
    }
}
