//! Plugins that raise, hang, exit, flood or cannot load.

use std::time::Instant;

use crate::support::{NO_HOOK_TIMEOUT, has_died, is_alive};
use crate::world::{OTHER, Process, USER, World};

const FAULTY: &str = r#"
import re, subprocess

def admit(text):
    if text == "raise": raise RuntimeError("boom")
    if text == "quit": sys.exit(3)
    if text == "nonsense": return object()
    if text == "huge": return "x" * 9_000_000
    if text == "hang": time.sleep(600)
    if text == "exit": os._exit(3)
    if text == "freeze":
        record(pid=os.getpid(), child=subprocess.Popen(["sleep", "600"]).pid)
        re.match("(a+)+b", "a" * 100)
    if text == "flood":
        os.write(1, b'{"jsonrpc": "2.0", "id": 2, "result": {"action": "handled"}}\n' + b"\xff" * 20_000_000)
        for _ in range(100_000): print("noise")
    return {"action": "handled", "reply": f"fine: {text}"}

def register(ctx):
    ctx.register_hook("post_gateway_admission", admit)
"#;

/// For each value of `fail_closed`, the outcome of a message whose hook fails.
const POLICIES: [(bool, &str); 2] = [(false, "replied"), (true, "refused")];

async fn run_faulty(config: &str) -> (World, Process) {
    let world = World::new(&format!("plugins.enabled = ['faulty']\n{config}")).await;
    world.plugin("faulty", FAULTY);
    let mut gateway = world.run();
    gateway.logs("loaded from").await;
    (world, gateway)
}

/// Checks that `text` makes the hook fail with `error`, and that the next message is handled.
async fn assert_recovers(
    world: &World,
    gateway: &mut Process,
    text: &str,
    error: &str,
    outcome: &str,
) {
    let message = world.telegram.say(USER, text);
    let why = world.outcome_is(&message, outcome).await.to_string();
    assert!(why.contains(error) && why.contains("\"faulty\""), "{why}");
    gateway.logs(error).await;
    let next = world.telegram.say(USER, "next");
    world.outcome_is(&next, "handled").await;
}

#[tokio::test]
async fn each_fault_is_named_and_meets_its_policy_and_the_plugin_recovers() {
    let faults = [
        ("raise", "RuntimeError: boom"),
        ("quit", "SystemExit: 3"),
        ("nonsense", "it returned {"),
        ("huge", "over the limit"),
        ("exit", "exit status: 3"),
    ];
    for (fail_closed, outcome) in POLICIES {
        let policy = format!("plugins.settings.faulty.fail_closed = {fail_closed}");
        let (world, mut gateway) = run_faulty(&format!("{NO_HOOK_TIMEOUT}\n{policy}")).await;
        for (text, error) in faults {
            assert_recovers(&world, &mut gateway, text, error, outcome).await;
        }
        let log = gateway.log();
        assert!(log.contains("in admit"), "no traceback in:\n{log}");
    }
}

#[tokio::test]
async fn a_timeout_is_named_and_meets_its_policy_and_the_plugin_recovers() {
    for (fail_closed, outcome) in POLICIES {
        let policy = format!("plugins.settings.faulty.fail_closed = {fail_closed}");
        let (world, mut gateway) = run_faulty(&format!("plugins.timeout = '3s'\n{policy}")).await;
        assert_recovers(&world, &mut gateway, "hang", "timed out after 3 s", outcome).await;
    }
}

#[tokio::test]
async fn a_hung_call_and_a_flood_of_output_hurt_no_other_chat() {
    let (world, mut gateway) = run_faulty(NO_HOOK_TIMEOUT).await;
    let hung = world.telegram.say(USER, "hang");
    world
        .why(&hung, "the hook to be under way", |why| {
            why.to_string().contains("\"faulty\"")
        })
        .await;
    let flood_began = Instant::now();
    world.telegram.say(OTHER, "flood");
    world.telegram.wait_for("fine: flood").await;
    world.outcome_is(&hung, "pending").await;
    gateway.logs("floods its output").await;
    // A plugin's share of the log is renewed every 10 s.
    let periods = 1 + flood_began.elapsed().as_secs() as usize / 10;
    assert!(gateway.log().lines().count() < 600 * periods);

    world.telegram.say(USER, "/stop");
    world.outcome_is(&hung, "cancelled").await;
}

#[tokio::test]
async fn a_frozen_process_is_replaced_and_its_children_go_with_it() {
    let (world, mut gateway) = run_faulty("plugins.timeout = '3s'").await;
    world.telegram.say(USER, "freeze");
    gateway.logs("stopped answering").await;
    // The new process is up, so its start takes none of the next call's 3 s.
    gateway.logged_after("loaded from", 2).await;
    let message = world.telegram.say(USER, "next");
    world.outcome_is(&message, "handled").await;
    let frozen = &world.records(1).await[0];
    has_died(&frozen["pid"]).await;
    has_died(&frozen["child"]).await;
}

#[tokio::test]
async fn a_killed_gateway_leaves_no_host_behind_even_a_frozen_one() {
    let (world, gateway) = run_faulty(NO_HOOK_TIMEOUT).await;
    world.telegram.say(USER, "freeze");
    let frozen = &world.records(1).await[0];
    assert!(is_alive(&frozen["pid"]));
    gateway.kill().await;
    has_died(&frozen["pid"]).await;
    has_died(&frozen["child"]).await;
}

