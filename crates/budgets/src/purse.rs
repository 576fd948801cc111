//! The budgets that apply to one spender.

use std::time::Duration;

use jiff::tz::TimeZone;
use lanegate_core::InboxId;
use lanegate_store::{Counter, Hold, Room, Share, Store, StoreError, persistently};
use tokio::time::sleep;

use crate::{Budget, Measure, Spend, Spender};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

pub struct Purse {
    /// Each with the subject whose count it is.
    budgets: Vec<(Budget, String)>,
    zone: TimeZone,
}

impl Purse {
    /// Returns `None` if no budget applies.
    pub fn new(budgets: &[Budget], spender: &Spender, zone: &TimeZone) -> Option<Self> {
        let with_subject = |budget: &Budget| Some((budget.clone(), budget.subject(spender)?));
        let budgets: Vec<_> = budgets.iter().filter_map(with_subject).collect();
        (!budgets.is_empty()).then(|| Self {
            budgets,
            zone: zone.clone(),
        })
    }

    /// Whether any of its budgets counts tokens or cost.
    pub fn limits_calls(&self) -> bool {
        self.budgets
            .iter()
            .any(|(budget, _)| budget.measure != Measure::Messages)
    }

    /// Each budget with its counter for the current period.
    pub fn counters(&self) -> impl Iterator<Item = (&Budget, Counter)> {
        let budgets = self.budgets.iter();
        budgets.map(|(budget, subject)| (budget, budget.counter(subject, &self.zone)))
    }

    /// What one message adds. The other budgets get a share of nothing, so that they are checked.
    pub fn message_shares(&self) -> Vec<Share> {
        let share = |(budget, counter): (&Budget, _)| Share {
            counter,
            amount: i64::from(budget.measure == Measure::Messages),
        };
        self.counters().map(share).collect()
    }

    /// What one model call adds.
    pub fn call_shares(&self, spend: Spend) -> Vec<Share> {
        let mut shares = Vec::new();
        for (budget, counter) in self.counters() {
            if budget.measure != Measure::Messages {
                let amount = spend.amount(budget.measure);
                shares.push(Share { counter, amount });
            }
        }
        shares
    }

    /// Counts a message, unless a budget is used up. That one's counter is then returned.
    pub async fn count_message(
        &self,
        store: &Store,
        id: InboxId,
    ) -> Result<Option<Counter>, StoreError> {
        persistently(|| store.count_message(id, self.message_shares())).await
    }

    /// Takes the hold that `hold` makes from some shares, unless a budget is used up. That one's
    /// counter is then returned. While other calls hold all that is left, it waits for them. Each of
    /// their holds expires.
    pub async fn hold(
        &self,
        store: &Store,
        at_most: Spend,
        hold: impl Fn(Vec<Share>) -> Hold,
    ) -> Result<Option<Counter>, StoreError> {
        let mut pause = FIRST_PAUSE;
        loop {
            match persistently(|| store.hold(hold(self.call_shares(at_most)))).await? {
                Room::Granted => return Ok(None),
                Room::UsedUp(counter) => return Ok(Some(counter)),
                Room::Held => sleep(pause).await,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
