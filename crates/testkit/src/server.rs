//! What the stand-ins share: a loopback server, waits on their state, and reading requests.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long any wait lasts. Only a failing test spends it, so it is generous.
const PATIENCE: Duration = Duration::from_secs(60);

/// Listens on a free loopback port until it is dropped.
pub(crate) struct Server {
    pub(crate) url: String,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub(crate) async fn start(routes: axum::Router) -> Self {
        let routes = routes.layer(DefaultBodyLimit::disable());
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .expect("a free loopback port");
        let url = format!(
            "http://{}",
            listener.local_addr().expect("the listener's address")
        );
        let task = tokio::spawn(async {
            axum::serve(listener, routes)
                .await
                .expect("the server runs")
        });
        Self {
            url,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

/// Waits for a future, and panics if that takes longer than [`PATIENCE`].
pub(crate) async fn patiently<T>(what: &str, wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, wait)
        .await
        .unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}

/// Calls `find` now and after each change of `state`, until it returns a value.
pub(crate) async fn when<S, T>(
    state: &watch::Sender<S>,
    mut find: impl FnMut(&S) -> Option<T>,
) -> T {
    let mut changes = state.subscribe();
    loop {
        if let Some(found) = find(&changes.borrow_and_update()) {
            return found;
        }
        changes.changed().await.expect("the sender is borrowed");
    }
}

/// Changes `state`, wakes those who wait on it, and returns the result of `edit`.
pub(crate) fn change<S, T>(state: &watch::Sender<S>, edit: impl FnOnce(&mut S) -> T) -> T {
    let mut result = None;
    state.send_modify(|state| result = Some(edit(state)));
    result.expect("the edit has run")
}

/// The time since the Unix epoch.
pub(crate) fn now() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// `base` with `fields` laid over it. A null removes a field.
pub(crate) fn overlaid(mut base: Value, fields: Value) -> Value {
    let own = base.as_object_mut().expect("an object");
    own.extend(fields.as_object().cloned().expect("`fields` is an object"));
    own.retain(|_, value| !value.is_null());
    base
}

/// The items of an array. Any other value has none.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string or a number, as text.
pub(crate) fn text(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or(value.as_i64().map(|number| number.to_string()))
}

/// A request's bearer token, or nothing.
pub(crate) fn bearer(headers: &HeaderMap) -> &str {
    let header = headers
        .get("authorization")
        .and_then(|value| value.to_str().ok());
    header
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("an HTTP status")
}

/// An uploaded file's name and content.
type Upload = (String, Vec<u8>);

/// Reads a request's parameters from its query and its JSON or multipart body, and any file in it.
pub(crate) async fn parameters(request: Request) -> (Value, Option<Upload>) {
    let query = request.uri().query().unwrap_or_default();
    let from_query: Value = url::form_urlencoded::parse(query.as_bytes()).collect();
    let is_form = request
        .headers()
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"));
    if is_form {
        return read_form(request, from_query).await;
    }
    let body = Bytes::from_request(request, &()).await.unwrap_or_default();
    (serde_json::from_slice(&body).unwrap_or(from_query), None)
}

/// Adds the fields of a multipart body to `parameters`.
async fn read_form(request: Request, mut parameters: Value) -> (Value, Option<Upload>) {
    let mut form = Multipart::from_request(request, &()).await.expect("a form");
    let mut upload = None;
    while let Some(field) = form.next_field().await.expect("a field") {
        let name = field.name().unwrap_or_default().to_owned();
        let file_name = field.file_name().map(str::to_owned);
        let bytes = field.bytes().await.expect("the field's content");
        if let Some(file_name) = file_name {
            parameters[name] = "(file)".into();
            upload = Some((file_name, bytes.to_vec()));
            continue;
        }
        let value: Value = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        // Discord puts all its parameters into this one field.
        if name == "payload_json" && value.is_object() {
            parameters = overlaid(parameters, value);
        } else {
            parameters[name] = value;
        }
    }
    (parameters, upload)
}
