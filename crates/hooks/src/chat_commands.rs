//! Plugins' chat commands, and the `on_command` hooks that judge any command.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::registered::PluginCommand;
use lanegate_core::{CommandCall, CommandVerdict, Reply};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::hook::Hook;
use crate::plugin::Loaded;
use crate::{HookFailed, Occasion, Registry};

const MAX_COMMAND_NAME: usize = 32;
/// How long `on_command` hooks have to decide. A slower one runs on as an observer.
const COMMAND_PATIENCE: Duration = Duration::from_secs(1);

impl Registry {
    /// Starts every `on_command` hook that matches. If they `may_decide`, the first verdict that comes in time and
    /// does not allow is the answer; hooks for this very command come before those for `*`.
    pub async fn judge_command(
        self: &Arc<Self>,
        occasion: &Occasion,
        call: CommandCall,
        may_decide: bool,
    ) -> CommandVerdict {
        let mut hooks = self
            .hooks(occasion, Duration::ZERO, |hooks| &hooks.on_command)
            .await;
        hooks.retain(|hook| {
            hook.name
                .strip_prefix("command:")
                .is_some_and(|name| name == "*" || same_command(name, call.name()))
        });
        hooks.sort_by_key(|hook| hook.name.ends_with('*'));

        // Their second begins when their processes have started.
        join_all(
            hooks
                .iter()
                .filter(|_| may_decide)
                .map(|hook| hook.plugin.started()),
        )
        .await;
        let (began, mut verdicts) = (Instant::now(), Vec::new());
        for hook in hooks {
            // Nothing runs past a guard that is fail-closed, so that one is waited for.
            let patience = if hook.plugin.fail_closed {
                hook.plugin.timeout + COMMAND_PATIENCE
            } else {
                COMMAND_PATIENCE
            };
            let (tell, verdict) = oneshot::channel();
            verdicts.extend(may_decide.then_some((began + patience, verdict)));
            let Ok(permit) = hook.plugin.backlog.clone().try_acquire_owned() else {
                occasion
                    .trace
                    .open(&hook.name, Some(&hook.plugin.name))
                    .end_with("dropped", "too far behind");
                if hook.plugin.fail_closed {
                    let _ = tell.send(CommandVerdict::deny(None));
                }
                continue;
            };
            let (registry, occasion, call) = (self.clone(), occasion.clone(), call.clone());
            self.lasting.observers.spawn(async move {
                let _permit = permit;
                match registry
                    .run(&hook, &occasion, call, hook.plugin.timeout)
                    .await
                {
                    Ok((verdict, mut step)) => {
                        let (name, verdict) = match verdict {
                            CommandVerdict::Deny { reply, .. } => {
                                ("deny", CommandVerdict::deny(hook.own(reply)))
                            }
                            CommandVerdict::Handled { reply, .. } => {
                                ("handled", CommandVerdict::handled(hook.own(reply)))
                            }
                            CommandVerdict::Rewrite { .. } => ("rewrite", verdict),
                            _ => ("allow", verdict),
                        };
                        step.end(name);
                        if verdict != CommandVerdict::Allow && tell.send(verdict).is_err() {
                            step.explain("not heeded: too late, overridden, or for /stop");
                        }
                    }
                    Err(HookFailed { denies: true }) => drop(tell.send(CommandVerdict::deny(None))),
                    Err(_) => {}
                }
            });
        }
        for (deadline, verdict) in verdicts {
            if let Ok(Ok(verdict)) = timeout_at(deadline, verdict).await {
                return verdict;
            }
        }
        CommandVerdict::Allow
    }

    /// Runs a plugin's command, if the profile has one by that name.
    pub async fn run_command(
        &self,
        occasion: &Occasion,
        call: CommandCall,
    ) -> Result<Option<Reply>, HookFailed> {
        let Some((plugin, _, command)) = self.find_command(&occasion.profile, call.name()) else {
            return Ok(None);
        };
        let hook = Hook::new(plugin, command.handler.name, command.handler.call, 0);
        let (reply, mut step) = self.run(&hook, occasion, call, plugin.timeout).await?;
        step.end("done");
        Ok(hook.own(reply))
    }

    /// The commands of a profile's plugins, without those whose names are taken.
    pub fn commands(&self, profile: &str) -> Vec<PluginCommand> {
        let mut usable = Vec::new();
        for plugin in self.plugins(profile) {
            let hooks = plugin.hooks();
            let own = hooks
                .commands
                .iter()
                .enumerate()
                .filter(|(at, it)| self.check_command(plugin, *at, &it.name).is_ok());
            usable.extend(own.map(|(_, command)| command.clone()));
        }
        usable
    }

    /// A plugin's command as it was registered, if there is one that `typed` names.
    pub fn command_name(&self, profile: &str, typed: &str) -> Option<String> {
        self.find_command(profile, typed)
            .map(|(_, _, command)| command.name)
    }

    /// The first in the order of registration, with its position among its plugin's commands.
    pub(crate) fn find_command(
        &self,
        profile: &str,
        name: &str,
    ) -> Option<(&Arc<Loaded>, usize, PluginCommand)> {
        self.plugins(profile).iter().find_map(|plugin| {
            let hooks = plugin.hooks();
            let (position, command) = hooks
                .commands
                .iter()
                .enumerate()
                .find(|(_, it)| same_command(&it.name, name))?;
            Some((plugin, position, command.clone()))
        })
    }

    /// Why a plugin's command cannot be used, if it cannot.
    pub(crate) fn check_command(
        &self,
        plugin: &Loaded,
        position: usize,
        name: &str,
    ) -> Result<(), String> {
        check_command_name(name)?;
        let owner = match self.find_command(&plugin.profile, name) {
            _ if self.builtin_commands.contains(&name) => "the gateway".to_owned(),
            Some((first, at, _)) if first.name != plugin.name || at != position => {
                format!("plugin `{}`", first.name)
            }
            _ => return Ok(()),
        };
        Err(format!(
            "/{name} already belongs to {owner}; choose another name"
        ))
    }
}

fn check_command_name(name: &str) -> Result<(), String> {
    let plain = name
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    if plain && (1..=MAX_COMMAND_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(format!(
        "`{name}` is no command name; use up to {MAX_COMMAND_NAME} of a-z, 0-9, _ and -, with no slash"
    ))
}

/// Telegram's menu cannot show a hyphen, so `a_b` also names `a-b`.
fn same_command(a: &str, b: &str) -> bool {
    a.split(['-', '_']).eq(b.split(['-', '_']))
}
