//! A fixture with real services, for testing one stage at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lanegate_core::*;
use lanegate_hooks::{Code, PluginSpec, Registry, Trace};
use lanegate_store::{Explanation, Filter, Intake, Pending, Scope, Store, new_session};
use lanegate_util::Secrets;
use parking_lot::Mutex;
use tempfile::TempDir;
use tower::{Layer, Service, service_fn};

use crate::layers::ticket::TicketLayer;
use crate::request::{Authorized, Prompted, Traced};
use crate::stage::{Decision, Next};
use crate::*;

pub(crate) const USER: &str = "user";

pub(crate) struct Fixture {
    pub(crate) services: Arc<Services>,
    /// Futures that keep their tickets.
    held: Mutex<Vec<BoxFuture<'static, Decision>>>,
    _home: TempDir,
}

struct NoDelivery;

impl Post for NoDelivery {
    fn adapter(&self, _: &Account) -> Option<Arc<dyn Adapter>> {
        None
    }
    fn render(&self, _: &Route, reply: &Reply) -> Vec<Chunk> {
        vec![Chunk::new(reply.text())]
    }
    fn wake(&self, _: &Route) {}
    fn typing(&self, _: &Route) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
    fn status(&self, _: &Route, _: lanegate_core::Status) -> BoxFuture<'static, bool> {
        Box::pin(async { false })
    }
    fn degraded(&self) -> Vec<Account> {
        Vec::new()
    }
}

/// Repeats its prompt, or never answers if the prompt is "hang".
struct EchoAgent;

#[async_trait]
impl Agent for EchoAgent {
    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        if turn.prompt() == "hang" {
            std::future::pending::<()>().await;
        }
        Ok(Answer::new(turn.prompt()))
    }
}

pub(crate) fn dm(user: &str) -> SessionSource {
    SessionSource::new(Platform::TELEGRAM, ChatType::Dm, user).with_user(user)
}

/// An inner service that says what reached it.
pub(crate) fn echo<R: Send + 'static>(text: fn(&R) -> String) -> impl Next<R> {
    service_fn(move |request: R| {
        std::future::ready(Ok(
            Response::new(Outcome::Replied).with_reply(text(&request))
        ))
    })
}

/// An outcome, and each text that goes with it.
pub(crate) fn said(decision: Decision) -> (Outcome, Vec<String>) {
    let response = decision.unwrap();
    let texts = response
        .sends
        .iter()
        .map(|send| send.reply.text().to_owned());
    (response.outcome, texts.collect())
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::with(|_| {}, |_| {})
    }

    pub(crate) fn with(
        configure: impl FnOnce(&mut Settings),
        register: impl Fn(&mut Hooks) + Send + Sync + 'static,
    ) -> Self {
        let policy = Policy {
            allow_users: IdSet::from_iter([USER]),
            ..Policy::default()
        };
        let home = TempDir::new().unwrap();
        let mut settings = Settings {
            policies: [(Platform::TELEGRAM.into(), policy)].into(),
            routes: Vec::new(),
            default_profile: Profile {
                name: "default".into(),
                agent: Arc::new(EchoAgent),
                transcriber: None,
                turn_timeout: Duration::from_secs(60),
                outage_patience: Duration::ZERO,
                history_chars: 1000,
                compresses: false,
                tool_timeout: Duration::from_secs(60),
                approvals: ApprovalMode::Manual,
                approvers: Approvers::Requester,
                approval_timeout: Duration::from_secs(60),
                clarify_timeout: Duration::from_secs(60),
                busy: Busy::Queue,
                idle_expiry: None,
                daily_reset: None,
                key_rules: Default::default(),
                see_unaddressed: false,
            },
            profiles: Default::default(),
            notices: Notices::default(),
            notify_on_expiry: false,
            notify_on_shutdown: true,
            concurrent_turns: 8,
            media: MediaSettings {
                folder: home.path().join("media"),
                max_mib: 1,
                quota_bytes: u64::MAX,
                keep: Duration::MAX,
            },
            secrets: Secrets::default(),
            timezone: jiff::tz::TimeZone::UTC,
            schedules: Default::default(),
            reminders: crate::ReminderLimits {
                per_user: 1,
                min_interval: Duration::ZERO,
            },
            roles: Vec::new(),
            budgets: Vec::new(),
            prices: Default::default(),
            handoff: None,
            keep_records: None,
            transcript_copies: home.path().join("transcripts"),
        };
        configure(&mut settings);
        let plugin = Arc::new(plugin_fn("plugin", move |hooks| {
            register(hooks);
            Ok(())
        }));
        let spec = PluginSpec {
            fails_open: false,
            code: Code::Compiled(plugin),
            profile: "default".into(),
            timeout: Duration::from_secs(60),
            fail_closed: false,
            config: ().into(),
        };
        let hooks =
            Arc::new(Registry::load(vec![spec], BUILTIN_COMMANDS, Secrets::default()).unwrap());
        let services = Services::new(
            settings,
            Store::open(home.path()).unwrap(),
            hooks,
            Scope::gateway(),
            Arc::new(NoDelivery),
        );
        Self {
            services: Arc::new(services),
            held: Mutex::default(),
            _home: home,
        }
    }

    pub(crate) async fn accept(&self, message: Inbound) -> Pending {
        let message = message.with_dedupe_key(rand::random::<u64>().to_string());
        let store = &self.services.store;
        let intake = Intake {
            arrivals: vec![arrival(&self.services, message, false)],
            ..Intake::new(Platform::TELEGRAM.into())
        };
        store.accept(intake).await.unwrap();
        let mut pending = store
            .feed(Scope::gateway())
            .next(1000)
            .await
            .unwrap()
            .messages;
        pending.pop().unwrap()
    }

    pub(crate) async fn pending(&self, text: &str) -> Pending {
        self.accept(Inbound::new(dm(USER), "1", text)).await
    }

    /// The request that Ticket makes. It keeps its place until [`release`](Self::release).
    pub(crate) fn ticketed(&self, pending: Pending) -> Request {
        let mut captured = None;
        let inner = service_fn(|request| {
            captured = Some(request);
            std::future::pending::<Decision>()
        });
        let held = TicketLayer.layer(inner).call(Traced {
            services: self.services.clone(),
            pending,
            trace: Trace::unrecorded(),
        });
        self.held.lock().push(held);
        captured.unwrap()
    }

    /// Drops the oldest ticket.
    pub(crate) fn release(&self) {
        drop(self.held.lock().remove(0));
    }

    pub(crate) async fn request(&self, text: &str) -> Request {
        self.ticketed(self.pending(text).await)
    }

    pub(crate) async fn authorized(&self, text: &str) -> Authorized {
        Authorized {
            request: self.request(text).await,
            is_admin: false,
        }
    }

    pub(crate) async fn admitted(&self, text: &str) -> Admitted {
        let request = self.request(text).await;
        let session = new_session(request.message.session_key().clone(), dm(USER));
        Admitted {
            request,
            session,
            is_admin: false,
        }
    }

    pub(crate) async fn prompted(&self, text: &str) -> Prompted {
        Prompted {
            admitted: self.admitted(text).await,
            prompt: text.to_owned(),
        }
    }

    pub(crate) async fn last_explained(&self) -> Explanation {
        self.services.store.flush().await.unwrap();
        self.services
            .store
            .explain(Filter::default(), 1)
            .await
            .unwrap()
            .remove(0)
    }
}
