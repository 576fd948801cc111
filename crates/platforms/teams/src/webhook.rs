//! Takes the activities that Teams sends.

use lanegate_adapter::connector::{Request, Verdict, Webhook};
use lanegate_adapter::excerpt;
use lanegate_core::{AdapterError, Batch, Inbox, Route, async_trait};
use serde_json::Value;

use crate::Teams;
use crate::activity::{self, Conversation};

const MAX_KIND_CHARS: usize = 40;

#[async_trait]
impl Webhook for Teams {
    async fn verify(&self, request: &Request) -> Verdict {
        self.verifier
            .check(request)
            .await
            .err()
            .unwrap_or(Verdict::Accept)
    }

    async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError> {
        let activity: Value = request.json().unwrap_or_default();
        let kind = excerpt(
            activity["type"].as_str().unwrap_or_default(),
            MAX_KIND_CHARS,
        );
        let event_id = format!("{kind}:{}", activity["id"].as_str().unwrap_or_default());
        let mut batch = Batch::default();
        let Some(conversation) = Conversation::of(&activity) else {
            batch.pass_over(&event_id, None, "an activity with no conversation");
            return Ok(inbox.accept(batch).await?);
        };
        let chat_id = conversation.chat_id;
        // This comes first, so that even a stranger's pairing code finds its way.
        let service_url = activity["serviceUrl"].as_str().unwrap_or_default();
        self.api.note_service_url(chat_id, service_url).await?;

        let mut messages = Vec::new();
        let is_consent = activity["name"] == "fileConsent/invoke";
        if is_consent {
            self.offers.note_answer(chat_id, &activity["value"]).await?;
            batch.release_sends(chat_id);
        } else if activity::is_from_person(&activity) {
            let user_id = self.user_id(&activity["from"], chat_id).await?;
            let source = conversation.source(self.account.clone(), &activity, &user_id);
            messages = activity::read(&activity, source);
        }
        if messages.is_empty() {
            let reason = match activity["value"]["action"].as_str() {
                Some("accept") if is_consent => "the person has accepted a file",
                _ if is_consent => "the person has declined a file",
                _ if kind == "message" && !activity["value"].is_null() => {
                    "a press on another program's card"
                }
                _ => &format!("an activity of the type `{kind}`"),
            };
            batch.pass_over(&event_id, Some(chat_id), reason);
        }
        for message in messages {
            batch.push(message);
        }
        Ok(inbox.accept(batch).await?)
    }
}

impl Teams {
    /// A person's Entra object id. Some activities lack it, and it is then asked for, so that the
    /// person does not pass for someone new.
    async fn user_id(&self, from: &Value, chat_id: &str) -> Result<String, AdapterError> {
        if let Some(id) = from["aadObjectId"].as_str() {
            return Ok(id.to_lowercase());
        }
        let teams_id = from["id"].as_str().unwrap_or_default();
        if activity::is_bot(teams_id) {
            return Ok(teams_id.to_owned());
        }
        let route = Route::new(self.account.clone(), chat_id);
        let member = match self.api.member(&route, teams_id).await {
            Err(failure) if failure.is_rejected() => Value::Null,
            result => result?,
        };
        // An anonymous guest of a meeting has none.
        Ok(member["aadObjectId"]
            .as_str()
            .map_or(teams_id.to_owned(), str::to_lowercase))
    }
}
