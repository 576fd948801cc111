//! The header, the title and the figures, through failures, recoveries and restarts.

use lanegate_testkit::{Fault, Script};
use serde_json::json;

use super::safety::QUOTING_PLUGIN;
use super::{Browser, in_both_setups};
use crate::listener::{Api, TOKEN};
use crate::world::{OTHER, USER, World};

impl Browser {
    async fn warns_of(&self, trouble: &str, details: &str) {
        self.shows("#status", trouble).await;
        self.shows("#troubles", details).await;
        assert!(!self.text("#status").await.contains("Healthy"));
        assert!(
            self.value("document.title")
                .await
                .to_string()
                .contains(trouble)
        );
    }

    async fn is_healthy(&self) {
        self.shows("#status", "Healthy").await;
        assert_eq!(self.text("#troubles").await, "");
        assert!(
            !self
                .value("document.title")
                .await
                .to_string()
                .contains("failing")
        );
    }
}

#[tokio::test]
async fn failures_show_at_once_for_their_profile_outlast_a_restart_and_clear_on_recovery() {
    in_both_setups(async |setup| {
        let config = format!(
            "plugins.enabled = ['quoting']
             profiles.shop.plugins.enabled = ['quoting']
             routes = [{{ platform = 'telegram', chat_id = {OTHER}, profile = 'shop' }}]"
        );
        let world = World::new(&setup.with(&config)).await;
        world.plugin("quoting", QUOTING_PLUGIN);
        let (gateway, api, browser) = setup.open(&world).await;
        browser.shows("#messages", "No message yet").await;
        browser.looks_right("overview-empty").await;

        world.model.script("broken", Script::Fail(400, "no".into()));
        world
            .outcome_is(&world.telegram.say(OTHER, "broken"), "failed")
            .await;
        world.delivered(&world.telegram.say(USER, "fine")).await;
        browser
            .warns_of("Turns failing", "Profile shop: The last turn has failed")
            .await;
        browser
            .warns_of(
                "Plugin failing",
                "Profile shop: The plugin quoting has failed",
            )
            .await;
        browser.shows("#hooks", "ValueError: broken").await;
        browser.looks_right("overview-failing").await;

        gateway.terminate().await;
        browser
            .warns_of("No answer from the gateway", "cannot be reached")
            .await;
        let mut gateway = world.run();
        Api::of(&mut gateway).await;
        browser
            .warns_of("Turns failing", "Profile shop: The last turn has failed")
            .await;
        assert!(!browser.text("#troubles").await.contains("Profile default"));
        for (profile, failed) in [("default", 0), ("shop", 1)] {
            let state = api
                .get(&format!("/dashboard/state?profile={profile}"))
                .await
                .1;
            let interval = &state["timeline"]["intervals"][0];
            let runs = &state["hook_runs"][0];
            assert_eq!(
                json!([
                    interval["messages"],
                    interval["failed"],
                    runs["runs"],
                    runs["failures"]
                ]),
                json!([1, failed, 1, failed]),
                "{state}"
            );
        }
        browser.shows("#figures", "2\nmessages in 30 min").await;
        browser.write("[name=profile]", "shop").await;
        browser.shows("#figures", "1\nmessages in 30 min").await;

        world.delivered(&world.telegram.say(OTHER, "fine")).await;
        browser.is_healthy().await;
    })
    .await;
}

#[tokio::test]
async fn a_refused_key_a_refused_send_and_a_changed_token_are_each_explained() {
    in_both_setups(async |setup| {
        let world = World::new(&setup.config).await;
        let (gateway, _, browser) = setup.open(&world).await;
        world.model.script("locked", Script::Fail(401, "no".into()));
        world.delivered(&world.telegram.say(USER, "locked")).await;
        browser
            .warns_of("Model failing", "refuses the API key")
            .await;
        world.delivered(&world.telegram.say(USER, "hi")).await;
        browser.is_healthy().await;

        world
            .telegram
            .fail_next("sendMessage", Fault::Refuse(403, "Forbidden".into()));
        world.telegram.say(USER, "blocked");
        browser
            .warns_of(
                "Deliveries failing",
                "The last send to telegram was given up",
            )
            .await;
        world.delivered(&world.telegram.say(OTHER, "hi")).await;
        browser.is_healthy().await;
        assert_eq!(
            browser.value("document.title").await,
            "(1) Overview · Lanegate"
        );

        gateway.signal("STOP").await;
        browser
            .warns_of(
                "No answer from the gateway",
                "has not answered in 8 seconds",
            )
            .await;
        gateway.signal("CONT").await;
        browser.is_healthy().await;

        let changed = "another-token-0123456789";
        world.configure(&setup.config.replace(TOKEN, changed));
        gateway.signal("HUP").await;
        browser
            .shows("#refusal", "no longer accepts your token")
            .await;
        browser.looks_right("sign-in").await;
        browser.write("#token", "wrong\n").await;
        browser.shows("#refusal", "not the gateway's").await;
        browser.write("#token", &format!("{changed}\n")).await;
        browser.is_healthy().await;
    })
    .await;
}
