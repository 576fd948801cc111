//! `[store]`: which database a home uses.

use std::path::{Path, PathBuf};
use std::time::Duration;

use lanegate_store::{Store, StoreError};

use crate::{Config, ConfigError};

const LEASE: Duration = Duration::from_secs(15);
const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3600);

pub enum Storage {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<lanegate_store::Address>, Duration),
}

impl Storage {
    /// Reads no other table, so it works in a shell that lacks the gateway's other secrets.
    pub fn of_home(home: &Path) -> Result<Self, ConfigError> {
        Config::load_table(home, "store")?.map_or_else(
            || Ok(Self::Sqlite(home.to_owned())),
            |config| Self::of(&config),
        )
    }

    pub fn of(config: &Config) -> Result<Self, ConfigError> {
        let store = &config.file.store;
        let lease = store.lease.map_or(LEASE, |span| span.0);
        if !LEASES.contains(&lease) {
            return Err(config.fault("store.lease", "expected a time from 1s to 1h"));
        }
        match store.url.as_ref().map(|url| url.0.as_str()) {
            None => Ok(Self::Sqlite(config.home.clone())),
            // With an empty variable, each node would quietly serve the same bots from a database of its own.
            Some("") => Err(config.fault(
                "store.url",
                "it is empty. Give a URL, or leave the key out for SQLite",
            )),
            #[cfg(feature = "postgres")]
            Some(url) => match lanegate_store::Address::parse(url) {
                Ok(address) => Ok(Self::Postgres(Box::new(address), lease)),
                Err(fault) => Err(config.fault("store.url", fault)),
            },
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                Err(config.fault("store.url", "this build lacks the Cargo feature `postgres`"))
            }
        }
    }

    pub fn is_shared(&self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }

    pub fn secrets(&self) -> Vec<String> {
        match self {
            Self::Sqlite(_) => Vec::new(),
            #[cfg(feature = "postgres")]
            Self::Postgres(address, _) => address.secrets(),
        }
    }

    /// Reads every page of SQLite's file, and connects to nothing. This blocks.
    pub fn verify(&self) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(home) => Store::verify(home),
            #[cfg(feature = "postgres")]
            Self::Postgres(..) => Ok(()),
        }
    }

    /// This blocks.
    pub fn open(&self) -> Result<Store, StoreError> {
        match self {
            Self::Sqlite(home) => Store::open(home),
            #[cfg(feature = "postgres")]
            Self::Postgres(address, lease) => Store::connect(address, *lease),
        }
    }
}

impl std::fmt::Display for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(home) => write!(f, "SQLite in {}", home.display()),
            #[cfg(feature = "postgres")]
            Self::Postgres(address, _) => address.fmt(f),
        }
    }
}
