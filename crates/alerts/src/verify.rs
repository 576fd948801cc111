//! Each sender's proof that a request is its own. Every comparison takes the same time, whatever it
//! finds.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use lanegate_util::Millis;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::read::header;
use super::{Sender, Source};

const SLACK_WINDOW: Duration = Duration::from_secs(300);

/// A request that could not be verified. The text says which proof was expected.
#[derive(Debug, PartialEq, Eq)]
pub struct Unverified(pub &'static str);

impl Source {
    /// Checks that a request comes from someone who knows this source's secret.
    pub fn verify(&self, headers: &HeaderMap, body: &[u8], now: Millis) -> Result<(), Unverified> {
        let signed = |name, prefix, preamble: &str| {
            self.has_signed(header(headers, name), prefix, preamble, body)
        };
        let (is_proven, expected) = match self.sender {
            Sender::Alertmanager => (
                self.knows_secret(headers),
                "send the secret as a bearer token, or as basic auth's password",
            ),
            Sender::GitHub => (
                signed("x-hub-signature-256", "sha256=", ""),
                "X-Hub-Signature-256 does not match the secret",
            ),
            Sender::PagerDuty => (
                signed("x-pagerduty-signature", "v1=", ""),
                "X-PagerDuty-Signature does not match the secret",
            ),
            Sender::Slack => {
                let stamp = header(headers, "x-slack-request-timestamp");
                let sent = Millis(stamp.parse::<i64>().unwrap_or(0).saturating_mul(1000));
                if now.since(sent).max(sent.since(now)) > SLACK_WINDOW {
                    return Err(Unverified(
                        "X-Slack-Request-Timestamp is over 5 minutes from the gateway's clock",
                    ));
                }
                let is_signed = signed("x-slack-signature", "v0=", &format!("v0:{stamp}:"));
                (
                    is_signed,
                    "X-Slack-Signature does not match the signing secret",
                )
            }
            Sender::Generic => (
                self.knows_secret(headers) || signed("x-signature-256", "sha256=", ""),
                "send the secret as a bearer token, or sign the body in X-Signature-256",
            ),
        };
        if is_proven {
            Ok(())
        } else {
            Err(Unverified(expected))
        }
    }

    /// Whether `signatures` holds the HMAC of `preamble` and `body`, in hex after `prefix`.
    fn has_signed(&self, signatures: &str, prefix: &str, preamble: &str, body: &[u8]) -> bool {
        let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes()) else {
            return false;
        };
        mac.update(preamble.as_bytes());
        mac.update(body);
        let expected = mac.finalize().into_bytes();
        // PagerDuty sends several while a secret is being changed.
        for signature in signatures.split(',') {
            if let Some(digits) = signature.trim().strip_prefix(prefix)
                && let Ok(given) = hex::decode(digits)
                && bool::from(given.ct_eq(&expected))
            {
                return true;
            }
        }
        false
    }

    /// Whether the secret itself was sent, as a bearer token or as basic auth's password.
    fn knows_secret(&self, headers: &HeaderMap) -> bool {
        match bearer(headers) {
            Some(token) => same(token, &self.secret),
            None => basic_password(headers).is_some_and(|password| same(&password, &self.secret)),
        }
    }
}

/// Compares a secret in constant time. Both are hashed first, so that not even the length shows.
pub fn same(given: &str, secret: &str) -> bool {
    Sha256::digest(given).ct_eq(&Sha256::digest(secret)).into()
}

/// The bearer token in the `Authorization` header, if there is one.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    credentials(headers, "bearer")
}

fn basic_password(headers: &HeaderMap) -> Option<String> {
    let encoded = credentials(headers, "basic")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (_user, password) = pair.split_once(':')?;
    Some(password.to_owned())
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = header(headers, AUTHORIZATION.as_str()).split_once(' ')?;
    given
        .eq_ignore_ascii_case(scheme)
        .then(|| credentials.trim())
}

#[cfg(test)]
mod tests {
    use lanegate_core::{ChatType, Platform, SessionSource};

    use super::*;

    /// The example in GitHub's guide to validating deliveries.
    #[test]
    fn githubs_published_signature_is_accepted_and_a_changed_body_is_not() {
        let source = Source {
            name: "code".into(),
            sender: Sender::GitHub,
            secret: "It's a Secret to Everybody".into(),
            chat: SessionSource::new(Platform::TELEGRAM, ChatType::Dm, "1"),
            events: None,
            prompt: String::new(),
        };
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let mut headers = HeaderMap::new();
        headers.insert("x-hub-signature-256", signature.parse().unwrap());
        assert_eq!(source.verify(&headers, b"Hello, World!", Millis(0)), Ok(()));
        assert!(
            source
                .verify(&headers, b"Hello, World?", Millis(0))
                .is_err()
        );
    }
}
