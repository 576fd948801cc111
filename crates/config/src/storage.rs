//! `[store]`: which database a home uses.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lanegate_store::{Store, StoreError};

use crate::{Config, ConfigError};

const DEFAULT_LEASE: Duration = Duration::from_secs(15);
const LEASE_RANGE: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);

/// Where a gateway keeps its data.
pub enum Storage {
    /// A SQLite file in this home folder.
    Sqlite(PathBuf),
    /// A PostgreSQL server, and the length of each node's lease.
    #[cfg(feature = "postgres")]
    Postgres(Box<lanegate_store::Address>, Duration),
}

impl Storage {
    /// Reads only `[store]`, so it works in a shell that lacks the gateway's other secrets.
    pub fn of_home(home: &Path) -> Result<Self, ConfigError> {
        match Config::load_table(home, "store")? {
            Some(config) => Self::of(&config),
            None => Ok(Self::Sqlite(home.to_owned())),
        }
    }

    pub fn of(config: &Config) -> Result<Self, ConfigError> {
        let store = &config.file.store;
        let lease = store.lease.map_or(DEFAULT_LEASE, |span| span.0);
        if !LEASE_RANGE.contains(&lease) {
            return Err(config.fault("store.lease", "expected a time from 1s to 1h"));
        }
        match store.url.as_ref().map(|url| url.0.as_str()) {
            None => Ok(Self::Sqlite(config.home.clone())),
            // If this meant SQLite, an empty variable would make each node serve the same bots
            // from a database of its own.
            Some("") => Err(config.fault(
                "store.url",
                "it is empty. Give a URL, or leave the key out for SQLite",
            )),
            #[cfg(feature = "postgres")]
            Some(url) => match lanegate_store::Address::parse(url) {
                Ok(address) => Ok(Self::Postgres(Box::new(address), lease)),
                Err(problem) => Err(config.fault("store.url", problem)),
            },
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                Err(config.fault("store.url", "this build lacks the Cargo feature `postgres`"))
            }
        }
    }

    /// Whether several nodes can use it at once.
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

    /// Checks every page of SQLite's file, and blocks meanwhile. It does not connect to PostgreSQL.
    pub fn verify(&self) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(home) => Store::verify(home),
            #[cfg(feature = "postgres")]
            Self::Postgres(..) => Ok(()),
        }
    }

    /// Opens the file, or connects to the server. This blocks.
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
