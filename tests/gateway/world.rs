//! The real binary in a home of its own, with a stand-in for each platform and a model.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use lanegate_testkit::{FakeDiscord, FakeModel, FakeSlack, FakeTeams, FakeTelegram, FakeWhatsApp};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::support::{PATIENCE, patiently, poll, wait_until};

/// A Telegram user on the allowlist.
pub(crate) const USER: i64 = 1001;
/// A second one.
pub(crate) const OTHER: i64 = 1002;
/// A Telegram user who is not on the allowlist.
pub(crate) const STRANGER: i64 = 6666;
/// Every secret in these tests holds `CANARY`, so that one search finds any leak.
pub(crate) const API_KEY: &str = "sk-CANARY-model-key";
/// What comes before the public listener's address in the log.
pub(crate) const TAKES_WEBHOOKS: &str = "taking webhooks and alerts on http://";

/// The `PATH` of every child, which begins with the folder of the real Python interpreter. A
/// version manager's shim takes longer to start than Python itself, and the tests start it hundreds
/// of times.
static PATH: LazyLock<String> = LazyLock::new(|| {
    let path = std::env::var("PATH").unwrap();
    let code = "import os, sys; print(os.path.dirname(sys.executable))";
    match std::process::Command::new("python3")
        .args(["-c", code])
        .output()
    {
        Ok(output) if output.status.success() => {
            format!(
                "{}:{path}",
                String::from_utf8_lossy(&output.stdout).trim_end()
            )
        }
        _ => path,
    }
});

pub(crate) struct World {
    pub(crate) telegram: FakeTelegram,
    pub(crate) discord: FakeDiscord,
    pub(crate) slack: FakeSlack,
    pub(crate) whatsapp: FakeWhatsApp,
    pub(crate) teams: FakeTeams,
    pub(crate) model: FakeModel,
    pub(crate) home: TempDir,
    /// Runs the program in `embedded.rs`, which has plugins, instead of `lanegate`.
    pub(crate) embedded: bool,
}

/// The exit code, stdout and stderr of a command.
pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// A child process and its log. It is killed when this is dropped.
pub(crate) struct Process {
    child: Child,
    log: watch::Receiver<String>,
}

impl World {
    /// Makes a home with this config. See [`configure`](Self::configure).
    pub(crate) async fn new(config: &str) -> Self {
        let world = Self {
            telegram: FakeTelegram::start().await,
            discord: FakeDiscord::start().await,
            slack: FakeSlack::start().await,
            whatsapp: FakeWhatsApp::start().await,
            teams: FakeTeams::start().await,
            model: FakeModel::start().await,
            home: TempDir::new().unwrap(),
            embedded: false,
        };
        world.configure(config);
        world
    }

    /// A world that runs the program in `embedded.rs`.
    pub(crate) async fn embedding() -> Self {
        let mut world = Self::new("").await;
        world.embedded = true;
        world
    }

    /// Makes a home with this config, and starts the gateway in it.
    pub(crate) async fn running(config: &str) -> (Self, Process) {
        let world = Self::new(config).await;
        let gateway = world.run();
        (world, gateway)
    }

    /// Writes `config.toml`: the defaults that lead to the stand-ins, and then `config`.
    ///
    /// A dotted key in `config` replaces the default of the same name. Platforms other than
    /// Telegram are configured only if `config` has a key of theirs.
    pub(crate) fn configure(&self, config: &str) {
        let mut defaults = vec![
            ("agent.base_url", format!("'{}'", self.model.url())),
            ("agent.model", "'test-model'".to_owned()),
            ("agent.api_key", format!("'{API_KEY}'")),
            ("telegram.token", format!("'{}'", self.telegram.token())),
            ("telegram.api_url", format!("'{}'", self.telegram.url())),
            ("telegram.allow_users", format!("[{USER}, {OTHER}]")),
            ("telegram.pace", "false".to_owned()),
        ];
        if config.contains("discord.") {
            defaults.extend([
                ("discord.token", format!("'{}'", FakeDiscord::TOKEN)),
                ("discord.api_url", format!("'{}'", self.discord.url())),
                ("discord.allow_users", "[7, 8]".to_owned()),
            ]);
        }
        if config.contains("slack.") {
            defaults.extend([
                ("slack.bot_token", format!("'{}'", FakeSlack::BOT_TOKEN)),
                ("slack.app_token", format!("'{}'", FakeSlack::APP_TOKEN)),
                ("slack.api_url", format!("'{}'", self.slack.url())),
                ("slack.allow_users", "['U7', 'U8']".to_owned()),
            ]);
        }
        let has_whatsapp = config.contains("whatsapp.");
        if has_whatsapp {
            defaults.extend([
                (
                    "whatsapp.phone_number_id",
                    format!("'{}'", FakeWhatsApp::NUMBER_ID),
                ),
                ("whatsapp.token", format!("'{}'", FakeWhatsApp::TOKEN)),
                (
                    "whatsapp.app_secret",
                    format!("'{}'", FakeWhatsApp::APP_SECRET),
                ),
                (
                    "whatsapp.verify_token",
                    format!("'{}'", FakeWhatsApp::VERIFY_TOKEN),
                ),
                ("whatsapp.api_url", format!("'{}'", self.whatsapp.url())),
                ("whatsapp.allow_users", "['497', '498']".to_owned()),
            ]);
        }
        let has_teams = config.contains("teams.");
        if has_teams {
            let url = self.teams.url();
            defaults.extend([
                ("teams.app_id", format!("'{}'", FakeTeams::APP_ID)),
                ("teams.app_secret", format!("'{}'", FakeTeams::APP_SECRET)),
                ("teams.tenant_id", format!("'{}'", FakeTeams::TENANT_ID)),
                ("teams.login_url", format!("'{url}'")),
                ("teams.openid_url", format!("'{url}/openid'")),
                ("teams.service_url", format!("'{url}/teams'")),
                (
                    "teams.allow_users",
                    format!("{:?}", [7, 8].map(FakeTeams::object_id)),
                ),
            ]);
        }
        if has_whatsapp || has_teams {
            defaults.push(("http.public_listen", "'127.0.0.1:0'".to_owned()));
        }
        let mut text = String::new();
        for (key, value) in defaults {
            let is_replaced = config.lines().any(|line| line.trim().starts_with(key));
            if !is_replaced {
                text += &format!("{key} = {value}\n");
            }
        }
        std::fs::write(self.path("config.toml"), text + config).unwrap();
    }

