//! Pictures and files, as far as they work without Microsoft Graph.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lanegate_adapter::connector::Url;
use lanegate_adapter::{Failure, is_in_domains};
use lanegate_core::{
    Attachment, Download, FetchError, Files, Outbound, Receipt, SendError, async_trait,
};
use serde_json::{Value, json};

use crate::Teams;
use crate::activity::is_dm;
use crate::send::with_attachment;

const MAX_PICTURE_BYTES: usize = 1_000_000;
/// Where people's OneDrives are, in each of Microsoft's clouds.
const ONEDRIVE_DOMAINS: [&str; 4] = [
    "sharepoint.com",
    "sharepoint.us",
    "sharepoint-mil.us",
    "sharepoint.cn",
];

/// An attachment that the bot can download.
pub(crate) fn read(attachment: &Value) -> Option<Attachment> {
    let content_type = attachment["contentType"].as_str()?;
    if content_type == "application/vnd.microsoft.teams.file.download.info" {
        let name = attachment["name"].as_str().unwrap_or_default();
        let media_type = mime_guess::from_path(name).first_or_octet_stream();
        let url = attachment["content"]["downloadUrl"].as_str()?;
        return Some(
            Attachment::of_type(media_type.as_ref())
                .with_name(name)
                .with_reference(url),
        );
    }
    let kind = match content_type.split_once('/')? {
        ("image", _) => "photo",
        ("audio", _) => "voice",
        _ => return None,
    };
    Some(Attachment::new(kind).with_reference(attachment["contentUrl"].as_str()?))
}

impl Teams {
    /// Whether a URL is on the host of a `serviceUrl` that has been signed for this bot.
    pub(crate) async fn is_on_service(&self, url: &Url) -> Result<bool, Failure> {
        Ok(self
            .api
            .service_origins()
            .await?
            .contains(&url.origin().ascii_serialization()))
    }

    /// Checks an address that has come in an activity's body, which its token does not cover.
    pub(crate) async fn may_use(&self, url: &Url) -> Result<bool, Failure> {
        Ok(is_in_domains(url, &ONEDRIVE_DOMAINS) || self.is_on_service(url).await?)
    }
}

#[async_trait]
impl Files for Teams {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let foreign =
            || FetchError::Failed("its address is neither Teams's nor a OneDrive's".to_owned());
        let url = Url::parse(attachment.reference().unwrap_or_default()).map_err(|_| foreign())?;
        if !self.may_use(&url).await? {
            return Err(foreign());
        }
        let mut request = self.api.http.get(url.clone()).await?;
        // A OneDrive's URL carries a permission of its own.
        if self.is_on_service(&url).await? {
            request = request.bearer_auth(self.api.login.token().await?);
        }
        self.api.http.download(request).await?.save(into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let route = message.route();
        match infer::get(content).map(|kind| kind.mime_type()) {
            Some(picture @ ("image/png" | "image/jpeg" | "image/gif"))
                if content.len() <= MAX_PICTURE_BYTES =>
            {
                let url = format!("data:{picture};base64,{}", BASE64_STANDARD.encode(content));
                let inline = json!({ "contentType": picture, "contentUrl": url, "name": name });
                self.api.post(route, &with_attachment(inline)).await
            }
            _ if is_dm(route.chat_id()) => self.send_with_consent(message, name, content).await,
            _ => Err(SendError::Rejected(
                "outside a DM, a bot can send only a PNG, JPEG or GIF of up to 1 MB".to_owned(),
            )),
        }
    }
}
