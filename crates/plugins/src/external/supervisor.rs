//! Keeps one plugin's process running.

use std::convert::Infallible;
use std::path::Path;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanegate_hooks::{HookState, PluginHandle};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::lines::OutputLog;
use super::link::{Link, MAX_TIMEOUTS, Offer, OfferedTool, Status};
use super::methods::Methods;
use super::{Format, Program, process};
use crate::hermes;

const PROTOCOL: u32 = 1;
/// The pause before the first restart. Each further restart doubles it.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Calls wait for a restart if its pause is no longer than this. During a longer pause they fail at
/// once, so that no chat has to wait.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// Once a process has run for this long, the pause goes back to [`FIRST_PAUSE`].
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// How much longer than its deadline a plugin may take to load. Messages do not wait for this.
const EXTRA_LOAD_TIME: Duration = Duration::from_secs(30);
const PING_DEADLINE: Duration = Duration::from_secs(3);
/// How long a process has to exit by itself when the gateway stops.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for the exit status and the last line of a process that is ending.
const EXIT_DETAILS_WAIT: Duration = Duration::from_millis(100);
/// The kinds of middleware that Lanegate does not run may block or redact.
const UNSUPPORTED_GUARD: &str = "register_middleware";

struct Supervisor {
    link: Arc<Link>,
    plugin: PluginHandle,
}

pub(super) async fn supervise(link: Arc<Link>, plugin: PluginHandle) {
    let supervisor = Supervisor { link, plugin };
    let cause = match &supervisor.link.external.defect {
        Some(defect) => {
            tracing::error!(plugin = %supervisor.plugin.name(), "cannot load: {defect}");
            defect.clone()
        }
        None => supervisor.keep_running().await,
    };
    supervisor.mark_down(cause);
}

