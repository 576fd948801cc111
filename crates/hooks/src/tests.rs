use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    CommandCall, MessageEvent, SessionFinalize, SessionRecord, Step, TurnEnd, TurnStart, *,
};
use lanegate_util::{Millis, Secrets};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::*;

const TIMEOUT: Duration = Duration::from_secs(30);

fn spec(name: &str, register: impl Fn(&mut Hooks) + Send + Sync + 'static) -> PluginSpec {
    let plugin = plugin_fn(name, move |hooks| {
        register(hooks);
        Ok(())
    });
    PluginSpec {
        code: Code::Compiled(Arc::new(plugin)),
        profile: "default".into(),
        timeout: TIMEOUT,
        fail_closed: false,
        fails_open: false,
        config: ().into(),
    }
}

fn load(specs: Vec<PluginSpec>) -> Arc<Registry> {
    Arc::new(Registry::load(specs, &["stop"], Secrets::default()).unwrap())
}

fn deciding(name: &str, after: u64, verdict: Dispatch) -> PluginSpec {
    spec(name, move |hooks| {
        let verdict = verdict.clone();
        hooks.pre_gateway_dispatch(move |_, _| {
            let verdict = verdict.clone();
            async move {
                sleep(Duration::from_secs(after)).await;
                Ok(verdict)
            }
        });
    })
}

async fn fail<T>(how: &str) -> HookResult<T> {
    match how {
        "error" => Err("boom".into()),
        "panic" => panic!("boom"),
        _ => pending().await,
    }
}

fn broken(how: &'static str, fail_closed: bool) -> PluginSpec {
    let spec = spec("broken", move |hooks| {
        hooks.pre_gateway_dispatch(move |_, _| fail(how));
        hooks.post_gateway_admission(move |_, _| fail(how));
        hooks.pre_gateway_send(move |_, _| fail(how));
    });
    PluginSpec {
        fail_closed,
        fails_open: !fail_closed,
        ..spec
    }
}

fn message(text: &str) -> MessageEvent {
    let inbound = Inbound::new(
        SessionSource::new(Platform::TELEGRAM, ChatType::Dm, "7"),
        "1",
        text,
    );
    MessageEvent::new(
        InboxId::new(1),
        SessionKey::new("key"),
        inbound,
        true,
        false,
    )
}

fn turn_end(text: &str) -> TurnEnd {
    let start = TurnStart::new(message(text), SessionId::new("id"));
    TurnEnd::new(
        start,
        "model".into(),
        Outcome::Replied,
        None,
        Usage::default(),
    )
}

fn finalize_event() -> SessionFinalize {
    let record = SessionRecord {
        id: SessionId::new("id"),
        key: SessionKey::new("key"),
        source: message("").source().clone(),
        started: true,
        turns: 0,
        usage: Usage::default(),
        created_at: Millis(0),
        last_active: Millis(0),
    };
    SessionFinalize::new(record.into(), FinalizeReason::NewSession, true, None)
}

