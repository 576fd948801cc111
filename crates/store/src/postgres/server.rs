//! Connects to the server, and turns its errors into ours.

use std::time::Duration;

use lanegate_util::causes;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, tls};
use crate::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The error code that the SQL function `begin_write` raises for a node that has lost its lease.
const FENCED: &str = "LG001";
/// The classes of error codes after which a later attempt may succeed.
const TRANSIENT_CLASSES: [&str; 7] = [
    "08", // connection exception
    "25", // invalid transaction state
    "40", // transaction rollback, as after a deadlock
    "53", // insufficient resources
    "55", // object not in prerequisite state
    "57", // operator intervention
    "58", // system error
];

/// Does a connection's I/O. It must be polled for the [`Client`] to work.
pub(super) type Driver =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    /// How errors name the server.
    name: String,
    settings: String,
}

impl Server {
    pub(super) fn new(address: &Address, lease: Duration) -> Result<Self> {
        let mut config = address.config.clone();
        config
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_user_timeout(lease)
            .application_name("lanegate")
            .keepalives_idle(CONNECT_TIMEOUT)
            .keepalives_interval(Duration::from_secs(1));
        // Scans are off because every statement is written for an index, and a plan that was made
        // while a table was small must not scan it later. The timeout ends a frozen node's
        // transaction before its lease ends, or its locks would hold up the takeover.
        let settings = format!(
            "SET search_path = lanegate;
             SET enable_seqscan = off;
             SET enable_bitmapscan = off;
             SET jit = off;
             SET max_parallel_workers_per_gather = 0;
             SET plan_cache_mode = force_generic_plan;
             SET default_transaction_isolation = 'read committed';
             SET idle_in_transaction_session_timeout = {}",
            (lease / 2).as_millis()
        );
        let tls = tls::connector(address.is_verified, address.root_file.as_deref())
            .map_err(StoreError::Refused)?;
        Ok(Self {
            config,
            tls,
            name: address.to_string(),
            settings,
        })
    }

    pub(super) async fn connect(&self) -> Result<(Client, Driver)> {
        let connecting = self.config.connect(self.tls.clone());
        let Ok(result) = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await else {
            return Err(self.timed_out(CONNECT_TIMEOUT));
        };
        result.map_err(|error| {
            let message = message(&error);
            let advice = connection_advice(&error);
            StoreError::Unavailable(format!("{}: {message}. {advice}", self.name))
        })
    }

    /// The statements to run on each new connection.
    pub(super) fn settings(&self) -> &str {
        &self.settings
    }

    pub(super) fn timed_out(&self, timeout: Duration) -> StoreError {
        let seconds = timeout.as_secs_f64().ceil();
        let cause = format!("{} timed out after {seconds} s", self.name);
        // A second attempt may succeed, and then nothing else would explain the delay.
        tracing::warn!("a connection to {cause}");
        StoreError::Unavailable(cause)
    }

    pub(super) fn classify(&self, error: &Error) -> StoreError {
        let is_transient = |code: &str| {
            TRANSIENT_CLASSES
                .iter()
                .any(|class| code.starts_with(class))
        };
        match error.code().map(SqlState::code) {
            Some(FENCED) => StoreError::Fenced,
            Some(code) if !is_transient(code) => StoreError::Failed(message(error)),
            _ => StoreError::Unavailable(format!("{}: {}", self.name, message(error))),
        }
    }
}

/// What the owner can do about a failure to connect.
fn connection_advice(error: &Error) -> &'static str {
    match error.code() {
        Some(&SqlState::INVALID_CATALOG_NAME) => "Create it with `createdb`, or correct store.url",
        // Class 28 is "invalid authorization specification".
        Some(code) if code.code().starts_with("28") => {
            "Check the user and the password in store.url, and pg_hba.conf"
        }
        _ if causes(error).contains("TLS") => {
            "Name the server's certificate authority with sslrootcert=FILE in store.url, or choose \
             another sslmode there"
        }
        _ if causes(error).contains("password") => "Put the password into store.url",
        _ => "Check that it is running, and that store.url is correct",
    }
}

/// The text of an error without the server's `DETAIL`, which quotes rows.
fn message(error: &Error) -> String {
    match error.as_db_error() {
        Some(error) => error.message().to_owned(),
        None => causes(error),
    }
}
