//! `format-1` has dumps of one home on each back end, and what the commands listed for it. They never change: a new format
//! adds a folder, and a migration that makes the older ones pass.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use super::promised;
use crate::support::eventually;
use crate::world::{OTHER, USER, World};

/// Paired, and in no allowlist.
pub(super) const PAIRED: i64 = 6666;
const PLUGIN: &str = r#"
def register(ctx):
    ctx.register_command("kept", lambda args: f"Kept: {ctx.state.get('note')}, {ctx.state.get('count')}.")
"#;

fn stored(name: &str) -> String {
    std::fs::read_to_string(promised(name)).unwrap()
}

/// A later release may say more.
fn covers(today: &Value, then: &Value) -> bool {
    match (today, then) {
        (Value::Object(today), Value::Object(then)) => then
            .iter()
            .all(|(key, then)| today.get(key).is_some_and(|today| covers(today, then))),
        (Value::Array(today), Value::Array(then)) => {
            today.len() == then.len()
                && today
                    .iter()
                    .zip(then)
                    .all(|(today, then)| covers(today, then))
        }
        _ => today == then,
    }
}

async fn home(store: &str) -> World {
    let world = World::with_tools(&format!("{store}\nplugins.enabled = ['keeper']")).await;
    world.plugin("keeper", PLUGIN);
    world
}

/// Checks that the commands list all that they listed when the home in `folder` was stored.
pub(super) async fn lists_the_same(world: &World, folder: &str) {
    let listings = stored(&format!("{folder}/listings.json"));
    let listings: serde_json::Map<_, _> = serde_json::from_str(&listings).unwrap();
    for (command, then) in listings {
        let today = world.json(&Vec::from_iter(command.split(' '))).await;
        assert!(covers(&today, &then), "{command}: {today:#}");
    }
}

async fn opens_whole(world: World) {
    lists_the_same(&world, "format-1").await;

    let (_gateway, telegram) = (world.run(), &world.telegram);
    let say = |user, id: i64, text| telegram.say_with(user, text, json!({ "message_id": id }));
    telegram.wait_for("unsent").await;
    // It is answered or, being old by now, refused. Either way its chat hears of it.
    eventually("the unfinished message", async || {
        (world.texts_in(OTHER).len() == 2).then_some(())
    })
    .await;

    world.model.script(
        "again",
        Script::call("terminal", json!({ "command": "echo approved" })),
    );
    world.delivered(&say(USER, 9001, "again")).await;
    assert_eq!(world.conversation()[..2], ["Grüße 😀", "re: Grüße 😀"]);
    assert!(
        world.model.questions().pop().unwrap().contains("approved"),
        "the standing approval holds"
    );
    world.delivered(&say(PAIRED, 9002, "/kept")).await;
    assert_eq!(world.texts_in(PAIRED), ["Kept: a note, 2."]);
}

#[tokio::test]
async fn a_home_of_format_1_opens_whole_on_sqlite() {
    let world = home("").await;
    rusqlite::Connection::open(world.path("lanegate.db"))
        .unwrap()
        .execute_batch(&stored("format-1/sqlite.sql"))
        .unwrap();
    opens_whole(world).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_home_of_format_1_opens_whole_on_postgresql() {
    let Some(database) = lanegate_test_support::Postgres::start() else {
        return;
    };
    database.sql(&stored("format-1/postgres.sql"));
    opens_whole(home(&format!("store.url = '{}'", database.url())).await).await;
}
