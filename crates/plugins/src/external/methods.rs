//! What a plugin may ask of the gateway. Each method is one call on the [`Context`] that a Rust
//! plugin gets.

use std::io::{BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_core::host::Caller;
use lanegate_core::{
    Access, Context, Due, Entry, HookResult, InboxId, ModelRequest, Reply, Role, Route,
    SessionSource,
};
use lanegate_util::excerpt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use super::link::OfferedTool;
use crate::hermes::{payload, verdict};

/// About 3,000 years. A much larger number could overflow a time.
const MAX_SECONDS: f64 = 1e11;
const MAX_INPUT_LINE_BYTES: u64 = 1 << 20;

/// Serves the requests of one plugin's process.
pub(super) struct Methods {
    pub(super) context: Context,
    pub(super) has_terminal: Arc<AtomicBool>,
    /// Where a new list of the plugin's tools goes.
    pub(super) tools: watch::Sender<Vec<OfferedTool>>,
}

/// The fields of a [`Caller`] that differ between calls: `inbox_id`, `inside_send_hooks`, `node`
/// and `call`.
type Token = (Option<InboxId>, Vec<String>, Option<i64>, String);

/// The [`Token`] that is sent with each call. The plugin sends it back with each request, so the
/// gateway has to remember nothing in between.
pub(super) fn token(caller: &Caller) -> Value {
    let inside_send_hooks: Vec<&str> = caller.inside_send_hooks.iter().map(Arc::as_ref).collect();
    json!([caller.inbox_id, inside_send_hooks, caller.node, caller.call])
}

#[derive(Debug, thiserror::Error)]
#[error("no such method: {0}")]
pub(super) struct NoSuchMethod(String);

impl NoSuchMethod {
    fn named(method: &str) -> Self {
        Self(excerpt(method, 60))
    }
}

/// The parameters of one request. An error in one of them names it.
struct Params(Value);

impl Params {
    fn get<T: DeserializeOwned>(&self, name: &str) -> HookResult<T> {
        T::deserialize(&self.0[name]).map_err(|error| format!("`{name}` is wrong: {error}").into())
    }

    fn text(&self, name: &str) -> HookResult<String> {
        self.get(name)
    }

    fn optional<T: DeserializeOwned>(&self, name: &str) -> HookResult<Option<T>> {
        self.get(name)
    }

    fn seconds(&self, name: &str) -> HookResult<Option<Duration>> {
        let seconds = self.optional::<f64>(name)?;
        Ok(seconds.map(|seconds| Duration::from_secs_f64(seconds.clamp(0.0, MAX_SECONDS))))
    }

    fn until(&self) -> HookResult<Option<SystemTime>> {
        Ok(self.seconds("until")?.map(|since| UNIX_EPOCH + since))
    }

    /// A text that may be left out.
    fn remark(&self, name: &str) -> HookResult<String> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    fn due(&self) -> HookResult<Due> {
        match (self.seconds("after")?, self.seconds("at")?) {
            (Some(delay), None) => Ok(delay.into()),
            (None, Some(since)) => Ok((UNIX_EPOCH + since).into()),
            _ => Err("a timer needs either `after` or `at`, and not both".into()),
        }
    }

    /// Reads a route or a source. Plugins also write ids as numbers, and a missing one as "".
    fn place<T: DeserializeOwned>(&self, name: &str) -> HookResult<T> {
        let mut place = self.0[name].clone();
        if let Some(fields) = place.as_object_mut() {
            for value in fields.values_mut() {
                match value {
                    Value::Number(id) => *value = id.to_string().into(),
                    Value::String(text) if text.is_empty() => *value = Value::Null,
                    _ => {}
                }
            }
        }
        Self(json!({ name: place })).get(name)
    }

    fn source(&self) -> HookResult<SessionSource> {
        self.place("source")
    }

    fn reply(&self) -> HookResult<Reply> {
        let text = self.text("text")?;
        let reply = if self.0["markdown"] == false {
            Reply::plain(text)
        } else {
            Reply::markdown(text)
        };
        verdict::with_extras(reply, &self.0)
    }
}

impl Methods {
    pub(super) async fn serve(&self, method: &str, params: Value) -> HookResult<Value> {
        let params = Params(params);
        let ctx = self.context_for(&params)?;
        let idempotency_key = params.optional::<String>("idempotency_key")?;
        let idempotency_key = idempotency_key.as_deref();

        let result = match method {
            "send" => {
                let route: Route = params.place("route")?;
                json!(ctx.send(&route, params.reply()?, idempotency_key).await?)
            }
            "inject_message" => {
                let source = params.source()?;
                let text = params.text("text")?;
                json!(ctx.inject_message(&source, &text, idempotency_key).await?)
            }
            "send_status" => {
                let key = params.text("idempotency_key")?;
                let wait = params.seconds("wait")?.unwrap_or_default();
                json!(ctx.send_status(&key, wait).await?.map(payload::send_status))
            }
            "edit" => json!(
                ctx.edit(&params.text("idempotency_key")?, params.reply()?)
                    .await?
            ),
            "post_webhook" => {
                let name = params.text("name")?;
                json!(
                    ctx.post_webhook(&name, &params.0["body"], idempotency_key)
                        .await?
                )
            }
            "set_tools" => {
                self.tools.send_replace(params.get("tools")?);
                Value::Null
            }
            "ask_model" => ask_model(&ctx, &params).await?,
            "access" => match ctx.access(&params.source()?).await? {
                Access::Admin => json!("admin"),
                Access::User => json!("user"),
                _ => json!("denied"),
            },
            "may_use_command" => {
                let source = params.source()?;
                json!(ctx.may_use_command(&source, &params.text("name")?).await?)
            }
            "session_key" => json!(ctx.session_key(&params.source()?)?),
            "session" => {
                let session = ctx.session(&params.get("session_key")?).await?;
                json!(session.as_ref().map(payload::session))
            }
            "session_by_id" => {
                let session = ctx.session_by_id(&params.get("session_id")?).await?;
                json!(session.as_ref().map(payload::session))
            }
            "open_session" => payload::session(&ctx.open_session(&params.source()?).await?),
            "transcript" => {
                let session_id = params.get("session_id")?;
                let limit = params.optional("limit")?.unwrap_or(100);
                json!(ctx.transcript(&session_id, limit).await?)
            }
            "transcript_page" => {
                let session_id = params.get("session_id")?;
                json!(
                    ctx.transcript_page(&session_id, params.optional("after")?)
                        .await?
                )
            }
            "append_transcript" => {
                let entry = Entry::new(params.get("role")?, params.text("content")?);
                let session_id = params.get("session_id")?;
                json!(ctx.append_transcript(&session_id, entry).await?)
            }
            "pause" => {
                let session_key = params.get("session_key")?;
                json!(ctx.pause(&session_key, params.until()?).await?)
            }
            "resume" => json!(ctx.resume(&params.get("session_key")?).await?),
            "ban" => {
                let reason = params.remark("reason")?;
                json!(ctx.ban(&params.source()?, params.until()?, &reason).await?)
            }
            "unban" => json!(ctx.unban(&params.source()?).await?),
            "roles" => json!(ctx.roles(&params.source()?)?),
            "hand_off" => {
                let reason = params.remark("reason")?;
                json!(ctx.hand_off(&params.source()?, &reason).await?)
            }
            "hand_back" => json!(ctx.hand_back(&params.source()?).await?),
            "audit" => {
                let about: Option<SessionSource> = params.place("source")?;
                let action = params.text("action")?;
                let detail = params.remark("detail")?;
                json!(ctx.audit(&action, about.as_ref(), &detail).await?)
            }
            "set_timer" => {
                let key = params.text("key")?;
                json!(
                    ctx.set_timer(&key, params.due()?, &params.0["value"])
                        .await?
                )
            }
            "cancel_timer" => json!(ctx.cancel_timer(&params.text("key")?).await?),
            "timers" => {
                let prefix = params.optional::<String>("prefix")?.unwrap_or_default();
                ctx.timers(&prefix)
                    .await?
                    .iter()
                    .map(payload::timer)
                    .collect()
            }
            "print" | "read_line" if !self.has_terminal.load(Ordering::Relaxed) => {
                return Err("only a subcommand has a terminal".into());
            }
            "print" if params.0["stream"] == "stderr" => {
                json!(print(tokio::io::stderr(), &params.text("text")?).await?)
            }
            "print" => json!(print(tokio::io::stdout(), &params.text("text")?).await?),
            "read_line" => json!(tokio::task::spawn_blocking(read_line).await??),
            _ if method.starts_with("state_") => serve_state(&ctx, method, &params).await?,
            _ => return Err(NoSuchMethod::named(method).into()),
        };
        Ok(result)
    }

    /// The context of the call that a request belongs to, rebuilt from the request's token.
    fn context_for(&self, params: &Params) -> HookResult<Context> {
        let token: Token = params.optional("context")?.unwrap_or_default();
        let (inbox_id, inside_send_hooks, node, call) = token;
        let caller = Caller {
            inbox_id,
            call,
            node,
            inside_send_hooks: inside_send_hooks.into_iter().map(Arc::from).collect(),
            ..self.context.caller().clone()
        };
        Ok(self.context.with_caller(caller))
    }
}

#[derive(serde::Deserialize)]
struct EarlierMessage {
    role: Role,
    content: String,
}

/// The result is the answer's text, or its JSON if there is a schema.
async fn ask_model(ctx: &Context, params: &Params) -> HookResult<Value> {
    let mut request = ModelRequest::new(params.text("prompt")?);
    request.system = params.optional("system")?;
    request.model = params.optional("model")?;
    request.schema = params.optional("schema")?;
    request.max_tokens = params.optional("max_tokens")?;
    request.temperature = params.optional("temperature")?;
    let history: Option<Vec<EarlierMessage>> = params.optional("history")?;
    for message in history.unwrap_or_default() {
        request
            .history
            .push(Entry::new(message.role, message.content));
    }
    let has_schema = request.schema.is_some();

    let answer = ctx.ask_model_with(request).await?;
    if params.0["details"] == true {
        return Ok(json!({
            "text": answer.text,
            "model": answer.model,
            "provider": answer.provider,
            "usage": answer.usage,
        }));
    }
    if has_schema {
        Ok(answer.json()?)
    } else {
        Ok(answer.text.into())
    }
}

/// Serves the methods for a plugin's stored state.
async fn serve_state(ctx: &Context, method: &str, params: &Params) -> HookResult<Value> {
    let state = ctx.state();
    let result = match method {
        "state_get" => match state.get(&params.text("key")?).await? {
            Some(value) => value,
            None => params.0["default"].clone(),
        },
        "state_keys" => {
            let prefix = params.0["prefix"].as_str().unwrap_or_default();
            json!(state.keys(prefix).await?)
        }
        "state_set" => {
            let key = params.text("key")?;
            let expires_in = params.seconds("expires_in")?;
            json!(state.set(&key, &params.0["value"], expires_in).await?)
        }
        "state_remove" => json!(state.remove(&params.text("key")?).await?),
        "state_increment" => {
            let by = params.optional("by")?.unwrap_or(1);
            let key = params.text("key")?;
            let expires_in = params.seconds("expires_in")?;
            json!(state.increment(&key, by, expires_in).await?)
        }
        _ => return Err(NoSuchMethod::named(method).into()),
    };
    Ok(result)
}

async fn print(mut stream: impl AsyncWrite + Unpin, text: &str) -> std::io::Result<()> {
    stream.write_all(text.as_bytes()).await?;
    stream.flush().await
}

fn read_line() -> std::io::Result<String> {
    let mut line = String::new();
    let mut input = std::io::stdin().lock().take(MAX_INPUT_LINE_BYTES);
    input.read_line(&mut line)?;
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_request_ends_in_an_error_and_never_in_a_panic() {
        let samples = [
            r#"{"method": "send", "params": {"context": [1, ["p"], 2],
                "route": {"platform": "telegram", "chat_id": 1, "thread_id": ""},
                "text": "t", "buttons": [{"label": "l"}], "idempotency_key": "k"}}"#,
            r#"{"method": "inject_message", "params": {
                "source": {"platform": "slack", "chat_id": "C", "chat_type": "dm"},
                "text": "t"}}"#,
            r#"{"method": "set_timer", "params": {"key": "k", "after": 1.5, "value": [1]}}"#,
            r#"{"method": "ask_model", "params": {"prompt": "p", "schema": {}, "max_tokens": 5,
                "history": [{"role": "user", "content": "c"}]}}"#,
            r#"{"method": "pause", "params": {"session_key": "k", "until": 1e9}}"#,
            r#"{"method": "state_increment", "params": {"key": "k", "by": 2, "expires_in": 0.5}}"#,
            r#"{"method": "append_transcript",
                "params": {"session_id": "s", "role": "user", "content": "c", "limit": 3}}"#,
        ];
        let caller = Caller {
            call: String::new(),
            plugin: "p".into(),
            profile: "p".into(),
            inbox_id: None,
            node: None,
            inside_send_hooks: Vec::new(),
        };
        // With no gateway behind it, a request that is understood fails too.
        let methods = Methods {
            context: Context::new(None, caller),
            has_terminal: Arc::default(),
            tools: watch::Sender::default(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        lanegate_test_support::fuzz(&samples, |line| {
            let request: Value = serde_json::from_str(line).unwrap_or_default();
            let answer = methods.serve(
                request["method"].as_str().unwrap_or_default(),
                request["params"].clone(),
            );
            assert!(runtime.block_on(answer).is_err());
        });
    }
}
