//! Limits on messages, tokens and cost. Not stable API.
//!
//! A [`Budget`] is one limit from the config. A [`Purse`] has the budgets that apply to one
//! message, and counts against them in the store, so that all turns and nodes share each one.

mod budget;
mod period;
mod prices;
mod purse;
mod spend;

pub use budget::{Budget, Measure, Per, Spender};
pub use period::{Period, reset_time};
pub use prices::{Price, Prices, from_billionths, to_billionths};
pub use purse::Purse;
pub use spend::Spend;
