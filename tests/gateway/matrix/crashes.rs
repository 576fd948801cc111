//! The gateway and the homeserver are killed under load. `LANEGATE_KILLS` makes a longer run.

use std::time::Duration;

use lanegate_test_support::setting;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Synapse, running};

const KILLS_PER_RESTART: u64 = 40;

#[tokio::test]
async fn kills_and_restarts_lose_nothing_and_repeat_nothing() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let mut rng = StdRng::seed_from_u64(setting("LANEGATE_FAULT_SEED", 1));
    let (people, world, mut gateway) =
        running(&server, "agent.history_chars = 200\nagent.compress = false").await;
    let rooms = [people.dm(false).await, people.dm(true).await];
    let mut expected = Vec::new();
    let mut write = async || {
        let words = format!("message {}.", expected.len());
        for room in &rooms {
            // A new key for each message shows that keys are stored before the sync moves on.
            people
                .run(serde_json::json!(["hold_keys", people.ann, room]))
                .await;
            people
                .run(serde_json::json!(["release_keys", people.ann]))
                .await;
            people.say(room, &words).await;
        }
        expected.push(format!("re: {words}"));
        words
    };

    for kill in 0..setting("LANEGATE_KILLS", 8) {
        let words = write().await;
        if kill % KILLS_PER_RESTART == 3 {
            server.restart().await;
        }
        // A message that sees four deaths is rightly suspected of causing them.
        if kill % 3 == 0 {
            for room in &rooms {
                people.reads(room, &words).await;
            }
            write().await;
        }
        // The pause is the point here: it chooses the moment.
        tokio::time::sleep(Duration::from_millis(rng.random_range(0..400))).await;
        gateway.kill().await;
        // Now and then so many come meanwhile that the next sync has a gap.
        for _ in 0..if kill % 8 == 2 { 7 } else { 0 } {
            write().await;
        }
        gateway = world.run();
    }
    let last = write().await;
    for room in &rooms {
        people.reads(room, &last).await;
    }
    world.all_sent().await;
    for room in &rooms {
        assert_eq!(people.texts(room).await, expected);
    }
    assert_eq!(people.bots_devices().await.len(), 1);
    println!("{} messages in each room", expected.len());
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_death_between_a_send_and_its_receipt_makes_no_copy() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let (people, world, gateway) = running(&server, "").await;
    let rooms = [people.dm(false).await, people.dm(true).await];
    gateway.terminate().await;
    for room in &rooms {
        let mut doomed = world.run_after("export LANEGATE_FAIL_POINT=after_send:1");
        let message = people.say(room, "once").await;
        assert_eq!(doomed.exit_code().await, Some(86));
        let gateway = world.run();
        world.delivered(&message).await;
        gateway.terminate().await;
        assert_eq!(people.texts(room).await, ["re: once"]);
    }
}
