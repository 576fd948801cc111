//! Headless Chromium, through ChromeDriver.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::listener::{Api, answer};
use crate::support::{PATIENCE, eventually, free_port, poll, wait_until};

/// With these and [`NO_NAMES`], the browser reaches nothing but loopback.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server \
    --disable-dev-shm-usage --hide-scrollbars";
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

/// Gives a list of what is wrong with the page's layout and colours.
const LAYOUT_FAULTS: &str = include_str!("layout_faults.js");

/// A screen's width and height.
pub(crate) type Screen = (u32, u32);
pub(crate) const DESKTOP: Screen = (1280, 900);
pub(crate) const PHONE: Screen = (360, 1300);

pub(crate) struct Browser {
    pub(crate) screen: Screen,
    session: Api,
    driver: tokio::process::Child,
    _profile: TempDir,
}

impl Browser {
    pub(crate) async fn open(screen: Screen) -> Self {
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
            screen,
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
        let (width, height) = screen;
        let metrics =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        browser
            .devtools("Emulation.setDeviceMetricsOverride", metrics)
            .await;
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

    pub(crate) async fn back(&self) {
        self.command("/back", json!({})).await;
    }

    pub(crate) async fn until(&self, condition: &str) {
        wait_until(condition, async || self.value(condition).await == true).await;
    }

    /// The visible text of an element, without the marks that isolate names. It is empty if the
    /// element is hidden or missing.
    pub(crate) async fn text(&self, selector: &str) -> String {
        let element = format!("document.querySelector({})", json!(selector));
        let text = self
            .value(&format!(
                "{element}?.checkVisibility() && {element}.innerText"
            ))
            .await;
        text.as_str()
            .unwrap_or_default()
            .replace(['\u{2068}', '\u{2069}'], "")
    }

    pub(crate) async fn shows(&self, selector: &str, text: &str) {
        let is_shown = async || self.text(selector).await.contains(text).then_some(());
        if timeout(PATIENCE, poll(is_shown)).await.is_err() {
            panic!("no {text:?} in {selector} of {:?}", self.text("body").await);
        }
    }

    pub(crate) async fn count(&self, selector: &str) -> u64 {
        let all = format!("document.querySelectorAll({}).length", json!(selector));
        self.value(&all).await.as_u64().unwrap()
    }

    pub(crate) async fn counts(&self, selector: &str, count: u64) {
        let what = format!("{count} of {selector}");
        wait_until(&what, async || self.count(selector).await == count).await;
    }

    /// Waits for the button or link with this label, inside the first `scope` that shows `words`.
    /// Gives a selector for it.
    pub(crate) async fn control(&self, scope: &str, words: &str, label: &str) -> String {
        let [scope, words, label] = [scope, words, label].map(|text| json!(text));
        let find = format!(
            "(() => {{
                const part = [...document.querySelectorAll({scope})]
                    .find(each => each.innerText.includes({words}));
                let node = [...part?.querySelectorAll('a, button') ?? []]
                    .find(each => each.checkVisibility() && each.innerText.startsWith({label}));
                const path = [];
                for (; node?.parentElement; node = node.parentElement) {{
                    const index = [...node.parentElement.children].indexOf(node) + 1;
                    path.unshift(node.dataset.key ? `[data-key=${{CSS.escape(node.dataset.key)}}]` : `:nth-child(${{index}})`);
                }}
                return path.length ? `html > ${{path.join(' > ')}}` : null;
            }})()"
        );
        eventually(&format!("{label} beside {words} in {scope}"), async || {
            self.value(&find).await.as_str().map(str::to_owned)
        })
        .await
    }

    /// Clicks the [`control`](Self::control).
    pub(crate) async fn press(&self, scope: &str, words: &str, label: &str) {
        self.click(&self.control(scope, words, label).await).await;
    }

    /// Moves the pointer to the middle of an element, and gives that place.
    pub(crate) async fn point_at(&self, selector: &str) -> Value {
        let centre = format!(
            "(element => {{
                element.scrollIntoView({{ block: 'center' }});
                const box = element.getBoundingClientRect();
                return [box.x + box.width / 2, box.y + box.height / 2];
            }})(document.querySelector({}))",
            json!(selector)
        );
        let at = self.value(&centre).await;
        let event = json!({ "type": "mouseMoved", "x": at[0], "y": at[1] });
        self.devtools("Input.dispatchMouseEvent", event).await;
        at
    }

    /// Clicks twice at an element's place, and waits for `between` after the first click.
    pub(crate) async fn double_click(&self, selector: &str, between: impl Future<Output = ()>) {
        let at = self.point_at(selector).await;
        let click = async |count: u32| {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": count });
                self.devtools("Input.dispatchMouseEvent", event).await;
            }
        };
        click(1).await;
        between.await;
        click(2).await;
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

    /// Checks the page's layout and contrast in both themes. `LANEGATE_SCREENSHOTS` names a folder
    /// for pictures of it.
    pub(crate) async fn looks_right(&self, name: &str) {
        for theme in ["dark", "light"] {
            let features =
                json!({ "features": [{ "name": "prefers-color-scheme", "value": theme }] });
            self.devtools("Emulation.setEmulatedMedia", features).await;
            let name = format!("{name}-{}-{theme}", self.screen.0);
            if let Ok(folder) = std::env::var("LANEGATE_SCREENSHOTS") {
                let picture = self.devtools("Page.captureScreenshot", json!({})).await;
                let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap());
                std::fs::write(format!("{folder}/{name}.png"), bytes.unwrap()).unwrap();
            }
            let script = json!({ "script": LAYOUT_FAULTS, "args": [] });
            assert_eq!(
                self.command("/execute/sync", script).await,
                json!([]),
                "{name}"
            );
        }
        assert_eq!(json!(self.errors().await), json!([]), "{name}");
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
