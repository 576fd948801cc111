//! The results of `lanegate doctor`.

/// One line of `lanegate doctor`: the result of checking a platform or an agent. An adapter gives
/// them in [`Adapter::examine`](crate::Adapter::examine). The config's secrets are masked in them.
///
/// ```
/// use lanegate_core::Finding;
///
/// let finding = Finding::Fault("the token was rejected. Make a new one in the portal".to_owned());
/// assert!(finding.is_fault());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// Something that works.
    Fine(String),
    /// Something that may not work as the owner expects, and how to change it.
    Warning(String),
    /// Something that does not work, and how to fix it.
    Fault(String),
}

impl Finding {
    /// Whether it makes `doctor` fail.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Fault(_))
    }

    /// What the owner reads.
    pub fn text(&self) -> &str {
        let (Self::Fine(text) | Self::Warning(text) | Self::Fault(text)) = self;
        text
    }

    /// `ok`, `warning` or `fault`.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Fine(_) => "ok",
            Self::Warning(_) => "warning",
            Self::Fault(_) => "fault",
        }
    }
}
