//! The console in a pseudo-terminal: its line editor, its output, and `sudo`.

use std::os::unix::fs::PermissionsExt;

use lanegate_testkit::Script;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use crate::support::{assert_contains_all, has_program, patiently, wait_until};
use crate::world::{USER, World};

const UP: &str = "\x1b[A";
const LEFT: &str = "\x1b[D";
const PASSWORD: &str = "CANARY pass\\";
/// Like the real one, it reads a password only with `-S`, and remembers that until `-k`.
const SUDO: &str = r#"#!/bin/sh
ticket=$(dirname "$0")/ticket
case $1 in
-S) read -r given; [ "$(echo "$given" | cksum)" = "$(cat "$0.sum")" ] && exec touch "$ticket"
    echo 'Sorry, try again.'; exit 1;;
-k) exec rm -f "$ticket";;
esac
[ -e "$ticket" ] || { echo 'sudo: a password is required'; exit 1; }
shift; [ "$1" = -v ] || exec "$@"
"#;

/// `lanegate chat` under `script`, which gives it a terminal, and what that terminal shows.
struct Terminal {
    child: Child,
    screen: vt100::Parser,
    output: Vec<u8>,
}

impl Terminal {
    async fn open(world: &World) -> Option<Self> {
        if !has_program("script") {
            return None;
        }
        let prelude = r#"export TERM=xterm SHELL=/bin/sh
            exec script -qfec "stty rows 200 cols 120; $*; stty -a | grep -o -e '-*icanon'; echo left" /dev/null"#;
        let mut terminal = Self {
            child: world.command(prelude, &["chat"]).spawn().unwrap(),
            screen: vt100::Parser::new(200, 120, 0),
            output: Vec::new(),
        };
        terminal.shows("\n>").await;
        Some(terminal)
    }

    /// Types once the editor reads again. Between two lines, the terminal would take the keys itself.
    async fn press(&mut self, keys: &str) {
        self.read_until("the editor", vt100::Screen::bracketed_paste)
            .await;
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(keys.as_bytes()).await.unwrap();
    }

    /// Waits for a text, and returns the whole screen.
    async fn shows(&mut self, text: &str) -> String {
        self.read_until(text, |screen| screen.contents().contains(text))
            .await;
        self.screen.screen().contents()
    }

    async fn read_until(&mut self, what: &str, is_there: impl Fn(&vt100::Screen) -> bool) {
        while !is_there(self.screen.screen()) {
            let shown = self.screen.screen().contents();
            let mut chunk = Vec::new();
            let read = self.child.stdout.as_mut().unwrap().read_buf(&mut chunk);
            let size = patiently(&format!("{what:?} in:\n{shown}"), read)
                .await
                .unwrap();
            assert!(size > 0, "it has ended without {what:?}:\n{shown}");
            self.screen.process(&chunk);
            self.output.extend(chunk);
        }
    }

    /// Waits for the console to end, and checks that the terminal reads whole lines again.
    async fn has_left(mut self) {
        assert_contains_all(&self.shows("\nleft").await, &["\nicanon"]);
    }
}

#[tokio::test]
async fn lines_are_edited_pasted_completed_and_remembered() {
    let world = World::new("").await;
    let Some(mut terminal) = Terminal::open(&world).await else {
        return;
    };
    terminal
        .press(&format!("thrown away\x03helo{LEFT}l\r"))
        .await;
    terminal.shows("re: hello").await;
    terminal.press("one\x1b\rtwo\\\rthree\r").await;
    terminal.shows("re: one\ntwo\nthree").await;
    terminal.press("\x1b[200~pasted\r/new\x1b[201~\r").await;
    terminal.shows("re: pasted\n/new").await;
    terminal.press("/whoa\t\r").await;
    terminal.shows("admin").await;
    terminal.press("first\rsecond\r").await;
    terminal.shows("re: second").await;
    terminal.press("\x04").await;
    terminal.has_left().await;

    let history = world.path("console_history").metadata().unwrap();
    assert_eq!(history.permissions().mode() & 0o077, 0);
    let mut terminal = Terminal::open(&world).await.unwrap();
    terminal.press(&format!("{UP} again\r")).await;
    terminal.shows("re: second again").await;
    terminal.press("\x03").await;
    terminal.has_left().await;
}

