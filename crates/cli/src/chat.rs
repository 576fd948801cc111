//! `lanegate chat`: a gateway of its own, whose only chat is the terminal.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lanegate_assembly::assemble::assemble;
use lanegate_assembly::console::{self, Console};
use lanegate_assembly::error::{Result, refuse};
use lanegate_assembly::running::Prepared;
use lanegate_assembly::{Extensions, Running};
use lanegate_core::{FinalizeReason, Inbound, Inbox, Outcome, Platform, Route};
use lanegate_store::{Commit, DeliveryState, Ending, Scope, ScopeLock, Store};
use lanegate_util::Millis;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tracing::Level;

use crate::logging::{self, Format};
use crate::run::shut_down;
use crate::signals::{Signals, Stop};

const MAX_CONSOLES: usize = 64;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_LISTED_SENDS: u32 = 10_000;

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// Ask one question and exit. The answer goes to stdout, and notices to stderr
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    query: Option<String>,
    /// Continue the last console conversation
    #[arg(short, long)]
    resume: bool,
}

pub(crate) fn chat(extensions: Extensions, home: &Path, args: Args) -> Result<ExitCode> {
    if let Some(text) = &args.query
        && text.trim().is_empty()
    {
        return refuse("-q needs some text to ask");
    }
    let mut assembly = assemble(extensions, home)?;
    let _log = logging::init(Format::Text, Level::WARN, assembly.settings.secrets.clone());
    let store = assembly.storage.open()?;

    crate::block_on_gateway(store.clone(), async {
        let mut signals = Signals::new()?;
        let (chat_id, lock) = if args.resume {
            resume_chat(&store, home).await?
        } else {
            new_chat(&store, home).await?
        };
        let question = args.query.map(|text| console::message(&chat_id, &text));
        let agent = assembly.settings.default_profile.agent.name().to_owned();
        let is_closed = Arc::new(AtomicBool::new(false));
        let console = Console {
            question_id: question
                .as_ref()
                .map(|message| message.message_id().to_owned()),
            is_closed: is_closed.clone(),
            folder: assembly.settings.media.folder.clone(),
        };
        assembly.adapters.push(Arc::new(console));
        let prepared = Prepared::new(assembly, store, Scope::console(&chat_id), lock);
        let running = prepared.start().await?;

        let chat = Chat {
            inbox: Inbox::new(running.runtime.handle().ingest(Platform::CONSOLE.into())),
            running: &running,
            chat_id,
            is_closed,
            is_terminal: io::stdin().is_terminal(),
        };
        let result = match question {
            Some(question) => chat.ask(question, &mut signals).await,
            None => {
                let result = chat.converse(&agent, &mut signals).await;
                result.map(|()| ExitCode::SUCCESS)
            }
        };
        let stopped = shut_down(running, &mut signals).await;
        let code = result?;
        stopped?;
        Ok(code)
    })
}

/// The chat id of this home's first console.
///
/// Only a lock file in the home keeps two consoles out of one chat. So homes that share a store
/// must use different ids.
fn first_chat_id(store: &Store, home: &Path) -> Result<String> {
    if !store.is_shared() {
        return Ok("local".to_owned());
    }
    let hash = Sha256::new()
        .chain_update(gethostname::gethostname().as_encoded_bytes())
        .chain_update(home.canonicalize()?.as_os_str().as_encoded_bytes())
        .finalize();
    Ok(format!("local-{:.8}", hex::encode(hash)))
}

/// Locks a free chat. Each open console has its own, so that scripts can ask at the same time.
async fn new_chat(store: &Store, home: &Path) -> Result<(String, ScopeLock)> {
    let first = first_chat_id(store, home)?;
    for number in 1..=MAX_CONSOLES {
        let chat_id = if number == 1 {
            first.clone()
        } else {
            format!("{first}-{number}")
        };
        if let Some(lock) = ScopeLock::try_acquire(home, &Scope::console(&chat_id))? {
            end_open_sessions(store, &chat_id).await?;
            return Ok((chat_id, lock));
        }
    }
    refuse(format!(
        "{MAX_CONSOLES} consoles are open on this home already; close one"
    ))
}

