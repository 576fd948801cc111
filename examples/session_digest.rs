//! A notice at the end of each session, sent to the chat or thread that owns it.
//!
//!     cargo run --example session_digest
//!
//! Write something, then `/new` or Ctrl-D. With a model configured, the digest has a summary too.

use std::process::ExitCode;

use lanegate::{Context, Gateway, HookResult, Reply, SessionFinalize, plugin_fn};

async fn digest(end: SessionFinalize, ctx: Context) -> HookResult<Option<Reply>> {
    let session = end.session();
    // A restart finalizes too, but the conversation goes on after it.
    if !end.is_final() || session.turns() == 0 {
        return Ok(None);
    }
    let transcript = ctx.transcript(session.id(), 100).await?;
    let lines: Vec<_> = transcript
        .iter()
        .map(|entry| format!("{}: {}", entry.role(), entry.content()))
        .collect();
    let summary = ctx
        .ask_model(&format!(
            "Sum up this chat in one sentence.\n\n{}",
            lines.join("\n")
        ))
        .await;

    let tokens = session.usage().input_tokens() + session.usage().output_tokens();
    let counts = format!(
        "Session over. Turns: {}, tokens: {tokens}.",
        session.turns()
    );
    Ok(Some(
        format!("{counts}\n{}", summary.unwrap_or_default()).into(),
    ))
}

fn main() -> ExitCode {
    let plugin = plugin_fn("session_digest", |hooks| {
        hooks.on_session_finalize(digest);
        Ok(())
    });
    Gateway::new().plugin(plugin).main()
}
