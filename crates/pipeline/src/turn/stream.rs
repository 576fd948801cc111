//! Shows hooks the model's words while they arrive.

use std::time::Duration;

use lanegate_core::{ApiCall, Detail, Streamed, TurnHook};
use lanegate_hooks::Trace;
use tokio::time::Instant;

use super::Host;

/// Words are gathered for this long, so that a fast model cannot fill a plugin's queue of events.
const DELTA_INTERVAL: Duration = Duration::from_millis(100);

/// The turn's latest request, with the words that hooks have not been given yet.
#[derive(Default)]
pub(super) struct Stream {
    unreported: Streamed,
    reported_at: Option<Instant>,
}

impl Host {
    pub(super) fn stream_started(&self, call: &ApiCall) {
        let started = Streamed {
            iteration: call.number,
            provider: call.provider.clone(),
            is_shown: call.is_streamed,
            ..Streamed::default()
        };
        if call.is_streamed {
            self.notify(TurnHook::OnStreamStart, || {
                Detail::Streamed(started.clone())
            });
        }
        *self.stream.lock() = Stream {
            unreported: started,
            reported_at: None,
        };
    }

    pub(super) fn stream_grew(&self, words: &str) {
        if !self.has_listeners(TurnHook::OnStreamDelta) {
            return;
        }
        let mut stream = self.stream.lock();
        stream.unreported.text.push_str(words);
        if stream
            .reported_at
            .is_none_or(|at| at.elapsed() >= DELTA_INTERVAL)
        {
            self.report_delta(&mut stream);
        }
    }

    pub(super) fn stream_ended(&self, call: &ApiCall) {
        if !call.is_streamed {
            return;
        }
        let mut stream = self.stream.lock();
        self.report_delta(&mut stream);
        self.notify(TurnHook::OnStreamEnd, || {
            let settings = &self.services.settings;
            let failure = call.failure.as_ref();
            Detail::Streamed(Streamed {
                text: call
                    .reply
                    .as_ref()
                    .map(|reply| reply.text.clone())
                    .unwrap_or_default(),
                error: failure.map(|failure| settings.masked(&failure.message)),
                ..stream.unreported.clone()
            })
        });
    }

    /// Reports what the model has said before its tool calls.
    pub(super) fn report_interim(&self, words: &str) {
        self.notify(TurnHook::OnInterimMessage, || {
            Detail::Streamed(Streamed {
                text: words.to_owned(),
                ..self.stream.lock().unreported.clone()
            })
        });
    }

    fn report_delta(&self, stream: &mut Stream) {
        if stream.unreported.text.is_empty() {
            return;
        }
        let event = self
            .scene
            .event(Detail::Streamed(stream.unreported.clone()));
        stream.unreported.text.clear();
        stream.reported_at = Some(Instant::now());
        // These would crowd everything else out of `why`.
        let mut hook_context = self.job.hook_context.clone();
        hook_context.trace = Trace::unrecorded();
        let hooks = &self.services.hooks;
        hooks.observe_turn(&hook_context, TurnHook::OnStreamDelta, &event);
    }
}
