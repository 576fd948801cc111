//! Each sender's proof that a request is its own. Every comparison takes the same time, whatever it finds.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use lanegate_util::Millis;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::read::header;
use super::{Sender, Source};

const SLACK_WINDOW: Duration = Duration::from_secs(300);

/// Says which proof was expected.
#[derive(Debug, PartialEq, Eq)]
pub struct Unverified(pub &'static str);

impl Source {
    pub fn verify(&self, headers: &HeaderMap, body: &[u8], now: Millis) -> Result<(), Unverified> {
        let signed = |name, prefix, before: &str| {
            // PagerDuty sends several while a secret is being changed.
            let mut given = header(headers, name)
                .split(',')
                .filter_map(|it| it.trim().strip_prefix(prefix));
            let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes());
            let mac = mac.map(|mac| {
                mac.chain_update(before)
                    .chain_update(body)
                    .finalize()
                    .into_bytes()
            });
            mac.is_ok_and(|mac| {
                given.any(|it| hex::decode(it).is_ok_and(|it| it.ct_eq(&mac).into()))
            })
        };
        let knows_secret = || {
            let given = bearer(headers)
                .map(str::to_owned)
                .or_else(|| basic_password(headers));
            given.is_some_and(|given| same(&given, &self.secret))
        };
        let (is_proven, expected) = match self.sender {
            Sender::Alertmanager => (
                knows_secret(),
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
                knows_secret() || signed("x-signature-256", "sha256=", ""),
                "send the secret as a bearer token, or sign the body in X-Signature-256",
            ),
        };
        is_proven.then_some(()).ok_or(Unverified(expected))
    }
}

/// Hashed first, so that not even the length shows.
pub fn same(given: &str, secret: &str) -> bool {
    Sha256::digest(given).ct_eq(&Sha256::digest(secret)).into()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    credentials(headers, "bearer")
}

fn basic_password(headers: &HeaderMap) -> Option<String> {
    let pair = String::from_utf8(
        BASE64_STANDARD
            .decode(credentials(headers, "basic")?)
            .ok()?,
    )
    .ok()?;
    pair.split_once(':')
        .map(|(_, password)| password.to_owned())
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
        let headers = HeaderMap::from_iter([(
            "x-hub-signature-256".parse().unwrap(),
            signature.parse().unwrap(),
        )]);
        assert_eq!(source.verify(&headers, b"Hello, World!", Millis(0)), Ok(()));
        assert!(
            source
                .verify(&headers, b"Hello, World?", Millis(0))
                .is_err()
        );
    }
}
