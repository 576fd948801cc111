//! Puts a summary in place of a conversation's older part. The caller holds its lane.

use std::sync::Arc;

use lanegate_core::internal::{Detail, TurnHook, made};
use lanegate_core::{Compression, Role};
use lanegate_hooks::dialect::{Cause, Moment, Point};
use lanegate_store::{Backlog, StoreError};
use tokio::time::timeout;

use crate::turn::Host;

const INSTRUCTION: &str = "Summarize the conversation below for the assistant that will carry it on. Keep the goals, \
    decisions, facts, names, file paths and open questions. Write only the summary, in the conversation's language.";

pub(crate) enum Compacted {
    Done,
    NothingToDo,
    /// By an imported hook, for this reason.
    Refused(String),
    Failed,
}

/// An automatic one leaves the latest exchanges as they are.
pub(crate) async fn compact(host: &Arc<Host>, is_automatic: bool) -> Result<Compacted, StoreError> {
    let (store, profile, id) = (&host.services.store, host.profile(), &host.scene.session_id);
    let (mut step, quarter) = (host.job.step("compress"), profile.history_chars / 4);
    let mut backlog = store.backlog(id.clone(), profile.history_chars.saturating_mul(2)).await?;
    leave_out_latest(&mut backlog, if is_automatic { quarter } else { 0 });
    let Some(&(last, _)) = backlog.entries.last() else {
        step.end("nothing to do");
        return Ok(Compacted::NothingToDo);
    };

    let cause = if is_automatic { Cause::Auto } else { Cause::Manual };
    let wanted = host.consult(Point::BeforeCompact, || Moment::at(Point::BeforeCompact, cause, "")).await;
    if let Some(reason) = wanted.block.or(wanted.halt) {
        step.end("refused by a hook");
        return Ok(Compacted::Refused(reason));
    }

    let earlier = backlog.summary.iter().map(|summary| format!("Summary of what came before: {summary}"));
    let lines = earlier
        .chain(backlog.entries.iter().map(|(_, entry)| format!("{}: {}", entry.role(), entry.content())));
    let prompt = format!(
        "{INSTRUCTION} Use at most {quarter} characters.\n\n{}",
        lines.collect::<Vec<_>>().join("\n\n")
    );
    let summary = timeout(profile.turn_timeout, profile.agent.complete_metered(&prompt, &**host)).await;
    // A longer one would leave no room, and every turn would compress again.
    let summary: String = match summary
        .map_err(|_| "no answer in time".to_owned())
        .and_then(|it| it.map_err(|error| error.to_string()))
    {
        Ok(summary) => summary.chars().take(2 * quarter).collect(),
        Err(cause) => {
            step.end_with("failed", cause);
            return Ok(Compacted::Failed);
        }
    };
    let count = store.summarize(id.clone(), summary.clone(), last).await?;
    step.end_with("summarized", format_args!("{} entries", backlog.entries.len()));
    host.consult(Point::AfterCompact, || Moment::at(Point::AfterCompact, cause, &summary)).await;
    let compression =
        made(|it: &mut Compression| (it.summary, it.count, it.is_automatic) = (summary, count, is_automatic));
    host.tell(TurnHook::SessionCompress, || Detail::Compression(compression));
    Ok(Compacted::Done)
}

/// Takes whole exchanges off the end, as many as fit in `room`.
fn leave_out_latest(backlog: &mut Backlog, mut room: usize) {
    let mut keep = backlog.entries.len();
    for (at, (_, entry)) in backlog.entries.iter().enumerate().rev() {
        let Some(left) = room.checked_sub(entry.content().chars().count()) else { break };
        room = left;
        keep = if entry.role() == Role::User { at } else { keep };
    }
    backlog.entries.truncate(keep);
}
