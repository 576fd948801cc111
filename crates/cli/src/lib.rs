//! Lanegate's command line.
//!
//! Each command has a module with its arguments and its code. Most return a `Report`, which is
//! printed here. The `lanegate` crate calls [`main`] from `Gateway::main`.

mod approvals;
mod audit;
mod backup;
mod chat;
mod check;
mod dates;
mod doctor;
mod handoffs;
mod hooks;
mod import;
mod init;
mod logging;
mod nodes;
mod offline;
#[cfg(unix)]
mod open_files;
mod outbox;
mod pairing;
mod plugins;
mod report;
mod retry;
mod run;
mod schedules;
mod send;
mod sessions;
mod signals;
mod store;
mod usage;
mod users;
mod why;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use lanegate_assembly::Extensions;
use lanegate_assembly::console::printable;
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::Platforms;
use lanegate_config::storage::Storage;
use lanegate_store::{Scope, ScopeLock, Store};

use self::report::Report;

/// A gateway between chat platforms and an AI agent. With no command, it opens a console chat.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The folder with config.toml, .env and the database [default: ~/.lanegate]
    #[arg(long, global = true, env = "LANEGATE_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Chat in the terminal, through the whole pipeline
    Chat(chat::Args),
    /// Set up a bot and a model, try both, and become the bot's admin
    Init(Box<init::Args>),
    /// Run the gateway until SIGTERM or Ctrl-C. SIGHUP reloads the config
    Run(run::Args),
    /// Check the config, the plugins and the database, without connecting
    Check(check::Args),
    /// Try the tokens, the model, the store and the hooks. Report each problem and how to fix it
    Doctor(doctor::Args),
    /// Send a message from a script or cron
    Send(send::Args),
    /// Show what each stage and hook did with recent messages
    Why(why::Args),
    /// Run a message again that was set aside
    Retry(retry::Args),
    /// List, approve, deny and revoke strangers' access
    Pairing(pairing::Args),
    /// List and search sessions, and read their transcripts
    Sessions(sessions::Args),
    /// List, retry and drop what has not been delivered
    Outbox(outbox::Args),
    /// List, run, pause and remove schedules and reminders
    Schedules(schedules::Args),
    /// Show tokens, cost and budgets, failed model calls, and models that no longer exist
    Usage(usage::Args),
    /// List and revoke the approvals that last for a session, or always
    Approvals(approvals::Args),
    /// List, test, trust and examine hooks of every kind
    Hooks(hooks::Args),
    /// Import a Hermes home, or the hook files of Claude Code, Codex, Cursor, Gemini CLI and
    /// TalkOps
    Import(import::Args),
    /// Create a new plugin
    Plugins(plugins::Args),
    /// Ban a person, or export or erase what is stored about them
    Users(users::Args),
    /// List and close the conversations that staff have taken over
    Handoffs(handoffs::Args),
    /// Show who has approved, banned, paired and handed off
    Audit(audit::Args),
    /// Copy the home folder and its database. The gateway may keep running
    Backup {
        /// A folder that does not exist yet
        folder: PathBuf,
    },
    /// Restore a backup into a home that has no database
    Restore {
        /// A folder that `lanegate backup` has made
        folder: PathBuf,
    },
    /// Move a home from SQLite to PostgreSQL
    Store(store::Args),
    /// List the nodes of a cluster, and the work that each one has
    Nodes(nodes::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of config.toml
    Schema,
    /// A subcommand that a plugin adds.
    #[command(external_subcommand)]
    Plugin(Vec<String>),
}

/// Runs the command that `args` names. The first argument is the program's name.
pub fn main(extensions: Extensions, args: Vec<OsString>) -> ExitCode {
    let matches = command_line(extensions.connectors.platforms()).try_get_matches_from(args);
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    match dispatch(extensions, cli) {
        Ok(code) => code,
        Err(error) => {
            let message = printable(&error.to_string());
            let _ = writeln!(std::io::stderr(), "error: {message}");
            ExitCode::FAILURE
        }
    }
}

/// The definition of all commands. That of `init` depends on the program's platforms.
fn command_line(platforms: &Platforms) -> clap::Command {
    Cli::command().mut_subcommand("init", |command| init::with_platforms(command, platforms))
}

/// The home to use if none is named.
fn default_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".lanegate"))
}

