//! A wall clock that jumps, under libfaketime.

use lanegate_testkit::Fault;

use crate::support::has_program;
use crate::world::{OTHER, Process, USER, World};

const FAKED: &str = "export LD_PRELOAD=$(faketime -m -f +0 printenv LD_PRELOAD)
    export FAKETIME_TIMESTAMP_FILE=$PWD/offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1";

/// The file is read for each look at the clock, so it must never be half written.
fn set_clock(world: &World, offset: &str) {
    world.write("next", offset);
    std::fs::rename(world.path("next"), world.path("offset")).unwrap();
}

#[tokio::test]
async fn a_clock_that_is_set_back_stalls_no_send_or_answer_and_one_far_ahead_is_explained() {
    if !has_program("faketime") {
        return;
    }
    let world = World::with_tools("").await;
    set_clock(&world, "+0");
    let mut gateway = Process::spawn(world.command(FAKED, &["run"]));
    let asking = world.begin_command("true");
    world.prompt(1).await;
    world
        .telegram
        .fail_next("sendMessage", Fault::RetryAfter(3));
    world.telegram.say(OTHER, "limited");
    gateway.logs("will try again").await;

    set_clock(&world, "-5h");
    gateway.logs("s back").await;
    world.telegram.wait_for("re: limited").await;
    let message = world.telegram.say(USER, "yes");
    world.outcome_is(&message, "answered").await;
    world.outcome_is(&asking, "replied").await;

    set_clock(&world, "+2d");
    gateway.logs("s ahead").await;
    let why = world
        .delivered(&world.telegram.say(OTHER, "too early"))
        .await;
    assert_eq!(why["outcome"], "refused");
    set_clock(&world, "+0");
    gateway.logged_after("s back", 2).await;
    let message = world.telegram.say(OTHER, "on time");
    world.outcome_is(&message, "replied").await;
}

#[tokio::test]
async fn a_clock_that_jumps_either_way_gives_each_time_of_a_schedule_one_run() {
    if !has_program("faketime") {
        return;
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let hour = (now / 3600 + 12) % 24;
    let keys = format!("cron = '0 {hour} * * *', timezone = 'UTC', text = 'tick'");
    let world = World::new(&crate::schedules::report(&keys)).await;
    set_clock(&world, "+0");
    let mut gateway = Process::spawn(world.command(FAKED, &["run"]));
    gateway.logs("is running").await;
    let first = world.schedule(|_| true).await["next_run"].take();

    set_clock(&world, "+3d");
    let ahead = world
        .schedule(|it| it["last_run"]["outcome"] == "replied")
        .await;
    assert_eq!((&ahead["runs"], &ahead["missed"]), (&1.into(), &3.into()));
    // The gateway looks at the clock once a second, and would miss a jump that is undone sooner.
    gateway.logs("s ahead").await;
    set_clock(&world, "+0");
    world.schedule(|it| it["next_run"] == first).await;

    // The first time has had its run.
    set_clock(&world, "+1d");
    let again = world.schedule(|it| it["next_run"] != first).await;
    assert_eq!(again["runs"], 1);
    set_clock(&world, "+2d");
    world.schedule(|it| it["runs"] == 2).await;
}
