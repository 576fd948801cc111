//! `format-2` has the home of `format-1` after more has happened in it: a turn with a tool call, a
//! turn that waits for an approval, a ban, a reminder, a plugin's timer and a hand-off.

use serde_json::json;

use super::promised;
use super::stored::{PAIRED, lists_the_same};
use crate::support::{assert_contains_all, eventually, wait_until};
use crate::world::{OTHER, USER, World};

const BANNED: i64 = 1003;
const WITH_STAFF: i64 = 1004;
const STAFF_CHAT: i64 = -900;
const PLUGIN: &str = r#"
def register(ctx):
    def later(args):
        ctx.set_timer("later", after=3600, value="a timer's value")
        return "Set."

    ctx.register_command("later", later)
    ctx.register_command("kept", lambda args: f"Kept: {ctx.state.get('note')}, {ctx.state.get('fired')}.")
    ctx.register_hook("on_timer", lambda key, value, **_: ctx.state.set("fired", value))
"#;

async fn home(store: &str) -> World {
    let config = format!(
        "{store}
         plugins.enabled = ['keeper']
         agent.tools = ['terminal', 'cronjob']
         agent.workspace = 'work'
         telegram.allow_users = [{USER}, {OTHER}, {BANNED}, {WITH_STAFF}]
         handoff = {{ platform = 'telegram', chat_id = {STAFF_CHAT} }}
         budgets = [{{ per = 'user', period = 'day', messages = 100 }}]"
    );
    let world = World::new(&config).await;
    std::fs::create_dir(world.path("work")).unwrap();
    world.plugin("keeper", PLUGIN);
    world
}

async fn hears(world: &World, chat: i64, words: &str) {
    wait_until(words, async || {
        world.texts_in(chat).iter().any(|text| text.contains(words))
    })
    .await;
}

/// `change` runs a statement in the database.
async fn opens_whole(world: World, change: impl Fn(&str)) {
    lists_the_same(&world, "format-2").await;
    // Everything is made due, so that the date of the test does not matter.
    change("UPDATE timers SET due_at = 1");
    change(
        r#"UPDATE turns SET state = replace(state, '"deadline":1798772420107', '"deadline":1')"#,
    );

    let _gateway = world.run();
    let say = |user, id: i64, text| {
        world
            .telegram
            .say_with(user, text, json!({ "message_id": id }))
    };
    hears(&world, PAIRED, "Water the plants").await;
    world
        .outcome_is(&say(BANNED, 9101, "me again"), "unauthorized")
        .await;
    say(WITH_STAFF, 9102, "still there?");
    hears(&world, STAFF_CHAT, "still there?").await;

    // Its approval expires, and the turn goes on from its journal.
    eventually("the waiting turn", async || {
        let mut requests = world.model.requests().into_iter();
        requests.find(|request| request.to_string().contains("echo waiting"))
    })
    .await;

    world.delivered(&say(USER, 9104, "once more")).await;
    let requests = world.model.requests();
    let is_last = |request: &&serde_json::Value| request.to_string().contains("once more");
    let request = requests.iter().find(is_last).unwrap().to_string();
    assert_contains_all(&request, &["Grüße 😀", "echo approved", "tool_call_id"]);

    let id = std::cell::Cell::new(9200);
    wait_until("the plugin's timer", async || {
        world
            .delivered(&say(USER, id.replace(id.get() + 1), "/kept"))
            .await;
        world
            .texts_in(USER)
            .contains(&"Kept: a note, a timer's value.".to_owned())
    })
    .await;
}

#[tokio::test]
async fn a_home_of_format_2_opens_whole_on_sqlite() {
    let world = home("").await;
    let path = world.path("lanegate.db");
    std::fs::copy(promised("format-2/lanegate.db"), &path).unwrap();
    let change = |sql: &str| {
        let database = rusqlite::Connection::open(&path).unwrap();
        database.execute_batch(sql).unwrap();
    };
    opens_whole(world, change).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_home_of_format_2_opens_whole_on_postgresql() {
    let Some(database) = lanegate_test_support::Postgres::start() else {
        return;
    };
    let dump = std::fs::read(promised("format-2/postgres.sql")).unwrap();
    std::fs::write(database.path("dump.sql"), dump).unwrap();
    database.sql("\\i dump.sql");
    let world = home(&format!("store.url = '{}'", database.url())).await;
    opens_whole(world, |sql| drop(database.sql(sql))).await;
}
