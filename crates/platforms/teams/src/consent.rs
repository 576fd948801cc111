//! Sends a file in a DM. The person must accept it first, and it then goes into their OneDrive.
//!
//! Meanwhile the file waits in the outbox, and only the state of the offer is stored here.

use std::time::{Duration, SystemTime};

use lanegate_adapter::Failure;
use lanegate_adapter::connector::Url;
use lanegate_adapter::reqwest::Method;
use lanegate_core::{AdapterData, InboxError, Outbound, Receipt, SendError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::Teams;
use crate::api::store_failed;
use crate::send::with_attachment;

const OFFERS: &str = "offers";
const MAX_OFFERS: usize = 20;
/// By then its send has been given up.
const LIFETIME: Duration = Duration::from_hours(31 * 24);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);
const WAITS: &str = "it waits for the person to accept the file";

#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    send_id: i64,
    made_at: SystemTime,
    card_id: Option<String>,
    stage: Stage,
}

#[derive(Clone, Serialize, Deserialize)]
enum Stage {
    /// The card may not have arrived.
    Posting,
    Open,
    Declined,
    /// With the `uploadInfo` that Teams has given.
    Accepted(Value),
    Uploaded(Value),
}

/// Each chat's latest offers.
pub(crate) struct Offers {
    data: AdapterData,
    /// Both sends and activities change them.
    changing: Mutex<()>,
}

impl Offers {
    pub(crate) fn new(data: AdapterData) -> Self {
        Self {
            data,
            changing: Mutex::default(),
        }
    }

    /// Records the `value` of a `fileConsent/invoke`.
    pub(crate) async fn note_answer(
        &self,
        chat_id: &str,
        answer: &Value,
    ) -> Result<(), InboxError> {
        let stage = match answer["action"].as_str() {
            Some("accept") => Stage::Accepted(answer["uploadInfo"].clone()),
            _ => Stage::Declined,
        };
        let is_answered = |offer: &&mut Offer| {
            answer["context"]["send"] == offer.send_id
                && matches!(offer.stage, Stage::Posting | Stage::Open)
        };
        self.change(chat_id, |offers| {
            if let Some(offer) = offers.iter_mut().find(is_answered) {
                offer.stage = stage;
            }
        })
        .await
    }

    async fn all(&self, chat_id: &str) -> Result<Vec<Offer>, InboxError> {
        let stored = self.data.chat(chat_id).get(OFFERS).await?;
        let mut offers: Vec<Offer> = stored.unwrap_or_default();
        offers.retain(|offer| offer.made_at.elapsed().unwrap_or_default() < LIFETIME);
        Ok(offers)
    }

    async fn put(&self, chat_id: &str, offer: Offer) -> Result<(), Failure> {
        let changed = self.change(chat_id, |offers| {
            offers.retain(|other| other.send_id != offer.send_id);
            offers.insert(0, offer);
            offers.truncate(MAX_OFFERS);
        });
        changed.await.map_err(store_failed)
    }

    async fn remove(&self, chat_id: &str, send_id: i64) {
        let removed = self.change(chat_id, |offers| {
            offers.retain(|offer| offer.send_id != send_id)
        });
        // If this fails, later offers push it out.
        let _ = removed.await;
    }

    async fn change(
        &self,
        chat_id: &str,
        change: impl FnOnce(&mut Vec<Offer>),
    ) -> Result<(), InboxError> {
        let _changing = self.changing.lock().await;
        let mut offers = self.all(chat_id).await?;
        change(&mut offers);
        self.data.chat(chat_id).set(OFFERS, &offers).await
    }
}

