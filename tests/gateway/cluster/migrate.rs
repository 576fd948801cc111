//! `lanegate store migrate`.

use lanegate_testkit::Fault;

use super::Cluster;
use crate::world::{OTHER, STRANGER, USER, World};

#[tokio::test]
async fn a_home_moves_whole_with_its_unfinished_work_and_its_file_is_untouched() {
    let (world, gateway) = World::running("telegram.streaming = false").await;
    let message = world.telegram.say(USER, "first \0 words");
    world.delivered(&message).await;
    let message = world.telegram.say(STRANGER, "let me in");
    world.delivered(&message).await;
    world.telegram.fail_next("sendMessage", Fault::Stall);
    world.telegram.say(OTHER, "unsent");
    world.telegram.called("sendMessage", 3).await;
    let hold = world.model.hold("unfinished");
    let unfinished = world.telegram.say(USER, "unfinished");
    world.model.asked("unfinished", 1).await;
    let output = world.cli(&["store", "migrate"]).await;
    assert!(output.err.contains("set store.url"));
    let listings = async |world: &World| {
        let mut all = Vec::new();
        for command in [
            &["why"][..],
            &["sessions"],
            &["outbox"],
            &["usage"],
            &["pairing", "list"],
        ] {
            all.push(world.json(command).await);
        }
        all
    };
    gateway.signal("STOP").await;
    let before = listings(&world).await;

    let Some(cluster) = Cluster::around(world) else {
        return;
    };
    let output = cluster.cli(&["store", "migrate"]).await;
    assert!(output.err.contains("Stop it first"));
    assert!(cluster.cli(&["run"]).await.err.contains("already running"));
    gateway.kill().await;
    drop(hold);
    let files = || {
        ["lanegate.db", "lanegate.db-wal"].map(|name| std::fs::read(cluster.path(name)).unwrap())
    };
    let source = files();
    let listing = cluster.json(&["store", "migrate"]).await;
    assert_eq!(listing["rows"]["inbox"], 4);
    assert!(files() == source);
    assert_eq!(listings(&cluster).await, before);
    let output = cluster.cli(&["store", "migrate"]).await;
    assert!(output.err.contains("Nothing was copied"));

    let _node = cluster.node().await;
    cluster.delivered(&unfinished).await;
    assert_eq!(
        cluster.conversation(),
        ["first \0 words", "re: first \0 words", "unfinished"]
    );
    cluster.telegram.wait_for("re: unsent").await;
    let why = cluster.delivered(&cluster.telegram.say(USER, "next")).await;
    assert_eq!(why["inbox_id"], 5);
}
