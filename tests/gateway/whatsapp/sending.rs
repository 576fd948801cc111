//! Buttons, files, errors, and what becomes of a send after WhatsApp has accepted it.

use lanegate_testkit::{Fault, Script};
use serde_json::{Value, json};

use super::{ANN, ON, running};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, assert_fields, texts};
use crate::world::World;

impl World {
    /// Waits until the answer to `message` has got this far, and returns its row.
    async fn answer_is(&self, message: &Value, progress: &str) -> Value {
        let has_it = |why: &Value| why["sends"][0]["progress"] == progress;
        self.why(message, progress, has_it).await["sends"][0].take()
    }
}

#[tokio::test]
async fn a_late_failure_shows_in_why_and_the_outbox_and_can_be_retried() {
    on_both_stores(async |store| {
        let (world, gateway) = running(store).await;
        let whatsapp = &world.whatsapp;
        whatsapp.stop_statuses();
        let message = whatsapp.say(ANN, "hello");
        world.answer_is(&message, "accepted").await;
        let shown = world
            .cli(&["why", "--message", message["id"].as_str().unwrap()])
            .await;
        assert_contains_all(&shown.out, &["not delivered yet"]);
        gateway.kill().await;

        let _gateway = world.run();
        whatsapp.report(&whatsapp.posted()[0], "failed", Some(131_042));
        whatsapp.report(&whatsapp.posted()[0], "sent", None);
        let send = world.answer_is(&message, "failed").await;
        assert_contains_all(&send["error"].to_string(), &["131042", "payment method"]);
        assert_eq!(world.outbox_has(1, "failed").await["id"], send["id"]);

        world
            .cli(&["outbox", "retry", &send["id"].to_string()])
            .await;
        world.answer_is(&message, "accepted").await;
        // A copy of the old failure is about the first attempt.
        whatsapp.report(&whatsapp.posted()[0], "failed", Some(131_042));
        whatsapp.report(&whatsapp.posted()[1], "read", None);
        whatsapp.report(&whatsapp.posted()[1], "delivered", None);
        whatsapp.sender().all_answered().await;
        world.answer_is(&message, "read").await;
        assert_eq!(texts(whatsapp), ["re: hello", "re: hello"]);
    })
    .await;
}

#[tokio::test]
async fn a_status_settles_a_send_whose_answer_was_lost() {
    on_both_stores(async |store| {
        let (world, _gateway) = running(store).await;
        let whatsapp = &world.whatsapp;
        whatsapp.stop_statuses();
        whatsapp.fail_next("messages", Fault::LoseAnswer);
        let message = whatsapp.say(ANN, "one");
        world
            .why(&message, "the attempt", |why| {
                why["sends"][0]["attempts"] == 1
            })
            .await;
        whatsapp.say(ANN, "two");
        let sent = whatsapp.wait_for("re: one").await;
        whatsapp.report(&sent, "delivered", None);

        let send = world.answer_is(&message, "delivered").await;
        assert_fields(&send, &json!({ "state": "sent", "error": null }));
        whatsapp.wait_for("re: two").await;
        assert_eq!(texts(whatsapp), ["re: one", "re: two"]);
    })
    .await;
}

#[tokio::test]
async fn a_turn_with_a_tool_costs_one_message() {
    let world = World::with_tools(&format!("{ON}\napprovals.mode = 'off'")).await;
    let _gateway = world.run();
    world.script_command("work", "echo done");
    let hold = world.model.hold("done");
    let message = world.whatsapp.say(ANN, "work");
    world.whatsapp.called("typing", 1).await;
    drop(hold);
    world.delivered(&message).await;
    assert_eq!(world.whatsapp.called("messages", 1).await.len(), 1);
    let typing = world.whatsapp.called("typing", 1).await;
    assert_eq!(typing.len(), 1);
    assert_eq!(typing[0]["message_id"], message["id"]);
}

#[tokio::test]
async fn choices_come_as_buttons_or_as_a_list_or_at_worst_as_text() {
    let world = World::with_tools(ON).await;
    let _gateway = world.run();
    let whatsapp = &world.whatsapp;
    let offer = async |question: &str, choices: Value| {
        let args = json!({ "question": question, "choices": choices });
        world.model.script("help", Script::call("clarify", args));
        let message = whatsapp.say(ANN, "help");
        (message, whatsapp.wait_for(question).await)
    };
    let cases = [
        ("Which drink?", json!(["Tea", "Coffee"]), "button", "Tea"),
        (
            "Which day?",
            json!(["Mon", "Tue", "Wed", "Thu"]),
            "list",
            "Thu",
        ),
        (
            "Which plan?",
            json!(["Free", "The one with priority support"]),
            "list",
            "Free",
        ),
    ];
    for (question, choices, kind, choice) in cases {
        let (message, offered) = offer(question, choices).await;
        assert_eq!(offered.request()["interactive"]["type"], kind);
        whatsapp.press(ANN, &offered, choice);
        assert_contains_all(&world.result_of(&message).await.to_string(), &[choice]);
        world.all_sent().await;
    }

    whatsapp.fail_next("messages", Fault::Refuse(400, "131009".into()));
    let (message, offered) = offer("Which size?", json!(["Small", "Large"])).await;
    let (_, command) = offered.text().split_once("Large: send ").unwrap();
    whatsapp.say(ANN, command.lines().next().unwrap());
    assert_contains_all(&world.result_of(&message).await.to_string(), &["Large"]);
}

#[tokio::test]
async fn a_file_goes_as_the_kind_that_can_show_it() {
    let (world, _gateway) = running("").await;
    world.ask(ANN, "hello").await;
    let picture = b"\x89PNG\r\n\x1a\nmap".to_vec();
    let too_large = [picture.clone(), vec![0; 5_000_000]].concat();
    let cases = [
        ("map.png", picture, "image", "image/png"),
        ("poster.png", too_large, "document", "image/png"),
        ("table.csv", b"a,b".to_vec(), "document", "text/plain"),
    ];
    for (count, (name, content, kind, media_type)) in (1..).zip(cases) {
        std::fs::write(world.path(name), &content).unwrap();
        world
            .cli(&[
                "send",
                "--platform",
                "whatsapp",
                "--chat",
                ANN,
                "--file",
                name,
            ])
            .await;
        let upload = world.whatsapp.called("media", count).await.pop().unwrap();
        assert_eq!(upload["type"], media_type);
        world.all_sent().await;
        let posted = world.whatsapp.posted().pop().unwrap();
        assert_eq!(posted.request()["type"], kind);
        assert!(posted.file() == Some((name, &content)), "{name}");
    }
}

#[tokio::test]
async fn a_refused_send_names_its_cure_and_holds_up_no_other() {
    let (world, _gateway) = running("").await;
    world
        .whatsapp
        .fail_next("messages", Fault::Refuse(400, "131030".into()));
    world.whatsapp.say(ANN, "one");
    world.ask(ANN, "two").await;
    let failed = world.outbox_has(1, "failed").await;
    assert_contains_all(
        &failed["error"].to_string(),
        &["131030", "listed under API Setup"],
    );
}

#[tokio::test]
async fn a_dead_token_is_named_and_what_comes_meanwhile_is_answered_with_a_new_one() {
    let (world, mut gateway) = running("whatsapp.token = 'EAA-CANARY-expired'").await;
    gateway.logs("Make one for a system user").await;
    world.whatsapp.say(ANN, "hello");
    world.whatsapp.sender().all_answered().await;
    gateway.terminate().await;

    world.configure(ON);
    let _gateway = world.run();
    assert_eq!(world.whatsapp.wait_for("re: ").await.text(), "re: hello");
}
