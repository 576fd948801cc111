//! Asks for `sudo`'s password. It passes from the keyboard to the command, and never becomes a message.

use std::time::Duration;

use lanegate_core::{Detail, HumanInput, InputKind, Secret, TurnHook};
use tokio::time::timeout;

use super::Host;

const PATIENCE: Duration = Duration::from_secs(120);
const ONLY_IN_CONSOLE: &str = "It can be given only in `lanegate chat` on a terminal, because a chat \
    would keep it. Do not ask for it here.";

pub(super) async fn ask_password(host: &Host, command: &str) -> Result<Secret, String> {
    let adapter = host
        .services
        .post
        .adapter(host.job.original.source().account());
    let terminal = adapter
        .as_ref()
        .and_then(|adapter| adapter.local_terminal());
    let terminal = terminal.ok_or(ONLY_IN_CONSOLE)?;

    let mut request = Request::open(host, command);
    // As with an approval, the person must see all that will run.
    let prompt = format!(
        "sudo may need your password to run: {}",
        host.services.settings.masked(command)
    );
    let (outcome, result) = match timeout(PATIENCE, terminal.ask_password(&prompt)).await {
        Ok(Some(password)) => ("provided", Ok(password)),
        Ok(None) => (
            "skipped",
            Err("The person has declined to give it.".to_owned()),
        ),
        Err(_) => (
            "timeout",
            Err("The person has not given it in time.".to_owned()),
        ),
    };
    request.input.outcome = Some(outcome.to_owned());
    result
}

/// Tells hooks of the request, and of its end when it is dropped. Meanwhile the turn's time stands
/// still.
struct Request<'a> {
    host: &'a Host,
    input: HumanInput,
}

impl<'a> Request<'a> {
    fn open(host: &'a Host, command: &str) -> Self {
        let mut input = HumanInput::default();
        input.kind = InputKind::Sudo;
        input.request_id = format!("{:016x}", rand::random::<u64>());
        input.prompt = host.services.settings.secrets.redact_likely(command);
        host.notify(TurnHook::OnHumanInputRequest, || {
            Detail::HumanInput(input.clone())
        });
        host.open_prompts.send_modify(|count| *count += 1);
        Self { host, input }
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        self.host.open_prompts.send_modify(|count| *count -= 1);
        self.input
            .outcome
            .get_or_insert_with(|| "cancelled".to_owned());
        let detail = || Detail::HumanInput(self.input.clone());
        self.host.notify(TurnHook::OnHumanInputResolved, detail);
    }
}
