//! Downloading the files that users send, and uploading the files of a reply.

use lanegate_adapter::reqwest::multipart::{Form, Part};
use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use serde_json::{Value, json};

use crate::api::Api;
use crate::errors::is_rejected_with;
use crate::send::{Sent, Target};

const PHOTO_EXTENSIONS: &[&str] = &[".jpg", ".jpeg", ".png"];

#[async_trait]
impl Files for Api {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let request = json!({ "file_id": attachment.reference() });
        let file: Value = match self.call("getFile", &request).await {
            Err(failure) if is_rejected_with(&failure, "too big") => {
                return Err(FetchError::TooLarge);
            }
            result => result?,
        };
        let Some(path) = file["file_path"].as_str() else {
            return Err(FetchError::Failed("Telegram gave no path".to_owned()));
        };
        self.download(path).await?.save(into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        self.check_connection().await?;
        let target = Target::of(message.route())?;
        if is_photo(name) {
            let form = form(&target, "photo", name, content);
            match self.upload::<Sent>("sendPhoto", form).await {
                // A photo has limits of size and shape that a document does not have.
                Err(failure) if failure.is_rejected() => {}
                result => return Ok(result?.into()),
            }
        }
        let form = form(&target, "document", name, content);
        let sent: Sent = self.upload("sendDocument", form).await?;
        Ok(sent.into())
    }
}

fn is_photo(name: &str) -> bool {
    let name = name.to_lowercase();
    PHOTO_EXTENSIONS
        .iter()
        .any(|extension| name.ends_with(extension))
}

/// The body of an upload, with the file in `field`.
fn form(target: &Target, field: &'static str, name: &str, content: &[u8]) -> Form {
    let mut form = Form::new().text("chat_id", target.chat_id.to_owned());
    if let Some(topic) = target.topic {
        form = form.text("message_thread_id", topic.to_string());
    }
    let file = Part::bytes(content.to_vec()).file_name(name.to_owned());
    form.part(field, file)
}
