//! Hand-offs to staff in a Telegram group, which has no threads.

use lanegate_testkit::{Fault, Posted, Script};
use serde_json::{Value, json};

use super::{ADMIN, DESK, GROUP, STAFF, WITH_ADMIN, as_message, in_group};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, assert_fields, texts, wait_until};
use crate::world::{OTHER, Process, STRANGER, USER, World};

const OPENED: &str = "I have passed this conversation to our staff.";

async fn desk(config: &str) -> (World, Process) {
    World::running(&format!("{DESK}\n{WITH_ADMIN}\n{config}")).await
}

impl World {
    /// Has `user` ask for staff in their DM. Returns the hand-off's id.
    async fn ask_for_staff(&self, user: i64) -> String {
        self.outcome_is(&self.telegram.say(user, "/human"), "command")
            .await;
        self.all_sent().await;
        let open = self.json(&["handoffs"]).await;
        let newest = open.as_array().unwrap().last().unwrap();
        newest["id"].as_str().unwrap().to_owned()
    }

    /// Has `user` write in their DM, and waits until staff have it.
    async fn relayed(&self, user: i64, text: &str) -> Posted {
        self.outcome_is(&self.telegram.say(user, text), "paused")
            .await;
        self.all_sent().await;
        self.shown_in(STAFF, text).await
    }

    fn staff_say(&self, text: &str) -> Value {
        self.say_in(ADMIN, STAFF, text)
    }

    fn staff_reply(&self, to: &Posted, text: &str) -> Value {
        self.reply_to(ADMIN, &as_message(to), text)
    }
}

