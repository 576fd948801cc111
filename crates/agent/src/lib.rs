//! The built-in agents. Not stable API.

mod echo;
mod failure;
mod model;
mod provider;

pub use echo::Echo;
pub use model::{Model, ModelSettings};
pub use provider::Provider;
