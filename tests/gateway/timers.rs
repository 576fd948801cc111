//! Plugins' timers.

use std::time::{Duration, SystemTime};

use lanegate::{Admission, Context, HookResult, Timer};
use lanegate_testkit::Harness;
use serde_json::json;

use crate::parked::on_both_stores;
use crate::support::{Seen, assert_fields, probed, wait_until, with};
use crate::world::{USER, World};

const HOUR: Duration = Duration::from_hours(1);

async fn note(seen: Seen, timer: Timer, _: Context) -> HookResult {
    seen.add(format!(
        "fired {} {}",
        timer.key(),
        timer.value::<String>()?
    ));
    Ok(())
}

#[tokio::test]
async fn timers_are_replaced_cancelled_and_listed_and_fire_in_the_order_of_their_times() {
    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.post_gateway_admission(|_, ctx| async move {
            let soon = SystemTime::now() + Duration::from_secs(1);
            for (key, millis) in [("a/last", 30), ("a/gone", 0), ("a/second", 20), ("b", 10)] {
                ctx.set_timer(key, soon + Duration::from_millis(millis), "old")
                    .await?;
            }
            ctx.set_timer("a/late", HOUR, "old").await?;
            ctx.set_timer("b", soon, "new").await?;
            assert!(ctx.cancel_timer("a/gone").await? && !ctx.cancel_timer("a/gone").await?);
            let listed = ctx.timers("a/l").await?;
            let keys: Vec<_> = listed.iter().map(Timer::key).collect();
            Ok(Admission::reply(keys.join(" ")))
        });
        hooks.on_timer(with(&seen, note));
    });
    let harness = Harness::start(gateway).await;
    assert_eq!(harness.say("go").await.texts(), ["a/last a/late"]);
    seen.until("fired a/last old").await;
    assert_eq!(seen.all("fired "), ["b new", "a/second old", "a/last old"]);
}

#[tokio::test]
async fn a_timer_that_fails_fires_again_with_its_id_and_holds_up_no_other() {
    async fn flaky(seen: Seen, timer: Timer, ctx: Context) -> HookResult {
        let count = ctx.state().increment(timer.key(), 1, None).await?;
        seen.add(format!("id {} {}", timer.key(), timer.id()));
        seen.add(format!("fired {} {} {count}", timer.key(), timer.attempt()));
        if timer.key() == "flaky" && timer.attempt() == 1 {
            // This must not take the place of the attempt that follows.
            ctx.set_timer("flaky", HOUR, ()).await?;
            return Err("not yet".into());
        }
        Ok(())
    }
    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.on_startup(|_, ctx| async move {
            ctx.set_timer("flaky", Duration::ZERO, ()).await?;
            Ok(ctx.set_timer("sound", Duration::from_millis(5), ()).await?)
        });
        hooks.on_timer(with(&seen, flaky));
    });
    let _harness = Harness::start(gateway).await;
    seen.until("fired flaky 2 1").await;
    assert_eq!(seen.all("fired "), ["flaky 1 1", "sound 1 1", "flaky 2 1"]);
    let ids = seen.all("id flaky ");
    assert_eq!(ids[0], ids[1]);
}

#[tokio::test]
async fn a_timer_that_sets_itself_again_gets_a_new_id_each_time() {
    async fn tick(seen: Seen, timer: Timer, ctx: Context) -> HookResult {
        let count: u32 = timer.value()?;
        seen.add(format!("id {}", timer.id()));
        seen.add(format!("tick {count}"));
        if count < 3 {
            ctx.set_timer("tick", Duration::ZERO, count + 1).await?;
        }
        Ok(())
    }
    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.on_startup(
            |_, ctx| async move { Ok(ctx.set_timer("tick", Duration::ZERO, 1).await?) },
        );
        hooks.on_timer(with(&seen, tick));
    });
    let _harness = Harness::start(gateway).await;
    seen.until("tick 3").await;
    let mut ids = seen.all("id ");
    ids.dedup();
    assert_eq!(ids.len(), 3);
}

