//! The Graph API's routes, and its answers about the app and the number.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{FakeWhatsApp, Shared};
use crate::Fault;
use crate::server::{bearer, change, parameters, status};

pub(super) const BUSINESS_ACCOUNT: &str = "2002";
const APP: &str = "3003";
const INVALID_TOKEN: u32 = 190;
pub(super) const BAD_PARAMETER: u32 = 100;
const PAIR_RATE_LIMIT: u32 = 131_056;

pub(super) async fn call(
    State(shared): State<Arc<Shared>>,
    Path((_, path)): Path<(String, String)>,
    request: Request,
) -> Response {
    let token = bearer(request.headers()).to_owned();
    let (parameters, upload) = parameters(request).await;
    let (id, edge) = path.split_once('/').unwrap_or((&path, ""));
    let method = match (id, edge) {
        (_, "messages") if parameters["status"] == "read" => "typing",
        ("debug_token", _) => id,
        (_, "") if id.starts_with('f') => "media_url",
        (_, "") => "number",
        _ => edge,
    };
    let answer = async {
        let expected = match method {
            "subscriptions" => format!("{APP}|{}", FakeWhatsApp::APP_SECRET),
            _ => FakeWhatsApp::TOKEN.to_owned(),
        };
        if token != expected {
            return error(401, INVALID_TOKEN, "Invalid OAuth access token");
        }
        match (method, upload) {
            ("messages", _) => shared.send(&parameters),
            ("media", Some(upload)) => {
                let id = change(&shared.state, |state| {
                    let id = (state.uploads.len() + 1).to_string();
                    state.uploads.insert(id.clone(), upload);
                    id
                });
                Json(json!({ "id": id })).into_response()
            }
            _ => match shared.read(method, id) {
                Some(answer) => Json(answer).into_response(),
                None => error(400, BAD_PARAMETER, "Unsupported get request"),
            },
        }
    };
    shared
        .record
        .serve(method, &parameters, refusal, answer)
        .await
}

impl Shared {
    fn read(&self, method: &str, id: &str) -> Option<Value> {
        let state = self.state.borrow();
        if let Some(answer) = state.answers.get(method) {
            return Some(answer.clone());
        }
        let list = |item| json!({ "data": [item] });
        Some(match method {
            "typing" => json!({ "success": true }),
            "number" if id == FakeWhatsApp::NUMBER_ID => {
                json!({ "id": id, "display_phone_number": format!("+{}", FakeWhatsApp::NUMBER) })
            }
            "media_url" => json!({ "id": id, "url": format!("{}/files/{id}", state.url) }),
            "debug_token" => {
                let scope = json!({ "scope": "whatsapp_business_management", "target_ids": [BUSINESS_ACCOUNT] });
                json!({ "data": { "app_id": APP, "expires_at": 0, "granular_scopes": [scope] } })
            }
            "subscriptions" => list(
                json!({ "object": "whatsapp_business_account", "fields": [{ "name": "messages" }] }),
            ),
            "phone_numbers" => list(json!({ "id": FakeWhatsApp::NUMBER_ID })),
            "subscribed_apps" => list(json!({ "whatsapp_business_api_data": { "id": APP } })),
            "message_templates" => list(json!({
                "name": FakeWhatsApp::TEMPLATE,
                "language": "en",
                "status": "APPROVED",
                "components": [{ "type": "BODY", "text": "News: {{1}}" }],
            })),
            _ => return None,
        })
    }
}

pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Vec<u8>, StatusCode> {
    if bearer(&headers) != FakeWhatsApp::TOKEN {
        return Err(StatusCode::UNAUTHORIZED);
    }
    shared.record.download(&name).ok_or(StatusCode::NOT_FOUND)
}

pub(super) fn error(http_status: u16, code: u32, message: &str) -> Response {
    let error = json!({ "message": message, "type": "OAuthException", "code": code });
    (status(http_status), Json(json!({ "error": error }))).into_response()
}

fn refusal(fault: Fault) -> Response {
    match fault {
        Fault::Refuse(http_status, code) => match code.parse() {
            Ok(code) => error(http_status, code, "Refused"),
            Err(_) => status(http_status).into_response(),
        },
        Fault::RetryAfter(seconds) => {
            let limited = error(400, PAIR_RATE_LIMIT, "Pair rate limit hit");
            ([("retry-after", seconds.to_string())], limited).into_response()
        }
        _ => panic!("WhatsApp has no such fault"),
    }
}
