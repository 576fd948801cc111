//! From `store.url` to a connection. No text from here holds the URL, which may hold the password.

use std::path::PathBuf;
use std::time::Duration;

use lanegate_util::causes;
use tokio_postgres::config::Host;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

use super::tls;
use crate::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// What `begin_write` raises for a node that is gone.
const FENCED: &str = "LG001";

pub(super) type Wire =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Clone)]
pub struct Address {
    config: Config,
    written_password: Option<String>,
    is_verified: bool,
    root_file: Option<PathBuf>,
}

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    /// For errors.
    name: String,
    settings: String,
}

impl Address {
    /// Takes libpq's URLs. An error names the cause and the mend.
    pub fn parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        if !["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str()) {
            return Err("expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE".to_owned());
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let hint = "In a password, write @ as %40, / as %2F and ? as %3F";
        // Part of the password would be taken for the host, and be named in errors.
        if place.matches('@').count() > 1
            || query.contains('@')
            || place
                .split_once('@')
                .is_some_and(|(it, _)| it.contains('/'))
        {
            return Err(format!("the URL is ambiguous. {hint}"));
        }

        let in_query = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("password="));
        let in_place = place
            .split_once('@')
            .and_then(|(user, _)| Some(user.split_once(':')?.1));
        let written_password = in_query.or(in_place).map(str::to_owned);

        // tokio-postgres leaves certificates to its user.
        let (mut is_verified, mut root_file, mut others) = (false, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match form_urlencoded::parse(pair.as_bytes())
                .next()
                .as_ref()
                .map(|(key, value)| (&**key, &**value))
            {
                Some(("sslmode", "verify-ca" | "verify-full")) => {
                    is_verified = true;
                    others.push("sslmode=require");
                }
                Some(("sslrootcert", file)) => {
                    (is_verified, root_file) = (true, (file != "system").then(|| file.into()))
                }
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("postgres://{place}?{}", others.join("&"))
            .parse()
            .map_err(|error| match in_query {
                // The option that it would name may be the password's second half.
                Some(_) => {
                    "an option is unknown or wrong. In a password, write & as %26".to_owned()
                }
                None => format!("{}. {hint}", causes(&error)),
            })?;
        if config.get_hosts().is_empty() || config.get_user().is_none() {
            return Err("name a user and a host, as in postgres://USER@HOST/DATABASE".to_owned());
        }
        // Otherwise whoever is between the two machines could read the password and every conversation.
        let names_mode = others.iter().any(|pair| pair.starts_with("sslmode="));
        is_verified |= !names_mode && !is_local(&config);
        if is_verified && config.get_ssl_mode() == tokio_postgres::config::SslMode::Prefer {
            config.ssl_mode(tokio_postgres::config::SslMode::Require);
        }
        Ok(Self {
            config,
            written_password,
            is_verified,
            root_file,
        })
    }

    /// The password, as the server takes it and as the URL spells it.
    pub fn secrets(&self) -> Vec<String> {
        let decoded = self
            .config
            .get_password()
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        decoded
            .into_iter()
            .chain(self.written_password.clone())
            .filter(|it| !it.is_empty())
            .collect()
    }

    pub(super) fn server(&self, lease: Duration) -> Result<Server> {
        let mut config = self.config.clone();
        config
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_user_timeout(lease)
            .application_name("lanegate");
        config
            .keepalives_idle(CONNECT_TIMEOUT)
            .keepalives_interval(Duration::from_secs(1));
        // Every statement is written for an index. A plan that was made while a table was small must not scan it later.
        // A frozen node's transaction must end before its lease does, or its locks would hold up the takeover.
        let settings = format!(
            "SET search_path = lanegate; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
             SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
             SET idle_in_transaction_session_timeout = {}",
            (lease / 2).as_millis()
        );
        let tls = tls::connector(self.is_verified, self.root_file.as_deref())
            .map_err(StoreError::Refused)?;
        Ok(Server {
            config,
            tls,
            name: self.to_string(),
            settings,
        })
    }
}

/// Whether every host is this machine.
fn is_local(config: &Config) -> bool {
    let is_loopback = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name
                    .parse()
                    .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_loopback)
        && config
            .get_hostaddrs()
            .iter()
            .all(|address| address.is_loopback())
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        write!(
            f,
            "PostgreSQL at {host}:{}",
            self.config.get_ports().first().unwrap_or(&5432)
        )
    }
}

impl Server {
    /// The wire must be driven for the client to work.
    pub(super) async fn connect(&self) -> Result<(Client, Wire)> {
        let connecting =
            tokio::time::timeout(CONNECT_TIMEOUT, self.config.connect(self.tls.clone())).await;
        connecting.map_err(|_| self.silent(CONNECT_TIMEOUT))?.map_err(|error| {
            let mend = match error.code() {
                Some(&SqlState::INVALID_CATALOG_NAME) => "Make it with `createdb`, or mend store.url",
                Some(code) if code.code().starts_with("28") => {
                    "Check the user and the password in store.url, and pg_hba.conf"
                }
                _ if causes(&error).contains("TLS") => { "Name the server's certificate authority with sslrootcert=FILE in store.url, or choose another sslmode there" }
                _ if causes(&error).contains("password") => "Put the password into store.url",
                _ => "Check that it is running, and store.url",
            };
            StoreError::Unavailable(format!("{}: {}. {mend}", self.name, words(&error)))
        })
    }

    pub(super) fn settings(&self) -> &str {
        &self.settings
    }

    pub(super) fn silent(&self, patience: Duration) -> StoreError {
        StoreError::Unavailable(format!("{} gave no answer in {patience:?}", self.name))
    }

    pub(super) fn classify(&self, error: &tokio_postgres::Error) -> StoreError {
        // Connections, transaction states, deadlocks, resources, an operator's hand, and the system.
        const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
        match error.code().map(SqlState::code) {
            Some(FENCED) => StoreError::Fenced,
            Some(code) if !PASSING.iter().any(|class| code.starts_with(class)) => {
                StoreError::Failed(words(error))
            }
            _ => StoreError::Unavailable(format!("{}: {}", self.name, words(error))),
        }
    }
}

/// Without the server's `DETAIL`, which quotes rows.
fn words(error: &tokio_postgres::Error) -> String {
    error
        .as_db_error()
        .map_or_else(|| causes(error), |error| error.message().to_owned())
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    #[test]
    fn a_server_on_another_machine_is_verified_unless_the_url_says_otherwise() {
        for (place, is_verified) in [
            ("db.example.org/d", true),
            ("10.0.0.5/d", true),
            ("localhost,db.example.org/d", true),
            ("localhost/d?hostaddr=10.0.0.5", true),
            ("db.example.org/d?sslmode=require", false),
            ("db.example.org/d?sslmode=disable", false),
            ("localhost/d", false),
            ("[::1]/d", false),
            ("127.0.0.1/d", false),
            ("%2Frun%2Fpostgresql/d", false),
        ] {
            let address = Address::parse(&format!("postgres://u@{place}")).unwrap();
            assert_eq!(address.is_verified, is_verified, "{place}");
            assert!(
                !is_verified || address.config.get_ssl_mode() == SslMode::Require,
                "{place}"
            );
        }
    }
}
