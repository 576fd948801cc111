//! A stand-in for Microsoft Teams.

mod api;
mod identity;
mod stand_in;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get, post, put};
use lanegate::connector::Request;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::conformance::WebhookSender;
use crate::server::{Server, change, now, overlaid, text};
use crate::{Posted, Record};

/// The Bot Framework's connector service, and Microsoft's login and keys, for one bot in one tenant.
///
/// Point its [`sender`](Self::sender) at the gateway's listener. People have numbers. A conversation
/// is a DM if its id begins with `a:`, a channel's thread if it has `;messageid=`, and otherwise a group
/// chat. Unlike Teams, it sends an activity again until the gateway has taken it.
///
/// Its methods are `token`, `keys`, `send`, `typing`, `update`, `delete`, `react`, `member` and
/// `upload`. The text of a [`Posted`] has its entities decoded, and for a card it is the card's.
pub struct FakeTeams {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    record: Record,
    sender: WebhookSender,
    state: watch::Sender<Teams>,
}

#[derive(Default)]
struct Teams {
    url: String,
    last_id: u64,
    /// It names the one key that is published and signs.
    key_number: usize,
    last_said: Value,
    uploads: HashMap<String, Vec<u8>>,
}

impl Deref for FakeTeams {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.shared.record
    }
}

impl FakeTeams {
    /// The value for `teams.app_id`.
    pub const APP_ID: &str = "aaaaaaaa-0000-4000-8000-000000000001";
    /// The value for `teams.app_secret`.
    pub const APP_SECRET: &str = "CANARY~client-secret";
    /// The value for `teams.tenant_id`.
    pub const TENANT_ID: &str = "bbbbbbbb-0000-4000-8000-000000000002";
    /// The id of a channel.
    pub const CHANNEL: &str = "19:general@thread.tacv2";
    /// How a text mentions the bot.
    pub const MENTION: &str = "<at>Bot</at>";

    /// Starts it on a free loopback port.
    pub async fn start() -> Self {
        let shared = Arc::new(Shared {
            record: Record::new("teams"),
            sender: WebhookSender::new("/platforms/teams"),
            state: watch::Sender::default(),
        });
        let routes = Router::new()
            .route("/openid", get(identity::configuration))
            .route("/keys", get(identity::keys))
            .route("/{tenant}/oauth2/v2.0/token", post(identity::log_in))
            .route("/files/{name}", get(api::download))
            .route("/upload/{id}", put(api::upload))
            .route("/{region}/v3/conversations/{id}/{*path}", any(api::call));
        let server = Server::start(routes.with_state(shared.clone())).await;
        change(&shared.state, |state| state.url = server.url.clone());
        Self { server, shared }
    }

    /// The value for `teams.login_url`. `openid_url` is this with `/openid`, and `service_url` with
    /// any one segment.
    pub fn url(&self) -> String {
        self.server.url.clone()
    }

    /// What sends the webhook's requests.
    pub fn sender(&self) -> &WebhookSender {
        &self.shared.sender
    }

    /// A person's Entra object id, which is their id in the gateway.
    pub fn object_id(person: u8) -> String {
        format!("cccccccc-0000-4000-8000-{person:012}")
    }

    /// Has a person write a message, and returns its activity.
    pub fn say(&self, person: u8, conversation: &str, text: &str) -> Value {
        self.say_with(person, conversation, json!({ "text": text }))
    }

    /// Sends an [`activity`](Self::activity), and returns it.
    pub fn say_with(&self, person: u8, conversation: &str, fields: Value) -> Value {
        let activity = self.activity(person, conversation, fields);
        change(&self.shared.state, |state| {
            state.last_said = activity.clone()
        });
        self.push(&activity);
        activity
    }

