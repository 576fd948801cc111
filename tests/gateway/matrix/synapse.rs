//! A real homeserver on loopback.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use crate::listener::Api;
use crate::support::{free_port, wait_until};

/// It names a Python that has `matrix-synapse` and `matrix-nio[e2e]`.
const PYTHON: &str = "LANEGATE_TEST_MATRIX_PYTHON";

pub(super) struct Synapse {
    pub(super) url: String,
    folder: TempDir,
    process: Mutex<Option<Child>>,
}

pub(super) fn python() -> Command {
    let mut command = Command::new(std::env::var_os(PYTHON).unwrap());
    command.arg("-P").kill_on_drop(true);
    command
}

impl Synapse {
    /// Starts one with no rate limits. Returns `None` if Synapse is not installed.
    pub(super) async fn start() -> Option<Self> {
        Self::with(json!({})).await
    }

    /// `settings` replace those of the same name, and a null leaves Synapse's own default.
    pub(super) async fn with(settings: Value) -> Option<Self> {
        if std::env::var_os(PYTHON).is_none() {
            assert!(
                std::env::var_os("LANEGATE_TEST_NO_SKIPS").is_none(),
                "{PYTHON} is not set"
            );
            // The test harness would hide the output of `eprintln!`.
            let notice = format!("skipped a test: it needs Synapse, and {PYTHON} is not set\n");
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
            return None;
        }
        let port = free_port();
        let fast = json!({ "per_second": 1000, "burst_count": 1000 });
        let listener = json!({ "port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{ "names": ["client"] }] });
        let mut config = json!({
            "server_name": "localhost",
            "report_stats": false,
            "listeners": [listener],
            "signing_key_path": "signing.key",
            "database": { "name": "sqlite3", "args": { "database": "synapse.db" } },
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": true,
            "enable_registration_without_verification": true,
            "macaroon_secret_key": "test",
            "bcrypt_rounds": 4,
            // A cached sync would hide that keys are deleted once the sync has moved on.
            "caches": { "sync_response_cache_duration": 0 },
            // So that a short downtime leaves a gap.
            "filter_timeline_limit": 5,
            "rc_registration": fast,
            "rc_login": { "address": fast, "account": fast },
            "rc_message": fast,
            "rc_room_creation": fast,
            "rc_joins": { "local": fast },
            "rc_invites": { "per_room": fast, "per_user": fast, "per_issuer": fast },
        });
        let fields = config.as_object_mut().unwrap();
        fields.extend(settings.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());

        let server = Self {
            url: format!("http://127.0.0.1:{port}"),
            folder: TempDir::new().unwrap(),
            process: Mutex::default(),
        };
        let write =
            |name, text: String| std::fs::write(server.folder.path().join(name), text).unwrap();
        write("synapse.yaml", config.to_string());
        write("signing.key", format!("ed25519 test {}", "A".repeat(43)));
        server.restart().await;
        Some(server)
    }

    /// Kills it if it runs, and starts it on the same data.
    pub(super) async fn restart(&self) {
        let mut process = self.process.lock().await;
        if let Some(mut running) = process.take() {
            running.kill().await.unwrap();
        }
        let mut command = python();
        command.args(["-m", "synapse.app.homeserver", "-c", "synapse.yaml"]);
        command
            .current_dir(self.folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        *process = Some(command.spawn().unwrap());
        let api = Api::at(self.url.clone());
        wait_until("Synapse to start", async || {
            api.request("GET", "/_matrix/client/versions")
                .send()
                .await
                .is_ok()
        })
        .await;
    }
}
