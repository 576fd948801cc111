//! Downloads and uploads. In an encrypted room, each file has a key of its own.

use std::io::{Cursor, Read};
use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use matrix_sdk_crypto::{AttachmentDecryptor, AttachmentEncryptor, MediaEncryptionInfo};
use ruma::OwnedMxcUri;
use ruma::api::client::authenticated_media::get_content;
use ruma::api::client::media::create_content;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::Matrix;

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);
const BYTES: &str = "application/octet-stream";

#[async_trait]
impl Files for Matrix {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let file: Value =
            serde_json::from_str(attachment.reference().unwrap_or_default()).unwrap_or_default();
        // The bot's own homeserver fetches another server's file, so the token goes nowhere else.
        let uri = OwnedMxcUri::from(file["url"].as_str().unwrap_or_default());
        let request = get_content::v1::Request::from_uri(&uri)
            .map_err(|_| FetchError::Failed("its address is not a homeserver's".to_owned()))?;
        self.api.download(request, into).await?;
        if file["key"].is_null() {
            return Ok(());
        }
        let encrypted = into.take();
        match spawn_blocking(move || decrypt(encrypted, &file)).await {
            Ok(Some(content)) => into.push(&content),
            _ => Err(FetchError::Failed("it cannot be decrypted".to_owned())),
        }
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let target = self.target(message.route()).await?;
        let by_name = || mime_guess::from_path(name).first_raw().unwrap_or(BYTES);
        let media_type = infer::get(content).map_or_else(by_name, |kind| kind.mime_type());
        let kind = match media_type.split_once('/') {
            Some(("image", "png" | "jpeg" | "gif" | "webp")) => "m.image",
            Some(("audio", _)) => "m.audio",
            Some(("video", _)) => "m.video",
            _ => "m.file",
        };
        let mut event = json!({
            "msgtype": kind,
            "body": name,
            "filename": name,
            "info": { "mimetype": media_type, "size": content.len() },
            "m.mentions": {},
        });

        let content = content.to_vec();
        if target.room.is_encrypted() {
            let Ok(Some((encrypted, keys))) = spawn_blocking(move || encrypt(content)).await else {
                return Err(SendError::NotSent(
                    "the file could not be encrypted".to_owned(),
                ));
            };
            event["file"] = json!(keys);
            event["file"]["url"] = json!(self.upload(encrypted, BYTES).await?);
        } else {
            event["url"] = json!(self.upload(content, media_type).await?);
        }
        Ok(Receipt::new(self.post(&target, message, event).await?))
    }
}

impl Matrix {
    async fn upload(&self, content: Vec<u8>, media_type: &str) -> Result<OwnedMxcUri, Failure> {
        let mut request = create_content::v3::Request::new(content);
        request.content_type = Some(media_type.to_owned());
        Ok(self
            .api
            .call_within(UPLOAD_TIMEOUT, request)
            .await?
            .content_uri)
    }
}

/// It fails if the file is not the one that its message describes.
fn decrypt(encrypted: Vec<u8>, file: &Value) -> Option<Vec<u8>> {
    let keys = serde_json::from_str(&file.to_string()).ok()?;
    let mut source = Cursor::new(encrypted);
    let mut content = Vec::new();
    AttachmentDecryptor::new(&mut source, keys)
        .ok()?
        .read_to_end(&mut content)
        .ok()?;
    Some(content)
}

fn encrypt(content: Vec<u8>) -> Option<(Vec<u8>, MediaEncryptionInfo)> {
    let mut source = Cursor::new(content);
    let mut encryptor = AttachmentEncryptor::new(&mut source);
    let mut encrypted = Vec::new();
    encryptor.read_to_end(&mut encrypted).ok()?;
    Some((encrypted, encryptor.finish()))
}
