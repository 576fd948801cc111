//! `[mcp.NAME]`.

use std::sync::Arc;

use lanegate_agent::{McpAsk, McpServer, McpTransport};
use lanegate_config::{ConfigError, did_you_mean, schema};
use lanegate_core::ToolSpec;
use strum::VariantNames;

use super::{Assembler, Sections, text, tools};

impl Assembler<'_> {
    pub(super) fn mcp_servers(&mut self) -> Result<(), ConfigError> {
        let file = &self.config.file;
        for (name, table) in &file.mcp {
            let key = format!("mcp.{name}");
            if !name.chars().all(ToolSpec::is_name_char)
                || name.contains("__")
                || !(1..=32).contains(&name.len())
            {
                return Err(self.config.fault(
                    &key,
                    "a name may have up to 32 letters, digits, - and single _",
                ));
            }
            let unknown = |_| {
                self.config.fault(
                    &format!("{key}.ask"),
                    format!("expected one of {}", McpAsk::VARIANTS.join(", ")),
                )
            };
            let ask = text(&table.ask)
                .map_or(Ok(McpAsk::default()), |word| word.to_lowercase().parse())
                .map_err(unknown)?;
            let (only, timeout) = (
                table.tools.clone().map(|list| list.0),
                table
                    .timeout
                    .map_or(tools::timeout(&file.agent), |span| span.0),
            );
            let server = McpServer::new(name, self.transport(&key, table)?, ask, only, timeout);
            self.servers.insert(name.clone(), Arc::new(server));
        }
        Ok(())
    }

    pub(super) fn servers_of(
        &self,
        sections: &Sections,
    ) -> Result<Vec<Arc<McpServer>>, ConfigError> {
        let Some(names) = &sections.agent.mcp else {
            return Ok(self.servers.values().cloned().collect());
        };
        if let Some(unknown) = names
            .0
            .iter()
            .find(|name| !self.servers.contains_key(*name))
        {
            let hint = did_you_mean(unknown, self.servers.keys().map(String::as_str));
            return Err(self.config.fault(
                &format!("{}agent.mcp", sections.prefix),
                format!("there is no [mcp.{unknown}]{hint}"),
            ));
        }
        Ok(self
            .servers
            .iter()
            .filter(|(name, _)| names.0.contains(name))
            .map(|(_, server)| server.clone())
            .collect())
    }

    fn transport(&mut self, key: &str, table: &schema::Mcp) -> Result<McpTransport, ConfigError> {
        match (&table.command, &table.url) {
            (Some(command), None) => {
                let words: Vec<_> = command
                    .0
                    .iter()
                    .chain(table.args.iter().flat_map(|args| &args.0))
                    .cloned()
                    .collect();
                let mut launch = self.launch(
                    key,
                    &words,
                    self.config.home.clone(),
                    &table.pass_env,
                    &table.env,
                )?;
                self.without_env_file(&mut launch.env, &table.pass_env, &table.env);
                launch
                    .defect()
                    .into_iter()
                    .for_each(|defect| self.warn(&format!("{key}.command"), defect));
                Ok(McpTransport::Stdio(launch))
            }
            (None, Some(url)) => {
                let headers: Vec<_> = table
                    .headers
                    .iter()
                    .flatten()
                    .map(|(name, value)| (name.clone(), value.0.clone()))
                    .collect();
                let credentials = headers.iter().filter(|(name, _)| {
                    ["auth", "key", "token"]
                        .iter()
                        .any(|word| name.to_lowercase().contains(word))
                });
                self.secrets.extend(
                    credentials
                        .filter_map(|(_, value)| value.rsplit(' ').next())
                        .map(str::to_owned),
                );
                Ok(McpTransport::Http {
                    url: url.0.to_string(),
                    headers,
                })
            }
            _ => Err(self.config.fault(key, "give either a command or a url")),
        }
    }
}
