//! Downloads and uploads, which go to Slack's file servers and not to its Web API.

use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_adapter::reqwest::header::CONTENT_TYPE;
use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use serde_json::json;
use url::Url;

use crate::api::Api;
use crate::errors::not_slack;

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);

#[async_trait]
impl Files for Api {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let url = match attachment.reference().map(Url::parse) {
            Some(Ok(url)) if self.may_receive_token(&url) => url,
            _ => return Err(FetchError::Failed("it is not kept by Slack".to_owned())),
        };
        let request = self
            .http
            .get(url.clone())
            .await?
            .bearer_auth(&self.bot_token);
        let transfer = self.http.download(request).await?;

        // Without the scope, Slack answers with its sign-in page.
        let is_html = transfer
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|content_type| content_type.as_bytes().starts_with(b"text/html"));
        let was_redirected = *transfer.url() != url;
        if is_html && (was_redirected || !attachment.media_type().starts_with("text/")) {
            return Err(FetchError::Failed(
                "Slack did not hand it over. Does the app have the scope files:read?".to_owned(),
            ));
        }
        transfer.save(into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        // Nothing shows in the chat until the upload is completed below.
        let file_id = self
            .upload(name, content)
            .await
            .map_err(Failure::safe_to_repeat)?;
        let mut request = json!({
            "files": [{ "id": file_id, "title": name }],
            "channel_id": message.route().chat_id(),
        });
        if let Some(thread) = message.route().thread_id() {
            request["thread_ts"] = thread.into();
        }
        self.post("files.completeUploadExternal", &request).await?;
        Ok(Receipt::new(file_id))
    }
}

impl Api {
    /// A download needs the bot token, which must go to no host but Slack's.
    fn may_receive_token(&self, url: &Url) -> bool {
        let is_slack_host = url
            .domain()
            .is_some_and(|host| host.ends_with(".slack.com"));
        (url.scheme() == "https" && is_slack_host) || url.origin() == self.url.origin()
    }

    /// Uploads a file without sharing it, and returns its id.
    async fn upload(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let length = content.len().to_string();
        let query = [("filename", name), ("length", &length)];
        let target = self.get("files.getUploadURLExternal", &query).await?;
        let url = target["upload_url"].as_str().ok_or_else(not_slack)?;
        let file_id = target["file_id"].as_str().ok_or_else(not_slack)?;

        let request = self
            .http
            .post(url)
            .await?
            .header(CONTENT_TYPE, "application/octet-stream")
            .body(content.to_vec())
            .timeout(UPLOAD_TIMEOUT);
        let status = self.http.send(request).await?.status().as_u16();
        let problem = format!("Slack answered the upload with HTTP {status}");
        match status {
            200..300 => Ok(file_id.to_owned()),
            429 | 500.. => Err(Failure::unavailable(problem)),
            _ => Err(Failure::rejected(problem)),
        }
    }
}
