//! Downloads files. Their URLs are signed, so the requests do not have the bot's token.

use lanegate_adapter::Transfer;
use lanegate_core::{Download, FetchError};
use serde_json::Value;

use crate::endpoint::Endpoint;
use crate::message::Origin;
use crate::rest::Rest;

impl Rest {
    /// A message can wait in the inbox for longer than its files' URLs last. So after a refusal, the
    /// message is fetched again for a new URL.
    pub(crate) async fn download(
        &self,
        reference: &str,
        into: &mut Download,
    ) -> Result<(), FetchError> {
        let (url, origin) = Origin::split(reference);
        let refusal = match self.start_download(url).await {
            Ok(transfer) => return transfer.save(into).await,
            Err(refusal @ FetchError::Failed(_)) => refusal,
            Err(error) => return Err(error),
        };
        let Some(Origin { channel, message }) = origin else {
            return Err(refusal);
        };
        let message = match self.get(Endpoint::Message(channel, message)).await {
            Ok(message) => message,
            Err(failure) if failure.is_rejected() => {
                let reason = format!("{refusal}, and its message cannot be read again: {failure}");
                return Err(FetchError::Failed(reason));
            }
            Err(failure) => return Err(failure.into()),
        };
        let Some(renewed) = find_url(&message, unsigned(url)) else {
            return Err(refusal);
        };
        self.start_download(renewed).await?.save(into).await
    }

    async fn start_download(&self, url: &str) -> Result<Transfer, FetchError> {
        let request = self.http.get(url).await?;
        self.http.download(request).await
    }
}

/// Finds the URL, anywhere in a message, that is `address` with a signature. The JSON parser has
/// limited the message's depth.
fn find_url<'a>(message: &'a Value, address: &str) -> Option<&'a str> {
    match message {
        Value::Array(items) => items.iter().find_map(|item| find_url(item, address)),
        Value::Object(fields) => {
            for field in ["url", "proxy_url"] {
                if let Some(url) = message[field].as_str()
                    && unsigned(url) == address
                {
                    return Some(url);
                }
            }
            fields.values().find_map(|value| find_url(value, address))
        }
        _ => None,
    }
}

fn unsigned(url: &str) -> &str {
    url.split_once('?').map_or(url, |(address, _)| address)
}
