//! Headless Chromium, through ChromeDriver.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::listener::{Api, answer};
use crate::support::{eventually, free_port, wait_until};

/// With these and [`NO_NAMES`], the browser reaches nothing but loopback.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server \
    --disable-dev-shm-usage --hide-scrollbars";
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

pub(crate) struct Browser {
    session: Api,
    driver: tokio::process::Child,
    _profile: TempDir,
}

impl Browser {
    pub(crate) async fn open() -> Self {
        let port = free_port();
        let profile = TempDir::new().unwrap();
        let mut command = tokio::process::Command::new("chromedriver");
        command
            .arg(format!("--port={port}"))
            .env("TMPDIR", profile.path())
            .env("HOME", profile.path());
        let driver = command
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut browser = Self {
            session: Api::at(format!("http://127.0.0.1:{port}")),
            driver,
            _profile: profile,
        };
        eventually("ChromeDriver", async || {
            browser.session.request("GET", "/status").send().await.ok()
        })
        .await;

        let mut flags: Vec<_> = FLAGS.split(' ').collect();
        flags.push(NO_NAMES);
        if is_root {
            flags.push("--no-sandbox");
        }
        let wanted = json!({
            "goog:chromeOptions": { "args": flags },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let session = browser
            .command(
                "/session",
                json!({ "capabilities": { "alwaysMatch": wanted } }),
            )
            .await;
        browser.session.url += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        let (status, mut said) = answer(self.session.request("POST", path).json(&body)).await;
        assert_eq!(status, 200, "{path}: {said}");
        said["value"].take()
    }

    async fn devtools(&self, name: &str, parameters: Value) -> Value {
        self.command(
            "/goog/cdp/execute",
            json!({ "cmd": name, "params": parameters }),
        )
        .await
    }

    pub(crate) async fn go(&self, url: &str) {
        self.command("/url", json!({ "url": url })).await;
    }

    /// Evaluates JavaScript in the page. If the result is a promise, it waits for that.
    pub(crate) async fn value(&self, expression: &str) -> Value {
        self.command(
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
        .await
    }

    /// Waits until an element is visible with `text` in it.
    pub(crate) async fn shows(&self, selector: &str, text: &str) {
        let what = format!("{text:?} in {selector}");
        let element = format!("document.querySelector({})", json!(selector));
        let is_shown = format!(
            "{element}?.checkVisibility() && {element}.innerText.includes({})",
            json!(text)
        );
        wait_until(&what, async || self.value(&is_shown).await == true).await;
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self
            .command(
                "/element",
                json!({ "using": "css selector", "value": selector }),
            )
            .await;
        // The answer has a single field, which holds the element's id.
        let id = found.as_object().unwrap().values().next().unwrap();
        let id = id.as_str().unwrap();
        self.command(&format!("/element/{id}/{action}"), body).await;
    }

    pub(crate) async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    pub(crate) async fn write(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({ "text": text })).await;
    }

    /// The errors from scripts and from the page's security policy.
    pub(crate) async fn errors(&self) -> Vec<Value> {
        let log = self.command("/se/log", json!({ "type": "browser" })).await;
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network")
            .cloned()
            .collect()
    }

    /// Checks that the page fits a phone and a desktop screen. `LANEGATE_SCREENSHOTS` names a
    /// folder for pictures of both.
    pub(crate) async fn fits(&self, name: &str) {
        for (width, height) in [(360, 1500), (1280, 1000)] {
            let screen = json!({
                "width": width,
                "height": height,
                "deviceScaleFactor": 1,
                "mobile": false,
            });
            self.devtools("Emulation.setDeviceMetricsOverride", screen)
                .await;
            let fits = "[document.documentElement, document.querySelector('dialog')]
                .every(element => element.scrollWidth <= element.clientWidth)";
            wait_until(&format!("{name} to fit {width}"), async || {
                self.value(fits).await == true
            })
            .await;
            if let Ok(folder) = std::env::var("LANEGATE_SCREENSHOTS") {
                let picture = self.devtools("Page.captureScreenshot", json!({})).await;
                let bytes = BASE64_STANDARD
                    .decode(picture["data"].as_str().unwrap())
                    .unwrap();
                std::fs::write(format!("{folder}/{name}-{width}.png"), bytes).unwrap();
            }
        }
    }
}

impl Drop for Browser {
    /// Chromium would outlive a driver that was killed alone.
    fn drop(&mut self) {
        let kill = format!("kill -9 -{}", self.driver.id().unwrap());
        std::process::Command::new("/bin/sh")
            .args(["-c", &kill])
            .status()
            .unwrap();
    }
}
