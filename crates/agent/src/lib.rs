//! The built-in agents, and the tools of the one that asks a model. Not stable API.

#[cfg(feature = "acp")]
mod acp;
mod context;
mod echo;
mod model;
mod provider;
mod tools;

#[cfg(feature = "acp")]
pub use acp::Acp;
pub use echo::Echo;
pub use model::{MediaKind, Model, ModelSettings, OpenAiApi};
pub use provider::Provider;
pub use tools::{Builtin, Toolbox, Workspace};
#[cfg(feature = "mcp")]
pub use tools::{McpAsk, McpServer, McpTransport};
