//! Counts an MCP server's announcements that its tools have changed.
//!
//! rmcp hands a notification to a task of its own, which may run after a result that came later.
//! Counting on the transport keeps their order, so the request that follows the result has the new
//! tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rmcp::model::{JsonRpcMessage, ServerNotification};
use rmcp::service::{RoleClient, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;

/// A transport that counts the announcements that pass through it.
pub(crate) struct Watched<T> {
    transport: T,
    changes: Arc<AtomicU64>,
}

impl<T> Watched<T> {
    pub(crate) fn new(transport: T, changes: &Arc<AtomicU64>) -> Self {
        Self {
            transport,
            changes: changes.clone(),
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(message) = &message
            && matches!(
                message.notification,
                ServerNotification::ToolListChangedNotification(_)
            )
        {
            self.changes.fetch_add(1, Ordering::Relaxed);
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
