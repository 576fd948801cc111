//! `lanegate chat`.

use std::io::{BufRead, IsTerminal, Read, Write};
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

use super::run::shut_down;
use super::signals::{Signals, Stop};
use crate::logging;

const MAX_CONSOLES: usize = 64;
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// Ask once: the answer goes to stdout, and notices to stderr
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    query: Option<String>,
    /// Continue the last console conversation
    #[arg(short, long)]
    resume: bool,
}

pub(crate) fn chat(gateway: Extensions, home: &Path, args: Args) -> Result<ExitCode> {
    if args
        .query
        .as_ref()
        .is_some_and(|text| text.trim().is_empty())
    {
        return refuse("-q needs some text to ask");
    }
    let mut assembly = assemble(gateway, home)?;
    logging::init(Level::WARN, assembly.settings.secrets.clone());
    let store = assembly.storage.open()?;

    super::serve(store.clone(), async {
        let mut signals = Signals::new()?;
        let (chat_id, lock) = if args.resume {
            resume(&store, home).await?
        } else {
            begin(&store, home).await?
        };
        let question = args.query.map(|text| console::message(&chat_id, &text));
        let question_id = question
            .as_ref()
            .map(|question| question.message_id().to_owned());
        let agent = assembly.settings.default_profile.agent.name().to_owned();
        let is_closed = Arc::<AtomicBool>::default();
        let folder = assembly.settings.media.folder.clone();
        assembly.adapters.push(Arc::new(Console {
            question_id,
            is_closed: is_closed.clone(),
            folder,
        }));
        let running = Prepared::new(assembly, store, Scope::console(&chat_id), lock)
            .start()
            .await?;

        let chat = Chat {
            inbox: Inbox::new(running.runtime.handle().ingest(Platform::CONSOLE.into())),
            running: &running,
            chat_id,
            is_closed,
        };
        let result = match question {
            Some(question) => chat.ask(question, &mut signals).await,
            None => chat
                .converse(&agent, &mut signals)
                .await
                .map(|()| ExitCode::SUCCESS),
        };
        let stopped = shut_down(running, &mut signals).await;
        result.and_then(|code| stopped.map(|()| code))
    })
}

/// Only a lock in the home keeps two consoles out of one chat, so homes that share a store have different chats.
fn first_chat(store: &Store, home: &Path) -> Result<String> {
    if !store.is_shared() {
        return Ok("local".to_owned());
    }
    let place = Sha256::new()
        .chain_update(gethostname::gethostname().as_encoded_bytes())
        .chain_update(home.canonicalize()?.as_os_str().as_encoded_bytes());
    Ok(format!("local-{:.8}", hex::encode(place.finalize())))
}

/// Each open console has a chat of its own, so that scripts can ask side by side.
async fn begin(store: &Store, home: &Path) -> Result<(String, ScopeLock)> {
    let first = first_chat(store, home)?;
    for number in 1..=MAX_CONSOLES {
        let chat_id = if number == 1 {
            first.clone()
        } else {
            format!("{first}-{number}")
        };
        let Some(lock) = ScopeLock::try_acquire(home, &Scope::console(&chat_id))? else {
            continue;
        };
        // A console that was killed has left its conversation open.
        for session in store
            .active_sessions(Scope::console(&chat_id), Millis(0), 100)
            .await?
        {
            let ending = Ending {
                key: session.key,
                reason: FinalizeReason::Shutdown,
                next: None,
                only: None,
            };
            store
                .commit(Arc::new(Commit {
                    ending: Some(ending),
                    ..Commit::default()
                }))
                .await?;
        }
        return Ok((chat_id, lock));
    }
    refuse(format!(
        "{MAX_CONSOLES} consoles are open on this home already; close one"
    ))
}

async fn resume(store: &Store, home: &Path) -> Result<(String, ScopeLock)> {
    let Some(session) = store
        .last_console_session(&first_chat(store, home)?)
        .await?
    else {
        return begin(store, home).await;
    };
    let chat_id = session.source.chat_id();
    let Some(lock) = ScopeLock::try_acquire(home, &Scope::console(chat_id))? else {
        return refuse("the last conversation is open in another console; leave that one first");
    };
    store.reopen_session(session.id).await?;
    Ok((chat_id.to_owned(), lock))
}

const MAX_LISTED_SENDS: u32 = 10_000;

struct Chat<'a> {
    running: &'a Running,
    inbox: Inbox,
    chat_id: String,
    is_closed: Arc<AtomicBool>,
}