impl Teams {
    /// Does the next step for a file. The gateway calls again when the person has answered.
    pub(crate) async fn send_with_consent(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let route = message.route();
        let send_id = message.id();
        let offers = self
            .offers
            .all(route.chat_id())
            .await
            .map_err(store_failed)?;
        let open_count = offers
            .iter()
            .filter(|offer| matches!(offer.stage, Stage::Open))
            .count();
        let Some(offer) = offers.into_iter().find(|offer| offer.send_id == send_id) else {
            // Otherwise the oldest offer would be forgotten, and its file would be offered again.
            if open_count >= MAX_OFFERS {
                return Err(SendError::Rejected(format!(
                    "the person has not answered {MAX_OFFERS} offers of files"
                )));
            }
            self.offer(message, name, content.len()).await?;
            return Err(SendError::MustWait(WAITS.to_owned()));
        };

        let result = match &offer.stage {
            Stage::Posting => {
                self.offer(message, name, content.len()).await?;
                return Err(SendError::MustWait(WAITS.to_owned()));
            }
            Stage::Open => return Err(SendError::MustWait(WAITS.to_owned())),
            // That is their choice, and no fault to report.
            Stage::Declined => Ok(Receipt::default()),
            Stage::Accepted(upload) => {
                match self.upload(upload, content).await {
                    // OneDrive's trouble must not hold up the chat.
                    Err(failure) if !failure.is_rejected() => {
                        return Err(SendError::MustWait(format!(
                            "the upload will be tried again: {failure}"
                        )));
                    }
                    result => result?,
                }
                let uploaded = Offer {
                    stage: Stage::Uploaded(upload.clone()),
                    ..offer.clone()
                };
                self.offers.put(route.chat_id(), uploaded).await?;
                Ok(self.api.post(route, &file_card(upload)).await?)
            }
            Stage::Uploaded(upload) => Ok(self.api.post(route, &file_card(upload)).await?),
        };
        self.offers.remove(route.chat_id(), send_id).await;
        if let Some(card_id) = &offer.card_id {
            // Its buttons would do nothing any more.
            let _ = self
                .api
                .call(Method::DELETE, route, &["activities", card_id], None)
                .await;
        }
        result
    }

    async fn offer(&self, message: &Outbound, name: &str, size: usize) -> Result<(), SendError> {
        let send_id = message.id();
        let context = json!({ "send": send_id });
        let card = json!({
            "contentType": "application/vnd.microsoft.teams.card.file.consent",
            "name": name,
            "content": { "description": name, "sizeInBytes": size, "acceptContext": context, "declineContext": context },
        });
        let chat_id = message.route().chat_id();
        // It is stored first, since the answer may come before the card's receipt.
        let offer = Offer {
            send_id,
            made_at: SystemTime::now(),
            card_id: None,
            stage: Stage::Posting,
        };
        self.offers.put(chat_id, offer).await?;
        let receipt = self
            .api
            .post(message.route(), &with_attachment(card))
            .await?;
        let posted = self.offers.change(chat_id, |offers| {
            for offer in offers.iter_mut().filter(|offer| offer.send_id == send_id) {
                offer.card_id = receipt.message_id().map(str::to_owned);
                if matches!(offer.stage, Stage::Posting) {
                    offer.stage = Stage::Open;
                }
            }
        });
        Ok(posted.await.map_err(store_failed)?)
    }

    async fn upload(&self, upload: &Value, content: &[u8]) -> Result<(), Failure> {
        let foreign = || Failure::rejected("the address for the upload is not a OneDrive's");
        let url =
            Url::parse(upload["uploadUrl"].as_str().unwrap_or_default()).map_err(|_| foreign())?;
        if !self.may_use(&url).await? {
            return Err(foreign());
        }
        let size = content.len();
        let request = self
            .api
            .http
            .request(Method::PUT, url)
            .await?
            .header(
                "Content-Range",
                format!("bytes 0-{}/{size}", size.saturating_sub(1)),
            )
            .body(content.to_vec())
            .timeout(UPLOAD_TIMEOUT);
        let response = self
            .api
            .http
            .send(request)
            .await
            .map_err(Failure::safe_to_repeat)?;
        match response.status().as_u16() {
            200 | 201 => Ok(()),
            status @ (400..=428 | 507) => Err(Failure::rejected(format!(
                "OneDrive refused the file with HTTP {status}"
            ))),
            _ => Err(response.failure().safe_to_repeat()),
        }
    }
}

fn file_card(upload: &Value) -> Value {
    with_attachment(json!({
        "contentType": "application/vnd.microsoft.teams.card.file.info",
        "contentUrl": upload["contentUrl"],
        "name": upload["name"],
        "content": { "uniqueId": upload["uniqueId"], "fileType": upload["fileType"] },
    }))
}
