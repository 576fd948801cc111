//! What this node knows of the cluster, as of its last heartbeat.

use std::collections::{HashMap, HashSet};

use lanegate_core::{Account, Health};
use lanegate_store::Holding;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

#[derive(Default)]
pub(crate) struct Membership(watch::Sender<View>);

#[derive(Default)]
struct View {
    node: Option<i64>,
    holdings: Vec<Holding>,
    /// It is counted from before the heartbeat was sent, so it never ends later than in the store.
    lease_ends: Option<Instant>,
    has_let_go: bool,
    /// The accounts that this node has stopped serving, and is about to release.
    giving_up: HashSet<Account>,
    /// Until when each account that has had a holder is left for another node to take.
    reserved_until: HashMap<Account, Instant>,
}

impl View {
    fn holder(&self, account: &Account) -> Option<&Holding> {
        self.holdings
            .iter()
            .find(|holding| holding.account == *account)
    }

    fn held_until(&self, account: &Account) -> Option<Instant> {
        let is_ours = !self.has_let_go
            && !self.giving_up.contains(account)
            && self
                .holder(account)
                .is_some_and(|holding| Some(holding.node) == self.node);
        self.lease_ends
            .filter(|end| is_ours && Instant::now() < *end)
    }
}

impl Membership {
    pub(super) fn renew(&self, node: Option<i64>, holdings: Vec<Holding>, lease_ends: Instant) {
        self.0.send_modify(|view| {
            let now = Instant::now();
            view.reserved_until.retain(|_, until| now < *until);
            for earlier in view.holdings.drain(..) {
                view.reserved_until.insert(earlier.account, lease_ends);
            }
            view.giving_up.retain(|account| {
                let mut own = holdings.iter().filter(|held| Some(held.node) == node);
                own.any(|held| held.account == *account)
            });
            view.node = node;
            view.holdings = holdings;
            view.lease_ends = Some(lease_ends);
        });
    }

    /// Marks the lease as lost, until the next renewal.
    pub(super) fn forget(&self) {
        self.0.send_modify(|view| view.lease_ends = None);
    }

    /// Gives up every account permanently, because the node is about to leave.
    pub(super) fn let_go(&self) {
        self.0.send_modify(|view| view.has_let_go = true);
    }

    /// Stops serving an account, so that it can be released.
    pub(super) fn give_up(&self, account: Account) {
        self.0.send_modify(|view| {
            view.giving_up.insert(account);
        });
    }

    pub(super) fn is_giving_up(&self, account: &Account) -> bool {
        self.0.borrow().giving_up.contains(account)
    }

    /// Whether no node holds the account, and this one could take it.
    pub(crate) fn is_free(&self, account: &Account) -> bool {
        let view = self.0.borrow();
        !view.has_let_go && view.lease_ends.is_some() && view.holder(account).is_none()
    }

    /// Whether the account is free, and no node has taken it within a lease of its release.
    pub(crate) fn is_abandoned(&self, account: &Account) -> bool {
        self.is_free(account) && !self.0.borrow().reserved_until.contains_key(account)
    }

    pub(crate) fn holds(&self, account: &Account) -> bool {
        self.0.borrow().held_until(account).is_some()
    }

    /// The accounts that the store lists as this node's.
    pub(super) fn held(&self) -> Vec<Account> {
        let view = self.0.borrow();
        let own = view
            .holdings
            .iter()
            .filter(|holding| Some(holding.node) == view.node);
        own.map(|holding| holding.account.clone()).collect()
    }

    /// The account's health, as the node that holds it has reported.
    pub(crate) fn health(&self, account: &Account) -> Option<Health> {
        self.0.borrow().holder(account)?.health.clone()
    }

    /// Runs `work` each time that the account comes to this node, until it ends by itself.
    pub(crate) async fn while_holding<F: Future>(
        &self,
        account: &Account,
        work: impl Fn() -> F,
    ) -> F::Output {
        let mut view = self.0.subscribe();
        loop {
            let _ = view
                .wait_for(|view| view.held_until(account).is_some())
                .await;
            let lost = async {
                while let Some(end) = { view.borrow_and_update().held_until(account) } {
                    let _ = timeout_at(end, view.changed()).await;
                }
            };
            // A node that wakes from a freeze must notice before it receives anything.
            tokio::select! {
                biased;
                () = lost => {}
                ended = work() => return ended,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use lanegate_core::Platform;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_released_account_is_left_to_the_other_nodes_for_one_lease() {
        let lease = Duration::from_secs(3);
        let membership = Membership::default();
        let account = Account::from(Platform::TELEGRAM);
        let renew = |holdings| membership.renew(Some(1), holdings, Instant::now() + lease);
        renew(Vec::new());
        assert!(membership.is_abandoned(&account), "it never had a holder");

        renew(vec![Holding {
            account: account.clone(),
            node: 1,
            health: None,
        }]);
        renew(Vec::new());
        sleep(lease / 2).await;
        renew(Vec::new());
        assert!(membership.is_free(&account) && !membership.is_abandoned(&account));

        sleep(lease).await;
        renew(Vec::new());
        assert!(membership.is_abandoned(&account));
    }

    #[tokio::test(start_paused = true)]
    async fn an_account_is_served_only_under_a_lease_that_has_not_run_out() {
        let membership = Membership::default();
        let account = Account::from(Platform::TELEGRAM);
        let serving = Arc::new(());
        let renew = |holder| {
            let holdings = vec![Holding {
                account: account.clone(),
                node: holder,
                health: None,
            }];
            membership.renew(Some(1), holdings, Instant::now() + Duration::from_secs(3));
        };
        let is_served_after = async |seconds| {
            sleep(Duration::from_secs(seconds)).await;
            Arc::strong_count(&serving) == 2
        };
        let serve = || async {
            let _serving = serving.clone();
            std::future::pending::<()>().await;
        };
        let scenario = async {
            renew(2);
            assert!(!is_served_after(1).await, "it is another node's");
            renew(1);
            assert!(is_served_after(2).await);
            assert!(!is_served_after(2).await, "the lease was not renewed");
            renew(1);
            assert!(is_served_after(1).await);
            membership.let_go();
            renew(1);
            assert!(!is_served_after(1).await);
        };
        tokio::select! {
            () = membership.while_holding(&account, serve) => unreachable!(),
            () = scenario => {}
        }
    }
}
