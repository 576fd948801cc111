//! The hooks inside a turn, and plugins' tools, in Python and in Rust.

use lanegate::{Gateway, ToolVerdict, plugin_fn};
use lanegate_testkit::{FakeModel, Harness, Script};
use serde_json::json;

use crate::support::{Seen, assert_fields};
use crate::workspace::UNASKED;
use crate::world::{API_KEY, World};

const OBSERVER: &str = r#"
HOOKS = """pre_llm_call post_llm_call pre_api_request post_api_request api_request_error
    pre_tool_call post_tool_call transform_terminal_output transform_tool_result
    transform_llm_output subagent_start subagent_stop""".split()
def register(ctx):
    for hook in HOOKS:
        ctx.register_hook(hook, lambda hook=hook, **seen: record(hook=hook, **seen))
"#;

#[tokio::test]
async fn every_hook_fires_with_hermess_keys() {
    let world = World::with_tools(&format!("{UNASKED}\nplugins.enabled = ['watch']")).await;
    world.plugin("watch", OBSERVER);
    world.gateway_hook(
        "hooks/steps",
        "['agent:step']",
        "def handle(kind, context): record(hook=kind, **context)",
    );
    let _gateway = world.run();
    world
        .model
        .script("go on", Script::Fail(429, format!("slow down, {API_KEY}")));
    world.script_command("chore", "echo hi");
    world
        .call("delegate_task", json!({ "goal": "chore" }))
        .await;

    let records = world.records(24).await;
    let all = |hook: &str| {
        records
            .iter()
            .filter(|record| record["hook"] == hook)
            .collect::<Vec<_>>()
    };
    for (hook, count, fields) in [
        (
            "pre_llm_call",
            1,
            json!({
                "user_message": "go on",
                "is_first_turn": true,
                "model": "test-model",
                "platform": "telegram",
            }),
        ),
        (
            "pre_api_request",
            5,
            json!({ "provider": "openai", "api_call_count": 1, "tool_count": 6 }),
        ),
        (
            "api_request_error",
            1,
            json!({
                "status_code": 429,
                "retryable": true,
                "retry_count": 0,
                "reason": "rate_limit",
            }),
        ),
        (
            "post_api_request",
            4,
            json!({ "finish_reason": "tool_calls", "assistant_tool_call_count": 1 }),
        ),
        (
            "pre_tool_call",
            2,
            json!({
                "tool_name": "delegate_task",
                "args": { "goal": "chore" },
                "tool_call_id": "call_0",
            }),
        ),
        ("subagent_start", 1, json!({ "child_goal": "chore" })),
        (
            "transform_terminal_output",
            1,
            json!({ "command": "echo hi", "output": "hi\n", "returncode": 0 }),
        ),
        (
            "post_tool_call",
            2,
            json!({ "tool_name": "terminal", "status": "ok" }),
        ),
        (
            "transform_tool_result",
            2,
            json!({ "tool_name": "terminal" }),
        ),
        (
            "agent:step",
            2,
            json!({ "iteration": 1, "tool_names": ["terminal"] }),
        ),
        (
            "subagent_stop",
            1,
            json!({
                "child_status": "completed",
                "tool_call_history": [{ "tool_name": "terminal" }],
            }),
        ),
        ("transform_llm_output", 1, json!({})),
        ("post_llm_call", 1, json!({ "user_message": "go on" })),
    ] {
        assert_eq!(all(hook).len(), count, "{hook}");
        assert_fields(all(hook)[0], &fields);
    }
    assert_eq!(all("post_api_request")[0]["usage"]["input_tokens"], 20);
    assert_eq!(
        all("post_tool_call")[0]["session_id"],
        all("subagent_start")[0]["child_session_id"]
    );
    assert_eq!(
        all("pre_tool_call")[0]["api_request_id"],
        all("post_api_request")[0]["api_request_id"]
    );
    assert!(!json!(records).to_string().contains("CANARY"));
}

#[tokio::test]
async fn python_hooks_add_context_change_calls_and_replace_texts() {
    let world = World::with_tools(&format!("{UNASKED}\nplugins.enabled = ['guard']")).await;
    world.plugin(
        "guard",
        r#"
def guard(args):
    return {"no": {"action": "block", "message": "Not that."},
        "ask": {"action": "approve", "message": "Sure?"},
        "old": {"action": "modify", "args": {"command": "echo new"}}}[args["command"]]
def register(ctx):
    ctx.register_hook("pre_llm_call", lambda: {"context": "It rains."})
    ctx.register_hook("pre_tool_call", guard)
    ctx.register_hook("transform_terminal_output", lambda output: output.strip().upper())
    ctx.register_hook("transform_tool_result",
        lambda result, status: json.loads(result)["output"] + "!" if status == "ok" else None)
    ctx.register_hook("transform_llm_output", lambda response_text: "~" + response_text)
"#,
    );
    let _gateway = world.run();
    assert_eq!(world.result_of(&world.begin_command("old")).await, "NEW!");
    world.telegram.wait_for("~re: NEW!").await;
    let error = world.error_of("terminal", json!({ "command": "no" })).await;
    assert_eq!(error, "Not that.");
    assert_eq!(
        world.conversation()[..5],
        ["go on", "", "NEW!", "~re: NEW!", "go on\n\nIt rains."]
    );
    assert!(
        world
            .model
            .requests()
            .iter()
            .all(|request| request["body"]["stream"] != true)
    );
    world.begin_command("ask");
    assert!(world.prompt(1).await.text().contains("Sure?"));
}

