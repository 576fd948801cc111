//! A config value that must not be printed.

use std::fmt;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A token, a password or a signing secret. Its `Debug` output hides the value.
///
/// ```
/// use lanegate_core::Secret;
///
/// let secret = Secret::new("open sesame");
/// assert!(secret.matches("open sesame"));
/// assert_eq!(format!("{secret:?}"), "[secret]");
/// ```
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// Wraps a value.
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    /// The value itself, to send to the platform or to sign with.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `given` is this secret. Use it for what a request offers as proof: unlike `==`, the
    /// time that it takes reveals nothing about the secret.
    pub fn matches(&self, given: &str) -> bool {
        Sha256::digest(given).ct_eq(&Sha256::digest(&self.0)).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(lanegate_util::Secrets::MASK)
    }
}
