//! Which commands there are, and who may use each.

use lanegate_core::{Access, CommandInfo, DEFAULT_PROFILE, SessionSource};
use lanegate_store::StoreError;

use crate::invocation::Invocation;
use crate::{Notice, Services};

pub(super) struct Listed {
    pub(super) name: String,
    pub(super) description: String,
    admin_only: bool,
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
    ]
    .map(|(name, help)| Listed {
        name: name.to_owned(),
        description: services.settings.notices.fill(help, &[]),
        admin_only: name == "pause",
    });
    let plugins = services.hooks.commands(profile).into_iter();
    let plugins = plugins.map(|it| Listed {
        name: it.name,
        description: it.description,
        admin_only: it.admin_only,
    });
    builtins.into_iter().chain(plugins).collect()
}

/// What a platform's menu offers to everyone.
pub fn menu(services: &Services) -> Vec<CommandInfo> {
    let open = listed(services, DEFAULT_PROFILE)
        .into_iter()
        .filter(|command| !command.admin_only);
    open.map(|command| CommandInfo::new(&command.name, &command.description))
        .collect()
}

impl Listed {
    /// For a sender who has passed Auth.
    pub(super) fn is_open_to(
        &self,
        services: &Services,
        source: &SessionSource,
        is_admin: bool,
    ) -> bool {
        let (open, name) = (
            &services.settings.policy(source.account()).user_commands,
            self.name.as_str(),
        );
        let is_listed = open.contains(name) || (name == "new" && open.contains("reset"));
        is_admin
            || matches!(name, "help" | "whoami" | "approve" | "deny")
            || (is_listed && !self.admin_only)
    }
}

/// A name that no plugin has registered follows `user_commands` too, for hooks that serve commands themselves.
pub async fn may_use_command(
    services: &Services,
    source: &SessionSource,
    name: &str,
) -> Result<bool, StoreError> {
    let (profile, text) = (
        &services.router().profile(source).name,
        format!("/{}", name.trim_start_matches('/')),
    );
    let (Some(Invocation { name, .. }), access) = (
        Invocation::parse(&services.hooks, profile, &text),
        services.access().level(source).await?,
    ) else {
        return Ok(false);
    };
    let known = listed(services, profile)
        .into_iter()
        .find(|command| command.name == name);
    let command = known.unwrap_or(Listed {
        name,
        description: String::new(),
        admin_only: false,
    });
    Ok(access.is_allowed() && command.is_open_to(services, source, access == Access::Admin))
}