fn lines(occasion: &Occasion) -> Vec<String> {
    let line = |step: Step| {
        format!(
            "{} {} {}",
            step.hook.unwrap(),
            step.verdict,
            step.detail.unwrap_or_default()
        )
    };
    occasion
        .trace
        .take_steps()
        .into_iter()
        .map(|step| line(step).trim().to_owned())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn the_first_registered_verdict_decides_though_another_is_quicker() {
    let specs = vec![
        deciding("a", 0, Dispatch::Abstain),
        deciding("b", 5, Dispatch::rewrite("new")),
        deciding("c", 4, Dispatch::skip("spam")),
    ];
    let (occasion, began) = (Occasion::without_message("default"), Instant::now());
    assert_eq!(
        load(specs)
            .dispatch(&occasion, &message("old"), Duration::MAX)
            .await,
        Dispatched::Rewritten("new".into())
    );
    assert_eq!(
        lines(&occasion),
        ["a abstain", "b rewrite", "c skip overridden by b"]
    );
    assert_eq!(began.elapsed(), Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn each_fault_passes_when_open_and_denies_when_closed() {
    for how in ["error", "panic", "timeout"] {
        for closed in [false, true] {
            let registry = load(vec![
                deciding("first", 0, Dispatch::Allow),
                broken(how, closed),
            ]);
            let (occasion, message) = (Occasion::without_message("default"), message("hi"));
            let denied = [
                registry.dispatch(&occasion, &message, Duration::MAX).await == Dispatched::Denied,
                registry.admit(&occasion, &message).await == AdmissionVerdict::Denied,
                registry
                    .filter_send(
                        &occasion,
                        &[],
                        &message.route(),
                        SendKind::Reply,
                        "hi".into(),
                    )
                    .await
                    == crate::Filtered::Held("broken".into()),
            ];
            assert_eq!(denied, [closed; 3], "{how}");
            let expected = format!(
                "broken {how} failed {}",
                if closed { "closed" } else { "open" }
            );
            assert_eq!(
                lines(&occasion)
                    .iter()
                    .filter(|line| line.starts_with(&expected))
                    .count(),
                3
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cap_shortens_the_deadline_and_missing_it_denies_nothing() {
    let (registry, began) = (load(vec![broken("timeout", true)]), Instant::now());
    let verdict = registry
        .dispatch(
            &Occasion::without_message("default"),
            &message("/stop"),
            Duration::from_secs(1),
        )
        .await;
    assert_eq!(verdict, Dispatched::Unchanged);
    assert_eq!(began.elapsed(), Duration::from_secs(1));
}

#[tokio::test]
async fn the_first_handler_ends_the_admission_chain() {
    let handling = |name| {
        spec(name, |hooks| {
            hooks.post_gateway_admission(|_, _| async { Ok(Admission::reply("  ")) })
        })
    };
    let occasion = Occasion::without_message("default");
    let verdict = load(vec![handling("a"), handling("b")])
        .admit(&occasion, &message("hi"))
        .await;
    assert_eq!(
        verdict,
        AdmissionVerdict::Handled {
            reply: None,
            record: false
        }
    );
    assert_eq!(lines(&occasion), ["a handled"]);
}

#[tokio::test(start_paused = true)]
async fn observers_see_a_session_in_order_and_finalize_waits_for_them() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let registry = load(vec![spec("tally", move |hooks| {
        let (for_turns, for_finalize) = (seen.clone(), seen.clone());
        hooks.on_session_end(move |turn, _| {
            let seen = for_turns.clone();
            async move {
                sleep(Duration::from_secs(turn.message().text().parse()?)).await;
                seen.lock().push(turn.message().text().to_owned());
                Ok(())
            }
        });
        hooks.on_session_finalize(move |_, _| {
            std::future::ready(Ok(Some(
                format!(" {} ", for_finalize.lock().join(",")).into(),
            )))
        });
    })]);
    let occasion = Occasion::without_message("default");
    ["3", "1", "2"]
        .into_iter()
        .for_each(|seconds| registry.turn_ended(&occasion, &turn_end(seconds)));
    assert_eq!(
        registry
            .finalize(&occasion, &finalize_event(), Duration::MAX)
            .await,
        [Reply::from("3,1,2")]
    );
    assert_eq!(registry.lasting.observers.sessions(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_observer_costs_no_notice_and_its_backlog_is_bounded() {
    let registry = load(vec![spec("stuck", |hooks| {
        hooks.on_session_end(|_, _| pending());
        hooks.on_session_finalize(|_, _| async { Ok(Some("bye".into())) });
    })]);
    let (occasion, began) = (Occasion::without_message("default"), Instant::now());
    (0..1001).for_each(|_| registry.turn_ended(&occasion, &turn_end("")));
    assert_eq!(lines(&occasion), ["stuck dropped too far behind"]);
    assert_eq!(
        registry
            .finalize(&occasion, &finalize_event(), Duration::MAX)
            .await,
        [Reply::from("bye")]
    );
    assert!(began.elapsed() < TIMEOUT);
}

#[test]
fn a_command_cannot_shadow_another() {
    let with_command = |plugin, name: &'static str| {
        spec(plugin, move |hooks| {
            hooks.command(name, "", |_, _| async { Ok(None) });
        })
    };
    let fault = |specs| {
        Registry::load(specs, &["stop"], Secrets::default())
            .err()
            .unwrap()
            .to_string()
    };
    assert!(
        fault(vec![with_command("a", "stop")]).contains("/stop already belongs to the gateway")
    );
    assert!(fault(vec![with_command("a", "/Audit")]).contains("no command name"));
    let both = fault(vec![with_command("a", "audit"), with_command("b", "audit")]);
    assert!(both.contains("`a`") && both.contains("`b`"), "{both}");
}

#[tokio::test(start_paused = true)]
async fn a_command_hook_has_a_second_and_an_exact_name_comes_before_a_wildcard() {
    let after = |seconds, verdict: CommandVerdict| {
        move |_, _| {
            let verdict = verdict.clone();
            async move {
                sleep(Duration::from_millis(seconds)).await;
                Ok(verdict)
            }
        }
    };
    let registry = load(vec![spec("judge", move |hooks| {
        hooks.on_command("*", after(0, CommandVerdict::deny(None)));
        hooks.on_command("quick", after(900, CommandVerdict::handled(None)));
        hooks.on_command("slow", after(5000, CommandVerdict::handled(None)));
    })]);
    let cases = [
        ("quick", true, CommandVerdict::handled(None), 900),
        ("slow", true, CommandVerdict::deny(None), 1000),
        ("stop", false, CommandVerdict::Allow, 0),
    ];
    for (name, may_decide, expected, millis) in cases {
        let (began, call) = (
            Instant::now(),
            CommandCall::new(message(""), name, "", false),
        );
        assert_eq!(
            registry
                .judge_command(&Occasion::without_message("default"), call, may_decide)
                .await,
            expected
        );
        assert_eq!(began.elapsed().as_millis(), millis);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fail_closed_command_hook_is_waited_for_and_denies_if_it_hangs() {
    let hung = spec("hung", |hooks| hooks.on_command("new", |_, _| pending()));
    let (registry, call) = (
        load(vec![PluginSpec {
            fail_closed: true,
            ..hung
        }]),
        CommandCall::new(message(""), "new", "", false),
    );
    assert_eq!(
        registry
            .judge_command(&Occasion::without_message("default"), call, true)
            .await,
        CommandVerdict::deny(None)
    );
}
