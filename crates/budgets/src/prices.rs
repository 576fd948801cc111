//! What models cost.

use std::collections::HashMap;

use lanegate_core::ApiReply;

const BILLION: f64 = 1e9;
const MILLION: f64 = 1e6;

/// One model's prices, for a million tokens and for one request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub request: f64,
}

impl Price {
    /// For a model whose provider reports each cost afterwards. A guess in advance must not be too
    /// low, so this is as much as the dearest common models.
    pub const HIGH: Self = Self {
        input: 15.0,
        output: 75.0,
        cache_read: 15.0,
        cache_write: 15.0,
        request: 0.0,
    };

    /// The cost of a call, in billionths.
    pub(crate) fn of(&self, reply: &ApiReply) -> i64 {
        let cached = reply
            .cache_read_tokens
            .saturating_add(reply.cache_write_tokens);
        let fresh = reply.usage.input_tokens().saturating_sub(cached);
        let for_tokens = fresh as f64 * self.input
            + reply.cache_read_tokens as f64 * self.cache_read
            + reply.cache_write_tokens as f64 * self.cache_write
            + reply.usage.output_tokens() as f64 * self.output;
        to_billionths(for_tokens / MILLION + self.request)
    }
}

/// The config's prices, by the model's name in any letter case.
#[derive(Clone, Debug, Default)]
pub struct Prices(HashMap<String, Price>);

impl Prices {
    pub fn insert(&mut self, model: &str, price: Price) {
        self.0.insert(model.trim().to_lowercase(), price);
    }

    pub fn get(&self, model: &str) -> Option<&Price> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&model.to_lowercase())
    }

    /// The cost of a call in billionths, if it is known. What the provider says comes first.
    pub fn cost(&self, model: &str, reply: &ApiReply) -> Option<i64> {
        match reply.cost {
            Some(cost) if cost >= 0.0 => Some(to_billionths(cost)),
            _ => Some(self.get(model)?.of(reply)),
        }
    }
}

/// The store adds up costs as whole numbers, which have no rounding errors.
pub fn to_billionths(amount: f64) -> i64 {
    // A provider's absurd figure must not overflow a sum.
    (amount.min(MILLION * 100.0) * BILLION).round() as i64
}

/// Writes a cost with at least two decimals, and at most six.
pub fn from_billionths(cost: i64) -> String {
    let mut text = format!("{:.6}", cost as f64 / BILLION);
    for _ in 0..4 {
        if text.ends_with('0') {
            text.pop();
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use lanegate_core::Usage;

    use super::*;

    #[test]
    fn cached_tokens_have_their_own_prices_and_the_providers_figure_wins() {
        let mut prices = Prices::default();
        let price = Price {
            input: 3.0,
            output: 15.0,
            cache_read: 0.3,
            cache_write: 3.75,
            request: 0.01,
        };
        prices.insert("Big-Model", price);
        let mut reply = ApiReply::default();
        reply.usage = Usage::new(10_000, 1000);
        reply.cache_read_tokens = 6000;
        reply.cache_write_tokens = 2000;

        let cost = |model, reply: &ApiReply| prices.cost(model, reply).map(from_billionths);
        assert_eq!(cost("big-model", &reply).unwrap(), "0.0403");
        assert_eq!(cost("other", &reply), None);
        reply.cost = Some(1.5);
        assert_eq!(cost("big-model", &reply).unwrap(), "1.50");
        assert_eq!(cost("other", &reply).unwrap(), "1.50");
    }
}
