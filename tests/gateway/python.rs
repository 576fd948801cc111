//! Hermes-format plugins in the real host: what they are given, and what their answers do.

use serde_json::{Value, json};

use crate::support::{assert_fields, said};
use crate::world::{OTHER, STRANGER, USER, World};

#[tokio::test]
async fn dispatch_gets_hermes_objects_and_any_kind_of_callback_works() {
    let world = World::new("plugins.enabled = ['gate']\ntelegram.user_commands = ['status']").await;
    world.plugin(
        "gate",
        r#"
import dataclasses, functools
from gateway.config import Platform
from gateway.session import SessionSource, build_session_key

def look(event, gateway, session_store):
    source = event.source
    record(
        command=event.get_command(), args=event.get_command_args(), type=event.message_type.value,
        telegram=source.platform is Platform.TELEGRAM, source=source.to_dict(),
        same=SessionSource.from_dict(source.to_dict()) == source,
        copy=dataclasses.replace(event, text="x").text,
        keys=[gateway._session_key_for_source(source), build_session_key(source)],
        allowed=gateway._is_user_authorized(source),
        probe=getattr(gateway, "_running_agents", "absent"),
        slash=[gateway._check_slash_access(source, name) is None for name in ("status", "new")],
        session=session_store.lookup_by_session_key("nothing"),
    )

async def decide(prefix, **kwargs):
    return {"action": "rewrite", "text": prefix + kwargs["telemetry_schema_version"]}

def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", look)
    ctx.register_hook("pre_gateway_dispatch", functools.partial(decide, "via "))
"#,
    );
    let _gateway = world.run();
    let message = world
        .telegram
        .say_in_forum(USER, -100, Some(42), "/Find@test_bot two words");
    world.telegram.wait_for("via hermes.observer.v1").await;
    let source = json!({
        "platform": "telegram",
        "chat_id": "-100",
        "chat_name": "Team",
        "chat_type": "group",
        "user_id": "1001",
        "user_name": "User1001",
        "thread_id": "42",
        "chat_topic": null,
        "message_id": message["message_id"].to_string(),
    });
    let key = "agent:main:telegram:group:-100:42";
    let expected = json!({
        "command": "find",
        "args": "two words",
        "type": "command",
        "telegram": true,
        "source": source,
        "same": true,
        "copy": "x",
        "keys": [key, key],
        "allowed": true,
        "probe": "absent",
        "slash": [true, false],
        "session": null,
    });
    assert_eq!(world.records(1).await[0], expected);
    world.telegram.say(STRANGER, "hi");
    assert_eq!(world.records(2).await[1]["allowed"], false);
}

#[tokio::test]
async fn a_sync_hook_can_send_and_append_as_it_does_on_hermess_loop() {
    let world = World::new("plugins.enabled = ['desk']").await;
    world.plugin(
        "desk",
        r#"
import asyncio, sqlite3, types
kept = sqlite3.connect(":memory:")

def gate(event, gateway, session_store, **_):
    if event.text != "aside":
        return None
    kept.execute("SELECT 1")
    entry = session_store.get_or_create_session(
        types.SimpleNamespace(platform=event.source.platform, chat_id=1001))
    session_store.append_to_transcript(entry.session_id,
        {"role": "user", "content": "noted aside", "timestamp": "now"})
    session_store.update_session(entry.session_key)
    by_key = session_store._entries.get(entry.session_key)
    assert by_key.session_id == session_store.lookup_by_session_id(entry.session_id).session_id
    send = gateway.adapters[event.source.platform].send
    asyncio.run(send(-100, "by run", metadata={"thread_id": 7}))
    asyncio.get_running_loop().create_task(send(event.source.chat_id, "by task"))
    return {"action": "skip"}

def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", gate)
"#,
    );
    let _gateway = world.run();
    let message = world.telegram.say(USER, "aside");
    world.outcome_is(&message, "skipped").await;
    let posted = world.telegram.wait_for("by run").await;
    assert_eq!(posted.thread_id(), Some("7"));
    let posted = world.telegram.wait_for("by task").await;
    assert_eq!(posted.chat_id(), USER.to_string());
    world.telegram.say(USER, "now");
    assert_eq!(
        said(&world.model.asked("now", 1).await["body"]["messages"][1]),
        "noted aside\n\nnow"
    );
}

