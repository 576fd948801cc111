//! Reading a request's query and body, within limits on its size, its depth and its time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, Uri};
use http_body_util::BodyExt;
use lanegate_util::excerpt;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout, timeout_at};

use super::problem::{Problem, Result};

/// The time that a client has to send a request's head, and again for its body.
pub(crate) const READ_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 1 << 20;
const LARGE_BODY_BYTES: usize = 64 << 10;
const MAX_LARGE_BODIES: usize = 16;
const MAX_ID_BYTES: usize = 256;

// Each connection can hold a body, so only a few of those may be large. Anyone can take the places
// for webhooks and alerts, and so requests with the token have their own.
static OPEN_PLACES: Semaphore = Semaphore::const_new(MAX_LARGE_BODIES);
static TOKEN_PLACES: Semaphore = Semaphore::const_new(MAX_LARGE_BODIES);

/// A large body's place in memory. Keep it until what was read from the body is stored.
pub(crate) type Place = Option<SemaphorePermit<'static>>;

/// Reads the body of a request that needs no token.
pub(crate) async fn bytes(body: Body) -> Result<(Vec<u8>, Place)> {
    read(body, &OPEN_PLACES).await
}

async fn read(mut body: Body, places: &'static Semaphore) -> Result<(Vec<u8>, Place)> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut deadline = Instant::now() + READ_DEADLINE;
    let mut bytes = Vec::new();
    let mut place = None;
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|_| Problem::bad_request("the body was cut short"))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        if bytes.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        if bytes.len() > LARGE_BODY_BYTES && place.is_none() {
            let began = Instant::now();
            let free = timeout(READ_DEADLINE, places.acquire()).await;
            // The semaphore is never closed.
            place = free.map_err(no_place)?.ok();
            // That wait was not the client's fault.
            deadline += began.elapsed();
        }
    }
    Ok((bytes, place))
}

fn too_large() -> Problem {
    let reason = "the body is over the limit of 1 MiB";
    Problem(StatusCode::PAYLOAD_TOO_LARGE, reason.to_owned())
}

fn too_slow(_: Elapsed) -> Problem {
    let reason = format!("the body did not arrive in {} s", READ_DEADLINE.as_secs());
    Problem(StatusCode::REQUEST_TIMEOUT, reason)
}

fn no_place(_: Elapsed) -> Problem {
    Problem::too_many(format!(
        "{MAX_LARGE_BODIES} bodies of over {} KiB are being read already. Try again",
        LARGE_BODY_BYTES >> 10
    ))
}

pub(crate) fn json(bytes: &[u8]) -> Result<Value> {
    // `curl -d @file` sends a file as its editor has saved it, perhaps with a byte order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            Problem::bad_request("the body's nesting is over the limit of 127")
        } else {
            Problem::bad_request(format!("the body is not JSON in UTF-8: {error}"))
        }
    })
}

/// Reads the body of a request with the token, which is a JSON object. An error names the field
/// that is wrong.
pub(crate) async fn fields<T: DeserializeOwned>(body: Body) -> Result<(T, Place)> {
    let (bytes, place) = read(body, &TOKEN_PLACES).await?;
    let object = json(&bytes)?;
    if !object.is_object() {
        return Err(Problem::bad_request("the body must be a JSON object"));
    }
    let fields = serde_path_to_error::deserialize(object).map_err(|error| {
        Problem::bad_request(excerpt(error.to_string().trim_start_matches(".: "), 400))
    })?;
    Ok((fields, place))
}

/// Reads a query. An error names the parameter that is wrong.
pub(crate) fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    match Query::try_from_uri(uri) {
        Ok(Query(parameters)) => Ok(parameters),
        Err(error) => {
            let text = error.body_text();
            let cause = text.trim_start_matches("Failed to deserialize query string: ");
            Err(Problem::bad_request(excerpt(cause, 400)))
        }
    }
}

/// The key from the body, or else from the `Idempotency-Key` header.
pub(crate) fn idempotency_key(in_body: Option<Id>, headers: &HeaderMap) -> Result<Option<String>> {
    if let Some(key) = in_body {
        return Ok(Some(key.0));
    }
    let Some(header) = headers.get("idempotency-key") else {
        return Ok(None);
    };
    let key = Id::try_from(String::from_utf8_lossy(header.as_bytes()).into_owned())
        .map_err(|reason| Problem::bad_request(format!("Idempotency-Key: {reason}")))?;
    Ok(Some(key.0))
}

/// A string or a whole number that names something.
pub(crate) struct Id(pub(crate) String);

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if (1..=MAX_ID_BYTES).contains(&text.trim().len()) && !text.contains(char::is_control) {
            return Ok(Self(text.trim().to_owned()));
        }
        Err(format!(
            "expected 1 to {MAX_ID_BYTES} bytes of text on one line"
        ))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Self::try_from(text).map_err(D::Error::custom),
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err(D::Error::custom("expected a string or a whole number")),
        }
    }
}

pub(crate) fn not_blank(text: String) -> Result<String> {
    if text.trim().is_empty() {
        return Err(Problem::bad_request("text: it is blank"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_body_needs_a_place_and_a_small_one_does_not() {
        let body = |size| Body::from(format!("{{}}{}", " ".repeat(size)));
        let mut places = Vec::new();
        for _ in 0..MAX_LARGE_BODIES {
            places.push(bytes(body(LARGE_BODY_BYTES)).await.ok().unwrap());
        }
        let Problem(status, _) = bytes(body(LARGE_BODY_BYTES)).await.unwrap_err();
        assert_eq!(status, StatusCode::TOO_MANY_REQUESTS);
        assert!(bytes(body(LARGE_BODY_BYTES - 2)).await.is_ok());
        assert!(fields::<Value>(body(LARGE_BODY_BYTES)).await.is_ok());

        places.pop();
        assert!(bytes(body(LARGE_BODY_BYTES)).await.is_ok());
    }
}
