//! What an imported hook costs beyond its own command: `cargo bench --bench command_hooks`.
//!
//! The clock spans all that a tool call does for imported hooks: matching, the check of trust, stdin, the process and
//! its watchdog, the reply and the trace. Each call begins a turn, and so also writes the transcript's file.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lanegate::{
    BoxError, ChatType, Inbound, InboxId, Platform, SessionId, SessionSource, ToolCall,
};
use lanegate_core::{DEFAULT_PROFILE, KeyRules, MessageEvent, Scene};
use lanegate_dialects::{Dialect, HookFiles, Site, TrustFile};
use lanegate_hooks::{Conversation, Moment, Occasion, Point, Registry};
use lanegate_util::made;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

const RUNS: usize = 1000;
const LINE: &str = ". ./guard.sh";
const SCRIPT: &str = r#"read -r _; echo '{"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "No."}, "decision": "deny"}'"#;

/// Each with its event, its name for the terminal, and its shell.
const DIALECTS: [(&str, &str, &str, [&str; 2]); 5] = [
    ("claude", "PreToolUse", "Bash", ["/bin/bash", "-c"]),
    ("codex", "PreToolUse", "Bash", ["/bin/sh", "-lc"]),
    ("cursor", "preToolUse", "Shell", ["/bin/bash", "-c"]),
    (
        "gemini",
        "BeforeTool",
        "run_shell_command",
        ["/bin/bash", "-c"],
    ),
    ("talkops", "PreToolUse", "Bash", ["/bin/sh", "-c"]),
];

fn trusted(
    folder: &Path,
    dialect: &str,
    event: &str,
    matchers: &[String],
) -> Result<Arc<Registry>, BoxError> {
    let entry = |matcher| json!({ "matcher": matcher, "command": LINE });
    let in_group = |matcher| {
        if dialect == "cursor" {
            entry(matcher)
        } else {
            json!({ "matcher": matcher, "hooks": [{ "command": LINE }] })
        }
    };
    let (path, dialect) = (
        folder.join("hooks.json"),
        Dialect::named(dialect).ok_or("no such dialect")?,
    );
    std::fs::write(
        &path,
        json!({ "hooks": { event: matchers.iter().map(in_group).collect::<Value>() } }).to_string(),
    )?;
    let load = || {
        let site = Site {
            path: path.clone(),
            dialect,
            project: folder.to_owned(),
            home: folder.to_owned(),
            env: Default::default(),
            withheld: Default::default(),
            pass_env: Vec::new(),
            fail_closed: false,
            tool_names: Default::default(),
            servers: Default::default(),
        };
        HookFiles::load(DEFAULT_PROFILE, vec![site])
    };
    let mut record = TrustFile::read(folder)?;
    record.revoke_all();
    record.save(folder)?;
    load()?
        .handlers()
        .iter()
        .for_each(|handler| record.trust(handler));
    record.save(folder)?;
    Ok(Arc::new(
        Registry::default().with_imports(Arc::new(load()?)),
    ))
}

async fn consult(registry: &Arc<Registry>, must_block: bool) -> Result<Duration, BoxError> {
    let source = SessionSource::new(Platform::CONSOLE, ChatType::Dm, "local");
    let key = KeyRules::default().key(&source);
    let message = MessageEvent::new(
        InboxId::new(1),
        key,
        Inbound::new(source, "1", "hi"),
        true,
        false,
    );
    let scene = Scene {
        message,
        session_id: SessionId::new("bench"),
        agent: "model".to_owned(),
    };
    let call = made(|it: &mut ToolCall| {
        (it.name, it.args) = ("terminal".to_owned(), json!({ "command": "ls" }))
    });
    let (occasion, began) = (Occasion::without_message(DEFAULT_PROFILE), Instant::now());
    let conversation = Arc::new(Conversation::of_turn(&scene, true));
    let effect = registry
        .consult(
            &occasion,
            &conversation,
            Moment::before(Point::BeforeTool, &call),
        )
        .await;
    (effect.block.is_some() == must_block)
        .then(|| began.elapsed())
        .ok_or_else(|| format!("unexpected: {effect:?}").into())
}

async fn spawn(folder: &Path, [shell, flag]: [&str; 2]) -> Result<Duration, BoxError> {
    let (mut command, began) = (tokio::process::Command::new(shell), Instant::now());
    command.args([flag, LINE]).current_dir(folder).env_clear();
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    child
        .stdin
        .take()
        .ok_or("no stdin")?
        .write_all(b"{}\n")
        .await?;
    child.wait_with_output().await?;
    Ok(began.elapsed())
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times
        .get(times.len() / 2)
        .map_or(f64::NAN, |median| median.as_secs_f64() * 1e6)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    std::fs::write(folder.join("guard.sh"), SCRIPT)?;
    println!(
        "{:<10}{:>12}{:>12}{:>12}{:>22}",
        "medians", "bare spawn", "as a hook", "added", "100 that do not match"
    );
    for (dialect, event, terminal, shell) in DIALECTS {
        let others = Vec::from_iter((0..50).flat_map(|number| {
            [
                format!("Edit|Write{number}"),
                format!("^mcp__s{number}__.*"),
            ]
        }));
        let unmatched = trusted(folder, dialect, event, &others)?;
        let matched = trusted(folder, dialect, event, &[terminal.to_owned()])?;
        let [mut bare, mut hooked, mut missed]: [Vec<Duration>; 3] = Default::default();
        // They take turns, so that whatever else the machine does falls on all alike.
        for _ in 0..RUNS {
            bare.push(spawn(folder, shell).await?);
            hooked.push(consult(&matched, true).await?);
            missed.push(consult(&unmatched, false).await?);
        }
        let [bare, hooked, missed] = [bare, hooked, missed].map(median_micros);
        println!(
            "{dialect:<10}{bare:>9.0} µs{hooked:>9.0} µs{:>9.0} µs{missed:>19.1} µs",
            hooked - bare
        );
    }
    Ok(())
}
