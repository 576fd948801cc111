//! Files on their way to hooks and models, and back.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lanegate_testkit::{FakeModel, Fault, Script};
use serde_json::{Value, json};

use crate::support::{assert_contains_all, texts, wait_until};
use crate::world::{OTHER, STRANGER, USER, World};

fn send(world: &World, user: i64, kind: &str, file: Value, fields: Value) -> Value {
    let mut all = fields;
    all["text"] = Value::Null;
    // A photo comes as a list of its sizes.
    all[kind] = if kind == "photo" { json!([file]) } else { file };
    world.telegram.say_with(user, "", all)
}

/// Bytes that begin as a JPEG does.
fn jpeg(content: &str) -> Vec<u8> {
    [b"\xff\xd8\xff", content.as_bytes()].concat()
}

fn photo(world: &World, user: i64, content: &str, fields: Value) -> Value {
    let file = world.telegram.file("x.jpg", "image/jpeg", &jpeg(content));
    send(world, user, "photo", file, fields)
}

/// Sends a document, and returns the model's request about it.
async fn request_about(world: &World, name: &str, stated_type: &str, content: &[u8]) -> String {
    let file = world.telegram.file(name, stated_type, content);
    let message = send(world, USER, "document", file, json!({}));
    world.delivered(&message).await;
    let request = world.model.asked(name, 1).await;
    let messages = request["body"]["messages"].as_array().unwrap();
    messages.last().unwrap().to_string()
}

#[tokio::test]
async fn a_file_is_known_by_its_bytes_and_not_by_its_stated_type() {
    let (world, _gateway) = World::running("").await;
    let png = b"\x89PNG\r\n\x1a\n\0\0";
    let request = request_about(&world, "shot.dat", "text/plain", png).await;
    assert!(request.contains("data:image/png;base64,"), "{request}");

    let request = request_about(&world, "app.ts", "video/mp2t", b"let a = 4711;").await;
    assert!(request.contains("let a = 4711;"), "{request}");

    let utf16: Vec<u8> = "\u{feff}echo größe"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let request = request_about(&world, "run.ps1", "application/x-powershell", &utf16).await;
    assert!(request.contains("echo größe"), "{request}");
    assert_eq!(world.texts_in(USER).len(), 3);

    let request = request_about(&world, "fake.png", "image/png", b"\0\x01\x02\x03").await;
    assert!(!request.contains("base64"), "{request}");
    assert!(request.contains("You cannot open it"), "{request}");
    let notice = "I cannot read this attachment: fake.png";
    world.telegram.wait_for(notice).await;
}

