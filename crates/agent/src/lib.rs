//! The built-in agents: one that repeats a message, one that asks a model and runs its tools, and
//! one that drives an external program. Not stable API.
//!
//! The types that configure them are re-exported from `lanegate-model` and `lanegate-tools`.

#[cfg(feature = "acp")]
mod acp;
mod echo;
mod model;

#[cfg(feature = "acp")]
pub use acp::Acp;
pub use echo::Echo;
pub use lanegate_model::{MediaKind, OpenAiApi, Provider};
pub use lanegate_tools::{Builtin, Toolbox, Workspace};
#[cfg(feature = "mcp")]
pub use lanegate_tools::{McpAsk, McpServer, McpTransport};
pub use model::{BackendSettings, Model, ModelSettings};
