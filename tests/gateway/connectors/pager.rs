//! A connector on the public API alone. It receives by webhook, and sends by appending to a file.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lanegate::connector::{
    BuildContext, ConfigError, Connector, Descriptor, IdKind, Key, Request, Secret, Verdict,
    Webhook,
};
use lanegate::{
    Account, Adapter, AdapterData, AdapterError, Addressee, ChatType, Delivery, Finding, Health,
    Inbound, Inbox, Outbound, Receipt, SendError, SessionSource, async_trait,
};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) struct PagerConnector;

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Config {
    token: Secret,
    signing_secret: Secret,
    sent_file: PathBuf,
    is_urgent: bool,
    expiry: Duration,
    volume: u8,
    tags: Vec<String>,
    admins: Vec<String>,
}

impl Connector for PagerConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let token = Key::secret("token")
            .required()
            .unique()
            .variable("PAGER_ID")
            .question("The pager's token");
        Descriptor::new("pager", "Pager")
            .key(token)
            .key(
                Key::webhook_secret("signing_secret")
                    .required()
                    .variable("PAGER_SIGNING"),
            )
            .key(Key::text("sent_file").default("sent.jsonl"))
            .key(
                Key::flag("is_urgent")
                    .default(false)
                    .variable("PAGER_URGENT"),
            )
            .key(Key::duration("expiry").default("1m"))
            .key(Key::number("volume").default(3).help("How loud it beeps."))
            .key(Key::list("tags"))
            .policy_list("admins")
            .needs_listener()
            .check_ids(|kind, id| match kind {
                IdKind::User if id.starts_with('@') => Err("Pager has no names"),
                _ => Ok(()),
            })
    }

    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        if config.volume > 11 {
            return Err(ConfigError::new("volume", "it goes up to 11"));
        }
        Ok(Arc::new(Pager {
            account: cx.account().clone(),
            sent_file: cx.home().join(&config.sent_file),
            data: cx.data(),
            config,
        }))
    }
}

struct Pager {
    account: Account,
    config: Config,
    sent_file: PathBuf,
    data: AdapterData,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Event {
    Page {
        id: String,
        from: String,
        room: Option<String>,
        text: String,
    },
    Bounce {
        to: String,
        receipt: String,
        reason: String,
    },
}

#[async_trait]
impl Adapter for Pager {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        inbox.report(Health::Connected);
        Ok(())
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let to = message.route().chat_id();
        let tower: Option<String> = self.data.chat(to).get("tower").await.unwrap();
        let receipt = format!("r{}", message.id());
        let line = json!({
            "account": self.account.name(),
            "to": to,
            "text": message.text(),
            "tower": tower,
            "receipt": receipt,
        });
        let file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(&self.sent_file);
        file.unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
        Ok(Receipt::new(receipt))
    }

    fn reports_delivery(&self) -> bool {
        true
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        Some(self)
    }

    async fn examine(&self) -> Vec<Finding> {
        let Config {
            token,
            is_urgent,
            expiry,
            volume,
            tags,
            admins,
            ..
        } = &self.config;
        let token = token.expose();
        if token.contains("revoked") {
            return vec![Finding::Fault(format!("the token {token} is revoked"))];
        }
        vec![Finding::Fine(format!(
            "{is_urgent} {expiry:?} {volume} {tags:?} {admins:?}"
        ))]
    }
}

#[async_trait]
impl Webhook for Pager {
    async fn verify(&self, request: &Request) -> Verdict {
        if !self
            .config
            .signing_secret
            .matches(request.header("X-Proof").unwrap_or_default())
        {
            return Verdict::unauthorized("X-Proof is wrong");
        }
        if request.is_get() {
            return Verdict::text(request.query("challenge").unwrap_or_default());
        }
        match request.json::<Event>() {
            Ok(_) => Verdict::Accept,
            Err(_) => Verdict::bad_request("expected an event"),
        }
    }

    async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError> {
        match request.json().unwrap() {
            Event::Page {
                id,
                from,
                room,
                text,
            } => {
                // A file with a page's text for its name makes that page fail.
                if self
                    .sent_file
                    .with_file_name(format!("fail {text}"))
                    .exists()
                {
                    return Err(AdapterError::passing("this page cannot be read"));
                }
                let source = match room {
                    Some(room) => SessionSource::new(self.account(), ChatType::Group, room),
                    None => SessionSource::new(self.account(), ChatType::Dm, &from),
                };
                if let Some(tower) = request.header("X-Tower") {
                    inbox
                        .data()
                        .chat(source.chat_id())
                        .set("tower", tower)
                        .await?;
                }
                let page = Inbound::new(source.with_user(from), id, text);
                inbox.accept(page.with_addressee(Addressee::Bot)).await?;
            }
            Event::Bounce {
                to,
                receipt,
                reason,
            } => {
                let failed = Delivery::Failed(reason);
                inbox.report_delivery(&to, &receipt, None, failed).await?;
            }
        }
        Ok(())
    }

    /// The last two must be left out all the same.
    fn stored_headers(&self) -> &[&str] {
        &["X-Tower", "X-Proof", "Authorization"]
    }
}

/// What the adapter has sent.
pub(super) fn sent(file: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}
