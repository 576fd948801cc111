//! `[http]`.

use std::net::{Ipv4Addr, SocketAddr};

use lanegate_config::ConfigError;
use lanegate_config::values::Text;
use lanegate_pipeline::{IdSet, Policy};
use lanegate_server::HttpSettings;
use lanegate_util::Secrets;

use super::platforms::{command_names, ids};
use super::{Assembler, misspelt_secret, text};

const REQUESTS_PER_SECOND: u32 = 1000;
const HARD_TO_GUESS: usize = 16;

impl Assembler<'_> {
    pub(super) fn http(&mut self) -> Result<Option<HttpSettings>, ConfigError> {
        let config = self.config;
        let http = &config.file.http;
        let Some(listen) = self.address("http.listen", &http.listen)? else {
            return Ok(None);
        };

        let usual = config
            .environment
            .get("LANEGATE_HTTP_TOKEN")
            .map(|token| Text(token.to_owned()));
        let Some(token) = text(&http.token.clone().or(usual)).filter(|token| !token.is_empty())
        else {
            let message = r#"a listener needs a token, as in token = "${LANEGATE_HTTP_TOKEN}". `openssl rand -hex 24` makes one"#;
            return Err(config.fault("http.token", message));
        };
        Ok(Some(HttpSettings {
            listen,
            token: self.own_secret("http.token", token)?,
            requests_per_second: http
                .requests_per_second
                .map_or(REQUESTS_PER_SECOND, |count| count.0),
        }))
    }

    /// Reads an address to listen on. A port alone, or after `localhost:`, is on loopback.
    pub(super) fn address(
        &self,
        key: &str,
        written: &Option<Text>,
    ) -> Result<Option<SocketAddr>, ConfigError> {
        let Some(address) = text(written).filter(|address| !address.is_empty()) else {
            return Ok(None);
        };
        if let Ok(port) = address
            .strip_prefix("localhost:")
            .unwrap_or(&address)
            .parse()
        {
            return Ok(Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port))));
        }
        let message = r#"expected an IP address and a port, as in "127.0.0.1:8642""#;
        address
            .parse()
            .map(Some)
            .map_err(|_| self.config.fault(key, message))
    }

    /// Checks a secret that stands between the network and the gateway, and keeps it out of the logs.
    pub(super) fn own_secret(&mut self, key: &str, secret: String) -> Result<String, ConfigError> {
        if let Some(mend) = misspelt_secret(&secret) {
            return Err(self.config.fault(key, mend));
        }
        let mend = format!("Use {HARD_TO_GUESS} random characters or more");
        match secret.len() {
            ..Secrets::MIN_LEN => {
                return Err(self.config.fault(key, format!("it is too short. {mend}")));
            }
            Secrets::MIN_LEN..HARD_TO_GUESS => self.warn(key, format!("it may be guessed. {mend}")),
            _ => {}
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

    /// The token's holder vouches for the user.
    pub(super) fn http_policy(&self) -> Policy {
        let http = &self.config.file.http;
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
}
