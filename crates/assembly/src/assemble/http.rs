//! `[http]`: the listeners, their token, and who may use the API.

use std::net::{Ipv4Addr, SocketAddr};

use lanegate_config::values::Text;
use lanegate_config::{Config, ConfigError};
use lanegate_pipeline::{IdSet, Policy};
use lanegate_server::HttpSettings;
use lanegate_util::Secrets;

use super::Assembler;
use super::platforms::{command_names, ids};
use super::values::{misspelt_secret, non_empty, text};

const REQUESTS_PER_SECOND: u32 = 1000;
/// A secret shorter than this gets a warning.
const HARD_TO_GUESS: usize = 16;

impl Assembler<'_> {
    /// Sets the addresses to listen on.
    pub(super) fn listeners(&mut self) -> Result<(), ConfigError> {
        let config = self.config;
        let http = &config.file.http;
        if let Some(listen) = address(config, "http.listen", &http.listen)? {
            let requests_per_second = http.requests_per_second;
            self.endpoints.http = Some(HttpSettings {
                listen,
                token: self.own_secret("http.token", token(config)?)?,
                requests_per_second: requests_per_second
                    .map_or(REQUESTS_PER_SECOND, |count| count.0),
            });
        }
        self.endpoints.public_listen = address(config, "http.public_listen", &http.public_listen)?;
        Ok(())
    }

    /// Checks a secret that protects the gateway from the network, and keeps it out of the logs.
    pub(super) fn own_secret(&mut self, key: &str, secret: String) -> Result<String, ConfigError> {
        if let Some(problem) = misspelt_secret(&secret) {
            return Err(self.config.fault(key, problem));
        }
        let advice = format!("Use {HARD_TO_GUESS} random characters or more");
        if secret.len() < Secrets::MIN_LEN {
            return Err(self.config.fault(key, format!("it is too short. {advice}")));
        }
        if secret.len() < HARD_TO_GUESS {
            self.warn(key, format!("it may be guessed. {advice}"));
        }
        self.secrets.push(secret.clone());
        Ok(secret)
    }

    pub(super) fn require_listener(&self, key: &str) -> Result<(), ConfigError> {
        if self.endpoints.http.is_some() || self.endpoints.public_listen.is_some() {
            return Ok(());
        }
        let message =
            "this needs a listener; set http.public_listen, or http.listen and http.token";
        Err(self.config.fault(key, message))
    }
}

/// Who may use the API. Whoever holds the token vouches for the user, so by default all may.
pub(super) fn api_policy(config: &Config) -> Policy {
    let http = &config.file.http;
    Policy {
        allow_users: if http.allow_users.is_some() {
            ids(&http.allow_users)
        } else {
            IdSet::everything()
        },
        admins: ids(&http.admins),
        user_commands: http
            .user_commands
            .as_ref()
            .map_or_else(IdSet::everything, command_names),
        ..Policy::closed()
    }
}

fn token(config: &Config) -> Result<String, ConfigError> {
    let from_variable = config.environment.get("LANEGATE_HTTP_TOKEN");
    match text(&config.file.http.token).or(from_variable.map(str::to_owned)) {
        Some(token) if !token.is_empty() => Ok(token),
        _ => {
            let message = "a listener needs a token, as in token = \"${LANEGATE_HTTP_TOKEN}\". \
                           `openssl rand -hex 24` makes one";
            Err(config.fault("http.token", message))
        }
    }
}

/// Reads an address to listen on. A port alone, or after `localhost:`, is on loopback.
fn address(
    config: &Config,
    key: &str,
    written: &Option<Text>,
) -> Result<Option<SocketAddr>, ConfigError> {
    let Some(address) = non_empty(written) else {
        return Ok(None);
    };
    let port = address.strip_prefix("localhost:").unwrap_or(&address);
    if let Ok(port) = port.parse() {
        return Ok(Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port))));
    }
    let message = r#"expected an IP address and a port, as in "127.0.0.1:8642""#;
    address
        .parse()
        .map(Some)
        .map_err(|_| config.fault(key, message))
}
