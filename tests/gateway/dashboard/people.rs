//! Pairing, revoking and banning.

use serde_json::json;

use super::{from, in_both_setups};
use crate::support::assert_contains_all;
use crate::world::{USER, World};

#[tokio::test]
async fn each_decision_hits_only_the_person_it_names() {
    in_both_setups(async |setup| {
        let config = "telegram.admins = [1003]
            telegram.allow_chats = [-100]
            budgets = [{ per = 'user', period = 'month', messages = 5 }]";
        let world = World::new(&setup.with(config)).await;
        let (_gateway, api, browser) = setup.open(&world).await;
        world
            .delivered(&world.telegram.say_with(USER, "hi", from(USER, "Ann")))
            .await;
        for (id, name) in [(61, "First"), (62, "Second")] {
            world
                .delivered(&world.telegram.say_with(id, "hi", from(id, name)))
                .await;
        }
        browser.open_tab("People").await;
        browser.shows("#pairing", "Second").await;
        browser
            .shows("#people", "1 of 5 messages per user and month")
            .await;
        assert_contains_all(
            &browser.text("#people").await,
            &[
                "Ann @handle1001",
                "telegram: in allow_users",
                "telegram: admin",
            ],
        );
        browser.shows("#rules", "-100").await;
        browser.looks_right("people").await;

        let approve = browser.control("#pairing li", "First", "Approve").await;
        browser.double_click(&approve, async {}).await;
        browser
            .shows("#confirm", "Let First (telegram user 61) in?")
            .await;
        assert_eq!(world.json(&["pairing"]).await["approved"], json!([]));
        browser
            .double_click("#go-ahead", browser.counts("#pairing li", 1))
            .await;
        browser
            .shows("#toast", "First (telegram user 61) is let in")
            .await;
        assert_eq!(browser.count("dialog[open]").await, 0);
        let pairing = world.json(&["pairing"]).await;
        assert_eq!(pairing["pending"][0]["user_id"], "62");
        world
            .outcome_is(
                &world.telegram.say_with(61, "now?", from(61, "First")),
                "replied",
            )
            .await;

        browser.press("#pairing li", "Second", "Deny").await;
        browser.confirm("Turn Second", "is turned away").await;
        browser.press("#people li", "First", "Revoke").await;
        browser
            .confirm("Revoke the pairing of First", "no longer paired")
            .await;
        browser.shows("#people", "only by chat or role").await;

        browser.press("#people li", "Ann", "Ban").await;
        browser.write("[name=seconds]", "a day").await;
        browser.write("[name=reason]", "spam").await;
        browser.looks_right("ban").await;
        browser
            .confirm("Ban Ann (telegram user 1001)?", "is banned")
            .await;
        world
            .outcome_is(&world.telegram.say(USER, "again"), "unauthorized")
            .await;
        browser.write("[name=group]", "banned").await;
        browser.counts("#people li", 1).await;
        assert_contains_all(&browser.text("#people").await, &["banned until", "spam"]);
        browser.press("#people li", "Ann", "Lift ban").await;
        browser
            .confirm("Lift the ban on Ann", "no longer banned")
            .await;
        let nobody = json!({ "platform": "telegram", "user_id": "404" });
        assert_eq!(api.post("/dashboard/people/ban", nobody).await.0, 404);

        browser.open_tab("Audit log").await;
        browser.counts("#audit li", 5).await;
        assert_eq!(
            browser.text("#audit").await.matches("by dashboard").count(),
            5
        );
        browser.looks_right("audit").await;
        browser.write("[name=user]", "1001\n").await;
        browser.counts("#audit li", 2).await;
    })
    .await;
}
