//! The built-in agents: one that repeats a message, and one that asks a model and runs its tools.
//! Not stable API.
//!
//! The types that configure them are re-exported from `lanegate-model` and `lanegate-tools`.

mod echo;
mod model;

pub use echo::Echo;
pub use lanegate_model::{MediaKind, OpenAiApi, Provider};
pub use lanegate_tools::{Builtin, Toolbox, Workspace};
#[cfg(feature = "mcp")]
pub use lanegate_tools::{McpAsk, McpServer, McpTransport};
pub use model::{BackendSettings, Model, ModelSettings};
