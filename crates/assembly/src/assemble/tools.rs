//! A profile's tools and its workspace.

use std::path::PathBuf;
use std::time::Duration;

use lanegate_agent::{Builtin, Toolbox, Workspace};
use lanegate_config::{Config, ConfigError, did_you_mean, schema};
use lanegate_pipeline::ApprovalMode;
use strum::VariantNames;

use super::programs::remove_env_file;
use super::values::{existing_directory, items, non_empty};
use super::{Assembler, Sections};

const TIMEOUT: Duration = Duration::from_secs(180);
/// The folders in the home folder whose contents the gateway runs or trusts.
pub(super) const TRUSTED_FOLDERS: [&str; 3] = ["plugins", "hooks", "profiles"];

pub(super) fn timeout(agent: &schema::Agent) -> Duration {
    agent.tool_timeout.map_or(TIMEOUT, |span| span.0)
}

impl Assembler<'_> {
    pub(super) fn toolbox(&mut self, sections: &Sections) -> Result<Toolbox, ConfigError> {
        let builtins = self.builtins(sections)?;
        let workspace = self.tools_workspace(sections, &builtins)?;
        Ok(Toolbox {
            builtins,
            workspace,
            #[cfg(feature = "mcp")]
            servers: self.servers_of(sections)?,
        })
    }

    /// Reads `agent.tools`.
    fn builtins(&mut self, sections: &Sections) -> Result<Vec<Builtin>, ConfigError> {
        let Some(names) = &sections.agent.tools else {
            return Ok(vec![Builtin::Clarify]);
        };
        let key = sections.key("agent.tools");
        let mut builtins = Vec::new();
        for name in &names.0 {
            if let Ok(builtin) = name.to_lowercase().parse() {
                if builtin == Builtin::Handoff && self.config.file.handoff.is_none() {
                    self.warn(
                        &key,
                        "`handoff` is left out, because the config has no [handoff]",
                    );
                } else if !builtins.contains(&builtin) {
                    builtins.push(builtin);
                }
                continue;
            }
            let hint = did_you_mean(name, Builtin::VARIANTS.iter().copied());
            let may_be_a_plugins = hint.is_empty() && sections.plugins.enabled.is_some();
            if !name.starts_with("mcp__") && !may_be_a_plugins {
                let known = Builtin::VARIANTS.join(", ");
                let message = format!("`{name}` is not one of {known}{hint}");
                return Err(self.config.fault(&key, message));
            }
            let message = format!(
                "`{name}` need not be listed: plugins and MCP servers bring their tools along"
            );
            self.warn(&key, message);
        }
        Ok(builtins)
    }

    /// Returns `None` if none of these tools needs a workspace.
    fn tools_workspace(
        &mut self,
        sections: &Sections,
        builtins: &[Builtin],
    ) -> Result<Option<Workspace>, ConfigError> {
        let Some(tool) = builtins.iter().find(|tool| tool.needs_workspace()) else {
            return Ok(None);
        };
        let root = required_workspace(self.config, sections, &format!("`{tool}`"))?;
        let agent = sections.agent;
        let mut env = self.variables(&agent.pass_env, &agent.env);
        remove_env_file(self.config, &mut env, &agent.pass_env, &agent.env);
        let sandbox = if builtins.contains(&Builtin::Terminal) {
            self.sandbox(sections, &root)?
        } else {
            None
        };
        Ok(Some(Workspace {
            root,
            env,
            timeout: timeout(agent),
            sandbox,
        }))
    }

    #[cfg(not(feature = "mcp"))]
    pub(super) fn mcp_servers(&mut self) -> Result<(), ConfigError> {
        if self.config.file.mcp.is_empty() {
            Ok(())
        } else {
            Err(super::values::not_built(self.config, "mcp"))
        }
    }
}

/// Describes a profile's tools as the ending of a sentence, such as ", with terminal". The owner is
/// shown this because it is easy to forget that a profile inherits tools.
pub(super) fn describe(config: &Config, sections: &Sections) -> String {
    let servers = match &sections.agent.mcp {
        Some(names) => names.0.clone(),
        None => config.file.mcp.keys().cloned().collect(),
    };
    let mut tools = items(&sections.agent.tools).to_vec();
    for server in servers {
        tools.push(format!("mcp {server}"));
    }
    if tools.is_empty() {
        return String::new();
    }
    let mut description = format!(", with {}", tools.join(", "));
    if sections.approvals.mode.0 == ApprovalMode::Off {
        description += ", and no approvals";
    }
    description
}

/// Returns the workspace, or an error saying that `needed_by` needs one.
pub(super) fn required_workspace(
    config: &Config,
    sections: &Sections,
    needed_by: &str,
) -> Result<PathBuf, ConfigError> {
    workspace(config, sections)?.ok_or_else(|| {
        let message =
            format!(r#"{needed_by} needs a folder to work in, as in workspace = "/srv/work""#);
        config.fault(&sections.key("agent.workspace"), message)
    })
}

/// Returns the canonical path of the profile's workspace, if it has one.
pub(super) fn workspace(
    config: &Config,
    sections: &Sections,
) -> Result<Option<PathBuf>, ConfigError> {
    let Some(written) = non_empty(&sections.agent.workspace) else {
        return Ok(None);
    };
    let key = sections.key("agent.workspace");
    let root = existing_directory(config, &key, &written)?;
    let home = config
        .home
        .canonicalize()
        .unwrap_or_else(|_| config.home.clone());
    let is_in_trusted_folder = TRUSTED_FOLDERS
        .iter()
        .any(|folder| root.starts_with(home.join(folder)));
    if home.starts_with(&root) || is_in_trusted_folder {
        let message = format!(
            "the agent could change the gateway's own config or hooks from there. \
             Choose a folder that does not hold {}",
            home.display()
        );
        return Err(config.fault(&key, message));
    }
    Ok(Some(root))
}
