//! Tells the causes of failure apart. A status alone does not: a 404 may be a model that takes no
//! tools, a 429 may be an empty account, and a 400 may be anything. So the provider's codes and
//! words come first.

use lanegate_core::AgentErrorKind;

use super::{Overflow, Report};

/// Why a request to a model failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    BadKey,
    NoCredit,
    NoSuchModel,
    /// The model takes no tools at all.
    NoTools,
    /// One tool's schema is refused.
    BadSchema,
    /// The model takes no files of this kind, or not this file.
    NoFiles,
    /// The request does not fit in the context window.
    Overflow(Overflow),
    /// The request has too many bytes.
    TooLarge,
    /// A content filter has refused the prompt.
    Blocked,
    RateLimit,
    Outage,
    Timeout,
    /// The model wrote a tool call that its own provider could not read.
    Garbled,
    /// The provider refuses the request for some other reason.
    Rejected,
    /// The answer is malformed, empty or too large.
    Unusable,
    /// The gateway's budgets do not allow the request, so it was not sent.
    NotAllowed(AgentErrorKind),
}

/// "Billing" and "quota" are not here, because Groq and Gemini use both words for a plain rate
/// limit.
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "insufficient credit",
    "insufficient balance",
    "insufficient funds",
    "credit balance",
    "credits are depleted",
    "billing_error",
    "billing_hard_limit",
    "payment_required",
    "api usage limits",
    "key limit exceeded",
];
const RATE_LIMIT: &[&str] = &["rate_limit", "rate limit", "resource_exhausted"];
const BAD_KEY: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "api key not valid",
    "incorrect api key",
    "authentication",
];
const BLOCKED: &[&str] = &[
    "content_policy",
    "content_filter",
    "content filtering policy",
    "invalid_prompt",
    "bio_policy",
    "requires moderation",
    "content exists risk",
    "data_inspection_failed",
];
const GARBLED: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "error parsing tool call",
];
const BAD_SCHEMA: &[&str] = &[
    "invalid schema",
    "invalid json schema",
    "invalid_function_parameters",
    "input_schema",
    "function_declarations",
    "function.parameters",
    "schema conversion failed",
];
const NO_TOOLS: &[&str] = &[
    "support tool",
    "support function call",
    "tools are not supported",
    "tools is not supported",
    "'tools' is not supported",
    "`tools` is not supported",
    "tool use is not supported",
    "tool calling is not supported",
    "`tool calling` is not supported",
    "function calling is not",
    "unsupported param: tools",
    "requires --jinja",
    "enable-auto-tool-choice",
];
const NO_FILES: &[&str] = &[
    "image input",
    "audio input",
    "support image",
    "support vision",
    "support file",
    "multimodal",
    "image_url",
    "invalid_image",
    "image_too_large",
    "process image",
    "image exceeds",
    "unsupported image",
];
const NO_SUCH_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "model not exist",
    "model_decommissioned",
    "not a valid model",
    "invalid model",
    "unknown model",
];

impl Cause {
    pub(super) fn of(status: Option<u16>, report: &Report) -> Self {
        if status == Some(402) || report.has_any(NO_CREDIT) {
            return Self::NoCredit;
        }
        if let Some(overflow) = Overflow::of(status, report) {
            return Self::Overflow(overflow);
        }
        match status {
            Some(401) => return Self::BadKey,
            Some(413) => return Self::TooLarge,
            Some(429) => return Self::RateLimit,
            // These come from a proxy in front of the model, so their text says nothing about the
            // request.
            Some(502..=504) => return Self::Outage,
            Some(400 | 404) if report.asks_for_responses() => return Self::Rejected,
            _ => {}
        }
        let by_words = [
            (RATE_LIMIT, Self::RateLimit),
            (BLOCKED, Self::Blocked),
            (GARBLED, Self::Garbled),
            (BAD_SCHEMA, Self::BadSchema),
            (NO_TOOLS, Self::NoTools),
            (NO_FILES, Self::NoFiles),
            (NO_SUCH_MODEL, Self::NoSuchModel),
            (BAD_KEY, Self::BadKey),
        ];
        for (phrases, cause) in by_words {
            if report.has_any(phrases) {
                return cause;
            }
        }
        match status {
            Some(400 | 422)
                if report.has("tool")
                    && report.has_any(&["not support", "unsupported"])
                    && !report.has("reasoning") =>
            {
                Self::NoTools
            }
            // A blocked country, or a proxy's own page.
            Some(403) if report.has_any(&["country", "region", "<html"]) => Self::Rejected,
            Some(403) => Self::BadKey,
            // OpenRouter has the model, but no endpoint that the account's settings allow.
            Some(404) if report.has("data policy") => Self::Rejected,
            Some(404) => Self::NoSuchModel,
            None if report.has("invalid_request") => Self::Rejected,
            Some(408 | 409 | 498 | 500..) | None => Self::Outage,
            Some(_) => Self::Rejected,
        }
    }
}
