//! What hooks see, and what their verdicts do.

use lanegate::{
    Admission, Dispatch, Inbound, MessageEvent, Outcome, Reply, SendEvent, SendKind, SendVerdict,
    Session, SessionReset, TurnEnd,
};
use lanegate_testkit::Harness;

use crate::support::{Seen, probed, with};

const LISTED: &str = "[adapters.test]\nallow_users = ['user']\nhome_chat = 'owner'";

fn gate(seen: &Seen) -> lanegate::Gateway {
    probed(seen, |hooks, seen| {
        hooks.pre_gateway_dispatch(with(&seen, |seen, message: MessageEvent, _| async move {
            seen.add(format!("dispatch: {}", message.text()));
            Ok(match message.text() {
                "secret" => Dispatch::skip("secret"),
                "halt" => Dispatch::rewrite("/pause"),
                "/ask" => Dispatch::rewrite("a question"),
                "broken" => panic!("boom"),
                _ => Dispatch::Allow,
            })
        }));
        hooks.post_gateway_admission(with(&seen, |seen, message: MessageEvent, _| async move {
            seen.add(format!("admission: {}", message.text()));
            Ok(Admission::Pass)
        }));
        hooks.on_unauthorized(with(&seen, |seen, message: MessageEvent, _| async move {
            seen.add(format!("unauthorized: {}", message.source().chat_id()));
            Ok(())
        }));
    })
}

#[tokio::test]
async fn dispatch_sees_everything_once_and_admission_only_what_is_admitted() {
    let seen = Seen::default();
    let harness = Harness::with_config(gate(&seen), LISTED).await;
    harness.post(Harness::dm("user"), "slow").await;
    seen.until("agent: slow").await;
    let mid_turn = harness.post(Harness::dm("user"), "secret").await;
    seen.until("dispatch: secret").await;
    seen.add("go");
    let exchange = harness.exchange(&mid_turn).await;
    assert_eq!(exchange.outcome(), Outcome::Skipped);

    let exchange = harness.say_from(Harness::dm("stranger"), "allowed?").await;
    assert_eq!(exchange.outcome(), Outcome::PairingOffered);
    seen.until("unauthorized: stranger").await;
    let exchange = harness.say("halt").await;
    assert_eq!(exchange.texts(), ["Only an admin may use /pause."]);
    assert_eq!(harness.say("/ask").await.texts(), ["re: a question"]);
    harness
        .exchange(
            &harness
                .accept(Inbound::new(Harness::group("room", "user"), "c", "chatter"))
                .await,
        )
        .await;

    assert_eq!(
        seen.all("dispatch: "),
        ["slow", "secret", "allowed?", "halt", "/ask"]
    );
    assert_eq!(seen.all("admission: "), ["slow", "a question"]);
}

#[tokio::test]
async fn see_unaddressed_shows_chatter_to_dispatch_but_allow_does_not_answer_it() {
    let seen = Seen::default();
    let harness = Harness::with_config(gate(&seen), "plugins.see_unaddressed = true").await;
    let chatter = harness
        .accept(Inbound::new(Harness::group("room", "user"), "c", "chatter"))
        .await;
    let exchange = harness.exchange(&chatter).await;
    assert_eq!(exchange.outcome(), Outcome::NotMentioned);
    assert_eq!(seen.all("dispatch: "), ["chatter"]);
    assert!(seen.all("admission: ").is_empty());
}

#[tokio::test]
async fn a_panic_fails_open_or_closed_and_the_owner_is_notified_once() {
    for (closed, outcome) in [(false, Outcome::Replied), (true, Outcome::Refused)] {
        let config = format!("plugins.settings.probe.fail_closed = {closed}\n{LISTED}");
        let harness = Harness::with_config(gate(&Seen::default()), &config).await;
        for _ in 0..3 {
            let exchange = harness.say("broken").await;
            assert_eq!(exchange.outcome(), outcome);
            assert!(
                exchange
                    .sent()
                    .iter()
                    .any(|sent| sent.route().chat_id() == "user")
            );
        }
        let sent = harness.shutdown().await;
        let to_owner: Vec<_> = sent
            .iter()
            .filter(|sent| sent.route().chat_id() == "owner")
            .map(|sent| sent.text())
            .collect();
        assert_eq!(
            to_owner,
            [
                "The pre_gateway_dispatch hook of probe failed (panic). See the log, or: lanegate why"
            ]
        );
    }
}

