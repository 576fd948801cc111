//! Counts a message toward its budgets, and refuses it if one of them is used up. The
//! [`Ledger`](crate::Ledger) checks them again before each model call.

use lanegate_core::{Outcome, Usage};

use crate::Admitted;
use crate::budgets::{purse_of, refusal};
use crate::pauses::is_paused_here;
use crate::stage::{Decision, Next, Stage};

pub(crate) struct Budgets;

impl Stage for Budgets {
    type In = Admitted;
    type Out = Admitted;

    async fn run(&self, admitted: Admitted, next: impl Next<Admitted>) -> Decision {
        let job = admitted.request.job.clone();
        let services = &job.services;
        let Some(purse) = purse_of(&job).filter(|_| !job.is_resumed) else {
            return next.run(admitted).await;
        };
        // In a paused chat, a message only goes into the transcript.
        if is_paused_here(services, job.original.source()).await? {
            return next.run(admitted).await;
        }

        let id = job.original.inbox_id();
        let shares = purse.message_shares();
        if let Some(counter) = purse.count_message(&services.store, id).await? {
            return Ok(refusal(&job, &counter));
        }
        let response = next.run(admitted).await?;

        let got_no_turn = matches!(
            response.outcome,
            Outcome::Handled | Outcome::Failed | Outcome::Refused | Outcome::Paused
        );
        if got_no_turn && job.notes.lock().spent == Usage::default() {
            // If this fails, the message only stays counted.
            let _ = services.store.uncount_message(id, shares).await;
        }
        Ok(response)
    }
}
