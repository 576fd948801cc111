//! WhatsApp. `conformance.rs` and `crash_run.rs` cover what it shares with other platforms.

mod people;
mod receiving;
mod sending;
mod set_up;
mod window;

use lanegate_testkit::Posted;
use serde_json::{Value, json};

use crate::support::eventually;
use crate::world::{Process, World};

const ON: &str = "whatsapp.pace = false";
/// Two people on the allowlist.
const ANN: &str = "497";
const BEN: &str = "498";

async fn running(config: &str) -> (World, Process) {
    World::running(&format!("{ON}\n{config}")).await
}

/// The fields of a message that was written so many hours ago.
fn hours_ago(hours: u64) -> Value {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    json!({ "timestamp": (now - hours * 3600).to_string() })
}

impl World {
    /// Has a person write, and returns the answer.
    async fn ask(&self, person: &str, text: &str) -> Posted {
        self.delivered(&self.whatsapp.say(person, text)).await;
        self.whatsapp.posted().pop().unwrap()
    }

    /// The last line of each of the bot's messages. An echo's earlier lines tell of the sends before it.
    pub(crate) fn last_lines(&self) -> Vec<String> {
        let last_line = |posted: &Posted| posted.text().lines().last().unwrap().to_owned();
        self.whatsapp.posted().iter().map(last_line).collect()
    }

    /// Queues a text with `lanegate send`.
    async fn send_to(&self, chat: &str, text: &str) {
        let args = ["send", "--platform", "whatsapp", "--chat", chat, text];
        let output = self.cli(&args).await;
        assert_eq!(output.code, Some(0), "{}", output.err);
    }

    /// Waits until `lanegate outbox` has so many rows in a state, and returns the last of them.
    pub(crate) async fn outbox_has(&self, count: usize, state: &str) -> Value {
        eventually(&format!("{count} {state} sends"), async || {
            let outbox = self.json(&["outbox"]).await;
            let mut rows = outbox.as_array().unwrap().clone();
            rows.retain(|row| row["state"] == state);
            (rows.len() == count).then(|| rows.pop().unwrap())
        })
        .await
    }
}
