//! Holds room in the budgets while a model call is under way, and then charges what it has used.

use std::time::Duration;

use lanegate_budgets::Spend;
use lanegate_core::host::{CallSize, Reservation};
use lanegate_core::{AgentError, AgentErrorKind, ApiCall, ApiReply};
use lanegate_store::{Charge, Counter, Hold, ModelCall};
use lanegate_util::Millis;
use tokio::time::Instant;

use super::Ledger;
use crate::prompts::new_id;

/// How much longer than a turn's timeout a hold lasts, if nothing ends it.
const HOLD_MARGIN: Duration = Duration::from_secs(60);

/// An attempt that has a hold.
pub(super) struct Held {
    hold_id: String,
    size: CallSize,
    since: Instant,
}

/// Ends an attempt's hold when it is dropped, however the attempt has ended.
struct Release {
    ledger: Ledger,
    call_id: String,
}

impl Ledger {
    /// The budget that has last refused a call.
    pub(crate) fn used_up(&self) -> Option<Counter> {
        self.0.used_up.lock().clone()
    }

    pub(super) async fn hold(
        &self,
        call: &ApiCall,
        size: CallSize,
    ) -> Result<Reservation, AgentError> {
        let Some(purse) = &self.0.purse else {
            return Ok(None);
        };
        let services = &self.0.services;
        let settings = &services.settings;
        let hold_id = new_id();
        let held = || Held {
            hold_id: hold_id.clone(),
            size,
            since: Instant::now(),
        };
        // These come first, because the store may grant a hold after this future has been dropped.
        self.0.held.lock().insert(call.id.clone(), held());
        let release = Release {
            ledger: self.clone(),
            call_id: call.id.clone(),
        };

        let lifetime = settings.profile(&self.0.profile).turn_timeout + HOLD_MARGIN;
        let hold = |shares| Hold {
            id: hold_id.clone(),
            shares,
            scope: services.scope.clone(),
            inbox_id: self.0.inbox_id.filter(|_| !self.0.session_id.is_empty()),
            expires_at: Millis::now() + lifetime,
        };
        let at_most = Spend::at_most(&settings.prices, &call.model, size);
        let refusal = purse.hold(&services.store, at_most, hold).await;
        let refusal = refusal.map_err(|error| AgentError::new(AgentErrorKind::Other, error))?;
        if let Some(counter) = refusal {
            let detail = format!("{} has used up the {}", counter.subject, counter.budget);
            *self.0.used_up.lock() = Some(counter);
            return Err(AgentError::new(AgentErrorKind::OverBudget, detail));
        }
        // The wait for the hold is not a part of the call.
        self.0.held.lock().insert(call.id.clone(), held());
        Ok(Some(Box::new(release)))
    }

    /// Gives a call's record its charge, if it has a hold. Without a `reply`, it was cut.
    pub(super) fn charge(&self, call_id: &str, record: &mut ModelCall, reply: Option<&ApiReply>) {
        let held = self.0.held.lock().remove(call_id);
        let (Some(purse), Some(held)) = (&self.0.purse, held) else {
            return;
        };
        let prices = &self.0.services.settings.prices;
        let spend = match reply {
            Some(reply) => Spend::of_reply(prices, &record.model, held.size, reply),
            None => Spend::of_cut_call(prices, &record.model, held.size, held.since.elapsed()),
        };
        // The guess for a cut call counts toward budgets, but is not reported as a cost.
        record.cost = reply.and(spend.cost);
        record.charge = Some(Charge {
            hold_id: held.hold_id,
            shares: purse.call_shares(spend),
        });
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let ledger = &self.ledger;
        ledger.record_cut(&self.call_id);
        let unused = ledger.0.held.lock().remove(&self.call_id);
        if let Some(held) = unused {
            ledger.0.services.store.release_hold(held.hold_id);
        }
    }
}
