//! What a plugin may ask of the gateway. Each method is one call on the [`Context`] that a Rust plugin gets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use lanegate_core::host::Caller;
use lanegate_core::{Access, Context, Entry, HookResult, InboxId, Reply, Route, SessionSource};
use lanegate_util::excerpt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::hermes::{payload, verdict};

const MAX_SECONDS: f64 = 1e11;

pub(super) struct Methods {
    pub(super) context: Context,
    pub(super) has_terminal: Arc<AtomicBool>,
}

/// Goes out with each call and comes back with each request, so that the gateway keeps nothing between the two.
pub(super) fn token(caller: &Caller) -> Value {
    json!([
        caller.inbox_id,
        caller
            .inside_send_hooks
            .iter()
            .map(|name| &**name)
            .collect::<Vec<_>>(),
        caller.node,
        caller.call,
    ])
}

#[derive(Debug, thiserror::Error)]
#[error("no such method: {0}")]
pub(super) struct NoSuchMethod(String);

struct Params(Value);

impl Params {
    fn get<T: DeserializeOwned>(&self, name: &str) -> HookResult<T> {
        T::deserialize(&self.0[name]).map_err(|error| format!("`{name}` is wrong: {error}").into())
    }

    fn text(&self, name: &str) -> HookResult<String> {
        self.get(name)
    }

    fn seconds(&self, name: &str) -> HookResult<Option<Duration>> {
        Ok(self
            .get::<Option<f64>>(name)?
            .map(|seconds| Duration::from_secs_f64(seconds.clamp(0.0, MAX_SECONDS))))
    }

    /// A route or a source, whose ids people also write as numbers.
    fn place<T: DeserializeOwned>(&self, name: &str) -> HookResult<T> {
        let mut place = self.0[name].clone();
        for value in place
            .as_object_mut()
            .into_iter()
            .flat_map(|fields| fields.values_mut())
        {
            match value {
                Value::Number(id) => *value = id.to_string().into(),
                Value::String(text) if text.is_empty() => *value = Value::Null,
                _ => {}
            }
        }
        Self(json!({ name: place })).get(name)
    }

    fn source(&self) -> HookResult<SessionSource> {
        self.place("source")
    }
}

impl Methods {
    pub(super) async fn serve(&self, method: &str, params: Value) -> HookResult<Value> {
        let params = Params(params);
        let (inbox_id, inside, node, call): (Option<InboxId>, Vec<String>, _, _) =
            params.get::<Option<_>>("context")?.unwrap_or_default();
        let inside_send_hooks = inside.into_iter().map(Into::into).collect();
        let caller = Caller {
            inbox_id,
            call,
            node,
            inside_send_hooks,
            ..self.context.caller().clone()
        };
        let ctx = self.context.with_caller(caller);
        let once = params.get::<Option<String>>("idempotency_key")?;

        Ok(match method {
            "send" => {
                let (route, text) = (params.place::<Route>("route")?, params.text("text")?);
                let reply = if params.0["markdown"] == false {
                    Reply::plain(text)
                } else {
                    Reply::markdown(text)
                };
                json!(
                    ctx.send(
                        &route,
                        verdict::furnished(reply, &params.0)?,
                        once.as_deref()
                    )
                    .await?
                )
            }
            "inject_message" => {
                json!(
                    ctx.inject_message(&params.source()?, &params.text("text")?, once.as_deref())
                        .await?
                )
            }
            "ask_model" => json!(ctx.ask_model(&params.text("prompt")?).await?),
            "access" => json!(match ctx.access(&params.source()?).await? {
                Access::Admin => "admin",
                Access::User => "user",
                _ => "denied",
            }),
            "may_use_command" => json!(
                ctx.may_use_command(&params.source()?, &params.text("name")?)
                    .await?
            ),
            "session_key" => json!(ctx.session_key(&params.source()?)?),
            "session" => {
                json!(
                    ctx.session(&params.get("session_key")?)
                        .await?
                        .as_ref()
                        .map(payload::session)
                )
            }
            "session_by_id" => {
                json!(
                    ctx.session_by_id(&params.get("session_id")?)
                        .await?
                        .as_ref()
                        .map(payload::session)
                )
            }
            "open_session" => payload::session(&ctx.open_session(&params.source()?).await?),
            "transcript" => json!(
                ctx.transcript(
                    &params.get("session_id")?,
                    params.get::<Option<_>>("limit")?.unwrap_or(100)
                )
                .await?
            ),
            "append_transcript" => {
                let entry = Entry::new(params.get("role")?, params.text("content")?);
                json!(
                    ctx.append_transcript(&params.get("session_id")?, entry)
                        .await?
                )
            }
            "pause" => json!(
                ctx.pause(
                    &params.get("session_key")?,
                    params.seconds("until")?.map(|since| UNIX_EPOCH + since)
                )
                .await?
            ),
            "resume" => json!(ctx.resume(&params.get("session_key")?).await?),
            "state_get" => ctx
                .state()
                .get(&params.text("key")?)
                .await?
                .unwrap_or_else(|| params.0["default"].clone()),
            "state_keys" => json!(
                ctx.state()
                    .keys(params.0["prefix"].as_str().unwrap_or_default())
                    .await?
            ),
            "state_set" => json!(
                ctx.state()
                    .set(
                        &params.text("key")?,
                        &params.0["value"],
                        params.seconds("expires_in")?
                    )
                    .await?
            ),
            "state_remove" => json!(ctx.state().remove(&params.text("key")?).await?),
            "state_increment" => {
                let by = params.get::<Option<_>>("by")?.unwrap_or(1);
                json!(
                    ctx.state()
                        .increment(&params.text("key")?, by, params.seconds("expires_in")?)
                        .await?
                )
            }
            "print" | "read_line" if !self.has_terminal.load(Ordering::Relaxed) => {
                return Err("only a subcommand has a terminal".into());
            }
            "print" if params.0["stream"] == "stderr" => {
                print(tokio::io::stderr(), &params.text("text")?).await?
            }
            "print" => print(tokio::io::stdout(), &params.text("text")?).await?,
            "read_line" => json!(tokio::task::spawn_blocking(read_line).await??),
            _ => return Err(NoSuchMethod(excerpt(method, 60)).into()),
        })
    }
}

async fn print(mut stream: impl AsyncWrite + Unpin, text: &str) -> std::io::Result<Value> {
    stream.write_all(text.as_bytes()).await?;
    stream.flush().await.map(|()| Value::Null)
}

fn read_line() -> std::io::Result<String> {
    use std::io::{BufRead, Read};
    let mut line = String::new();
    std::io::stdin()
        .lock()
        .take(1 << 20)
        .read_line(&mut line)
        .map(|_| line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_request_ends_in_an_error_and_never_in_a_panic() {
        let samples = [
            r#"{"method": "send", "params": {"context": [1, ["p"], 2], "route": {"platform": "telegram", "chat_id": 1, "thread_id": ""},
                "text": "t", "buttons": [{"label": "l"}], "idempotency_key": "k"}}"#,
            r#"{"method": "inject_message", "params": {"source": {"platform": "slack", "chat_id": "C", "chat_type": "dm"}, "text": "t"}}"#,
            r#"{"method": "pause", "params": {"session_key": "k", "until": 1e9}}"#,
            r#"{"method": "state_increment", "params": {"key": "k", "by": 2, "expires_in": 0.5}}"#,
            r#"{"method": "append_transcript", "params": {"session_id": "s", "role": "user", "content": "c", "limit": 3}}"#,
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
