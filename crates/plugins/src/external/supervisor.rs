//! Keeps one plugin's process running.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanegate_hooks::{HookState, PluginHandle};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::lines::Chatter;
use super::link::{Link, MAX_TIMEOUTS, Offer, Status};
use super::methods::Methods;
use super::{Format, process};

const PROTOCOL: u32 = 1;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Calls wait out a pause up to this long. During a longer one they fail at once, so that no chat is held up.
const WAITED_PAUSE: Duration = Duration::from_secs(1);
/// A process that has run for this long starts the pauses afresh.
const STEADY: Duration = Duration::from_secs(30);
/// How much longer than its deadline a plugin may take to load. Messages do not wait for this.
const SLOW_LOAD: Duration = Duration::from_secs(30);
const PING_DEADLINE: Duration = Duration::from_secs(3);
const EXIT_GRACE: Duration = Duration::from_secs(2);
const LAST_WORDS: Duration = Duration::from_millis(100);
/// Hermes has these, by which a plugin can block or censor.
const UNSUPPORTED_GUARDS: [&str; 2] = ["register_middleware", "register_redaction_patterns"];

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
    supervisor.give_up_waiting(cause);
}

impl Supervisor {
    async fn keep_running(&self) -> String {
        let (mut pause, mut last_fault, stopping) =
            (FIRST_PAUSE, String::new(), self.plugin.stopping());
        while !stopping.is_cancelled() {
            let began = Instant::now();
            let (fault, connection) = self.run_once().await;
            let had_loaded = matches!(*self.link.status.borrow(), Status::Up(_));
            if began.elapsed() >= STEADY {
                pause = FIRST_PAUSE;
            }
            // If messages could lengthen the pause, a few that kill or hang the plugin would let the next ones past it.
            let has_timed_out = !std::mem::take(&mut *self.link.timeouts.lock()).is_empty();
            let was_busy = has_timed_out
                || connection
                    .as_ref()
                    .is_some_and(|connection| connection.has_open_calls());
            if had_loaded && was_busy {
                pause = pause.min(WAITED_PAUSE);
            }
            if had_loaded && pause <= WAITED_PAUSE {
                self.link.status.send_replace(Status::Starting);
            } else {
                self.give_up_waiting(fault.clone());
            }
            // Only now, so that the message behind a failed one finds the new status.
            connection.inspect(|connection| connection.close(&fault));
            if !stopping.is_cancelled() && (had_loaded || fault != last_fault) {
                let what = if had_loaded {
                    "it will be restarted"
                } else {
                    "cannot load"
                };
                tracing::error!(plugin = %self.plugin.name(), "{what}: {}", self.plugin.secrets().redact(&fault));
            }
            last_fault = fault;
            // What cannot even load will not be mended in a moment.
            pause = if had_loaded {
                pause
            } else {
                pause.max(WAITED_PAUSE)
            };
            stopping.run_until_cancelled(sleep(pause)).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
        "it has been stopped".to_owned()
    }

    fn give_up_waiting(&self, cause: String) {
        self.link.status.send_replace(Status::Down(cause.clone()));
        let _ = self.link.first_attempt.set(Some(cause));
        self.plugin.release_waiting();
    }

    /// One process from its start to its end, and why it ended.
    async fn run_once(&self) -> (String, Option<Arc<Connection>>) {
        let (mut process, pipes) = match process::start(&self.link.external) {
            Ok(started) => started,
            Err(fault) => return (fault, None),
        };
        let name = self.plugin.name();
        let context = self.plugin.context();
        let methods = Arc::new(Methods {
            context,
            has_terminal: self.link.has_terminal.clone(),
        });
        let (connection, write) =
            Connection::open(pipes.input, pipes.preamble, self.plugin.timeout());
        let write = AbortOnDropHandle::new(tokio::spawn(write));
        let last_line = AbortOnDropHandle::new(tokio::spawn(
            Chatter::new(name, &self.link.has_terminal).follow(pipes.log),
        ));

        let fault = tokio::select! {
            biased;
            fault = self.load_and_watch(&connection) => Some(fault),
            () = connection.read(pipes.output, &methods, Chatter::new(name, &self.link.has_terminal)) => None,
            _ = process.child.wait() => None,
            () = self.plugin.stopping().cancelled() => {
                // The end of its input is its cue to clean up.
                drop(write);
                let _ = timeout(EXIT_GRACE, process.child.wait()).await;
                None
            }
        };
        let status = timeout(LAST_WORDS, process.child.wait()).await;
        drop(process);
        let last_line = timeout(LAST_WORDS, last_line)
            .await
            .ok()
            .and_then(Result::ok)
            .filter(|line| !line.is_empty());
        let fault = fault.unwrap_or_else(|| {
            let how = status.ok().and_then(Result::ok).map_or_else(
                || "closed its output".to_owned(),
                |status| format!("ended ({status})"),
            );
            format!(
                "its process {how}{}",
                last_line
                    .map(|line| format!("; its last line was: {line}"))
                    .unwrap_or_default()
            )
        });
        (fault, Some(connection))
    }

    /// Returns only with a fault.
    async fn load_and_watch(&self, connection: &Arc<Connection>) -> String {
        let offer = match self.initialize(connection).await {
            Ok(offer) => offer,
            Err(fault) => return fault,
        };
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

        // One slow call is that call's trouble. A process that answers nothing is everyone's.
        let is_silent = async {
            loop {
                connection.overdue.notified().await;
                if timeout(PING_DEADLINE, connection.request("ping", json!({})))
                    .await
                    .is_err()
                {
                    break;
                }
            }
        };
        tokio::select! {
            () = is_silent => "its process stopped answering, and was killed".to_owned(),
            () = self.link.is_stuck.notified() => {
                format!("one of its hooks timed out {MAX_TIMEOUTS} times in a row, so its process was killed")
            }
        }
    }

    async fn initialize(&self, connection: &Connection) -> Result<Offer, String> {
        let (link, external) = (&self.link, &self.link.external);
        let mut setup = json!({
            "protocol": PROTOCOL,
            "name": external.name,
            "profile": self.plugin.profile(),
            "path": external.folder.to_string_lossy(),
            "config": self.plugin.config(),
            "gateway": external.gateway,
        });
        if let Format::GatewayHook { events } = &external.format {
            setup["events"] = json!(events);
        }
        let mut answer = pin!(connection.request("initialize", setup));
        let answer = match timeout(self.plugin.timeout(), &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                let slow = format!(
                    "it has not loaded in {}",
                    humantime::format_duration(self.plugin.timeout())
                );
                tracing::warn!(plugin = %self.plugin.name(), "{slow}; messages wait for it no longer");
                link.status.send_replace(Status::Down(slow.clone()));
                self.plugin.release_waiting();
                timeout(SLOW_LOAD, answer).await.map_err(|_| slow)?
            }
        };
        let offer: Offer = serde_json::from_value(answer.map_err(|error| error.to_string())?)
            .map_err(|error| format!("its answer to `initialize` is wrong: {error}"))?;
        if offer.protocol != PROTOCOL {
            return Err(format!(
                "it speaks protocol {}, and this release speaks {PROTOCOL}",
                offer.protocol
            ));
        }
        if let Some(fault) = self.lost_guard(&offer) {
            link.has_lost_guard.store(true, Ordering::Relaxed);
            return Err(fault);
        }
        Ok(offer)
    }