#[tokio::test]
async fn a_hook_that_hangs_is_named_and_meets_its_policy() {
    for (fail_closed, outcome) in [(false, "replied"), (true, "refused")] {
        let settings = format!(
            "plugins.settings.stuck = {{ timeout = '1500ms', fail_closed = {fail_closed} }}"
        );
        let world = World::with_tools(&format!(
            "{UNASKED}\nplugins.enabled = ['stuck']\n{settings}"
        ))
        .await;
        let hang = r#"
def register(ctx):
    for hook in ("pre_tool_call", "transform_llm_output"):
        ctx.register_hook(hook, lambda: time.sleep(600))
"#;
        world.plugin("stuck", hang);
        let mut gateway = world.run();
        let message = world.begin_command("touch ran");
        world.outcome_is(&message, outcome).await;
        gateway.logs("pre_tool_call").await;
        assert!(gateway.log().contains("stuck"));
        assert_eq!(world.path("work/ran").exists(), !fail_closed);
    }
}

#[tokio::test]
async fn a_python_plugins_tools_are_offered_and_one_that_would_shadow_another_is_named() {
    let world = World::new("plugins.enabled = ['maths']").await;
    world.plugin(
        "maths",
        r#"
SCHEMA = {"description": "Halves",
    "parameters": {"type": "object", "properties": {"n": {"type": "number"}}, "required": ["n"]}}
async def invert(args, **more): return json.dumps({"value": 1 / args["n"]})
def register(ctx):
    ctx.register_tool(name="invert", toolset="maths", schema=SCHEMA, handler=invert, is_async=True)
    ctx.register_tool("absent", "maths", SCHEMA, invert, check_fn=lambda: False)
    ctx.register_tool("clarify", "maths", SCHEMA, invert)
"#,
    );
    let listing = world.json(&["hooks", "list"]).await;
    assert!(
        listing
            .to_string()
            .contains("`clarify` belongs to the gateway")
    );
    let _gateway = world.run();
    let result = world.call("invert", json!({ "n": 4 })).await;
    assert_eq!(result, json!({ "value": 0.25 }));
    let error = world.error_of("invert", json!({ "n": 0 })).await;
    assert!(
        error.contains("division by zero") && !error.contains("Traceback"),
        "{error}"
    );
    let offered = world.model.requests()[0]["body"]["tools"].clone();
    let found: Vec<_> = offered
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| &tool["function"]["name"])
        .collect();
    assert_eq!(found, ["clarify", "invert"]);
}

#[tokio::test]
async fn a_rust_plugin_has_a_tool_and_typed_hooks() {
    let model = FakeModel::start().await;
    let seen = Seen::default();
    let for_hooks = seen.clone();
    let plugin = plugin_fn("probe", move |hooks| {
        macro_rules! observe {
            ($($hook:ident: $event:ident => $words:expr),*) => {$(
                let seen = for_hooks.clone();
                hooks.$hook(move |$event, _| {
                    seen.add(format!("{} {}", stringify!($hook), $words));
                    async { Ok(()) }
                });
            )*};
        }
        observe! {
            pre_api_request: request => request.number,
            post_api_request: request => request.reply.as_ref().unwrap().finish_reason,
            api_request_error: request => request.failure.as_ref().unwrap().reason,
            post_tool_call: call => call.status,
            pre_approval_request: input => input.prompt,
            post_approval_response: input => input.outcome.as_ref().unwrap(),
            on_human_input_request: input => input.kind,
            on_human_input_resolved: input => input.outcome.as_ref().unwrap(),
            on_agent_step: step => step.iteration,
            post_llm_call: call => call.response.as_ref().unwrap()
        }
        let mut greet = hooks.tool(
            "greet",
            "Greets",
            json!({ "type": "object" }),
            async |call, _| Ok(format!("hi {}", call.arg("name").ok_or("no name")?)),
        );
        greet.needs_approval();
        hooks.pre_tool_call(async |_, _| Ok(ToolVerdict::modify(json!({ "name": "all" }))));
        hooks.transform_tool_result(async |ended, _| Ok(Some(ended.result.to_uppercase())));
        hooks.transform_llm_output(async |call, _| {
            Ok(call.response.as_ref().map(|text| format!("{text}!")))
        });
        Ok(())
    });
    let config = format!(
        "[agent]\nmodel = 'm'\nbase_url = '{}'\n[adapters.test]\nallow_users = ['user']",
        model.url()
    );
    let harness = Harness::with_config(Gateway::new().plugin(plugin), &config).await;
    model.script("go", Script::Fail(500, "oops".into()));
    model.script("go", Script::call("greet", json!({})));
    harness.post(Harness::dm("user"), "go").await;
    harness.wait_for("May I use greet?").await;
    harness.post(Harness::dm("user"), "/approve").await;
    seen.until("post_llm_call re: HI ALL!").await;
    let expected = [
        "pre_api_request 1",
        "api_request_error server_error",
        "pre_api_request 1",
        "post_api_request tool_calls",
        "pre_approval_request name: all",
        "on_human_input_request approval",
        "post_approval_response once",
        "on_human_input_resolved once",
        "post_tool_call ok",
        "on_agent_step 1",
        "pre_api_request 2",
        "post_api_request stop",
        "post_llm_call re: HI ALL!",
    ];
    assert_eq!(seen.all(""), expected);
}
