//! Telegram's webhook mode.

use serde_json::{Value, json};

use crate::listener::{Api, LISTENING, answer};
use crate::reload::reload;
use crate::world::{USER, World};

const SECRET: &str = "CANARY-telegram-webhook";
const WEBHOOK: &str = "telegram.webhook_url = 'https://bot.invalid/telegram'\ntelegram.webhook_secret = 'CANARY-telegram-webhook'";

async fn deliver(api: &Api, secret: &str, message: &Value) -> u16 {
    let update = json!({ "update_id": message["message_id"], "message": message });
    answer(
        api.request("POST", "/telegram")
            .header("X-Telegram-Bot-Api-Secret-Token", secret)
            .json(&update),
    )
    .await
    .0
}

#[tokio::test]
async fn an_update_needs_the_secret_and_is_on_disk_before_its_200() {
    let (world, gateway, api) = World::listening(WEBHOOK).await;
    let registered = world.telegram.called("setWebhook", 1).await.remove(0);
    assert_eq!(
        (&registered["url"], &registered["secret_token"]),
        (&json!("https://bot.invalid/telegram"), &json!(SECRET))
    );
    let (hold, message) = (world.model.hold("hi"), world.telegram.say(USER, "hi"));
    assert_eq!(
        (
            deliver(&api, "wrong", &message).await,
            deliver(&api, SECRET, &json!({})).await
        ),
        (401, 400)
    );
    assert_eq!(
        (
            deliver(&api, SECRET, &message).await,
            deliver(&api, SECRET, &message).await
        ),
        (200, 200)
    );
    gateway.kill().await;
    drop(hold);

    // Back to polling, which brings the same message once more.
    world.configure("");
    let _gateway = world.run();
    world.telegram.called("deleteWebhook", 1).await;
    world.delivered(&world.telegram.say(USER, "polled")).await;
    assert_eq!(world.texts_in(USER), ["re: hi", "re: polled"]);
}

#[tokio::test]
async fn an_album_that_comes_part_by_part_is_one_message_even_through_a_kill() {
    for afterwards in [format!("{LISTENING}\n{WEBHOOK}"), String::new()] {
        let (world, gateway, api) = World::listening(WEBHOOK).await;
        for name in ["a.txt", "b.txt"] {
            let fields = json!({ "text": null, "media_group_id": "g", "document": world.telegram.file(name, "text/plain", b"x") });
            assert_eq!(
                deliver(&api, SECRET, &world.telegram.say_with(USER, "", fields)).await,
                200
            );
        }
        let after = world.telegram.say(USER, "after");
        assert_eq!(deliver(&api, SECRET, &after).await, 200);
        gateway.kill().await;

        world.configure(&afterwards);
        // Telegram has had its answers, so no poll brings them again.
        let confirm = Api::at(format!(
            "{}/bot{}",
            world.telegram.url(),
            world.telegram.token()
        ));
        world.telegram.set_webhook("");
        answer(
            confirm
                .request("POST", "/getUpdates")
                .json(&json!({ "offset": 1000 })),
        )
        .await;
        let _gateway = world.run();
        world.delivered(&after).await;
        let texts = world.texts_in(USER);
        assert!(
            texts.len() == 2 && texts[0].contains("a.txt") && texts[0].contains("b.txt"),
            "{texts:?}"
        );
    }
}

#[tokio::test]
async fn a_paste_that_comes_piece_by_piece_is_one_message() {
    let (world, _gateway, api) = World::listening(WEBHOOK).await;
    let full = "x".repeat(4096);
    let pieces = [&full, &full, "the end"].map(|text| world.telegram.say(USER, text));
    for piece in [&pieces[0], &pieces[0], &pieces[1], &pieces[2], &pieces[2]] {
        assert_eq!(deliver(&api, SECRET, piece).await, 200);
    }
    let last = world.telegram.say(USER, &"y".repeat(4000));
    assert_eq!(deliver(&api, SECRET, &last).await, 200);
    world.delivered(&last).await;
    assert_eq!(
        world.model.questions(),
        [format!("{full}{full}the end"), "y".repeat(4000)]
    );
}

#[tokio::test]
async fn a_reload_turns_the_webhook_on_and_off_at_both_of_its_paths() {
    let (world, mut gateway, api) = World::listening("").await;
    let message = world.telegram.say(USER, "polled");
    world.delivered(&message).await;
    assert_eq!(deliver(&api, SECRET, &message).await, 404);

    world.configure(&format!("{LISTENING}\n{WEBHOOK}"));
    reload(&mut gateway).await;
    world.telegram.called("setWebhook", 1).await;
    let message = world.telegram.say(USER, "pushed");
    let request = api
        .request("POST", "/platforms/telegram")
        .header("X-Telegram-Bot-Api-Secret-Token", SECRET)
        .json(&json!({ "update_id": message["message_id"], "message": message }));
    assert_eq!(answer(request).await.0, 200);
    assert_eq!(deliver(&api, SECRET, &message).await, 200);
    world.delivered(&message).await;

    world.configure(LISTENING);
    reload(&mut gateway).await;
    world
        .delivered(&world.telegram.say(USER, "polled again"))
        .await;
    assert_eq!(
        world.texts_in(USER),
        ["re: polled", "re: pushed", "re: polled again"]
    );
}

#[tokio::test]
async fn a_webhook_needs_a_listener_and_a_secret() {
    let no_secret = format!("{LISTENING}\ntelegram.webhook_url = 'https://bot.invalid/'");
    for (config, words) in [
        (WEBHOOK, "needs a listener"),
        (&no_secret, "needs a secret"),
    ] {
        let refused = World::new(config).await.cli(&["check"]).await;
        assert!(refused.err.contains(words), "{}", refused.err);
    }
}