#[tokio::test]
async fn commands_config_state_injection_and_the_send_hook_work_as_in_rust() {
    let world =
        World::new("plugins.enabled = ['kit']\nplugins.settings.kit.config.mail.to = '${WHO}'")
            .await;
    world.write(".env", "WHO=the team");
    world.plugin(
        "kit",
        r#"
from hermes_cli.config import load_config
from hermes_constants import get_hermes_home

def register(ctx):
    def count(raw):
        return f"{raw} {ctx.state.increment('n')} {ctx.state.increment('n')}"

    async def nudge(raw, session_key, source):
        await ctx.aio.state.set("from", source["user_id"], expires_in=60)
        return str([ctx.inject_message("no key"),
                    ctx.inject_message(raw, session_key=session_key), ctx.state.get("from")])

    def mark(text, kind, route):
        if "loud" in text:
            ctx.send(route, "own loud send", markdown=False)
            return {"action": "rewrite", "text": f"{kind}: {text.upper()}"}

    ctx.register_command("count-up", count, description="Counts")
    ctx.register_command("nudge", nudge)
    ctx.register_hook("pre_gateway_send", mark)
    record(to=ctx.get_config("mail.to"), missing=ctx.get_config("mail.cc", 5),
           env=os.environ["WHO"], profile=ctx.profile_name,
           old=load_config()["plugins"]["kit"], home=str(get_hermes_home()))
"#,
    );
    let _gateway = world.run();
    let home = world.home.path().to_str().unwrap();
    let expected = json!({
        "to": "the team",
        "missing": 5,
        "env": "the team",
        "profile": "default",
        "old": {"mail": {"to": "the team"}},
        "home": home,
    });
    assert_eq!(world.records(1).await[0], expected);
    let calls = world.telegram.called("setMyCommands", 1).await;
    assert!(calls[0].to_string().contains("count_up"));

    world
        .telegram
        .say_in_forum(OTHER, -100, None, "!count_up n:");
    world.telegram.wait_for("n: 1 1").await;
    world.telegram.say(USER, "hi");
    world.telegram.wait_for("re: hi").await;
    world.telegram.say(USER, "/nudge loud");
    world.telegram.wait_for("reply: RE: LOUD").await;
    assert_eq!(
        world.texts_in(USER)[1..],
        ["[False, True, '1001']", "own loud send", "reply: RE: LOUD"]
    );
}

#[tokio::test]
async fn background_work_neither_loops_nor_miscounts_and_what_would_stall_is_refused() {
    let world = World::new("plugins.enabled = ['busy']").await;
    world.plugin(
        "busy",
        r#"
import queue, threading
jobs = queue.Queue()

def register(ctx):
    def count_forever():
        while jobs.get():
            record(count=ctx.state.increment("n"))

    def refused(attempt):
        try:
            attempt()
        except RuntimeError as error:
            return str(error)

    async def ask(route):
        return refused(lambda: ctx.ask_model(route))

    def copy(text, route):
        if text.startswith("re:"):
            threading.Thread(target=ctx.send, args=(route, text + " again")).start()

    ctx.register_command("start-worker", lambda _: threading.Thread(target=count_forever).start())
    ctx.register_command("count", jobs.put)
    ctx.register_command("ask", ask)
    ctx.register_hook("pre_gateway_send", copy)
    record(early=refused(lambda: ctx.send({}, "too soon")))
"#,
    );
    let gateway = world.run();
    for text in ["/start-worker", "/count 1", "/count 2"] {
        let message = world.telegram.say(USER, text);
        world.outcome_is(&message, "command").await;
    }
    let seen = world.records(3).await;
    assert!(
        seen[0]["early"].as_str().unwrap().contains("on_startup") && seen[2]["count"] == 2,
        "{seen:?}"
    );
    world.telegram.say(USER, "/ask anything");
    world.telegram.wait_for("ctx.aio.ask_model").await;
    world.telegram.say(OTHER, "hi");
    world.telegram.wait_for("re: hi again").await;
    gateway.terminate().await;
    assert_eq!(world.texts_in(OTHER).len(), 2);
}

#[tokio::test]
async fn session_hooks_get_hermess_keys_and_each_callback_its_own_notice() {
    let world = World::new("plugins.enabled = ['watch']").await;
    world.plugin(
        "watch",
        r#"
def register(ctx):
    for name in ("on_session_start", "on_session_end", "on_session_finalize", "on_session_reset"):
        ctx.register_hook(name, lambda name=name, **kwargs: record(hook=name, **kwargs))
    ctx.register_hook("on_session_finalize", lambda: " first ")
    ctx.register_hook("on_session_finalize", lambda reason: {"message": reason})
    ctx.on_unload(lambda: record(hook="unload"))
"#,
    );
    let gateway = world.run();
    for text in ["one", "/new", "two"] {
        world.delivered(&world.telegram.say(USER, text)).await;
    }
    gateway.terminate().await;
    assert_eq!(
        world.texts_in(USER),
        [
            "re: one",
            "first",
            "new_session",
            "Started a new conversation.",
            "re: two",
            "first",
            "shutdown"
        ]
    );

    let seen = world.records(8).await;
    let has = |index: usize, fields: Value| assert_fields(&seen[index], &fields);
    let old = &seen[0]["session_id"];
    let new = &seen[4]["session_id"];
    has(
        0,
        json!({"hook": "on_session_start", "model": "test-model", "platform": "telegram"}),
    );
    has(
        1,
        json!({
            "hook": "on_session_end",
            "session_id": old,
            "completed": true,
            "interrupted": false,
            "failed": false,
            "turn_id": "1",
        }),
    );
    has(
        2,
        json!({
            "hook": "on_session_finalize",
            "session_id": old,
            "old_session_id": old,
            "new_session_id": new,
            "final": true,
        }),
    );
    has(
        3,
        json!({"hook": "on_session_reset", "session_id": new, "reason": "new_session"}),
    );
    has(
        6,
        json!({
            "reason": "shutdown",
            "platform": "gateway",
            "final": false,
            "session_key": "agent:main:telegram:dm:1001",
        }),
    );
    has(7, json!({"hook": "unload"}));
}

