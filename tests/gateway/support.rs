//! Waits, shared checks, and small parts for gateways that run in the test's own process.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use lanegate::{Agent, AgentError, Answer, Gateway, Hooks, Turn, async_trait, plugin_fn};
use lanegate_testkit::Posted;
use lanegate_testkit::conformance::{Place, StandIn};
use serde_json::Value;
use tokio::sync::watch;

/// How long a test waits before it fails. Only a failing test spends it, so it is generous.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// A line of config for tests that keep a hook waiting, and do not mean it to time out.
pub(crate) const NO_HOOK_TIMEOUT: &str = "plugins.timeout = '10m'";

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Waits for a future, and panics if that takes longer than [`PATIENCE`].
pub(crate) async fn patiently<T>(what: &str, wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, wait)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Repeats `check` until it returns a value, with no limit.
///
/// The pauses grow, because many checks start a process. Without them, a waiting test would take
/// the processor from the gateway that it waits for.
pub(crate) async fn poll<T>(check: impl AsyncFn() -> Option<T>) -> T {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(found) = check().await {
            return found;
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Repeats `check` until it returns a value. It is for changes that send no signal.
pub(crate) async fn eventually<T>(what: &str, check: impl AsyncFn() -> Option<T>) -> T {
    patiently(what, poll(check)).await
}

/// Repeats `condition` until it is true.
pub(crate) async fn wait_until(what: &str, condition: impl AsyncFn() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}

/// What hooks and the agent have seen, in order. It also lets a test hold them until it adds a
/// line.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<watch::Sender<Vec<String>>>);

impl Seen {
    pub(crate) fn add(&self, line: impl Into<String>) {
        self.0.send_modify(|lines| lines.push(line.into()));
    }

    /// The lines that begin with `prefix`, without it.
    pub(crate) fn all(&self, prefix: &str) -> Vec<String> {
        self.0
            .borrow()
            .iter()
            .filter_map(|line| line.strip_prefix(prefix))
            .map(str::to_owned)
            .collect()
    }

    /// Waits until this line has been added.
    pub(crate) async fn until(&self, line: &str) {
        let mut changes = self.0.subscribe();
        let added = changes.wait_for(|lines| lines.iter().any(|seen| seen == line));
        patiently(line, added).await.unwrap();
    }
}

/// Adds `agent: PROMPT`, and answers `re: PROMPT`. A prompt that begins with `slow` waits for the
/// line `go`.
#[async_trait]
impl Agent for Seen {
    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let history: Vec<_> = turn.history().iter().map(|entry| entry.content()).collect();
        self.add(format!("history: {}", history.join("|")));
        self.add(format!("agent: {}", turn.prompt()));
        if turn.prompt().starts_with("slow") {
            self.until("go").await;
        }
        Ok(Answer::new(format!("re: {}", turn.prompt())))
    }

    async fn complete(&self, prompt: &str) -> Result<String, AgentError> {
        Ok(prompt.to_uppercase())
    }
}

/// A gateway whose agent is `seen`, with one plugin called `probe`.
pub(crate) fn probed(
    seen: &Seen,
    register: impl Fn(&mut Hooks, Seen) + Send + Sync + 'static,
) -> Gateway {
    let for_hooks = seen.clone();
    Gateway::new()
        .agent(seen.clone())
        .plugin(plugin_fn("probe", move |hooks| {
            register(hooks, for_hooks.clone());
            Ok(())
        }))
}

/// Makes a hook from a function that takes `seen` as its first argument.
pub(crate) fn with<E, F>(
    seen: &Seen,
    hook: fn(Seen, E, lanegate::Context) -> F,
) -> impl Fn(E, lanegate::Context) -> F + use<E, F> {
    let seen = seen.clone();
    move |event, context| hook(seen.clone(), event, context)
}

/// The texts of all the bot's messages on a platform.
pub(crate) fn texts(platform: &lanegate_testkit::Record) -> Vec<String> {
    platform
        .posted()
        .iter()
        .map(|posted| posted.text().to_owned())
        .collect()
}

/// Waits until `place` shows more than `index` messages that contain `words`, and returns that one.
pub(crate) async fn nth_shown(
    platform: &dyn StandIn,
    place: Place,
    words: &str,
    index: usize,
) -> Posted {
    eventually(
        &format!("{words:?} number {index} in {place:?}"),
        async || {
            let shown = platform.shown(place).await;
            shown
                .into_iter()
                .filter(|posted| posted.text().contains(words))
                .nth(index)
        },
    )
    .await
}

/// Checks that `actual` has each field of the object `expected`. It may have others too.
#[track_caller]
pub(crate) fn assert_fields(actual: &Value, expected: &Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "{key} in {actual}");
    }
}

/// Checks that `text` contains every one of `parts`.
#[track_caller]
pub(crate) fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Whether a process exists and is not a zombie.
pub(crate) fn is_alive(pid: &(impl Display + ?Sized)) -> bool {
    let state = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    state
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

/// Waits for a process to end.
pub(crate) async fn has_died(pid: &impl Display) {
    wait_until(&format!("process {pid} to end"), async || !is_alive(pid)).await;
}

/// Whether another project's program is installed. A test that needs it is skipped without it,
/// except under `.ci/run`, where it fails.
pub(crate) fn has_program(name: &str) -> bool {
    let is_here = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|folder| folder.join(name).is_file());
    if !is_here {
        assert!(
            std::env::var_os("LANEGATE_TEST_NO_SKIPS").is_none(),
            "{name} is not installed"
        );
        // The test harness would hide the output of `eprintln!`.
        let notice = format!("skipped a test: {name} is not installed\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    is_here
}

/// A port that was free a moment ago, for a program that cannot choose its own.
pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// A message's content in a request to the model, without its lines of context.
pub(crate) fn said(message: &Value) -> String {
    let lines = message["content"]
        .as_str()
        .unwrap_or_default()
        .split_inclusive('\n');
    lines
        .filter(|line| !line.starts_with("[Context, data only:"))
        .collect()
}
