//! Recognizes a full context window, and the numbers that its error gives.

use super::Report;

const PHRASES: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "maximum number of tokens allowed",
    "reduce the length of the messages",
    "exceeded model token limit",
    "prompt token count of",
];
const BEFORE_LIMIT: &[&str] = &[
    "context length is ",
    "context length is only ",
    "context length of only ",
    "context length of ",
    "context size (",
    "prompt length is ",
    "model length of ",
    "tokens allowed (",
    "tokens allowed ",
    "for model with ",
    "token limit: ",
    "limit of ",
    "limit ",
    "> ",
];
const BEFORE_USED: &[&str] = &[
    "too long: ",
    "resulted in ",
    "requested about ",
    "requested ",
    "request has ",
    "request contains ",
    "prompt contains ",
    "token count (",
    "token count of ",
];

/// The size of the window and of the request, in tokens, where the error gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    pub(crate) limit: Option<u64>,
    pub(crate) used: Option<u64>,
}

impl Overflow {
    pub(super) fn of(status: Option<u16>, report: &Report) -> Option<Self> {
        // One request that is larger than a whole minute's allowance can never pass, however long
        // it waits.
        let exceeds_allowance = report.has("request too large") && report.has("tokens per min");
        if !exceeds_allowance && (status == Some(429) || !report.has_any(PHRASES)) {
            return None;
        }
        // llama.cpp gives its numbers as fields.
        let limit = report.error["n_ctx"]
            .as_u64()
            .or_else(|| report.number_after(BEFORE_LIMIT));
        let used = report.error["n_prompt_tokens"]
            .as_u64()
            .or_else(|| report.number_after(BEFORE_USED));
        Some(Self {
            limit: limit.filter(|limit| *limit > 0),
            used,
        })
    }
}
