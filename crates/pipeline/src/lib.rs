//! The way of a message, as tower layers. Start at [`stack`]. Not stable API, except what `lanegate` re-exports.

mod answers;
mod arrival;
mod commands;
mod directory;
mod draft;
mod invocation;
mod lanes;
mod layers;
mod ledger;
mod lifecycle;
mod masking;
mod minutes;
mod notice;
mod outgoing;
mod outside;
mod parts;
mod pauses;
mod post;
mod press;
mod prompt;
mod prompts;
mod request;
mod response;
mod services;
mod settings;
mod silence;
mod stack;
mod stage;
#[cfg(test)]
mod testing;
mod turn;
mod webhooks;

pub use arrival::{arrival, arrivals, would_answer};
pub use commands::{may_use_command, menu};
pub use directory::{AccessRules, Moves, Router};
pub use invocation::BUILTIN_COMMANDS;
pub use lanes::LaneView;
pub use layers::slot::{Slot, SlotService};
pub use layers::trace::OUTCOMES_LOG;
pub use ledger::Ledger;
pub use lifecycle::{expiries, finalize_for_shutdown, session_for};
pub use notice::{Notice, Notices};
pub use outgoing::{Outbox, Outgoing};
pub use outside::{Posted, Recipient, post_from_outside};
pub use post::Post;
pub use request::{Admitted, Entering, Request};
pub use response::{Fault, Response};
pub use services::Services;
pub use settings::{
    AllowBots, ApprovalMode, Busy, IdSet, MediaSettings, Policy, Profile, RouteRule, Settings,
    UnknownDm,
};
pub use stack::{Slots, Stack, stack};
pub use turn::{Fate, canary};