impl Chat<'_> {
    async fn say(&self, text: &str) -> Result<()> {
        Ok(self
            .inbox
            .accept(console::message(&self.chat_id, text))
            .await?)
    }

    fn is_asking(&self) -> bool {
        self.running
            .runtime
            .services()
            .prompts
            .is_shown_at(&self.route())
    }

    fn route(&self) -> Route {
        Route::new(Platform::CONSOLE, &self.chat_id)
    }

    /// Says whether a failing send hook holds something for this console.
    async fn warn_of_held_text(&self) -> Result<bool> {
        let rows = self
            .running
            .runtime
            .store()
            .undelivered(MAX_LISTED_SENDS)
            .await?;
        let is_held = rows
            .iter()
            .any(|row| row.state == DeliveryState::Held && row.route == self.route());
        if is_held {
            hint(
                "An answer is held, because a send hook has failed. `lanegate outbox` shows it.\n",
            );
        }
        Ok(is_held)
    }

    /// With no more input, each approval and question goes unanswered.
    async fn finish_alone(&self, signals: &mut Signals) -> Result<()> {
        while self.wait(signals).await?.is_none() && self.is_asking() {
            hint("Nobody can answer that here.\n");
            self.running.runtime.services().prompts.give_up();
        }
        Ok(())
    }

    /// Waits for all answers, or for a prompt. A signal stops the turn, which would otherwise run again in the next console.
    async fn wait(&self, signals: &mut Signals) -> Result<Option<Stop>> {
        let route = self.route();
        let stop = tokio::select! {
            settled = self.running.runtime.settled_or_asking(&route) => return Ok(settled.map(|_| None)?),
            error = self.running.failed() => return Err(error),
            stop = signals.next() => stop,
        };
        self.stop(stop, signals).await
    }

    async fn stop(&self, stop: Stop, signals: &mut Signals) -> Result<Option<Stop>> {
        self.say("/stop").await?;
        tokio::select! {
            settled = self.running.runtime.settled() => Ok(settled.map(|()| Some(stop))?),
            _ = signals.next() => Ok(Some(Stop::Terminate)),
        }
    }

    async fn ask(&self, question: Inbound, signals: &mut Signals) -> Result<ExitCode> {
        self.inbox.accept(question.clone()).await?;
        self.finish_alone(signals).await?;
        if self.warn_of_held_text().await? {
            return Ok(ExitCode::FAILURE);
        }
        let outcome = self
            .running
            .outcome(&question.source().route(), question.message_id())
            .await;
        match outcome?.unwrap_or(Outcome::Pending) {
            Outcome::Replied | Outcome::Handled | Outcome::Command | Outcome::Withheld => {
                Ok(ExitCode::SUCCESS)
            }
            other => {
                hint(&format!("No answer ({other}). `lanegate why` explains.\n"));
                Ok(ExitCode::FAILURE)
            }
        }
    }

    async fn converse(&self, agent: &str, signals: &mut Signals) -> Result<()> {
        let (is_terminal, mut lines) = (std::io::stdin().is_terminal(), read_lines());
        if is_terminal {
            hint(&format!(
                "Lanegate, with {agent}. /help lists commands, Ctrl-C stops a turn or leaves, and Ctrl-D leaves.\n"
            ));
        }
        loop {
            // A person may write during a turn. A script's lines go one by one, or its /new would cancel its questions.
            let typed_ahead = tokio::select! {
                biased;
                Some(line) = lines.recv(), if is_terminal => Some(line),
                stop = self.wait(signals) => match stop? {
                    Some(stop) if stop != Stop::Interrupt || !is_terminal => return Ok(()),
                    _ => None,
                },
            };
            if self.is_closed.load(Ordering::Relaxed) {
                return Ok(());
            }
            if is_terminal && typed_ahead.is_none() {
                hint("> ");
            }
            let line = match typed_ahead {
                Some(line) => Some(line),
                None => tokio::select! {
                    line = lines.recv() => line,
                    stop = signals.next() => match self.is_asking() {
                        true if self.stop(stop, signals).await? == Some(Stop::Interrupt) && is_terminal => continue,
                        _ => None,
                    },
                },
            };
            match line
                .transpose()?
                .as_deref()
                .map(|line| line.trim_start_matches('\u{feff}').trim())
            {
                None => break,
                Some("/exit" | "/quit") if self.running.runtime.has_work().await? => {
                    self.say("/stop").await?;
                    return self.wait(signals).await.map(drop);
                }
                Some("/exit" | "/quit") => return Ok(()),
                Some("") => {}
                Some(text) => self.say(text).await?,
            }
        }
        hint(if is_terminal { "\n" } else { "" });
        if self.is_asking() {
            self.finish_alone(signals).await
        } else {
            Ok(())
        }
    }
}

fn hint(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// A thread of its own, because a read from stdin cannot be cancelled and would hold up the exit.
fn read_lines() -> mpsc::Receiver<Result<String>> {
    let (lines, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        for number in 1.. {
            let mut bytes = Vec::new();
            let line = match std::io::stdin()
                .lock()
                .take(MAX_LINE_BYTES + 1)
                .read_until(b'\n', &mut bytes)
            {
                Ok(0) => return,
                Ok(size) if size as u64 > MAX_LINE_BYTES => {
                    refuse(format!("line {number} is over the limit of 1 MiB"))
                }
                Ok(_) => String::from_utf8(bytes)
                    .or_else(|_| refuse(format!("line {number} of the input is not UTF-8"))),
                Err(error) => Err(error.into()),
            };
            if lines.blocking_send(line).is_err() {
                return;
            }
        }
    });
    receiver
}
