//! Deciding on pairing requests in the home chat.

use lanegate_testkit::Posted;
use serde_json::json;

use super::{ADMIN, GROUP, WITH_ADMIN};
use crate::parked::on_both_stores;
use crate::support::wait_until;
use crate::world::{STRANGER, USER, World};

impl World {
    /// Has a stranger write. Returns their request in the home chat.
    async fn request_of(&self, stranger: i64, home: i64) -> Posted {
        self.telegram.say(stranger, "hello");
        let request = self
            .shown_in(home, &format!("(id {stranger}) asks to pair"))
            .await;
        self.all_sent().await;
        request
    }
}

#[tokio::test]
async fn an_admin_decides_with_a_button_and_the_person_hears_the_result() {
    on_both_stores(async |store| {
        let config = format!("telegram.home_chat = {GROUP}\n{WITH_ADMIN}\n{store}");
        let (world, gateway) = World::running(&config).await;
        let welcome = world.request_of(STRANGER, GROUP).await;
        let unwelcome = world.request_of(7777, GROUP).await;
        gateway.kill().await;

        let _gateway = world.run();
        world.telegram.press(USER, &welcome, "Approve");
        world.shown_in(GROUP, "Only an admin may decide").await;
        world.telegram.press(ADMIN, &welcome, "Approve");
        world.shown_in(STRANGER, "You are let in.").await;
        world
            .outcome_is(&world.telegram.say(STRANGER, "thanks"), "replied")
            .await;

        world.telegram.press(ADMIN, &unwelcome, "Deny");
        world
            .shown_in(7777, "My owner has declined your request.")
            .await;
        world.telegram.press(ADMIN, &unwelcome, "Approve");
        world
            .shown_in(GROUP, "That choice has been made already")
            .await;
        world
            .outcome_is(&world.telegram.say(7777, "please"), "unauthorized")
            .await;
        assert_eq!(
            world.audited().await,
            [
                "pairing_approved by telegram 1003 about 6666",
                "pairing_denied by telegram 1003 about 7777"
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn a_home_that_is_a_dm_needs_no_admin_and_the_command_line_can_deny() {
    let (world, _gateway) = World::running(&format!("telegram.home_chat = {USER}")).await;
    let request = world.request_of(STRANGER, USER).await;
    world.telegram.press(USER, &request, "Approve");
    world.shown_in(STRANGER, "You are let in.").await;

    world.request_of(7777, USER).await;
    let pending = world.json(&["pairing", "list"]).await["pending"].clone();
    let id = pending[0]["request_id"].as_str().unwrap();
    world.succeeds(&format!("pairing deny {id}")).await;
    world.shown_in(7777, "declined").await;
    assert_eq!(world.json(&["pairing", "list"]).await["pending"], json!([]));
}

#[tokio::test]
async fn a_hundred_can_ask_in_an_hour_and_the_next_is_told_to_come_back() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(store).await;
        for stranger in 2000..2100 {
            world.telegram.say(stranger, "hello");
        }
        wait_until("a hundred codes", async || {
            world.telegram.posted().len() == 100
        })
        .await;
        let posted = world.telegram.posted();
        assert!(
            posted
                .iter()
                .all(|posted| posted.text().contains("pairing code"))
        );
        world.telegram.say(STRANGER, "hello");
        world
            .shown_in(STRANGER, "Please write again in an hour.")
            .await;
    })
    .await;
}
