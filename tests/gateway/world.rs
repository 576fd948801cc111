//! The real binary in a home of its own, with a stand-in for each platform and a model.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use lanegate_testkit::{FakeDiscord, FakeModel, FakeSlack, FakeTelegram};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::support::{PATIENCE, eventually, patiently, poll};

pub(crate) const USER: i64 = 1001;
pub(crate) const OTHER: i64 = 1002;
pub(crate) const STRANGER: i64 = 6666;
pub(crate) const API_KEY: &str = "sk-CANARY-model-key";

pub(crate) struct World {
    pub(crate) telegram: FakeTelegram,
    pub(crate) discord: FakeDiscord,
    pub(crate) slack: FakeSlack,
    pub(crate) model: FakeModel,
    pub(crate) home: TempDir,
    /// Runs the program in `embedded.rs`, which has plugins, instead of `lanegate`.
    pub(crate) embedded: bool,
}

pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// Killed when it is dropped.
pub(crate) struct Process {
    child: Child,
    log: watch::Receiver<String>,
}

impl World {
    /// `config` has dotted keys, which replace the defaults of the same name. Discord and Slack run if it has a key of theirs.
    pub(crate) async fn new(config: &str) -> Self {
        let (telegram, model) = (FakeTelegram::start().await, FakeModel::start().await);
        let (discord, slack) = (FakeDiscord::start().await, FakeSlack::start().await);
        let world = Self {
            telegram,
            discord,
            slack,
            model,
            home: TempDir::new().unwrap(),
            embedded: false,
        };
        world.configure(config);
        world
    }

    pub(crate) async fn running(config: &str) -> (Self, Process) {
        let world = Self::new(config).await;
        let gateway = world.run();
        (world, gateway)
    }

