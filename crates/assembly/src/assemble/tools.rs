//! A profile's tools and its workspace.

use std::path::PathBuf;
use std::time::Duration;

use lanegate_agent::{Builtin, Toolbox, Workspace};
use lanegate_config::{ConfigError, did_you_mean, in_users_home, schema};
use lanegate_pipeline::ApprovalMode;
use strum::VariantNames;

use super::{Assembler, Sections, text};

const TIMEOUT: Duration = Duration::from_secs(180);
/// What the gateway runs or trusts from inside the home folder.
pub(super) const TRUSTED_FOLDERS: [&str; 3] = ["plugins", "hooks", "profiles"];

pub(super) fn timeout(agent: &schema::Agent) -> Duration {
    agent.tool_timeout.map_or(TIMEOUT, |span| span.0)
}

impl Assembler<'_> {
    pub(super) fn toolbox(&mut self, sections: &Sections) -> Result<Toolbox, ConfigError> {
        let (agent, key, mut builtins) = (
            sections.agent,
            format!("{}agent.tools", sections.prefix),
            Vec::new(),
        );
        for name in agent
            .tools
            .as_ref()
            .map_or(&[Builtin::Clarify.to_string()][..], |list| &list.0)
        {
            let hint = did_you_mean(name, Builtin::VARIANTS.iter().copied());
            match name.to_lowercase().parse() {
                Ok(builtin) if builtins.contains(&builtin) => {}
                Ok(builtin) => builtins.push(builtin),
                Err(_)
                    if name.starts_with("mcp__")
                        || (hint.is_empty() && sections.plugins.enabled.is_some()) =>
                {
                    self.warn(
                        &key,
                        format!(
                            "`{name}` need not be listed: plugins and MCP servers bring their tools along"
                        ),
                    );
                }
                Err(_) => {
                    return Err(self.config.fault(
                        &key,
                        format!(
                            "`{name}` is not one of {}{hint}",
                            Builtin::VARIANTS.join(", ")
                        ),
                    ));
                }
            }
        }
        let needy = builtins
            .iter()
            .find(|builtin: &&Builtin| builtin.needs_workspace());
        let root = needy
            .map(|tool| self.required_workspace(sections, &format!("`{tool}`")))
            .transpose()?;
        let mut workspace = None;
        if let Some(root) = root {
            let mut env = self.variables(&agent.pass_env, &agent.env);
            self.without_env_file(&mut env, &agent.pass_env, &agent.env);
            let sandbox = if builtins.contains(&Builtin::Terminal) {
                self.sandbox(sections, &root)?
            } else {
                None
            };
            workspace = Some(Workspace {
                root,
                env,
                timeout: timeout(agent),
                sandbox,
            });
        }
        Ok(Toolbox {
            builtins,
            workspace,
            #[cfg(feature = "mcp")]
            servers: self.servers_of(sections)?,
        })
    }

    /// Profiles inherit these, which is easily forgotten.
    pub(super) fn powers(
        &self,
        Sections {
            agent, approvals, ..
        }: &Sections,
    ) -> String {
        let servers = agent.mcp.as_ref().map_or_else(
            || self.config.file.mcp.keys().cloned().collect(),
            |names| names.0.clone(),
        );
        let listed = agent
            .tools
            .iter()
            .flat_map(|list| list.0.clone())
            .chain(servers.iter().map(|name| format!("mcp {name}")));
        match Vec::from_iter(listed).join(", ") {
            tools if tools.is_empty() => tools,
            tools if approvals.mode.0 == ApprovalMode::Off => {
                format!(", with {tools}, and no approvals")
            }
            tools => format!(", with {tools}"),
        }
    }

    pub(super) fn required_workspace(
        &self,
        sections: &Sections,
        by: &str,
    ) -> Result<PathBuf, ConfigError> {
        let message = format!(r#"{by} needs a folder to work in, as in workspace = "/srv/work""#);
        self.workspace(sections)?.ok_or_else(|| {
            self.config
                .fault(&format!("{}agent.workspace", sections.prefix), message)
        })
    }

    pub(super) fn workspace(&self, sections: &Sections) -> Result<Option<PathBuf>, ConfigError> {
        let Some(written) = text(&sections.agent.workspace).filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        let fault = |message: String| {
            Err(self
                .config
                .fault(&format!("{}agent.workspace", sections.prefix), message))
        };
        let path = in_users_home(&written).unwrap_or_else(|| self.config.home.join(&written));
        let Some(root) = path.canonicalize().ok().filter(|root| root.is_dir()) else {
            return fault(format!("{} is no folder; make it first", path.display()));
        };
        let home = self
            .config
            .home
            .canonicalize()
            .unwrap_or_else(|_| self.config.home.clone());
        if home.starts_with(&root)
            || TRUSTED_FOLDERS
                .iter()
                .any(|folder| root.starts_with(home.join(folder)))
        {
            return fault(format!(
                "the agent could change the gateway's own config or hooks from there. Choose a folder that does not hold {}",
                home.display()
            ));
        }
        Ok(Some(root))
    }

    #[cfg(not(feature = "mcp"))]
    pub(super) fn mcp_servers(&mut self) -> Result<(), ConfigError> {
        if self.config.file.mcp.is_empty() {
            Ok(())
        } else {
            Err(self.not_built("mcp"))
        }
    }
}
