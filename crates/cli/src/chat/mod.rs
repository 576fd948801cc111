//! `lanegate chat`: a gateway of its own, whose only chat is the terminal.

mod attach;
mod chats;
mod editor;
mod keys;
mod markdown;
mod piped;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lanegate_assembly::assemble::assemble;
use lanegate_assembly::console::{self, Console};
use lanegate_assembly::error::{Result, refuse};
use lanegate_assembly::running::Prepared;
use lanegate_assembly::{Extensions, Running};
use lanegate_core::{Attachment, Inbound, Inbox, Outcome, Platform, Route};
use lanegate_pipeline::command_names;
use lanegate_store::{DeliveryState, Scope};
use tokio::sync::{mpsc, oneshot};
use tracing::Level;

use self::chats::{new_chat, resume_chat};
use self::editor::Editor;
use self::screen::Screen;
use crate::logging::{self, Format};
use crate::run::shut_down;
use crate::signals::{Signals, Stop};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_LISTED_SENDS: u32 = 10_000;

/// What the person does at the keyboard. The input ends with the channel.
enum Typed {
    Line(String),
    /// Ctrl-C, which the line editor reads as a key. The editor goes on only when it is told to,
    /// because it would otherwise take the terminal again while the console leaves.
    Interrupt {
        go_on: oneshot::Sender<()>,
    },
}

type Lines = mpsc::Receiver<Result<Typed>>;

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
        let notify = assembly.settings.notify_on_shutdown;
        let (chat_id, lock) = if args.resume {
            resume_chat(&store, home, notify).await?
        } else {
            new_chat(&store, home, notify).await?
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
        let screen = (question.is_none() && editor::is_possible())
            .then(|| Arc::new(Screen::new(console.clone(), store.clone())));
        match &screen {
            Some(screen) => assembly.adapters.push(screen.clone()),
            None => assembly.adapters.push(Arc::new(console)),
        }
        let prepared = Prepared::new(assembly, store, Scope::console(&chat_id), lock);
        let running = prepared.start().await?;

        let chat = Chat {
            inbox: Inbox::new(running.runtime.handle().ingest(Platform::CONSOLE.into())),
            running: &running,
            chat_id,
            is_closed,
            is_terminal: io::stdin().is_terminal(),
            screen,
        };
        let result = match question {
            Some(question) => chat.ask(question, &mut signals).await,
            None => {
                let result = chat.converse(&agent, home, &mut signals).await;
                result.map(|()| ExitCode::SUCCESS)
            }
        };
        let stopped = shut_down(running, &mut signals).await;
        let code = result?;
        stopped?;
        Ok(code)
    })
}

