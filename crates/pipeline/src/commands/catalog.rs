//! Which commands there are, and who may use each.

use lanegate_core::{Access, CommandInfo, DEFAULT_PROFILE, SessionSource};
use lanegate_settings::CommandRight;
use lanegate_store::StoreError;

use crate::invocation::{Invocation, is_default};
use crate::{Notice, Services};

pub(super) struct Listed {
    pub(super) name: String,
    pub(super) description: String,
    admin_only: bool,
    /// It is shown only in the staff's chat.
    pub(super) is_for_staff: bool,
}

/// Every command of a profile, without aliases.
pub(super) fn listed(services: &Services, profile: &str) -> Vec<Listed> {
    let builtins = [
        ("new", Notice::HelpNew),
        ("stop", Notice::HelpStop),
        ("status", Notice::HelpStatus),
        ("approve", Notice::HelpApprove),
        ("deny", Notice::HelpDeny),
        ("usage", Notice::HelpUsage),
        ("compress", Notice::HelpCompress),
        ("whoami", Notice::HelpWhoami),
        ("pause", Notice::HelpPause),
        ("help", Notice::HelpHelp),
    ];
    let defaults = [
        ("ban", Notice::HelpBan),
        ("unban", Notice::HelpUnban),
        ("human", Notice::HelpHuman),
        ("reply", Notice::HelpReply),
        ("handback", Notice::HelpHandback),
    ];
    let defaults = defaults
        .into_iter()
        .filter(|(name, _)| is_default(services, profile, name));
    let own = builtins
        .into_iter()
        .chain(defaults)
        .map(|(name, help)| Listed {
            name: name.to_owned(),
            description: services.settings.notices.fill(help, &[]),
            admin_only: matches!(name, "pause" | "ban" | "unban"),
            is_for_staff: name == "reply",
        });
    let plugins = services.hooks.commands(profile).into_iter();
    let plugins = plugins.map(|command| Listed {
        name: command.name,
        description: command.description,
        admin_only: command.admin_only,
        is_for_staff: false,
    });
    own.chain(plugins).collect()
}

/// Every command of a profile, for an admin's completion.
pub fn command_names(services: &Services, profile: &str) -> Vec<String> {
    let commands = listed(services, profile).into_iter();
    commands.map(|command| command.name).collect()
}

/// What a platform's menu offers to everyone.
pub fn menu(services: &Services) -> Vec<CommandInfo> {
    let open = listed(services, DEFAULT_PROFILE)
        .into_iter()
        .filter(|command| !command.admin_only && !command.is_for_staff);
    open.map(|command| CommandInfo::new(&command.name, &command.description))
        .collect()
}

impl Listed {
    /// Whether a sender who has passed Auth may use this command.
    pub(super) fn is_open_to(
        &self,
        services: &Services,
        source: &SessionSource,
        is_admin: bool,
    ) -> bool {
        let open = &services.settings.policy(source.account()).user_commands;
        let name = self.name.as_str();
        let is_listed = open.contains(name) || (name == "new" && open.contains("reset"));
        let is_granted = match services.access().command_right(source, name) {
            CommandRight::Named => true,
            CommandRight::Reserved => false,
            CommandRight::Any => !self.admin_only,
            CommandRight::Unlisted => is_listed && !self.admin_only,
        };
        is_admin || is_granted || matches!(name, "help" | "whoami" | "approve" | "deny")
    }
}

/// Whether a sender may use a command. `user_commands` also applies to a name that no plugin has
/// registered, because a hook may serve that command itself.
pub async fn may_use_command(
    services: &Services,
    source: &SessionSource,
    name: &str,
) -> Result<bool, StoreError> {
    let profile = &services.router().profile(source).name;
    let text = format!("/{}", name.trim_start_matches('/'));
    let invocation = Invocation::parse(services, profile, &text);
    let access = services.access().level(source).await?;
    let Some(Invocation { name, .. }) = invocation else {
        return Ok(false);
    };
    let known = listed(services, profile)
        .into_iter()
        .find(|command| command.name == name);
    let command = known.unwrap_or(Listed {
        name,
        description: String::new(),
        admin_only: false,
        is_for_staff: false,
    });
    Ok(access.is_allowed() && command.is_open_to(services, source, access == Access::Admin))
}
