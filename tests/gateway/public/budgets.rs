//! Budgets.

use lanegate_testkit::{FakeModel, Script};
use serde_json::{Value, json};

use super::{ADMIN, GROUP, WITH_ADMIN};
use crate::parked::on_both_stores;
use crate::reload::reload;
use crate::reminders::create;
use crate::support::{assert_contains_all, assert_fields, wait_until};
use crate::workspace::UNASKED;
use crate::world::{OTHER, USER, World};

const REFUSAL: &str = "The limit on use has been reached. It resets at 2";

/// A line of config. The period is the longest, so that it hardly ever ends during a test.
pub(crate) fn budget(per: &str, limit: &str) -> String {
    format!("budgets = [{{ per = '{per}', period = 'month', {limit} }}]")
}

impl World {
    /// Waits until the fullest budget has been used this much.
    async fn has_used(&self, amount: Value) {
        wait_until(&format!("{amount} to be used"), async || {
            self.json(&["usage", "--budgets"]).await[0]["used"] == amount
        })
        .await;
    }

    /// Has the user ask in twenty topics at once, and counts the answers.
    pub(crate) async fn answers_of_twenty(&self) -> usize {
        let ask = |topic| {
            self.telegram
                .say_in_forum(USER, GROUP, Some(topic), "@test_bot slow")
        };
        let hold = self.model.hold("slow");
        let messages: Vec<_> = (2..22).map(ask).collect();
        self.model.asked("slow", 1).await;
        self.reaches_lane(&messages[19]).await;
        drop(hold);
        let mut answers = 0;
        for message in &messages {
            let why = self
                .why(message, "an outcome", |why| why["outcome"] != "pending")
                .await;
            answers += usize::from(why["outcome"] == "replied");
        }
        answers
    }
}

#[tokio::test]
async fn a_persons_budget_holds_across_chats_and_crashes_and_they_are_told_once() {
    on_both_stores(async |store| {
        let config = format!("{}\n{store}", budget("user", "tokens = 60"));
        let (world, gateway) = World::running(&config).await;
        world.delivered(&world.telegram.say(USER, "one")).await;
        world
            .delivered(&world.say_in(USER, GROUP, "@test_bot two"))
            .await;
        world.delivered(&world.telegram.say(USER, "three")).await;
        gateway.kill().await;

        let _gateway = world.run();
        for text in ["four", "five"] {
            let why = world
                .outcome_is(&world.telegram.say(USER, text), "refused")
                .await;
            assert_contains_all(&why["stages"].to_string(), &["tokens per user and month"]);
        }
        world.delivered(&world.telegram.say(OTHER, "six")).await;
        world.delivered(&world.telegram.say(USER, "/usage")).await;

        assert_eq!(world.model.requests().len(), 4);
        let shown = world.texts_in(USER);
        assert_eq!(shown.len(), 4, "{shown:?}");
        assert!(shown[2].starts_with(REFUSAL) && shown[2].contains("-01 00:00"));
        assert_contains_all(&shown[3], &["tokens per user and month: 75 of 60"]);
    })
    .await;
}

#[tokio::test]
async fn parallel_threads_multiply_neither_messages_nor_tokens() {
    for limit in ["messages = 3", "tokens = 60"] {
        on_both_stores(async |store| {
            let (world, _gateway) =
                World::running(&format!("{}\n{store}", budget("user", limit))).await;
            assert_eq!(world.answers_of_twenty().await, 3, "{limit}");
            assert_eq!(world.model.requests().len(), 3);
        })
        .await;
    }
}

#[tokio::test]
async fn a_turn_stops_between_its_steps_and_overshoots_by_one_call() {
    on_both_stores(async |store| {
        let config = format!("{}\n{UNASKED}\n{store}", budget("user", "tokens = 30"));
        let world = World::with_tools(&config).await;
        let _gateway = world.run();
        world.script_command("first!", "echo second!");
        world.script_command("second!", "touch third");
        let message = world.begin_command("echo first!");
        assert_eq!(world.delivered(&message).await["outcome"], "refused");

        assert_eq!(world.model.requests().len(), 2);
        assert!(world.texts_in(USER).pop().unwrap().starts_with(REFUSAL));
        world.has_used(json!(50)).await;
    })
    .await;
}