/// Ends the conversations that a killed console has left open.
async fn end_open_sessions(store: &Store, chat_id: &str) -> Result<()> {
    let scope = Scope::console(chat_id);
    for session in store.active_sessions(scope, Millis(0), 100).await? {
        let commit = Commit {
            ending: Some(Ending {
                key: session.key,
                reason: FinalizeReason::Shutdown,
                next: None,
                only: None,
            }),
            ..Commit::default()
        };
        store.commit(Arc::new(commit)).await?;
    }
    Ok(())
}

/// Locks the chat of the last conversation, and opens that conversation again.
async fn resume_chat(store: &Store, home: &Path) -> Result<(String, ScopeLock)> {
    let first = first_chat_id(store, home)?;
    let Some(session) = store.last_console_session(&first).await? else {
        return new_chat(store, home).await;
    };
    let chat_id = session.source.chat_id();
    let Some(lock) = ScopeLock::try_acquire(home, &Scope::console(chat_id))? else {
        return refuse("the last conversation is open in another console; leave that one first");
    };
    store.reopen_session(session.id).await?;
    Ok((chat_id.to_owned(), lock))
}

struct Chat<'a> {
    running: &'a Running,
    inbox: Inbox,
    chat_id: String,
    /// Set once nobody reads stdout any more.
    is_closed: Arc<AtomicBool>,
    is_terminal: bool,
}

