//! Pictures and files, both ways.

use lanegate_testkit::{FakeTeams, Fault};
use serde_json::json;

use super::{ANN, DM, GROUP, running};
use crate::parked::on_both_stores;
use crate::support::assert_contains_all;
use crate::world::World;

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\nmap";

async fn send_file(world: &World, chat: &str, name: &str, content: &[u8]) {
    std::fs::write(world.path(name), content).unwrap();
    let output = world
        .cli(&[
            "send",
            "--platform",
            "teams",
            "--chat",
            chat,
            "--file",
            name,
        ])
        .await;
    assert_eq!(output.code, Some(0), "{}", output.err);
}

#[tokio::test]
async fn pictures_and_files_are_fetched_only_from_teams() {
    let (world, _gateway) = running("").await;
    let teams = &world.teams;
    let files = [
        teams.file("", "image/png", PICTURE),
        teams.file("notes.txt", "text/plain", b"buy tea"),
    ];
    world
        .delivered(&teams.say_with(ANN, DM, json!({ "text": "look", "attachments": files })))
        .await;
    assert_contains_all(
        &world.model.requests()[0].to_string(),
        &["data:image/png", "buy tea"],
    );

    let other = FakeTeams::start().await;
    let foreign = [other.file("", "image/png", PICTURE)];
    teams.say_with(
        ANN,
        DM,
        json!({ "text": "and this", "attachments": foreign }),
    );
    world.explains("neither Teams's nor a OneDrive's").await;
    assert_eq!(other.downloads(), 0);
}

#[tokio::test]
async fn a_file_waits_for_consent_through_a_crash_and_holds_up_nothing() {
    on_both_stores(async |store| {
        let (world, gateway) = running(store).await;
        let teams = &world.teams;
        world.delivered(&teams.say(ANN, DM, "hello")).await;
        send_file(&world, DM, "report.txt", b"figures").await;
        let card = teams.wait_for("report.txt").await;
        world.outbox_has(1, "held").await;
        world.delivered(&teams.say(ANN, DM, "meanwhile")).await;
        world.cli(&["outbox", "retry", "--all"]).await;
        gateway.kill().await;

        let _gateway = world.run();
        teams.fail_next("upload", Fault::Refuse(503, String::new()));
        teams.answer_offer(ANN, &card, true);
        world.all_sent().await;
        let posted = teams.posted();
        assert_eq!(posted.len(), 3, "the card is gone: {posted:?}");
        assert_eq!(posted[2].file(), Some(("report.txt", &b"figures"[..])));
    })
    .await;
}

#[tokio::test]
async fn a_declined_file_is_not_uploaded() {
    let (world, _gateway) = running("").await;
    send_file(&world, DM, "report.txt", b"figures").await;
    let card = world.teams.wait_for("report.txt").await;
    world.teams.answer_offer(ANN, &card, false);
    world.explains("the person has declined a file").await;
    world.all_sent().await;
    assert!(world.teams.called("upload", 0).await.is_empty());
}

#[tokio::test]
async fn a_group_gets_a_picture_and_is_told_of_any_other_file() {
    let (world, _gateway) = running("").await;
    send_file(&world, GROUP, "map.png", PICTURE).await;
    send_file(&world, GROUP, "report.txt", b"figures").await;
    world.teams.wait_for("could not send the file").await;
    assert_eq!(world.teams.posted()[0].file(), Some(("map.png", PICTURE)));
}
