//! `backup` and `restore`.

use std::os::unix::fs::PermissionsExt;

use crate::workspace::UNASKED;
use crate::world::{OTHER, STRANGER, USER, World};

#[tokio::test]
async fn a_running_gateways_backup_restores_its_plugins_pairings_history_and_unfinished_work() {
    let mut world = World::new("plugins.enabled = ['tag']").await;
    let backups = tempfile::tempdir().unwrap();
    world.plugin(
        "tag",
        "
def register(ctx):
    ctx.register_hook('transform_llm_output', lambda response_text, **_: response_text + '!')
",
    );
    let gateway = world.run();
    let message = world.telegram.say(USER, "remember me");
    world.delivered(&message).await;
    world.delivered(&world.telegram.say(STRANGER, "hi")).await;
    let request = world.json(&["pairing"]).await["pending"][0]["request_id"].clone();
    world
        .cli(&["pairing", "approve", "telegram", request.as_str().unwrap()])
        .await;
    let hold = world.model.hold("slow");
    let unfinished = world.telegram.say(OTHER, "slow");
    world.model.asked("slow", 1).await;

    let folder = backups.path().join("nightly/one");
    let name = folder.to_str().unwrap();
    let output = world.cli(&["backup", name]).await;
    assert_eq!(output.code, Some(0), "{}", output.err);
    assert_eq!(
        folder.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    for (args, words) in [
        (["backup", name], "exists already"),
        (["backup", "inside"], "inside the home"),
        (["restore", name], "already running"),
    ] {
        assert!(world.cli(&args).await.err.contains(words), "{words}");
    }
    gateway.kill().await;
    drop(hold);
    let printed = world.cli(&["restore", name]).await;
    assert!(printed.err.contains("never replaces"));

    world.home = tempfile::tempdir().unwrap();
    world.plugin("newer", "");
    let restored = world.cli(&["restore", name]).await;
    assert_eq!(restored.code, Some(0), "{}", restored.err);
    let _gateway = world.run();
    world.delivered(&unfinished).await;
    let message = world.telegram.say(STRANGER, "again");
    let first_new = world.outcome_is(&message, "replied").await;
    assert!(first_new["inbox_id"].as_i64() > Some(1000));
    let message = world.telegram.say(USER, "who?");
    world.outcome_is(&message, "replied").await;
    assert_eq!(
        world.conversation(),
        ["remember me", "re: remember me!", "who?"]
    );
}

#[tokio::test]
async fn a_damaged_backup_is_refused_before_anything_is_written() {
    let world = World::new("").await;
    let backups = tempfile::tempdir().unwrap();
    std::fs::write(
        backups.path().join("lanegate.db"),
        "no database".repeat(500),
    )
    .unwrap();
    std::fs::write(backups.path().join(".env"), "").unwrap();
    let refused = world
        .cli(&["restore", backups.path().to_str().unwrap()])
        .await;
    assert!(
        refused.err.contains("damaged") && !world.path(".env").exists(),
        "{}",
        refused.err
    );
}

#[tokio::test]
async fn what_was_done_after_a_backup_is_not_done_again_after_its_restore() {
    let config = format!("{UNASKED}\ndiscord.pace = false");
    let mut world = World::with_tools(&config).await;
    let backups = tempfile::tempdir().unwrap();
    let gateway = world.run();
    world.discord.identified(1).await;
    let dm = world.discord.dm("7");
    let message = world.discord.say("7", &dm, "before");
    world.delivered(&message).await;
    let hold = world.model.hold("go on");
    let refund = world.begin_command("touch refunded");
    world.model.asked("go on", 1).await;
    let folder = backups.path().join("nightly");
    world.cli(&["backup", folder.to_str().unwrap()]).await;
    drop(hold);
    world.delivered(&refund).await;
    world.delivered(&world.discord.say("7", &dm, "since")).await;
    gateway.terminate().await;

    world.home = tempfile::tempdir().unwrap();
    let restored = world.cli(&["restore", folder.to_str().unwrap()]).await;
    assert!(
        restored.out.contains("is skipped") && restored.out.contains("at the backup: 1"),
        "{}",
        restored.out
    );
    world.script_command("go on", "touch refunded");
    let _gateway = world.run();
    world.outcome_is(&refund, "interrupted").await;
    assert!(!world.path("work/refunded").exists());
    world.discord.identified(2).await;
    let message = world.discord.say("7", &dm, "afterwards");
    world.delivered(&message).await;
    let count = world
        .model
        .questions()
        .iter()
        .filter(|question| *question == "since")
        .count();
    assert_eq!(count, 1);
}
