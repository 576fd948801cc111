//! A world whose gateway listens, and a client for it.

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::patiently;
use crate::world::{Process, TAKES_WEBHOOKS, World};

pub(crate) const TOKEN: &str = "CANARY-http-token-0123456789";
pub(crate) const LISTENING: &str =
    "http.listen = '127.0.0.1:0'\nhttp.token = 'CANARY-http-token-0123456789'";

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    client: Client,
}

impl World {
    pub(crate) async fn listening(config: &str) -> (Self, Process, Api) {
        let (world, mut gateway) = Self::running(&format!("{LISTENING}\n{config}")).await;
        let api = Api::of(&mut gateway).await;
        (world, gateway, api)
    }
}

impl Api {
    /// Waits for the gateway to listen, and returns a client for its address.
    pub(crate) async fn of(gateway: &mut Process) -> Self {
        Self::at(gateway.logged_after("listening on ", 1).await)
    }

    /// Waits for the gateway to run, and returns a client for its public listener.
    pub(crate) async fn public(gateway: &mut Process) -> Self {
        let address = gateway.logged_after(TAKES_WEBHOOKS, 1).await;
        gateway.logs("is running").await;
        Self::at(format!("http://{address}"))
    }

    pub(crate) fn at(url: String) -> Self {
        Self {
            url,
            client: Client::builder().no_proxy().build().unwrap(),
        }
    }

    /// Begins a request that does not have the token.
    pub(crate) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, Value) {
        answer(self.request("GET", path).bearer_auth(TOKEN)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        answer(self.request("POST", path).bearer_auth(TOKEN).json(&body)).await
    }

    /// Posts a message from the user `u` in the chat `c`.
    pub(crate) async fn say(&self, text: &str) -> (u16, Value) {
        self.post(
            "/v1/messages",
            json!({ "chat_id": "c", "user_id": "u", "text": text }),
        )
        .await
    }
}

/// Sends a request, and returns its status and body. A body that is not JSON becomes a string.
pub(crate) async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = patiently("an HTTP answer", request.send()).await.unwrap();
    let status = response.status().as_u16();
    let text = response.text().await.unwrap();
    (
        status,
        serde_json::from_str(&text).unwrap_or(Value::String(text)),
    )
}
