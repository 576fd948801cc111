//! Stands in for the model while hooks are tested, so that a test costs nothing.

use std::sync::Arc;

use lanegate_assembly::assemble::Assembly;
use lanegate_core::host::Meter;
use lanegate_core::{
    Agent, AgentError, AgentErrorKind, Answer, ModelAnswer, ModelRequest, Turn, async_trait,
};

struct NoModel {
    name: String,
    reply: Option<String>,
}

/// Makes every profile answer a hook's question with `reply`, or else refuse it.
pub(super) fn replace_models(assembly: &mut Assembly, reply: Option<&str>) {
    let settings = &mut assembly.settings;
    let profiles = settings.profiles.values_mut();
    for profile in profiles.chain([&mut settings.default_profile]) {
        profile.agent = Arc::new(NoModel {
            name: profile.agent.name().to_owned(),
            reply: reply.map(str::to_owned),
        });
    }
}

fn refusal() -> AgentError {
    let detail = "`hooks test` asks no model; add --model-reply TEXT, or --ask-model";
    AgentError::new(AgentErrorKind::Other, detail)
}

#[async_trait]
impl Agent for NoModel {
    fn name(&self) -> &str {
        &self.name
    }

    async fn respond(&self, _: Turn) -> Result<Answer, AgentError> {
        Err(refusal())
    }

    async fn complete_metered(
        &self,
        _: &ModelRequest,
        _: &dyn Meter,
    ) -> Result<ModelAnswer, AgentError> {
        let mut answer = ModelAnswer::default();
        answer.text = self.reply.clone().ok_or_else(refusal)?;
        answer.model.clone_from(&self.name);
        Ok(answer)
    }
}
