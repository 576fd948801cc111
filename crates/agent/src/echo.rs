//! The agent that only repeats each message.

use lanegate_core::{
    Agent, AgentError, AgentErrorKind, Answer, Finding, Reply, ToolSpec, Turn, async_trait,
};

const SET_UP: &str = "No model is configured, so I only echo. To get real answers, set \
    OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, or name a model under [agent] in \
    config.toml in the home folder.";

/// Answers when no model is configured, so that a first run works with nothing set up.
pub struct Echo;

#[async_trait]
impl Agent for Echo {
    async fn examine(&self, _: Vec<ToolSpec>) -> Vec<Finding> {
        vec![Finding::Warning(
            "no model is configured, so messages are only repeated; `lanegate init` sets one up"
                .to_owned(),
        )]
    }

    fn name(&self) -> &str {
        "echo"
    }

    async fn complete(&self, _: &str) -> Result<String, AgentError> {
        Err(AgentError::new(
            AgentErrorKind::Other,
            "no model is configured; set one under [agent]",
        ))
    }

    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let mut text = format!("You said: {}", turn.prompt());
        if turn.history().is_empty() {
            text = format!("{text}\n\n{SET_UP}");
        }
        Ok(Answer::new(Reply::plain(text)))
    }
}
