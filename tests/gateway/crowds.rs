//! No crowd, and no one message, takes other messages past a plugin.

use crate::support::{NO_HOOK_TIMEOUT, wait_until};
use crate::world::{OTHER, USER, World};

const OPEN: &str = "telegram.allow_all = true\nplugins.enabled = ['desk']";

async fn replies(world: &World, count: usize) {
    wait_until("the replies", async || {
        world.telegram.posted().len() >= count
    })
    .await;
}

#[tokio::test]
async fn the_wait_for_a_thread_does_not_count_against_a_deadline() {
    // A plugin runs 256 calls at once. The last message therefore waits for five rounds of 2 s,
    // which is longer than the deadline, while each call by itself has 7 s to spare.
    const CROWD: usize = 1300;
    let world = World::new(&format!("{OPEN}\nplugins.timeout = '9s'")).await;
    let desk =
        "def admit():\n    time.sleep(2)\n    return {'action': 'handled', 'reply': 'Filed.'}";
    world.plugin(
        "desk",
        &format!("{desk}\ndef register(ctx): ctx.register_hook('post_gateway_admission', admit)"),
    );
    let _gateway = world.run();
    for user in 1..=CROWD {
        world.telegram.say(user as i64, "ticket");
    }
    replies(&world, CROWD).await;
    assert_eq!(world.model.requests().len(), 0);
}

#[tokio::test]
async fn strangers_cannot_use_up_the_allowed_users_share() {
    let world = World::new(&format!("{NO_HOOK_TIMEOUT}\nplugins.enabled = ['desk']")).await;
    let gate =
        "def gate(event):\n    if event.text == 'spam':\n        record()\n        time.sleep(600)";
    world.plugin(
        "desk",
        &format!("{gate}\ndef register(ctx): ctx.register_hook('pre_gateway_dispatch', gate)"),
    );
    let _gateway = world.run();
    for stranger in 1..=300 {
        world.telegram.say(stranger, "spam");
    }
    world.records(64).await;
    let message = world.telegram.say(USER, "hi");
    world.outcome_is(&message, "replied").await;
}

#[tokio::test]
async fn when_one_message_kills_a_plugin_the_others_are_judged_after_its_restart() {
    let world = World::new(&format!("{OPEN}\n{NO_HOOK_TIMEOUT}")).await;
    let desk = r#"
def admit(text):
    if text == "boom":
        open("crashed", "w").close()
        os._exit(1)
    if not os.path.exists("crashed"):
        record()
        time.sleep(600)
    return {"action": "handled", "reply": "Filed."}

def register(ctx):
    ctx.register_hook("post_gateway_admission", admit)
"#;
    world.plugin("desk", desk);
    let _gateway = world.run();
    for user in 1..=20 {
        world.telegram.say(user, "ticket");
    }
    world.records(20).await;
    world.telegram.say(USER, "boom");
    replies(&world, 21).await;
    assert_eq!(world.model.questions(), ["boom"]);
}

#[tokio::test]
async fn many_messages_that_kill_a_plugin_take_no_other_past_it() {
    let world = World::new(&format!("{NO_HOOK_TIMEOUT}\nplugins.enabled = ['desk']")).await;
    // The first calls last until the first crash. Their repeats leave time for further crashes.
    let desk = r#"
def gate(event):
    if event.text == "poison":
        time.sleep(0.05)
        open("crashed", "w").close()
        os._exit(1)
    seconds = 0.5 if os.path.exists("crashed") else 600
    record()
    time.sleep(seconds)
    return {"action": "skip"}

def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", gate)
"#;
    world.plugin("desk", desk);
    let _gateway = world.run();
    let forbidden = [USER, OTHER].map(|user| world.telegram.say(user, "forbidden"));
    world.records(2).await;
    for stranger in 1..=9 {
        world.telegram.say(stranger, "poison");
    }
    for message in &forbidden {
        world.outcome_is(message, "skipped").await;
    }
}

#[tokio::test]
async fn a_plugin_that_only_times_out_is_restarted() {
    let world = World::new(&format!("{OPEN}\nplugins.settings.desk.timeout = '2s'")).await;
    let desk = r#"
import threading
lock = threading.Lock()
record(loaded=True)

def admit(text):
    if text == "hang": lock.acquire()
    with lock:
        return {"action": "handled"}

def register(ctx):
    ctx.register_hook("post_gateway_admission", admit)
"#;
    world.plugin("desk", desk);
    let mut gateway = world.run();
    gateway.logs("loaded from").await;
    for text in ["hang", "second", "third"] {
        let message = world.telegram.say(OTHER, text);
        world.outcome_is(&message, "replied").await;
    }
    gateway.logs("timed out 3 times in a row").await;
    // The second record comes from the new process, so its start takes none of the next call's 2 s.
    world.records(2).await;
    let message = world.telegram.say(OTHER, "fourth");
    world.outcome_is(&message, "handled").await;
}
