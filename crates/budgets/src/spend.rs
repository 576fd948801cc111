//! What a model call counts as, before it is made and afterwards.

use std::time::Duration;

use lanegate_core::host::CallSize;
use lanegate_core::{ApiReply, Usage};

use crate::{Measure, Prices};

/// This holds for English. Other languages and code can take twice as many tokens.
const BYTES_PER_TOKEN: u64 = 4;
const LONG_ANSWER_TOKENS: u64 = 16_000;
const TOKENS_PER_SECOND: u64 = 50;
/// More than any one call uses. It keeps a provider's absurd figure from overflowing a sum.
const MAX_TOKENS: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Spend {
    pub tokens: i64,
    /// In billionths. `None` if the model has no price.
    pub cost: Option<i64>,
}

impl Spend {
    /// The most that a call is likely to use.
    pub fn at_most(prices: &Prices, model: &str, size: CallSize) -> Self {
        let output = size.max_output_tokens.map_or(LONG_ANSWER_TOKENS, u64::from);
        Self::of_usage(
            prices,
            model,
            Usage::new(2 * tokens_in(size.request_bytes), output),
        )
    }

    /// A guess for a call that was cut after `elapsed`. Without it, a person could stop each turn
    /// just before its end, and never use up a budget.
    pub fn of_cut_call(prices: &Prices, model: &str, size: CallSize, elapsed: Duration) -> Self {
        let longest = size.max_output_tokens.map_or(LONG_ANSWER_TOKENS, u64::from);
        let output = longest.min(elapsed.as_secs() * TOKENS_PER_SECOND);
        Self::of_usage(
            prices,
            model,
            Usage::new(tokens_in(size.request_bytes), output),
        )
    }

    /// What a call has used. If its provider has counted no tokens, they are guessed from the sizes.
    pub fn of_reply(prices: &Prices, model: &str, size: CallSize, reply: &ApiReply) -> Self {
        if reply.usage != Usage::default() {
            return Self::of_counted(prices, model, reply);
        }
        let mut guessed = reply.clone();
        guessed.usage = Usage::new(tokens_in(size.request_bytes), tokens_in(reply.text.len()));
        Self::of_counted(prices, model, &guessed)
    }

    fn of_usage(prices: &Prices, model: &str, usage: Usage) -> Self {
        let mut reply = ApiReply::default();
        reply.usage = usage;
        Self::of_counted(prices, model, &reply)
    }

    fn of_counted(prices: &Prices, model: &str, reply: &ApiReply) -> Self {
        let usage = reply.usage;
        let tokens = usage.input_tokens().saturating_add(usage.output_tokens());
        Self {
            tokens: tokens.min(MAX_TOKENS) as i64,
            cost: prices.cost(model, reply),
        }
    }

    pub(crate) fn amount(self, measure: Measure) -> i64 {
        match measure {
            Measure::Messages => 0,
            Measure::Tokens => self.tokens,
            Measure::Cost => self.cost.unwrap_or(0),
        }
    }
}

fn tokens_in(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}
