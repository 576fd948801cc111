//! Decides when a node that cannot reach a platform lets another node try.
//!
//! A node cannot tell its own broken network from the platform's outage. So the nodes take turns,
//! and each holds on for longer every time that it has failed.

use std::collections::HashMap;
use std::time::Duration;

use lanegate_core::Account;
use tokio::time::Instant;

/// The first patience is one lease, but long enough for a few attempts to reconnect.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const MAX_PATIENCE: Duration = Duration::from_secs(300);
const PATIENCE_FACTOR: u32 = 4;
/// How long a node remembers that it has given an account up.
const MEMORY: Duration = Duration::from_secs(3600);
/// The longest that an account is left free for other nodes.
const MAX_HEAD_START: Duration = Duration::from_secs(3);

pub(super) struct Handovers {
    lease: Duration,
    unreachable_since: HashMap<Account, Instant>,
    given_up: HashMap<Account, GivenUp>,
}

struct GivenUp {
    at: Instant,
    times: u32,
    /// Whether no other node has held the account since.
    was_last_holder: bool,
    free_since: Option<Instant>,
}

impl Handovers {
    pub(super) fn new(lease: Duration) -> Self {
        Self {
            lease,
            unreachable_since: HashMap::new(),
            given_up: HashMap::new(),
        }
    }

    /// Takes the accounts that this node holds and cannot reach, each with the time of its latest
    /// failure. Returns those that it should give up.
    pub(super) fn overdue(
        &mut self,
        unreachable: HashMap<Account, Instant>,
        has_peers: bool,
    ) -> Vec<Account> {
        self.given_up.retain(|_, given| given.at.elapsed() < MEMORY);
        self.unreachable_since
            .retain(|account, _| unreachable.contains_key(account));
        let mut overdue = Vec::new();
        for (account, last_failure) in unreachable {
            let times = self.given_up.get(&account).map_or(0, |given| given.times);
            let patience = self.patience(times);
            let since = self.unreachable_since.entry(account.clone());
            if last_failure - *since.or_insert(last_failure) < patience || !has_peers {
                continue;
            }
            self.unreachable_since.remove(&account);
            let given = GivenUp {
                at: Instant::now(),
                times: times + 1,
                was_last_holder: true,
                free_since: None,
            };
            self.given_up.insert(account.clone(), given);
            overdue.push(account);
        }
        overdue
    }

    /// Notes that a node holds the account.
    pub(super) fn note_held(&mut self, account: &Account, is_by_this_node: bool) {
        if let Some(given) = self.given_up.get_mut(account) {
            given.free_since = None;
            given.was_last_holder = is_by_this_node;
        }
    }

    /// Whether this node may try to take an account. Nodes that have not failed with it go first,
    /// and the node that has just given it up goes last.
    pub(super) fn may_take(&mut self, account: &Account, is_free: bool) -> bool {
        let Some(given) = self.given_up.get_mut(account) else {
            return true;
        };
        // After a whole lease, a node without the account in its config would fail its sends.
        let mut head_start = MAX_HEAD_START.min(self.lease / 2);
        if !given.was_last_holder {
            head_start /= 2;
        }
        is_free && given.free_since.get_or_insert_with(Instant::now).elapsed() >= head_start
    }

    fn patience(&self, times_given_up: u32) -> Duration {
        let first = self.lease.max(LEAST_PATIENCE);
        let grown = first.saturating_mul(PATIENCE_FACTOR.saturating_pow(times_given_up));
        grown.min(MAX_PATIENCE).max(first)
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;
    use tokio::time::sleep;

    use super::*;

    const LEASE: Duration = Duration::from_secs(15);
    const SECOND: Duration = Duration::from_secs(1);

    fn telegram() -> Account {
        Platform::TELEGRAM.into()
    }

    fn failed_at(time: Instant) -> HashMap<Account, Instant> {
        HashMap::from([(telegram(), time)])
    }

    /// How many seconds the node holds on to an account that it cannot reach.
    async fn holds_on(handovers: &mut Handovers) -> u64 {
        let began = Instant::now();
        while handovers
            .overdue(failed_at(Instant::now()), true)
            .is_empty()
        {
            sleep(SECOND).await;
        }
        began.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_holds_on_for_longer_each_time_and_forgets_after_an_hour() {
        let mut handovers = Handovers::new(LEASE);
        for expected in [15, 60, 240, 300, 300] {
            assert_eq!(holds_on(&mut handovers).await, expected);
        }
        sleep(MEMORY).await;
        assert_eq!(holds_on(&mut handovers).await, 15);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_node_and_one_that_recovers_keep_the_account() {
        let mut handovers = Handovers::new(LEASE);
        for _ in 0..100 {
            assert!(
                handovers
                    .overdue(failed_at(Instant::now()), false)
                    .is_empty()
            );
            sleep(SECOND).await;
        }
        assert!(handovers.overdue(HashMap::new(), true).is_empty());
        assert_eq!(holds_on(&mut handovers).await, 15);
    }

    #[tokio::test(start_paused = true)]
    async fn a_single_failure_is_no_reason_to_hand_over() {
        let mut handovers = Handovers::new(LEASE);
        let once = Instant::now();
        for _ in 0..100 {
            assert!(handovers.overdue(failed_at(once), true).is_empty());
            sleep(SECOND).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn nodes_that_have_failed_take_a_free_account_last() {
        let mut handovers = Handovers::new(LEASE);
        assert!(handovers.may_take(&telegram(), true));
        holds_on(&mut handovers).await;
        for (was_last_holder, expected) in [(true, 3), (false, 2)] {
            handovers.note_held(&telegram(), was_last_holder);
            let began = Instant::now();
            while !handovers.may_take(&telegram(), true) {
                sleep(SECOND).await;
            }
            assert_eq!(began.elapsed().as_secs(), expected);
        }
    }
}
