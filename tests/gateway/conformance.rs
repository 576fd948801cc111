//! The conformance suite, on the built-in adapters and as a third party would run it.

#[path = "../../examples/spool/adapter.rs"]
mod spool;

use std::sync::atomic::{AtomicU64, Ordering};

use lanegate::{
    Account, Adapter, AdapterError, Gateway, Inbox, Outbound, Receipt, SendError, async_trait,
};
use lanegate_testkit::conformance::{self, Ability, Person, Place, StandIn, Trouble};
use lanegate_testkit::{FakeDiscord, FakeSlack, FakeTeams, FakeTelegram, FakeWhatsApp, Posted};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::spool::{Spool, letters};

#[tokio::test(flavor = "multi_thread")]
async fn telegram_conforms() {
    assert_eq!(
        conformance::run(FakeTelegram::start).await.untried(),
        [Ability::SeeingDeletions]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn discord_conforms() {
    assert_eq!(conformance::run(FakeDiscord::start).await.untried(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn slack_conforms() {
    assert_eq!(conformance::run(FakeSlack::start).await.untried(), []);
}

/// The suite reacts and offers buttons in a group, and WhatsApp has those only in a DM.
#[tokio::test(flavor = "multi_thread")]
async fn whatsapp_conforms() {
    assert_eq!(
        conformance::run(FakeWhatsApp::start).await.untried(),
        [
            Ability::Surviving(Trouble::Disconnection),
            Ability::Streaming,
            Ability::Reacting,
            Ability::Buttons
        ]
    );
}

/// The suite sends a file to a thread, and Teams takes one only in a DM.
#[tokio::test(flavor = "multi_thread")]
async fn teams_conforms() {
    assert_eq!(
        conformance::run(FakeTeams::start).await.untried(),
        [
            Ability::Surviving(Trouble::Disconnection),
            Ability::SendingFiles
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_adapter_conforms_and_gets_text_for_what_it_cannot_do() {
    let report = conformance::run(async || Folders::new(false)).await;
    report.require([Ability::Surviving(Trouble::Garbage)]);
    for lacking in [
        Ability::Streaming,
        Ability::Buttons,
        Ability::SendingFiles,
        Ability::Reacting,
    ] {
        assert!(
            std::panic::catch_unwind(|| report.require([lacking])).is_err(),
            "{lacking:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[should_panic = "a_burst_is_answered_once_and_in_order"]
async fn an_adapter_that_sends_twice_does_not_conform() {
    conformance::run(async || Folders::new(true)).await;
}

/// The example adapter's platform: one folder of incoming files, and one of outgoing files.
struct Folders {
    root: TempDir,
    last_id: AtomicU64,
    stutters: bool,
}

impl Folders {
    fn new(stutters: bool) -> Self {
        let root = TempDir::new().unwrap();
        std::fs::create_dir(root.path().join("in")).unwrap();
        Self {
            root,
            last_id: AtomicU64::new(1000),
            stutters,
        }
    }

    fn put(&self, letter: Value) -> String {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed).to_string();
        let path = self.root.path().join("in").join(&id);
        std::fs::write(&path, letter.to_string()).unwrap();
        std::fs::rename(&path, path.with_extension("json")).unwrap();
        id
    }

    async fn sent(&self) -> Vec<Value> {
        let paths = letters(&self.root.path().join("out")).await.unwrap();
        paths
            .iter()
            .map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
            .collect()
    }
}

fn room(place: Place) -> Option<String> {
    place.thread().map(|number| format!("room{number}"))
}

#[async_trait]
impl StandIn for Folders {
    fn config(&self) -> String {
        "adapters.spool.allow_users = ['Member']".to_owned()
    }

    fn gateway(&self) -> Gateway {
        let spool = Spool(self.root.path().to_owned());
        if self.stutters {
            Gateway::new().adapter(Stutterer(spool))
        } else {
            Gateway::new().adapter(spool)
        }
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        self.put(json!({ "user": format!("{person:?}"), "room": room(place), "text": text }))
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let to = room(place).unwrap_or("Member".to_owned());
        self.sent()
            .await
            .iter()
            .filter(|letter| letter["to"] == to)
            .map(|letter| Posted::new("", letter["text"].as_str().unwrap()))
            .collect()
    }

    async fn count_shown(&self) -> usize {
        self.sent().await.len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        if trouble != Trouble::Garbage {
            return false;
        }
        self.put(json!("no letter"));
        true
    }
}

/// A faulty adapter, which sends every reply twice.
struct Stutterer(Spool);

#[async_trait]
impl Adapter for Stutterer {
    fn account(&self) -> Account {
        self.0.account()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        self.0.receive(inbox).await
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.0.send(message).await
    }

    fn render(&self, reply: &lanegate::Reply) -> Vec<lanegate::Chunk> {
        [self.0.render(reply), self.0.render(reply)].concat()
    }
}
