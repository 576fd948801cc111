//! MCP servers' tools.

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::support::wait_until;
use crate::world::{USER, World};

async fn with_server(config: &str) -> World {
    let world = World::new(&format!(
        "mcp.notes.command = 'python3 server.py'\n{config}"
    ))
    .await;
    world.write("server.py", include_str!("programs/mcp_server.py"));
    world.write(".env", "SOME_TOKEN=CANARY");
    world
}

#[tokio::test]
async fn its_tools_pass_the_same_hooks_and_approvals() {
    let world = with_server(
        "hooks.shell = [{ event = 'pre_tool_call', matcher = 'mcp__notes__d.*', command = './guard' }]",
    )
    .await;
    world.script("guard", "echo Blocked. >&2; exit 2");
    let _gateway = world.run();
    let result = world.call("mcp__notes__look_up", json!({ "q": 1 })).await;
    assert_eq!(result["result"], "look.up {'q': 1} None");
    let error = world.error_of("mcp__notes__die", json!({})).await;
    assert_eq!(error, "Blocked.");
    for (number, label) in [(1, "Deny"), (2, "Approve once")] {
        let work = world.begin_call("mcp__notes__store", json!({}));
        world
            .telegram
            .press(USER, &world.prompt(number).await, label);
        world.outcome_is(&work, "replied").await;
    }
    let log = world.read("mcp.log");
    let found: Vec<_> = log
        .lines()
        .filter_map(|line| line.strip_prefix("tools/call "))
        .collect();
    assert_eq!(found, ["look.up", "store"]);
}

#[tokio::test]
async fn a_stop_is_passed_on_and_a_dead_server_is_named_and_started_again() {
    let world = with_server("mcp.notes.ask = 'never'").await;
    let _gateway = world.run();
    let server_logs =
        async |line| wait_until(line, async || world.read("mcp.log").contains(line)).await;
    world.begin_call("mcp__notes__hang", json!({}));
    server_logs("tools/call hang").await;
    world.telegram.say(USER, "/stop");
    server_logs("notifications/cancelled").await;

    let error = world.error_of("mcp__notes__die", json!({})).await;
    assert!(error.contains("`notes` has died"));
    let error = world.error_of("mcp__notes__fail", json!({})).await;
    assert_eq!(error, "fail {} None");
    world
        .explains("has died. Its last output: out of luck")
        .await;
    assert_eq!(world.read("mcp.log").matches("tools/call die").count(), 1);
}

#[tokio::test]
async fn a_server_that_has_gone_silent_is_replaced() {
    let world = with_server("mcp.notes.ask = 'never'\nmcp.notes.timeout = '3s'").await;
    let _gateway = world.run();
    let error = world.error_of("mcp__notes__freeze", json!({})).await;
    assert!(error.contains("timed out after 3 s"));
    let result = world.call("mcp__notes__store", json!({})).await;
    assert_eq!(result["result"], "store {} None");
}

#[tokio::test]
async fn a_server_that_will_not_start_costs_no_answer() {
    let (world, _gateway) = World::running("mcp.broken.command = 'false'").await;
    let message = world.telegram.say(USER, "hi");
    let why = world.outcome_is(&message, "replied").await.to_string();
    assert!(why.contains("down") && why.contains("broken"), "{why}");
}

async fn serve(headers: HeaderMap, Json(message): Json<Value>) -> impl IntoResponse {
    let result = match message["method"].as_str().unwrap() {
        "initialize" => {
            json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": { "name": "web", "version": "1" },
            })
        }
        "tools/list" => {
            let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
            json!({ "tools": [tool("who"), tool("other")] })
        }
        "tools/call" => {
            json!({ "content": [{ "type": "text", "text": headers["x-team"].to_str().unwrap() }] })
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).into_response()
}

#[tokio::test]
async fn a_server_over_http_gets_its_headers_and_offers_the_listed_tools() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(serve))).into_future());
    let (world, _gateway) = World::running(&format!(
        "mcp.web = {{ url = '{url}', headers.X-Team = 'blue', tools = ['who'], ask = 'never' }}"
    ))
    .await;
    let result = world.call("mcp__web__who", json!({})).await;
    assert_eq!(result["result"], "blue");
    let error = world.error_of("mcp__web__other", json!({})).await;
    assert!(error.starts_with("There is no tool"));
}

#[tokio::test]
async fn a_result_that_would_fill_the_memory_is_refused_with_its_limit() {
    let world = with_server("mcp.notes.ask = 'never'").await;
    let _gateway = world.run();
    for (times, values, limit) in [
        (17 << 20, 0, "over 32 MiB"),
        (0, 500_000, "over 500000 values"),
    ] {
        let args = json!({ "text": "a,", "times": times, "values": values });
        let error = world.error_of("mcp__notes__flood", args).await;
        assert!(error.contains(limit), "{error}");
    }
    let result = world.call("mcp__notes__look_up", json!({})).await;
    assert_eq!(result["result"], "look.up {} None");
}

#[tokio::test]
async fn a_result_over_http_has_a_limit_too() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let flood = async |headers, Json(message): Json<Value>| {
        if message["method"] == "tools/call" {
            let content_type = message["params"]["arguments"]["type"].as_str().unwrap();
            let body = format!("data: {}\n\n", "x".repeat(4 << 20));
            return ([("content-type", content_type)], body).into_response();
        }
        serve(headers, Json(message)).await.into_response()
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(flood))).into_future());
    let config = format!("mcp.web = {{ url = '{url}', headers.X-Team = 'blue', ask = 'never' }}");
    let (world, _gateway) = World::running(&config).await;
    for content_type in ["application/json", "text/event-stream"] {
        let error = world
            .error_of("mcp__web__who", json!({ "type": content_type }))
            .await;
        assert!(error.contains("over 4 MiB"), "{error}");
    }
}

#[tokio::test]
async fn structured_content_reaches_the_model_and_a_new_tool_is_offered() {
    let world = with_server("mcp.notes.ask = 'never'").await;
    let _gateway = world.run();
    let result = world.call("mcp__notes__grow", json!({})).await;
    assert_eq!(
        result,
        json!({ "result": "1 more", "structuredContent": { "added": ["grown"] } })
    );
    assert!(
        world.model.requests()[1]["body"]["tools"]
            .to_string()
            .contains("mcp__notes__grown")
    );
    let returned = world.call("mcp__notes__grown", json!({})).await;
    assert_eq!(returned["result"], "grown {} None");
}

#[tokio::test]
async fn a_tool_whose_schema_is_refused_is_left_out_and_doctor_names_it() {
    let world = with_server("").await;
    let refusal = || {
        Script::Fail(
            400,
            "Invalid schema for function 'mcp__notes__store': no".into(),
        )
    };
    world.model.script("OK", refusal());
    let doctor = world.cli(&["doctor"]).await;
    assert_eq!(doctor.code, Some(1), "{}", doctor.out);
    assert!(
        doctor.out.contains("without mcp__notes__store."),
        "{}",
        doctor.out
    );

    let _gateway = world.run();
    world.model.script("one", refusal());
    let message = world.telegram.say(USER, "one");
    world.outcome_is(&message, "replied").await;
    world.explains("without mcp__notes__store").await;
    world.telegram.say(USER, "two");
    let tools = world.model.asked("two", 1).await["body"]["tools"].to_string();
    assert!(
        tools.contains("mcp__notes__fail") && !tools.contains("mcp__notes__store"),
        "{tools}"
    );
}