#[tokio::test]
async fn a_late_retry_does_not_take_a_repeating_timer_back_to_its_start() {
    async fn tick(seen: Seen, timer: Timer, ctx: Context) -> HookResult {
        let count: u32 = timer.value()?;
        let now = SystemTime::now();
        let at = if count < 3 { now - HOUR } else { now + HOUR };
        ctx.set_timer("tick", HOUR, 0).await?;
        ctx.set_timer("tick", at, count + 1).await?;
        if count == 1 && timer.attempt() == 1 {
            return Err("not yet".into());
        }
        let next: u32 = ctx.timers("tick").await?[0].value()?;
        seen.add(format!("tick {count} then {next}"));
        Ok(())
    }
    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.on_startup(
            |_, ctx| async move { Ok(ctx.set_timer("tick", Duration::ZERO, 1).await?) },
        );
        hooks.on_timer(with(&seen, tick));
    });
    let _harness = Harness::start(gateway).await;
    seen.until("tick 1 then 4").await;
    assert_eq!(seen.all("tick "), ["2 then 3", "3 then 4", "1 then 4"]);
}

#[tokio::test]
async fn a_plugin_without_the_hook_is_told_that_its_timer_would_never_fire() {
    let gateway = probed(&Seen::default(), |hooks, _| {
        hooks.post_gateway_admission(|_, ctx| async move {
            let error = ctx.set_timer("k", HOUR, ()).await.unwrap_err();
            Ok(Admission::reply(error.to_string()))
        });
    });
    let harness = Harness::start(gateway).await;
    assert!(harness.say("go").await.texts()[0].contains("no on_timer hook"));
}

const LATER: &str = r#"
from datetime import datetime, timedelta

def register(ctx):
    def admit(text, route):
        ctx.set_timer("soon", after=timedelta(seconds=2), value=route)
        ctx.set_timer("far", at=datetime(2099, 1, 1), value={"user": 1001})
        try:
            ctx.set_timer("never")
        except RuntimeError as error:
            record(error=str(error), keys=[timer["key"] for timer in ctx.timers()])
        return {"action": "handled", "reply": "queued"}

    def fire(key, value, timer_id, attempt):
        record(key=key, attempt=attempt)
        ctx.send(value, "due", idempotency_key=timer_id)

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_timer", fire)
"#;

async fn with_timers(config: &str) -> World {
    let world = World::new(&format!("plugins.enabled = ['later']\n{config}")).await;
    world.plugin("later", LATER);
    let gateway = world.run();
    world.delivered(&world.telegram.say(USER, "go")).await;
    gateway.kill().await;
    world
}

#[tokio::test]
async fn a_python_plugins_timer_outlasts_a_kill() {
    on_both_stores(async |store| {
        let world = with_timers(store).await;
        let _gateway = world.run();
        world.telegram.wait_for("due").await;
        let records = world.records(2).await;
        assert!(
            records[0]["error"]
                .to_string()
                .contains("either `after` or `at`")
        );
        assert_eq!(records[0]["keys"], json!(["far", "soon"]));
        assert_fields(&records[1], &json!({ "key": "soon" }));
        wait_until("one timer to be left", async || {
            let listed = world.cli(&["schedules"]).await.out;
            listed.contains("plugin later in the profile default: 1,")
        })
        .await;
        let export = world.json(&["users", "export", "telegram", "1001"]).await;
        assert_eq!(
            export["plugin_state"],
            json!([{ "plugin": "later", "key": "far" }])
        );
    })
    .await;
}

#[tokio::test]
async fn a_restore_skips_the_timers_that_have_fallen_due() {
    let world = with_timers("").await;
    let db = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    db.execute("UPDATE timers SET due_at = 1 WHERE key = 'soon'", ())
        .unwrap();
    let backup = tempfile::tempdir().unwrap();
    let backup = backup.path().join("copy").display().to_string();
    world.cli(&["backup", &backup]).await;

    let restored = World::new("").await;
    let output = restored.cli(&["restore", &backup]).await;
    assert!(
        output.out.contains("whose time has passed: 1"),
        "{}",
        output.out
    );
    let listed = restored.cli(&["schedules"]).await.out;
    assert!(
        listed.contains("default: 1,") && listed.contains("209"),
        "{listed}"
    );
}
