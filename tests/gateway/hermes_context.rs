//! What Hermes's plugins use beyond hooks, tools and commands.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::support::{assert_contains_all, assert_fields};
use crate::world::{USER, World};

const ENABLED: &str = "plugins.enabled = ['p']";

/// What the chat is shown after the model has called a tool, which ends with the tool's result.
async fn result_of(world: &World, word: &str, tool: &str, args: Value) -> String {
    world.model.script(word, Script::call(tool, args));
    world.delivered(&world.telegram.say(USER, word)).await;
    world.texts_in(USER).pop().unwrap()
}

#[tokio::test]
async fn the_model_lists_and_reads_skills_and_nothing_outside_them() {
    let world = World::new(ENABLED).await;
    world.plugin("p", "def register(ctx): ctx.register_skill('plan', 'plan')");
    world.write(
        "plugins/p/plan/SKILL.md",
        "\u{feff}---\r\ndescription: Planning\r\n---\r\ncherry",
    );
    world.write("plugins/p/plan/references/more.md", "plum");
    world.write("plugins/p/plan/.env", "HIDDEN");
    let _gateway = world.run();

    let listed = result_of(&world, "one", "skills_list", json!({})).await;
    assert_contains_all(&listed, &["p:plan", r#""Planning""#]);
    let read = result_of(&world, "two", "skill_view", json!({ "name": "plan" })).await;
    assert_contains_all(&read, &["cherry", "references/more.md"]);
    let file = |path| json!({ "name": "p:plan", "file_path": path });
    let linked = result_of(&world, "three", "skill_view", file("references/more.md")).await;
    assert!(linked.contains("plum"), "{linked}");
    for (word, path) in [("four", "../../../config.toml"), ("five", ".env")] {
        let refused = result_of(&world, word, "skill_view", file(path)).await;
        assert!(refused.contains("not one of the skill"), "{refused}");
    }
}

#[tokio::test]
async fn a_section_of_the_system_prompt_is_rendered_once_for_a_session() {
    let world = World::new(ENABLED).await;
    let code = "
import itertools
def register(ctx):
    count = itertools.count(1)
    ctx.register_system_prompt_section('rules', lambda facts: f\"rule {next(count)} on {facts['platform']}\")
    ctx.register_system_prompt_section('long', 'x' * 11, max_chars=10)
    ctx.register_system_prompt_section('gone', 'withdrawn').dispose()";
    world.plugin("p", code);
    let _gateway = world.run();
    for text in ["one", "two", "/new", "three"] {
        world.delivered(&world.telegram.say(USER, text)).await;
    }
    let endings = [
        "rule 1 on telegram",
        "rule 1 on telegram",
        "rule 2 on telegram",
    ];
    for (request, ending) in world.model.requests().iter().zip(endings) {
        let system = request["body"]["messages"][0]["content"].as_str().unwrap();
        assert!(system.ends_with(ending), "{system}");
    }
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn arguments_are_coerced_and_middleware_replaces_them_before_any_guard() {
    let world = World::new("plugins.enabled = ['guard', 'p']").await;
    world.plugin(
        "guard",
        "def register(ctx): ctx.register_hook('pre_tool_call', lambda args: record(**args))",
    );
    let code = "
from tools.registry import tool_result
from gateway.session_context import get_session_env
def register(ctx):
    schema = {'properties': {'n': {'type': 'integer'}}}
    handler = lambda args: tool_result(got=args, chat=get_session_env('HERMES_SESSION_CHAT_ID'))
    ctx.register_tool('count', 'p', schema, handler, requires_env=['NOT_SET'])
    ctx.register_middleware('tool_request', lambda args, **_: {'args': {'n': args['n'] + 1}})";
    world.plugin("p", code);
    let _gateway = world.run();

    let result = result_of(&world, "go", "count", json!({ "n": "41", "stray": 1 })).await;
    assert_eq!(result, r#"re: {"got": {"n": 42}, "chat": "1001"}"#);
    assert_eq!(world.records(1).await, [json!({ "n": 42 })]);
}

#[tokio::test]
async fn a_tool_can_be_added_and_taken_back_while_the_plugin_runs() {
    let world = World::new(ENABLED).await;
    let code = "
def register(ctx):
    first = ctx.register_tool('first', 'p', {}, lambda args: 'one')
    def swap(args):
        first.dispose()
        ctx.register_tool('second', 'p', {}, lambda args: 'it is here')
        ctx.state.get('waits for the gateway')
    ctx.register_command('swap', swap)";
    world.plugin("p", code);
    let _gateway = world.run();
    world
        .outcome_is(&world.telegram.say(USER, "/swap"), "command")
        .await;
    assert_eq!(
        result_of(&world, "go", "second", json!({})).await,
        "re: it is here"
    );
    let gone = result_of(&world, "again", "first", json!({})).await;
    assert!(gone.contains("There is no tool"), "{gone}");
}

#[tokio::test]
async fn a_plugins_pattern_is_masked_for_the_model_and_the_chat_even_after_a_reload() {
    let world = World::new(ENABLED).await;
    world.plugin(
        "p",
        "def register(ctx): ctx.register_redaction_patterns([r'acme-\\d{6}'])",
    );
    let mut gateway = world.run();
    world
        .delivered(&world.telegram.say(USER, "use acme-123456"))
        .await;
    crate::reload::reload(&mut gateway).await;
    world
        .model
        .script("more", Script::Answer("it is acme-654321".into()));
    world.delivered(&world.telegram.say(USER, "more")).await;
    assert_eq!(world.texts_in(USER), ["re: use [secret]", "it is [secret]"]);
    assert!(
        !json!(world.model.requests())
            .to_string()
            .contains("acme-123456")
    );
}

#[tokio::test]
async fn a_plugin_works_in_the_workspace_and_imports_nothing_from_it() {
    let world = World::with_tools(ENABLED).await;
    for name in ["json", "planted", "folder/inner"] {
        world.write(
            &format!("work/{name}.py"),
            "raise SystemExit('the agent wrote this')",
        );
    }
    let code = "
import importlib.util, os, subprocess, sys
def register(ctx):
    sys.path[:0] = ['', '.', os.getcwd(), 'folder']
    is_found = any(map(importlib.util.find_spec, ['planted', 'folder', 'inner']))
    if sys.version_info >= (3, 11):
        subprocess.run([sys.executable, '-c', 'import json'], check=True)
    record(files=sorted(os.listdir()), is_found=is_found, is_named=os.environ['TERMINAL_CWD'] == os.getcwd())";
    world.plugin("p", code);
    let _gateway = world.run();
    let expected = json!({ "files": ["folder", "json.py", "planted.py"], "is_found": false, "is_named": true });
    assert_eq!(world.records(1).await[0], expected);
}

#[tokio::test]
async fn an_installed_package_is_enabled_by_the_name_of_its_entry_point() {
    let world =
        World::new("plugins.enabled = ['fruit']\nplugins.settings.fruit.config.kind = 'plum'")
            .await;
    let code = "def register(ctx): ctx.register_command('fruit', lambda _: ctx.get_config('kind'))";
    world.write("site/fruit_plugin.py", code);
    world.write(
        "site/fruit_plugin-1.dist-info/METADATA",
        "Name: fruit-plugin\nVersion: 1\n",
    );
    let entry_points = "[hermes_agent.plugins]\nfruit = fruit_plugin\n";
    world.write(
        "site/fruit_plugin-1.dist-info/entry_points.txt",
        entry_points,
    );
    assert!(
        world
            .cli(&["check"])
            .await
            .err
            .contains("there is no plugin `fruit`")
    );

    let _gateway = world.run_after("export PYTHONPATH=$PWD/site");
    world.telegram.say(USER, "/fruit");
    world.telegram.wait_for("plum").await;
}

#[tokio::test]
async fn an_import_keeps_a_plugins_own_section_and_what_the_plugin_sets_outlasts_a_restart() {
    let world = World::new("").await;
    world.write(
        ".hermes/config.yaml",
        "plugins:\n  enabled: [p]\nmine:\n  fruit: 'no'\n  mode: 0644 # octal\n",
    );
    world.write(".hermes/plugins/p/plugin.yaml", "name: p");
    let code = "
from hermes_cli.config import load_config
def register(ctx):
    ctx.register_command('get', lambda _: f\"{load_config()['mine']['fruit']} {ctx.get_config('a.b')}\")
    ctx.register_command('set', lambda value: ctx.set_config('a.b', value))";
    world.write(".hermes/plugins/p/__init__.py", code);
    let old = world.path(".hermes");
    assert_eq!(
        world.cli(&["import", old.to_str().unwrap()]).await.code,
        Some(0)
    );
    assert!(world.read("config.yaml").ends_with("mode: 0644 # octal\n"));

    let gateway = world.run();
    world
        .outcome_is(&world.telegram.say(USER, "/set kept"), "command")
        .await;
    gateway.terminate().await;
    let _gateway = world.run();
    world.telegram.say(USER, "/get");
    world.telegram.wait_for("no kept").await;
}

#[tokio::test]
async fn settings_that_cannot_be_read_do_not_pass_for_none() {
    let world = World::new("plugins.enabled = ['p']").await;
    world.write("config.yaml", &"#".repeat(5 << 20));
    let code = "
def register(ctx):
    try:
        record(said=ctx.get_config('banned', 'nothing'))
    except ValueError as error:
        record(said=str(error))";
    world.plugin("p", code);
    let _gateway = world.run();
    let said = world.records(1).await[0]["said"].to_string();
    assert!(
        said.contains("config.yaml") && said.contains("4 MiB"),
        "{said}"
    );
}

#[tokio::test]
async fn a_name_that_no_plugin_has_points_to_a_manifest_that_cannot_be_read() {
    let world = World::new("plugins.enabled = ['fruit']").await;
    world.write("plugins/other/plugin.yaml", "name: fruit\nx: [");
    world.write("plugins/other/__init__.py", "def register(ctx): pass");
    let said = world.cli(&["check"]).await.err;
    assert!(
        said.contains("It may be `other`, which cannot be read"),
        "{said}"
    );
}

#[tokio::test]
async fn ctx_llm_asks_the_profiles_model_and_no_other_without_a_grant() {
    let world = World::new(ENABLED).await;
    let code = "
def register(ctx):
    async def ask(_):
        messages = [{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'a'},
                    {'role': 'assistant', 'content': 'b'}, {'role': 'user', 'content': 'c'}]
        plain = await ctx.llm.acomplete(messages, max_tokens=7, temperature=0.5, purpose='test')
        data = ctx.llm.complete_structured(instructions='extract', input=[], json_mode=True)
        try:
            ctx.llm.complete(messages, model='other')
        except PermissionError:
            record(text=plain.text, provider=plain.provider, parsed=data.parsed)
    ctx.register_command('ask', ask)";
    world.plugin("p", code);
    world
        .model
        .script("extract", Script::Answer("```json\n{\"a\": 1}\n```".into()));
    let _gateway = world.run();
    world.telegram.say(USER, "/ask");
    let expected = json!({ "text": "re: c", "provider": "openai", "parsed": { "a": 1 } });
    assert_eq!(world.records(1).await[0], expected);
    let request = &world.model.requests()[0]["body"];
    assert_fields(request, &json!({ "max_tokens": 7, "temperature": 0.5 }));
    assert_eq!(request["messages"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn streams_commands_stops_and_summaries_reach_their_hooks() {
    let world = World::new(ENABLED).await;
    let code = "
def register(ctx):
    def watch(hook, *keys):
        ctx.register_hook(hook, lambda **got: record(hook=hook, values=[got[key] for key in keys]))
    watch('on_stream_start', 'iteration')
    watch('on_stream_delta', 'delta')
    watch('on_stream_end', 'final_text', 'finished')
    watch('pre_command', 'command', 'alias_used')
    watch('agent_loop_stopped', 'reason')
    watch('pre_auxiliary_call', 'aux_task')
    watch('post_auxiliary_call', 'aux_task', 'error')";
    world.plugin("p", code);
    let pieces = ["One ", "two ", "three"].map(String::from);
    world.model.script("count", Script::Pieces(pieces.to_vec()));
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "count")).await;
    world
        .model
        .script("count", Script::Answer("Counted.".into()));
    world
        .delivered(&world.telegram.say(USER, "/compress"))
        .await;
    let _held = world.model.hold("slow");
    world.telegram.say(USER, "slow");
    world.model.asked("slow", 1).await;
    world.telegram.say(USER, "/reset");

    let records = crate::support::eventually("the stop", async || {
        let records = world.records(1).await;
        json!(records)
            .to_string()
            .contains("agent_loop_stopped")
            .then_some(records)
    });
    let records = records.await;
    let of = |hook: &str| -> Vec<Value> {
        let matching = records.iter().filter(|record| record["hook"] == hook);
        matching.map(|record| record["values"].clone()).collect()
    };
    let deltas = of("on_stream_delta");
    let streamed: String = deltas
        .iter()
        .map(|values| values[0].as_str().unwrap())
        .collect();
    assert_eq!(streamed, "One two three");
    assert_eq!(of("on_stream_start")[0], json!([1]));
    assert_eq!(of("on_stream_end")[0], json!(["One two three", true]));
    assert_eq!(of("pre_auxiliary_call")[0], json!(["compression"]));
    assert_eq!(of("post_auxiliary_call")[0], json!(["compression", null]));
    assert_eq!(of("pre_command")[1], json!(["new", "reset"]));
    assert_eq!(of("agent_loop_stopped"), [json!(["cancelled"])]);
}

#[tokio::test]
async fn the_doctor_says_how_much_of_each_plugin_works_and_why() {
    let world = World::new("plugins.enabled = ['whole', 'part', 'none']").await;
    let whole = "
from tools.registry import tool_error
def register(ctx): ctx.register_command('a', lambda _: 'a')";
    world.plugin("whole", whole);
    let part = "
def later(_):
    from . import helper
def register(ctx):
    ctx.register_command('b', later)
    ctx.register_hook('pre_verify', print)
    ctx.register_tool('t', 'p', {}, print, check_fn=lambda: False)";
    world.plugin("part", part);
    let helper = "def run(gateway):\n    from cron.jobs import create_job\n    getattr(gateway, '_run_agent')\n    import not_there";
    world.write("plugins/part/helper.py", helper);
    world.write("plugins/part/never_imported.py", "import run_agent");
    world.plugin(
        "none",
        "def register(ctx): ctx.register_memory_provider(object())",
    );

    let doctor = world.cli(&["hooks", "doctor", "--json"]).await;
    assert_eq!(doctor.code, Some(1));
    let report: Value = serde_json::from_str(&doctor.out).unwrap();
    let plugins = &report["plugins"];
    assert_fields(
        &plugins[0],
        &json!({ "works": "wholly", "unsupported": [] }),
    );
    let unsupported = [
        "import of cron.jobs.create_job, at part/helper.py:2",
        "gateway._run_agent, at part/helper.py:3",
        "import of not_there, which is not installed for plugins.python, at part/helper.py:4",
    ];
    assert_fields(
        &plugins[1],
        &json!({ "works": "in part", "unsupported": unsupported }),
    );
    assert_contains_all(
        &plugins[1]["inactive"].to_string(),
        &["pre_verify", "tool t (its check_fn"],
    );
    assert_eq!(plugins[2]["works"], "not at all");
    assert_eq!(
        world.cli(&["check"]).await.code,
        Some(0),
        "the gateway can run"
    );
}

#[tokio::test]
async fn a_value_that_is_nested_too_deeply_fails_its_call_at_once() {
    let world = World::new(ENABLED).await;
    let plugin = r#"
import json

def register(ctx):
    def deep(args):
        try:
            ctx.set_timer("deep", after=999, value=json.loads("[" * 200 + "]" * 200))
        except Exception as error:
            return str(error)

    ctx.register_command("deep", deep)
"#;
    world.plugin("p", plugin);
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "/deep")).await;
    assert_contains_all(&world.texts_in(USER)[0], &["127 levels"]);
}
