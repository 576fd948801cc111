//! Keys that are late or missing, and what becomes of the bot's device.

use serde_json::json;

use super::people::{PASSWORD, People, text};
use super::{Synapse, connected, running};
use crate::doctor::{assert_has, findings};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, assert_fields};
use crate::world::World;

#[tokio::test]
async fn a_message_waits_through_a_crash_for_its_key_and_the_device_stays() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    on_both_stores(async |store| {
        let (people, world, gateway) = running(&server, store).await;
        let (room, plain) = (people.dm(true).await, people.dm(false).await);
        people.ask(&room, "hello").await;
        let devices = people.bots_devices().await;
        assert!(matches!(devices[..], [(_, true)]), "{devices:?}");

        people.run(json!(["hold_keys", people.ann, room])).await;
        people.say(&room, "late").await;
        world
            .delivered(&people.say(&plain, "the sync has moved on").await)
            .await;
        assert!(!world.model.questions().concat().contains("late"));
        assert!(!gateway.log().contains("CANARY"), "{}", gateway.log());
        gateway.kill().await;

        let _gateway = connected(&world).await;
        people.run(json!(["release_keys", people.ann])).await;
        people.reads(&room, "re: late").await;
        assert_eq!(people.bots_devices().await, devices);
    })
    .await;
}

#[tokio::test]
async fn a_message_whose_key_is_withheld_is_explained_to_its_sender_and_in_why() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let (people, world, _gateway) = running(&server, "").await;
    let (ann, room) = (&people.ann, people.dm(true).await);
    people.run(json!(["hold_keys", ann, room])).await;
    let message = people.say(&room, "secret").await;
    let path = format!("rooms/{room}/event/{}", text(&message["id"]));
    let mut withheld = people.call(ann, "GET", &path, json!({})).await["content"].take();
    withheld["code"] = "m.unverified".into();
    withheld["room_id"] = json!(room);
    let to_bot = json!({ "messages": { &people.bot: { "*": withheld } } });
    people
        .call(ann, "PUT", "sendToDevice/m.room_key.withheld/1", to_bot)
        .await;

    people
        .reads(&room, "I could not decrypt a message from you")
        .await;
    let why = world.outcome_is(&message, "refused").await;
    assert_contains_all(&why.to_string(), &["has withheld the key (m.unverified)"]);
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn what_waits_is_encrypted_if_its_room_has_been_meanwhile_and_a_leaver_gets_no_key() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let (people, world, gateway) = running(&server, "").await;
    let (ann, room) = (&people.ann, people.group(false).await);
    let send = async |words| {
        world
            .cli(&["send", "--platform", "matrix", "--chat", &room, words])
            .await
    };
    gateway.terminate().await;
    send("queued").await;
    let settings = json!({ "algorithm": "m.megolm.v1.aes-sha2" });
    people
        .call(
            ann,
            "PUT",
            &format!("rooms/{room}/state/m.room.encryption"),
            settings,
        )
        .await;

    let _gateway = world.run();
    let first = people.reads(&room, "queued").await;
    assert_fields(&first, &json!({ "was_encrypted": true }));
    people
        .call(
            &people.stranger,
            "POST",
            &format!("rooms/{room}/leave"),
            json!({}),
        )
        .await;
    world
        .outcome_is(&people.say(&room, "they have left").await, "not_mentioned")
        .await;
    send("private").await;
    let second = people.reads(&room, "private").await;
    let mut keys = Vec::new();
    for message in [first, second] {
        let path = format!("rooms/{room}/event/{}", text(&message["event_id"]));
        keys.push(text(
            &people.call(ann, "GET", &path, json!({})).await["content"]["session_id"],
        ));
    }
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test]
async fn the_keys_come_back_with_a_backup_and_a_removed_device_is_replaced() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let (people, old, gateway) = running(&server, "").await;
    let room = people.dm(true).await;
    old.delivered(&people.say(&room, "before the backup").await)
        .await;
    let devices = people.bots_devices().await;
    let folder = tempfile::TempDir::new().unwrap();
    let backup = folder.path().join("copy");
    let backup = backup.to_str().unwrap();
    assert_eq!(old.cli(&["backup", backup]).await.code, Some(0));
    people.ask(&room, "after the backup").await;
    gateway.terminate().await;

    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let restored = world.cli(&["restore", backup]).await;
    assert_eq!(restored.code, Some(0), "{}", restored.err);
    world.configure(&people.config());
    let mut gateway = connected(&world).await;
    people.ask(&room, "after the restore").await;
    assert_eq!(people.bots_devices().await, devices);
    assert_eq!(people.texts(&room).await.len(), 3);

    let user = json!({ "type": "m.id.user", "user": people.bot });
    let auth = json!({ "type": "m.login.password", "identifier": user, "password": PASSWORD });
    let removal = json!({ "devices": [devices[0].0], "auth": auth });
    people
        .call(&people.bot, "POST", "delete_devices", removal)
        .await;
    // This ends the poll that is under way.
    people
        .react(
            &people.ann,
            &room,
            &text(&people.reads(&room, "restore").await["event_id"]),
            "👍",
        )
        .await;
    gateway.logged_after("matrix: connected", 2).await;
    people.ask(&room, "after the removal").await;
    let replaced = people.bots_devices().await;
    assert!(
        matches!(&replaced[..], [(id, true)] if *id != devices[0].0),
        "{replaced:?}"
    );
}

#[tokio::test]
async fn an_identity_from_another_client_is_kept_and_its_recovery_key_signs_the_device() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let people = People::on(&server).await;
    let recovery_key = text(&people.run(json!(["set_up_recovery", people.bot])).await);
    let world = World::new(&people.config()).await;
    assert_has(
        &findings(&world).await,
        &[("warning matrix", "recovery_key")],
    );
    let gateway = connected(&world).await;
    assert_contains_all(&gateway.log(), &["is not cross-signed"]);
    assert!(matches!(people.bots_devices().await[..], [(_, false)]));
    gateway.terminate().await;

    let with_key =
        |key: &str| world.configure(&format!("{}matrix.recovery_key = '{key}'", people.config()));
    with_key("EsTc wrong words");
    assert_has(
        &findings(&world).await,
        &[("fault matrix", "does not open")],
    );
    with_key(&recovery_key);
    let _gateway = connected(&world).await;
    assert!(matches!(people.bots_devices().await[..], [(_, true)]));
}
