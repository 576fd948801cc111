//! The way of a message, as tower layers. Start at [`stack`]. Not stable API, except what `lanegate` re-exports.

mod commands;
mod compact;
mod directory;
mod draft;
mod lanes;
mod layers;
mod ledger;
mod lifecycle;
mod masking;
mod notice;
mod outgoing;
mod parts;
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

pub use commands::{BUILTIN_COMMANDS, menu};
pub use lanes::LaneView;
pub use layers::slot::{Slot, SlotService};
pub use layers::trace::OUTCOMES_LOG;
pub use ledger::Ledger;
pub use lifecycle::{expiries, finalize_for_shutdown};
pub use notice::{Notice, Notices};
pub use outgoing::{Outgoing, Posted, Recipient};
pub use request::{Admitted, Entering, Request};
pub use response::{Fault, Response};
pub use services::{Post, Services};
pub use settings::{
    AllowBots, ApprovalMode, Busy, IdSet, MediaSettings, Policy, Profile, RouteRule, Settings,
    UnknownDm,
};
pub use stack::{Slots, Stack, stack};
pub use turn::{Fate, canary};