#[tokio::test]
async fn only_the_routed_profiles_plugins_run() {
    let seen = Seen::default();
    let config = "plugins.enabled = []\nprofiles.support.plugins.enabled = ['probe']
        routes = [{ platform = 'test', chat_id = 'room', profile = 'support' }]";
    let harness = Harness::with_config(gate(&seen), config).await;
    assert_eq!(harness.say("secret").await.outcome(), Outcome::Replied);
    let exchange = harness
        .say_from(Harness::group("room", "user"), "secret")
        .await;
    assert_eq!(exchange.outcome(), Outcome::Skipped);
}

#[tokio::test]
async fn the_send_hook_sees_every_kind_of_send_but_its_own() {
    let gateway = probed(&Seen::default(), |hooks, _| {
        hooks.pre_gateway_send(|send: SendEvent, ctx| async move {
            if send.text().contains("drop") {
                ctx.send(send.route(), "withheld; drop it", None).await?;
                return Ok(SendVerdict::Drop);
            }
            Ok(SendVerdict::rewrite(format!("[{}]", send.kind())))
        });
        hooks.command("later", "", |call, ctx| async move {
            ctx.send(&call.source().route(), "raw", None).await?;
            Err("boom".into())
        });
        hooks.on_session_finalize(|_, _| async { Ok(Some("raw".into())) });
    });
    let harness = Harness::with_config(gateway, "[adapters.test]\nallow_users = ['user']").await;
    assert_eq!(harness.say("hi").await.texts(), ["[reply]"]);
    assert_eq!(harness.say("/later").await.texts(), ["[plugin]", "[error]"]);
    assert_eq!(harness.say("/new").await.texts(), ["[notice]", "[reply]"]);
    let exchange = harness.say_from(Harness::dm("stranger"), "hi").await;
    assert_eq!(exchange.texts(), ["[pairing]"]);

    let dropped = harness.say("drop").await;
    assert_eq!(dropped.outcome(), Outcome::Withheld);
    assert_eq!(dropped.texts(), ["withheld; drop it"]);
    assert_eq!(dropped.sent()[0].kind(), SendKind::Plugin);
}

#[tokio::test]
async fn a_plugin_command_knows_its_caller_and_can_be_for_admins() {
    let gateway = probed(&Seen::default(), |hooks, _| {
        let tell = |call: lanegate::CommandCall, _| async move {
            Ok(Some(Reply::plain(format!(
                "{} {} {}",
                call.args(),
                call.session_key(),
                call.is_admin()
            ))))
        };
        hooks.command("tell", "Tell all", tell);
        hooks.command("purge", "For admins", tell).admin_only();
    });
    let harness = Harness::start(gateway).await;
    let exchange = harness.say("!Tell  a b ").await;
    assert_eq!(exchange.texts(), ["a b agent:main:test:dm:user false"]);
    assert_eq!(harness.say("/purge").await.outcome(), Outcome::Unauthorized);
    let exchange = harness.say_from(Harness::dm("admin"), "/purge x").await;
    assert_eq!(exchange.texts(), ["x agent:main:test:dm:admin true"]);
    let help = harness.say("/help").await.texts()[0].to_owned();
    assert!(
        help.contains("/tell - Tell all") && !help.contains("purge"),
        "{help}"
    );
}

#[tokio::test]
async fn observers_see_a_sessions_life_in_order() {
    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.on_session_start(with(&seen, |seen, session: Session, _| async move {
            seen.add(format!("id: {}", session.id()));
            seen.add("event: start");
            Ok(())
        }));
        hooks.on_session_end(with(&seen, |seen, turn: TurnEnd, _| async move {
            seen.add(format!("event: end {}", turn.outcome()));
            Ok(())
        }));
        hooks.on_session_finalize(with(
            &seen,
            |seen, end: lanegate::SessionFinalize, _| async move {
                seen.add(format!("event: finalize {}", end.reason()));
                Ok(None)
            },
        ));
        hooks.on_session_reset(with(&seen, |seen, reset: SessionReset, _| async move {
            seen.add(format!("id: {}", reset.new_session_id()));
            seen.add("event: reset");
            Ok(())
        }));
    });
    let harness = Harness::start(gateway).await;
    harness.say("one").await;
    harness.post(Harness::dm("user"), "slow").await;
    seen.until("agent: slow").await;
    harness.say("/new").await;
    harness.say("two").await;
    harness.shutdown().await;

    let events = [
        "start",
        "end replied",
        "end cancelled",
        "finalize new_session",
        "reset",
        "start",
        "end replied",
        "finalize shutdown",
    ];
    assert_eq!(seen.all("event: "), events);
    let ids = seen.all("id: ");
    assert!(ids[0] != ids[1] && ids[1] == ids[2], "{ids:?}");
}
