//! People on a homeserver, who use the client library matrix-nio.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::Mutex;

use super::synapse::{Synapse, python};
use crate::support::{eventually, patiently};

pub(super) const PASSWORD: &str = "CANARY matrix password";
const PROGRAM: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/gateway/programs/matrix_people.py"
);

/// A bot's user, a person who has access to the bot, and a stranger.
pub(super) struct People {
    pub(super) bot: String,
    pub(super) ann: String,
    pub(super) stranger: String,
    /// That of the device with which the bot's user was registered. It has no keys.
    pub(super) bot_token: String,
    pub(super) url: String,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    _process: Child,
    _keys: TempDir,
}

impl People {
    pub(super) async fn on(server: &Synapse) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let keys = TempDir::new().unwrap();
        let mut command = python();
        command.arg(PROGRAM).arg(&server.url).arg(keys.path());
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let pipes = (
            process.stdin.take().unwrap(),
            BufReader::new(process.stdout.take().unwrap()),
        );
        let [bot, ann, stranger] =
            ["bot", "ann", "stranger"].map(|name| format!("@{name}{number}:localhost"));
        let mut people = Self {
            bot,
            ann,
            stranger,
            bot_token: String::new(),
            url: server.url.clone(),
            pipes: Mutex::new(pipes),
            _process: process,
            _keys: keys,
        };
        people.bot_token = text(
            &people
                .run(json!(["register", people.bot, PASSWORD, false]))
                .await,
        );
        for person in [&people.ann, &people.stranger] {
            people
                .run(json!(["register", person, PASSWORD, true]))
                .await;
        }
        people
    }

    /// The keys of the gateway's config that make it this bot.
    pub(super) fn config(&self) -> String {
        format!(
            "matrix.homeserver = '{}'
             matrix.user_id = '{}'
             matrix.password = '{PASSWORD}'
             matrix.allow_users = ['{}']
             matrix.pace = false\n",
            self.url, self.bot, self.ann
        )
    }

    /// Calls a method of the program.
    pub(super) async fn run(&self, call: Value) -> Value {
        let (input, output) = &mut *self.pipes.lock().await;
        input
            .write_all(format!("{call}\n").as_bytes())
            .await
            .unwrap();
        let mut line = String::new();
        patiently("matrix-nio", output.read_line(&mut line))
            .await
            .unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("matrix-nio has failed at {call}"))
    }

    /// Makes any request as a user.
    pub(super) async fn call(&self, who: &str, method: &str, path: &str, body: Value) -> Value {
        let answer = self.run(json!(["call", who, method, path, body])).await;
        assert!(answer["errcode"].is_null(), "{path}: {answer}");
        answer
    }

    /// Has `who` make a room and invite the bot.
    pub(super) async fn invite(&self, who: &str, is_direct: bool, is_encrypted: bool) -> String {
        let encryption = json!({ "type": "m.room.encryption", "content": { "algorithm": "m.megolm.v1.aes-sha2" } });
        let state = Vec::from_iter(is_encrypted.then_some(encryption));
        let room = json!({ "invite": [self.bot], "is_direct": is_direct, "initial_state": state });
        text(&self.call(who, "POST", "createRoom", room).await["room_id"])
    }

    /// Waits until the bot's membership in one of `who`'s rooms is this.
    pub(super) async fn bot_is(&self, who: &str, room: &str, membership: &str) {
        let path = format!("rooms/{room}/state/m.room.member/{}", self.bot);
        // The conformance suite needs a future that is `Send`, which `wait_until` does not give.
        let mut poll = tokio::time::interval(Duration::from_millis(100));
        let ask = json!(["call", who, "GET", path, {}]);
        let wait = async {
            while self.run(ask.clone()).await["membership"] != membership {
                poll.tick().await;
            }
        };
        patiently(membership, wait).await;
    }

    pub(super) async fn dm(&self, is_encrypted: bool) -> String {
        let room = self.invite(&self.ann, true, is_encrypted).await;
        self.bot_is(&self.ann, &room, "join").await;
        room
    }

    /// A room of the bot, Ann and the stranger.
    pub(super) async fn group(&self, is_encrypted: bool) -> String {
        let room = self.invite(&self.ann, false, is_encrypted).await;
        self.add_stranger(&room).await;
        self.bot_is(&self.ann, &room, "join").await;
        room
    }

    pub(super) async fn add_stranger(&self, room: &str) {
        let stranger = json!({ "user_id": self.stranger });
        self.call(&self.ann, "POST", &format!("rooms/{room}/invite"), stranger)
            .await;
        self.call(&self.stranger, "POST", &format!("join/{room}"), json!({}))
            .await;
    }

    /// Returns the event's id.
    pub(super) async fn send(&self, who: &str, room: &str, kind: &str, content: Value) -> String {
        text(&self.run(json!(["send", who, room, kind, content])).await)
    }

    /// The content of a text. In a thread it mentions the bot.
    pub(super) fn words(&self, body: &str, thread: Option<&str>) -> Value {
        let mut content = json!({ "msgtype": "m.text", "body": body });
        if let Some(root) = thread {
            content["m.relates_to"] = json!({ "rel_type": "m.thread", "event_id": root });
            content["m.mentions"] = json!({ "user_ids": [self.bot] });
        }
        content
    }

    /// Has Ann write. The result serves [`World::why`](crate::world::World::why).
    pub(super) async fn say(&self, room: &str, body: &str) -> Value {
        let id = self
            .send(&self.ann, room, "m.room.message", self.words(body, None))
            .await;
        json!({ "id": id, "text": body })
    }

    pub(super) async fn react(&self, who: &str, room: &str, id: &str, key: &str) -> String {
        let relation = json!({ "rel_type": "m.annotation", "event_id": id, "key": key });
        self.send(who, room, "m.reaction", json!({ "m.relates_to": relation }))
            .await
    }

    /// All events of the bot's that Ann can read. It checks that none is in the clear in an encrypted room.
    pub(super) async fn events(&self, room: &str) -> Vec<Value> {
        let mut is_encrypted = false;
        let mut events: Vec<Value> =
            serde_json::from_value(self.run(json!(["history", self.ann, room])).await).unwrap();
        events.retain(|event| {
            is_encrypted |= event["type"] == "m.room.encryption";
            let is_bots = event["sender"] == self.bot && event["state_key"].is_null();
            let is_hidden = event["was_encrypted"] == true || event["type"] == "m.room.encrypted";
            assert!(
                !is_bots || !is_encrypted || is_hidden || event["type"] == "m.room.redaction",
                "{event}"
            );
            is_bots
        });
        events
    }

    /// The bot's messages, after its edits and deletions.
    pub(super) async fn messages(&self, room: &str) -> Vec<Value> {
        let mut messages: Vec<Value> = Vec::new();
        for event in self.events(room).await {
            let content = &event["content"];
            if event["type"] == "m.room.redaction" {
                messages.retain(|message| message["event_id"] != content["redacts"]);
            } else if content["m.new_content"].is_object() {
                let id = &content["m.relates_to"]["event_id"];
                for original in messages
                    .iter_mut()
                    .filter(|message| message["event_id"] == *id)
                {
                    let relation = original["content"]["m.relates_to"].take();
                    original["content"] = content["m.new_content"].clone();
                    original["content"]["m.relates_to"] = relation;
                }
            } else if content["body"].is_string() {
                messages.push(event);
            }
        }
        messages
    }

    pub(super) async fn texts(&self, room: &str) -> Vec<String> {
        let messages = self.messages(room).await;
        messages
            .iter()
            .map(|message| text(&message["content"]["body"]))
            .collect()
    }

    /// Waits for a message from the bot that contains `words`.
    pub(super) async fn reads(&self, room: &str, words: &str) -> Value {
        let has_words = |message: &Value| text(&message["content"]["body"]).contains(words);
        eventually(words, async || {
            self.messages(room).await.into_iter().find(has_words)
        })
        .await
    }

    /// Has Ann write, and waits for the echo.
    pub(super) async fn ask(&self, room: &str, words: &str) -> Value {
        self.say(room, words).await;
        self.reads(room, words).await
    }

    /// The ids of the bot's devices that have keys, and whether each is cross-signed.
    pub(super) async fn bots_devices(&self) -> Vec<(String, bool)> {
        let query = json!({ "device_keys": { &self.bot: [] } });
        let keys = self.call(&self.ann, "POST", "keys/query", query).await;
        let signing_keys = keys["self_signing_keys"][&self.bot]["keys"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        let describe = |(id, device): (&String, &Value)| {
            let is_signed = signing_keys
                .keys()
                .any(|key| device["signatures"][&self.bot][key].is_string());
            (id.clone(), is_signed)
        };
        keys["device_keys"][&self.bot]
            .as_object()
            .unwrap()
            .iter()
            .map(describe)
            .collect()
    }
}

pub(super) fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is no text"))
        .to_owned()
}
