//! A notice at the end of each session, sent to the chat or thread that owns it.
//!
//!     cargo run --example session_digest
//!
//! Write something, and then end the session with `/new` or Ctrl-D. If a model is configured, the
//! digest also has a summary.

use std::process::ExitCode;

use lanegate::{Context, Gateway, HookResult, Reply, SessionFinalize, plugin_fn};

/// How many of the transcript's latest entries the summary covers.
const MAX_ENTRIES: usize = 100;

/// Returns the notice for a session that has ended, or `None` to send nothing.
async fn digest(end: SessionFinalize, ctx: Context) -> HookResult<Option<Reply>> {
    let session = end.session();
    // This hook also runs when the gateway restarts, but then the conversation is not over.
    if !end.is_final() || session.turns() == 0 {
        return Ok(None);
    }

    let mut prompt = String::from("Sum up this chat in one sentence.\n");
    for entry in ctx.transcript(session.id(), MAX_ENTRIES).await? {
        prompt += &format!("\n{}: {}", entry.role(), entry.content());
    }
    // If there is no model, or it fails, the digest goes out without a summary.
    let summary = ctx.ask_model(&prompt).await.unwrap_or_default();

    let turns = session.turns();
    let tokens = session.usage().input_tokens() + session.usage().output_tokens();
    let text = format!("Session over. Turns: {turns}, tokens: {tokens}.\n{summary}");
    Ok(Some(text.into()))
}

fn main() -> ExitCode {
    let plugin = plugin_fn("session_digest", |hooks| {
        hooks.on_session_finalize(digest);
        Ok(())
    });
    Gateway::new().plugin(plugin).main()
}
