//! The stages that a message passes through between the inbox and the agent, as tower layers.
//!
//! Start at [`stack()`], which lists them in order. Each stage is a module of `layers`, and `turn`
//! runs the agent. Not stable API, except for what `lanegate` re-exports.

mod answers;
mod approvers;
mod arrival;
mod background;
mod budgets;
mod commands;
mod draft;
mod handoff;
mod invocation;
mod journal;
mod late_finalize;
mod layers;
mod ledger;
mod lifecycle;
mod model_input;
mod operator;
mod outside;
mod pairing;
pub mod parked;
mod pauses;
mod press;
mod progress;
mod prompts;
mod request;
mod response;
mod runs;
mod services;
mod silence;
mod stack;
mod stage;
#[cfg(test)]
mod testing;
mod turn;
mod turn_log;

pub use arrival::{arrival, arrivals, would_answer};
pub use commands::{command_names, may_use_command, menu};
pub use invocation::{BUILTIN_COMMANDS, own_commands};
pub use lanegate_lanes::LaneView;
pub use lanegate_outbox::{Outbox, Outgoing, Post};
pub use lanegate_settings::{
    ADMIN_ROLE, AccessRules, AllowBots, ApprovalMode, Approvers, Busy, HandoffSettings, IdSet,
    MediaSettings, Moves, Notice, Notices, Policy, Profile, ReminderLimits, RoleRule, RouteRule,
    Router, Settings, UnknownDm,
};
pub use late_finalize::{finalize_abandoned, finalize_late};
pub use layers::slot::{Slot, SlotService};
pub use layers::trace::OUTCOMES_LOG;
pub use ledger::Ledger;
pub use lifecycle::{expiries, finalize_for_shutdown, session_for};
pub use operator::{Decided, WaitingApproval};
pub use outside::{Posted, Recipient, post_from_outside};
pub use request::{Admitted, Entering, Request};
pub use response::{Fault, Response};
pub use runs::arrival_of_run;
pub use services::Services;
pub use stack::{Slots, Stack, stack};
pub use turn::{Fate, canary};
