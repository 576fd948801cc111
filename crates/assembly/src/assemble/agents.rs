//! Chooses a profile's agent: a model, an external program, or the echo agent.

use std::sync::Arc;

use lanegate_agent::Echo;
use lanegate_config::ConfigError;
use lanegate_config::schema::AgentKind;
use lanegate_core::Agent;

use super::values::refuse_unsettled;
use super::{Assembler, Sections};

impl Assembler<'_> {
    /// Returns the agent, and whether it can summarize a conversation.
    pub(super) fn agent(
        &mut self,
        sections: &Sections,
    ) -> Result<(Arc<dyn Agent>, bool), ConfigError> {
        let table = sections.agent;
        refuse_unsettled(self.config, &sections.key("agent"), &table.unsettled)?;
        let kind = table.kind.map(|kind| kind.0);
        if kind == Some(AgentKind::Acp) {
            return Ok((self.external_agent(sections)?, false));
        }
        if kind.is_none() && table.command.is_some() {
            let key = sections.key("agent.command");
            return Err(self.config.fault(&key, r#"this key needs kind = "acp""#));
        }
        match self.model(sections)? {
            Some(model) => Ok((Arc::new(model), true)),
            None => Ok((Arc::new(Echo), false)),
        }
    }

    #[cfg(feature = "acp")]
    fn external_agent(&mut self, sections: &Sections) -> Result<Arc<dyn Agent>, ConfigError> {
        let table = sections.agent;
        let folder = super::tools::required_workspace(self.config, sections, "an external agent")?;
        let words = table.command.as_ref().map_or(&[][..], |words| &words.0);
        let key = sections.key("agent");
        let launch = self.launch_for_model(&key, words, folder, &table.pass_env, &table.env)?;
        Ok(Arc::new(lanegate_acp::Acp::new(launch)))
    }

    #[cfg(not(feature = "acp"))]
    fn external_agent(&mut self, _: &Sections) -> Result<Arc<dyn Agent>, ConfigError> {
        Err(super::values::not_built(self.config, "acp"))
    }
}
