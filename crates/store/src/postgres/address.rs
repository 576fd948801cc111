//! Parses `store.url`. No error from here quotes the URL, because it may hold the password.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use lanegate_util::causes;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use url::form_urlencoded;

const ESCAPING_HINT: &str = "In a password, write @ as %40, / as %2F and ? as %3F";

/// Where a PostgreSQL database is, and how to connect to it.
#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    /// The password as the URL spells it, before percent-decoding.
    written_password: Option<String>,
    /// Whether the server's certificate is checked.
    pub(super) is_verified: bool,
    /// The certificates to trust, in place of the system's.
    pub(super) root_file: Option<PathBuf>,
}

impl Address {
    /// Parses a URL in libpq's form. An error says what is wrong and how to fix it.
    pub fn parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        if !["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str()) {
            return Err("expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE".to_owned());
        }
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, _) = location.split_once('@').unwrap_or_default();
        // Part of the password would be taken for the host, and be named in errors.
        if location.matches('@').count() > 1 || query.contains('@') || credentials.contains('/') {
            return Err(format!("the URL is ambiguous. {ESCAPING_HINT}"));
        }
        let password_in_query = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("password="));
        let password_in_location = credentials.split_once(':').map(|(_, password)| password);

        let options = Options::parse(query);
        let driver_url = format!("postgres://{location}?{}", options.for_driver.join("&"));
        let mut config: Config = match driver_url.parse() {
            Ok(config) => config,
            // The option that the error names may be the second half of the password.
            Err(_) if password_in_query.is_some() => {
                return Err("an option is unknown or wrong. In a password, write & as %26".into());
            }
            Err(error) => return Err(format!("{}. {ESCAPING_HINT}", causes(&error))),
        };
        if config.get_hosts().is_empty() || config.get_user().is_none() {
            return Err("name a user and a host, as in postgres://USER@HOST/DATABASE".to_owned());
        }

        // A server on another machine is verified by default. Otherwise anyone between the two
        // machines could read the password and every conversation.
        let is_verified = options.asks_to_verify || (!options.has_ssl_mode() && !is_local(&config));
        if is_verified && config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(SslMode::Require);
        }
        Ok(Self {
            config,
            written_password: password_in_query
                .or(password_in_location)
                .map(str::to_owned),
            is_verified,
            root_file: options.root_file,
        })
    }

    /// The password, as the server takes it and as the URL spells it.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        if let Some(decoded) = self.config.get_password() {
            secrets.push(String::from_utf8_lossy(decoded).into_owned());
        }
        if let Some(written) = &self.written_password {
            secrets.push(written.clone());
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets
    }
}

/// The options in a URL's query. Those about certificates are taken out, because tokio-postgres
/// leaves certificates to its user.
#[derive(Default)]
struct Options<'a> {
    asks_to_verify: bool,
    root_file: Option<PathBuf>,
    /// The `key=value` pairs that tokio-postgres gets.
    for_driver: Vec<&'a str>,
}

impl<'a> Options<'a> {
    fn parse(query: &'a str) -> Self {
        let mut options = Self::default();
        for pair in query.split('&') {
            let Some((key, value)) = form_urlencoded::parse(pair.as_bytes()).next() else {
                continue;
            };
            match (&*key, &*value) {
                ("sslmode", "verify-ca" | "verify-full") => {
                    options.asks_to_verify = true;
                    options.for_driver.push("sslmode=require");
                }
                ("sslrootcert", file) => {
                    options.asks_to_verify = true;
                    options.root_file = (file != "system").then(|| file.into());
                }
                _ => options.for_driver.push(pair),
            }
        }
        options
    }

    fn has_ssl_mode(&self) -> bool {
        self.for_driver
            .iter()
            .any(|pair| pair.starts_with("sslmode="))
    }
}

/// Whether every host is this machine.
fn is_local(config: &Config) -> bool {
    let is_loopback = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_loopback)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(f, "PostgreSQL at {host}:{port}")
    }
}

#[cfg(test)]
mod tests {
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