#[tokio::test]
async fn a_chat_shares_its_budget_and_the_gateways_covers_everyone() {
    let config = "budgets = [{ per = 'chat', period = 'month', messages = 2 }, \
                  { per = 'gateway', period = 'month', messages = 3 }]";
    let (world, _gateway) = World::running(config).await;
    let cases = [
        (USER, Some(2), "replied"),
        (OTHER, Some(3), "replied"),
        (USER, Some(4), "refused"),
    ];
    for (user, topic, outcome) in cases {
        let message = world
            .telegram
            .say_in_forum(user, GROUP, topic, "@test_bot hi");
        world.outcome_is(&message, outcome).await;
    }
    world
        .outcome_is(&world.telegram.say(USER, "hi"), "replied")
        .await;
    world
        .outcome_is(&world.telegram.say(OTHER, "hi"), "refused")
        .await;
    world
        .outcome_is(&world.telegram.say(OTHER, "/new"), "command")
        .await;
}

#[tokio::test]
async fn roles_choose_a_budget_and_a_raised_limit_keeps_the_count() {
    let config = |most: u32| {
        format!(
            "{WITH_ADMIN}\nroles.paying.users.telegram = [{OTHER}]\nbudgets = [\n\
             {{ per = 'user', period = 'month', messages = {most}, except_roles = ['Paying', 'admin'] }},\n\
             {{ per = 'user', period = 'month', messages = 2, roles = ['paying'] }}]"
        )
    };
    let (world, mut gateway) = World::running(&config(1)).await;
    let answers = async |user| {
        let mut count = 0;
        for _ in 0..3 {
            let message = world.telegram.say(user, "hi");
            let why = world
                .why(&message, "an outcome", |why| why["outcome"] != "pending")
                .await;
            count += usize::from(why["outcome"] == "replied");
        }
        count
    };
    assert_eq!(
        [
            answers(USER).await,
            answers(OTHER).await,
            answers(ADMIN).await
        ],
        [1, 2, 3]
    );
    world.configure(&config(3));
    reload(&mut gateway).await;
    assert_eq!(answers(USER).await, 2);
}

#[tokio::test]
async fn the_owner_is_warned_once_at_four_fifths_and_once_when_all_is_used() {
    on_both_stores(async |store| {
        let config = format!(
            "{}\ntelegram.home_chat = 99\n{store}",
            budget("gateway", "messages = 5")
        );
        let (world, gateway) = World::running(&config).await;
        for _ in 0..4 {
            world.delivered(&world.telegram.say(USER, "hi")).await;
        }
        world
            .shown_in(99, "80% of a budget is used by the gateway: 4 of 5")
            .await;
        gateway.terminate().await;

        let _gateway = world.run();
        world.delivered(&world.telegram.say(USER, "hi")).await;
        world
            .shown_in(99, "A budget is used up by the gateway: 5 of 5")
            .await;
        assert_eq!(world.texts_in(99).len(), 2);
    })
    .await;
}

#[tokio::test]
async fn cost_comes_from_the_prices_unless_the_provider_reports_it() {
    on_both_stores(async |store| {
        let prices = "prices.Test-Model = { input = 1000, output = 2000 }";
        let config = format!("{}\n{prices}\n{store}", budget("user", "cost = 0.5"));
        let (world, _gateway) = World::running(&config).await;
        world.delivered(&world.telegram.say(USER, "one")).await;
        world.has_used(json!(0.03)).await;

        let choice = json!({ "message": { "role": "assistant", "content": "Dear." }, "finish_reason": "stop" });
        let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1, "cost": 0.47 });
        world.model.script("two", Script::Body(json!({ "choices": [choice], "usage": usage })));
        world.delivered(&world.telegram.say(USER, "two")).await;
        world.outcome_is(&world.telegram.say(USER, "three"), "refused").await;
        world.has_used(json!(0.5)).await;
    })
    .await;
}

#[tokio::test]
async fn a_stopped_call_is_charged_a_guess_and_a_failed_one_nothing() {
    on_both_stores(async |store| {
        let config = format!("{}\n{store}", budget("user", "tokens = 30, messages = 2"));
        let (world, _gateway) = World::running(&config).await;
        for _ in 0..3 {
            world.model.script("bad", Script::Fail(400, "no".into()));
            world
                .outcome_is(&world.telegram.say(USER, "bad"), "failed")
                .await;
        }

        let _hold = world.model.hold("slow");
        world.telegram.say(USER, "slow");
        world.model.asked("slow", 1).await;
        world.delivered(&world.telegram.say(USER, "/stop")).await;
        let why = world
            .outcome_is(&world.telegram.say(USER, "more"), "refused")
            .await;
        assert_contains_all(&why["stages"].to_string(), &["tokens per user"]);
    })
    .await;
}

