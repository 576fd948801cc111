//! Tells a request that has stalled from one whose model is slow.
//!
//! A local model is silent while it loads or reads a long prompt, and a reasoning model while it
//! thinks. So silence counts only at those points of a stream where the server is known to keep
//! talking. A wrong guess doubles the limit, so that a slow model gets through in the end.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::Api;
use crate::failure::Failure;
use crate::wire::{Completion, Request};

/// The first limit is `request_timeout` divided by this.
const TIMEOUT_DIVISOR: u32 = 5;
const MIN_LIMIT: Duration = Duration::from_secs(2);
/// The limit is at least this many times the longest silence of an answer that did arrive.
const MARGIN: u32 = 3;
/// How long a raised limit holds.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

/// How far a response has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Nothing,
    /// There have been events, but no words.
    Opened,
    Words,
}

/// What a model's answers have shown of its silences. All chats share it.
#[derive(Default)]
pub(crate) struct Habits(Mutex<Known>);

#[derive(Clone, Copy, Default)]
struct Known {
    has_streamed: bool,
    has_reasoned: bool,
    /// A limit above the first, and when it was set.
    raised: Option<(Duration, Instant)>,
}

/// Follows one attempt.
pub(crate) struct Watch {
    /// `None` for a request that is not streamed, which is silent until it ends.
    server: Option<Server>,
    limit: Duration,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
struct Server {
    api: Api,
    is_local: bool,
    /// Whether its model has streamed answers, and has never reasoned.
    is_steady: bool,
}

#[derive(Clone, Copy)]
struct Progress {
    phase: Phase,
    last_line: Instant,
    last_words: Instant,
    /// The longest silence at a point where silence counts.
    longest_silence: Duration,
}

impl Server {
    fn keeps_talking(self, phase: Phase) -> bool {
        match (self.api, phase) {
            // Ollama holds a tool call back until all of it is written.
            (Api::Ollama, _) => false,
            (_, Phase::Nothing | Phase::Opened) if self.is_local => false,
            // These two open a stream before the model thinks, and Anthropic sends pings.
            (Api::Anthropic, _) | (Api::Responses, Phase::Nothing) => true,
            (Api::ChatCompletions | Api::Gemini, Phase::Words) => true,
            _ => self.is_steady,
        }
    }
}

impl Habits {
    pub(crate) fn watch(&self, request: &Request) -> Watch {
        let known = *self.0.lock();
        let settings = request.settings;
        let now = Instant::now();
        let first_limit = (settings.request_timeout / TIMEOUT_DIVISOR).max(MIN_LIMIT);
        Watch {
            server: request.is_streamed.then(|| Server {
                api: request.quirks.api,
                is_local: settings.is_local(),
                is_steady: known.has_streamed && !known.has_reasoned,
            }),
            limit: first_limit.max(known.raised_limit()),
            progress: Mutex::new(Progress {
                phase: Phase::Nothing,
                last_line: now,
                last_words: now,
                longest_silence: Duration::ZERO,
            }),
        }
    }

    pub(crate) fn note_answer(&self, watch: &Watch, completion: &Completion) {
        let progress = *watch.progress.lock();
        let mut known = self.0.lock();
        known.has_streamed |= progress.phase == Phase::Words;
        known.has_reasoned |= completion.has_reasoning_field || completion.tokens.reasoning > 0;
        known.raise_limit(progress.longest_silence.saturating_mul(MARGIN));
    }

    pub(crate) fn note_stall(&self, watch: &Watch) {
        self.0.lock().raise_limit(watch.limit.saturating_mul(2));
    }
}

impl Known {
    fn raised_limit(&self) -> Duration {
        match self.raised {
            Some((limit, at)) if at.elapsed() < REMEMBERED_FOR => limit,
            _ => Duration::ZERO,
        }
    }

    fn raise_limit(&mut self, limit: Duration) {
        if limit > self.raised_limit() {
            self.raised = Some((limit, Instant::now()));
        }
    }
}

impl Watch {
    /// Notes a line of the stream, and the words in it.
    pub(crate) fn note_line(&self, words: &str) {
        let now = Instant::now();
        let mut progress = self.progress.lock();
        progress.longest_silence = progress.longest_silence.max(self.silence(&progress));
        progress.last_line = now;
        if !words.is_empty() {
            progress.phase = Phase::Words;
            progress.last_words = now;
        } else if progress.phase == Phase::Nothing {
            progress.phase = Phase::Opened;
        }
    }

    /// How long the attempt has gone without new words.
    pub(crate) fn time_lost(&self) -> Duration {
        self.progress.lock().last_words.elapsed()
    }

    /// Resolves when the attempt has stalled.
    pub(crate) async fn stalled(&self) -> Failure {
        loop {
            let silence = self.silence(&self.progress.lock());
            if silence >= self.limit {
                return Failure::stalled(self.limit);
            }
            sleep(self.limit - silence).await;
        }
    }

    /// The time since the last line, or zero at a point where silence does not count.
    fn silence(&self, progress: &Progress) -> Duration {
        match self.server {
            Some(server) if server.keeps_talking(progress.phase) => progress.last_line.elapsed(),
            _ => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_counts_only_where_a_slow_model_cannot_explain_it() {
        // Each case is an API, whether it is local and steady, and the verdict for each phase.
        let cases = [
            (Api::Anthropic, false, false, [true, true, true]),
            (Api::Responses, false, false, [true, false, false]),
            (Api::Responses, false, true, [true, true, true]),
            (Api::ChatCompletions, false, false, [false, false, true]),
            (Api::ChatCompletions, false, true, [true, true, true]),
            (Api::ChatCompletions, true, true, [false, false, true]),
            (Api::Gemini, false, false, [false, false, true]),
            (Api::Ollama, false, true, [false, false, false]),
        ];
        for (api, is_local, is_steady, expected) in cases {
            let server = Server {
                api,
                is_local,
                is_steady,
            };
            let phases = [Phase::Nothing, Phase::Opened, Phase::Words];
            let found = phases.map(|phase| server.keeps_talking(phase));
            assert_eq!(found, expected, "{api} {is_local} {is_steady}");
        }
    }
}
