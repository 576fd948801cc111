//! What plugins can do about people.

use serde_json::json;

use super::{ADMIN, DESK, STAFF, WITH_ADMIN};
use crate::parked::on_both_stores;
use crate::support::assert_contains_all;
use crate::world::{OTHER, USER, World};

const DOORMAN: &str = r#"
import time

def register(ctx):
    def admit(text, source):
        if text == "spam":
            try:
                ctx.ban(source, until=time.time() + 3600, reason="spam")
            except Exception as error:
                record(error=str(error))
            return {"action": "handled"}
        if text == "refund":
            record(roles=ctx.roles(source), opened=ctx.hand_off(source, "A refund."))
            ctx.audit("refund_asked", source, "order 7")

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_command("done", lambda args, source: str(ctx.hand_back(source)))
"#;

#[tokio::test]
async fn a_plugin_bans_hands_off_reads_roles_and_writes_the_audit_log() {
    on_both_stores(async |store| {
        let world = World::new(&format!(
            "plugins.enabled = ['doorman']\nroles.vip.users.telegram = [{USER}]\n\
             {DESK}\n{WITH_ADMIN}\n{store}"
        ))
        .await;
        world.plugin("doorman", DOORMAN);
        let _gateway = world.run();
        world
            .outcome_is(&world.telegram.say(USER, "refund"), "paused")
            .await;
        assert_eq!(
            world.records(1).await,
            [json!({ "roles": ["vip"], "opened": true })]
        );
        world.shown_in(STAFF, "User1001: refund").await;
        world.delivered(&world.telegram.say(USER, "/done")).await;
        world
            .shown_in(USER, "You are talking to the bot again.")
            .await;

        for user in [OTHER, ADMIN] {
            world
                .outcome_is(&world.telegram.say(user, "spam"), "handled")
                .await;
        }
        world
            .outcome_is(&world.telegram.say(OTHER, "hi"), "unauthorized")
            .await;
        assert_contains_all(&world.records(2).await[1].to_string(), &["admin"]);
        assert_eq!(world.model.requests().len(), 0);
        assert_eq!(
            world.audited().await,
            [
                "handoff by plugin doorman about 1001",
                "refund_asked by plugin doorman about 1001",
                "handback by plugin doorman about 1001",
                "ban by plugin doorman about 1002",
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn plugins_hear_of_an_erasure_and_one_that_fails_does_not_stop_it() {
    on_both_stores(async |store| {
        let world = World::new(&format!("plugins.enabled = ['broken', 'tidy']\n{store}")).await;
        let hook = "def register(ctx):\n    ctx.register_hook('on_user_erase', lambda";
        world.plugin("broken", &format!("{hook}: 1 / 0)"));
        world.plugin(
            "tidy",
            &format!("{hook} platform, user_id, session_keys: record(who=[platform, user_id], keys=session_keys))"),
        );
        let _gateway = world.run();
        world.delivered(&world.telegram.say(USER, "hi")).await;

        let output = world.cli(&["users", "erase", "telegram", "1001", "--yes"]).await;
        assert_eq!(output.code, Some(1));
        assert_contains_all(&output.out, &["`broken` has failed"]);
        assert_eq!(
            world.records(1).await,
            [json!({ "who": ["telegram", "1001"], "keys": ["agent:main:telegram:dm:1001"] })]
        );
        assert_eq!(world.json(&["sessions"]).await, json!([]));
    })
    .await;
}
