//! Buttons, reactions and edits, as Python plugins and gateway hooks meet them.

use lanegate::Change;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use serde_json::json;

use crate::support::texts;
use crate::world::{OTHER, STRANGER, USER, World};

const SURVEY: &str = r#"
def rate(value, session_id, source):
    record(value=value, has_session=bool(session_id), user=source["user_id"])
    return "Thank you"
def register(ctx):
    ctx.register_hook("on_session_finalize", lambda reason: reason == "new_session" and
        {"message": "How was it?", "buttons": [{"label": "Good", "value": "rating:5"}, "Bad"]})
    ctx.register_hook("on_button", rate)
"#;

#[tokio::test]
async fn a_notices_button_works_once_after_a_restart_but_not_for_a_stranger_or_another_chat() {
    let world = World::new("plugins.enabled = ['survey']").await;
    world.plugin("survey", SURVEY);
    let gateway = world.run();
    let telegram = &world.telegram;
    let message = telegram.say_in_forum(USER, -100, Some(42), "@test_bot hi");
    world.delivered(&message).await;
    let message = telegram.say_in_forum(USER, -100, Some(42), "/new");
    world.delivered(&message).await;
    let notice = telegram.wait_for("How was it?").await;
    gateway.terminate().await;

    let _gateway = world.run();
    let message = telegram.say(
        OTHER,
        &format!("!press {}", notice.token_of("Good").unwrap()),
    );
    world.outcome_is(&message, "refused").await;
    telegram.press(STRANGER, &notice, "Bad");
    telegram.press(USER, &notice, "Good");
    assert_eq!(telegram.wait_for("Thank you").await.thread_id(), Some("42"));
    world.explains("unauthorized").await;
    assert_eq!(
        world.records(1).await,
        [json!({ "value": "rating:5", "has_session": true, "user": "1001" })]
    );
    assert_eq!(telegram.called("answerCallbackQuery", 2).await.len(), 2);
}

#[tokio::test]
async fn without_a_hook_the_value_goes_on_as_the_pressers_message() {
    let world = World::new("plugins.enabled = ['menu']").await;
    world.plugin(
        "menu",
        r#"
def admit(text):
    if text == "menu":
        return {"action": "handled", "buttons": [
            {"label": "News", "value": "the news", "repeatable": True},
            {"label": "Reset", "value": "/new"}]}
def register(ctx): ctx.register_hook("post_gateway_admission", admit)
"#,
    );
    let _gateway = world.run();
    world.telegram.say(USER, "menu");
    let menu = world.telegram.wait_for("Choose:").await;
    for _ in 0..2 {
        world.telegram.press(USER, &menu, "News");
    }
    world.delivered(&world.telegram.say(USER, "last")).await;
    assert_eq!(
        texts(&world.telegram),
        ["Choose:", "re: the news", "re: the news", "re: last"]
    );
    world.telegram.press(USER, &menu, "Reset");
    world.telegram.wait_for("Started a new conversation").await;
}

#[tokio::test]
async fn reaction_events_fire_on_all_three_platforms() {
    let world =
        World::new("telegram.allow_users = [7]\ndiscord.pace = false\nslack.pace = false").await;
    let handler = r#"
def handle(kind, context):
    record(seen=" ".join([kind, context["platform"], context["reaction"], context["user_id"]]))
"#;
    world.gateway_hook(
        "hooks/reactions",
        "['reaction:added', 'reaction:removed']",
        handler,
    );
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;

    let platforms: [(&dyn StandIn, _); 3] = [
        (&world.telegram, "telegram 👍 7"),
        (&world.discord, "discord 👍 7"),
        (&world.slack, "slack +1 U7"),
    ];
    let mut expected = Vec::new();
    for (platform, words) in platforms {
        let id = platform.write(Person::Member, Place::Dm, "hi").await;
        for (kind, change) in [
            ("added", Change::ReactionAdded("👍".into())),
            ("removed", Change::ReactionRemoved("👍".into())),
        ] {
            platform.change(&id, &change).await;
            expected.push(json!({ "seen": format!("reaction:{kind} {words}") }));
            assert_eq!(world.records(expected.len()).await, expected);
        }
    }
}

#[tokio::test]
async fn an_edit_reaches_observers_only_from_allowed_people_and_is_never_a_command() {
    let world = World::new("plugins.enabled = ['watch']").await;
    world.plugin(
        "watch",
        "
def register(ctx):
    ctx.register_hook('gateway_platform_event',
        lambda event_type, payload: record(type=event_type, text=payload['text']))
",
    );
    let _gateway = world.run();
    for (user, outcome) in [(STRANGER, "unauthorized"), (USER, "observed")] {
        let chat = json!({ "id": user, "type": "private" });
        let edited = json!({
            "message_id": 900,
            "date": 1,
            "edit_date": 2,
            "chat": chat,
            "from": { "id": user },
            "text": "/new",
        });
        world.telegram.push(json!({ "edited_message": edited }));
        world.outcome_is(&edited, outcome).await;
    }
    assert_eq!(
        world.records(1).await,
        [json!({ "type": "message_edited", "text": "/new" })]
    );
    assert!(world.telegram.posted().is_empty());
}

#[tokio::test]
async fn reactions_reach_a_plugin_in_their_order() {
    let world = World::new("telegram.allow_users = [7]\nplugins.enabled = ['votes']").await;
    world.plugin(
        "votes",
        "
def register(ctx):
    ctx.register_hook('gateway_platform_event', lambda payload: record(added=payload['emojis']))
",
    );
    let expected: Vec<_> = (0..40)
        .map(|number| json!({ "added": [number.to_string()] }))
        .collect();
    for number in 0..40 {
        world
            .telegram
            .change("1", &Change::ReactionAdded(number.to_string()))
            .await;
    }
    let _gateway = world.run();
    assert_eq!(world.records(40).await, expected);
}
