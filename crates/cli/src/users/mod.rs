//! `lanegate users`: banning people, and exporting and erasing what is stored about them.

mod bans;
mod data;
mod erase;

use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::{HTTP_PLATFORM, Platform};
use lanegate_util::did_you_mean;

use self::data::Found;
use crate::on_store;
use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print the bans, or what is erased, as JSON. An export is always JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep a person out of every bot on a platform, whatever else lets them in
    Ban {
        #[command(flatten)]
        person: Person,
        /// How long, such as 2h or 7d [default: for good]
        #[arg(long = "for", value_name = "TIME")]
        span: Option<String>,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Lift a ban
    Unban(Person),
    /// List the bans that are in force
    Bans,
    /// Print a person's messages, transcripts, sessions and pairings as JSON
    Export(Person),
    /// Delete a person's data and files. Without --yes, only show what would be deleted
    Erase {
        #[command(flatten)]
        person: Person,
        /// Really delete it. This cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Person {
    /// The platform's name, such as telegram
    platform: String,
    /// The person's id on that platform, as `lanegate why` shows it
    user: String,
}

impl From<Person> for lanegate_store::Person {
    fn from(person: Person) -> Self {
        Self::new(Platform::new(&person.platform), person.user.trim())
    }
}

pub(crate) fn users(extensions: Extensions, home: &Path, args: Args) -> Result<Report> {
    match args.action {
        Action::Ban {
            person,
            span,
            reason,
        } => {
            let ban = bans::checked(&extensions, person.into(), span, reason)?;
            on_store(home, async |store| bans::ban(store, ban).await)
        }
        Action::Unban(person) => {
            on_store(home, async |store| bans::unban(store, person.into()).await)
        }
        Action::Bans => on_store(home, async |store| bans::list(store, args.json).await),
        Action::Erase { person, yes: true } => {
            erase::erase(extensions, home, person.into(), args.json)
        }
        Action::Erase { person, yes: false } => on_store(home, async |store| {
            let found = Found::of(&extensions, store, home, person.into()).await?;
            found.require_any()?;
            Ok(found.report(false, &[], args.json))
        }),
        Action::Export(person) => on_store(home, async |store| {
            let found = Found::of(&extensions, store, home, person.into()).await?;
            found.require_any()?;
            Ok(found.export())
        }),
    }
}

/// Refuses a platform that this program does not have.
fn require_platform(extensions: &Extensions, platform: &Platform) -> Result<()> {
    let mut known = vec![Platform::new(HTTP_PLATFORM), Platform::CONSOLE];
    for descriptor in &extensions.connectors.platforms().descriptors {
        known.push(Platform::new(descriptor.name));
    }
    for adapter in &extensions.adapters {
        known.push(adapter.account().platform().clone());
    }
    if known.contains(platform) {
        return Ok(());
    }
    let hint = did_you_mean(platform.as_str(), known.iter().map(Platform::as_str));
    refuse(format!("there is no platform `{platform}`{hint}"))
}
