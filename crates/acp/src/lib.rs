//! An external agent that speaks the Agent Client Protocol: one process, and one of its sessions
//! for each conversation. Not stable API.

mod connection;
mod tool;
mod turn;

use std::sync::Arc;

use lanegate_core::host::TurnHost;
use lanegate_core::{
    Agent, AgentError, AgentErrorKind, Answer, Attachment, Finding, ToolSpec, Turn, async_trait,
};
use lanegate_process::Launch;
use tokio::sync::Mutex;

use self::connection::Connection;
use self::turn::Fault;

/// An agent that hands each turn to an external program.
pub struct Acp {
    name: String,
    launch: Launch,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Acp {
    /// The program is started by the first turn. Its sessions work in the launch's folder.
    pub fn new(launch: Launch) -> Self {
        let name = launch
            .program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Self {
            name,
            launch,
            connection: Mutex::default(),
        }
    }

    /// Returns the running agent, and starts it first if there is none or it has died.
    async fn connection(&self, host: &dyn TurnHost) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(dead) = current.take_if(|connection| connection.has_ended()) {
            let death = format!("the agent `{}` has died{}", self.name, dead.last_words());
            tracing::warn!("{death}");
            host.step("acp", &death)("started again", "");
        }
        if let Some(connection) = &*current {
            return Ok(connection.clone());
        }
        let connection = Arc::new(Connection::start(&self.launch).await?);
        *current = Some(connection.clone());
        Ok(connection)
    }
}

#[async_trait]
impl Agent for Acp {
    fn name(&self) -> &str {
        &self.name
    }

    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let failed = |kind, cause: String| {
            AgentError::new(kind, format_args!("the agent `{}`: {cause}", self.name))
        };
        let is_down = |cause| failed(AgentErrorKind::Unavailable, cause);
        let connection = self.connection(turn.host()).await.map_err(is_down)?;
        let session = connection
            .session(&turn, &self.launch.folder)
            .await
            .map_err(is_down)?;
        // The agent has tools of its own, and need not ask before it uses them.
        turn.mark_side_effects().await?;
        turn::run(&connection, session, &turn)
            .await
            .map_err(|fault| match fault {
                Fault::Down(cause) => is_down(cause),
                Fault::OverLimit(cause) => failed(AgentErrorKind::Other, cause),
            })
    }

    /// The agent is given each file's path, and opens the file itself.
    fn reads(&self, _: &Attachment) -> bool {
        true
    }

    async fn examine(&self, _: Vec<ToolSpec>) -> Vec<Finding> {
        let finding = match Connection::start(&self.launch).await {
            Ok(_) => Finding::Fine(format!("`{}` starts, and speaks ACP", self.name)),
            Err(cause) => Finding::Fault(format!("`{}`: {cause}. Check agent.command", self.name)),
        };
        vec![finding]
    }
}
