//! Panics in the tasks that the gateway cannot do without.

use lanegate::Gateway;
use lanegate_testkit::Fault;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::world::{Process, USER, World};

/// A logger is called from inside those tasks, so it can make them panic.
struct PanickingLogger {
    in_scheduler: bool,
}

impl Subscriber for PanickingLogger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::ERROR
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        if self.in_scheduler && span.metadata().name() == "message" {
            panic!("a bug");
        }
        Id::from_u64(1)
    }

    fn event(&self, event: &Event<'_>) {
        if !self.in_scheduler && event.metadata().target().contains("delivery") {
            panic!("a bug");
        }
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
#[ignore = "not a test: the entry point of the child process"]
fn program() {
    let Ok(place) = std::env::var("PANIC_IN") else {
        return;
    };
    let in_scheduler = place == "the scheduler";
    tracing::subscriber::set_global_default(PanickingLogger { in_scheduler }).unwrap();
    let code = Gateway::new().main_from(["program", "run"]);
    std::process::exit(i32::from(code != std::process::ExitCode::SUCCESS));
}

#[tokio::test]
async fn a_panic_in_the_scheduler_or_in_delivery_stops_the_process_and_loses_no_message() {
    for place in ["the scheduler", "delivery"] {
        let world = World::new("telegram.streaming = false").await;
        if place == "delivery" {
            let refusal = Fault::Refuse(403, "Forbidden".into());
            world.telegram.fail_next("sendMessage", refusal);
        }
        let run = r#"exec "$TESTS" --exact panics::program --ignored --nocapture"#;
        let mut command = world.command(run, &[]);
        command.env("TESTS", std::env::current_exe().unwrap());
        command.env("PANIC_IN", place);
        let mut gateway = Process::spawn(command);
        let message = world.telegram.say(USER, "hi");
        let cause = format!("error: {place} has panicked: a bug");
        gateway.logs(&cause).await;
        assert_eq!(gateway.exit_code().await, Some(1));

        let mut gateway = world.run();
        gateway.logs("did not stop cleanly").await;
        world.outcome_is(&message, "replied").await;
    }
}
