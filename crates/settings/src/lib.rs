//! The checked config, and what follows from it for a message: its profile, its session key, who is
//! let in, and the wording of notices. Not stable API.

mod access;
mod masking;
mod moves;
mod notice;
mod roles;
mod routing;
mod settings;

pub use access::{AccessRules, Grant};
pub use moves::Moves;
pub use notice::{Notice, Notices};
pub use roles::{ADMIN_ROLE, CommandRight, RoleRule};
pub use routing::{Router, is_top_level};
pub use settings::{
    AllowBots, ApprovalMode, Approvers, Busy, HandoffSettings, IdSet, MediaSettings, Policy,
    Profile, ReminderLimits, RouteRule, Settings, UnknownDm,
};
