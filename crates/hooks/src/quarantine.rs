//! Finds the one call that kills a plugin's process, so that the others can still be judged.
//!
//! When the process dies, every open call is a suspect. Suspects run again one at a time, with no
//! other guard beside them. The one that kills the process again has failed, and the rest then go
//! on together.

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};

/// After this many deaths a call runs only alone. Otherwise a stream of calls that kill the process
/// could keep it waiting for ever.
const MAX_SHARED_DEATHS: u32 = 4;

/// Which other calls were open when a plugin's process died.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    /// How many calls were open besides this one.
    pub other_calls: u32,
    /// How many of those began after this one.
    pub newer_calls: u32,
}

#[derive(Default)]
pub(crate) struct Quarantine {
    /// Ordinary calls share this lock, and a suspect holds it alone.
    process: RwLock<()>,
    culprit_found: watch::Sender<()>,
}

/// The attempts of one call.
pub(crate) struct Attempts<'a> {
    quarantine: &'a Quarantine,
    /// Set while the call is a suspect. The receiver changes when a culprit has been found.
    suspicion: Option<(Death, watch::Receiver<()>)>,
    is_alone: bool,
    deaths: u32,
    deaths_alone: u32,
}

/// Holds the quarantine's lock during one attempt.
#[expect(dead_code, reason = "the guards are only held")]
pub(crate) enum AttemptGuard<'a> {
    Shared(RwLockReadGuard<'a, ()>),
    Alone(RwLockWriteGuard<'a, ()>),
}

impl Quarantine {
    pub(crate) fn attempts(&self) -> Attempts<'_> {
        Attempts {
            quarantine: self,
            suspicion: None,
            is_alone: false,
            deaths: 0,
            deaths_alone: 0,
        }
    }
}

impl<'a> Attempts<'a> {
    /// Waits until the call may make its next attempt.
    pub(crate) async fn enter(&mut self) -> AttemptGuard<'a> {
        let process = &self.quarantine.process;
        self.is_alone = false;
        if let Some((death, mut culprit_found)) = self.suspicion.take() {
            let alone = async {
                // The newest call is the likeliest culprit, so it gets into the queue first.
                tokio::time::sleep(Duration::from_millis(death.newer_calls.into())).await;
                process.write().await
            };
            tokio::select! {
                biased;
                _ = culprit_found.changed(), if self.deaths < MAX_SHARED_DEATHS => {}
                guard = alone => {
                    self.is_alone = true;
                    return AttemptGuard::Alone(guard);
                }
            }
        }
        AttemptGuard::Shared(process.read().await)
    }

    /// Records that the process died during an attempt, and returns whether the call gets another.
    pub(crate) fn retry_after(&mut self, death: Death) -> bool {
        self.deaths += 1;
        if self.is_alone {
            self.deaths_alone += 1;
        }
        // Observers and tools run even beside a suspect. If any were open, the suspect gets one
        // more attempt, because one of them may have killed the process.
        let is_culprit = self.is_alone && (death.other_calls == 0 || self.deaths_alone > 1);
        if is_culprit {
            self.quarantine.culprit_found.send_replace(());
        }
        self.suspicion = Some((death, self.quarantine.culprit_found.subscribe()));
        !is_culprit
    }
}
