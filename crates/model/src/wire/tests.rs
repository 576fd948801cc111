//! No answer, whatever its shape, makes a reader panic.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Partial;
use crate::Api;

/// JSON made of the providers' own words, in any shape.
fn scrambled(rng: &mut StdRng, depth: u32) -> Value {
    const WORDS: &str = "choices delta message content tool_calls function arguments name id \
        index type text reasoning_details candidates parts functionCall args output item response \
        usage input content_block tool_use function_call content_block_start content_block_delta \
        message_delta response.completed done";
    let word = |rng: &mut StdRng| {
        let words: Vec<_> = WORDS.split(' ').collect();
        words.choose(rng).unwrap().to_string()
    };
    match rng.random_range(if depth == 0 { 0..3 } else { 0..10 }) {
        0 => Value::Null,
        1 => json!(u64::MAX >> rng.random_range(0..64)),
        2 => word(rng).into(),
        3 | 4 => json!([scrambled(rng, depth - 1)]),
        _ => (0..6)
            .map(|_| (word(rng), scrambled(rng, depth - 1)))
            .collect(),
    }
}

#[test]
fn json_of_any_shape_is_read_or_refused() {
    let mut rng = StdRng::seed_from_u64(7);
    let mut refused = 0;
    for _ in 0..150 {
        let events = [scrambled(&mut rng, 5), scrambled(&mut rng, 5)];
        for api in [
            Api::Responses,
            Api::ChatCompletions,
            Api::Anthropic,
            Api::Gemini,
            Api::Ollama,
        ] {
            let mut partial = Partial::default();
            for event in &events {
                api.wire().fold(&mut partial, event.clone());
                refused += usize::from(api.wire().read(event.clone()).is_err());
            }
            refused += usize::from(api.wire().read(api.wire().assemble(partial)).is_err());
        }
    }
    assert!(refused > 0);
}
