//! The keys of the `[parley]` table, and how they become an adapter for each account.

use std::sync::Arc;

use lanegate::Adapter;
use lanegate::connector::{BuildContext, ConfigError, Connector, Descriptor, Key, Secret, Url};
use serde::Deserialize;

use crate::adapter::Parley;

pub(crate) struct ParleyConnector;

/// One field for each key. A reload compares these to decide whether to rebuild the account.
#[derive(PartialEq, Deserialize)]
pub(crate) struct Config {
    pub(crate) api_key: Secret,
    pub(crate) signing_secret: Secret,
    pub(crate) handle: String,
    pub(crate) api_url: Url,
}

impl Connector for ParleyConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let api_key = Key::secret("api_key")
            .required()
            .unique()
            .variable("PARLEY_API_KEY")
            .help("The key with which the bot calls Parley.")
            .question("The API key from the bot's page in Parley");
        // An event does not say which bot it is for. If two accounts shared a secret, a request
        // that was signed for one would also be accepted by the other.
        let signing_secret = Key::webhook_secret("signing_secret")
            .required()
            .unique()
            .variable("PARLEY_SIGNING_SECRET")
            .help("The secret with which Parley signs each event.")
            .question("A signing secret of your choice, which you also give to Parley");
        let handle = Key::text("handle")
            .default("lanegate")
            .help("The name that people write after @ to mention the bot.");
        let api_url = Key::url("api_url")
            .default("https://api.parley.example")
            .help("The URL of Parley's API.");

        Descriptor::new("parley", "Parley")
            .key(api_key)
            .key(signing_secret)
            .key(handle)
            .key(api_url)
            .needs_listener()
    }

    /// `lanegate check` calls this too, so it must not connect to anything.
    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        // No mention could match such a handle, so the bot would be silent in every room.
        let handle = &config.handle;
        if handle.is_empty() || handle.contains('@') || handle.contains(char::is_whitespace) {
            return Err(ConfigError::new("handle", "expected one word, without @"));
        }
        Ok(Arc::new(Parley::new(cx.account().clone(), config)))
    }
}