#[tokio::test]
async fn a_plugin_that_can_no_longer_load_denies_if_it_is_closed_and_comes_up_once_fixed() {
    let world =
        World::new("plugins = { enabled = ['closed'], settings.closed.fail_closed = true }").await;
    world.plugin(
        "closed",
        "def register(ctx): ctx.register_hook('pre_gateway_dispatch', lambda: os._exit(1))",
    );
    let mut gateway = world.run();
    gateway.logs("loaded from").await;
    world.plugin("closed", "import no_such_module");
    let message = world.telegram.say(USER, "hi");
    let why = world.outcome_is(&message, "refused").await.to_string();
    assert!(
        why.contains("failed closed: it is not running: ModuleNotFoundError"),
        "{why}"
    );

    world.plugin(
        "closed",
        "
def register(ctx):
    ctx.register_hook('on_startup', lambda is_plugin_restart: record(again=is_plugin_restart))
",
    );
    assert_eq!(world.records(1).await[0]["again"], true);
    let message = world.telegram.say(USER, "hi");
    world.outcome_is(&message, "replied").await;
}

#[tokio::test]
async fn an_enabled_plugin_whose_manifest_cannot_be_read_stops_the_start() {
    let world = World::new("plugins.enabled = ['guard']").await;
    world.plugin("guard", "def register(ctx): pass");
    world.write("plugins/guard/plugin.yaml", "name: [");
    let output = world.cli(&["run"]).await;
    assert_eq!(output.code, Some(1), "{}", output.err);
    assert!(output.err.contains("guard/plugin.yaml"), "{}", output.err);
}

#[tokio::test]
async fn a_call_that_waits_for_a_restart_finds_its_hook_in_changed_code() {
    let world = World::new(&format!("{NO_HOOK_TIMEOUT}\nplugins.enabled = ['guard']")).await;
    world.plugin(
        "guard",
        "def register(ctx): ctx.register_hook('pre_gateway_dispatch', lambda: os._exit(1))",
    );
    let mut gateway = world.run();
    gateway.logs("loaded from").await;
    let changed = "record()
while not os.path.exists('go'): time.sleep(0.01)
def register(ctx):
    ctx.register_hook('on_session_end', lambda: None)
    ctx.register_hook('pre_gateway_dispatch', lambda: {'action': 'skip'})";
    world.plugin("guard", changed);
    let first = world.telegram.say(USER, "crash it");
    world.records(1).await;
    let waiting = world.telegram.say(USER, "waiting");
    world
        .why(&waiting, "it to wait", |why| {
            why.to_string().contains("\"guard\"")
        })
        .await;
    world.write("go", "");
    for message in [first, waiting] {
        world.outcome_is(&message, "skipped").await;
    }
}

#[tokio::test]
async fn the_start_waits_for_a_plugin_that_is_slow_to_load() {
    let slow = "record()
while not os.path.exists('go'): time.sleep(0.01)
def register(ctx): ctx.register_hook('pre_gateway_dispatch', lambda: {'action': 'skip'})";
    let world = World::new("plugins.enabled = ['slow']").await;
    world.plugin("slow", slow);
    let _gateway = world.run();
    let early = world.telegram.say(USER, "early");
    world.records(1).await;
    assert_eq!(world.telegram.unconfirmed(), 1);
    world.write("go", "");
    world.outcome_is(&early, "skipped").await;
}

#[tokio::test]
async fn python_is_needed_only_for_a_python_plugin_and_may_be_a_virtual_environment() {
    let world = World::new("plugins.python = 'no-such-python'").await;
    world.plugin(
        "idle",
        "def register(ctx): record(wrapped=os.environ.get('WRAPPED'))",
    );
    assert_eq!(world.cli(&["check"]).await.code, Some(0));
    world.configure("plugins = { python = 'no-such-python', enabled = ['idle'] }");
    let output = world.cli(&["check"]).await;
    assert!(output.out.contains("cannot start no-such-python"));

    world.write(
        "venv/bin/python",
        "#!/bin/sh\nWRAPPED=yes exec python3 \"$@\"",
    );
    world.configure("plugins = { python = 'venv', enabled = ['idle'] }");
    assert_eq!(
        Process::spawn(world.command("chmod +x venv/bin/python", &["check"]))
            .exit_code()
            .await,
        Some(0)
    );
    assert_eq!(world.records(1).await[0]["wrapped"], "yes");
}

#[tokio::test]
async fn any_program_can_be_a_plugin_and_its_stray_output_does_no_harm() {
    let world = World::new("plugins.enabled = ['shell']").await;
    world.write("plugins/shell/plugin.yaml", "command: sh plugin.sh");
    let script = |protocol: u32| {
        format!(
            r#"while read -r line; do
    id=${{line#*\"id\":}}; echo "a stray line"; echo '{{"id": 1}}'
    case $line in
        *'"initialize"'*) result='{{"protocol": {protocol}, "hooks": ["post_gateway_admission"]}}' ;;
        *) result='{{"action": "handled", "reply": "from the shell"}}' ;;
    esac
    echo "{{\"jsonrpc\": \"2.0\", \"id\": ${{id%%,*}}, \"result\": $result}}"
done"#
        )
    };
    world.write("plugins/shell/plugin.sh", &script(1));
    let output = world.cli(&["chat", "-q", "hi"]).await;
    assert_eq!(output.out, "from the shell\n");
    world.write("plugins/shell/plugin.sh", &script(2));
    let output = world.cli(&["check"]).await;
    assert!(
        output
            .out
            .contains("it speaks protocol 2, and this release speaks 1")
    );
}