    pub(crate) fn configure(&self, config: &str) {
        let defaults = [
            ("agent.base_url", format!("'{}'", self.model.url())),
            ("agent.model", "'test-model'".to_owned()),
            ("agent.api_key", format!("'{API_KEY}'")),
            ("telegram.token", format!("'{}'", self.telegram.token())),
            ("telegram.api_url", format!("'{}'", self.telegram.url())),
            ("telegram.allow_users", format!("[{USER}, {OTHER}]")),
            ("telegram.pace", "false".to_owned()),
            ("discord.token", format!("'{}'", FakeDiscord::TOKEN)),
            ("discord.api_url", format!("'{}'", self.discord.url())),
            ("discord.allow_users", "[7, 8]".to_owned()),
            ("slack.bot_token", format!("'{}'", FakeSlack::BOT_TOKEN)),
            ("slack.app_token", format!("'{}'", FakeSlack::APP_TOKEN)),
            ("slack.api_url", format!("'{}'", self.slack.url())),
            ("slack.allow_users", "['U7', 'U8']".to_owned()),
        ];
        let is_off = |key: &str| {
            ["discord.", "slack."]
                .iter()
                .any(|it| key.starts_with(it) && !config.contains(it))
        };
        let kept = defaults.iter().filter(|(key, _)| {
            !is_off(key) && !config.lines().any(|line| line.trim().starts_with(key))
        });
        let text: String = kept
            .map(|(key, value)| format!("{key} = {value}\n"))
            .collect();
        std::fs::write(self.path("config.toml"), text + config).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// `prelude` is shell code that runs first, in the same process.
    pub(crate) fn command(&self, prelude: &str, args: &[&str]) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .env_clear()
            .env("LANEGATE_HOME", self.home.path())
            .current_dir(self.home.path());
        // These find Python, also behind a version manager's shim.
        command.envs(
            std::env::vars()
                .filter(|(name, _)| matches!(name.as_str(), "PATH" | "HOME" | "PYENV_ROOT")),
        );
        command.args(["-c", &format!("{prelude}\nexec \"$@\""), "sh"]);
        if self.embedded {
            command.arg(std::env::current_exe().unwrap()).args([
                "--exact",
                "embedded::program",
                "--ignored",
                "--nocapture",
            ]);
            command.env("PROGRAM_ARGS", args.join("\n"));
        } else {
            command.arg(env!("CARGO_BIN_EXE_lanegate")).args(args);
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub(crate) fn run(&self) -> Process {
        Process::spawn(self.command("", &["run"]))
    }

    pub(crate) async fn cli(&self, args: &[&str]) -> Output {
        self.cli_with_input(args, "").await
    }

    pub(crate) async fn cli_with_input(&self, args: &[&str], input: &str) -> Output {
        let mut child = self.command("", args).spawn().unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .await
            .unwrap();
        let output = patiently("the command to end", child.wait_with_output())
            .await
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            code: output.status.code(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// Always through `lanegate` itself, whose stdout holds nothing else.
    pub(crate) async fn json(&self, args: &[&str]) -> Value {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lanegate"));
        let output = command
            .arg("--home")
            .arg(self.home.path())
            .args(args)
            .arg("--json")
            .output()
            .await
            .unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    /// Waits until the entry for `message` in `lanegate why` meets a condition, and returns it.
    pub(crate) async fn why(
        &self,
        message: &Value,
        what: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        let chat = message["chat"]["id"].to_string();
        let telegram_id = message["message_id"].to_string();
        // Discord's and Slack's ids are unique without the chat.
        let args = match message["id"].as_str().or(message["ts"].as_str()) {
            Some(id) => vec!["why", "--message", id],
            None => vec!["why", "--chat", &chat, "--message", &telegram_id],
        };
        let wait = poll(async || self.json(&args).await.get(0).cloned().filter(&condition));
        match tokio::time::timeout(PATIENCE, wait).await {
            Ok(entry) => entry,
            Err(_) => panic!("gave up waiting for {what}: {:#}", self.json(&args).await),
        }
    }

    /// Waits until `message` has this outcome, and returns its entry in `lanegate why`.
    pub(crate) async fn outcome_is(&self, message: &Value, outcome: &str) -> Value {
        self.why(
            message,
            &format!("{} to be {outcome}", message["text"]),
            |why| why["outcome"] == outcome,
        )
        .await
    }

    /// Waits until `message` has an outcome and the receipt of its last send is stored. A kill after
    /// this causes no copy.
    pub(crate) async fn delivered(&self, message: &Value) -> Value {
        self.why(message, "its sends to be delivered", |why| {
            let last_send = why["sends"].as_array().and_then(|sends| sends.last());
            // The draft of a streamed answer is sent while its turn is still running.
            why["outcome"] != "pending" && last_send.is_some_and(|send| send["state"] == "sent")
        })
        .await
    }

    /// Waits until `message` has got as far as its lane.
    pub(crate) async fn reaches_lane(&self, message: &Value) -> Value {
        self.why(message, "the message to reach its lane", |why| {
            let mut stages = why["stages"].as_array().into_iter().flatten();
            stages.any(|stage| stage["stage"] == "lane")
        })
        .await
    }

    /// Waits until `why` tells of `words`, for any recent message.
    pub(crate) async fn explains(&self, words: &str) {
        eventually(words, async || {
            self.json(&["why", "-n", "50"])
                .await
                .to_string()
                .contains(words)
                .then_some(())
        })
        .await;
    }

    pub(crate) fn texts_in(&self, chat: i64) -> Vec<String> {
        self.telegram
            .posted()
            .iter()
            .filter(|it| it.chat_id() == chat.to_string())
            .map(|it| it.text().to_owned())
            .collect()
    }
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut lines, (sender, log)) = (
            BufReader::new(child.stderr.take().unwrap()).lines(),
            watch::channel(String::new()),
        );
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                sender.send_modify(|log| *log += &format!("{line}\n"));
            }
        });
        Self { child, log }
    }

    pub(crate) fn log(&self) -> String {
        self.log.borrow().clone()
    }

    pub(crate) async fn logs(&mut self, text: &str) {
        self.logs_within(PATIENCE, text).await;
    }

    pub(crate) async fn logs_within(&mut self, patience: Duration, text: &str) {
        let wait = tokio::time::timeout(patience, self.log.wait_for(|log| log.contains(text)));
        let found = matches!(wait.await, Ok(Ok(_)));
        assert!(found, "no {text:?} in:\n{}", self.log());
    }

    /// Waits for the `number`th line that holds `text`, and gives what follows it there.
    pub(crate) async fn logged_after(&mut self, text: &str, number: usize) -> String {
        let find = |log: &String| Some(log.split(text).nth(number)?.lines().next()?.to_owned());
        let found = patiently(
            &format!("{text:?} in the log"),
            self.log.wait_for(|log| find(log).is_some()),
        )
        .await;
        found
            .ok()
            .and_then(|log| find(&log))
            .unwrap_or_else(|| panic!("no {text:?} in:\n{}", self.log()))
    }

    pub(crate) async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &kill])
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    pub(crate) async fn exit_code(&mut self) -> Option<i32> {
        patiently("the process to end", self.child.wait())
            .await
            .unwrap()
            .code()
    }

    pub(crate) async fn terminate(mut self) {
        self.signal("TERM").await;
        assert_eq!(self.exit_code().await, Some(0), "{}", self.log());
    }

    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }
}
