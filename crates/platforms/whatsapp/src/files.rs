//! Downloads and uploads.

use lanegate_adapter::reqwest::multipart::{Form, Part};
use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use serde_json::json;

use crate::WhatsApp;
use crate::json::text;

const MAX_IMAGE_BYTES: usize = 5_000_000;
const MAX_AUDIO_OR_VIDEO_BYTES: usize = 16_000_000;

#[async_trait]
impl Files for WhatsApp {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let media = self
            .api
            .get(attachment.reference().unwrap_or_default(), &[])
            .await?;
        self.api
            .download(text(&media["url"]).unwrap_or_default(), into)
            .await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        if !self.is_open(message.route()).await? {
            return self.send_when_closed(message, name, false).await;
        }
        let (kind, media_type) = kind_of(name, content);
        let file = Part::bytes(content.to_vec())
            .file_name(name.to_owned())
            .mime_str(media_type)
            .map_err(|error| SendError::Rejected(error.to_string()))?;
        let form = Form::new().text("type", media_type).part("file", file);
        let uploaded = self.api.upload(form).await?;

        let mut media = json!({ "id": uploaded["id"] });
        if kind == "document" {
            media["filename"] = name.into();
        }
        self.send_tracked(message, kind, media).await
    }
}

/// The kind of message that can show a file, and its media type.
fn kind_of(name: &str, content: &[u8]) -> (&'static str, &'static str) {
    let size = content.len();
    match infer::get(content).map(|kind| kind.mime_type()) {
        Some(image @ ("image/jpeg" | "image/png")) if size <= MAX_IMAGE_BYTES => ("image", image),
        Some("audio/opus") if size <= MAX_AUDIO_OR_VIDEO_BYTES => ("audio", "audio/ogg"),
        Some("audio/mpeg") if size <= MAX_AUDIO_OR_VIDEO_BYTES => ("audio", "audio/mpeg"),
        Some("video/mp4") if size <= MAX_AUDIO_OR_VIDEO_BYTES => ("video", "video/mp4"),
        // WhatsApp takes only one type of text, so a table or a program goes as that.
        None if str::from_utf8(content).is_ok() => ("document", "text/plain"),
        _ => {
            let by_name = mime_guess::from_path(name).first_raw();
            ("document", by_name.unwrap_or("application/octet-stream"))
        }
    }
}
