//! `backup` and `restore`.

use std::os::unix::fs::PermissionsExt;

use crate::world::{OTHER, STRANGER, USER, World};

#[tokio::test]
async fn a_running_gateways_backup_restores_its_plugins_pairings_history_and_unfinished_work() {
    let (mut world, shelf) = (World::new("plugins.enabled = ['tag']").await, tempfile::tempdir().unwrap());
    world.plugin("tag", "def register(ctx):\n    ctx.register_hook('transform_llm_output', lambda response_text, **_: response_text + '!')");
    let gateway = world.run();
    world.delivered(&world.telegram.say(USER, "remember me")).await;
    world.delivered(&world.telegram.say(STRANGER, "hi")).await;
    let request = world.json(&["pairing"]).await["pending"][0]["request_id"].clone();
    world.cli(&["pairing", "approve", "telegram", request.as_str().unwrap()]).await;
    let (hold, unfinished) = (world.model.hold("slow"), world.telegram.say(OTHER, "slow"));
    world.model.asked("slow", 1).await;

    let folder = shelf.path().join("nightly/one");
    let name = folder.to_str().unwrap();
    let made = world.cli(&["backup", name]).await;
    assert_eq!(made.code, Some(0), "{}", made.err);
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for (args, words) in [
        (["backup", name], "exists already"),
        (["backup", "inside"], "inside the home"),
        (["restore", name], "already running"),
    ] {
        assert!(world.cli(&args).await.err.contains(words), "{words}");
    }
    gateway.kill().await;
    drop(hold);
    assert!(world.cli(&["restore", name]).await.err.contains("never replaces"));

    world.home = tempfile::tempdir().unwrap();
    world.plugin("newer", "");
    let restored = world.cli(&["restore", name]).await;
    assert_eq!(restored.code, Some(0), "{}", restored.err);
    let _gateway = world.run();
    world.delivered(&unfinished).await;
    let first_new = world.outcome_is(&world.telegram.say(STRANGER, "again"), "replied").await;
    assert!(first_new["inbox_id"].as_i64() > Some(1000));
    world.outcome_is(&world.telegram.say(USER, "who?"), "replied").await;
    assert_eq!(world.conversation(), ["remember me", "re: remember me!", "who?"]);
}

#[tokio::test]
async fn a_damaged_backup_is_refused_before_anything_is_written() {
    let (world, shelf) = (World::new("").await, tempfile::tempdir().unwrap());
    std::fs::write(shelf.path().join("lanegate.db"), "no database".repeat(500)).unwrap();
    std::fs::write(shelf.path().join(".env"), "").unwrap();
    let refused = world.cli(&["restore", shelf.path().to_str().unwrap()]).await;
    assert!(refused.err.contains("damaged") && !world.path(".env").exists(), "{}", refused.err);
}