fn dispatch(extensions: Extensions, cli: Cli) -> Result<ExitCode> {
    let Some(home) = cli.home.or_else(default_home) else {
        return refuse("there is no home directory to keep state in; pass --home DIR");
    };
    let platforms = extensions.connectors.platforms();
    let command = cli.command.unwrap_or(Command::Chat(chat::Args::default()));
    let report = match command {
        Command::Chat(args) => return chat::chat(extensions, &home, args),
        Command::Init(args) => init::init(&extensions, &home, *args),
        Command::Run(args) => return Ok(run::run(extensions, &home, &args)),
        Command::Check(args) => check::check(extensions, &home, &args),
        Command::Doctor(args) => doctor::doctor(extensions, &home, &args),
        Command::Send(args) => send::send(extensions, &home, args),
        Command::Backup { folder } => backup::backup(&home, &folder),
        Command::Restore { folder } => backup::restore(platforms, &home, &folder),
        Command::Store(args) => store::store(&home, &args),
        Command::Nodes(args) => on_store(&home, async |store| nodes::nodes(store, &args).await),
        Command::Completions { shell } => Ok(completions(platforms, shell)),
        Command::Schema => schema(platforms),
        Command::Users(args) => users::users(extensions, &home, args),
        Command::Handoffs(args) => handoffs::handoffs(extensions, &home, args),
        Command::Audit(args) => {
            on_store(&home, async |store| audit::audit(store, &home, args).await)
        }
        Command::Schedules(args) => schedules::schedules(extensions, &home, args),
        Command::Hooks(args) => hooks::hooks(extensions, &home, args),
        Command::Import(args) => import::import(extensions, &home, args),
        Command::Plugins(args) => plugins::plugins(&home, args),
        Command::Plugin(words) => return plugins::subcommand(extensions, &home, &words),
        Command::Why(args) => on_store(&home, async |store| why::why(store, args).await),
        Command::Retry(args) => on_store(&home, async |store| retry::retry(store, &args).await),
        Command::Pairing(args) => {
            on_store(&home, async |store| pairing::pairing(store, args).await)
        }
        Command::Sessions(args) => on_store(&home, async |store| {
            sessions::sessions(store, &home, args).await
        }),
        Command::Usage(args) => {
            on_store(&home, async |store| usage::usage(store, &home, args).await)
        }
        Command::Approvals(args) => {
            on_store(&home, async |store| approvals::approvals(store, args).await)
        }
        Command::Outbox(args) => on_store(&home, async |store| outbox::outbox(store, args).await),
    };
    Ok(report?.print()?)
}

fn schema(platforms: &Platforms) -> Result<Report> {
    platforms.check()?;
    let schema = lanegate_config::json_schema(platforms);
    Ok(Report::verbatim(format!("{schema:#}\n")))
}

fn completions(platforms: &Platforms, shell: clap_complete::Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command_line(platforms), "lanegate", &mut script);
    Report::verbatim(String::from_utf8_lossy(&script))
}

/// Runs a command that needs only the store, so it works even if the rest of the config is broken.
fn on_store<T>(home: &Path, command: impl AsyncFnOnce(&Store) -> Result<T>) -> Result<T> {
    if !home.is_dir() {
        return refuse(format!(
            "{} does not exist: no gateway has run there. Check --home",
            home.display()
        ));
    }
    let store = Storage::of_home(home)?.open()?;
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?
        .block_on(command(&store))
}

/// Whether a gateway is running on the home.
async fn is_gateway_running(store: &Store, home: &Path) -> Result<bool> {
    // The store is asked first, so that a gateway that is starting never finds its lock taken.
    if !store.is_running(Scope::gateway()).await? {
        return Ok(false);
    }
    Ok(store.is_shared() || ScopeLock::try_acquire(home, &Scope::gateway())?.is_none())
}

/// Runs `future` on a runtime that suits a gateway, and closes the store afterwards.
fn block_on_gateway<T>(store: Store, future: impl Future<Output = Result<T>>) -> Result<T> {
    // Even one core gets two workers, so that deadlines still work while a hook blocks one of them.
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()?;
    let result = runtime.block_on(future);
    runtime.shutdown_timeout(Duration::from_secs(1));
    // The database closes cleanly only if its last handle is dropped outside the runtime.
    drop(store);
    result
}
