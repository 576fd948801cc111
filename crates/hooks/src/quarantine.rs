//! Finds the one call that kills a plugin's process, so that the others can still be judged.
//!
//! When the process dies, every open call is a suspect. Suspects run again one at a time, with no other guard beside
//! them. The one that kills the process again has failed, and the rest then go on together.

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};

/// After this many deaths a call runs only alone, so that a stream of culprits cannot keep it waiting for ever.
const MAX_SHARED_DEATHS: u32 = 4;

/// What else was under way when the process died.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    pub other_calls: u32,
    pub newer_calls: u32,
}

#[derive(Default)]
pub(crate) struct Quarantine {
    /// Ordinary calls share it, and a suspect has it alone.
    process: RwLock<()>,
    culprit_found: watch::Sender<()>,
}

/// One call's attempts.
pub(crate) struct Trial<'a> {
    quarantine: &'a Quarantine,
    /// Set while it is a suspect.
    suspicion: Option<(Death, watch::Receiver<()>)>,
    is_alone: bool,
    deaths: u32,
    deaths_alone: u32,
}

/// Held during an attempt.
#[expect(dead_code, reason = "the guards are only held")]
pub(crate) enum Pass<'a> {
    Shared(RwLockReadGuard<'a, ()>),
    Alone(RwLockWriteGuard<'a, ()>),
}

impl Quarantine {
    pub(crate) fn trial(&self) -> Trial<'_> {
        Trial {
            quarantine: self,
            suspicion: None,
            is_alone: false,
            deaths: 0,
            deaths_alone: 0,
        }
    }
}

impl<'a> Trial<'a> {
    pub(crate) async fn enter(&mut self) -> Pass<'a> {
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
                    return Pass::Alone(guard);
                }
            }
        }
        Pass::Shared(process.read().await)
    }

    /// The process has died during an attempt. Says whether the call gets another.
    pub(crate) fn survives(&mut self, death: Death) -> bool {
        self.deaths += 1;
        self.deaths_alone += u32::from(self.is_alone);
        // Observers and tools do not wait for a suspect, so one of those may be to blame once.
        let is_culprit = self.is_alone && (death.other_calls == 0 || self.deaths_alone > 1);
        if is_culprit {
            self.quarantine.culprit_found.send_replace(());
        }
        self.suspicion = Some((death, self.quarantine.culprit_found.subscribe()));
        !is_culprit
    }
}
