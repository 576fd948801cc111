//! The dashboard, in a real browser.

mod browser;
mod conversations;
mod deliveries;
mod desk;
mod health;
mod people;
mod reports;
mod safety;

use lanegate_test_support::Postgres;
use serde_json::{Value, json};

use self::browser::{Browser, DESKTOP, PHONE, Screen};
use crate::listener::{Api, TOKEN};
use crate::support::{free_port, has_program};
use crate::world::{Process, World};

/// A screen, and a config with a listener and a store.
struct Setup {
    screen: Screen,
    config: String,
}

/// Runs a test on a desktop screen with SQLite, and on a phone's with PostgreSQL.
async fn in_both_setups(test: impl AsyncFn(Setup)) {
    if !has_program("chromedriver") {
        return;
    }
    test(Setup::new(DESKTOP, "")).await;
    let server = cfg!(feature = "postgres").then(Postgres::start).flatten();
    let store = server
        .as_ref()
        .map(|server| format!("store = {{ url = '{}', lease = '5m' }}", server.url()));
    test(Setup::new(PHONE, &store.unwrap_or_default())).await;
}

impl Setup {
    /// The port is fixed, so that an open page finds the gateway again after a restart.
    fn new(screen: Screen, store: &str) -> Self {
        let port = free_port();
        let config = format!(
            "http.listen = '127.0.0.1:{port}'\nhttp.token = '{TOKEN}'\ntelegram.streaming = false\n{store}"
        );
        Self { screen, config }
    }

    fn with(&self, config: &str) -> String {
        format!("{}\n{config}", self.config)
    }

    /// Starts the gateway, and signs in.
    async fn open(&self, world: &World) -> (Process, Api, Browser) {
        let mut gateway = world.run();
        let api = Api::of(&mut gateway).await;
        let browser = Browser::open(self.screen).await;
        browser.go(&api.url).await;
        browser.shows("#sign-in", "http.token").await;
        browser.write("#token", &format!("{TOKEN}\n")).await;
        browser.shows("#status", "Healthy").await;
        (gateway, api, browser)
    }
}

impl Browser {
    async fn open_tab(&self, name: &str) {
        self.press("#tabs", name, name).await;
        self.until(&format!("document.title.includes('{name}')"))
            .await;
    }

    /// Says yes to the open question, which must have these words, and waits for the result.
    async fn confirm(&self, question: &str, result: &str) {
        self.shows("#confirm", question).await;
        self.click("#go-ahead").await;
        self.shows("#toast", result).await;
    }

    /// Waits until the page has been drawn again with newer data.
    async fn refreshed(&self) {
        let requests = "performance.getEntriesByType('resource')
            .filter(entry => entry.name.endsWith('/status')).length";
        self.value("performance.clearResourceTimings()").await;
        self.until(&format!("{requests} >= 2")).await;
    }
}

/// The fields of a Telegram message from a person with this name.
fn from(id: i64, name: &str) -> Value {
    let handle = format!("handle{id}");
    json!({ "from": { "id": id, "is_bot": false, "first_name": name, "username": handle } })
}
