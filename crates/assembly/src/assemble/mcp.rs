//! `[mcp.NAME]`: the MCP servers, which all profiles share.

use std::sync::Arc;

use lanegate_agent::{McpAsk, McpServer, McpTransport};
use lanegate_config::values::List;
use lanegate_config::{Config, ConfigError, did_you_mean, schema};
use lanegate_core::ToolSpec;
use strum::VariantNames;

use super::programs::mcp_command;
use super::values::text;
use super::{Assembler, Sections, tools};

impl Assembler<'_> {
    pub(super) fn mcp_servers(&mut self) -> Result<(), ConfigError> {
        let file = &self.config.file;
        for (name, table) in &file.mcp {
            let key = format!("mcp.{name}");
            if !is_valid_name(name) {
                let message = "a name may have up to 32 letters, digits, - and single _";
                return Err(self.config.fault(&key, message));
            }
            let ask = ask(self.config, &key, table)?;
            let transport = self.transport(&key, table)?;
            let only_tools = table.tools.clone().map(|list| list.0);
            let timeout = table
                .timeout
                .map_or(tools::timeout(&file.agent), |span| span.0);
            let server = McpServer::new(name, transport, ask, only_tools, timeout);
            self.servers.insert(name.clone(), Arc::new(server));
        }
        Ok(())
    }

    /// The servers that a profile's `agent.mcp` lists. Without that key, it gets all of them.
    pub(super) fn servers_of(
        &self,
        sections: &Sections,
    ) -> Result<Vec<Arc<McpServer>>, ConfigError> {
        let Some(List(names)) = &sections.agent.mcp else {
            return Ok(self.servers.values().cloned().collect());
        };
        if let Some(unknown) = names.iter().find(|name| !self.servers.contains_key(*name)) {
            let hint = did_you_mean(unknown, self.servers.keys().map(String::as_str));
            let message = format!("there is no [mcp.{unknown}]{hint}");
            return Err(self.config.fault(&sections.key("agent.mcp"), message));
        }
        Ok(self
            .servers
            .iter()
            .filter(|(name, _)| names.contains(name))
            .map(|(_, server)| server.clone())
            .collect())
    }

    fn transport(&mut self, key: &str, table: &schema::Mcp) -> Result<McpTransport, ConfigError> {
        match (&table.command, &table.url) {
            (Some(_), None) => {
                let words = mcp_command(table);
                let folder = self.config.home.clone();
                self.launch_for_model(key, &words, folder, &table.pass_env, &table.env)
                    .map(McpTransport::Stdio)
            }
            (None, Some(url)) => Ok(McpTransport::Http {
                url: url.0.to_string(),
                headers: self.headers(&table.headers),
            }),
            _ => Err(self.config.fault(key, "give either a command or a url")),
        }
    }
}

/// The name becomes part of each tool's name, in which `__` is the separator.
fn is_valid_name(name: &str) -> bool {
    (1..=32).contains(&name.len())
        && name.chars().all(ToolSpec::is_name_char)
        && !name.contains("__")
}

fn ask(config: &Config, key: &str, table: &schema::Mcp) -> Result<McpAsk, ConfigError> {
    let Some(word) = text(&table.ask) else {
        return Ok(McpAsk::default());
    };
    word.to_lowercase().parse().map_err(|_| {
        let message = format!("expected one of {}", McpAsk::VARIANTS.join(", "));
        config.fault(&format!("{key}.ask"), message)
    })
}
