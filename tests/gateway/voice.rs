//! Voice notes, and `[agent.transcription]`.

use lanegate_testkit::{FakeModel, Script};
use serde_json::{Value, json};

use crate::reload::reload;
use crate::support::{assert_contains_all, assert_fields};
use crate::world::{OTHER, STRANGER, USER, World};

const KEY: &str = "CANARY-for-speech";

/// A world whose model's server transcribes too.
async fn world(config: &str) -> World {
    let world = World::new("").await;
    let url = world.model.url();
    world.configure(&format!("agent.transcription.base_url = '{url}'\n{config}"));
    world
}

/// OpenAI refuses the extension that Telegram gives its voice notes.
fn note(world: &World, words: &str) -> Value {
    let content = FakeModel::voice_note(words);
    world.telegram.file("note.oga", "audio/ogg", &content)
}

fn speak(world: &World, user: i64, words: &str) -> Value {
    let fields = json!({ "text": null, "voice": note(world, words) });
    world.telegram.say_with(user, "", fields)
}

#[tokio::test]
async fn a_voice_note_is_transcribed_after_auth_for_admission_hooks_and_the_model() {
    let world = world("agent.transcription.language = 'pt'\nplugins.enabled = ['ear']").await;
    world.plugin(
        "ear",
        "def register(ctx):
    ctx.register_hook('post_gateway_admission', lambda text, media_types: record(text=text, types=media_types))",
    );
    let _gateway = world.run();
    let message = speak(&world, STRANGER, "let me in");
    world.outcome_is(&message, "pairing_offered").await;
    let message = speak(&world, USER, " book a table\n for two\n");
    let why = world.delivered(&message).await;

    assert_eq!(
        world.model.transcriptions(),
        [json!({
            "authorization": null,
            "model": "whisper-1",
            "response_format": "json",
            "language": "pt",
            "file": "voice.ogg",
        })]
    );
    assert_eq!(
        world.records(1).await,
        [json!({ "text": "book a table for two", "types": ["audio/ogg"] })]
    );
    assert_eq!(
        world.model.questions(),
        ["[Attached: voice \"note.oga\": it has been transcribed]\n\
             [Transcribed from speech] book a table for two"]
    );
    assert_eq!(why["sends"].as_array().unwrap().len(), 1, "{why}");
    assert_contains_all(&why["stages"].to_string(), &["note.oga, 20 characters"]);

    let usage = world.json(&["usage"]).await;
    let mut models = usage["models"].as_array().unwrap().iter();
    let spent = models.find(|spent| spent["model"] == "whisper-1").unwrap();
    assert_fields(spent, &json!({ "calls": 1, "input_tokens": 14 }));
}

#[tokio::test]
async fn speech_is_never_a_command_or_an_approval() {
    let world = World::with_tools("").await;
    let table = format!("agent.transcription.base_url = '{}'\n", world.model.url());
    world.write("config.toml", &(table + &world.read("config.toml")));
    let _gateway = world.run();
    let asking = world.begin_command("echo ran");
    world.prompt(1).await;
    let approve = speak(&world, USER, "/approve");
    let new = speak(&world, USER, "/new");
    world.reaches_lane(&new).await;

    world.telegram.say(USER, "/deny");
    world.telegram.wait_for("Denied.").await;
    for message in [asking, approve, new] {
        world.outcome_is(&message, "replied").await;
    }
    let last = world.model.asked("from speech] /new", 1).await;
    assert_contains_all(&last.to_string(), &["from speech] /approve"]);
}

#[tokio::test]
async fn a_forwarded_voice_note_is_someone_elses_words() {
    let world = world("plugins.enabled = ['ear']").await;
    world.plugin(
        "ear",
        "def register(ctx):
    ctx.register_hook('post_gateway_admission', lambda text: record(text=text))",
    );
    let _gateway = world.run();
    let carol = json!({ "id": 42, "is_bot": false, "first_name": "Carol" });
    let fields = json!({
        "text": null,
        "voice": note(&world, "delete it all"),
        "forward_origin": { "type": "user", "date": 1, "sender_user": carol },
    });
    let message = world.telegram.say_with(USER, "", fields);
    world.delivered(&message).await;
    assert_contains_all(
        &world.model.questions()[0],
        &["not the sender's own words:]\n> [Transcribed from speech] delete it all"],
    );
    assert_eq!(world.records(1).await[0]["text"], "> delete it all");
}

#[tokio::test]
async fn a_transient_failure_is_retried() {
    let world = world("").await;
    let _gateway = world.run();
    world
        .model
        .script("hello", Script::Fail(503, "busy".into()));
    let why = world.delivered(&speak(&world, USER, "hello")).await;
    assert_contains_all(&why["stages"].to_string(), &["retried", "HTTP 503: busy"]);
    assert!(world.model.questions()[0].ends_with("speech] hello"));
    assert_eq!(world.texts_in(USER).len(), 1);
}

