//! What an imported hook costs beyond its own command: `cargo bench --bench command_hooks`.
//!
//! The time covers all that a tool call does for imported hooks: matching, checking trust, writing
//! stdin, the process and its watchdog, reading the reply, and the trace. Each call begins a turn,
//! so it also writes the transcript file.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lanegate::{
    BoxError, ChatType, Inbound, InboxId, Platform, SessionId, SessionSource, ToolCall,
};
use lanegate_core::{DEFAULT_PROFILE, KeyRules, MessageEvent, Scene};
use lanegate_dialects::{Dialect, HookFiles, Site, TrustFile};
use lanegate_hooks::{Conversation, HookContext, Moment, Point, Registry};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

const RUNS: usize = 1000;
const LINE: &str = ". ./guard.sh";
const SCRIPT: &str = concat!(
    r#"read -r _; echo '{"hookSpecificOutput": "#,
    r#"{"permissionDecision": "deny", "permissionDecisionReason": "No."}, "decision": "deny"}'"#,
);

/// How to write a guard on the terminal tool in one dialect.
struct Case {
    dialect: &'static str,
    event: &'static str,
    terminal_tool: &'static str,
    /// The shell that runs this dialect's hooks, and its flag for a command line.
    shell: [&'static str; 2],
}

const CASES: [Case; 5] = [
    Case {
        dialect: "claude",
        event: "PreToolUse",
        terminal_tool: "Bash",
        shell: ["/bin/bash", "-c"],
    },
    Case {
        dialect: "codex",
        event: "PreToolUse",
        terminal_tool: "Bash",
        shell: ["/bin/sh", "-lc"],
    },
    Case {
        dialect: "cursor",
        event: "preToolUse",
        terminal_tool: "Shell",
        shell: ["/bin/bash", "-c"],
    },
    Case {
        dialect: "gemini",
        event: "BeforeTool",
        terminal_tool: "run_shell_command",
        shell: ["/bin/bash", "-c"],
    },
    Case {
        dialect: "talkops",
        event: "PreToolUse",
        terminal_tool: "Bash",
        shell: ["/bin/sh", "-c"],
    },
];

/// A registry with one trusted guard for each of `matchers`.
fn registry_with(
    folder: &Path,
    case: &Case,
    matchers: &[String],
) -> Result<Arc<Registry>, BoxError> {
    let entry = |matcher| match case.dialect {
        "cursor" => json!({ "matcher": matcher, "command": LINE }),
        _ => json!({ "matcher": matcher, "hooks": [{ "command": LINE }] }),
    };
    let entries: Value = matchers.iter().map(entry).collect();
    let path = folder.join("hooks.json");
    std::fs::write(
        &path,
        json!({ "hooks": { case.event: entries } }).to_string(),
    )?;

    let dialect = Dialect::named(case.dialect).ok_or("no such dialect")?;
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

    // Forget the previous case's guards, or they would count as removed from the file.
    let mut trust_file = TrustFile::read(folder)?;
    trust_file.revoke_all();
    trust_file.save(folder)?;
    for handler in load()?.handlers() {
        trust_file.trust(&handler);
    }
    trust_file.save(folder)?;
    let registry = Registry::default().with_imports(Arc::new(load()?));
    Ok(Arc::new(registry))
}

/// Times the hooks of one call to the terminal tool.
async fn time_hooks(registry: &Arc<Registry>, must_block: bool) -> Result<Duration, BoxError> {
    let source = SessionSource::new(Platform::CONSOLE, ChatType::Dm, "local");
    let key = KeyRules::default().key(&source);
    let inbound = Inbound::new(source, "1", "hi");
    let scene = Scene {
        message: MessageEvent::new(InboxId::new(1), key, inbound, true, false),
        session_id: SessionId::new("bench"),
        agent: "model".to_owned(),
    };
    let mut call = ToolCall::default();
    call.name = "terminal".to_owned();
    call.args = json!({ "command": "ls" });
    let hook_context = HookContext::without_message(DEFAULT_PROFILE);

    let began = Instant::now();
    let conversation = Arc::new(Conversation::of_turn(&scene, true));
    let moment = Moment::before(Point::BeforeTool, &call);
    let effect = registry.consult(&hook_context, &conversation, moment).await;
    if effect.block.is_some() != must_block {
        return Err(format!("unexpected: {effect:?}").into());
    }
    Ok(began.elapsed())
}

/// Times the guard's command alone, without the gateway.
async fn time_command(folder: &Path, [shell, flag]: [&str; 2]) -> Result<Duration, BoxError> {
    let mut command = tokio::process::Command::new(shell);
    let began = Instant::now();
    command.args([flag, LINE]).current_dir(folder).env_clear();
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().ok_or("no stdin")?;
    stdin.write_all(b"{}\n").await?;
    drop(stdin);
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
    let mut other_tools = Vec::new();
    for number in 0..50 {
        other_tools.push(format!("Edit|Write{number}"));
        other_tools.push(format!("^mcp__s{number}__.*"));
    }
    for case in CASES {
        let unmatched = registry_with(folder, &case, &other_tools)?;
        let matched = registry_with(folder, &case, &[case.terminal_tool.to_owned()])?;
        let mut bare = Vec::new();
        let mut hooked = Vec::new();
        let mut missed = Vec::new();
        // The three take turns, so that other load on the machine affects them equally.
        for _ in 0..RUNS {
            bare.push(time_command(folder, case.shell).await?);
            hooked.push(time_hooks(&matched, true).await?);
            missed.push(time_hooks(&unmatched, false).await?);
        }
        let bare = median_micros(bare);
        let hooked = median_micros(hooked);
        let missed = median_micros(missed);
        let added = hooked - bare;
        let dialect = case.dialect;
        println!("{dialect:<10}{bare:>9.0} µs{hooked:>9.0} µs{added:>9.0} µs{missed:>19.1} µs");
    }
    Ok(())
}
