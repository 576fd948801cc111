//! Which profile, lane and rights a source has.

mod access;
mod arrival;
mod keys;
mod moves;
mod routing;

pub(crate) use self::access::Grant;
pub(crate) use self::keys::is_top_level;
pub(crate) use self::moves::Moves;
