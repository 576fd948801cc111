//! What a plugin can do through its context, also long after its hook has returned.

use std::time::{Duration, SystemTime};

use lanegate::{
    Access, Context, ContextError, Dispatch, Entry, MessageEvent, Outcome, Platform, Role, Route,
};
use lanegate_testkit::Harness;
use tokio::sync::watch;

use crate::support::{Seen, probed, with};

/// A harness, and the context that its plugin got at start-up.
async fn start(seen: &Seen, before: Option<Harness>) -> (Harness, Context) {
    let (given, mut taken) = watch::channel(None);
    let gateway = probed(seen, move |hooks, seen| {
        let given = given.clone();
        hooks.on_startup(move |_, ctx| {
            std::future::ready(given.send(Some(ctx)).map_err(Into::into))
        });
        hooks.pre_gateway_dispatch(with(&seen, |seen, message: MessageEvent, _| async move {
            seen.add(format!("dispatch: {}", message.text()));
            Ok(Dispatch::Abstain)
        }));
    });
    let config =
        "sessions.busy = 'interrupt'\n[adapters.test]\nallow_users = ['user']\nadmins = ['admin']";
    let harness = match before {
        Some(harness) => harness.restart(gateway).await,
        None => Harness::with_config(gateway, config).await,
    };
    let ctx = taken
        .wait_for(Option::is_some)
        .await
        .unwrap()
        .clone()
        .unwrap();
    (harness, ctx)
}

#[tokio::test]
async fn a_stored_route_gets_a_later_send_once_across_a_restart() {
    let seen = Seen::default();
    let route = Harness::group("!abc:example.org", "user")
        .with_thread("7")
        .route();
    let (harness, ctx) = start(&seen, None).await;
    ctx.state().set("route", &route, None).await.unwrap();
    ctx.send(&route, "ready", Some("report")).await.unwrap();

    let (harness, later) = start(&seen, Some(harness)).await;
    assert!(matches!(
        ctx.send(&route, "stale", None).await,
        Err(ContextError::Stopped)
    ));
    let stored: Route = later.state().get("route").await.unwrap().unwrap();
    later.send(&stored, "ready", Some("report")).await.unwrap();
    let sent = harness.shutdown().await;
    let found: Vec<_> = sent
        .iter()
        .map(|sent| (sent.route(), sent.text()))
        .collect();
    assert_eq!(found, [(&route, "ready")]);
}

#[tokio::test]
async fn an_injected_message_queues_once_and_is_never_a_command_or_an_interrupt() {
    let seen = Seen::default();
    let (harness, ctx) = start(&seen, None).await;
    let slow = harness.post(Harness::dm("user"), "slow").await;
    seen.until("agent: slow").await;
    for _ in 0..2 {
        ctx.inject_message(&Harness::dm("user"), "/stop", Some("alert"))
            .await
            .unwrap();
    }
    ctx.inject_message(&Harness::dm("stranger"), "not for you", None)
        .await
        .unwrap();
    seen.add("go");

    assert_eq!(harness.exchange(&slow).await.outcome(), Outcome::Replied);
    assert_eq!(
        harness
            .sent()
            .iter()
            .map(|sent| sent.text())
            .collect::<Vec<_>>(),
        ["re: slow", "re: /stop"]
    );
    assert_eq!(seen.all("dispatch: "), ["slow"]);
}

#[tokio::test]
async fn a_plugin_reads_access_sessions_and_transcripts_and_asks_the_model() {
    let seen = Seen::default();
    let (harness, ctx) = start(&seen, None).await;
    for (user, access) in [
        ("user", Access::User),
        ("admin", Access::Admin),
        ("stranger", Access::Denied),
    ] {
        assert_eq!(ctx.access(&Harness::dm(user)).await.unwrap(), access);
    }
    harness.say("one").await;
    let session = ctx
        .session(&ctx.session_key(&Harness::dm("user")).unwrap())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(session.turns(), 1);
    assert_eq!(session.route(), Harness::dm("user").route());

    ctx.append_transcript(session.id(), Entry::new(Role::Assistant, "aside"))
        .await
        .unwrap();
    assert_eq!(
        ctx.transcript(session.id(), 2)
            .await
            .unwrap()
            .iter()
            .map(Entry::content)
            .collect::<Vec<_>>(),
        ["re: one", "aside"]
    );
    harness.say("two").await;
    assert_eq!(seen.all("history: ")[1], "one|re: one|aside");
    assert_eq!(ctx.ask_model("sum up").await.unwrap(), "SUM UP");
}

#[tokio::test]
async fn a_session_that_is_handed_to_a_person_reaches_hooks_and_the_transcript_only() {
    let seen = Seen::default();
    let (harness, ctx) = start(&seen, None).await;
    let key = ctx.session_key(&Harness::dm("user")).unwrap();
    ctx.pause(&key, None).await.unwrap();
    let (harness, ctx) = start(&seen, Some(harness)).await;
    let exchange = harness.say("help me").await;
    assert_eq!(exchange.outcome(), Outcome::Paused);
    assert_eq!(exchange.sent().len(), 0);

    ctx.resume(&key).await.unwrap();
    harness.say("thanks").await;
    assert_eq!(seen.all("dispatch: ").len(), 2);
    assert_eq!(seen.all("history: "), ["help me"]);
    ctx.pause(&key, Some(SystemTime::now() - Duration::from_secs(1)))
        .await
        .unwrap();
    let result = harness.say("it has lapsed").await;
    assert_eq!(result.outcome(), Outcome::Replied);
}

#[tokio::test]
async fn what_cannot_be_done_is_an_error_that_says_why() {
    let (_harness, ctx) = start(&Seen::default(), None).await;
    ctx.state().set("word", "text", None).await.unwrap();
    let errors = [
        (
            ctx.send(&Route::new(Platform::SLACK, "C1"), "hi", None)
                .await
                .unwrap_err(),
            "slack is not in the config",
        ),
        (
            ctx.state()
                .set("big", "x".repeat(2 << 20), None)
                .await
                .unwrap_err(),
            "over the limit",
        ),
        (
            ctx.state().get::<i64>("word").await.unwrap_err(),
            "holds another type",
        ),
        (
            ctx.state().increment("word", 1, None).await.unwrap_err(),
            "not an integer",
        ),
    ];
    for (error, words) in &errors {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_send_to_another_chat_answers_no_message_there() {
    let gateway = probed(&Seen::default(), |hooks, _| {
        hooks.pre_gateway_dispatch(|_, ctx| async move {
            ctx.send(&Harness::dm("admin").route(), "somebody wrote", None)
                .await?;
            Ok(Dispatch::Abstain)
        });
    });
    let exchange = Harness::start(gateway).await.say("hi").await;
    let mut sent: Vec<_> = exchange
        .sent()
        .iter()
        .map(|send| (send.text(), send.in_reply_to()))
        .collect();
    sent.sort();
    assert_eq!(sent, [("re: hi", Some("m1")), ("somebody wrote", None)]);
}
