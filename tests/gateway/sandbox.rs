//! What a command cannot reach.

use serde_json::json;
use tempfile::TempDir;

use crate::support::wait_until;
use crate::workspace::UNASKED;
use crate::world::{Process, World};

/// Whether the command succeeded.
async fn runs(world: &World, command: &str) -> bool {
    world.call("terminal", json!({ "command": command })).await["exit_code"] == 0
}

#[tokio::test]
async fn the_home_folder_and_hermess_are_closed_whatever_leads_there() {
    let outside = TempDir::new().unwrap();
    let folder = outside.path().display();
    let world = World::with_tools(UNASKED).await;
    std::fs::create_dir(outside.path().join("hermes")).unwrap();
    for name in ["hermes/.env", "vault", "open"] {
        std::fs::write(outside.path().join(name), "A=1").unwrap();
    }
    std::os::unix::fs::symlink(outside.path().join("vault"), world.path(".env")).unwrap();
    std::os::unix::fs::symlink(world.home.path(), outside.path().join("link")).unwrap();
    let _gateway =
        Process::spawn(world.command(&format!("export HERMES_HOME={folder}/hermes"), &["run"]));

    assert!(
        runs(
            &world,
            &format!("cat {folder}/open /etc/passwd > /dev/null")
        )
        .await
    );
    for command in [
        "cat ../config.toml",
        "ls ..",
        "echo >> ../config.toml",
        "truncate -s 0 ../lanegate.db",
        "mkdir ../plugins",
        "ln ../config.toml hard",
        "mv ../config.toml .",
        "ln -s ../config.toml soft && cat soft",
        &format!("cat {folder}/link/config.toml"),
        &format!("cat {folder}/vault"),
        &format!("cat {folder}/hermes/.env"),
    ] {
        assert!(!runs(&world, command).await, "{command}");
    }
}

#[tokio::test]
async fn the_gateways_process_is_out_of_reach_and_no_capability_is_left() {
    let world = World::with_tools(UNASKED).await;
    let _gateway = world.run();
    assert!(runs(&world, "grep -q lanegate /proc/$PPID/comm").await);
    for command in [
        "cat /proc/$PPID/environ",
        "cat /proc/$PPID/task/*/environ | grep -q LANEGATE_HOME",
        "cat /proc/$PPID/cwd/config.toml",
        "kill -0 $PPID",
        "grep -E '^Cap(Prm|Eff|Amb):.*[1-9a-f]' /proc/self/status",
        "ls /dev",
    ] {
        assert!(!runs(&world, command).await, "{command}");
    }
}

#[tokio::test]
async fn a_command_writes_only_to_the_workspace_its_temporary_folder_and_listed_folders() {
    let listed = TempDir::new().unwrap();
    let other = TempDir::new().unwrap();
    let world = World::with_tools(&format!(
        "{UNASKED}\nagent.writable = ['{}']",
        listed.path().display()
    ))
    .await;
    let _gateway = world.run();
    assert!(
        runs(
            &world,
            "mkdir a && touch a/b $TMPDIR/c && mv $TMPDIR/c a && echo $TMPDIR > scratch"
        )
        .await
    );
    assert!(runs(&world, &format!("touch {}/a", listed.path().display())).await);
    assert!(!runs(&world, &format!("touch {}/a", other.path().display())).await);
    let scratch = world.line_in("work/scratch").await;
    wait_until("its removal", async || {
        !std::path::Path::new(&scratch).exists()
    })
    .await;

    world
        .configure("agent.tools = ['terminal']\nagent.workspace = 'work'\nagent.writable = ['..']");
    let output = world.cli(&["check"]).await;
    assert!(output.err.contains("the terminal could reach"));
}

#[tokio::test]
async fn the_owner_can_turn_it_off() {
    let world = World::with_tools(&format!("{UNASKED}\nagent.sandbox = false")).await;
    let _gateway = world.run();
    assert!(runs(&world, "cat ../config.toml").await);
}
