//! `lanegate plugins`, and the subcommands that plugins add.

use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;
use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::{Error, Result, refuse};
use lanegate_config::discover;
use lanegate_core::DEFAULT_PROFILE;
use lanegate_util::did_you_mean;
use tracing::Level;

use super::report::Report;
use super::{Cli, offline};
use crate::logging;

const SCAFFOLD: [(&str, &str); 3] = [
    ("plugin.yaml", include_str!("../scaffold/plugin.yaml")),
    ("__init__.py", include_str!("../scaffold/__init__.py")),
    ("test_plugin.py", include_str!("../scaffold/test_plugin.py")),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a working Python plugin, with its test, into the home folder
    New {
        name: String,
        /// Put it in this profile's folder
        #[arg(long, default_value = DEFAULT_PROFILE, value_name = "NAME")]
        profile: String,
    },
}

pub(crate) fn plugins(
    home: &Path,
    Args {
        action: Action::New { name, profile },
    }: Args,
) -> Result<Report> {
    let is_plain = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    if !is_plain(&name) || !is_plain(&profile) {
        return refuse("a name begins with a letter or digit, and may also hold _ and -");
    }
    let root = discover::profile_folder(home, &profile);
    let folder = root.join("plugins").join(&name);
    let twin = [&*root, home]
        .into_iter()
        .flat_map(|root| discover::scan(root).plugins)
        .find(|found| found.name == name);
    if let Some(taken) = twin
        .map(|found| found.folder)
        .or(folder.exists().then(|| folder.clone()))
    {
        return refuse(format!(
            "{} exists already; choose another name",
            taken.display()
        ));
    }
    // The home folder must get its mode, even when this is the first command that is run.
    lanegate_config::disk::private_folder(home)?;
    std::fs::create_dir_all(&folder)?;
    for (file, text) in SCAFFOLD {
        std::fs::write(folder.join(file), text.replace("PLUGIN_NAME", &name))?;
    }
    let (table, option) = match profile.as_str() {
        DEFAULT_PROFILE => (String::new(), String::new()),
        profile => (
            format!("profiles.{profile}."),
            format!(" --profile {profile}"),
        ),
    };
    Ok(Report::line(format!(
        "Wrote {folder}. Enable it in {config}:\n\n    [{table}plugins]\n    enabled = [\"{name}\"]\n\nThen try it:\n\n    \
         python3 {folder}/test_plugin.py\n    lanegate hooks test post_gateway_admission --text ping{option}",
        folder = folder.display(),
        config = home.join(lanegate_config::FILE).display(),
    )))
}

/// It acts on the real store, and a running gateway delivers what it sends.
pub(crate) fn subcommand(gateway: Extensions, home: &Path, words: &[String]) -> Result<ExitCode> {
    let Some((name, args)) = words.split_first() else {
        return refuse("name a command");
    };
    let unknown = |of_plugins: &[String]| {
        let own = Cli::command();
        let known = own
            .get_subcommands()
            .map(clap::Command::get_name)
            .chain(of_plugins.iter().map(String::as_str));
        refuse(format!(
            "there is no command `{name}`; `lanegate --help` and `lanegate hooks list` show those there are{}",
            did_you_mean(name, known)
        ))
    };
    if !home.is_dir() {
        return unknown(&[]);
    }
    let assembly = assemble(gateway, home)?;
    logging::init(Level::WARN, assembly.settings.secrets.clone());
    let store = assembly.storage.open()?;
    offline::with_store(assembly, store, async |runtime| {
        let hooks = &runtime.services().hooks;
        hooks.reports().await;
        if !hooks.cli_commands().contains(name) {
            return unknown(&hooks.cli_commands());
        }
        hooks
            .run_cli(name, args)
            .await
            .map(ExitCode::from)
            .map_err(|error| Error::Refused(error.to_string()))
    })
}