#[tokio::test]
async fn what_is_unsupported_is_named_and_the_rest_loads() {
    let world = World::new("plugins.enabled = ['big']").await;
    world.plugin(
        "big",
        r#"
from gateway.platforms.base import BasePlatformAdapter
class Own(BasePlatformAdapter): pass

def register(ctx):
    ctx.register_skill("search", "SKILL.md")
    ctx.register_hook("pre_verify", print)
    ctx.register_hook("pre_gateway_dispatch", lambda gateway: gateway._handle_reset_command())
    for attempt in ("ctx.call_mcp", "import gateway.run",
                    "from gateway.session import SessionStore", "import cron"):
        try:
            exec(attempt, {"ctx": ctx})
        except (AttributeError, ImportError) as error:
            record(error=str(error).split(" in Lanegate")[0])
"#,
    );
    let listed = world.json(&["hooks", "list"]).await;
    let states: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|handler| format!("{} {}", handler["hook"], handler["state"]).replace('"', ""))
        .collect();
    assert_eq!(
        states,
        [
            "pre_verify inactive",
            "pre_gateway_dispatch active",
            "register_skill(search) without its file inactive"
        ]
    );
    let names = [
        "ctx.call_mcp",
        "Hermes's gateway.run",
        "Hermes's gateway.session.SessionStore",
        "Hermes's cron",
    ];
    assert_eq!(
        world.records(4).await,
        names.map(|name| json!({"error": format!("{name} is unsupported")}))
    );

    let _gateway = world.run();
    let message = world.telegram.say(USER, "hi");
    let why = world.outcome_is(&message, "replied").await;
    assert!(
        why.to_string()
            .contains("gateway._handle_reset_command is unsupported"),
        "{why}"
    );
}

#[tokio::test]
async fn gateway_hooks_get_their_contexts_in_their_own_profile() {
    let world =
        World::new("routes = [{ platform = 'telegram', user_id = 1002, profile = 'other' }]").await;
    let log = "async def handle(event_type, context): record(event=event_type, **context)";
    world.gateway_hook(
        "hooks/log",
        "[gateway:startup, 'session:*', 'agent:*', 'command:*']",
        log,
    );
    world.gateway_hook(
        "profiles/other/hooks/log",
        "agent:end",
        "def handle(event, context): record(other=context['response'])",
    );
    let _gateway = world.run();
    world.records(1).await;
    let message =
        world
            .telegram
            .say_in_forum(USER, -100, None, &format!("@test_bot {}", "é".repeat(600)));
    world.delivered(&message).await;
    world.records(4).await;
    world
        .telegram
        .say_in_forum(USER, -100, None, "/Reset@test_bot now");
    world.records(7).await;
    world.telegram.say(OTHER, "hi");

    let seen = world.records(8).await;
    let events: Vec<_> = seen
        .iter()
        .map(|record| record["event"].as_str().unwrap_or("-"))
        .collect();
    assert_eq!(
        events,
        [
            "gateway:startup",
            "session:start",
            "agent:start",
            "agent:end",
            "command:new",
            "session:end",
            "session:reset",
            "-"
        ]
    );
    assert_eq!(seen[0]["platforms"], json!(["telegram"]));
    assert_eq!(seen[7]["other"], "re: hi");
    assert_eq!(seen[3]["chat_type"], "forum");
    assert_eq!(seen[3]["thread_id"], "");
    assert_eq!(seen[3]["user_id"], "1001");
    assert_eq!(
        ["message", "response"].map(|key| seen[3][key].as_str().unwrap().chars().count()),
        [500; 2]
    );
    assert_eq!(seen[4]["command"], "new");
    assert_eq!(seen[4]["raw_command"], "reset");
    assert_eq!(seen[4]["args"], "now");
}

#[tokio::test]
async fn a_command_handler_decides_but_cannot_hold_up_stop_or_lend_a_role() {
    let world = World::new("").await;
    let handler = r#"
time.sleep(1.2)  # Slower to load than a command hook may take to decide.

def handle(event, context):
    return {
        "deny": {"decision": "deny"},
        "own": {"decision": "handled", "message": "Mine."},
        "who": {"decision": "rewrite", "command_name": "/whoami"},
        "pause": {"decision": "rewrite", "command_name": "pause", "raw_args": "here"},
    }.get(context["args"])
"#;
    world.gateway_hook("hooks/judge", "[command:status, command:stop]", handler);
    let _gateway = world.run();
    let cases = [
        ("/status deny", "/status is not available"),
        ("/status own", "Mine."),
        ("/status who", "Role: user"),
        ("/status pause", "Only an admin may use /pause."),
        ("/stop deny", "Nothing is running."),
    ];
    for (command, answer) in cases {
        world.telegram.say(USER, command);
        world.telegram.wait_for(answer).await;
    }
}
