//! `lanegate init`: sets up a platform, a model and an admin, and tries each before it is saved.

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
use lanegate_util::Secrets;
use tokio::runtime::Runtime;

use self::ask::{Asker, say};
use self::draft::Draft;
use crate::doctor::{has_webhook, webhook_path};
use crate::report::Report;

const MAX_TRIES: usize = 5;
const HTTP_TOKEN: &str = "LANEGATE_HTTP_TOKEN";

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
    /// The model's provider. `other` is any server with OpenAI's API. With `none`, the bot only
    /// repeats messages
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
    /// Your user id on the platform. Without it, you send the bot a code, unless it receives by webhook
    #[arg(long, value_name = "ID")]
    admin: Option<String>,
    /// How long to wait for that code
    #[arg(long, value_name = "TIME", default_value = "5m")]
    #[arg(value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Turn on the dashboard and the API, with a new token
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:8642")]
    http: Option<String>,
    /// Do not connect to anything: do not try the tokens, or wait for a code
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
            "It asks for whatever the flags leave out. The usual variables, such as {examples}, \
             can replace flags, and keep secrets out of the process list."
        ))
}

/// The state of one run of `init`. Each step adds its methods in a module of its own.
struct Setup<'a> {
    extensions: &'a Extensions,
    args: Args,
    asker: Asker,
    draft: Draft,
    runtime: Runtime,
}

pub(super) fn init(extensions: &Extensions, home: &Path, args: Args) -> Result<Report> {
    let has_flags = args.token.is_some()
        || args.provider.is_some()
        || args.model.is_some()
        || args.admin.is_some()
        || !args.set.is_empty()
        || args.offline;
    let mut setup = Setup {
        extensions,
        asker: Asker::new(has_flags),
        draft: Draft::open(home, extensions.connectors.platforms(), args.force)?,
        runtime: tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
        args,
    };
    // The listener comes first, because a platform may need it.
    setup.set_up_listener()?;
    let descriptor = setup.set_up_platform()?;
    setup.set_up_model()?;
    let account = default_account(descriptor);
    let has_webhook = has_webhook(&setup.assemble()?, &account);
    // Saving now means that nothing has to be typed again if the wait for the admin is cut short.
    setup.draft.save()?;
    // A code cannot arrive by webhook, because nothing listens yet.
    let may_wait = !setup.args.offline && !has_webhook;
    let has_admin = setup.set_up_admin(descriptor, may_wait)?;
    setup.draft.save()?;

    let report = setup.next_steps(descriptor, has_webhook, has_admin)?;
    Ok(report.failing_if(!has_admin && may_wait))
}

fn default_account(descriptor: &Descriptor) -> Account {
    Account::from(Platform::new(descriptor.name))
}

impl Setup<'_> {
    /// Builds the gateway that the draft describes, without starting it.
    fn assemble(&mut self) -> Result<Assembly> {
        let config = self.draft.config(self.extensions.connectors.platforms())?;
        assemble_from(self.extensions.clone(), &config)
    }

    /// Examines the draft, and lets `ask_again` change it for as long as there are faults.
    fn until_it_works(
        &mut self,
        examine: impl AsyncFn(&Assembly) -> Vec<Finding>,
        ask_again: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut tries = 1;
        while !self.works(&examine)? {
            if !self.asker.is_asking() || tries == MAX_TRIES {
                return refuse(
                    "nothing was saved. Fix that and run it again, \
                     or add --offline to skip the checks",
                );
            }
            say("Fix that, and try again. Press Enter to keep an earlier answer.");
            self.draft.allow_replacing();
            ask_again(self)?;
            tries += 1;
        }
        Ok(())
    }

    /// Examines the draft once, and shows the findings.
    fn works(&mut self, examine: &impl AsyncFn(&Assembly) -> Vec<Finding>) -> Result<bool> {
        let mut secrets = Secrets::default();
        let findings = match self.assemble() {
            // The error's line number is left out, because the file is not saved yet.
            Err(Error::Config(fault)) => vec![Finding::Fault(fault.message)],
            Err(error) => return Err(error),
            Ok(_) if self.args.offline => Vec::new(),
            Ok(assembly) => {
                secrets = assembly.settings.secrets.clone();
                self.runtime.block_on(examine(&assembly))
            }
        };
        for finding in &findings {
            let text = secrets.redact(finding.text());
            say(&format!("  {}: {text}", finding.state()));
        }
        Ok(!findings.iter().any(Finding::is_fault))
    }

    fn set_up_listener(&mut self) -> Result<()> {
        let Some(address) = &self.args.http else {
            return Ok(());
        };
        self.draft.set("http.listen", address)?;
        if !self.draft.has("http.token") {
            let token = self.draft.variable(HTTP_TOKEN);
            let token = token.unwrap_or_else(|| hex::encode(rand::random::<[u8; 24]>()));
            self.draft.set_secret("http.token", HTTP_TOKEN, &token)?;
        }
        Ok(())
    }

    fn next_steps(
        &mut self,
        descriptor: &Descriptor,
        has_webhook: bool,
        has_admin: bool,
    ) -> Result<Report> {
        let mut report = Report::line(format!(
            "The config is in {}, and its secrets in .env beside it.",
            self.draft.path().display()
        ));
        if has_webhook {
            report.push(format!(
                "Give {} a public HTTPS address that leads to {} on the listener.",
                descriptor.title,
                webhook_path(&default_account(descriptor))
            ));
        }
        if !has_admin {
            let advice = if has_webhook {
                &format!(
                    "Write to the running bot, find your id with `lanegate why`, \
                     and run `lanegate init --platform {} --admin ID`.",
                    descriptor.name
                )
            } else {
                "Run `lanegate init` again while no gateway runs, or with --admin ID."
            };
            report.push(format!("{} has no admin yet. {advice}", descriptor.name));
        }
        if let Some(http) = self.assemble()?.endpoints.http {
            report.push(format!(
                "The dashboard will be at http://{}/. Its token is {HTTP_TOKEN} in .env.",
                http.listen
            ));
        }
        let home = self.draft.home();
        let command = if crate::default_home().as_deref() == Some(home) {
            "lanegate run".to_owned()
        } else {
            format!("lanegate --home {} run", home.display())
        };
        report.push(format!("Start or restart it with: {command}"));
        Ok(report)
    }
}