impl Supervisor {
    /// Restarts the process each time that it ends, until the plugin is stopped. Returns the cause
    /// for later calls to fail with.
    async fn keep_running(&self) -> String {
        let stopping = self.plugin.stopping();
        let mut pause = FIRST_PAUSE;
        let mut last_fault = String::new();
        while !stopping.is_cancelled() {
            let began = Instant::now();
            let (fault, connection) = self.run_once().await;
            let had_loaded = matches!(*self.link.status.borrow(), Status::Up(_));
            let timeouts = std::mem::take(&mut *self.link.timeouts.lock());
            let was_busy = !timeouts.is_empty()
                || connection
                    .as_deref()
                    .is_some_and(Connection::has_open_calls);

            if began.elapsed() >= STABLE_AFTER {
                pause = FIRST_PAUSE;
            }
            if !had_loaded {
                // A plugin that cannot even load is unlikely to work a moment later.
                pause = pause.max(SHORT_PAUSE);
            } else if was_busy {
                // Messages must not be able to lengthen the pause. Otherwise a few that kill or
                // hang the plugin would let the next ones get past it.
                pause = pause.min(SHORT_PAUSE);
            }

            // This comes first, because a plugin that is marked as down may stop the gateway.
            if !stopping.is_cancelled() && (had_loaded || fault != last_fault) {
                self.log_fault(&fault, had_loaded);
            }
            if had_loaded && pause <= SHORT_PAUSE {
                self.link.status.send_replace(Status::Starting);
            } else {
                self.mark_down(fault.clone());
            }
            // Open calls fail only now, so that the message behind a failed one finds the new
            // status.
            if let Some(connection) = connection {
                connection.close(&fault);
            }
            last_fault = fault;

            stopping.run_until_cancelled(sleep(pause)).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
        "it has been stopped".to_owned()
    }

    fn log_fault(&self, fault: &str, had_loaded: bool) {
        let summary = if had_loaded {
            "it will be restarted"
        } else {
            "cannot load"
        };
        let fault = self.plugin.secrets().redact(fault);
        tracing::error!(plugin = %self.plugin.name(), "{summary}: {fault}");
    }

    /// Makes calls fail with this cause, including those that are waiting for the plugin.
    fn mark_down(&self, cause: String) {
        self.link.status.send_replace(Status::Down(cause.clone()));
        let _ = self.link.first_attempt.set(Some(cause));
        self.plugin.release_waiting();
    }

    /// Runs one process from its start to its end. Returns why it ended, and its connection if it
    /// started at all.
    async fn run_once(&self) -> (String, Option<Arc<Connection>>) {
        let (mut process, pipes) = match process::start(&self.link.external) {
            Ok(started) => started,
            Err(fault) => return (fault, None),
        };
        let (tools, new_tools) = watch::channel(Vec::new());
        let methods = Arc::new(Methods {
            tools,
            context: self.plugin.context(),
            has_terminal: self.link.has_terminal.clone(),
        });
        let new_log = || OutputLog::new(self.plugin.name(), &self.link.has_terminal);
        let (connection, write) =
            Connection::open(pipes.input, pipes.preamble, self.plugin.timeout());
        let writer = AbortOnDropHandle::new(tokio::spawn(write));
        let logger = AbortOnDropHandle::new(tokio::spawn(new_log().follow(pipes.log)));

        let fault = tokio::select! {
            biased;
            fault = self.load_and_watch(&connection, new_tools) => Some(fault),
            () = connection.read(pipes.output, &methods, new_log()) => None,
            _ = process.child.wait() => None,
            () = self.plugin.stopping().cancelled() => {
                // Closing its input asks the plugin to clean up and exit.
                drop(writer);
                let _ = timeout(EXIT_GRACE, process.child.wait()).await;
                None
            }
        };
        let status = match timeout(EXIT_DETAILS_WAIT, process.child.wait()).await {
            Ok(Ok(status)) => Some(status),
            _ => None,
        };
        // This kills whatever is left of the process group, which ends its stderr.
        drop(process);
        let last_line = match timeout(EXIT_DETAILS_WAIT, logger).await {
            Ok(Ok(line)) => line,
            _ => String::new(),
        };
        let fault = fault.unwrap_or_else(|| describe_exit(status, &last_line));
        (fault, Some(connection))
    }

    /// Loads the plugin, and then watches that it keeps answering. It returns only with a fault.
    async fn load_and_watch(
        &self,
        connection: &Arc<Connection>,
        new_tools: watch::Receiver<Vec<OfferedTool>>,
    ) -> String {
        let offer = match self.initialize(connection).await {
            Ok(offer) => offer,
            Err(fault) => return fault,
        };
        self.mark_up(connection, offer);
        tokio::select! {
            never = self.follow_tools(new_tools) => match never {},
            () = until_unresponsive(connection) => {
                "its process stopped answering, and was killed".to_owned()
            }
            () = self.link.is_stuck.notified() => {
                format!(
                    "one of its hooks timed out {MAX_TIMEOUTS} times in a row, so its process \
                     was killed"
                )
            }
        }
    }

    /// Replaces the plugin's tools each time that it sends a new list.
    async fn follow_tools(&self, mut new_tools: watch::Receiver<Vec<OfferedTool>>) -> Infallible {
        while new_tools.changed().await.is_ok() {
            let mut offer = self.link.offer.lock();
            offer.tools.clone_from(&new_tools.borrow_and_update());
            self.plugin.replace_hooks(self.link.wire(&offer));
        }
        std::future::pending().await
    }

    /// Registers what a process offers, and lets calls through to it.
    fn mark_up(&self, connection: &Arc<Connection>, offer: Offer) {
        let has_missed_startup = self.link.first_attempt.initialized()
            || matches!(*self.link.status.borrow(), Status::Down(_));
        self.plugin.replace_hooks(self.link.wire(&offer));
        *self.link.offer.lock() = offer;
        self.link
            .status
            .send_replace(Status::Up(connection.clone()));
        let _ = self.link.first_attempt.set(None);
        self.plugin.release_waiting();
        self.log_loaded();
        if has_missed_startup {
            self.plugin.restarted();
        }
    }

    /// Sends `initialize`, and checks what the plugin offers in its answer.
    async fn initialize(&self, connection: &Connection) -> Result<Offer, String> {
        let answer = self.wait_for_load(connection).await?;
        let mut offer: Offer = serde_json::from_value(answer)
            .map_err(|error| format!("its answer to `initialize` is wrong: {error}"))?;
        if offer.protocol != PROTOCOL {
            return Err(format!(
                "it speaks protocol {}, and this release speaks {PROTOCOL}",
                offer.protocol
            ));
        }
        if let Some(fault) = self
            .add_patterns(&mut offer)
            .or_else(|| self.lost_guard(&offer))
        {
            self.link.has_lost_guard.store(true, Ordering::Relaxed);
            return Err(fault);
        }
        Ok(offer)
    }

    /// A plugin that misses its deadline gets [`EXTRA_LOAD_TIME`], but calls fail in the meantime.
    async fn wait_for_load(&self, connection: &Connection) -> Result<Value, String> {
        let deadline = self.plugin.timeout();
        let mut request = pin!(connection.request("initialize", self.initialize_params()));
        let answer = match timeout(deadline, &mut request).await {
            Ok(answer) => answer,
            Err(_) => {
                let deadline = humantime::format_duration(deadline);
                let fault = format!("it has not loaded in {deadline}");
                let name = self.plugin.name();
                tracing::warn!(plugin = %name, "{fault}; messages no longer wait for it");
                self.link.status.send_replace(Status::Down(fault.clone()));
                self.plugin.release_waiting();
                timeout(EXTRA_LOAD_TIME, request).await.map_err(|_| fault)?
            }
        };
        answer.map_err(|error| error.to_string())
    }

    fn initialize_params(&self) -> Value {
        let external = &self.link.external;
        let mut params = json!({
            "protocol": PROTOCOL,
            "name": external.name,
            "profile": self.plugin.profile(),
            "path": external.folder.to_string_lossy(),
            "config": self.plugin.config(),
            "gateway": external.gateway,
            "workspace": external.workspace.as_deref().map(Path::to_string_lossy),
            "model": external.model,
        });
        if !matches!(external.program, Program::Command(..)) {
            params["hermes_config"] = external.hermes_config.clone();
            params["is_package"] = matches!(external.program, Program::PythonPackage(_)).into();
            params["hook_names"] = hermes::Event::names().collect();
        }
        if let Format::GatewayHook { events } = &external.format {
            params["events"] = json!(events);
        }
        params
    }

    /// Describes a guard that the plugin has registered but that would never run, unless the owner
    /// has allowed the plugin to fail open.
    fn lost_guard(&self, offer: &Offer) -> Option<String> {
        let is_gateway_hook = matches!(self.link.external.format, Format::GatewayHook { .. });
        if self.plugin.fails_open() || (is_gateway_hook && !self.plugin.is_fail_closed()) {
            return None;
        }
        for name in &offer.hooks {
            if let HookState::Faulty(fault) = hermes::state_of(name)
                && (self.plugin.is_fail_closed() || hermes::resembles_guard(name))
            {
                return Some(fault);
            }
        }
        let call = offer
            .inactive
            .iter()
            .find(|call| call.starts_with(UNSUPPORTED_GUARD))?;
        Some(format!(
            "it calls {call}, which may be a guard and cannot run here. To load it without that, \
             set plugins.settings.{}.fail_closed = false",
            self.plugin.name()
        ))
    }

    /// Hands over the plugin's patterns for secrets. One that cannot be used is a lost guard.
    fn add_patterns(&self, offer: &mut Offer) -> Option<String> {
        let mut fault = None;
        for pattern in &offer.redaction_patterns {
            if let Err(error) = self.plugin.secrets().add_pattern(pattern) {
                let problem = format!("the redaction pattern `{pattern}` cannot be used: {error}");
                offer.inactive.push(problem.clone());
                fault = Some(format!(
                    "{problem}. To load it without that, set plugins.settings.{}.fail_closed = false",
                    self.plugin.name()
                ));
            }
        }
        fault.filter(|_| !self.plugin.fails_open())
    }

    fn log_loaded(&self) {
        let report = self.plugin.report();
        let mut inactive = Vec::new();
        for hook in report.hooks {
            match hook.state {
                HookState::Active => {}
                HookState::Inactive(_) | HookState::Untrusted(_) => inactive.push(hook.name),
                HookState::Faulty(fault) => tracing::warn!(plugin = %report.name, "{fault}"),
            }
        }
        let mut message = format!("loaded from {}", self.link.external.folder.display());
        if !inactive.is_empty() {
            message += &format!("; inactive: {}", inactive.join(", "));
        }
        tracing::info!(plugin = %report.name, "{message}");
    }
}

/// Pings the process whenever a call is overdue, and resolves once a ping gets no answer.
///
/// One slow call affects only itself, but a process that answers nothing affects every chat.
async fn until_unresponsive(connection: &Connection) {
    loop {
        connection.overdue.notified().await;
        let ping = connection.request("ping", json!({}));
        if timeout(PING_DEADLINE, ping).await.is_err() {
            return;
        }
    }
}

fn describe_exit(status: Option<ExitStatus>, last_line: &str) -> String {
    let mut description = match status {
        Some(status) => format!("its process ended ({status})"),
        None => "its process closed its output".to_owned(),
    };
    if !last_line.is_empty() {
        description += &format!("; its last line was: {last_line}");
    }
    description
}
