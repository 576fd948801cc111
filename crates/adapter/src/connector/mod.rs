//! Adding a platform that is set up in the config file.
//!
//! A [`Connector`] describes a platform's config keys, and builds one [`Adapter`] for each account
//! from their values. From that description the gateway reads the table `[NAME]`, reports mistakes
//! in it, masks its secrets, extends `lanegate schema`, asks the questions of `lanegate init`, and
//! rebuilds an account when a reload changes it. The built-in platforms are connectors too.
//!
//! ```
//! use std::sync::Arc;
//!
//! use lanegate_adapter::connector::{
//!     BuildContext, ConfigError, Connector, Descriptor, Key, Secret, Url,
//! };
//! use lanegate_core::{Account, Adapter};
//! # use lanegate_core::{AdapterError, Inbox, Outbound, Receipt, SendError, async_trait};
//! # #[async_trait]
//! # impl Adapter for Pager {
//! #     fn account(&self) -> Account { self.account.clone() }
//! #     async fn receive(&self, _: Inbox) -> Result<(), AdapterError> { Ok(()) }
//! #     async fn send(&self, _: &Outbound) -> Result<Receipt, SendError> { Ok(Receipt::default()) }
//! # }
//!
//! #[derive(PartialEq, serde::Deserialize)]
//! struct PagerConfig {
//!     token: Secret,
//!     api_url: Url,
//! }
//!
//! struct Pager {
//!     account: Account,
//!     config: PagerConfig,
//! }
//!
//! struct PagerConnector;
//!
//! impl Connector for PagerConnector {
//!     type Config = PagerConfig;
//!
//!     fn describe(&self) -> Descriptor {
//!         Descriptor::new("pager", "Pager")
//!             .key(Key::secret("token").required().unique().variable("PAGER_TOKEN"))
//!             .key(Key::url("api_url").default("https://pager.example.org"))
//!     }
//!
//!     fn build(
//!         &self,
//!         config: PagerConfig,
//!         cx: &BuildContext,
//!     ) -> Result<Arc<dyn Adapter>, ConfigError> {
//!         if !config.token.expose().starts_with("pg-") {
//!             return Err(ConfigError::new("token", "Pager's tokens begin with pg-"));
//!         }
//!         let account = cx.account().clone();
//!         Ok(Arc::new(Pager { account, config }))
//!     }
//! }
//! ```
//!
//! `docs/adapters.md` goes through a whole connector, with a [`Webhook`] and its tests.

#![warn(missing_docs)]

mod descriptor;
mod hermes;
mod key;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use lanegate_core::Secret;
pub use lanegate_core::webhook::{Request, Verdict, Webhook};
use lanegate_core::{Account, Adapter, AdapterData};
use serde::de::DeserializeOwned;
pub use url::Url;

pub use self::descriptor::{Descriptor, IdKind};
pub use self::hermes::{HermesImport, UserLists};
pub use self::key::Key;
#[doc(hidden)]
pub use self::key::Kind;

/// A platform, as the config file sees it. Add one with `Gateway::connector`.
pub trait Connector: Send + Sync + 'static {
    /// One account's settings: a struct with a field for each [`Key`] of the descriptor. A key that
    /// is not required and has no default needs an `Option`.
    ///
    /// When a reload gives an account a `Config` that differs from the one in use, that account is
    /// built again. The others keep running.
    type Config: DeserializeOwned + PartialEq + Send + Sync + 'static;

    /// The platform's name and keys. It must give the same answer each time.
    fn describe(&self) -> Descriptor;

    /// Checks one account's settings, and makes its adapter.
    ///
    /// It must not connect, spawn or write. Commands such as `lanegate check` call it with no async
    /// runtime, and then drop the adapter.
    fn build(
        &self,
        config: Self::Config,
        cx: &BuildContext,
    ) -> Result<Arc<dyn Adapter>, ConfigError>;
}

/// What the gateway gives to [`Connector::build`], beside the account's settings.
#[derive(Debug)]
pub struct BuildContext {
    account: Account,
    home: PathBuf,
    data: AdapterData,
}

impl BuildContext {
    #[doc(hidden)]
    pub fn new(account: Account, home: PathBuf, data: AdapterData) -> Self {
        Self {
            account,
            home,
            data,
        }
    }

    /// The account to build. [`Adapter::account`] must return it.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The gateway's home folder, from which a relative path in the config should start.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The account's own stored values. The adapter can use them once the gateway runs.
    pub fn data(&self) -> AdapterData {
        self.data.clone()
    }
}

/// A mistake in one key of an account. The gateway adds the file, the line and the table:
///
/// ```text
/// config.toml:12: `pager.accounts.night.token`: Pager's tokens begin with pg-
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}`: {message}")]
pub struct ConfigError {
    key: String,
    message: String,
}

impl ConfigError {
    /// `message` should say what is wrong and how to fix it.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            message: message.into(),
        }
    }

    /// The key's name, without its table.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }
}
