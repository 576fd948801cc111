//! Microsoft's login, and the keys that sign its requests.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use super::api::refusal;
use super::{FakeTeams, Shared};

pub(super) const ISSUER: &str = "https://api.botframework.com";
pub(super) const ACCESS_TOKEN: &str = "CANARY-access-token";

/// Keys are slow to make, so all stand-ins take turns with these two.
static KEYS: [LazyLock<KeyPair>; 2] = [const { LazyLock::new(new_key) }; 2];

fn new_key() -> KeyPair {
    KeyPair::generate(KeySize::Rsa2048).expect("a new key")
}

pub(super) fn sign(key_number: usize, claims: &Value) -> String {
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": format!("key{key_number}") });
    let signed = [&header, claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let key = &KEYS[key_number % KEYS.len()];
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        signed.as_bytes(),
        &mut signature,
    )
    .expect("a signature");
    format!("{signed}.{}", BASE64.encode(signature))
}

pub(super) async fn configuration(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let url = format!("{}/keys", shared.state.borrow().url);
    Json(json!({ "issuer": ISSUER, "jwks_uri": url }))
}

pub(super) async fn keys(State(shared): State<Arc<Shared>>) -> Response {
    let answer = async {
        let key_number = shared.state.borrow().key_number;
        let public = KEYS[key_number % KEYS.len()].public_key();
        let key = json!({
            "kty": "RSA",
            "kid": format!("key{key_number}"),
            "n": BASE64.encode(public.modulus().big_endian_without_leading_zero()),
            "e": BASE64.encode(public.exponent().big_endian_without_leading_zero()),
            "endorsements": ["msteams", "webchat"],
        });
        Json(json!({ "keys": [key] })).into_response()
    };
    shared
        .record
        .serve("keys", &Value::Null, refusal, answer)
        .await
}

pub(super) async fn log_in(
    State(shared): State<Arc<Shared>>,
    Path(tenant): Path<String>,
    body: Bytes,
) -> Response {
    let form: Value = url::form_urlencoded::parse(&body).collect();
    let answer = async {
        let (error, code) = if tenant != FakeTeams::TENANT_ID
            || form["client_id"] != FakeTeams::APP_ID
        {
            ("unauthorized_client", 700_016)
        } else if form["client_secret"] != FakeTeams::APP_SECRET {
            ("invalid_client", 7_000_215)
        } else if form["scope"] != format!("{ISSUER}/.default") {
            ("invalid_scope", 70_011)
        } else {
            let token =
                json!({ "token_type": "Bearer", "access_token": ACCESS_TOKEN, "expires_in": 3599 });
            return Json(token).into_response();
        };
        let body = json!({ "error": error, "error_codes": [code] });
        (StatusCode::BAD_REQUEST, Json(body)).into_response()
    };
    shared
        .record
        .serve("token", &json!({ "tenant": tenant }), refusal, answer)
        .await
}
