//! What the stand-ins share.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::StatusCode;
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

pub(crate) async fn patiently<T>(what: &str, wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, wait)
        .await
        .unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}

/// The first value that `find` gives, tried on each change of `state`.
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

pub(crate) fn change<S, T>(state: &watch::Sender<S>, edit: impl FnOnce(&mut S) -> T) -> T {
    let mut result = None;
    state.send_modify(|state| result = Some(edit(state)));
    result.expect("the edit has run")
}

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

pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("an HTTP status")
}

/// A request's query and its JSON or multipart body, as one value, and the file in it.
pub(crate) async fn parameters(request: Request) -> (Value, Option<(String, Vec<u8>)>) {
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let (mut parameters, mut file) = (
        Value::Object(
            query
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        ),
        None,
    );
    if !request
        .headers()
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"))
    {
        let body = Bytes::from_request(request, &()).await.unwrap_or_default();
        return (serde_json::from_slice(&body).unwrap_or(parameters), None);
    }
    let mut form = Multipart::from_request(request, &()).await.expect("a form");
    while let Some(field) = form.next_field().await.expect("a field") {
        let (name, file_name) = (
            field.name().unwrap_or_default().to_owned(),
            field.file_name().map(str::to_owned),
        );
        let bytes = field.bytes().await.expect("the field's content");
        match (file_name, serde_json::from_slice(&bytes)) {
            (Some(file_name), _) => {
                (parameters[name], file) = ("(file)".into(), Some((file_name, bytes.to_vec())))
            }
            (None, Ok(fields @ Value::Object(_))) if name == "payload_json" => {
                parameters = overlaid(parameters, fields)
            }
            (None, json) => {
                parameters[name] = json.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())
            }
        }
    }
    (parameters, file)
}
