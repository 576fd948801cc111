//! Tests of session keys, and of a source's serialized forms.

use super::wire::StoredSource;
use super::*;

fn from_user(platform: Platform, chat_type: ChatType, chat: &str) -> SessionSource {
    SessionSource::new(platform, chat_type, chat).with_user("7")
}

#[test]
fn keys_equal_those_of_hermes() {
    use ChatType::*;
    let telegram = |kind, chat| from_user(Platform::TELEGRAM, kind, chat);
    let usual = KeyRules::default();
    let cases = [
        (telegram(Dm, "7"), usual, "main:telegram:dm:7"),
        (telegram(Dm, ""), usual, "main:telegram:dm:7"),
        (
            telegram(Dm, "7").with_thread("5"),
            usual,
            "main:telegram:dm:7:5",
        ),
        (telegram(Group, "-100"), usual, "main:telegram:group:-100:7"),
        (
            telegram(Group, "-100"),
            usual.group_sessions_per_user(false),
            "main:telegram:group:-100",
        ),
        (
            SessionSource::new(Platform::TELEGRAM, Group, "-100"),
            usual,
            "main:telegram:group:-100",
        ),
        (
            telegram(Forum, "-100").with_thread("42"),
            usual,
            "main:telegram:group:-100:42",
        ),
        (
            telegram(Forum, "-100").with_thread("42"),
            usual.thread_sessions_per_user(true),
            "main:telegram:group:-100:42:7",
        ),
        (
            from_user(Platform::DISCORD, Group, "20").with_scope("G"),
            usual,
            "main:discord:group:20:7",
        ),
        (
            from_user(Platform::DISCORD, Thread, "30").with_thread("30"),
            usual,
            "main:discord:thread:30:30",
        ),
        (
            from_user(Platform::SLACK, Group, "C1")
                .with_thread("1.5")
                .with_scope("T1"),
            usual,
            "main:slack:group:T1:C1:1.5",
        ),
        (
            telegram(Dm, "7").with_profile("coder"),
            usual,
            "coder:telegram:dm:7",
        ),
        (
            telegram(Dm, "7").with_profile("default"),
            usual,
            "main:telegram:dm:7",
        ),
        (
            telegram(Dm, "7").with_profile("main"),
            usual,
            "main~:telegram:dm:7",
        ),
    ];
    for (source, rules, expected) in cases {
        assert_eq!(rules.key(&source).as_str(), format!("agent:{expected}"));
    }
}

#[test]
fn the_serde_form_is_to_dict() {
    let source = from_user(Platform::TELEGRAM, ChatType::Forum, "-100")
        .with_thread("42")
        .with_scope("G")
        .with_message_id("9")
        .with_bot(true);
    let expected = concat!(
        r#"{"platform":"telegram","chat_id":"-100","chat_name":null,"chat_type":"group","#,
        r#""user_id":"7","user_name":null,"thread_id":"42","chat_topic":null,"#,
        r#""scope_id":"G","guild_id":"G","message_id":"9"}"#
    );
    assert_eq!(serde_json::to_string(&source).unwrap(), expected);
}

#[test]
fn a_further_account_shows_in_key_source_and_route() {
    let source = SessionSource::new(
        Account::new(Platform::TELEGRAM, "support"),
        ChatType::Dm,
        "7",
    );
    assert_eq!(
        KeyRules::default().key(&source).as_str(),
        "agent:main:telegram@support:dm:7"
    );
    assert_eq!(serde_json::to_value(&source).unwrap()["account"], "support");
    let route: Route =
        serde_json::from_value(serde_json::to_value(source.route()).unwrap()).unwrap();
    assert_eq!(route.account().name(), "support");
    let spelt_out = r#"{"platform": "telegram", "account": "default", "chat_id": "7"}"#;
    assert_eq!(
        serde_json::from_str::<Route>(spelt_out).unwrap(),
        Route::new(Platform::TELEGRAM, "7")
    );
}

#[test]
fn the_stored_form_loses_nothing() {
    let source =
        from_user(Platform::new("Matrix"), ChatType::Forum, "!abc:example.org").with_bot(true);
    let json = serde_json::to_string(&StoredSource(source.clone())).unwrap();
    let read = serde_json::from_str::<StoredSource>(&json).unwrap().0;
    assert_eq!(read, source);
    assert_eq!(read.route().chat_id(), "!abc:example.org");
}