#[tokio::test]
async fn a_crash_during_a_call_frees_its_hold_and_counts_the_message_once() {
    on_both_stores(async |store| {
        let config = format!("{}\n{store}", budget("user", "tokens = 100, messages = 2"));
        let (world, gateway) = World::running(&config).await;
        let hold = world.model.hold("slow");
        let message = world.telegram.say(USER, "slow");
        world.model.asked("slow", 1).await;
        gateway.kill().await;
        drop(hold);

        let _gateway = world.run();
        world.outcome_is(&message, "replied").await;
        world
            .outcome_is(&world.telegram.say(USER, "two"), "replied")
            .await;
        world
            .outcome_is(&world.telegram.say(USER, "three"), "refused")
            .await;
    })
    .await;
}

#[tokio::test]
async fn transcriptions_summaries_reminders_and_injected_messages_count() {
    on_both_stores(async |store| {
        let world = World::new("").await;
        world.configure(&format!(
            "agent.transcription.base_url = '{}'\nagent.tools = ['cronjob']\n\
             plugins.enabled = ['nudge']\n{}\n{store}",
            world.model.url(),
            budget("user", "tokens = 1000000"),
        ));
        world.plugin(
            "nudge",
            "def register(ctx):
    ctx.register_command('nudge', lambda args, source: ctx.inject(source, 'nudged') and None)",
        );
        let _gateway = world.run();
        let note = world
            .telegram
            .file("a.oga", "audio/ogg", &FakeModel::voice_note("hello"));
        let fields = json!({ "text": null, "voice": note });
        world
            .delivered(&world.telegram.say_with(USER, "", fields))
            .await;
        world.has_used(json!(18 + 25)).await;

        world.telegram.say(USER, "/nudge");
        world.has_used(json!(18 + 2 * 25)).await;
        world
            .model
            .script("remind me", Script::call("cronjob", create("1s", "Water.")));
        world.telegram.say(USER, "remind me");
        world.has_used(json!(18 + 5 * 25)).await;
        world
            .delivered(&world.telegram.say(USER, "/compress"))
            .await;
        world.has_used(json!(18 + 6 * 25)).await;

        let tallies = world.json(&["usage", "--budgets"]).await;
        assert_fields(
            &tallies[0],
            &json!({ "subject": "user telegram 1001", "limit": 1_000_000 }),
        );
    })
    .await;
}

#[tokio::test]
async fn a_message_past_its_budget_interrupts_nobody() {
    let config = format!(
        "{}\nsessions.busy = 'interrupt'",
        budget("user", "messages = 1")
    );
    let (world, _gateway) = World::running(&config).await;
    let say = |user, text| world.telegram.say_in_forum(user, GROUP, Some(5), text);
    world.delivered(&say(OTHER, "@test_bot hi")).await;
    let hold = world.model.hold("slow");
    let running = say(USER, "@test_bot slow");
    world.model.asked("slow", 1).await;
    let late = say(OTHER, "@test_bot again");
    world.reaches_lane(&late).await;
    drop(hold);
    world.outcome_is(&running, "replied").await;
    world.outcome_is(&late, "refused").await;
}

#[tokio::test]
async fn a_message_that_another_budget_stops_before_its_first_call_is_not_counted() {
    let config = "budgets = [{ per = 'gateway', period = 'month', tokens = 20 }, \
                  { per = 'user', period = 'month', messages = 5 }]";
    let (world, _gateway) = World::running(config).await;
    let hold = world.model.hold("slow");
    world.telegram.say(USER, "slow");
    world.model.asked("slow", 1).await;
    let late = world.telegram.say(OTHER, "me too");
    world
        .why(&late, "its turn", |why| {
            why["stages"].to_string().contains("agent")
        })
        .await;
    drop(hold);
    world.outcome_is(&late, "refused").await;
    let tallies = world.json(&["usage", "--budgets"]).await;
    let is_others = |tally: &&Value| tally["subject"] == "user telegram 1002";
    assert!(
        tallies
            .as_array()
            .unwrap()
            .iter()
            .filter(is_others)
            .all(|tally| tally["used"] == 0)
    );
}
