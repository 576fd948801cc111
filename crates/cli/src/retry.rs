//! `lanegate retry`: runs a message again that was set aside.

use lanegate_assembly::error::{Result, refuse};
use lanegate_core::InboxId;
use lanegate_store::Store;

use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The message's number in `lanegate why`
    id: i64,
}

pub(crate) async fn retry(store: &Store, args: &Args) -> Result<Report> {
    let id = InboxId::new(args.id);
    match store.retry(id).await? {
        Some(new_id) => Ok(Report::line(format!(
            "Queued again as message {new_id}. See: lanegate why {new_id}"
        ))),
        None => refuse(format!(
            "message {id} is not set aside, or has been retried already; see `lanegate why {id}`"
        )),
    }
}
