//! Gets a conversation answered without changing it. The client retries after a transient failure,
//! adapts to the server's quirks, and reports each attempt.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use lanegate_core::host::{CallSize, Meter, Reservation};
use lanegate_core::{ApiCall, ApiReply, Draft, Ending, ToolCall};
use parking_lot::Mutex;

use crate::conversation::Conversation;
use crate::failure::Failure;
use crate::http::Http;
use crate::quirks::Quirks;
use crate::reasoning::{LoneClose, ReasoningFilter};
use crate::stall::{Habits, Watch};
use crate::wire::{self, Completion, Request};
use crate::{Api, ClientSettings, response};

const RETRIES: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_millis(500);

/// Who is asking: where attempts are reported, and whether the answer is streamed.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub meter: &'a dyn Meter,
    pub wants_stream: bool,
    /// Where a stream's words are shown.
    pub draft: Option<&'a Draft>,
    /// How much time failed attempts and the waits between them may take. The time in which words
    /// arrive does not count.
    pub patience: Duration,
}

/// The model's answer to one request.
pub struct Answered {
    pub completion: Completion,
    /// The same answer, as hooks and tools see it.
    pub reply: ApiReply,
}

/// Sends conversations to one model, and remembers what its server has refused.
pub struct Client {
    settings: ClientSettings,
    public_url: String,
    http: Http,
    quirks: Mutex<Quirks>,
    habits: Habits,
    /// Whether the model's last answer began with reasoning that had only a closing tag.
    omits_opening_tag: AtomicBool,
}

impl Client {
    pub fn new(settings: ClientSettings) -> Self {
        Self {
            quirks: Mutex::new(Quirks::new(&settings)),
            habits: Habits::default(),
            public_url: settings.public_url(),
            http: Http::new(settings.connect_timeout),
            settings,
            omits_opening_tag: AtomicBool::new(false),
        }
    }

    /// The API that the next request will use.
    pub fn api(&self) -> Api {
        self.quirks.lock().api
    }

