//! People with and without a phone number, and whose number changes.

use serde_json::{Value, json};

use super::{ANN, hours_ago, running};
use crate::support::assert_fields;
use crate::world::World;

impl World {
    /// Has someone with these ids write, and returns the entry in `lanegate why`.
    async fn written_by(&self, phone: Option<&str>, scoped_id: &str, outcome: &str) -> Value {
        let ids = json!({ "from": phone, "from_user_id": scoped_id });
        let message = self
            .whatsapp
            .say_with("1", "text", json!({ "body": "hello" }), ids);
        self.outcome_is(&message, outcome).await;
        self.delivered(&message).await
    }

    fn last_request(&self) -> Value {
        self.whatsapp.posted().pop().unwrap().request().clone()
    }
}

#[tokio::test]
async fn someone_with_no_number_is_reached_by_their_scoped_id() {
    let (world, _gateway) = running("whatsapp.allow_users = ['US.13']").await;
    let answer = world.ask("US.13", "hello").await;
    assert_fields(
        answer.request(),
        &json!({ "recipient": "US.13", "to": null }),
    );

    let why = world.written_by(Some("1555"), "US.13", "replied").await;
    assert_eq!(why["user_id"], "US.13");
}

#[tokio::test]
async fn someone_who_hides_or_changes_their_number_keeps_their_access_and_session() {
    let (world, _gateway) = running("").await;
    let first = world.written_by(Some(ANN), "DE.1", "replied").await;
    let hidden = world.written_by(None, "DE.1", "replied").await;

    let change = json!({ "type": "user_changed_number", "wa_id": "4911", "user_id": "DE.2" });
    world
        .whatsapp
        .say_with(ANN, "system", change, json!({ "from_user_id": "DE.1" }));
    let moved = world.written_by(Some("4911"), "DE.2", "replied").await;
    assert_eq!(world.last_request()["to"], "4911");
    for later in [hidden, moved] {
        assert_fields(
            &later,
            &json!({ "user_id": ANN, "session_key": first["session_key"] }),
        );
    }
}

#[tokio::test]
async fn the_next_owner_of_a_number_gets_neither_the_access_nor_the_chat() {
    let (world, _gateway) = running("").await;
    world.written_by(Some(ANN), "DE.1", "replied").await;
    let why = world.written_by(Some(ANN), "DE.9", "pairing_offered").await;
    assert_fields(&why, &json!({ "user_id": "DE.9", "chat_id": "DE.9" }));
    world.written_by(None, "DE.1", "replied").await;
    assert_fields(
        &world.last_request(),
        &json!({ "recipient": "DE.1", "to": null }),
    );
}

#[tokio::test]
async fn a_number_that_was_left_stays_so_when_an_old_change_comes_again() {
    let (world, _gateway) = running("").await;
    let change = |old: &str, new: &str, hours| {
        let mut fields = hours_ago(hours);
        fields["from_user_id"] = Value::Null;
        world
            .whatsapp
            .say_with(old, "system", json!({ "wa_id": new }), fields);
    };
    change(ANN, "4911", 2);
    change("4911", "4922", 1);
    world.written_by(Some(ANN), "DE.9", "pairing_offered").await;
    world.written_by(Some("4922"), "DE.3", "replied").await;
    change("4911", "4933", 2);
    world.whatsapp.sender().all_answered().await;

    // A send may name the person's new number, too.
    world.send_to("4922", "news").await;
    assert_eq!(world.whatsapp.wait_for("news").await.chat_id(), "4922");
}

#[tokio::test]
async fn erasing_a_person_leaves_none_of_their_ids() {
    let (world, gateway) = running("").await;
    world.ask(ANN, "hello").await;
    world.ask("4966", "I am a stranger").await;
    gateway.terminate().await;
    world
        .cli(&["users", "erase", "whatsapp", "4966", "--yes"])
        .await;
    let erased = world
        .cli(&["users", "erase", "whatsapp", ANN, "--yes"])
        .await;
    assert_eq!(erased.code, Some(0), "{}", erased.err);
    let stored = std::fs::read(world.path("lanegate.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("DE.49"));
}

#[tokio::test]
async fn a_number_that_is_written_with_spaces_lets_no_other_in() {
    let (world, mut gateway) = running("whatsapp.allow_users = ['+49 1519999']").await;
    gateway.logs("`+49 1519999` matches nothing").await;
    world
        .written_by(Some("1519999"), "US.1", "pairing_offered")
        .await;
}
