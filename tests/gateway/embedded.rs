//! A program that embeds the library. Tests run it as a child process, so that it can be killed.

use std::io::Write;

use lanegate::{
    Admission, Agent, AgentError, Answer, Dispatch, Gateway, HookResult, Hooks, Turn, async_trait,
    plugin_fn,
};

/// Appends to `seen.log` in the working directory, which is the home folder.
fn note(line: &str) {
    let mut file = std::fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open("seen.log")
        .unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

pub(crate) fn seen(world: &crate::world::World) -> Vec<String> {
    std::fs::read_to_string(world.path("seen.log"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// The first run of a turn that begins with `hang` never ends; `deploy` marks side effects first.
struct Worker;

#[async_trait]
impl Agent for Worker {
    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let line = format!("agent {}", turn.prompt());
        let is_first_run = !std::fs::read_to_string("seen.log")
            .unwrap_or_default()
            .contains(&line);
        if turn.prompt().contains("deploy") {
            turn.mark_side_effects().await?;
        }
        note(&line);
        if turn.prompt().starts_with("hang") && is_first_run {
            std::future::pending::<()>().await;
        }
        Ok(Answer::new(format!("re: {}", turn.prompt())))
    }
}

fn register(hooks: &mut Hooks) -> HookResult {
    hooks.pre_gateway_dispatch(|message, _| async move {
        note(&format!("dispatch {}", message.text()));
        if message.text() == "poison" {
            std::process::exit(70);
        }
        Ok(Dispatch::rewrite(message.text().replace("old", "new")))
    });
    hooks.post_gateway_admission(|message, ctx| async move {
        note(&format!(
            "admit {} as number {}",
            message.text(),
            ctx.state().increment("count", 1, None).await?
        ));
        Ok(Admission::Pass)
    });
    hooks.on_session_finalize(|end, _| async move {
        note(&format!("finalize {} {}", end.reason(), end.is_final()));
        Ok(Some(format!("Tally {}", end.session().turns()).into()))
    });
    Ok(())
}

#[test]
#[ignore = "not a test: the entry point of the child process"]
fn program() {
    let Ok(args) = std::env::var("PROGRAM_ARGS") else {
        return;
    };
    let gateway = Gateway::new()
        .agent(Worker)
        .plugin(plugin_fn("probe", register));
    assert_eq!(
        gateway.main_from(["program"].into_iter().chain(args.lines())),
        std::process::ExitCode::SUCCESS
    );
}