#[tokio::test]
async fn staff_on_telegram_take_over_a_discord_chat_through_a_crash_and_hand_it_back() {
    on_both_stores(async |store| {
        let (world, gateway) = desk(&format!("discord.allow_users = [7]\n{store}")).await;
        world.discord.identified(1).await;
        let dm = world.discord.dm("7");
        world
            .delivered(&world.discord.say("7", &dm, "where is it?"))
            .await;
        world.discord.say("7", &dm, "!human it is late");
        let card = world.shown_in(STAFF, "Hand-off #").await;
        assert_contains_all(
            card.text(),
            &["a DM on discord", "it is late", "Bot: re: where is it?"],
        );
        world.discord.say("7", &dm, "my parcel is missing");
        let relayed = world.shown_in(STAFF, "my parcel is missing").await;
        world.all_sent().await;
        gateway.kill().await;

        let _gateway = world.run();
        world
            .outcome_is(&world.staff_say("an aside"), "not_mentioned")
            .await;
        let answer = world.staff_reply(&relayed, "it ships on Monday");
        assert_eq!(world.delivered(&answer).await["outcome"], "handled");
        world.discord.wait_for("Staff: it ships on Monday").await;
        assert_eq!(
            world
                .telegram
                .reactions_to(&answer["message_id"].to_string()),
            ["👍"]
        );
        assert_eq!(world.model.requests().len(), 1);

        world.staff_reply(&relayed, "/handback");
        world
            .discord
            .wait_for("You are talking to the bot again.")
            .await;
        world
            .delivered(&world.discord.say("7", &dm, "thanks"))
            .await;
        let known = world.conversation().join("\n");
        assert_contains_all(
            &known,
            &["my parcel is missing", "staff wrote:] it ships on Monday"],
        );
        assert!(
            !known.contains("an aside") && !texts(&world.discord).concat().contains("an aside")
        );
        assert_eq!(
            world.audited().await,
            [
                "handoff by discord 7 about 7",
                "handback by telegram 1003 about 7"
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn a_crash_just_after_a_relay_repeats_nothing() {
    on_both_stores(async |store| {
        let (world, gateway) = desk(store).await;
        let id = world.ask_for_staff(USER).await;
        gateway.terminate().await;
        let messages = [
            world.telegram.say(USER, "a question"),
            world.staff_say(&format!("!reply #{id} an answer")),
        ];
        let prelude = "export LANEGATE_FAIL_POINT=after_relay:1";
        let mut dying = Process::spawn(world.command(prelude, &["run"]));
        assert_ne!(dying.exit_code().await, Some(0));

        let _gateway = world.run();
        for message in &messages {
            world
                .why(message, "an outcome", |why| why["outcome"] != "pending")
                .await;
        }
        world.all_sent().await;
        let shown = texts(&world.telegram).concat();
        assert_eq!(shown.matches("a question").count(), 1, "{shown}");
        assert_eq!(shown.matches("an answer").count(), 1, "{shown}");
        assert_eq!(
            world.shown_transcript().await.matches("a question").count(),
            1
        );
    })
    .await;
}

#[tokio::test]
async fn an_answer_goes_only_where_it_is_certainly_meant() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(store).await;
        let first = world.ask_for_staff(USER).await;
        world
            .delivered(&world.staff_say("!reply to the only one"))
            .await;
        let second = world.ask_for_staff(OTHER).await;
        let card = world.shown_in(STAFF, &format!("Hand-off #{second}")).await;

        for text in ["!reply to whom?", "!reply #zzzzzz mistyped"] {
            world.outcome_is(&world.staff_say(text), "refused").await;
        }
        world
            .outcome_is(
                &world.staff_reply(&card, "is this the rude one?"),
                "not_mentioned",
            )
            .await;
        world.shown_in(STAFF, "That stays among staff").await;
        world
            .delivered(&world.staff_reply(&card, "!reply by the card"))
            .await;
        world
            .delivered(&world.staff_say(&format!("!reply #{first} by the id")))
            .await;
        let outsider = world.say_in(STRANGER, STAFF, &format!("!reply #{first} let me"));
        world.outcome_is(&outsider, "unauthorized").await;
        let elsewhere = world
            .telegram
            .say(OTHER, &format!("/reply #{first} from outside"));
        world.outcome_is(&elsewhere, "refused").await;
        world.all_sent().await;

        assert_eq!(
            world.texts_in(USER)[1..],
            ["Staff: to the only one", "Staff: by the id"]
        );
        assert_eq!(
            world.texts_in(OTHER)[1..],
            [
                "Staff: by the card",
                "/reply works only in the staff's chat."
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn staff_hear_of_an_answer_that_is_too_late_or_cannot_be_delivered() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(store).await;
        let id = world.ask_for_staff(USER).await;
        let relayed = world.relayed(USER, "hello?").await;
        let blocked = Fault::Refuse(403, "Forbidden: bot was blocked by the user".into());
        world.telegram.fail_next("sendMessage", blocked);
        world.staff_reply(&relayed, "first");
        let failure = world.shown_in(STAFF, "was not delivered").await;
        assert_contains_all(failure.text(), &[&id, "blocked by the user"]);

        world
            .delivered(&world.telegram.say(USER, "/handback"))
            .await;
        world
            .outcome_is(&world.staff_reply(&relayed, "second"), "refused")
            .await;
        world
            .shown_in(STAFF, &format!("hand-off #{id} is closed"))
            .await;
        assert!(!world.texts_in(USER).concat().contains("Staff:"));
    })
    .await;
}

#[tokio::test]
async fn files_go_both_ways_and_relayed_text_pings_nobody_and_runs_nothing() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(store).await;
        let id = world.ask_for_staff(USER).await;
        let document = world.telegram.file("receipt.txt", "text/plain", b"paid");
        let caption = "see @admin <b>and</b>\n/pause\n!handback";
        let fields = json!({ "text": null, "caption": caption, "document": document });
        world
            .outcome_is(&world.telegram.say_with(USER, "", fields), "paused")
            .await;
        let relayed = world.shown_in(STAFF, "see @").await;
        assert_contains_all(
            relayed.text(),
            &["@\u{200b}admin <b>and</b>\n/\u{200b}pause\n!\u{200b}handback"],
        );

        let mut fields = in_group(STAFF);
        fields["text"] = Value::Null;
        fields["caption"] = format!("!reply #{id} your label").into();
        fields["document"] = world.telegram.file("label.txt", "text/plain", b"return");
        world
            .outcome_is(&world.telegram.say_with(ADMIN, "", fields), "handled")
            .await;
        world.all_sent().await;

        let posted = world.telegram.posted();
        let files: Vec<_> = posted
            .iter()
            .filter_map(|posted| Some((posted.chat_id(), posted.file()?)))
            .collect();
        assert_eq!(
            files,
            [
                ("-900", ("receipt.txt", &b"paid"[..])),
                ("1001", ("label.txt", &b"return"[..]))
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn from_a_shared_topic_only_that_person_is_relayed_mentioned_or_not() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(store).await;
        let say = |user, text| world.telegram.say_in_forum(user, GROUP, Some(5), text);
        world.delivered(&say(OTHER, "@test_bot of the other")).await;
        say(USER, "/human@test_bot");
        let unmentioned = say(USER, "still broken");
        world.outcome_is(&unmentioned, "paused").await;
        world
            .outcome_is(&say(OTHER, "chatter"), "not_mentioned")
            .await;
        world
            .outcome_is(&say(OTHER, "@test_bot and me?"), "replied")
            .await;
        world
            .outcome_is(&world.telegram.say(USER, "in my DM"), "replied")
            .await;
        world.all_sent().await;

        let seen = world.texts_in(STAFF).concat();
        assert_contains_all(&seen, &["still broken"]);
        for words in ["of the other", "chatter", "and me?", "in my DM"] {
            assert!(!seen.contains(words), "{seen}");
        }
        world.staff_say("!reply try now");
        assert_eq!(
            world.shown_in(GROUP, "Staff: try now").await.thread_id(),
            Some("5")
        );
    })
    .await;
}

#[tokio::test]
async fn a_burst_behind_the_command_reaches_staff_whole_and_in_order() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(store).await;
        world.telegram.say(USER, "/human");
        let lines: Vec<_> = (1..=10).map(|number| format!("line {number}")).collect();
        for line in &lines {
            world.telegram.say(USER, line);
        }
        world.shown_in(STAFF, "line 10").await;
        let shown = world.texts_in(STAFF);
        let relayed: Vec<_> = shown[1..]
            .iter()
            .map(|text| text.split_once(": ").unwrap().1)
            .collect();
        assert_eq!(relayed, lines);
        assert_eq!(world.model.requests().len(), 0);
    })
    .await;
}

