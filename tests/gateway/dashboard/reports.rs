//! Schedules and spending.

use super::in_both_setups;
use crate::support::assert_contains_all;
use crate::world::{OTHER, USER, World};

#[tokio::test]
async fn schedules_are_run_and_paused_and_spending_is_summed_by_day_and_profile() {
    in_both_setups(async |setup| {
        let config = format!(
            "prices.test-model = {{ input = 1000, output = 2000 }}
             budgets = [{{ per = 'gateway', period = 'month', cost = 10 }}]
             profiles.shop.agent.system_prompt = 'Sell.'
             routes = [{{ platform = 'telegram', chat_id = {OTHER}, profile = 'shop' }}]
             [[schedules]]
             name = 'digest'
             cron = '0 9 29 2 *'
             prompt = 'Sum up the week'
             platform = 'telegram'
             chat_id = {USER}"
        );
        let world = World::new(&setup.with(&config)).await;
        let (_gateway, _, browser) = setup.open(&world).await;
        browser.open_tab("Schedules").await;
        browser.press("#schedules li", "digest", "Run now").await;
        browser
            .confirm("Sum up the week", "Running the schedule digest")
            .await;
        browser.shows("#schedules", "replied").await;
        browser.press("#schedules li", "digest", "Pause").await;
        browser.confirm("Pause the schedule digest", "Paused").await;
        browser.shows("#schedules", "paused").await;
        browser.looks_right("schedules").await;
        browser.press("#schedules li", "digest", "Resume").await;
        browser
            .confirm("Resume the schedule digest", "Resumed")
            .await;
        assert_eq!(world.json(&["schedules"]).await[0]["state"], "waiting");

        for user in [USER, OTHER] {
            world.delivered(&world.telegram.say(user, "hi")).await;
        }
        browser.open_tab("Spending").await;
        browser.shows("#spending", "0.09 in all").await;
        assert_contains_all(&browser.text("#models").await, &["test-model", "60", "15"]);
        browser.shows("#budgets", "0.09 of 10.00").await;
        browser.looks_right("spending").await;
        browser.write("[name=profile]", "shop").await;
        browser.shows("#spending", "0.03 in all").await;
    })
    .await;
}