    /// A guard that would be accepted and never run, if the plugin has one and the owner has not allowed that.
    fn lost_guard(&self, offer: &Offer) -> Option<String> {
        let is_gateway_hook = matches!(self.link.external.format, Format::GatewayHook { .. });
        if self.plugin.fails_open() || (is_gateway_hook && !self.plugin.is_fail_closed()) {
            return None;
        }
        for name in &offer.hooks {
            if let HookState::Faulty(fault) = crate::hermes::state_of(name)
                && (self.plugin.is_fail_closed() || crate::hermes::resembles_guard(name))
            {
                return Some(fault);
            }
        }
        let call = offer.inactive.iter().find(|call| {
            UNSUPPORTED_GUARDS
                .iter()
                .any(|guard| call.starts_with(guard))
        })?;
        Some(format!(
            "it calls {call}, which may be a guard and cannot run here. To load it without that, set \
             plugins.settings.{}.fail_closed = false",
            self.plugin.name()
        ))
    }

    fn log_loaded(&self) {
        let (report, mut inactive) = (self.plugin.report(), Vec::new());
        for hook in report.hooks {
            match hook.state {
                HookState::Active => {}
                HookState::Inactive(_) | HookState::Untrusted(_) => inactive.push(hook.name),
                HookState::Faulty(fault) => tracing::warn!(plugin = %report.name, "{fault}"),
            }
        }
        let inactive = if inactive.is_empty() {
            String::new()
        } else {
            format!("; inactive: {}", inactive.join(", "))
        };
        tracing::info!(plugin = %report.name, "loaded from {}{inactive}", self.link.external.folder.display());
    }
}
