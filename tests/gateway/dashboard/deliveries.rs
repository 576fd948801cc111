//! Sends that are stuck.

use lanegate_testkit::Fault;
use serde_json::json;

use super::in_both_setups;
use crate::support::wait_until;
use crate::world::{OTHER, USER, World};

fn refuse_next(world: &World) {
    let refusal = Fault::Refuse(403, "Forbidden: bot was blocked by the user".into());
    world.telegram.fail_next("sendMessage", refusal);
}

#[tokio::test]
async fn stuck_sends_show_their_text_and_no_undelivered_reply_reads_as_replied() {
    in_both_setups(async |setup| {
        let world = World::new(&setup.config).await;
        let (_gateway, api, browser) = setup.open(&world).await;
        browser.open_tab("Deliveries").await;
        for (user, text) in [(USER, "older"), (OTHER, "newer")] {
            refuse_next(&world);
            world.telegram.say(user, text);
            browser.shows("#stuck", &format!("re: {text}")).await;
        }
        browser.looks_right("deliveries").await;

        // A third send fails while the pointer rests on a button, and must not take its place.
        let drop = browser.control("#stuck li", "re: newer", "Drop").await;
        browser.point_at(&drop).await;
        refuse_next(&world);
        let news = json!({ "route": { "platform": "telegram", "chat_id": 3 }, "text": "news" });
        api.post("/v1/send", news).await;
        browser.shows("#tabs", "Deliveries\n3").await;
        browser.refreshed().await;
        assert_eq!(browser.count("#stuck li").await, 2);
        assert_eq!(api.post("/dashboard/outbox/3/drop", json!({})).await.0, 200);
        browser.click(&drop).await;
        browser
            .shows("#confirm", "Drop the reply to telegram 1002?")
            .await;
        browser
            .double_click("#go-ahead", browser.counts("#stuck li", 1))
            .await;
        assert_eq!(browser.count("dialog[open]").await, 0);
        let stuck = async || api.get("/dashboard/outbox").await.1["sends"][0].clone();
        let before = stuck().await;
        assert_eq!(before["text"], "re: older");

        refuse_next(&world);
        browser.press("#stuck li", "re: older", "Retry").await;
        browser
            .confirm("re: older", "Trying the reply to telegram 1001 again")
            .await;
        browser.shows("#stuck", "2 attempts").await;
        assert_eq!(stuck().await["queued_at"], before["queued_at"]);

        world
            .telegram
            .fail_next("sendMessage", Fault::RetryAfter(600));
        world.telegram.say(OTHER, "later");
        browser.open_tab("Conversations").await;
        for state in ["retrying reply", "reply dropped", "not delivered"] {
            browser.shows("#messages", state).await;
        }
        assert_eq!(browser.count("#messages .badge.good").await, 0);
    })
    .await;
}

#[tokio::test]
async fn any_number_of_stuck_sends_can_be_paged_through_and_retried_at_once() {
    in_both_setups(async |setup| {
        let world = World::new(&setup.config).await;
        let (_gateway, api, browser) = setup.open(&world).await;
        for chat in 1..=55 {
            refuse_next(&world);
            let send =
                json!({ "route": { "platform": "telegram", "chat_id": chat }, "text": "news" });
            assert_eq!(api.post("/v1/send", send).await.0, 202);
        }
        browser.open_tab("Deliveries").await;
        browser.shows("#stuck h2", "55 stuck sends").await;
        browser.press(".pager", "", "Older").await;
        browser.counts("#stuck li", 5).await;

        browser.press("#stuck", "", "Retry all").await;
        browser
            .confirm("every stuck send", "being tried again")
            .await;
        browser.shows("#stuck", "Nothing is stuck").await;
        wait_until("55 sends", async || world.telegram.posted().len() == 55).await;
        browser.shows("#status", "Healthy").await;
    })
    .await;
}