struct Chat<'a> {
    running: &'a Running,
    inbox: Inbox,
    chat_id: String,
    /// Set once nobody reads stdout any more.
    is_closed: Arc<AtomicBool>,
    is_terminal: bool,
    /// Set if there is a line editor.
    screen: Option<Arc<Screen>>,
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

    async fn converse(&self, agent: &str, home: &Path, signals: &mut Signals) -> Result<()> {
        if self.is_terminal {
            hint(&format!(
                "Lanegate, with {agent}. /help lists commands, Ctrl-C stops a turn or leaves, \
                 and Ctrl-D leaves.\n"
            ));
        }
        let Some(screen) = &self.screen else {
            return self.send_lines(piped::read_lines(), signals).await;
        };
        hint("Alt-Enter begins a new line, Tab completes, and /attach PATH adds a file.\n");
        let services = self.running.runtime.services();
        let sample = console::message(&self.chat_id, "");
        screen
            .follow(services.router().session_key(sample.source()))
            .await;

        let gateway = self.running.runtime.handle();
        let profile = services.router().profile(sample.source()).name.clone();
        let commands = move || command_names(&gateway.services(), &profile);
        let secrets = services.settings.secrets.clone();
        let (_editor, lines) = Editor::start(screen.clone(), home, Box::new(commands), secrets)?;
        self.send_lines(lines, signals).await
    }

    /// Sends each line as a message, until the input ends or the person leaves.
    async fn send_lines(&self, mut lines: Lines, signals: &mut Signals) -> Result<()> {
        let mut attachments = Vec::new();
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
            let input = match typed_ahead {
                Some(typed) => self.interpret(typed?, signals).await?,
                None => self.next_input(&mut lines, signals).await?,
            };
            let line = match input {
                Input::Line(line) => line,
                Input::TurnStopped => continue,
                Input::End => break,
            };
            match line.trim_start_matches('\u{feff}').trim() {
                "" => {}
                "/exit" | "/quit" => return self.leave(signals).await,
                text if self.attach(text, &mut attachments).await => {}
                text if text.starts_with('/') => self.send(text).await?,
                text => {
                    self.send_with(text, std::mem::take(&mut attachments))
                        .await?
                }
            }
        }
        if self.is_terminal && self.screen.is_none() {
            hint("\n");
        }
        if self.has_open_prompt() {
            self.finish_without_input(signals).await?;
        }
        Ok(())
    }

    /// Waits for a line while no turn runs, or while a turn waits at a prompt.
    async fn next_input(&self, lines: &mut Lines, signals: &mut Signals) -> Result<Input> {
        if self.is_terminal && self.screen.is_none() {
            hint("> ");
        }
        let stop = tokio::select! {
            typed = lines.recv() => return match typed {
                Some(typed) => self.interpret(typed?, signals).await,
                None => Ok(Input::End),
            },
            stop = signals.next() => stop,
        };
        if self.has_open_prompt() {
            let stop = self.stop_turn(stop, signals).await?;
            if !self.ends_chat(stop) {
                return Ok(Input::TurnStopped);
            }
        }
        Ok(Input::End)
    }

    async fn interpret(&self, typed: Typed, signals: &mut Signals) -> Result<Input> {
        match typed {
            Typed::Line(line) => Ok(Input::Line(line)),
            Typed::Interrupt { go_on } if self.has_turn().await? => {
                let _ = go_on.send(());
                let stop = self.stop_turn(Stop::Interrupt, signals).await?;
                Ok(if self.ends_chat(stop) {
                    Input::End
                } else {
                    Input::TurnStopped
                })
            }
            Typed::Interrupt { .. } => Ok(Input::End),
        }
    }

    /// Takes `text` if it is the line editor's `/attach`. A plugin's command of that name comes first.
    async fn attach(&self, text: &str, attachments: &mut Vec<Attachment>) -> bool {
        let (command, path) = text.split_once(' ').unwrap_or((text, ""));
        let Some(screen) = self.screen.as_ref().filter(|_| command == "/attach") else {
            return false;
        };
        let services = self.running.runtime.services();
        let sample = console::message(&self.chat_id, "");
        let profile = &services.router().profile(sample.source()).name;
        if services.hooks.command_name(profile, "attach").is_some() {
            return false;
        }
        match attach::describe(path, services.settings.media.max_bytes()).await {
            Ok(attachment) => {
                let name = attachment.name().unwrap_or_default();
                screen.show_notice(&format!("{name} goes with your next message."));
                attachments.push(attachment);
            }
            Err(reason) => screen.show_notice(&reason),
        }
        true
    }

    /// On a terminal, Ctrl-C during a turn stops only that turn.
    fn ends_chat(&self, stop: Stop) -> bool {
        stop != Stop::Interrupt || !self.is_terminal
    }

    async fn leave(&self, signals: &mut Signals) -> Result<()> {
        if self.has_turn().await? {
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
        self.send_with(text, Vec::new()).await
    }

    async fn send_with(&self, text: &str, attachments: Vec<Attachment>) -> Result<()> {
        let mut message = console::message(&self.chat_id, text);
        for attachment in attachments {
            message = message.with_attachment(attachment);
        }
        Ok(self.inbox.accept(message).await?)
    }

    /// Whether there is a turn to stop. An answer that is being shown has none any more.
    async fn has_turn(&self) -> Result<bool> {
        let store = self.running.runtime.store();
        Ok(store.has_unfinished(Scope::console(&self.chat_id)).await?)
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
    /// The person has pressed Ctrl-C during a turn, or instead of answering a prompt.
    TurnStopped,
    End,
}

fn hint(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
