//! Discovery, and the commands for people who write plugins.

use crate::support::assert_contains_all;
use crate::world::World;

const QUIET: &str = "def register(ctx): ctx.register_hook('pre_gateway_dispatch', lambda: None)";

#[tokio::test]
async fn two_folders_with_one_name_are_an_error_that_names_both() {
    let twins = [
        ("plugins/tally.bak/plugin.yaml", "plugins/tally,"),
        ("plugins/old/tally/Plugin.yml", "plugins/tally."),
        ("profiles/p/plugins/copy/plugin.yaml", "plugins/tally,"),
    ];
    for (manifest, original) in twins {
        let world = World::new("plugins.enabled = ['tally']").await;
        world.plugin("tally", QUIET);
        world.write(manifest, "name: tally");
        for command in ["check", "run"] {
            let refused = world.cli(&[command]).await;
            let both = refused.err.contains(original)
                && refused.err.contains(manifest.rsplit_once('/').unwrap().0);
            assert_eq!(refused.code, Some(1), "{}", refused.err);
            assert!(both, "{}", refused.err);
        }
    }
}

#[tokio::test]
async fn check_and_doctor_name_each_fault() {
    let world = World::new(
        "plugins.enabled = ['typo', 'needy', 'broken', 'garbled', 'greedy']\nprofiles.p = {}",
    )
    .await;
    world.plugin(
        "typo",
        &format!("{QUIET}; ctx.register_hook('on_sesion_end', print)"),
    );
    world.plugin("needy", QUIET);
    world.write(
        "plugins/needy/plugin.yaml",
        "name: needy\nrequires_env:\n  - name: NEEDY_KEY\n    description: A key",
    );
    world.plugin("broken", "from .helper import x");
    world.write("plugins/broken/helper.py", "import no_such_module");
    world.write(
        "plugins/garbled/plugin.yaml",
        "name: garbled\n\tversion: [1",
    );
    world.plugin(
        "greedy",
        "def register(ctx): ctx.register_command('stop', print)",
    );
    world.plugin("sleeper", QUIET);
    world.write("plugins/bare/__init__.py", "");
    world.gateway_hook("hooks/star", "'*'", "def handle(*_): pass");
    world.write("hooks/mute/HOOK.yaml", "event: agent:end");
    world.write("hooks/empty/HOOK.yaml", "events: [agent:end]");

    let named = [
        "unknown hook `on_sesion_end`. Did you mean `on_session_end`?",
        "the requires_env of `needy` names NEEDY_KEY",
        "No module named 'no_such_module'",
        "helper.py\", line 1",
        "garbled/plugin.yaml: ",
        "/stop already belongs to the gateway",
        "plugins/sleeper is present but not enabled",
        "plugins/bare is not loaded, because it has no plugin.yaml",
        "A wildcard needs a prefix",
        "it needs `events`",
        "empty/handler.py is missing",
        "`typo` guards the default profile's messages, but profiles.p.plugins.enabled leaves it out",
    ];
    for command in [&["check"][..], &["hooks", "doctor"]] {
        let output = world.cli(command).await;
        assert_eq!(output.code, Some(1));
        assert_contains_all(&output.out, &named);
    }
    let listed = world.cli(&["hooks", "list"]).await.out;
    assert_contains_all(
        &listed,
        &["plugins/typo", "failed: ModuleNotFoundError", "disabled"],
    );
}

#[tokio::test]
async fn manifests_read_the_same_however_they_were_saved() {
    let world = World::new("plugins.enabled = ['tally']").await;
    world.plugin("folder", QUIET);
    world.write(
        "plugins/folder/plugin.yaml",
        "\u{feff}---\r\nName:   tally  \r\nversion: 1.10\r\nrequires_env:\r\n",
    );
    world.write(
        "hooks/log/handler.py",
        "\u{feff}def handle(*_):\r\n    pass\r\n",
    );
    world.write(
        "hooks/log/hook.yml",
        "\u{feff}events:\r\n  - Agent:Start \r\n  - agent: end\r\n  - command:*\r\n",
    );
    let listed = world.json(&["hooks"]).await;
    let active = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|handler| handler["state"] == "active")
        .map(|handler| handler["hook"].as_str().unwrap());
    assert_eq!(
        active.collect::<Vec<_>>(),
        [
            "pre_gateway_dispatch",
            "agent:start",
            "agent:end",
            "command:*"
        ]
    );
}

