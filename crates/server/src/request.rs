//! Reading a request's query and body, within limits on its size, its depth and its time.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use lanegate_util::excerpt;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::time::timeout;

use super::problem::{Problem, Result};

/// The time that a client has to send a request's head, and again for its body.
pub(crate) const READ_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_ID_BYTES: usize = 256;

pub(crate) async fn bytes(body: Body) -> Result<Bytes> {
    let too_large = || {
        Problem(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is over the limit of 1 MiB".to_owned(),
        )
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(READ_DEADLINE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Problem::bad_request("the body was cut short")),
        Err(_) => Err(Problem(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive in {} s", READ_DEADLINE.as_secs()),
        )),
    }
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

/// Reads a body that is a JSON object. An error names the field that is wrong.
pub(crate) async fn fields<T: DeserializeOwned>(body: Body) -> Result<T> {
    let object = json(&bytes(body).await?)?;
    if !object.is_object() {
        return Err(Problem::bad_request("the body must be a JSON object"));
    }
    serde_path_to_error::deserialize(object).map_err(|error| {
        Problem::bad_request(excerpt(error.to_string().trim_start_matches(".: "), 400))
    })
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
