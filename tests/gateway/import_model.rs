//! `lanegate import` keeps the model, and brings the agent's settings and MCP servers.

use serde_json::{Value, json};

use crate::import_access::{Imported, imported};

const KEYS: &str = "OPENAI_API_KEY=CANARY-openai\nANTHROPIC_API_KEY=CANARY-anthropic\n\
    GROQ_API_KEY=CANARY-groq\nMINE=CANARY-mine\n";

async fn with_keys(yaml: &str) -> Imported {
    imported(&[("config.yaml", yaml), (".env", KEYS)]).await
}

#[tokio::test]
async fn the_model_keeps_its_server_and_gets_only_its_own_key() {
    let local = "http://127.0.0.1:9/v1";
    for (yaml, provider, url, key) in [
        (
            "model: {default: m, provider: custom, base_url: LOCAL}",
            "openai",
            local,
            "",
        ),
        (
            "model: {default: m, provider: 'custom:my-box'}\n\
             custom_providers: [{name: My Box, base_url: LOCAL}]",
            "openai",
            local,
            "",
        ),
        (
            "model: {provider: box}\nproviders: {box: {api: LOCAL, key_env: MINE, default_model: m}}",
            "openai",
            local,
            "mine",
        ),
        (
            "model: {default: m, provider: box}\n\
             providers: {box: {url: 'http://127.0.0.1:9', api_key: '${MINE}', \
             transport: anthropic_messages}}",
            "anthropic",
            local,
            "mine",
        ),
        (
            "model: {default: m, base_url: 'https://api.groq.com/openai/v1'}",
            "openai",
            "https://api.groq.com/openai/v1",
            "groq",
        ),
        (
            "model: {default: anthropic/m, provider: anthropic, \
             base_url: 'https://openrouter.ai/api/v1'}",
            "anthropic",
            "https://api.anthropic.com/v1",
            "anthropic",
        ),
        (
            "model: {default: m, provider: anthropic, base_url: 'http://127.0.0.1:9/anthropic'}",
            "anthropic",
            "http://127.0.0.1:9/anthropic/v1",
            "anthropic",
        ),
    ] {
        let imported = with_keys(&yaml.replace("LOCAL", &format!("'{local}'"))).await;
        let agent = &imported.config["agent"];
        assert_eq!(&agent["provider"], provider, "{yaml}");
        assert_eq!(&agent["base_url"], url, "{yaml}");
        assert_eq!(agent["model"], "m", "{yaml}");
        let variables = imported.world.read(".env");
        let carried = variables
            .lines()
            .find_map(|line| line.strip_prefix("HERMES_MODEL_KEY=CANARY-"));
        assert_eq!(carried.unwrap_or_default(), key, "{yaml}");
    }
}

#[tokio::test]
async fn no_other_model_runs_in_place_of_one_that_cannot_be_carried() {
    for (yaml, words) in [
        (
            "model: {default: m, provider: bedrock}",
            "no provider bedrock",
        ),
        (
            "model: {default: m, provider: 'custom:gone'}",
            "no provider custom:gone",
        ),
        ("model: {default: m, provider: ollama}", "no base_url"),
        ("model: {default: m, provider: gemini}", "no GEMINI_API_KEY"),
        (
            "model: {default: m, provider: anthropic, base_url: 'http://127.0.0.1:9'}",
            "not clear",
        ),
        (
            "model: {default: m, provider: box}\n\
             providers: {box: {api: 'http://127.0.0.1:9', extra_headers: {a: b}}}",
            "headers",
        ),
        ("agent: {max_turns: 5}", "does not name it"),
    ] {
        with_keys(yaml).await.assert_unsettled(words).await;
    }
}

