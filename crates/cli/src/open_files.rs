//! Raises the limit on open files. Each turn holds a connection, and the usual soft limit of 1,024
//! is soon reached.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// One connection to the model, and one to the platform.
const FILES_PER_TURN: u64 = 2;
/// For the store, the listeners and the pipes of plugins.
const OTHER_FILES: u64 = 256;
/// The limit is not raised further without need. Children inherit it, and some programs close every
/// possible file when they start.
const AMPLE: u64 = 16_384;
/// Some systems refuse a soft limit over this, whatever their hard limit says.
const MODEST: u64 = 10_240;

/// Raises the soft limit as far as is useful, and warns if that is not enough for so many turns.
pub(crate) fn raise_limit(concurrent_turns: usize) {
    let needed = concurrent_turns as u64 * FILES_PER_TURN + OTHER_FILES;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut soft = current.unwrap_or(u64::MAX);
    for wanted in [needed.max(AMPLE), MODEST] {
        let allowed = wanted.min(maximum.unwrap_or(u64::MAX));
        let limit = Rlimit {
            current: Some(allowed),
            maximum,
        };
        if allowed > soft && setrlimit(Resource::Nofile, limit).is_ok() {
            soft = allowed;
        }
    }
    if soft < needed {
        tracing::warn!(
            "the hard limit on open files is {soft}, and limits.concurrent_turns = \
             {concurrent_turns} needs about {needed}. Raise it with LimitNOFILE in the systemd \
             unit, `--ulimit nofile` for a container, or `ulimit -Hn`"
        );
    }
}
