//! A whole gateway for testing plugins and agents, without any chat platform.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lanegate::{
    Account, Adapter, AdapterError, Addressee, ChatType, Gateway, Inbound, Inbox, Outbound,
    Outcome, Platform, Receipt, Running, SendError, SessionSource, async_trait,
};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::server::{patiently, when};

/// A gateway in a temporary home, on a platform called `test` that records what is sent.
///
/// Unless the config says otherwise, the echo agent answers, everyone is allowed, and the user
/// `admin` is an admin. The platform has text and buttons. Answers are not streamed, and files and
/// reactions are sent as text.
pub struct Harness {
    running: Running,
    fixture: Fixture,
}

/// The parts of a harness that are kept across a restart.
struct Fixture {
    home: TempDir,
    shared: Arc<watch::Sender<Shared>>,
    next_id: AtomicU64,
}

/// What the test shares with the adapter.
#[derive(Default)]
struct Shared {
    /// `None` until the gateway has started the adapter.
    inbox: Option<Inbox>,
    sent: Vec<Outbound>,
}

/// What became of one message.
#[derive(Debug)]
pub struct Exchange {
    outcome: Outcome,
    sent: Vec<Outbound>,
}

impl Exchange {
    /// The message's outcome.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// What was sent because of the message, in order: replies, notices, and what its hooks sent.
    /// An injected message has an exchange of its own.
    pub fn sent(&self) -> &[Outbound] {
        &self.sent
    }

    /// The texts of [`sent`](Self::sent).
    pub fn texts(&self) -> Vec<&str> {
        self.sent.iter().map(Outbound::text).collect()
    }
}

impl Harness {
    /// Starts `gateway` with the default config.
    pub async fn start(gateway: Gateway) -> Self {
        Self::with_config(gateway, "").await
    }

    /// Starts `gateway` with this `config.toml`. If it has a table `[adapters.test]`, that replaces
    /// all of the default access rules.
    pub async fn with_config(gateway: Gateway, config: &str) -> Self {
        let given: toml::Table = toml::from_str(config).expect("the config is TOML");
        let mut config = config.to_owned();
        // Without this, an API key in the environment would choose a real model.
        if !given.contains_key("agent") {
            config += "\n[agent]\nkind = 'echo'";
        }
        let adapters = given.get("adapters");
        if adapters.and_then(|adapters| adapters.get("test")).is_none() {
            config += "\n[adapters.test]\nallow_all = true\nadmins = ['admin']";
        }
        let home = TempDir::new().expect("a temporary folder");
        std::fs::write(home.path().join("config.toml"), config).expect("the config is written");
        let fixture = Fixture {
            home,
            shared: Arc::default(),
            next_id: AtomicU64::new(1),
        };
        fixture.start(gateway).await
    }

    /// A DM with `user`.
    pub fn dm(user: &str) -> SessionSource {
        SessionSource::new(Platform::new("test"), ChatType::Dm, user).with_user(user)
    }

    /// `user` in a group. Add [`with_thread`](SessionSource::with_thread) for a topic.
    pub fn group(chat: &str, user: &str) -> SessionSource {
        SessionSource::new(Platform::new("test"), ChatType::Group, chat).with_user(user)
    }

    /// Writes as `user` in a DM, and waits until the gateway has nothing left to do.
    pub async fn say(&self, text: &str) -> Exchange {
        self.say_from(Self::dm("user"), text).await
    }

    /// Like [`say`](Self::say), from any source. In a group the message mentions the bot.
    pub async fn say_from(&self, source: SessionSource, text: &str) -> Exchange {
        let message = self.post(source, text).await;
        self.exchange(&message).await
    }

    /// Gives the gateway a message, and waits only until it is stored.
    pub async fn post(&self, source: SessionSource, text: &str) -> Inbound {
        let message = Inbound::new(source, self.next_id(), text).with_addressee(Addressee::Bot);
        self.accept(message).await
    }

    /// Presses the latest button with this label as `user` in a DM, and waits like
    /// [`say`](Self::say).
    ///
    /// ```
    /// # use lanegate::{Button, Gateway, Reply, plugin_fn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let menu = plugin_fn("menu", |hooks| {
    ///     hooks.command("order", "Order a drink", |_, _| async {
    ///         let offer = Reply::plain("What will it be?");
    ///         Ok(Some(offer.with_button(Button::new("Tea", "tea"))))
    ///     });
    ///     hooks.on_button(|press, _| async move {
    ///         let drink = press.button().value();
    ///         Ok(Some(Reply::plain(format!("One {drink}."))))
    ///     });
    ///     Ok(())
    /// });
    /// let harness = lanegate_testkit::Harness::start(Gateway::new().plugin(menu)).await;
    /// harness.say("/order").await;
    /// assert_eq!(harness.press("Tea").await.texts(), ["One tea."]);
    /// # }
    /// ```
    pub async fn press(&self, label: &str) -> Exchange {
        self.press_from(Self::dm("user"), label).await
    }