impl Chat<'_> {
    /// Asks one question, and fails if it gets no answer.
    async fn ask(&self, question: Inbound, signals: &mut Signals) -> Result<ExitCode> {
        self.inbox.accept(question.clone()).await?;
        self.finish_without_input(signals).await?;
        if self.has_held_answer().await? {
            hint(
                "An answer is held, because a send hook has failed. `lanegate outbox` shows it.\n",
            );
            return Ok(ExitCode::FAILURE);
        }
        let route = question.source().route();
        let outcome = self.running.outcome(&route, question.message_id()).await?;
        match outcome.unwrap_or(Outcome::Pending) {
            Outcome::Replied | Outcome::Handled | Outcome::Command | Outcome::Withheld => {
                Ok(ExitCode::SUCCESS)
            }
            other => {
                hint(&format!("No answer ({other}). `lanegate why` explains.\n"));
                Ok(ExitCode::FAILURE)
            }
        }
    }

    /// Sends each line of stdin as a message, until the input ends or the person leaves.
    async fn converse(&self, agent: &str, signals: &mut Signals) -> Result<()> {
        let mut lines = read_lines();
        if self.is_terminal {
            hint(&format!(
                "Lanegate, with {agent}. /help lists commands, Ctrl-C stops a turn or leaves, \
                 and Ctrl-D leaves.\n"
            ));
        }
        loop {
            // A person may write during a turn. A script's lines are sent one by one, because its
            // /new would otherwise cancel the questions before it.
            let typed_ahead = tokio::select! {
                biased;
                Some(line) = lines.recv(), if self.is_terminal => Some(line),
                stop = self.wait(signals) => match stop? {
                    Some(stop) if self.ends_chat(stop) => return Ok(()),
                    _ => None,
                },
            };
            if self.is_closed.load(Ordering::Relaxed) {
                return Ok(());
            }
            let line = match typed_ahead {
                Some(line) => line?,
                None => match self.next_input(&mut lines, signals).await? {
                    Input::Line(line) => line,
                    Input::PromptCancelled => continue,
                    Input::End => break,
                },
            };
            match line.trim_start_matches('\u{feff}').trim() {
                "" => {}
                "/exit" | "/quit" => return self.leave(signals).await,
                text => self.send(text).await?,
            }
        }
        if self.is_terminal {
            hint("\n");
        }
        if self.has_open_prompt() {
            self.finish_without_input(signals).await?;
        }
        Ok(())
    }

    /// Waits for a line while no turn runs, or while a turn waits at a prompt.
    async fn next_input(&self, lines: &mut Lines, signals: &mut Signals) -> Result<Input> {
        if self.is_terminal {
            hint("> ");
        }
        let stop = tokio::select! {
            line = lines.recv() => return Ok(line.transpose()?.map_or(Input::End, Input::Line)),
            stop = signals.next() => stop,
        };
        if self.has_open_prompt() {
            let stop = self.stop_turn(stop, signals).await?;
            if !self.ends_chat(stop) {
                return Ok(Input::PromptCancelled);
            }
        }
        Ok(Input::End)
    }

    /// On a terminal, Ctrl-C during a turn stops only that turn.
    fn ends_chat(&self, stop: Stop) -> bool {
        stop != Stop::Interrupt || !self.is_terminal
    }

    async fn leave(&self, signals: &mut Signals) -> Result<()> {
        if self.running.runtime.has_work().await? {
            self.send("/stop").await?;
            self.wait(signals).await?;
        }
        Ok(())
    }

    /// Waits for all answers, and leaves each approval and question unanswered.
    async fn finish_without_input(&self, signals: &mut Signals) -> Result<()> {
        while self.wait(signals).await?.is_none() && self.has_open_prompt() {
            hint("Nobody can answer that here.\n");
            self.running.runtime.services().prompts.give_up();
        }
        Ok(())
    }

    /// Waits for all answers, or for a prompt. If a signal comes first, it is returned, and the
    /// turn is stopped so that it does not run again in the next console.
    async fn wait(&self, signals: &mut Signals) -> Result<Option<Stop>> {
        let route = self.route();
        let stop = tokio::select! {
            settled = self.running.runtime.settled_or_asking(&route) => {
                settled?;
                return Ok(None);
            }
            error = self.running.failed() => return Err(error),
            stop = signals.next() => stop,
        };
        Ok(Some(self.stop_turn(stop, signals).await?))
    }

    /// Returns `stop` once the turn has stopped, or `Terminate` if a second signal comes first.
    async fn stop_turn(&self, stop: Stop, signals: &mut Signals) -> Result<Stop> {
        self.send("/stop").await?;
        tokio::select! {
            settled = self.running.runtime.settled() => {
                settled?;
                Ok(stop)
            }
            _ = signals.next() => Ok(Stop::Terminate),
        }
    }

    async fn send(&self, text: &str) -> Result<()> {
        let message = console::message(&self.chat_id, text);
        Ok(self.inbox.accept(message).await?)
    }

    fn has_open_prompt(&self) -> bool {
        let services = self.running.runtime.services();
        services.prompts.is_shown_at(&self.route())
    }

    /// Whether a failing send hook is holding back something for this console.
    async fn has_held_answer(&self) -> Result<bool> {
        let store = self.running.runtime.store();
        let sends = store.undelivered(MAX_LISTED_SENDS).await?;
        let route = self.route();
        Ok(sends
            .iter()
            .any(|send| send.state == DeliveryState::Held && send.route == route))
    }

    fn route(&self) -> Route {
        Route::new(Platform::CONSOLE, &self.chat_id)
    }
}

enum Input {
    Line(String),
    /// The person pressed Ctrl-C instead of answering a prompt.
    PromptCancelled,
    End,
}

fn hint(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

type Lines = mpsc::Receiver<Result<String>>;

/// Reads stdin on a thread of its own, because a read cannot be cancelled and would delay the exit.
fn read_lines() -> Lines {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        for number in 1.. {
            let Some(line) = read_line(number).transpose() else {
                return;
            };
            if sender.blocking_send(line).is_err() {
                return;
            }
        }
    });
    receiver
}

/// Returns `None` at the end of the input.
fn read_line(number: u64) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().lock().take(MAX_LINE_BYTES + 1);
    let size = input.read_until(b'\n', &mut bytes)?;
    if size == 0 {
        return Ok(None);
    }
    if size as u64 > MAX_LINE_BYTES {
        return refuse(format!("line {number} is over the limit of 1 MiB"));
    }
    match String::from_utf8(bytes) {
        Ok(line) => Ok(Some(line)),
        Err(_) => refuse(format!("line {number} of the input is not UTF-8")),
    }
}
