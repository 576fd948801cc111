//! Hand-offs and approvals, from the page.

use lanegate_testkit::Fault;
use serde_json::json;

use super::{from, in_both_setups};
use crate::discord::CREATE;
use crate::listener::{Api, LISTENING};
use crate::parked::on_both_stores;
use crate::support::{assert_fields, wait_until};
use crate::world::{USER, World};

const STAFF: i64 = -900;
const DESK: &str = "handoff.platform = 'telegram'\nhandoff.chat_id = -900";

async fn is_told(world: &World, chat: i64, words: &str) {
    wait_until(words, async || {
        world.texts_in(chat).concat().contains(words)
    })
    .await;
}

#[tokio::test]
async fn a_hand_off_is_answered_once_and_handed_back() {
    in_both_setups(async |setup| {
        let world = World::new(&setup.with(DESK)).await;
        let (_gateway, api, browser) = setup.open(&world).await;
        let say = |text| world.telegram.say_with(USER, text, from(USER, "Ann"));
        world.delivered(&say("/human it is late")).await;
        browser.shows("#tabs", "Desk\n1").await;
        browser.open_tab("Desk").await;
        browser.shows("#handoffs", "waiting").await;
        browser.press("#handoffs li", "Ann", "Answer").await;
        browser.shows("#transcript", "it is late").await;

        browser.write("textarea", "It ships").await;
        say("hello?");
        browser.shows("#transcript", "hello?").await;
        assert_eq!(
            browser.value("document.activeElement.value").await,
            "It ships"
        );
        browser.open_tab("People").await;
        browser.back().await;
        browser.shows("#transcript", "hello?").await;
        browser.write("textarea", " on Monday").await;
        browser.press(".reply", "", "Send").await;
        browser
            .shows(".line.bot", "It ships on Monday\n\nStaff")
            .await;
        is_told(&world, USER, "Staff: It ships on Monday").await;
        is_told(&world, STAFF, "was answered from the dashboard").await;
        browser.looks_right("handoff").await;

        let id = &api.get("/dashboard/desk").await.1["handoffs"][0]["id"];
        let path = format!("/dashboard/handoffs/{}/answer", id.as_str().unwrap());
        for _ in 0..2 {
            let repeated = json!({ "text": "only once", "idempotency_key": "k" });
            assert_eq!(api.post(&path, repeated).await.0, 200);
        }
        browser.press(".reply", "", "Hand back").await;
        browser
            .confirm(
                "Hand Ann (telegram user 1001) back",
                "is back with the agent",
            )
            .await;
        assert_eq!(api.post(&path, json!({ "text": "late" })).await.0, 409);
        assert_eq!(world.delivered(&say("thanks")).await["outcome"], "replied");
        let staff_lines = world
            .texts_in(USER)
            .into_iter()
            .filter(|text| text.starts_with("Staff:"));
        assert_eq!(staff_lines.count(), 2);
    })
    .await;
}

#[tokio::test]
async fn staff_hear_when_an_answer_from_the_page_is_refused() {
    on_both_stores(async |store| {
        let config = format!("{LISTENING}\n{DESK}\ndiscord.allow_users = [7]\n{store}");
        let world = World::new(&config).await;
        let mut gateway = world.run();
        let api = Api::of(&mut gateway).await;
        world.discord.identified(1).await;
        let dm = world.discord.dm("7");
        world
            .delivered(&world.discord.say("7", &dm, "!human"))
            .await;
        let refusal = Fault::Refuse(403, "50007".into());
        world.discord.fail_next(CREATE, refusal);

        let id = &api.get("/dashboard/desk").await.1["handoffs"][0]["id"];
        let path = format!("/dashboard/handoffs/{}/answer", id.as_str().unwrap());
        assert_eq!(api.post(&path, json!({ "text": "hello" })).await.0, 200);
        is_told(&world, STAFF, "was not delivered").await;
        assert_eq!(
            api.get("/dashboard/desk").await.1["handoffs"][0]["stuck_sends"],
            1
        );
    })
    .await;
}

#[tokio::test]
async fn a_parked_call_is_shown_exactly_and_approved_or_denied_after_a_restart() {
    in_both_setups(async |setup| {
        let world = World::with_tools(&setup.with(DESK)).await;
        let (gateway, _, browser) = setup.open(&world).await;
        // What looks like a secret is masked for hooks, but whoever approves must see it.
        let command = "API_TOKEN=$(echo hidden-part-0123456789); echo approved >> ran";
        let message = world.begin_command(command);
        world.parked(&message, 1).await;
        world
            .delivered(
                &world
                    .telegram
                    .say_with(1002, "/human my invoice", from(1002, "Bob")),
            )
            .await;
        gateway.terminate().await;
        let _gateway = world.run();

        browser.open_tab("Desk").await;
        browser.shows("#approvals", command).await;
        browser.shows("#status", "Healthy").await;
        browser.looks_right("desk").await;
        browser.press("#approvals li", "approved", "Approve").await;
        browser.confirm(command, "is approved").await;
        world.outcome_is(&message, "replied").await;
        is_told(&world, USER, "— the operator").await;

        let message = world.begin_command("echo denied >> ran");
        browser.press("#approvals li", "denied", "Deny").await;
        browser.confirm("Deny this call", "is denied").await;
        world.outcome_is(&message, "replied").await;
        assert_eq!(world.read("work/ran"), "approved\n");
        let log = world.json(&["audit", "--action", "approval"]).await;
        assert_fields(
            &log[0],
            &json!({ "action": "approval_granted", "by": "dashboard" }),
        );
        assert_fields(
            &log[1],
            &json!({ "action": "approval_denied", "by": "dashboard" }),
        );
    })
    .await;
}

#[tokio::test]
async fn the_token_is_no_second_person_and_only_the_first_decision_counts() {
    let config = format!(
        "{LISTENING}\napprovals.approvers = 'others'\ntelegram.admins = [1003]\ntelegram.require_mention = false"
    );
    let world = World::with_tools(&config).await;
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    world.script_command("go", "echo once >> ran");
    let message = world.telegram.say_in_forum(USER, -100, None, "go");
    world.parked(&message, 1).await;

    let id = &api.get("/dashboard/desk").await.1["approvals"][0]["request_id"];
    for (verb, status) in [("approve", 409), ("deny", 200), ("deny", 404)] {
        let path = format!("/dashboard/approvals/{}/{verb}", id.as_str().unwrap());
        assert_eq!(api.post(&path, json!({})).await.0, status, "{verb}");
    }
    world.outcome_is(&message, "replied").await;
    assert!(!world.path("work/ran").exists());
}
