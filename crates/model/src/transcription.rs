//! A client for OpenAI's `/audio/transcriptions`, and for servers that are compatible with it.

use std::time::{Duration, Instant};

use lanegate_core::host::{CallSize, Meter};
use lanegate_core::{ApiCall, ApiReply, Attachment, Finding, Usage, async_trait};
use lanegate_media::{Transcriber, TranscriptionError};
use lanegate_util::plain_file_name;
use reqwest::multipart::{Form, Part};
use reqwest::{Response, Url};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::Provider;
use crate::failure::{Cause, Failure};
use crate::http::Http;

/// Each request holds its voice note in memory.
const REQUESTS_AT_ONCE: usize = 4;
/// A rough guess, for budgets, of how much audio costs as many tokens as a byte of text.
const AUDIO_BYTES_PER_TEXT_BYTE: usize = 32;
/// Many hours of speech fit in this.
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// One second of silence in Ogg Opus, the format of most voice notes. Some servers take only WAV.
const SILENCE: &[u8] = include_bytes!("silence.ogg");

/// What a client needs to reach its service. It does not implement `Debug`, because it holds a key.
pub struct TranscriptionSettings {
    pub base_url: Url,
    pub model: String,
    pub api_key: Option<String>,
    /// An ISO 639-1 code. Without one, the server chooses.
    pub language: Option<String>,
    pub timeout: Duration,
}

/// Sends voice notes to one model.
pub struct TranscriptionClient {
    settings: TranscriptionSettings,
    http: Http,
    permits: Semaphore,
}

impl TranscriptionClient {
    /// What is added to the base URL.
    pub const PATH: &str = "audio/transcriptions";

    pub fn new(settings: TranscriptionSettings) -> Self {
        Self {
            settings,
            http: Http::default(),
            permits: Semaphore::new(REQUESTS_AT_ONCE),
        }
    }

    async fn request(&self, audio: Vec<u8>, media_type: &str) -> Result<ApiReply, Failure> {
        let settings = &self.settings;
        let file = Part::bytes(audio)
            .file_name(file_name(media_type))
            .mime_str(media_type)
            .map_err(|_| Failure::new(Cause::Rejected, "the file's media type is malformed"))?;
        let mut form = Form::new()
            .text("model", settings.model.clone())
            .text("response_format", "json");
        if let Some(language) = &settings.language {
            form = form.text("language", language.clone());
        }
        let form = form.part("file", file);
        let response = self.http.send_form(settings, Self::PATH, form).await?;

        let answer = read_json(response).await?;
        // whisper.cpp refuses a file with status 200, and would refuse it again.
        if let Some(failure) = Failure::within(&answer) {
            return Err(Failure::new(Cause::Rejected, failure.to_string()));
        }
        let text = answer["text"].as_str().ok_or_else(malformed)?;
        // A model that is billed by the second reports no tokens.
        let tokens = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
        let mut reply = ApiReply::default();
        reply.model = settings.model.clone();
        reply.text = text.to_owned();
        reply.usage = Usage::new(tokens("input_tokens"), tokens("output_tokens"));
        reply.cost = answer["usage"]["cost"].as_f64();
        Ok(reply)
    }
}

#[async_trait]
impl Transcriber for TranscriptionClient {
    fn name(&self) -> &str {
        &self.settings.model
    }

    async fn transcribe(
        &self,
        note: &Attachment,
        retry_count: u32,
        meter: &dyn Meter,
    ) -> Result<String, TranscriptionError> {
        let Some(path) = note.path() else {
            return Err(TranscriptionError::permanent("it has not been fetched"));
        };
        let _permit = self.permits.acquire().await;
        let audio = tokio::fs::read(path).await.map_err(|error| {
            TranscriptionError::permanent(format!("its file cannot be read: {error}"))
        })?;

        let mut call = ApiCall::default();
        call.provider = Provider::OpenAi.to_string();
        call.model = self.settings.model.clone();
        call.retry_count = retry_count;
        let size = CallSize {
            request_bytes: audio.len() / AUDIO_BYTES_PER_TEXT_BYTE,
            max_output_tokens: None,
        };
        let reservation = meter.reserve(&call, size).await;
        let _reservation =
            reservation.map_err(|error| TranscriptionError::permanent(error.to_string()))?;
        meter.api_started(&call);
        let began = Instant::now();
        let result = self.request(audio, note.media_type()).await;
        call.duration = began.elapsed();
        match &result {
            Ok(reply) => call.reply = Some(reply.clone()),
            Err(failure) => {
                let mut described = failure.describe();
                // The usual reason would tell the agent that its own model had gone missing.
                if failure.cause == Cause::NoSuchModel {
                    described.reason = "transcriber_not_found".to_owned();
                }
                call.failure = Some(described);
            }
        }
        meter.api_ended(&call);

        match result {
            Ok(reply) => Ok(reply.text),
            Err(failure) => Err(TranscriptionError {
                reason: failure.to_string(),
                is_transient: failure.is_transient(),
                retry_after: failure.wait,
            }),
        }
    }

    async fn examine(&self) -> Finding {
        let began = Instant::now();
        let Err(failure) = self.request(SILENCE.to_vec(), "audio/ogg").await else {
            let name = self.name();
            let took = began.elapsed();
            return Finding::Fine(format!("{name} has taken a voice note in {took:.1?}"));
        };
        let advice = match failure.cause {
            Cause::BadKey => "Check agent.transcription.api_key",
            Cause::NoCredit => "Add credit to the account",
            Cause::RateLimit => "Try again in a while",
            Cause::Timeout => "Check the server, or raise agent.transcription.timeout",
            Cause::Rejected | Cause::NoFiles => {
                "Check [agent.transcription]. The server must take Ogg Opus, for which whisper.cpp \
                 needs --convert and ffmpeg"
            }
            _ => "Check base_url and model under [agent.transcription]",
        };
        Finding::Fault(format!("{failure}. {advice}"))
    }
}

/// OpenAI knows a file's format by its extension, which must be flac, m4a, mp3, mp4, mpeg, mpga,
/// ogg, wav or webm. So the name comes from the file's type, and not from its sender.
fn file_name(media_type: &str) -> String {
    let subtype = media_type.rsplit('/').next().unwrap_or_default();
    let extension = match subtype.trim_start_matches("x-") {
        "mpeg" => "mp3",
        "opus" => "ogg",
        other => other,
    };
    plain_file_name(&format!("voice.{extension}"))
}

async fn read_json(mut response: Response) -> Result<Value, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::of_network)? {
        if body.len() + chunk.len() > MAX_ANSWER_BYTES {
            let detail = format!("the answer is over {} MiB", MAX_ANSWER_BYTES >> 20);
            return Err(Failure::new(Cause::Unusable, detail));
        }
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|_| malformed())
}

/// The error quotes none of the answer, because that may hold someone's words.
fn malformed() -> Failure {
    Failure::new(Cause::Unusable, "the answer is not a transcription")
}
