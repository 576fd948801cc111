//! `lanegate init`.

mod ask;
mod draft;
mod model;
mod owner;
mod platform;

use std::path::Path;
use std::time::Duration;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::{Assembly, assemble_from};
use lanegate_assembly::error::{Error, Result, refuse};
use lanegate_core::{Finding, Platform};
use tokio::runtime::Runtime;

use self::ask::{Asker, say};
use self::draft::Draft;
use super::report::Report;

const MAX_TRIES: usize = 5;

#[derive(clap::Args)]
#[command(
    after_help = "What no flag gives is asked for. The usual variables, such as TELEGRAM_BOT_TOKEN and \
    OPENAI_API_KEY, stand in for flags, and keep secrets out of the process list."
)]
pub(super) struct Args {
    /// [default: telegram]
    #[arg(long, value_parser = platform::PLATFORMS, ignore_case = true)]
    platform: Option<String>,
    /// The bot's token
    #[arg(long)]
    token: Option<String>,
    /// Slack's token for Socket Mode, which begins with xapp-
    #[arg(long, value_name = "TOKEN")]
    app_token: Option<String>,
    /// Instead of the platform's own
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    /// `other` is any server with OpenAI's API; under `none`, messages are only repeated
    #[arg(long, value_parser = model::CHOICES, ignore_case = true)]
    provider: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The model's server, up to and including /v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's key
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// Your user id on the platform. Without it, you send the bot a code
    #[arg(long, value_name = "ID")]
    admin: Option<String>,
    /// How long to wait for that code
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Turn on the dashboard and the API, with a new token
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:8642")]
    http: Option<String>,
    /// Connect to nothing: try no token, and wait for no code
    #[arg(long)]
    offline: bool,
    /// Replace values that the config or .env has already
    #[arg(long)]
    force: bool,
}

struct Setup<'a> {
    gateway: &'a Extensions,
    args: Args,
    asker: Asker,
    draft: Draft,
    runtime: Runtime,
}

pub(super) fn init(gateway: &Extensions, home: &Path, args: Args) -> Result<Report> {
    let has_answers = [&args.token, &args.provider, &args.model, &args.admin]
        .iter()
        .any(|it| it.is_some());
    let mut setup = Setup {
        gateway,
        asker: Asker::new(has_answers || args.offline),
        draft: Draft::open(home, args.force)?,
        runtime: tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
        args,
    };
    let platform = setup.platform()?;
    setup.model()?;
    setup.listener()?;
    // Saved now, so that nothing has to be typed again if the wait for the owner is cut short.
    setup.assemble()?;
    setup.draft.save()?;
    let has_admin = setup.owner(&platform)?;
    setup.draft.save()?;

    let mut report = Report::line(format!(
        "The config is in {}, and its secrets in .env beside it.",
        setup.draft.path().display()
    ));
    if !has_admin {
        report.push(format!(
            "{platform} has no admin yet. Run `lanegate init` again while no gateway runs, or with --admin ID."
        ));
    }
    if let Some(http) = setup.assemble()?.endpoints.http {
        report.push(format!(
            "The dashboard will be at http://{}/, behind LANEGATE_HTTP_TOKEN from .env.",
            http.listen
        ));
    }
    let is_usual = std::env::home_dir().is_some_and(|user| user.join(".lanegate") == home);
    report.push(format!(
        "Start or restart it with: lanegate {}run",
        if is_usual {
            String::new()
        } else {
            format!("--home {} ", home.display())
        }
    ));
    Ok(report.failing_if(!has_admin && !setup.args.offline))
}

impl Setup<'_> {
    fn assemble(&mut self) -> Result<Assembly> {
        assemble_from(self.gateway.clone(), &self.draft.config()?)
    }

    /// Tries the draft as it stands, and has `ask_again` change it for as long as there are faults.
    fn until_it_works(
        &mut self,
        examine: impl AsyncFn(&Assembly) -> Vec<Finding>,
        ask_again: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        for tries in 1.. {
            let (findings, secrets) = match self.assemble() {
                // The line that it names is in a file that is not saved yet.
                Err(Error::Config(fault)) => {
                    (vec![Finding::Fault(fault.message)], Default::default())
                }
                Err(fault) => return Err(fault),
                Ok(_) if self.args.offline => break,
                Ok(assembly) => (
                    self.runtime.block_on(examine(&assembly)),
                    assembly.settings.secrets,
                ),
            };
            findings.iter().for_each(|it| {
                say(&format!(
                    "  {}: {}\n",
                    it.state(),
                    secrets.redact(it.text())
                ))
            });
            if !findings.iter().any(Finding::is_fault) {
                break;
            }
            if !self.asker.is_asking() || tries == MAX_TRIES {
                return refuse(
                    "nothing was saved. Mend that and run it again, or add --offline to try nothing",
                );
            }
            say("Mend that, and try again. Enter keeps what you gave.\n");
            self.draft.allow_replacing();
            ask_again(self)?;
        }
        Ok(())
    }

    fn listener(&mut self) -> Result<()> {
        let Some(address) = &self.args.http else {
            return Ok(());
        };
        self.draft.set("http.listen", address.as_str())?;
        if !self.draft.has("http.token") {
            let token = self.draft.variable("LANEGATE_HTTP_TOKEN");
            let token = token.unwrap_or_else(|| hex::encode(rand::random::<[u8; 24]>()));
            self.draft
                .set_secret("http.token", "LANEGATE_HTTP_TOKEN", &token)?;
        }
        Ok(())
    }

    /// False if there is none in the end.
    fn owner(&mut self, platform: &Platform) -> Result<bool> {
        let (assembly, account) = (self.assemble()?, platform.clone().into());
        let has_admin = !assembly.settings.policy(&account).admins.is_empty();
        let (user, chat) = match self.args.admin.as_deref().map(str::trim) {
            Some(user) if assembly.settings.policy(&account).admins.contains(user) => {
                return Ok(true);
            }
            // Only on Telegram is a DM's id that of its user.
            Some(user) => (
                user.to_owned(),
                (*platform == Platform::TELEGRAM).then(|| user.to_owned()),
            ),
            None if has_admin || self.args.offline => return Ok(has_admin),
            None => {
                say("Saved. If you leave now, `lanegate init` goes on from here.\n");
                let meeting = owner::meet(assembly, self.draft.home(), account, self.args.wait);
                let Some((user, chat)) = self.runtime.block_on(meeting)? else {
                    return Ok(false);
                };
                (user, Some(chat))
            }
        };
        self.draft.add(&format!("{platform}.admins"), &user)?;
        let home_chat = format!("{platform}.home_chat");
        if let Some(chat) = chat.filter(|_| !self.draft.has(&home_chat)) {
            self.draft.set(&home_chat, chat.as_str())?;
        }
        let warnings = self.assemble()?.warnings;
        match warnings
            .iter()
            .find(|warning| warning.contains(&format!("`{user}` matches nothing")))
        {
            Some(warning) => refuse(format!("no admin was added. {warning}")),
            None => Ok(true),
        }
    }
}
