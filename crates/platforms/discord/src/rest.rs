//! The REST API, on serenity's routes and buckets but past its client. That client either retries a 429 for ever and
//! ignores `api_url`, or hides the rate-limit headers.

use std::time::Duration;

use lanegate_adapter::{Client, network_cause};
use parking_lot::Mutex;
use reqwest_012::RequestBuilder;
use reqwest_012::header::{AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use serde_json::Value;
use serenity::http::{LightMethod, Route};
use tokio::time::sleep;
use url::Url;

use crate::fault::Fault;
use crate::limits::Limits;

const SERENITY_ORIGIN: &str = "https://discord.com";
const DEADLINE: Duration = Duration::from_secs(10);
/// A longer wait for a bucket is left to the caller.
const SHORT_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Rest {
    authorization: String,
    origin: String,
    pub(crate) client: Client,
    limits: Mutex<Limits>,
}

impl Rest {
    pub(crate) fn new(token: &str, url: &Url) -> Self {
        let origin = url.as_str().trim_end_matches('/').to_owned();
        Self {
            authorization: format!("Bot {token}"),
            origin,
            client: Client::default(),
            limits: Mutex::new(Limits::new()),
        }
    }

    pub(crate) async fn get(&self, route: Route<'_>) -> Result<Value, Fault> {
        self.call(LightMethod::Get, route, |request| request).await
    }

    pub(crate) async fn json(
        &self,
        method: LightMethod,
        route: Route<'_>,
        body: &Value,
    ) -> Result<Value, Fault> {
        self.call(method, route, |request| request.json(body)).await
    }

    pub(crate) async fn empty(&self, method: LightMethod, route: Route<'_>) -> Result<(), Fault> {
        self.call(method, route, |request| request.header(CONTENT_LENGTH, 0))
            .await
            .map(drop)
    }

    pub(crate) async fn call(
        &self,
        method: LightMethod,
        route: Route<'_>,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Fault> {
        let bucket = (method, route.ratelimiting_bucket());
        let wait = self.limits.lock().wait(bucket);
        match wait {
            Duration::ZERO => {}
            wait if wait <= SHORT_WAIT => sleep(wait).await,
            wait => return Err(Fault::Limited(wait)),
        }
        let url = format!(
            "{}{}",
            self.origin,
            route.path().trim_start_matches(SERENITY_ORIGIN)
        );
        let request = self
            .client
            .get()
            .await
            .map_err(Fault::Passing)?
            .request(method.reqwest_method(), url);
        let request = request
            .header(AUTHORIZATION, &self.authorization)
            .header(USER_AGENT, serenity::constants::USER_AGENT);

        let response = complete(request.timeout(DEADLINE))
            .send()
            .await
            .map_err(|error| self.broke(&error))?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body =
            serde_json::from_slice(&response.bytes().await.map_err(|error| self.broke(&error))?)
                .unwrap_or_default();
        let mut limits = self.limits.lock();
        limits.note(bucket, status, &headers, &body);
        match status {
            200..300 => Ok(body),
            429 => Err(Fault::Limited(limits.wait(bucket))),
            _ => Err(Fault::of_answer(status, &body)),
        }
    }

    fn broke(&self, error: &reqwest_012::Error) -> Fault {
        if error.is_timeout() {
            self.client.renew();
        }
        Fault::Passing(format!("cannot reach Discord: {}", network_cause(error)))
    }
}

/// Discord writes its ids as strings.
pub(crate) fn id<Id: std::str::FromStr>(value: &Value) -> Option<Id> {
    value.as_str()?.parse().ok()
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