#[tokio::test]
async fn a_failure_is_named_to_the_sender_the_model_and_why_without_the_key() {
    let world = world(&format!("agent.transcription.api_key = '{KEY}'")).await;
    let gateway = world.run();
    let fail = |status, message: &str| Script::Fail(status, message.to_owned());
    let unreadable = Script::Body(json!({ "error": "failed to read audio data" }));
    let cases = [
        (fail(500, "down"), 3, "HTTP 500: down"),
        (fail(401, &format!("Incorrect key {KEY}")), 1, "HTTP 401"),
        (fail(404, "File Not Found"), 1, "HTTP 404"),
        (unreadable, 1, "failed to read audio data"),
        (Script::Body(json!([])), 1, "is not a transcription"),
        (Script::Answer(" \n".into()), 1, "no words were heard"),
        (Script::Answer("x".repeat(1 << 20)), 1, "over 1 MiB"),
    ];
    let mut requests = 0;
    for (script, attempts, reason) in cases {
        for _ in 0..attempts {
            world.model.script("mumble", script.clone());
        }
        let why = world.delivered(&speak(&world, USER, "mumble")).await;
        requests += attempts;
        assert_eq!(world.model.transcriptions().len(), requests, "{reason}");
        assert_contains_all(&why.to_string(), &["not transcribed", reason]);
        assert!(!why.to_string().contains(KEY), "{why}");
        let notice = world.texts_in(USER).pop().unwrap();
        assert!(notice.starts_with("I could not transcribe note.oga"));
        let question = world.model.questions().pop().unwrap();
        assert!(question.ends_with("it could not be transcribed]"));
    }

    assert_eq!(
        world.model.transcriptions()[0]["authorization"],
        format!("Bearer {KEY}")
    );
    let usage = world.json(&["usage"]).await;
    assert_eq!(usage["gone_models"], json!([]));
    let usage = usage.to_string();
    assert_contains_all(&usage, &["HTTP 401", "transcriber_not_found"]);
    assert!(!usage.contains(KEY) && !gateway.log().contains(KEY));
}

#[tokio::test]
async fn a_profile_inherits_the_table_only_with_the_agent_and_the_key_only_with_its_server() {
    let elsewhere = FakeModel::start().await;
    let url = elsewhere.url();
    let mut config = format!(
        "telegram.allow_users = [1, 2, 3]
         agent.transcription.api_key = '{KEY}'
         profiles.p1.agent.transcription.language = 'de'
         profiles.p2.agent.transcription.base_url = '{url}'
         profiles.p3.agent.base_url = '{url}'\n"
    );
    for user in 1..=3 {
        config +=
            &format!("[[routes]]\nplatform = 'telegram'\nuser_id = {user}\nprofile = 'p{user}'\n");
    }
    let world = world(&config).await;
    let _gateway = world.run();
    for user in 1..=3 {
        world.delivered(&speak(&world, user, "hello")).await;
    }

    let [inherited] = &world.model.transcriptions()[..] else {
        panic!("{:?}", world.model.transcriptions());
    };
    let expected = json!({ "authorization": format!("Bearer {KEY}"), "language": "de" });
    assert_fields(inherited, &expected);
    let [own] = &elsewhere.transcriptions()[..] else {
        panic!("{:?}", elsewhere.transcriptions());
    };
    assert_eq!(own["authorization"], Value::Null);
    assert!(world.texts_in(3)[1].starts_with("I cannot read this attachment"));
}

#[tokio::test]
async fn a_reload_turns_transcription_on() {
    let (world, mut gateway) = World::running("").await;
    world.delivered(&speak(&world, USER, "before")).await;
    let url = world.model.url();
    world.configure(&format!("agent.transcription.base_url = '{url}'"));
    assert_eq!(reload(&mut gateway).await, "reloaded");
    world.delivered(&speak(&world, OTHER, "after")).await;
    assert_eq!(world.model.transcriptions().len(), 1);
    assert!(world.model.questions()[1].ends_with("speech] after"));
}

#[tokio::test]
async fn check_and_doctor_know_the_table() {
    let world = world("agent.transcription.model = 'tiny'").await;
    let checked = world.cli(&["check"]).await;
    assert_contains_all(&checked.out, &["voice notes go to tiny"]);
    assert!(world.model.transcriptions().is_empty());
    let examined = world.cli(&["doctor"]).await;
    assert_contains_all(&examined.out, &["tiny has taken a voice note"]);

    let unreadable = json!({ "error": "failed to read audio data" });
    world.model.script("", Script::Body(unreadable));
    let examined = world.cli(&["doctor"]).await;
    assert_eq!(examined.code, Some(1));
    assert_contains_all(&examined.out, &["failed to read audio data", "--convert"]);

    let url = world.model.url();
    for (keys, problem) in [
        ("model = 'tiny'".to_owned(), "base_url"),
        (
            format!("base_url = '{url}/audio/transcriptions'"),
            "leave out /audio/transcriptions",
        ),
        (
            format!("base_url = '{url}', api_key = '$KEY'"),
            "needs braces",
        ),
    ] {
        world.configure(&format!("agent.transcription = {{ {keys} }}"));
        let checked = world.cli(&["check"]).await;
        assert_eq!(checked.code, Some(1));
        assert_contains_all(&checked.err, &["agent.transcription", problem]);
    }
}