#[tokio::test]
async fn a_new_plugin_answers() {
    let world = World::new("plugins.enabled = ['my-bot']").await;
    assert_eq!(world.cli(&["plugins", "new", "my-bot"]).await.code, Some(0));
    assert_eq!(world.cli(&["plugins", "new", "my-bot"]).await.code, Some(1));
    assert_eq!(world.cli(&["plugins", "new", "../out"]).await.code, Some(1));

    let tried = world
        .json(&["hooks", "test", "post_gateway_admission", "--text", "ping"])
        .await;
    assert_eq!(tried["hooks"][0]["verdict"], "handled");
    assert_eq!(tried["result"], "handled, with the reply \"pong 1\"");
    let asked = world.cli(&["chat", "-q", "ping"]).await;
    assert_eq!(
        asked.out, "pong 1\n",
        "the trial's count must not be stored"
    );
    assert_eq!(
        asked.err, "Goodbye.\n",
        "the trial's count must not be stored"
    );
}

#[tokio::test]
async fn hooks_test_fires_one_name_shows_its_effects_and_fails_with_the_hook() {
    let world = World::new("plugins.enabled = ['p']").await;
    world.plugin(
        "p",
        "
def register(ctx):
    ctx.register_hook('on_session_end', lambda route: ctx.send(route, 'ended'))
",
    );
    world.gateway_hook(
        "hooks/bad",
        "'agent:*'",
        "def handle(*_): raise KeyError('gone')",
    );
    let good = world
        .cli(&[
            "hooks",
            "test",
            "on_session_end",
            "--platform",
            "telegram",
            "--chat",
            "-5",
            "--thread",
            "9",
        ])
        .await;
    assert_eq!(good.code, Some(0), "{}", good.out);
    assert!(
        good.out
            .contains("would send to telegram chat -5 thread 9: \"ended\""),
        "{}",
        good.out
    );
    let bad = world.cli(&["hooks", "test", "agent:end"]).await;
    assert_eq!(bad.code, Some(1), "{}", bad.out);
    assert!(bad.out.contains("KeyError: 'gone'"), "{}", bad.out);
    assert!(!bad.out.contains("would send"), "{}", bad.out);
    let output = world.cli(&["hooks", "test", "agent:edn"]).await;
    assert!(output.err.contains("Did you mean `agent:end`?"));
    assert!(world.telegram.posted().is_empty());
    assert!(!world.path("lanegate.db").exists());
}

#[tokio::test]
async fn a_plugins_subcommand_has_the_terminal_and_the_real_store() {
    let world = World::new("plugins.enabled = ['notes']").await;
    world.plugin(
        "notes",
        r#"
def register(ctx):
    def run(args):
        print(args.label, input(), ctx.state.increment("runs"))
        print("a warning", file=sys.stderr)
        return 3

    ctx.register_cli_command("notes", "Keeps notes",
        lambda parser: parser.add_argument("--label"), run)
"#,
    );
    for run in 1..=2 {
        let output = world
            .cli_with_input(&["notes", "--label", "é"], "typed\n")
            .await;
        assert_eq!(output.code, Some(3));
        assert_eq!(output.out, format!("é typed {run}\n"));
        assert_eq!(&*output.err, "a warning\n");
    }
    let printed = world.cli(&["notes", "--help"]).await;
    assert!(printed.out.starts_with("usage: lanegate notes"));
    let printed = world.cli(&["ntoes"]).await;
    assert!(printed.err.contains("Did you mean `notes`?"));
}
