//! Checks that a request comes from Meta.

use hmac::{Hmac, KeyInit, Mac};
use lanegate_adapter::connector::{Request, Verdict, Webhook};
use lanegate_core::{AdapterError, Inbox, async_trait};
use serde_json::Value;
use sha2::Sha256;

use crate::WhatsApp;
use crate::ingest::changes;

#[async_trait]
impl Webhook for WhatsApp {
    async fn verify(&self, request: &Request) -> Verdict {
        if request.is_get() {
            return self.shake_hands(request);
        }
        if !self.is_signed(request) {
            return Verdict::unauthorized("X-Hub-Signature-256 does not match app_secret");
        }
        match request.json::<Value>() {
            Ok(_) => Verdict::Accept,
            Err(_) => Verdict::bad_request("expected JSON, nested at most 127 levels deep"),
        }
    }

    async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError> {
        let body = request.json().unwrap_or_default();
        Ok(self.ingest_body(&body, inbox).await?)
    }

    /// An app has one address for all its numbers.
    fn is_addressed_by(&self, request: &Request) -> bool {
        let body = request.json().unwrap_or_default();
        changes(&body).any(|change| self.is_own(&change["value"]))
    }
}

impl WhatsApp {
    /// Meta checks a new address in this way.
    fn shake_hands(&self, request: &Request) -> Verdict {
        let token = request.query("hub.verify_token").unwrap_or_default();
        if !self.config.verify_token.matches(token) {
            return Verdict::unauthorized("hub.verify_token does not match verify_token");
        }
        match (request.query("hub.mode"), request.query("hub.challenge")) {
            (Some("subscribe"), Some(challenge)) => Verdict::text(challenge),
            _ => Verdict::bad_request("expected hub.mode=subscribe and hub.challenge"),
        }
    }

    fn is_signed(&self, request: &Request) -> bool {
        let header = request.header("X-Hub-Signature-256").unwrap_or_default();
        let Some(Ok(signature)) = header.strip_prefix("sha256=").map(hex::decode) else {
            return false;
        };
        Hmac::<Sha256>::new_from_slice(self.config.app_secret.expose().as_bytes()).is_ok_and(
            |mac| {
                mac.chain_update(request.body())
                    .verify_slice(&signature)
                    .is_ok()
            },
        )
    }
}
