//! An admission plugin that handles "follow up: ..." in the agent's place. It answers "queued" at
//! once, and reports back later.
//!
//!     cargo run --example follow_up
//!     > follow up: the invoice
//!
//! The timer is stored before "queued" is sent, and its id is the report's idempotency key. So the
//! report arrives once and in the right thread, even if the process ends before it is due.

use std::process::ExitCode;
use std::time::Duration;

use lanegate::{
    Admission, Context, Gateway, HookResult, MessageEvent, Reply, Route, Timer, UserErase,
    plugin_fn,
};

async fn queue(message: MessageEvent, ctx: Context) -> HookResult<Admission> {
    let Some(subject) = message.text().strip_prefix("follow up:") else {
        return Ok(Admission::Pass);
    };
    let source = message.source();
    let sender = source.user_id().unwrap_or_default();
    let key = format!("{}/{sender}/{}", source.platform(), message.inbox_id());
    let task = (message.route(), subject.trim());
    ctx.set_timer(&key, Duration::from_secs(2), task).await?;
    // `recorded` puts this exchange into the transcript, so that the agent knows of it later.
    Ok(Admission::reply("queued").recorded())
}

async fn report(timer: Timer, ctx: Context) -> HookResult {
    let (route, subject): (Route, String) = timer.value()?;
    let report = Reply::plain(format!("Following up on {subject}."));
    Ok(ctx.send(&route, report, Some(timer.id())).await?)
}

async fn erase(person: UserErase, ctx: Context) -> HookResult {
    let prefix = format!("{}/{}/", person.platform(), person.user_id());
    for timer in ctx.timers(&prefix).await? {
        ctx.cancel_timer(timer.key()).await?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let follow_up = plugin_fn("follow_up", |hooks| {
        hooks.post_gateway_admission(queue);
        hooks.on_timer(report);
        hooks.on_user_erase(erase);
        Ok(())
    });
    Gateway::new().plugin(follow_up).main()
}