#[tokio::test]
async fn it_shows_markdown_the_running_tool_and_notices_at_the_head_of_a_new_session() {
    let world = World::with_tools("plugins.enabled = ['p']").await;
    world.plugin(
        "p",
        "def register(ctx): ctx.register_hook('on_session_finalize', lambda: '**Bye**')",
    );
    world.write("my notes.txt", "cherry");
    let Some(mut terminal) = Terminal::open(&world).await else {
        return;
    };
    world
        .model
        .script("list", Script::Answer("- **bold** \x1b[2J".into()));
    terminal.press("list\r").await;
    terminal.shows("• bold [2J").await;
    assert!(String::from_utf8_lossy(&terminal.output).contains("\x1b[1mbold"));

    world.model.script(
        "read",
        Script::call("read_file", json!({ "path": "a.txt" })),
    );
    terminal.press("read\r").await;
    terminal.shows("· Running read_file a.txt\n").await;
    terminal.shows("re: {").await;

    terminal.press("/attach gone\r/attach my\t\rlook\r").await;
    let shown = terminal.shows("cherry").await;
    assert_contains_all(&shown, &["gone cannot be attached", "notes.txt goes with"]);

    let _held = world.model.hold("slow");
    terminal.press("slow\r").await;
    world.model.asked("slow", 1).await;
    terminal.press("\x03").await;
    terminal.shows("Stopped").await;

    terminal.press("/new\r").await;
    terminal
        .shows("──\n· Bye\nStarted a new conversation.")
        .await;
    terminal.press("/exit\r").await;
    terminal.has_left().await;
}

async fn world_with_sudo() -> World {
    let config = "agent.sandbox = false\napprovals.mode = 'off'\nplugins.enabled = ['p']
        agent.env.PATH = '${LANEGATE_HOME}/bin:/usr/bin:/bin'";
    let world = World::with_tools(config).await;
    world.write("bin/sudo", SUDO);
    let install = format!("chmod +x bin/sudo; echo '{PASSWORD}' | cksum >bin/sudo.sum; exit");
    assert!(
        world
            .command(&install, &[])
            .status()
            .await
            .unwrap()
            .success()
    );
    let code = "
def register(ctx):
    ctx.register_hook('on_human_input_request', lambda kind, prompt: record(kind=kind, prompt=prompt))
    ctx.register_hook('on_human_input_resolved', lambda outcome: record(outcome=outcome))";
    world.plugin("p", code);
    world
}

#[tokio::test]
async fn a_password_goes_to_sudo_and_nowhere_else() {
    let world = world_with_sudo().await;
    let Some(mut terminal) = Terminal::open(&world).await else {
        return;
    };
    let command = "cat; sudo echo ro''ot";
    let cases = [
        ("one", format!("{PASSWORD}\r"), r#""output":"root"#),
        // Ctrl-R would show what follows, and Ctrl-W would keep a copy for Ctrl-Y.
        (
            "two",
            "CANARY\x17\x15\x12CANARY wrong\r".to_owned(),
            "sudo refused the password",
        ),
        ("three", "CANARY\x03".to_owned(), "declined to give it"),
    ];
    for (word, keys, result) in cases {
        let command = format!("{command} # {word}");
        world.model.script(
            word,
            Script::call("terminal", json!({ "command": command })),
        );
        terminal.press(&format!("{word}\r")).await;
        terminal.shows(&format!("password to run: {command}")).await;
        terminal.press(&keys).await;
        terminal.shows(result).await;
    }
    terminal.press("\x19nothing kept\r").await;
    terminal.shows("re: nothing kept").await;
    assert!(!String::from_utf8_lossy(&terminal.output).contains("CANARY"));
    terminal.press("\x04").await;
    terminal.has_left().await;

    let records = world.records(6).await;
    assert_eq!(
        records[0],
        json!({ "kind": "sudo", "prompt": format!("{command} # one") })
    );
    let outcomes: Vec<_> = records
        .iter()
        .filter_map(|record| record["outcome"].as_str())
        .collect();
    assert_eq!(outcomes, ["provided", "provided", "skipped"]);
    let bodies: Vec<_> = world
        .model
        .requests()
        .iter()
        .map(|request| request["body"].to_string())
        .collect();
    assert!(!bodies.concat().contains("CANARY"));
    let search = world
        .command("exec grep -rl -e 'CANARY pass' -e 'CANARY wrong' .", &[])
        .output()
        .await;
    assert_eq!(String::from_utf8_lossy(&search.unwrap().stdout), "");
}

#[tokio::test]
async fn a_command_cannot_reach_the_terminal_and_a_killed_one_leaves_no_password_behind() {
    let world = world_with_sudo().await;
    let Some(mut terminal) = Terminal::open(&world).await else {
        return;
    };
    let reads_keyboard = json!({ "command": "read -r line </dev/tty" });
    world
        .model
        .script("one", Script::call("terminal", reads_keyboard));
    terminal.press("one\r").await;
    terminal.shows("No such device").await;

    let is_killed = json!({ "command": "sudo true; kill -KILL $$" });
    world
        .model
        .script("two", Script::call("terminal", is_killed));
    terminal.press("two\r").await;
    terminal.shows("password to run").await;
    terminal.press(&format!("{PASSWORD}\r")).await;
    terminal.shows(r#"re: {"output":"","#).await;
    wait_until("sudo to forget", async || {
        !world.path("bin/ticket").exists()
    })
    .await;
}

#[tokio::test]
async fn on_a_chat_platform_sudo_fails_and_says_why() {
    let world = world_with_sudo().await;
    let _gateway = world.run();
    world.delivered(&world.begin_command("sudo true")).await;
    assert_contains_all(
        &world.texts_in(USER).concat(),
        &["only in", "lanegate chat"],
    );
    assert!(!world.path("records.jsonl").exists());
}
