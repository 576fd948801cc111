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
use crate::content::{FILE_ID_PREFIX, download_url};
use crate::errors::not_slack;
use crate::json::filled;

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// The stated type of a canvas, which is downloaded as HTML.
const CANVAS_TYPE: &str = "application/vnd.slack-docs";

#[async_trait]
impl Files for Api {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let not_kept = || FetchError::Failed("it is not kept by Slack".to_owned());
        let mut address = attachment.reference().ok_or_else(not_kept)?;
        let mut media_type = attachment.media_type();
        let described;
        if let Some(id) = address.strip_prefix(FILE_ID_PREFIX) {
            described = self.get("files.info", &[("file", id)]).await?;
            let file = &described["file"];
            address = download_url(file).ok_or_else(not_kept)?;
            media_type = file["mimetype"].as_str().unwrap_or(media_type);
            if let Some(name) = filled(&file["name"]) {
                into.set_name(name);
            }
        }
        let url = match Url::parse(address) {
            Ok(url) if self.is_slacks(&url) && !could_call_api(&url) => url,
            _ => return Err(not_kept()),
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
        let may_be_html = media_type.starts_with("text/") || media_type == CANVAS_TYPE;
        if is_html && (was_redirected || !may_be_html) {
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

/// Whether a request for this URL might run a method of the Web API, which would then act with the
/// bot's token. No file's path begins with an escape.
fn could_call_api(url: &Url) -> bool {
    let path = url.path().trim_start_matches('/');
    let first = path.split('/').next().unwrap_or_default();
    first.eq_ignore_ascii_case("api") || first.contains('%')
}

impl Api {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_web_api_is_known_however_its_path_is_written() {
        let is_api =
            |path| could_call_api(&Url::parse(&format!("http://127.0.0.1{path}")).unwrap());
        for path in ["/api/a.b", "//API/a.b", "/%61pi/a.b", "/files/../api/a.b"] {
            assert!(is_api(path), "{path}");
        }
        assert!(!is_api("/files-pri/T1-F1/download/api/a%20b.txt"));
    }
}
