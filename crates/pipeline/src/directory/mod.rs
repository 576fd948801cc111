//! Which profile, lane and rights a source has.

mod access;
mod moves;
mod routing;

pub use self::access::AccessRules;
pub(crate) use self::access::Grant;
pub use self::moves::Moves;
pub use self::routing::Router;
pub(crate) use self::routing::is_top_level;
