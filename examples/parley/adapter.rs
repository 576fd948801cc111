//! One Parley bot: it verifies and reads Parley's events, and makes one attempt at each send.

use hmac::{Hmac, KeyInit, Mac};
use lanegate::connector::{Request, Verdict, Webhook};
use lanegate::kit::{Failure, HttpClient};
use lanegate::{
    Account, Adapter, AdapterError, Addressee, Batch, ChatType, Chunk, Finding, Health, Inbound,
    Inbox, Outbound, Receipt, Reply, SendError, SessionSource, async_trait,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::connector::Config;

/// Holds the HMAC-SHA256 of the request's body, in hexadecimal.
pub(crate) const SIGNATURE_HEADER: &str = "Parley-Signature";

/// Parley refuses a message that has more characters than this.
pub(crate) const MAX_LENGTH: usize = 2000;

/// What Parley posts to the webhook.
#[derive(Deserialize)]
struct Event {
    id: String,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    Message(Message),
    /// Parley adds types of event over time, and a new one must not count as an error.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Message {
    room: String,
    /// True in a room that only the author and the bot are in.
    direct: bool,
    thread: Option<String>,
    author: String,
    text: String,
}

/// Parley's answer to `messages.create`.
#[derive(Deserialize)]
struct Created {
    id: String,
}

/// Parley's answer to `bots.me`.
#[derive(Deserialize)]
struct Bot {
    handle: String,
}

pub(crate) struct Parley {
    account: Account,
    config: Config,
    http: HttpClient,
}

impl Parley {
    pub(crate) fn new(account: Account, config: Config) -> Self {
        Self {
            account,
            config,
            http: HttpClient::new("Parley"),
        }
    }

    /// Calls Parley once. The `Failure` tells the gateway whether to try again, and when.
    async fn call<T: DeserializeOwned>(&self, method: &str, body: Value) -> Result<T, Failure> {
        // Keep the path of `api_url`, because Parley may be behind a proxy that needs it.
        let mut url = self.config.api_url.clone();
        let path = format!("{}/{method}", url.path().trim_end_matches('/'));
        url.set_path(&path);

        let request = self.http.post(url).await?;
        let request = request.bearer_auth(self.config.api_key.expose());
        let response = self.http.send(request.json(&body)).await?;
        match response.status().as_u16() {
            200 => serde_json::from_slice(response.body())
                .map_err(|_| Failure::unconfirmed("Parley's answer could not be read")),
            401 => Err(Failure::unauthorized(
                "Parley rejected api_key. Make a new key on the bot's page",
            )),
            400 | 403 => Err(Failure::rejected("Parley refused the request")),
            // The kit tells rate limits and server errors apart. It takes no status as final.
            _ => Err(response.failure()),
        }
    }

    fn is_signed(&self, request: &Request) -> bool {
        let header = request.header(SIGNATURE_HEADER).unwrap_or_default();
        let Ok(signature) = hex::decode(header) else {
            return false;
        };
        let secret = self.config.signing_secret.expose();
        let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(secret.as_bytes()) else {
            return false;
        };
        mac.update(request.body());
        // Unlike `==`, this takes the same time however much of a forged signature is right.
        mac.verify_slice(&signature).is_ok()
    }

    /// Returns the rest of a text that starts by mentioning the bot.
    fn after_mention<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = text.strip_prefix('@')?.strip_prefix(&self.config.handle)?;
        // The handle must end here, or a bot called `ann` would answer for `@anna`.
        if rest.is_empty() || rest.starts_with(char::is_whitespace) {
            return Some(rest.trim_start());
        }
        None
    }

    fn inbound(&self, id: String, message: Message) -> Inbound {
        let chat_type = if message.direct {
            ChatType::Dm
        } else {
            ChatType::Group
        };
        let mut source =
            SessionSource::new(self.account(), chat_type, message.room).with_user(message.author);
        if let Some(thread) = &message.thread {
            source = source.with_thread(thread);
        }

        // The mention is removed so that the gateway can see a command that follows it.
        if let Some(text) = self.after_mention(&message.text) {
            return Inbound::new(source, id, text).with_addressee(Addressee::Bot);
        }
        let inbound = Inbound::new(source, id, message.text);
        if message.thread.is_some() {
            // Once the bot has joined a thread, people need not mention it there again.
            return inbound.with_addressee(Addressee::Thread);
        }
        inbound
    }
}

#[async_trait]
impl Adapter for Parley {
    fn account(&self) -> Account {
        self.account.clone()
    }

    /// Events come by webhook, so there is no connection to keep open.
    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        inbox.report(Health::Connected);
        Ok(())
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let route = message.route();
        let body = json!({
            "room": route.chat_id(),
            "thread": route.thread_id(),
            "text": message.text(),
            "previews": message.allows_previews(),
        });
        let created: Created = self.call("messages.create", body).await?;
        Ok(Receipt::new(created.id))
    }

    /// Parley shows Markdown, so a reply only needs to be split.
    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        reply.split(MAX_LENGTH)
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        Some(self)
    }

    /// The checks of `lanegate doctor`. They change nothing, because the bot may be running.
    async fn examine(&self) -> Vec<Finding> {
        let finding = match self.call::<Bot>("bots.me", json!({})).await {
            Ok(Bot { handle }) if handle == self.config.handle => {
                Finding::Fine(format!("Parley accepts the key of @{handle}"))
            }
            Ok(Bot { handle }) => Finding::Fault(format!(
                "the bot is @{handle} in Parley, so it would miss mentions. \
                 Set handle = \"{handle}\""
            )),
            Err(failure) => Finding::Fault(failure.to_string()),
        };
        vec![finding]
    }
}

#[async_trait]
impl Webhook for Parley {
    /// Anyone can reach the webhook, so the signature is checked before the body is parsed.
    async fn verify(&self, request: &Request) -> Verdict {
        if !self.is_signed(request) {
            return Verdict::unauthorized("Parley-Signature does not match signing_secret");
        }
        // If this were left to `ingest`, an unreadable event would delay the ones behind it.
        match request.json::<Event>() {
            Ok(_) => Verdict::Accept,
            Err(_) => Verdict::bad_request("expected a Parley event"),
        }
    }

    /// An event may come twice. That needs no code here, because the inbox drops duplicates.
    async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError> {
        let event: Event = request
            .json()
            .map_err(|_| AdapterError::fatal("expected a Parley event"))?;
        let mut batch = Batch::default();
        match event.kind {
            Kind::Message(message) => batch.push(self.inbound(event.id, message)),
            Kind::Other => batch.pass_over(&event.id, None, "it is not a message"),
        }
        Ok(inbox.accept(batch).await?)
    }
}
