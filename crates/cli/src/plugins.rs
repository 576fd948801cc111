//! `lanegate plugins`, and the subcommands that plugins add.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::discover;
use lanegate_core::DEFAULT_PROFILE;
use lanegate_util::did_you_mean;
use tracing::Level;

use crate::logging::{self, Format};
use crate::report::Report;
use crate::{Cli, offline};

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
        /// The plugin's name, which is also the name of its folder
        name: String,
        /// Put it in this profile's folder
        #[arg(long, default_value = DEFAULT_PROFILE, value_name = "NAME")]
        profile: String,
    },
}

pub(crate) fn plugins(home: &Path, args: Args) -> Result<Report> {
    let Action::New { name, profile } = args.action;
    if !is_valid_name(&name) || !is_valid_name(&profile) {
        return refuse("a name must begin with a letter or digit, and may also contain _ and -");
    }
    let root = discover::profile_folder(home, &profile);
    let folder = root.join("plugins").join(&name);
    let existing = find_plugin(&root, &name).or_else(|| find_plugin(home, &name));
    if existing.is_some() || folder.exists() {
        return refuse(format!(
            "{} exists already; choose another name",
            existing.unwrap_or(folder).display()
        ));
    }
    // The home folder must be private, even if this is the first command that is run.
    lanegate_config::disk::private_folder(home)?;
    std::fs::create_dir_all(&folder)?;
    for (file, text) in SCAFFOLD {
        std::fs::write(folder.join(file), text.replace("PLUGIN_NAME", &name))?;
    }
    Ok(next_steps(home, &folder, &name, &profile))
}

fn is_valid_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed)
}

/// The folder of the plugin under `root` that has this name.
fn find_plugin(root: &Path, name: &str) -> Option<PathBuf> {
    let plugins = discover::scan(root).plugins;
    let found = plugins.into_iter().find(|found| found.name == name)?;
    Some(found.folder)
}

fn next_steps(home: &Path, folder: &Path, name: &str, profile: &str) -> Report {
    let mut table = "plugins".to_owned();
    let mut command = "lanegate hooks test post_gateway_admission --text ping".to_owned();
    if profile != DEFAULT_PROFILE {
        table = format!("profiles.{profile}.plugins");
        command += &format!(" --profile {profile}");
    }
    let folder = folder.display();
    let config = home.join(lanegate_config::FILE);
    let mut report = Report::line(format!(
        "Wrote {folder}. Enable it in {}:",
        config.display()
    ));
    report.push(format!("\n    [{table}]\n    enabled = [\"{name}\"]"));
    report.push("\nThen try it:");
    report.push(format!(
        "\n    {command}\n    pytest {folder}    # needs the Python package lanegate"
    ));
    report
}

/// Runs a subcommand that a plugin adds. It uses the real store, and a running gateway delivers
/// what it sends.
pub(crate) fn subcommand(
    extensions: Extensions,
    home: &Path,
    words: &[String],
) -> Result<ExitCode> {
    let Some((name, args)) = words.split_first() else {
        return refuse("name a command");
    };
    if !home.is_dir() {
        return refuse(unknown_command(name, &[]));
    }
    let assembly = assemble(extensions, home)?;
    let _log = logging::init(Format::Text, Level::WARN, assembly.settings.secrets.clone());
    let store = assembly.storage.open()?;
    offline::with_store(assembly, store, async |runtime| {
        let hooks = &runtime.services().hooks;
        // This waits until every plugin has loaded.
        hooks.reports().await;
        let commands = hooks.cli_commands();
        if !commands.contains(name) {
            return refuse(unknown_command(name, &commands));
        }
        match hooks.run_cli(name, args).await {
            Ok(code) => Ok(ExitCode::from(code)),
            Err(error) => refuse(error.to_string()),
        }
    })
}

fn unknown_command(name: &str, plugin_commands: &[String]) -> String {
    let cli = Cli::command();
    let built_in = cli.get_subcommands().map(clap::Command::get_name);
    let known = built_in.chain(plugin_commands.iter().map(String::as_str));
    format!(
        "there is no command `{name}`; \
         `lanegate --help` and `lanegate hooks list` show the commands{}",
        did_you_mean(name, known)
    )
}