    /// A person's message, with `fields` merged into it. A null removes a field.
    pub fn activity(&self, person: u8, conversation: &str, fields: Value) -> Value {
        let kind = if conversation.starts_with("a:") {
            "personal"
        } else if conversation.contains(api::THREAD) {
            "channel"
        } else {
            "groupChat"
        };
        let bot = json!({ "id": format!("28:{}", Self::APP_ID), "name": "Bot" });
        let mentions_bot = text(&fields["text"]).is_some_and(|text| text.contains(Self::MENTION));
        let mention = json!({ "type": "mention", "text": Self::MENTION, "mentioned": bot });
        let activity = json!({
            "type": "message",
            "id": self.shared.next_id(),
            "channelId": "msteams",
            "serviceUrl": format!("{}/emea/", self.server.url),
            "from": member(person),
            "recipient": bot,
            "conversation": { "id": conversation, "conversationType": kind, "tenantId": Self::TENANT_ID },
            "channelData": { "tenant": { "id": Self::TENANT_ID } },
            "entities": Vec::from_iter(mentions_bot.then_some(mention)),
        });
        overlaid(activity, fields)
    }

    /// Sends an activity with a valid token.
    pub fn push(&self, activity: &Value) {
        let token = self.token(json!({ "serviceurl": activity["serviceUrl"] }));
        let request = Request::post(activity.to_string());
        self.sender()
            .queue(request.with_header("Authorization", format!("Bearer {token}")));
    }

    /// A signed token, with `claims` merged into those of a valid one. A null removes a claim.
    pub fn token(&self, claims: Value) -> String {
        let now = now().as_secs();
        let valid = json!({
            "iss": identity::ISSUER,
            "aud": Self::APP_ID,
            "nbf": now,
            "exp": now + 3600,
            "serviceurl": format!("{}/emea/", self.server.url),
        });
        let key_number = self.shared.state.borrow().key_number;
        identity::sign(key_number, &overlaid(valid, claims))
    }

    /// Replaces the key that signs with a new one.
    #[doc(hidden)]
    pub fn rotate_key(&self) {
        change(&self.shared.state, |state| state.key_number += 1);
    }

    /// An item for a message's `attachments`: a picture, or a file in a DM.
    pub fn file(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let url = format!("{}/files/{}", self.server.url, self.host(content));
        if media_type.starts_with("image/") {
            return json!({ "contentType": "image/*", "contentUrl": url });
        }
        json!({
            "contentType": "application/vnd.microsoft.teams.file.download.info",
            "name": name,
            "content": { "downloadUrl": url },
        })
    }

    /// Has a person press a button of a card, and returns the activity.
    pub fn press(&self, person: u8, under: &Posted, label: &str) -> Value {
        let data = under.token_of(label).expect("a button with that label");
        let value: Value = serde_json::from_str(data).expect("the button's data");
        let fields = json!({ "value": value, "replyToId": under.id });
        self.say_with(person, &conversation_of(under), fields)
    }

    /// Has a person accept or decline the file that a card offers.
    #[doc(hidden)]
    pub fn answer_offer(&self, person: u8, card: &Posted, accepts: bool) {
        let offer = &card.request["attachments"][0];
        let value = if accepts {
            let upload = json!({
                "name": offer["name"],
                "uploadUrl": format!("{}/upload/{}", self.server.url, card.id),
                "contentUrl": format!("{}/drive/{}", self.server.url, card.id),
                "uniqueId": card.id,
                "fileType": "txt",
            });
            json!({ "action": "accept", "context": offer["content"]["acceptContext"], "uploadInfo": upload })
        } else {
            json!({ "action": "decline", "context": offer["content"]["declineContext"] })
        };
        let fields = json!({ "type": "invoke", "name": "fileConsent/invoke", "value": value });
        self.say_with(person, &card.chat_id, fields);
    }
}

fn member(person: u8) -> Value {
    json!({
        "id": format!("29:{person}"),
        "name": format!("Person {person}"),
        "aadObjectId": FakeTeams::object_id(person),
    })
}

fn conversation_of(posted: &Posted) -> String {
    match &posted.thread_id {
        Some(thread) => format!("{}{}{thread}", posted.chat_id, api::THREAD),
        None => posted.chat_id.clone(),
    }
}

impl Shared {
    fn next_id(&self) -> String {
        change(&self.state, |state| {
            state.last_id += 1;
            (1_700_000_000_000 + state.last_id).to_string()
        })
    }
}
