//! An admission plugin that handles "follow up: ..." in the agent's place. It answers "queued" at
//! once, and reports back later.
//!
//!     cargo run --example follow_up
//!     > follow up: the invoice
//!
//! The task is stored before "queued" is sent, and its report has an idempotency key. So the report
//! arrives once and in the right thread, even if the process ends before it is due.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use lanegate::{
    Admission, Context, Gateway, HookResult, Hooks, MessageEvent, Plugin, Reply, Route,
};
use serde::{Deserialize, Serialize};

const DELAY: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Task {
    subject: String,
    /// The chat and thread that the report goes to.
    route: Route,
    due: SystemTime,
}

struct FollowUp;

impl Plugin for FollowUp {
    fn name(&self) -> &str {
        "follow_up"
    }

    fn register(&self, hooks: &mut Hooks) -> HookResult {
        hooks.post_gateway_admission(queue_task);
        hooks.on_startup(|_startup, ctx| resume_tasks(ctx));
        Ok(())
    }
}

/// Stores a task for a message that asks for a follow-up. Other messages go on to the agent.
async fn queue_task(message: MessageEvent, ctx: Context) -> HookResult<Admission> {
    let Some(subject) = message.text().strip_prefix("follow up:") else {
        return Ok(Admission::Pass);
    };
    // A message that is run again after a crash keeps its inbox id, so it adds no second task.
    let key = format!("task/{}", message.inbox_id());
    let task = Task {
        subject: subject.trim().to_owned(),
        route: message.route(),
        due: message.sent_at() + DELAY,
    };
    ctx.state().set(&key, task, None).await?;
    tokio::spawn(report_when_due(ctx, key));
    // `recorded` puts this exchange into the transcript, so that the agent knows of it later.
    Ok(Admission::reply("queued").recorded())
}

/// Takes up the tasks that an earlier process left unfinished.
async fn resume_tasks(ctx: Context) -> HookResult {
    for key in ctx.state().keys("task/").await? {
        tokio::spawn(report_when_due(ctx.clone(), key));
    }
    Ok(())
}

/// Sends a task's report, and then removes the task. After an error the task stays stored, and the
/// next start tries again.
async fn report_when_due(ctx: Context, key: String) -> HookResult {
    let Some(task) = ctx.state().get::<Task>(&key).await? else {
        return Ok(());
    };
    if let Ok(time_left) = task.due.duration_since(SystemTime::now()) {
        tokio::time::sleep(time_left).await;
    }
    let report = Reply::plain(format!("Following up on {}.", task.subject));
    // The gateway ignores a second send with the same idempotency key.
    ctx.send(&task.route, report, Some(&key)).await?;
    ctx.state().remove(&key).await?;
    Ok(())
}

fn main() -> ExitCode {
    Gateway::new().plugin(FollowUp).main()
}