#[tokio::test]
async fn a_download_is_retried_and_why_shows_it() {
    let (world, _gateway) = World::running("").await;
    world.telegram.fail_next("getFile", Fault::RetryAfter(1));
    world.telegram.fail_next("getFile", Fault::Reset);
    let file = world.telegram.file("a.txt", "text/plain", b"contents");
    let message = send(&world, USER, "document", file, json!({}));
    let stages = world.delivered(&message).await["stages"].to_string();
    assert_eq!(stages.matches(r#""retried""#).count(), 2, "{stages}");
    assert_contains_all(&stages, &["a.txt, after 1s", "a.txt, 8 bytes, text/plain"]);
    assert!(world.model.questions()[0].contains("contents"));
    assert_eq!(world.texts_in(USER).len(), 1);
}

#[tokio::test]
async fn a_photo_is_fetched_only_after_auth_and_reaches_hooks_and_the_model() {
    let world = World::new("plugins.enabled = ['look']").await;
    world.plugin(
        "look",
        r#"
def register(ctx):
    ctx.register_hook("pre_gateway_dispatch",
        lambda event: record(type=event.message_type.value, urls=event.media_urls))
    ctx.register_hook("post_gateway_admission",
        lambda media_urls, media_types: record(content=open(media_urls[0], "rb").read()[3:].decode(), types=media_types))
"#,
    );
    let _gateway = world.run();
    let message = photo(&world, STRANGER, "bait", json!({}));
    world.outcome_is(&message, "pairing_offered").await;
    let message = photo(&world, USER, "pixels", json!({ "caption": "what is this" }));
    world.delivered(&message).await;

    let before_auth = json!({ "type": "photo", "urls": [] });
    assert_eq!(
        world.records(3).await,
        [
            before_auth.clone(),
            before_auth,
            json!({ "content": "pixels", "types": ["image/jpeg"] })
        ]
    );
    assert!(
        world.model.requests()[0]
            .to_string()
            .contains("data:image/jpeg;base64,/9j/cGl4ZWxz")
    );
    assert_eq!(world.telegram.downloads(), 1);
}

#[tokio::test]
async fn an_album_is_one_message_even_across_polls_and_a_crash() {
    let (world, gateway) = World::running("").await;
    let first = photo(&world, USER, "one", json!({ "media_group_id": "g1" }));
    world.telegram.called("getUpdates", 2).await;
    gateway.kill().await;
    photo(
        &world,
        USER,
        "two",
        json!({ "media_group_id": "g1", "caption": "compare" }),
    );
    let polls = world.telegram.called("getUpdates", 1).await.len();
    let _gateway = world.run();
    world.telegram.called("getUpdates", polls + 1).await;
    photo(&world, USER, "six", json!({ "media_group_id": "g1" }));

    world.delivered(&first).await;
    world.telegram.all_confirmed().await;
    let request = world.model.asked("compare", 1).await.to_string();
    assert!(
        ["one", "two", "six"]
            .map(|content| request.find(&STANDARD.encode(jpeg(content))).unwrap())
            .is_sorted()
    );
    assert_eq!(world.texts_in(USER).len(), 1);
}

#[tokio::test]
async fn text_behind_a_slow_photo_waits_for_the_photos_turn() {
    let (world, _gateway) = World::running("").await;
    world.telegram.fail_next("getFile", Fault::Stall);
    photo(&world, USER, "pixels", json!({}));
    world.telegram.called("getFile", 1).await;
    let text = world.telegram.say(USER, "and this");
    world.reaches_lane(&text).await;
    let message = world.telegram.say(OTHER, "elsewhere");
    world.delivered(&message).await;
    assert_eq!(world.model.questions(), ["elsewhere"]);
}

#[tokio::test]
async fn what_the_agent_cannot_read_is_reported() {
    let (world, _gateway) = World::running("media.max_mib = 1").await;
    let telegram = &world.telegram;
    send(
        &world,
        USER,
        "voice",
        telegram.file("note.ogg", "audio/ogg", &FakeModel::voice_note("hello")),
        json!({}),
    );
    telegram.wait_for("I cannot read this attachment").await;
    assert!(world.model.questions()[0].contains("You cannot open it"));

    let mut understated = telegram.file("big.txt", "text/plain", &vec![b'x'; (1 << 20) + 1]);
    understated["file_size"] = 1.into();
    send(&world, USER, "document", understated, json!({}));
    telegram
        .wait_for("big.txt: it is too large. I take up to 1 MiB")
        .await;

    send(
        &world,
        USER,
        "document",
        json!({ "file_id": "gone", "file_name": "lost.pdf" }),
        json!({}),
    );
    telegram.wait_for("I could not download lost.pdf").await;

    world
        .model
        .script("blind", Script::Fail(400, "no images".into()));
    let message = photo(&world, OTHER, "pixels", json!({ "caption": "blind" }));
    let why = world.delivered(&message).await;
    assert_eq!(why["outcome"], "replied");
    assert!(world.texts_in(OTHER)[1].starts_with("I cannot read this attachment"));
}

#[tokio::test]
async fn slacks_token_goes_only_to_slack() {
    let (world, _gateway) = World::running("slack.pace = false").await;
    let foreign = json!({
        "name": "a.txt",
        "url_private": world.discord.file("a.txt", "text/plain", b"x")["url"],
    });
    world
        .slack
        .say_with("U7", "D7", "read", json!({ "files": [foreign] }));
    world.slack.wait_for("I could not download a.txt").await;
    assert_eq!(world.discord.downloads(), 0);
}

#[tokio::test]
async fn files_are_removed_when_their_time_is_up() {
    let (world, _gateway) = World::running("media.keep = '1s'").await;
    let why = world
        .delivered(&photo(&world, USER, "pixels", json!({})))
        .await;
    assert!(why.to_string().contains("fetched"));
    wait_until("an empty folder", async || {
        std::fs::read_dir(world.path("media"))
            .unwrap()
            .next()
            .is_none()
    })
    .await;
}

#[tokio::test]
async fn a_plugins_file_outlives_its_source_and_one_that_fails_is_reported() {
    let world = World::new("plugins.enabled = ['report']").await;
    world.plugin(
        "report",
        r#"
from pathlib import Path
def report(args, route):
    path = Path("chart.png").absolute()
    path.write_text("bars")
    plugin.send(route, "", files=[path, path.with_name("missing.pdf")])
    path.unlink()
def register(ctx):
    global plugin
    plugin = ctx
    ctx.register_command("report", report, "Report")
"#,
    );
    world.telegram.fail_next("sendPhoto", Fault::RetryAfter(1));
    let _gateway = world.run();
    world.telegram.say(USER, "/report");
    world.telegram.wait_for("missing.pdf").await;
    assert_eq!(
        world.telegram.posted()[0].file(),
        Some(("chart.png", &b"bars"[..]))
    );

    for method in ["sendPhoto", "sendDocument"] {
        world
            .telegram
            .fail_next(method, Fault::Refuse(400, "Bad Request: no".into()));
    }
    world.telegram.say(USER, "/report");
    world
        .telegram
        .wait_for("I could not send the file chart.png")
        .await;
    assert_eq!(texts(&world.telegram).len(), 4);
}
