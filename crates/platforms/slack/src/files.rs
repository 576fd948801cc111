use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use reqwest_012::header::CONTENT_TYPE;
use serde_json::json;
use url::Url;

use crate::api::Api;
use crate::fault::Fault;

#[async_trait]
impl Files for Api {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let url = attachment
            .reference()
            .and_then(|url| Url::parse(url).ok())
            .filter(|url| self.may_have_token(url));
        let url = url.ok_or_else(|| FetchError::Failed("it is not kept by Slack".to_owned()))?;
        let request = self
            .transfers
            .get()
            .await
            .map_err(FetchError::Failed)?
            .get(url.clone());
        let response =
            lanegate_adapter::download(request.bearer_auth(&self.bot_token.token_value.0)).await?;
        // Without the scope, Slack answers with its sign-in page.
        let is_page = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        if is_page && (*response.url() != url || !attachment.media_type().starts_with("text/")) {
            return Err(FetchError::Failed(
                "Slack did not hand it over. Does the app have the scope files:read?".to_owned(),
            ));
        }
        lanegate_adapter::save(response, into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        // Nothing shows in the chat before the last step.
        let unsent = |error| match error {
            SendError::Unconfirmed(cause) => SendError::NotSent(cause),
            other => other,
        };
        let file_id = self.upload(name, content).await.map_err(unsent)?;
        let mut request = json!({ "files": [{ "id": file_id, "title": name }], "channel_id": message.route().chat_id() });
        if let Some(thread) = message.route().thread_id() {
            request["thread_ts"] = thread.into();
        }
        self.post("files.completeUploadExternal", &request).await?;
        Ok(Receipt::new(file_id))
    }
}

impl Api {
    fn may_have_token(&self, url: &Url) -> bool {
        let is_slacks = url.scheme() == "https"
            && url
                .domain()
                .is_some_and(|host| host.ends_with(".slack.com"));
        is_slacks || url.origin() == self.url.origin()
    }

    async fn upload(&self, name: &str, content: &[u8]) -> Result<String, SendError> {
        let place = self
            .get(
                "files.getUploadURLExternal",
                &[("filename", name), ("length", &content.len().to_string())],
            )
            .await?;
        let (url, file_id) = place["upload_url"]
            .as_str()
            .zip(place["file_id"].as_str())
            .ok_or_else(Fault::not_slack)?;
        let request = self
            .transfers
            .get()
            .await
            .map_err(SendError::NotSent)?
            .post(url);
        let request = request
            .header(CONTENT_TYPE, "application/octet-stream")
            .body(content.to_vec());
        let status = request
            .send()
            .await
            .map_err(|error| lanegate_adapter::network_fault("Slack", &error))?
            .status();
        let refusal = format!("Slack answered the upload with HTTP {}", status.as_u16());
        match status.as_u16() {
            200..300 => Ok(file_id.to_owned()),
            429 | 500.. => Err(SendError::NotSent(refusal)),
            _ => Err(SendError::Rejected(refusal)),
        }
    }
}
