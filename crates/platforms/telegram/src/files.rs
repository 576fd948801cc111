//! Downloading the files that users send, and uploading the files of a reply.

use std::io;
use std::path::Path;

use lanegate_adapter::Failure;
use lanegate_adapter::reqwest::multipart::{Form, Part};
use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use serde_json::{Value, json};
use tokio::fs;
use tokio::io::AsyncReadExt;

use crate::Telegram;
use crate::api::Api;
use crate::errors::is_rejected_with;
use crate::send::Sent;

const PHOTO_EXTENSIONS: &[&str] = &[".jpg", ".jpeg", ".png"];
const READ_BYTES: usize = 256 << 10;

#[async_trait]
impl Files for Telegram {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let path = self.api.file_path(attachment).await?;
        // A server in `--local` mode gives a path on its own disk.
        let is_local = Path::new(&path).is_absolute();
        if is_local && let Some(folder) = &self.local_files {
            return read_local(folder, Path::new(&path), into).await;
        }
        match self.api.download(&path).await {
            Ok(transfer) => transfer.save(into).await,
            Err(FetchError::Failed(reason)) if is_local => Err(FetchError::Failed(format!(
                "{reason}. The Bot API server keeps its files on disk; name its directory in \
                 local_files"
            ))),
            Err(error) => Err(error),
        }
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let upload = |request| self.api.upload_file(request, name, content);
        self.post(message, upload).await
    }
}

impl Api {
    async fn file_path(&self, attachment: &Attachment) -> Result<String, FetchError> {
        let request = json!({ "file_id": attachment.reference() });
        let file: Value = self.call("getFile", &request).await.map_err(fetch_error)?;
        match file["file_path"].as_str() {
            Some(path) => Ok(path.to_owned()),
            None => Err(FetchError::Failed("Telegram gave no path".to_owned())),
        }
    }

    async fn upload_file(
        &self,
        request: Value,
        name: &str,
        content: &[u8],
    ) -> Result<Sent, Failure> {
        if is_photo(name) {
            let form = form(&request, "photo", name, content);
            match self.upload("sendPhoto", form).await {
                // A photo has limits of size and shape that a document does not have.
                Err(failure) if failure.is_rejected() => {}
                result => return result,
            }
        }
        let form = form(&request, "document", name, content);
        self.upload("sendDocument", form).await
    }
}

fn fetch_error(failure: Failure) -> FetchError {
    if is_rejected_with(&failure, "too big") {
        FetchError::TooLarge
    } else if is_rejected_with(&failure, "temporarily unavailable") {
        // The server reports its own rate limits and outages as this kind of Bad Request.
        transient(failure.to_string())
    } else {
        failure.into()
    }
}

fn transient(reason: String) -> FetchError {
    FetchError::Transient {
        reason,
        retry_after: None,
    }
}

/// Reads a regular file inside `folder`. Its path contains the bot's token, so no error names it.
async fn read_local(folder: &Path, path: &Path, into: &mut Download) -> Result<(), FetchError> {
    let failed = |error: io::Error| {
        FetchError::Failed(format!("cannot read it from local_files: {}", error.kind()))
    };
    let folder = fs::canonicalize(folder).await.map_err(failed)?;
    let path = fs::canonicalize(path).await.map_err(failed)?;
    if !path.starts_with(folder) || !fs::metadata(&path).await.map_err(failed)?.is_file() {
        let reason = "the Bot API server gave a path that is not a file inside local_files";
        return Err(FetchError::Failed(reason.to_owned()));
    }
    let mut file = fs::File::open(path).await.map_err(failed)?;
    let mut buffer = Vec::with_capacity(READ_BYTES);
    while file.read_buf(&mut buffer).await.map_err(failed)? > 0 {
        into.push(&buffer)?;
        buffer.clear();
    }
    Ok(())
}

fn is_photo(name: &str) -> bool {
    let name = name.to_lowercase();
    PHOTO_EXTENSIONS
        .iter()
        .any(|extension| name.ends_with(extension))
}

/// The body of an upload, with the parameters of `request` and the file in `field`.
fn form(request: &Value, field: &'static str, name: &str, content: &[u8]) -> Form {
    let mut form = Form::new();
    for (parameter, value) in request.as_object().into_iter().flatten() {
        let text = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        form = form.text(parameter.clone(), text);
    }
    let file = Part::bytes(content.to_vec()).file_name(name.to_owned());
    form.part(field, file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::errors::read_result;

    #[test]
    fn only_a_failure_that_may_pass_is_transient() {
        let unavailable = "Bad Request: wrong file_id or the file is temporarily unavailable";
        let cases = [
            (429, "Too Many Requests", true),
            (502, "Bad Gateway", true),
            (400, unavailable, true),
            (400, "Bad Request: invalid file_id", false),
            (400, "Bad Request: file is too big", false),
        ];
        for (status, description, may_pass) in cases {
            let body = json!({ "ok": false, "description": description }).to_string();
            let error = fetch_error(read_result::<Value>(status, None, &body).unwrap_err());
            let is_transient = matches!(error, FetchError::Transient { .. });
            assert_eq!(is_transient, may_pass, "{description}");
        }
    }
}
