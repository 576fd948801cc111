//! An admission plugin that takes "follow up: ..." off the agent's hands, says "queued", and reports back later.
//!
//!     cargo run --example follow_up
//!     > follow up: the invoice
//!
//! The task is stored before the chat hears "queued", and its report has an idempotency key. So a report arrives
//! once and in the right thread, even if you leave, or kill the process, before it is due.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use lanegate::{Admission, Context, Gateway, HookResult, Hooks, Plugin, Reply, Route};
use serde::{Deserialize, Serialize};

const DELAY: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Task {
    subject: String,
    route: Route,
    due: SystemTime,
}

struct FollowUp;

impl Plugin for FollowUp {
    fn name(&self) -> &str {
        "follow_up"
    }

    fn register(&self, hooks: &mut Hooks) -> HookResult {
        hooks.post_gateway_admission(|message, ctx| async move {
            let Some(subject) = message.text().strip_prefix("follow up:") else {
                return Ok(Admission::Pass);
            };
            // A replay has the same inbox id, so it writes the same task again and adds none.
            let key = format!("task/{}", message.inbox_id());
            let task = Task {
                subject: subject.trim().to_owned(),
                route: message.route(),
                due: message.sent_at() + DELAY,
            };
            ctx.state().set(&key, task, None).await?;
            tokio::spawn(report_back(ctx, key));
            Ok(Admission::reply("queued").recorded())
        });
        hooks.on_startup(|_, ctx| async move {
            for key in ctx.state().keys("task/").await? {
                tokio::spawn(report_back(ctx.clone(), key));
            }
            Ok(())
        });
        Ok(())
    }
}

/// On an error the task stays stored, and the next start takes it up.
async fn report_back(ctx: Context, key: String) -> HookResult {
    let Some(task) = ctx.state().get::<Task>(&key).await? else {
        return Ok(());
    };
    tokio::time::sleep(
        task.due
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    )
    .await;
    ctx.send(
        &task.route,
        Reply::plain(format!("Following up on {}.", task.subject)),
        Some(&key),
    )
    .await?;
    Ok(ctx.state().remove(&key).await?)
}

fn main() -> ExitCode {
    Gateway::new().plugin(FollowUp).main()
}
