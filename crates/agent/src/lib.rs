//! The built-in agents. Not stable API.

mod echo;
mod failure;
mod media;
mod model;
mod provider;
mod stream;

pub use echo::Echo;
pub use media::MediaKind;
pub use model::{Model, ModelSettings};
pub use provider::Provider;
