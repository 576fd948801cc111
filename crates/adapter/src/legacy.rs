//! What the Telegram adapter still uses of reqwest 0.12. It is not part of the kit.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{BoxError, Download, FetchError};
use lanegate_util::causes;
use parking_lot::Mutex;
use reqwest_012::{RequestBuilder, Response};
use tokio::sync::OnceCell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Only a backstop, since each call has a deadline of its own.
const TIMEOUT: Duration = Duration::from_secs(300);

/// An HTTP client that is made on first use, because that reads the system's certificates.
#[derive(Default)]
pub struct Client(Mutex<Arc<OnceCell<reqwest_012::Client>>>);

impl Client {
    /// The client, which is made on the first call.
    pub async fn get(&self) -> Result<reqwest_012::Client, String> {
        let cell = self.0.lock().clone();
        let make = async || -> Result<_, BoxError> {
            let build = || {
                reqwest_012::Client::builder()
                    .connect_timeout(CONNECT_TIMEOUT)
                    .timeout(TIMEOUT)
                    .build()
            };
            Ok(tokio::task::spawn_blocking(build).await??)
        };
        cell.get_or_try_init(make)
            .await
            .cloned()
            .map_err(|error| causes(&*error))
    }

    /// For after a stall: the pool's other connections may be half open as well.
    pub fn renew(&self) {
        *self.0.lock() = Arc::default();
    }
}

/// Leaves out the outermost error, which quotes the URL and any token in it.
pub fn network_cause(error: &reqwest_012::Error) -> String {
    error
        .source()
        .map_or_else(|| "a network error".to_owned(), causes)
}

/// Begins a download, for [`save`] to finish.
pub async fn download(request: RequestBuilder) -> Result<Response, FetchError> {
    let response = request
        .send()
        .await
        .map_err(|error| FetchError::Failed(network_cause(&error)))?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(FetchError::Failed(format!("HTTP {}", status.as_u16()))),
    }
}

/// Finishes a download.
pub async fn save(mut response: Response, into: &mut Download) -> Result<(), FetchError> {
    while let Some(bytes) = response
        .chunk()
        .await
        .map_err(|error| FetchError::Failed(network_cause(&error)))?
    {
        into.push(&bytes)?;
    }
    Ok(())
}