    /// Sends the conversation, with retries. `number` is the request's place in its turn.
    pub async fn request(
        &self,
        conversation: &Conversation,
        number: u32,
        asker: Asker<'_>,
    ) -> Result<Answered, Failure> {
        let mut call = self.describe(conversation, number, asker.meter);
        let known_quirks = self.quirks.lock().clone();
        let mut quirks = known_quirks.clone();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_DELAY)
            .with_jitter();
        let mut delays = backoff.with_max_times(RETRIES as usize).build();
        let mut patience = asker.patience;
        loop {
            let _reservation = self.reserve(conversation, &call, asker.meter).await?;
            let request = Request {
                settings: &self.settings,
                quirks: &quirks,
                conversation,
                is_streamed: asker.wants_stream && !quirks.refuses_streams,
            };
            let watch = self.habits.watch(&request);
            let result = self
                .metered_attempt(&request, &watch, &mut call, asker)
                .await;
            let failure = match result {
                Ok(answered) => {
                    // If that was needed, the fault lay in this turn's reasoning, and says nothing
                    // about the server.
                    if std::mem::take(&mut quirks.refuses_reasoning) {
                        quirks.refuses_earlier_reasoning = known_quirks.refuses_earlier_reasoning;
                    }
                    if quirks != known_quirks {
                        *self.quirks.lock() = quirks;
                    }
                    return Ok(answered);
                }
                Err(failure) => failure,
            };
            call.retry_count += 1;
            if quirks.adapt(&failure, &self.settings)
                || quirks.drop_reasoning(&failure, conversation)
            {
                tracing::info!(
                    "asking the model again in the form that its server wants: {failure}"
                );
                call.max_retries += 1;
                continue;
            }
            if !failure.is_transient() {
                return Err(failure);
            }
            let Some(delay) = delays.next() else {
                return Err(failure);
            };
            let wait = failure.wait.unwrap_or(delay);
            // The next attempt will probably take as long to fail as this one did.
            let lost = watch.time_lost();
            match patience.checked_sub(lost + wait) {
                Some(left) if left >= lost => patience = left,
                _ => return Err(failure),
            }
            tracing::warn!("asking the model again in {wait:.1?}: {failure}");
            tokio::time::sleep(wait).await;
        }
    }

    async fn reserve(
        &self,
        conversation: &Conversation,
        call: &ApiCall,
        meter: &dyn Meter,
    ) -> Result<Reservation, Failure> {
        if !meter.has_budgets() {
            return Ok(None);
        }
        let size = CallSize {
            request_bytes: conversation.size(),
            max_output_tokens: conversation.wishes.max_tokens.or(self.settings.max_tokens),
        };
        meter
            .reserve(call, size)
            .await
            .map_err(Failure::not_allowed)
    }

    /// Begins the record of a request that hooks and `lanegate usage` see.
    fn describe(&self, conversation: &Conversation, number: u32, meter: &dyn Meter) -> ApiCall {
        let settings = &self.settings;
        let mut call = ApiCall::default();
        call.id = format!("{:016x}", rand::random::<u64>());
        call.number = number;
        call.max_retries = RETRIES;
        call.provider = settings.provider.to_string();
        call.model = settings.model.clone();
        call.base_url = self.public_url.clone();
        if meter.wants_bodies() {
            call.body = wire::neutral_body(conversation, &settings.model, settings.max_tokens);
        }
        call
    }

    async fn metered_attempt(
        &self,
        request: &Request<'_>,
        watch: &Watch,
        call: &mut ApiCall,
        asker: Asker<'_>,
    ) -> Result<Answered, Failure> {
        call.started_at = SystemTime::now();
        call.duration = Duration::ZERO;
        call.failure = None;
        call.is_streamed = request.is_streamed;
        asker.meter.api_started(call);

        let began = Instant::now();
        let result = tokio::select! {
            biased;
            result = self.attempt(request, watch, asker) => result,
            failure = watch.stalled() => {
                self.habits.note_stall(watch);
                Err(failure)
            }
        };
        let result = result.map(|completion| Answered {
            reply: self.reply_of(&completion, &call.id),
            completion,
        });

        call.duration = began.elapsed();
        match &result {
            Ok(answered) => call.reply = Some(answered.reply.clone()),
            Err(failure) => call.failure = Some(failure.describe()),
        }
        asker.meter.api_ended(call);
        result
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        watch: &Watch,
        asker: Asker<'_>,
    ) -> Result<Completion, Failure> {
        let response = self.http.send(request).await?;
        let lone_close = match request.quirks.api {
            Api::Responses | Api::Anthropic | Api::Gemini => LoneClose::Never,
            _ if self.omits_opening_tag.load(Ordering::Relaxed) => LoneClose::Expected,
            Api::ChatCompletions | Api::Ollama => LoneClose::Possible,
        };
        let mut preview = asker
            .draft
            .map(|draft| Preview::new(draft, asker.meter, lone_close));
        let mut show = |words: &str| {
            watch.note_line(words);
            if let Some(preview) = &mut preview {
                preview.push(words);
            }
        };
        let mut completion = response::read(response, request.quirks.api, &mut show).await?;

        self.habits.note_answer(watch, &completion);
        self.remove_reasoning(&mut completion, lone_close);
        request.sign(&mut completion.said);
        Ok(completion)
    }

    fn remove_reasoning(&self, completion: &mut Completion, lone_close: LoneClose) {
        let lone_close = if completion.has_reasoning_field {
            LoneClose::Never
        } else {
            lone_close
        };
        let mut filter = ReasoningFilter::new(lone_close);
        filter.push(&completion.said.text);
        let is_final = completion.ending == Ending::Whole && completion.said.calls.is_empty();
        if filter.has_lone_close() || is_final {
            self.omits_opening_tag
                .store(filter.has_lone_close(), Ordering::Relaxed);
        }
        completion.said.text = filter.finish(is_final);
    }

    fn reply_of(&self, completion: &Completion, request_id: &str) -> ApiReply {
        let Completion {
            said,
            ending,
            model,
            tokens,
            ..
        } = completion;
        let mut reply = ApiReply::default();
        reply.model = model.clone().unwrap_or_else(|| self.settings.model.clone());
        reply.text = said.text.clone();
        reply.usage = tokens.usage();
        reply.cache_read_tokens = tokens.cache_read;
        reply.cache_write_tokens = tokens.cache_write;
        reply.reasoning_tokens = tokens.reasoning;
        reply.cost = tokens.cost;
        reply.finish_reason = String::from(match ending {
            Ending::Cut | Ending::WindowFull | Ending::OutOfSteps | Ending::Stopped => "length",
            Ending::Refused | Ending::Filtered => "content_filter",
            Ending::Whole if said.calls.is_empty() => "stop",
            Ending::Whole => "tool_calls",
        });
        for call in &said.calls {
            let mut tool_call = ToolCall::default();
            tool_call.id = call.id.clone();
            tool_call.name = call.name.clone();
            tool_call.args = call.args.clone();
            tool_call.api_request_id = request_id.to_owned();
            reply.tool_calls.push(tool_call);
        }
        reply
    }
}

/// Writes a stream's words into a draft, without the reasoning among them.
struct Preview<'a> {
    draft: &'a Draft,
    meter: &'a dyn Meter,
    filter: ReasoningFilter,
    shown_bytes: usize,
}

impl<'a> Preview<'a> {
    fn new(draft: &'a Draft, meter: &'a dyn Meter, lone_close: LoneClose) -> Self {
        draft.clear();
        Self {
            draft,
            meter,
            filter: ReasoningFilter::new(lone_close),
            shown_bytes: 0,
        }
    }

    fn push(&mut self, words: &str) {
        let had_lone_close = self.filter.has_lone_close();
        self.filter.push(words);
        if self.filter.has_lone_close() != had_lone_close {
            self.draft.clear();
            self.shown_bytes = 0;
        }
        let answer = self.filter.answer();
        let new = answer.get(self.shown_bytes..).unwrap_or_default();
        // Blank lines at the start are held back, since they go if reasoning follows.
        let has_words =
            self.shown_bytes > 0 || (!words.trim().is_empty() && !new.trim().is_empty());
        if has_words && !new.is_empty() {
            self.draft.push(new);
            self.meter.api_streamed(new);
            self.shown_bytes = answer.len();
        }
    }
}
