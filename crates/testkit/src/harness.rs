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
/// Unless the config says otherwise, the echo agent answers, everyone is allowed, and the user `admin` is an admin.
/// The platform has text and buttons. Nothing streams, and files and reactions arrive in words.
pub struct Harness {
    running: Running,
    bench: Bench,
}

/// What outlasts a restart.
struct Bench {
    home: TempDir,
    wire: Arc<watch::Sender<Wire>>,
    next_id: AtomicU64,
}

#[derive(Default)]
struct Wire {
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
    /// Its outcome.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// What was sent because of it, in order: replies, notices, and what its hooks sent. An injected message has an
    /// exchange of its own.
    pub fn sent(&self) -> &[Outbound] {
        &self.sent
    }

    /// The texts of [`sent`](Self::sent).
    pub fn texts(&self) -> Vec<&str> {
        self.sent.iter().map(Outbound::text).collect()
    }
}

impl Harness {
    /// Starts `gateway` with no config of yours.
    pub async fn start(gateway: Gateway) -> Self {
        Self::with_config(gateway, "").await
    }

    /// Starts `gateway` with this `config.toml`. A table `[adapters.test]` replaces the usual access whole.
    pub async fn with_config(gateway: Gateway, config: &str) -> Self {
        let given: toml::Table = toml::from_str(config).expect("the config is TOML");
        let mut config = config.to_owned();
        // Said outright, or a key in the environment would choose a real model.
        if !given.contains_key("agent") {
            config += "\n[agent]\nkind = 'echo'";
        }
        if given
            .get("adapters")
            .and_then(|adapters| adapters.get("test"))
            .is_none()
        {
            config += "\n[adapters.test]\nallow_all = true\nadmins = ['admin']";
        }
        let home = TempDir::new().expect("a temporary folder");
        std::fs::write(home.path().join("config.toml"), config).expect("the config is written");
        Bench {
            home,
            wire: Arc::default(),
            next_id: AtomicU64::new(1),
        }
        .start(gateway)
        .await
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
        self.exchange(&self.post(source, text).await).await
    }

    /// Has a message accepted, and waits for no more than that.
    pub async fn post(&self, source: SessionSource, text: &str) -> Inbound {
        self.accept(Inbound::new(source, self.next_id(), text).with_addressee(Addressee::Bot))
            .await
    }

    /// Presses the latest button with this label as `user` in a DM, and waits like [`say`](Self::say).
    ///
    /// ```
    /// # use lanegate::{Button, Gateway, Reply, plugin_fn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let menu = plugin_fn("menu", |hooks| {
    ///     let tea = Reply::plain("What will it be?").with_button(Button::new("Tea", "tea"));
    ///     hooks.command("order", "Order a drink", move |_, _| std::future::ready(Ok(Some(tea.clone()))));
    ///     hooks.on_button(|press, _| async move { Ok(Some(format!("One {}.", press.button().value()).into())) });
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
        let in_chat = sent
            .iter()
            .filter(|it| it.route().chat_id() == source.chat_id());
        let button = in_chat
            .flat_map(Outbound::buttons)
            .rfind(|it| it.label() == label);
        let token = button
            .unwrap_or_else(|| panic!("the chat has no button {label:?}"))
            .value();
        self.exchange(
            &self
                .accept(Inbound::press(source, self.next_id(), token))
                .await,
        )
        .await
    }

    fn next_id(&self) -> String {
        format!("m{}", self.bench.next_id.fetch_add(1, Ordering::Relaxed))
    }

    /// Like [`post`](Self::post), for a message that you have built.
    pub async fn accept(&self, message: Inbound) -> Inbound {
        let inbox = patiently(
            "the adapter to start",
            when(&self.bench.wire, |wire| wire.inbox.clone()),
        )
        .await;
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
        let is_its = |sent: &Outbound| {
            sent.cause()
                .is_some_and(|it| it.message_id == message.message_id())
        };
        let sent = self.sent().into_iter().filter(is_its).collect();
        Exchange {
            outcome: self.outcome(message).await,
            sent,
        }
    }

    /// A message's outcome at this moment.
    pub async fn outcome(&self, message: &Inbound) -> Outcome {
        let outcome = self
            .running
            .outcome(&message.source().route(), message.message_id())
            .await;
        outcome
            .expect("the store is readable")
            .expect("the message was accepted")
    }

    /// Everything that has been sent, before restarts too.
    pub fn sent(&self) -> Vec<Outbound> {
        self.bench.wire.borrow().sent.clone()
    }

    /// Waits for a send that contains `text`.
    pub async fn wait_for(&self, text: &str) -> Outbound {
        let find = |wire: &Wire| {
            wire.sent
                .iter()
                .find(|sent| sent.text().contains(text))
                .cloned()
        };
        patiently(
            &format!("a send with {text:?}"),
            when(&self.bench.wire, find),
        )
        .await
    }

    /// The home folder, for `lanegate --home` to look into.
    pub fn home(&self) -> &Path {
        self.bench.home.path()
    }

    /// Shuts down, and starts `gateway` on the same home.
    pub async fn restart(self, gateway: Gateway) -> Self {
        self.running.shutdown().await.expect("the gateway stops");
        self.bench.start(gateway).await
    }

    /// Shuts down, and gives everything that was sent, with the notices of finalize hooks at the end.
    pub async fn shutdown(self) -> Vec<Outbound> {
        self.running.shutdown().await.expect("the gateway stops");
        self.bench.wire.borrow().sent.clone()
    }
}

impl Bench {
    async fn start(self, gateway: Gateway) -> Harness {
        self.wire.send_modify(|wire| wire.inbox = None);
        let started = gateway
            .adapter(Recorder(self.wire.clone()))
            .start(self.home.path())
            .await;
        Harness {
            running: started.unwrap_or_else(|error| panic!("the gateway did not start: {error}")),
            bench: self,
        }
    }
}

impl Drop for Bench {
    /// The inbox holds the gateway, which holds the adapter, which holds this.
    fn drop(&mut self) {
        self.wire.send_modify(|wire| wire.inbox = None);
    }
}

struct Recorder(Arc<watch::Sender<Wire>>);

#[async_trait]
impl Adapter for Recorder {
    fn account(&self) -> Account {
        Platform::new("test").into()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        self.0.send_modify(|wire| wire.inbox = Some(inbox));
        Ok(())
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.0.send_modify(|wire| wire.sent.push(message.clone()));
        Ok(Receipt::default())
    }

    fn max_buttons(&self) -> usize {
        usize::MAX
    }
}