#[tokio::test]
async fn settings_that_have_a_counterpart_are_carried() {
    let yaml = "
model: {default: m, provider: openai, max_tokens: 900, api_mode: codex_responses}
timezone: Europe/Lisbon
agent: {clarify_timeout: 60, system_prompt: Be brief.}
terminal: {timeout: 30, cwd: /}
compression: {enabled: false}
gateway:
  session_reset: {mode: idle, idle_minutes: 5}
  group_sessions_per_user: false
  max_concurrent_sessions: 4
";
    let Imported { config, report, .. } = with_keys(yaml).await;
    for (pointer, value) in [
        ("/timezone", json!("Europe/Lisbon")),
        ("/agent/max_tokens", json!(900)),
        ("/agent/api", json!("responses")),
        ("/agent/clarify_timeout", json!("60s")),
        ("/agent/tool_timeout", json!("30s")),
        ("/agent/system_prompt", json!("Be brief.")),
        ("/agent/compress", json!(false)),
        ("/sessions/idle_expiry", json!("5m")),
        ("/sessions/group_sessions_per_user", json!(false)),
        ("/limits/concurrent_turns", json!(4)),
    ] {
        assert_eq!(config.pointer(pointer), Some(&value), "{pointer}");
    }
    assert!(config["agent"]["workspace"].is_null());
    assert!(report.contains("cannot be a workspace"));
}

#[tokio::test]
async fn mcp_servers_come_with_their_secrets_in_the_env_file_and_stay_with_their_profile() {
    let yaml = "
model: {default: m, provider: openai}
mcp_servers:
  files:
    command: sh
    args: ['a, b', --token, CANARY-argument]
    env: {MODE: fast, GH_TOKEN: CANARY-gh}
    tools: {include: [read]}
  remote: {url: 'http://127.0.0.1:9/mcp', headers: {Authorization: 'Bearer ${MINE}'}, timeout: 20}
  partial: {command: sh, tools: {exclude: [delete]}}
  old: {url: 'http://127.0.0.1:9/sse', transport: sse}
  unused: {command: sh, enabled: false}
  banned: {command: sh}
agent: {disabled_toolsets: [mcp-banned]}
";
    let files = [
        ("config.yaml", yaml),
        (".env", KEYS),
        (
            "profiles/work/config.yaml",
            "mcp_servers: {files: {command: cat}}",
        ),
    ];
    let Imported {
        world,
        config,
        report,
    } = imported(&files).await;
    let expected = json!({
        "files": {
            "command": ["sh", "a, b", "--token", "${MCP_FILES_ARGUMENT_3}"],
            "env": { "MODE": "fast", "GH_TOKEN": "${MCP_FILES_GH_TOKEN}" },
            "tools": ["read"],
        },
        "remote": {
            "url": "http://127.0.0.1:9/mcp",
            "headers": { "Authorization": "${MCP_REMOTE_AUTHORIZATION}" },
            "timeout": "20s",
        },
        "work-files": { "command": ["cat"] },
    });
    assert_eq!(config["mcp"], expected);
    assert!(
        world
            .read(".env")
            .contains("MCP_REMOTE_AUTHORIZATION='Bearer CANARY-mine'")
    );
    let servers: [&Value; 2] = [
        &config["agent"]["mcp"],
        &config["profiles"]["work"]["agent"]["mcp"],
    ];
    assert_eq!(
        servers,
        [&json!(["files", "remote"]), &json!(["work-files"])]
    );
    assert!(report.contains("server partial is not carried"));
    assert!(report.contains("server old is not carried"));
}

#[tokio::test]
async fn a_reset_is_carried_however_it_is_typed_or_else_is_reported() {
    let typed =
        with_keys("model: {default: m}\nsession_reset: {mode: Both, idle_minutes: 90.0}").await;
    assert_eq!(
        typed.config["sessions"],
        json!({ "idle_expiry": "90m", "daily_reset": "04:00" })
    );

    let unclear =
        with_keys("model: {default: m}\nsession_reset: {mode: idle, idle_minutes: n/a}").await;
    assert_eq!(unclear.config["sessions"]["idle_expiry"], Value::Null);
    assert!(
        unclear.report.contains("idle_minutes"),
        "{}",
        unclear.report
    );
}

#[tokio::test]
async fn a_soul_that_cannot_be_read_is_reported() {
    let soul = "x".repeat(5 << 20);
    let files = [
        ("config.yaml", "model: {default: m}"),
        (".env", KEYS),
        ("SOUL.md", &soul),
    ];
    let Imported { config, report, .. } = imported(&files).await;
    assert_eq!(config["agent"]["system_prompt"], Value::Null);
    assert!(
        report.contains("SOUL.md") && report.contains("4 MiB"),
        "{report}"
    );
}
