//! One module for each stage. [`stack`](crate::stack) gives their order.

pub(crate) mod admission;
pub(crate) mod agent;
pub(crate) mod alerts;
pub(crate) mod auth;
pub(crate) mod budgets;
pub(crate) mod changes;
pub(crate) mod collect;
pub(crate) mod control;
pub(crate) mod finish;
pub(crate) mod handoff;
pub(crate) mod lane;
mod loop_guard;
pub(crate) mod media;
pub(crate) mod pre_dispatch;
pub(crate) mod replay;
pub(crate) mod slot;
#[cfg(test)]
mod tests;
pub(crate) mod ticket;
pub(crate) mod trace;