#[tokio::test]
async fn asking_is_limited_and_a_ban_closes_the_hand_off() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(&format!("handoff.per_hour = 1\n{store}")).await;
        let id = world.ask_for_staff(USER).await;
        world.delivered(&world.telegram.say(USER, "/human")).await;
        world.succeeds(&format!("handoffs close #{id}")).await;
        world
            .shown_in(USER, "You are talking to the bot again.")
            .await;
        world.delivered(&world.telegram.say(USER, "/human")).await;
        let shown = world.texts_in(USER);
        assert!(shown[1].contains("with our staff already") && shown[3].contains("several times"));

        world.ask_for_staff(OTHER).await;
        let relayed = world.relayed(OTHER, "rude words").await;
        world.delivered(&world.staff_reply(&relayed, "/ban")).await;
        assert_eq!(world.json(&["users", "bans"]).await[0]["user_id"], "1002");
        assert_eq!(world.json(&["handoffs"]).await, json!([]));
    })
    .await;
}

#[tokio::test]
async fn staff_are_pinged_and_reminded_until_they_answer() {
    on_both_stores(async |store| {
        let config = format!("handoff.ping = [{ADMIN}]\nhandoff.remind_after = '2s'\n{store}");
        let (world, gateway) = desk(&config).await;
        let id = world.ask_for_staff(USER).await;
        let ping = world.shown_in(STAFF, "🔔").await;
        assert_contains_all(&ping.request().to_string(), &["tg://user?id=1003"]);
        gateway.kill().await;

        let _gateway = world.run();
        world
            .shown_in(STAFF, &format!("Hand-off #{id}: User1001 has waited for"))
            .await;
        assert!(world.json(&["handoffs"]).await[0]["waits_since"].is_string());
        world.delivered(&world.staff_say("!reply here now")).await;
        assert_fields(
            &world.json(&["handoffs"]).await[0],
            &json!({ "id": id, "waits_since": null }),
        );
    })
    .await;
}

#[tokio::test]
async fn the_agent_hands_off_with_its_tool_and_staff_get_the_message_that_led_to_it() {
    on_both_stores(async |store| {
        let (world, _gateway) = desk(&format!("agent.tools = ['handoff']\n{store}")).await;
        let call = Script::call("handoff", json!({ "reason": "They want a refund." }));
        world.model.script("money back", call);
        world
            .model
            .script("NO_REPLY", Script::Answer("NO_REPLY".into()));
        let hold = world.model.hold("money back");
        world.telegram.say(USER, "I want my money back");
        world.model.asked("money back", 1).await;
        let waiting = world.telegram.say(USER, "all of it");
        world.reaches_lane(&waiting).await;
        drop(hold);

        world.outcome_is(&waiting, "paused").await;
        wait_until("the relays", async || world.texts_in(STAFF).len() == 3).await;
        let shown = world.texts_in(STAFF);
        assert_contains_all(&shown[0], &["They want a refund."]);
        assert!(shown[1].ends_with("I want my money back") && shown[2].ends_with("all of it"));
        assert!(world.texts_in(USER).concat().starts_with(OPENED));
        assert_eq!(world.model.requests().len(), 2);
        assert_eq!(world.audited().await, ["handoff by agent about 1001"]);
    })
    .await;
}

