//! Seeded mutations of sample inputs. `LANEGATE_FUZZ_CASES` makes a longer run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const MAX_CHARS: usize = 12_000;
/// Characters that change their length with their case, their encoding or their neighbours, and
/// those that are special to parsers.
const ODD: &str =
    "\0\r\n\t \u{a0}\u{feff}\u{200d}\u{301}\u{2028}İßẞ😀👩\\\"'`$(){}[]<>&|;*_~#@!/:=,.-+?^%019";

/// Samples for whatever renders a reply.
pub const MARKDOWN: &[&str] = &[
    "# Title\n\n**bold _and_ ~~struck~~** `code` [a *link*](https://x.org/?a=1&b=2 \"t\") \
     <https://y.org> ![i](p.png)",
    "1. one\n   - two\n     > quoted\n     > ```py\n     > x = a < b && c\n     > ```\n\n\
     ---\n- [ ] task",
    "| a | b |\n|---|:-:|\n| `c` | <b>d</b> &amp; |\n\n\
     [r]: !here\n[ref][r] <!channel> <@U1> @everyone\\*",
    "````rust\nfn main() { ``` }\n````\n\n    indented\n\n~~~\nopen 👩‍👩‍👧 é",
];

/// Gives `check` each sample, and then mutations of them. If it panics, the input is shown.
pub fn fuzz(samples: &[&str], mut check: impl FnMut(&str)) {
    let mut try_input = |input: &str| {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(input)));
        assert!(outcome.is_ok(), "the input was {input:?}");
    };
    for sample in samples {
        try_input(sample);
    }
    for seed in 0..crate::setting("LANEGATE_FUZZ_CASES", 1000) {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut input = samples.choose(&mut rng).unwrap().to_string();
        for _ in 0..rng.random_range(1..6) {
            input = mutated(&input, samples, &mut rng);
        }
        try_input(&input);
    }
}

fn mutated(text: &str, samples: &[&str], rng: &mut StdRng) -> String {
    // Most edits of JSON as text would only break it, and never reach what reads the values.
    if let Ok(mut json) = serde_json::from_str(text)
        && rng.random_bool(0.85)
    {
        mutate_json(&mut json, samples, rng);
        return json.to_string();
    }
    edited(text, samples, rng)
}

/// Changes one value, or replaces it with a part of another sample or with an extreme value.
fn mutate_json(json: &mut Value, samples: &[&str], rng: &mut StdRng) {
    let mut other = serde_json::from_str(samples.choose(rng).unwrap()).unwrap_or_default();
    let borrowed = any_node(&mut other, rng).take();
    let node = any_node(json, rng);
    let extremes = [
        json!(null),
        json!(true),
        json!(-1),
        json!(1e308),
        json!(u64::MAX),
        json!(""),
        json!([]),
        json!({}),
    ];
    *node = match (node.take(), borrowed, rng.random_range(0..4)) {
        (Value::String(inner), _, 0 | 1) => edited(&inner, samples, rng).into(),
        (Value::Object(fields), Value::Object(more), _) => fields.into_iter().chain(more).collect(),
        (_, borrowed, 0 | 2) => borrowed,
        (old, _, 1) => json!([old]),
        _ => extremes.choose(rng).unwrap().clone(),
    };
}

fn any_node<'a>(node: &'a mut Value, rng: &mut StdRng) -> &'a mut Value {
    let is_leaf = node.as_array().is_none_or(Vec::is_empty)
        && node.as_object().is_none_or(|fields| fields.is_empty());
    if is_leaf || rng.random_bool(0.15) {
        return node;
    }
    let child = match node {
        Value::Array(items) => items.iter_mut().choose(rng),
        other => other.as_object_mut().unwrap().values_mut().choose(rng),
    };
    any_node(child.unwrap(), rng)
}

/// Deletes, repeats, replaces or adds to a short run of characters.
fn edited(text: &str, samples: &[&str], rng: &mut StdRng) -> String {
    let span = |length: usize, rng: &mut StdRng| {
        let start = rng.random_range(0..=length);
        start..rng.random_range(start..=length.min(start + 12))
    };
    let mut chars: Vec<_> = text.chars().collect();
    let other: Vec<_> = samples.choose(rng).unwrap().chars().collect();
    let place = span(chars.len(), rng);
    let replacement = match rng.random_range(0..5) {
        0 => Vec::new(),
        1 => chars[place.clone()].repeat(*[2, 3, 70, 1500].choose(rng).unwrap()),
        2 => other[span(other.len(), rng)].to_vec(),
        3 => {
            let mut prefixed = vec![ODD.chars().choose(rng).unwrap()];
            prefixed.extend(&chars[place.clone()]);
            prefixed
        }
        _ => ODD.chars().sample(rng, 2),
    };
    chars.splice(place, replacement);
    chars.into_iter().take(MAX_CHARS).collect()
}
