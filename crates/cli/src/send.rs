//! `lanegate send`.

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

use super::report::Report;
use super::{is_served, offline};
use crate::logging;

const MAX_TEXT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Markdown. Without it, or as -, it is read from stdin. Put -- before one that begins with a hyphen
    text: Option<String>,
    /// It may be left out if the config has only one
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    /// One of the platform's further bots
    #[arg(long, value_name = "NAME", default_value = Account::DEFAULT_NAME)]
    account: String,
    /// [default: the platform's home_chat]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Option<String>,
    /// A thread or topic of that chat
    #[arg(long, value_name = "ID", requires = "chat")]
    thread: Option<String>,
    /// Send to where this session is held, by its id or its key
    #[arg(long, value_name = "ID", conflicts_with_all = ["platform", "account", "chat"])]
    session: Option<String>,
    /// Of the sends to one chat with this key, only the first in 7 days goes out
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

/// It loads the plugins, because their send hooks hold for every send.
pub(crate) fn send(gateway: Extensions, home: &Path, args: Args) -> Result<Report> {
    let assembly = assemble(gateway, home)?;
    let reply = reply(&args, assembly.settings.media.max_mib)?;
    let accounts = Vec::from_iter(assembly.adapters.iter().map(|adapter| adapter.account()));
    logging::init(Level::WARN, assembly.settings.secrets.clone());
    let store = assembly.storage.open()?;
    offline::with_store(assembly, store, async |runtime| {
        let (services, store) = (runtime.services(), runtime.store());
        let to = match &args.session {
            Some(name) => match store.find_session(name.clone()).await? {
                Some(found) => Recipient::Session(found.session.source.into()),
                None => {
                    return refuse(format!(
                        "no session has the id or key {name}; `lanegate sessions` lists them"
                    ));
                }
            },
            None => Recipient::Route(route(&args, &accounts, &services.settings)?),
        };
        let route = to.route();
        require_configured(route.account(), &accounts)?;
        services.hooks.require_guards().await?;
        let posted =
            lanegate_pipeline::post_from_outside(&services, &to, reply, args.key.as_deref())
                .await?;
        let report = match posted {
            _ if args.json => Report::json(json!({ "status": posted.to_string(), "route": route })),
            Posted::Queued if is_served(store, home).await? => {
                Report::line(format!("Queued for {route}."))
            }
            Posted::Queued => Report::line(format!(
                "Queued for {route}. It goes out when `lanegate run` starts."
            )),
            Posted::Held => Report::line(format!(
                "Held for {route}: a pre_gateway_send hook has failed. It goes out when that works."
            )),
            Posted::Duplicate => Report::line(format!(
                "Not sent again: {route} has had a send with this key."
            )),
            Posted::Dropped => Report::line("Not sent: a pre_gateway_send hook has dropped it."),
        };
        Ok(report.failing_if(posted == Posted::Dropped))
    })
}

fn route(args: &Args, accounts: &[Account], settings: &Settings) -> Result<Route> {
    let mut platforms = Vec::from_iter(
        accounts
            .iter()
            .map(Account::platform)
            .filter(|it| it.as_str() != HTTP_PLATFORM),
    );
    platforms.dedup();
    let platform = match (&args.platform, &platforms[..]) {
        (Some(name), _) => Platform::new(name),
        (None, [only]) => (*only).clone(),
        (None, []) => return refuse("no platform is configured; `lanegate init` sets one up"),
        (None, _) => return refuse("the config has several platforms; name one with --platform"),
    };
    let account = Account::new(platform, &args.account);
    require_configured(&account, accounts)?;
    match (
        args.chat
            .as_deref()
            .map(str::trim)
            .filter(|chat| !chat.is_empty()),
        &settings.policy(&account).home,
    ) {
        (Some(chat), _) => Ok(args
            .thread
            .iter()
            .fold(Route::new(account, chat), Route::with_thread)),
        // An unset variable in a script must not send its text elsewhere.
        (None, Some(home)) if args.chat.is_none() => Ok(home.clone()),
        (None, Some(_)) => refuse("--chat is blank"),
        (None, None) => refuse(format!(
            "name a chat with --chat, or set home_chat for {account}"
        )),
    }
}

fn require_configured(account: &Account, accounts: &[Account]) -> Result<()> {
    let (name, known) = (
        account.platform().as_str(),
        accounts.iter().map(|it| it.platform().as_str()),
    );
    if accounts.contains(account) {
        Ok(())
    } else {
        refuse(format!(
            "{account} is not in the config{}",
            did_you_mean(name, known)
        ))
    }
}

fn reply(args: &Args, max_mib: usize) -> Result<Reply> {
    let text = match args.text.as_deref() {
        None if !args.file.is_empty() || std::io::stdin().is_terminal() => String::new(),
        None | Some("-") => {
            let mut bytes = Vec::new();
            if std::io::stdin()
                .take(MAX_TEXT_BYTES + 1)
                .read_to_end(&mut bytes)? as u64
                > MAX_TEXT_BYTES
            {
                return refuse("the text is over the limit of 1 MiB; send it with --file");
            }
            lanegate_hooks::text_file::decode(&bytes)
                .or_else(|why| refuse(format!("stdin: {why}")))?
        }
        Some(text) => text.to_owned(),
    };
    let mut reply = if args.plain {
        Reply::plain(text)
    } else {
        Reply::markdown(text)
    };
    for path in &args.file {
        let file = path
            .metadata()
            .or_else(|error| refuse(format!("{}: {error}", path.display())))?;
        let size = file.is_file().then_some(file.len());
        if !size.is_some_and(|size| (1..=(max_mib as u64) << 20).contains(&size)) {
            return refuse(format!(
                "{} must be a file of 1 byte to media.max_mib = {max_mib}",
                path.display()
            ));
        }
        reply = reply.with_file(File::at(path));
    }
    if reply.is_blank() {
        refuse("there is nothing to send. Give a text, pipe one in, or add --file")
    } else {
        Ok(reply)
    }
}