    /// The path of a file in the home.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Prepares to run the program in the home. `prelude` is shell code that runs first, in the
    /// same process.
    pub(crate) fn command(&self, prelude: &str, args: &[&str]) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .env_clear()
            .env("LANEGATE_HOME", self.home.path())
            .current_dir(self.home.path());
        command.env("PATH", &*PATH);
        if let Some(home) = std::env::var_os("HOME") {
            command.env("HOME", home);
        }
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

    /// Starts the gateway, without waiting for it to connect.
    pub(crate) fn run(&self) -> Process {
        self.run_after("")
    }

    /// Like [`run`](Self::run), after some shell code. While the gateway listens for webhooks, those of
    /// WhatsApp and Teams go to it.
    pub(crate) fn run_after(&self, prelude: &str) -> Process {
        let gateway = Process::spawn(self.command(prelude, &["run"]));
        let senders = [self.whatsapp.sender().clone(), self.teams.sender().clone()];
        let mut log = gateway.log.clone();
        tokio::spawn(async move {
            let address = |log: &String| {
                log.split_once(TAKES_WEBHOOKS)?
                    .1
                    .lines()
                    .next()?
                    .parse()
                    .ok()
            };
            let found = log.wait_for(|log| address(log).is_some()).await;
            if let Ok(address) = found.map(|log| address(&log)) {
                senders
                    .iter()
                    .for_each(|sender| sender.set_address(address));
                // The log ends with the process, and another test's gateway may then get its port.
                let _ = log.wait_for(|_| false).await;
                senders.iter().for_each(|sender| sender.set_address(None));
            }
        });
        gateway
    }

    /// Runs a command to its end.
    pub(crate) async fn cli(&self, args: &[&str]) -> Output {
        self.cli_with_input(args, "").await
    }

    pub(crate) async fn cli_with_input(&self, args: &[&str], input: &str) -> Output {
        let mut child = self.command("", args).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input.as_bytes()).await.unwrap();
        drop(stdin);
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

    /// Runs a command with `--json`. It never uses the embedded program, whose stdout also holds
    /// the output of the test harness.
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
        // Other platforms' ids are unique without the chat.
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

    /// Waits until `message` has an outcome and the receipt of its last send is stored. A kill
    /// after this causes no copy.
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

    /// Waits until `lanegate why` shows `words` for any recent message.
    pub(crate) async fn explains(&self, words: &str) {
        wait_until(words, async || {
            let recent = self.json(&["why", "-n", "50"]).await;
            recent.to_string().contains(words)
        })
        .await;
    }

    /// The texts that the bot has sent to a Telegram chat.
    pub(crate) fn texts_in(&self, chat: i64) -> Vec<String> {
        self.telegram
            .posted()
            .iter()
            .filter(|posted| posted.chat_id() == chat.to_string())
            .map(|posted| posted.text().to_owned())
            .collect()
    }
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (sender, log) = watch::channel(String::new());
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

    /// Waits until the log holds `text`.
    pub(crate) async fn logs(&mut self, text: &str) {
        self.logs_within(PATIENCE, text).await;
    }

    /// Like [`logs`](Self::logs), for a process that may end first.
    pub(crate) async fn logs_or_ends(&mut self, text: &str) {
        let _ = patiently(text, self.log.wait_for(|log| log.contains(text))).await;
    }

    pub(crate) async fn logs_within(&mut self, patience: Duration, text: &str) {
        let wait = tokio::time::timeout(patience, self.log.wait_for(|log| log.contains(text)));
        let found = matches!(wait.await, Ok(Ok(_)));
        assert!(found, "no {text:?} in:\n{}", self.log());
    }

    /// Waits for the `number`th line that holds `text`, and returns the rest of that line.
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
        let status = Command::new("/bin/sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    pub(crate) async fn exit_code(&mut self) -> Option<i32> {
        patiently("the process to end", self.child.wait())
            .await
            .unwrap()
            .code()
    }

    /// Sends SIGTERM, and checks that the process ends cleanly.
    pub(crate) async fn terminate(mut self) {
        self.signal("TERM").await;
        assert_eq!(self.exit_code().await, Some(0), "{}", self.log());
    }

    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }
}
