//! The [`Context`] through which a plugin acts.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use crate::host::{Caller, Host};
use crate::{
    AgentError, Entry, Reply, Route, Session, SessionId, SessionKey, SessionSource, State,
};

/// What a sender may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Nothing.
    Denied,
    /// Talk to the agent, and use the commands in `user_commands`.
    User,
    /// Everything.
    Admin,
}

impl Access {
    /// Whether the sender may talk to the agent.
    pub fn is_allowed(self) -> bool {
        self != Self::Denied
    }
}

/// A part of a transcript, from [`Context::transcript_page`].
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct TranscriptPage {
    /// Up to 100 entries, and fewer if they are long.
    pub entries: Vec<Entry>,
    /// What to pass as `after` for the next page. It is `None` on the last.
    pub next: Option<i64>,
}

/// Why a [`Context`] could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContextError {
    /// The gateway has stopped.
    #[error("the gateway has stopped")]
    Stopped,
    /// The request is invalid, for example because a value is too large.
    #[error("{0}")]
    Invalid(String),
    /// The store failed, and nothing was changed.
    #[error("{0}")]
    Store(String),
    /// The model failed.
    #[error(transparent)]
    Model(#[from] AgentError),
}

/// A plugin's handle on the gateway. It is cheap to clone, and may be kept after the hook returns.
#[derive(Clone)]
pub struct Context {
    pub(crate) host: Option<Weak<dyn Host>>,
    pub(crate) caller: Caller,
    /// If set, it can be upgraded for as long as the hook's call lasts.
    call: Option<Weak<()>>,
}

impl Context {
    pub(crate) fn host(&self) -> Result<Arc<dyn Host>, ContextError> {
        self.host
            .as_ref()
            .and_then(Weak::upgrade)
            .ok_or(ContextError::Stopped)
    }

    /// The caller, without its call if that has ended. A context may be kept for longer, and what
    /// it does then is not repeated when the hook runs again.
    pub(crate) fn current_caller(&self) -> Caller {
        let mut caller = self.caller.clone();
        if self
            .call
            .as_ref()
            .is_some_and(|call| call.strong_count() == 0)
        {
            caller.call.clear();
        }
        caller
    }

    /// The profile that the hook serves, or `default`.
    pub fn profile(&self) -> &str {
        &self.caller.profile
    }

    /// Puts a reply into the outbox, and returns once it is on disk. It is then delivered even
    /// after a crash.
    ///
    /// If this plugin has already used the same `idempotency_key` in the last 7 days, nothing is
    /// sent.
    ///
    /// ```
    /// # use lanegate_core::{Context, HookResult, Route};
    /// async fn report_is_ready(ctx: &Context, job: &str) -> HookResult {
    ///     let stored = ctx.state().get(&format!("job/{job}")).await?;
    ///     let route: Route = stored.ok_or("no such job")?;
    ///     Ok(ctx.send(&route, "Your report is ready.", Some(job)).await?)
    /// }
    /// ```
    pub async fn send(
        &self,
        route: &Route,
        reply: impl Into<Reply>,
        idempotency_key: Option<&str>,
    ) -> Result<(), ContextError> {
        self.host()?
            .send(&self.caller, route, reply.into(), idempotency_key)
            .await
    }

    /// Queues `text` for the agent, as a message in the session of `source`. The sender's access is
    /// checked again.
    ///
    /// The message skips the dispatch and admission hooks, never interrupts a turn, and never runs
    /// as a command.
    pub async fn inject_message(
        &self,
        source: &SessionSource,
        text: &str,
        idempotency_key: Option<&str>,
    ) -> Result<(), ContextError> {
        self.host()?
            .inject_message(&self.caller, source, text, idempotency_key)
            .await
    }

    /// This plugin's own stored values.
    pub fn state(&self) -> State {
        State(self.clone())
    }

    /// What the sender of `source` may do there.
    pub async fn access(&self, source: &SessionSource) -> Result<Access, ContextError> {
        self.host()?.access(source).await
    }

    /// Whether the sender of `source` may use the command `name` there.
    pub async fn may_use_command(
        &self,
        source: &SessionSource,
        name: &str,
    ) -> Result<bool, ContextError> {
        self.host()?.may_use_command(source, name).await
    }

    /// The session key that a message from `source` would get.
    pub fn session_key(&self, source: &SessionSource) -> Result<SessionKey, ContextError> {
        Ok(self.host()?.session_key(source))
    }

    /// The conversation that is open under `key`.
    pub async fn session(&self, key: &SessionKey) -> Result<Option<Session>, ContextError> {
        self.host()?.session(key).await
    }

    /// The conversation with this id, whether it is open or has ended.
    pub async fn session_by_id(&self, id: &SessionId) -> Result<Option<Session>, ContextError> {
        self.host()?.session_by_id(id).await
    }

    /// The conversation that a message from `source` would join. If there is none, an empty one is
    /// created, so that you can add to its transcript before the first message.
    pub async fn open_session(&self, source: &SessionSource) -> Result<Session, ContextError> {
        self.host()?.open_session(source).await
    }

    /// The last `limit` entries of a conversation, open or ended, oldest first.
    pub async fn transcript(
        &self,
        id: &SessionId,
        limit: usize,
    ) -> Result<Vec<Entry>, ContextError> {
        self.host()?.transcript(id, limit).await
    }

    /// One page of a whole transcript, oldest first. Begin with `None`, and go on with each page's
    /// [`next`](TranscriptPage::next).
    ///
    /// ```
    /// # use lanegate_core::{Context, HookResult, SessionId};
    /// async fn count_entries(ctx: &Context, id: &SessionId) -> HookResult<usize> {
    ///     let mut page = ctx.transcript_page(id, None).await?;
    ///     let mut count = page.entries.len();
    ///     while page.next.is_some() {
    ///         page = ctx.transcript_page(id, page.next).await?;
    ///         count += page.entries.len();
    ///     }
    ///     Ok(count)
    /// }
    /// ```
    pub async fn transcript_page(
        &self,
        id: &SessionId,
        after: Option<i64>,
    ) -> Result<TranscriptPage, ContextError> {
        self.host()?.transcript_page(id, after).await
    }

    /// Adds an entry to a conversation. Nothing is sent.
    pub async fn append_transcript(
        &self,
        id: &SessionId,
        entry: Entry,
    ) -> Result<(), ContextError> {
        self.host()?
            .append_transcript(&self.caller, id, entry)
            .await
    }

    /// Pauses the agent in a session, so that a person can take over. The pause lasts until the
    /// given time, or until [`resume`](Self::resume). Messages still reach hooks and the
    /// transcript.
    pub async fn pause(
        &self,
        key: &SessionKey,
        until: Option<SystemTime>,
    ) -> Result<(), ContextError> {
        self.host()?.pause(&self.caller, key, until).await
    }

    /// Ends a [pause](Self::pause), so that the agent answers again.
    pub async fn resume(&self, key: &SessionKey) -> Result<(), ContextError> {
        self.host()?.resume(&self.caller, key).await
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("plugin", &self.caller.plugin)
            .finish_non_exhaustive()
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Context {
    pub fn new(host: Option<Weak<dyn Host>>, caller: Caller) -> Self {
        Self {
            host,
            caller,
            call: None,
        }
    }

    /// Says that the hook's call ends when `call` is dropped.
    pub fn during(mut self, call: &Arc<()>) -> Self {
        self.call = Some(Arc::downgrade(call));
        self
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn with_caller(&self, caller: Caller) -> Self {
        Self::new(self.host.clone(), caller)
    }
}
