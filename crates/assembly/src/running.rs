//! Starting an assembled gateway, and stopping it.

use std::path::Path;

use lanegate_config::Platforms;
use lanegate_core::{Outcome, Route};
use lanegate_runtime::{Parts, Runtime};
use lanegate_server::{Listener, Server};
use lanegate_store::{Filter, Scope, ScopeLock, Store};

use crate::assemble::Assembly;
use crate::error::{Error, Result, refuse};

/// A gateway with its store open and its scope locked. Preparing one blocks the thread, and
/// starting it does not.
pub struct Prepared {
    parts: Parts,
    lock: ScopeLock,
    listener: Option<Listener>,
}

impl Prepared {
    pub fn new(assembly: Assembly, store: Store, scope: Scope, lock: ScopeLock) -> Self {
        Self {
            parts: assembly.into_parts(store, scope),
            lock,
            listener: None,
        }
    }

    /// Prepares a gateway that serves every configured platform, rather than one console.
    pub fn gateway(mut assembly: Assembly, home: &Path) -> Result<Self> {
        if assembly.adapters.is_empty() {
            return refuse(no_platform(&assembly.platforms, home));
        }
        for warning in &assembly.warnings {
            tracing::warn!("{warning}");
        }
        let scope = Scope::gateway();
        // Several nodes may share a home. The shared lock still fails while a gateway runs on the
        // home's SQLite file, since that one would serve the same bots.
        let lock = if assembly.storage.is_shared() {
            ScopeLock::try_share(home, &scope)?
        } else {
            ScopeLock::try_acquire(home, &scope)?
        };
        let lock = lock.ok_or_else(|| Error::AlreadyRunning(home.to_owned()))?;
        let listener = Listener::bind(std::mem::take(&mut assembly.endpoints))?;
        let store = assembly.storage.open()?;
        if store.is_shared() && Store::exists(home) {
            tracing::warn!(
                "store.url is set, so lanegate.db is not used. \
                 Once `lanegate store migrate` has copied it, move lanegate.db* away"
            );
        }
        Ok(Self {
            listener,
            ..Self::new(assembly, store, scope, lock)
        })
    }

    pub fn store(&self) -> &Store {
        &self.parts.store
    }

    pub async fn start(self) -> Result<Running> {
        let runtime = Runtime::start(self.parts).await?;
        let server = self
            .listener
            .map(|listener| listener.serve(runtime.handle()))
            .transpose()?;
        Ok(Running {
            runtime,
            server,
            _lock: self.lock,
        })
    }
}

fn no_platform(platforms: &Platforms, home: &Path) -> String {
    let tables: Vec<_> = platforms
        .names()
        .iter()
        .map(|name| format!("[{name}]"))
        .collect();
    let Some((last, others)) = tables.split_last() else {
        return "no platform is configured, and this program has no connector".to_owned();
    };
    let tables = match others {
        [] => last.clone(),
        _ => format!("{} or {last}", others.join(", ")),
    };
    let path = home.join(lanegate_config::FILE);
    let mut message = format!(
        "no platform is configured. Add a {tables} section to {}",
        path.display()
    );
    let mut descriptors = platforms.descriptors.iter();
    if let Some(variable) = descriptors.find_map(|descriptor| descriptor.main_key()?.variable) {
        message += &format!("; with no such file, a variable such as {variable} is enough");
    }
    message + ". `lanegate init` asks for one"
}

/// A running gateway. End it with [`shutdown`](Self::shutdown). Dropping it counts as a crash,
/// which loses no message.
pub struct Running {
    pub runtime: Runtime,
    pub server: Option<Server>,
    _lock: ScopeLock,
}

impl Running {
    /// Resolves if the gateway cannot go on: the store is damaged, or every adapter has failed and
    /// no listener is left to take messages.
    pub async fn failed(&self) -> Error {
        self.runtime.failed().await.into()
    }

    /// Waits until every accepted message has an outcome, and no send is due.
    pub async fn settled(&self) -> Result<(), Error> {
        self.runtime.settled().await.map_err(Error::from)
    }

    /// What became of a message in the last 7 days, by its chat and the platform's id for it.
    pub async fn outcome(&self, chat: &Route, message_id: &str) -> Result<Option<Outcome>, Error> {
        let filter = Filter {
            platform: Some(chat.account().platform().clone()),
            account: Some(chat.account().name().to_owned()),
            chat_id: Some(chat.chat_id().to_owned()),
            message_id: Some(message_id.to_owned()),
            ..Filter::default()
        };
        let found = self.runtime.store().explain(filter, 1).await?;
        Ok(found.first().map(|message| message.outcome))
    }

    /// Gives running turns up to 20 s to end, finalizes sessions, and then spends up to 10 s on
    /// sending the messages that are waiting.
    pub async fn shutdown(self) -> Result<(), Error> {
        // The listener closes last. Until then it can receive `/stop`, and answer the requests
        // that are waiting.
        let stopped = self.runtime.shutdown().await;
        if let Some(server) = self.server {
            server.close().await;
        }
        stopped.map_err(Error::from)
    }
}
