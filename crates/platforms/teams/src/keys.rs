//! The keys with which Microsoft signs its requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use lanegate_adapter::connector::Url;
use lanegate_adapter::{Failure, HttpClient};
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};
use tokio::time::Instant;

const LIFETIME: Duration = Duration::from_hours(24);
/// Anyone can name an unknown key, so that leads to a request only this often.
const LOOKUP_GAP: Duration = Duration::from_secs(60);
const RETRY_GAP: Duration = Duration::from_secs(2);
/// Both requests must fit into the time that the gateway gives for checking a request.
const TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct SigningKey {
    pub(crate) key: DecodingKey,
    /// The channels that it may sign for. If there are none, it may sign for any.
    pub(crate) endorsements: Vec<String>,
}

type KeysById = HashMap<String, Arc<SigningKey>>;

pub(crate) struct Keys {
    http: HttpClient,
    openid_url: Url,
    known: RwLock<Option<(KeysById, Instant)>>,
    /// It is locked during a renewal.
    last_renewal: Mutex<Option<Renewal>>,
}

struct Renewal {
    next_at: Instant,
    result: Result<(), Failure>,
}

impl Keys {
    pub(crate) fn new(openid_url: Url, http: HttpClient) -> Self {
        Self {
            http,
            openid_url,
            known: RwLock::default(),
            last_renewal: Mutex::default(),
        }
    }

    /// The key with this id, if Microsoft has one. It fails if that cannot be found out.
    pub(crate) async fn find(&self, id: &str) -> Result<Option<Arc<SigningKey>>, Failure> {
        let (key, is_fresh) = self.look_up(id).await;
        if key.is_some() && is_fresh {
            return Ok(key);
        }
        let renewed = self.renew(is_fresh).await;
        match self.look_up(id).await {
            // An old key is better than refusing messages that will not come again.
            (Some(key), _) => Ok(Some(key)),
            (None, _) => renewed.map(|()| None),
        }
    }

    /// Fetches the keys unless there are some, so that a failure shows before a request is refused.
    pub(crate) async fn prepare(&self) -> Result<(), Failure> {
        if self.known.read().await.is_some() {
            return Ok(());
        }
        self.renew(false).await
    }

    async fn look_up(&self, id: &str) -> (Option<Arc<SigningKey>>, bool) {
        match &*self.known.read().await {
            Some((keys, at)) => (keys.get(id).cloned(), at.elapsed() < LIFETIME),
            None => (None, false),
        }
    }

    async fn renew(&self, is_for_unknown_key: bool) -> Result<(), Failure> {
        let asked_at = Instant::now();
        let mut last = self.last_renewal.lock().await;
        if let Some(last) = last.as_ref().filter(|last| asked_at < last.next_at) {
            return last.result.clone();
        }
        let fetched = self.fetch().await;
        let gap = match &fetched {
            Ok(_) if !is_for_unknown_key => Duration::ZERO,
            Err(_) if self.known.read().await.is_none() => RETRY_GAP,
            _ => LOOKUP_GAP,
        };
        let result = match fetched {
            Ok(keys) => {
                *self.known.write().await = Some((keys, Instant::now()));
                Ok(())
            }
            Err(failure) => Err(failure),
        };
        *last = Some(Renewal {
            next_at: Instant::now() + gap,
            result: result.clone(),
        });
        result
    }

    pub(crate) async fn fetch(&self) -> Result<KeysById, Failure> {
        let configuration = self.get(self.openid_url.as_str()).await?;
        let Some(url) = configuration["jwks_uri"].as_str() else {
            return Err(Failure::unavailable("openid_url does not lead to any keys"));
        };
        let set = self.get(url).await?;
        let keys: KeysById = set["keys"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(read_key)
            .collect();
        if keys.is_empty() {
            return Err(Failure::unavailable("Microsoft's list of keys is empty"));
        }
        Ok(keys)
    }

    async fn get(&self, url: &str) -> Result<Value, Failure> {
        let request = self.http.get(url).await?.timeout(TIMEOUT);
        let response = self.http.send(request).await?;
        if !response.status().is_success() {
            return Err(response.failure());
        }
        Ok(response.json())
    }
}

fn read_key(jwk: &Value) -> Option<(String, Arc<SigningKey>)> {
    let key = SigningKey {
        key: DecodingKey::from_rsa_components(jwk["n"].as_str()?, jwk["e"].as_str()?).ok()?,
        endorsements: serde_json::from_value(jwk["endorsements"].clone()).unwrap_or_default(),
    };
    Some((jwk["kid"].as_str()?.to_owned(), Arc::new(key)))
}
