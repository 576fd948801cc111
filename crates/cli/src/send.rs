//! `lanegate send`: putting a message into the outbox, for a running gateway to deliver.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::{Account, File, HTTP_PLATFORM, Platform, Reply, Route};
use lanegate_pipeline::{Posted, Recipient, Settings};
use lanegate_util::did_you_mean;
use serde_json::json;
use tracing::Level;

use crate::logging::{self, Format};
use crate::report::Report;
use crate::{offline, sessions};

const MAX_TEXT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The text, in Markdown. If it is left out or is -, it is read from stdin. Put -- before a
    /// text that begins with a hyphen
    text: Option<String>,
    /// The platform to send on. It may be left out if the config has only one
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    /// The bot account to send from, if the platform has several
    #[arg(long, value_name = "NAME", default_value = Account::DEFAULT_NAME)]
    account: String,
    /// The chat to send to [default: the platform's home_chat]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Option<String>,
    /// A thread or topic of that chat
    #[arg(long, value_name = "ID", requires = "chat")]
    thread: Option<String>,
    /// Send to the chat of the session with this id or key
    #[arg(long, value_name = "ID", conflicts_with_all = ["platform", "account", "chat"])]
    session: Option<String>,
    /// Skip this send if the chat has had one with the same key in the last 7 days
    #[arg(long)]
    key: Option<String>,
    /// Attach a file
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Show the text as it is, not as Markdown
    #[arg(long)]
    plain: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// This loads the plugins, because their send hooks apply to every send.
pub(crate) fn send(extensions: Extensions, home: &Path, args: Args) -> Result<Report> {
    let assembly = assemble(extensions, home)?;
    let reply = reply(&args, assembly.settings.media.max_mib)?;
    let accounts: Vec<_> = assembly
        .adapters
        .iter()
        .map(|adapter| adapter.account())
        .collect();
    let _log = logging::init(Format::Text, Level::WARN, assembly.settings.secrets.clone());
    let store = assembly.storage.open()?;
    offline::with_store(assembly, store, async |runtime| {
        let services = runtime.services();
        let store = runtime.store();
        let recipient = match &args.session {
            Some(name) => {
                let session = sessions::find(store, name).await?.session;
                Recipient::Session(session.source.into())
            }
            None => Recipient::Route(route(&args, &accounts, &services.settings)?),
        };
        let route = recipient.route();
        require_configured(route.account(), &accounts)?;
        services.hooks.require_guards().await?;
        let key = args.key.as_deref();
        let posted =
            lanegate_pipeline::post_from_outside(&services, &recipient, reply, key).await?;
        let report = if args.json {
            Report::json(json!({ "status": posted.to_string(), "route": route }))
        } else {
            Report::line(match posted {
                Posted::Queued if crate::is_gateway_running(store, home).await? => {
                    format!("Queued for {route}.")
                }
                Posted::Queued => {
                    format!("Queued for {route}. It goes out when `lanegate run` starts.")
                }
                Posted::Held => format!(
                    "Held for {route}: a pre_gateway_send hook has failed. \
                     It goes out when that hook works."
                ),
                Posted::Duplicate => {
                    format!("Not sent again: {route} has had a send with this key.")
                }
                Posted::Dropped => "Not sent: a pre_gateway_send hook has dropped it.".to_owned(),
            })
        };
        Ok(report.failing_if(posted == Posted::Dropped))
    })
}

fn route(args: &Args, accounts: &[Account], settings: &Settings) -> Result<Route> {
    let platform = match &args.platform {
        Some(name) => Platform::new(name),
        None => only_platform(accounts)?,
    };
    let account = Account::new(platform, &args.account);
    require_configured(&account, accounts)?;
    let home_chat = settings.policy(&account).home.clone();
    match (args.chat.as_deref().map(str::trim), home_chat) {
        (None, Some(home_chat)) => Ok(home_chat),
        // If a script's variable is unset, its text must not go to the home chat instead.
        (Some(""), Some(_)) => refuse("--chat is blank"),
        (None | Some(""), None) => refuse(format!(
            "name a chat with --chat, or set home_chat for {account}"
        )),
        (Some(chat), _) => {
            let mut route = Route::new(account, chat);
            if let Some(thread) = &args.thread {
                route = route.with_thread(thread);
            }
            Ok(route)
        }
    }
}

fn only_platform(accounts: &[Account]) -> Result<Platform> {
    let mut platforms: Vec<_> = accounts.iter().map(Account::platform).collect();
    platforms.retain(|platform| platform.as_str() != HTTP_PLATFORM);
    platforms.dedup();
    match platforms[..] {
        [only] => Ok(only.clone()),
        [] => refuse("no platform is configured; `lanegate init` sets one up"),
        _ => refuse("the config has several platforms; name one with --platform"),
    }
}

fn require_configured(account: &Account, accounts: &[Account]) -> Result<()> {
    if accounts.contains(account) {
        return Ok(());
    }
    let known = accounts.iter().map(|known| known.platform().as_str());
    let suggestion = did_you_mean(account.platform().as_str(), known);
    refuse(format!("{account} is not in the config{suggestion}"))
}

fn reply(args: &Args, max_mib: usize) -> Result<Reply> {
    let text = match args.text.as_deref() {
        None if !args.file.is_empty() || std::io::stdin().is_terminal() => String::new(),
        None | Some("-") => read_stdin()?,
        Some(text) => text.to_owned(),
    };
    let mut reply = if args.plain {
        Reply::plain(text)
    } else {
        Reply::markdown(text)
    };
    for path in &args.file {
        reply = reply.with_file(attachment(path, max_mib)?);
    }
    if reply.is_blank() {
        return refuse("there is nothing to send. Give a text, pipe one in, or add --file");
    }
    Ok(reply)
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    let size = std::io::stdin()
        .take(MAX_TEXT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if size as u64 > MAX_TEXT_BYTES {
        return refuse("the text is over the limit of 1 MiB; send it with --file");
    }
    lanegate_hooks::text_file::decode(&bytes).or_else(|error| refuse(format!("stdin: {error}")))
}

fn attachment(path: &Path, max_mib: usize) -> Result<File> {
    let metadata = match path.metadata() {
        Ok(metadata) => metadata,
        Err(error) => return refuse(format!("{}: {error}", path.display())),
    };
    let max_bytes = (max_mib as u64) << 20;
    if !metadata.is_file() || metadata.len() == 0 || metadata.len() > max_bytes {
        return refuse(format!(
            "{} must be a file that is not empty and not larger than media.max_mib = {max_mib}",
            path.display()
        ));
    }
    Ok(File::at(path))
}
