//! How the turn of a schedule shares its chat with people.

use lanegate_testkit::Script;
use serde_json::json;

use crate::answers::says_and_calls;
use crate::reload::reload;
use crate::schedules::{YEARLY, report};
use crate::world::{OTHER, USER, World};

fn summing_up() -> String {
    report(&format!("{YEARLY}, prompt = 'Sum up.'"))
}

#[tokio::test]
async fn a_run_asks_no_question_and_can_stay_silent_after_a_tool() {
    let (world, _gateway) = World::running(&summing_up()).await;
    let call = says_and_calls("Let me ask.", "clarify", &json!({ "question": "Which?" }));
    world.model.script("Sum up.", call);
    let silence = Script::Answer("NO_REPLY".into());
    world.model.script("has not answered", silence);
    assert_eq!(world.run_now("report").await, "withheld");
    assert!(world.texts_in(USER).is_empty());
}

#[tokio::test]
async fn only_an_admin_is_asked_to_approve_even_in_a_persons_dm() {
    let world = World::with_tools(&summing_up()).await;
    let gateway = world.run();
    world.script_command("Sum up.", "touch ran");
    world.run_now("report").await;
    assert!(world.texts_in(USER)[0].contains("Nobody has approved"));
    gateway.terminate().await;

    let world = World::with_tools(&format!("telegram.admins = [{OTHER}]\n{}", summing_up())).await;
    let _gateway = world.run();
    world.script_command("Sum up.", "touch ran");
    world.request_run("report").await;
    let prompt = world.prompt(1).await;
    assert!(!prompt.text().contains("session"), "{}", prompt.text());
    let answer = world.telegram.say(USER, "/approve");
    world.outcome_is(&answer, "unauthorized").await;
}

#[tokio::test]
async fn a_run_in_a_dm_has_the_profile_that_its_person_is_routed_to() {
    let config = format!(
        "profiles.own.agent.model = 'their-model'
         routes = [{{ platform = 'telegram', user_id = {USER}, profile = 'own' }}]
         {}",
        summing_up()
    );
    let (world, _gateway) = World::running(&config).await;
    world.run_now("report").await;
    world
        .delivered(&world.telegram.say(USER, "We sold 12."))
        .await;
    world.run_now("report").await;
    let requests = world.model.requests();
    let models: Vec<_> = requests
        .iter()
        .map(|request| &request["body"]["model"])
        .collect();
    assert_eq!(models, ["their-model"; 3]);
    assert!(requests[2].to_string().contains("We sold 12."));
}

#[tokio::test]
async fn a_run_does_not_make_the_bot_take_part_in_a_thread() {
    let config = summing_up().replace(&USER.to_string(), "-100, thread_id = 9");
    let (world, _gateway) = World::running(&config).await;
    assert_eq!(world.run_now("report").await, "replied");
    assert_eq!(world.json(&["sessions"]).await, json!([]));
}

#[tokio::test]
async fn a_person_behind_a_run_hears_of_an_outage_and_a_removal_ends_that_run() {
    let (world, mut gateway) = World::running(&summing_up()).await;
    for _ in 0..2 {
        let limited = Script::Fail(429, "Please try again in 20m0s.".into());
        world.model.script("Sum up.", limited);
    }
    world.request_run("report").await;
    world.explains("trying again in").await;
    assert!(world.texts_in(USER).is_empty());
    let waiting = world.telegram.say(USER, "hello?");
    world.telegram.wait_for("is not answering").await;

    world.configure("");
    reload(&mut gateway).await;
    world.delivered(&waiting).await;
    assert_eq!(world.texts_in(USER)[1..], ["re: hello?"]);
}
