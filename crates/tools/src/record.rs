//! The record of one tool call, for `lanegate why` and the `post_tool_call` hook.

use std::time::{Duration, Instant};

use lanegate_core::host::{EndStep, TurnHost};
use lanegate_core::{Detail, ToolCall, ToolResult, ToolSpec, ToolStatus, TurnHook};
use lanegate_util::excerpt;
use serde_json::json;

/// The limit for any tool's result. The built-in tools stay well below it.
const MAX_RESULT_CHARS: usize = 120_000;

/// Reports the end of a call when it is dropped, so that a call that `/stop` cancels is reported
/// too.
pub struct Record<'a> {
    host: &'a dyn TurnHost,
    pub result: ToolResult,
    began: Option<Instant>,
    end_step: Option<EndStep>,
}

impl<'a> Record<'a> {
    /// The call counts as cancelled until [`Record::end`] says otherwise.
    pub fn new(host: &'a dyn TurnHost, call: ToolCall) -> Self {
        let stage = format!("tool {}", excerpt(&call.name, ToolSpec::MAX_NAME));
        let subject = call.arg("command").or(call.arg("path")).unwrap_or_default();
        let end_step = host.step(&stage, subject);

        let mut result = ToolResult::default();
        result.call = call;
        let mut record = Self {
            host,
            result,
            began: None,
            end_step: Some(end_step),
        };
        record.set_error(ToolStatus::Cancelled, "The turn has ended.".to_owned());
        record
    }

    /// Starts the clock, which leaves out the wait for an approval.
    pub fn start(&mut self) {
        self.began = Some(Instant::now());
    }

    /// Reports the call's outcome, and returns its result.
    pub fn end(mut self, outcome: Result<String, (ToolStatus, String)>) -> ToolResult {
        match outcome {
            Ok(text) => {
                self.result.status = ToolStatus::Ok;
                self.result.result = truncated(text);
                self.result.error = None;
            }
            Err((status, error)) => self.set_error(status, truncated(error)),
        }
        self.result.duration = self.elapsed();
        self.result.clone()
    }

    fn set_error(&mut self, status: ToolStatus, error: String) {
        self.result.status = status;
        self.result.result = json!({ "error": error }).to_string();
        self.result.error = Some(error);
    }

    fn elapsed(&self) -> Duration {
        self.began.map(|began| began.elapsed()).unwrap_or_default()
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let mut result = std::mem::take(&mut self.result);
        result.duration = self.elapsed();
        if let Some(end_step) = self.end_step.take() {
            let cause = match &result.error {
                Some(error) if result.status == ToolStatus::Error => error,
                _ => "",
            };
            end_step(&result.status.to_string(), cause);
        }
        self.host
            .observe(TurnHook::PostToolCall, Detail::ToolResult(result));
    }
}

fn truncated(text: String) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(MAX_RESULT_CHARS).collect();
    match chars.count() {
        0 => text,
        rest => format!("{start}\n[{rest} more characters left out]"),
    }
}
