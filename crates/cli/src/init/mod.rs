//! `lanegate init`.

mod admin;
mod ask;
mod draft;
mod model;
mod platform;

use std::path::Path;
use std::time::Duration;

use lanegate_adapter::connector::Descriptor;
use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::{Assembly, assemble_from};
use lanegate_assembly::error::{Error, Result, refuse};
use lanegate_config::Platforms;
use lanegate_core::{Account, Finding, Platform};
use tokio::runtime::Runtime;

use self::ask::{Asker, say};
use self::draft::Draft;
use super::doctor::webhook_path;
use super::report::Report;

const MAX_TRIES: usize = 5;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The platform to set up [default: the first one]
    #[arg(long, ignore_case = true)]
    platform: Option<String>,
    /// The bot's token
    #[arg(long)]
    token: Option<String>,
    /// The app's token, on a platform that has one beside the bot's
    #[arg(long, value_name = "TOKEN")]
    app_token: Option<String>,
    /// A server to use instead of the platform's own
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    /// Any other key of the platform. Repeat it for several
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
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

/// Adds the program's platforms to the command's choices and help.
pub(super) fn with_platforms(command: clap::Command, platforms: &Platforms) -> clap::Command {
    let mut descriptors = platforms.descriptors.iter();
    let mut examples = "OPENAI_API_KEY".to_owned();
    if let Some(variable) = descriptors.find_map(|descriptor| descriptor.main_key()?.variable) {
        examples = format!("{variable} and {examples}");
    }
    command
        .mut_arg("platform", |arg| arg.value_parser(platforms.names()))
        .after_help(format!(
            "What no flag gives is asked for. The usual variables, such as {examples}, stand in \
             for flags, and keep secrets out of the process list."
        ))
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
        .any(|answer| answer.is_some())
        || !args.set.is_empty();
    let mut setup = Setup {
        gateway,
        asker: Asker::new(has_answers || args.offline),
        draft: Draft::open(home, gateway.connectors.platforms(), args.force)?,
        runtime: tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
        args,
    };
    // The listener comes first, because a platform may need it.
    setup.listener()?;
    let descriptor = setup.platform()?;
    setup.model()?;
    // Saved now, so that nothing has to be typed again if the wait for the owner is cut short.
    let platform = descriptor.name;
    let account = Account::from(Platform::new(platform));
    let has_webhook = setup
        .assemble()?
        .built
        .get(&account)
        .is_some_and(|built| built.needs_listener);
    setup.draft.save()?;
    // A code could not arrive by webhook, because nothing listens yet.
    let may_wait = !setup.args.offline && !has_webhook;
    let has_admin = setup.owner(descriptor, may_wait)?;
    setup.draft.save()?;

    let mut report = Report::line(format!(
        "The config is in {}, and its secrets in .env beside it.",
        setup.draft.path().display()
    ));
    if has_webhook {
        report.push(format!(
            "Give {} a public HTTPS address that leads to {} on the listener.",
            descriptor.title,
            webhook_path(&account)
        ));
    }
    if !has_admin && has_webhook {
        report.push(format!(
            "{platform} has no admin yet. Write to the running bot, find your id with \
             `lanegate why`, and run `lanegate init --admin ID`."
        ));
    } else if !has_admin {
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
    Ok(report.failing_if(!has_admin && may_wait))
}

impl Setup<'_> {
    fn assemble(&mut self) -> Result<Assembly> {
        let config = self.draft.config(self.gateway.connectors.platforms())?;
        assemble_from(self.gateway.clone(), &config)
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
    fn owner(&mut self, descriptor: &Descriptor, may_wait: bool) -> Result<bool> {
        let platform = descriptor.name;
        let account = Account::from(Platform::new(platform));
        let assembly = self.assemble()?;
        let has_admin = !assembly.settings.policy(&account).admins.is_empty();
        let (user, chat) = match self.args.admin.as_deref().map(str::trim) {
            Some(user) if assembly.settings.policy(&account).admins.contains(user) => {
                return Ok(true);
            }
            Some(user) => (
                user.to_owned(),
                descriptor.dm_id_is_user_id.then(|| user.to_owned()),
            ),
            None if has_admin || !may_wait => return Ok(has_admin),
            None => {
                say("Saved. If you leave now, `lanegate init` goes on from here.\n");
                let meeting = admin::meet(assembly, self.draft.home(), account, self.args.wait);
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
