//! Seeded mutations of sample inputs. `LANEGATE_FUZZ_CASES` makes a longer run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

const MAX_CHARS: usize = 12_000;
/// Characters that change their length with their case, their encoding or their neighbours, and those that parsers heed.
const ODD: &str =
    "\0\r\n\t \u{a0}\u{feff}\u{200d}\u{301}\u{2028}İßẞ😀👩\\\"'`$(){}[]<>&|;*_~#@!/:=,.-+?^%019";

/// Samples for whatever renders a reply.
pub const MARKDOWN: &[&str] = &[
    "# Title\n\n**bold _and_ ~~struck~~** `code` [a *link*](https://x.org/?a=1&b=2 \"t\") <https://y.org> ![i](p.png)",
    "1. one\n   - two\n     > quoted\n     > ```py\n     > x = a < b && c\n     > ```\n\n---\n- [ ] task",
    "| a | b |\n|---|:-:|\n| `c` | <b>d</b> &amp; |\n\n[r]: !here\n[ref][r] <!channel> <@U1> @everyone\\*",
    "````rust\nfn main() { ``` }\n````\n\n    indented\n\n~~~\nopen 👩‍👩‍👧 é",
];

/// Gives `check` each sample, and then mutations of them. If it panics, the input is shown.
pub fn fuzz(samples: &[&str], mut check: impl FnMut(&str)) {
    let mutations = (0..crate::setting("LANEGATE_FUZZ_CASES", 1000)).map(|seed| {
        let mut dice = StdRng::seed_from_u64(seed);
        let sample = samples.choose(&mut dice).unwrap().to_string();
        (0..dice.random_range(1..6)).fold(sample, |text, _| mutated(&text, samples, &mut dice))
    });
    for input in samples.iter().map(ToString::to_string).chain(mutations) {
        assert!(
            catch_unwind(AssertUnwindSafe(|| check(&input))).is_ok(),
            "the input was {input:?}"
        );
    }
}

fn mutated(text: &str, samples: &[&str], dice: &mut StdRng) -> String {
    // Most edits of its text would only break the JSON, and never reach what reads the values.
    if let Some(mut json) = serde_json::from_str(text)
        .ok()
        .filter(|_| dice.random_bool(0.85))
    {
        let mut donor = serde_json::from_str(samples.choose(dice).unwrap()).unwrap_or_default();
        let (graft, node) = (any_node(&mut donor, dice).take(), any_node(&mut json, dice));
        let odd = [
            json!(null),
            json!(true),
            json!(-1),
            json!(1e308),
            json!(u64::MAX),
            json!(""),
            json!([]),
            json!({}),
        ];
        *node = match (node.take(), graft, dice.random_range(0..4)) {
            (Value::String(inner), _, 0 | 1) => edited(&inner, samples, dice).into(),
            (Value::Object(fields), Value::Object(more), _) => {
                fields.into_iter().chain(more).collect()
            }
            (_, graft, 0 | 2) => graft,
            (old, _, 1) => json!([old]),
            _ => odd.choose(dice).unwrap().clone(),
        };
        return json.to_string();
    }
    edited(text, samples, dice)
}

fn any_node<'a>(node: &'a mut Value, dice: &mut StdRng) -> &'a mut Value {
    let is_leaf = node.as_array().is_none_or(Vec::is_empty)
        && node.as_object().is_none_or(|it| it.is_empty());
    if is_leaf || dice.random_bool(0.15) {
        return node;
    }
    let child = match node {
        Value::Array(items) => items.iter_mut().choose(dice),
        other => other.as_object_mut().unwrap().values_mut().choose(dice),
    };
    any_node(child.unwrap(), dice)
}

fn edited(text: &str, samples: &[&str], dice: &mut StdRng) -> String {
    let span = |length: usize, dice: &mut StdRng| {
        let start = dice.random_range(0..=length);
        start..dice.random_range(start..=length.min(start + 12))
    };
    let (mut chars, donor) = (
        Vec::from_iter(text.chars()),
        Vec::from_iter(samples.choose(dice).unwrap().chars()),
    );
    let place = span(chars.len(), dice);
    let replacement = match dice.random_range(0..5) {
        0 => Vec::new(),
        1 => chars[place.clone()].repeat(*[2, 3, 70, 1500].choose(dice).unwrap()),
        2 => donor[span(donor.len(), dice)].to_vec(),
        3 => ODD
            .chars()
            .choose(dice)
            .into_iter()
            .chain(chars[place.clone()].to_vec())
            .collect(),
        _ => ODD.chars().choose_multiple(dice, 2),
    };
    chars.splice(place, replacement);
    chars.into_iter().take(MAX_CHARS).collect()
}