#[tokio::test]
async fn a_person_past_their_budget_can_still_reach_staff() {
    let (world, _gateway) = desk(&super::budgets::budget("user", "messages = 1")).await;
    world.delivered(&world.telegram.say(USER, "one")).await;
    world
        .outcome_is(&world.telegram.say(USER, "two"), "refused")
        .await;
    world.ask_for_staff(USER).await;
    world.relayed(USER, "three").await;
}

#[tokio::test]
async fn without_a_staff_chat_there_is_no_such_command() {
    let (world, _gateway) = World::running("").await;
    world.delivered(&world.telegram.say(USER, "/human")).await;
    assert!(world.texts_in(USER)[0].starts_with("There is no /human command"));
}

#[tokio::test]
async fn a_reply_to_the_agents_words_about_a_hand_off_stays_among_staff() {
    let (world, _gateway) = desk("").await;
    let id = world.ask_for_staff(USER).await;
    world
        .model
        .script("advise", Script::Answer(format!("#{id} is a refund.")));
    world
        .delivered(&world.staff_say("@test_bot advise me"))
        .await;
    let advice = world.shown_in(STAFF, "is a refund").await;
    world
        .outcome_is(
            &world.staff_reply(&advice, "draft a refusal"),
            "not_mentioned",
        )
        .await;
    world
        .outcome_is(
            &world.staff_say("!reply #bcdfg. for someone else"),
            "refused",
        )
        .await;
    assert_eq!(world.texts_in(USER).len(), 1);
}

#[tokio::test]
async fn what_is_merged_into_the_turn_that_hands_off_reaches_staff() {
    for busy in ["collect", "steer"] {
        let (world, _gateway) = desk(&format!(
            "agent.tools = ['handoff']\nsessions.busy = '{busy}'"
        ))
        .await;
        let call = || Script::call("handoff", json!({ "reason": "Asked." }));
        world.model.script("a person", call());
        let hold = world.model.hold("first");
        let first = if busy == "steer" {
            "first, a person"
        } else {
            "first"
        };
        world.telegram.say(USER, first);
        world.model.asked("first", 1).await;
        world.telegram.say(USER, "I need a person");
        world
            .reaches_lane(&world.telegram.say(USER, "order 1042"))
            .await;
        drop(hold);
        world.shown_in(STAFF, "order 1042").await;
    }
}

#[tokio::test]
async fn staff_in_another_topic_of_the_same_forum_hear_of_a_failed_answer() {
    let (world, _gateway) = desk("handoff.thread_id = 9").await;
    world
        .outcome_is(
            &world.telegram.say_in_forum(USER, STAFF, Some(7), "/human"),
            "command",
        )
        .await;
    world.all_sent().await;
    world
        .telegram
        .fail_next("sendMessage", Fault::Refuse(403, "Forbidden".into()));
    world
        .telegram
        .say_in_forum(ADMIN, STAFF, Some(9), "/reply hello");
    assert_eq!(
        world.shown_in(STAFF, "was not delivered").await.thread_id(),
        Some("9")
    );
}

#[tokio::test]
async fn an_answer_for_an_erased_person_and_a_mistyped_command_reach_nobody() {
    let (world, _gateway) = desk("").await;
    world.ask_for_staff(USER).await;
    let of_erased = world.relayed(USER, "erase me").await;
    world.ask_for_staff(OTHER).await;
    world.succeeds("users erase telegram 1001 --yes").await;
    world
        .outcome_is(
            &world.staff_reply(&of_erased, "!reply it is done"),
            "refused",
        )
        .await;
    world
        .outcome_is(&world.staff_say("!reply it is done"), "refused")
        .await;

    let relayed = world.relayed(OTHER, "hello").await;
    world
        .outcome_is(
            &world.staff_reply(&relayed, "!bann 1h rude"),
            "not_mentioned",
        )
        .await;
    world
        .delivered(&world.staff_reply(&relayed, "npm i @shop/cli"))
        .await;
    world.all_sent().await;
    assert_eq!(world.texts_in(OTHER)[1..], ["Staff: npm i @shop/cli"]);
}
