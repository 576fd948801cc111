use std::time::Duration;

use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use reqwest_012::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::api::Api;
use crate::errors::Fault;
use crate::send::{Sent, target};

const UPLOAD_DEADLINE: Duration = Duration::from_secs(240);

#[async_trait]
impl Files for Api {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let failed = |fault| match fault {
            Fault::Refused(words) if words.contains("too big") => FetchError::TooLarge,
            fault => FetchError::Failed(fault.to_string()),
        };
        let file: Value = self
            .post("getFile", &json!({ "file_id": attachment.reference() }))
            .await
            .map_err(failed)?;
        let path = file["file_path"]
            .as_str()
            .ok_or_else(|| FetchError::Failed("Telegram gave no path".to_owned()))?;
        lanegate_adapter::save(
            lanegate_adapter::download(self.file(path).await.map_err(failed)?).await?,
            into,
        )
        .await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        self.check_connection()
            .await
            .map_err(|fault| SendError::NotSent(fault.to_string()))?;
        let target = target(message.route())?;
        let upload = |method, field| {
            let text = |value: &Value| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            };
            let fields = target.as_object().into_iter().flatten();
            let form = fields.fold(Form::new(), |form, (key, value)| {
                form.text(key.clone(), text(value))
            });
            let file = Part::bytes(content.to_vec()).file_name(name.to_owned());
            self.post_with::<Sent>(method, UPLOAD_DEADLINE, move |request| {
                request.multipart(form.part(field, file))
            })
        };
        if [".jpg", ".jpeg", ".png"]
            .iter()
            .any(|ending| name.to_lowercase().ends_with(ending))
        {
            match upload("sendPhoto", "photo").await {
                // A photo has limits of size and shape that a document has not.
                Err(Fault::Refused(_)) => {}
                sent => return Ok(sent?.into()),
            }
        }
        Ok(upload("sendDocument", "document").await?.into())
    }
}