    /// Like [`press`](Self::press), from any source.
    pub async fn press_from(&self, source: SessionSource, label: &str) -> Exchange {
        let sent = self.sent();
        let button = sent
            .iter()
            .filter(|message| message.route().chat_id() == source.chat_id())
            .flat_map(Outbound::buttons)
            .rfind(|button| button.label() == label)
            .unwrap_or_else(|| panic!("the chat has no button {label:?}"));
        let press = Inbound::press(source, self.next_id(), button.value());
        let press = self.accept(press).await;
        self.exchange(&press).await
    }

    fn next_id(&self) -> String {
        format!("m{}", self.fixture.next_id.fetch_add(1, Ordering::Relaxed))
    }

    /// Like [`post`](Self::post), for a message that you have built.
    pub async fn accept(&self, message: Inbound) -> Inbound {
        let started = when(&self.fixture.shared, |shared| shared.inbox.clone());
        let inbox = patiently("the adapter to start", started).await;
        inbox
            .accept(message.clone())
            .await
            .expect("the message is stored");
        message
    }

    /// Waits until the gateway has nothing left to do.
    pub async fn settled(&self) {
        patiently("the gateway to settle", self.running.settled())
            .await
            .expect("the store is readable");
    }

    /// Waits until the gateway has nothing left to do, and says what became of `message`.
    pub async fn exchange(&self, message: &Inbound) -> Exchange {
        self.settled().await;
        let mut sent = self.sent();
        sent.retain(|outbound| {
            outbound
                .cause()
                .is_some_and(|cause| cause.message_id == message.message_id())
        });
        Exchange {
            outcome: self.outcome(message).await,
            sent,
        }
    }

    /// A message's outcome at this moment.
    pub async fn outcome(&self, message: &Inbound) -> Outcome {
        let route = message.source().route();
        self.running
            .outcome(&route, message.message_id())
            .await
            .expect("the store is readable")
            .expect("the message was accepted")
    }

    /// Everything that has been sent, including before any restart.
    pub fn sent(&self) -> Vec<Outbound> {
        self.fixture.shared.borrow().sent.clone()
    }

    /// Waits for a send that contains `text`.
    pub async fn wait_for(&self, text: &str) -> Outbound {
        let find = |shared: &Shared| {
            shared
                .sent
                .iter()
                .find(|sent| sent.text().contains(text))
                .cloned()
        };
        let found = when(&self.fixture.shared, find);
        patiently(&format!("a send with {text:?}"), found).await
    }

    /// The home folder, which you can pass to `lanegate --home`.
    pub fn home(&self) -> &Path {
        self.fixture.home.path()
    }

    /// Shuts down, and starts `gateway` on the same home.
    pub async fn restart(self, gateway: Gateway) -> Self {
        self.running.shutdown().await.expect("the gateway stops");
        self.fixture.start(gateway).await
    }

    /// Shuts down, and returns everything that was sent. The notices of finalize hooks come last.
    pub async fn shutdown(self) -> Vec<Outbound> {
        self.running.shutdown().await.expect("the gateway stops");
        self.fixture.shared.borrow().sent.clone()
    }
}

impl Fixture {
    async fn start(self, gateway: Gateway) -> Harness {
        self.shared.send_modify(|shared| shared.inbox = None);
        let started = gateway
            .adapter(Recorder(self.shared.clone()))
            .start(self.home.path())
            .await;
        Harness {
            running: started.unwrap_or_else(|error| panic!("the gateway did not start: {error}")),
            fixture: self,
        }
    }
}

impl Drop for Fixture {
    /// Breaks a reference cycle: the inbox holds the gateway, whose adapter holds the inbox.
    fn drop(&mut self) {
        self.shared.send_modify(|shared| shared.inbox = None);
    }
}

/// The adapter of the platform `test`.
struct Recorder(Arc<watch::Sender<Shared>>);

#[async_trait]
impl Adapter for Recorder {
    fn account(&self) -> Account {
        Platform::new("test").into()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        self.0.send_modify(|shared| shared.inbox = Some(inbox));
        Ok(())
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.0
            .send_modify(|shared| shared.sent.push(message.clone()));
        Ok(Receipt::default())
    }

    fn max_buttons(&self) -> usize {
        usize::MAX
    }
}
