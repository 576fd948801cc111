//! Plugins' chat commands, and the `on_command` hooks that judge any command.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::registered::PluginCommand;
use lanegate_core::{CommandCall, CommandVerdict, Reply};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::hook::Hook;
use crate::names::PRE_COMMAND;
use crate::plugin::LoadedPlugin;
use crate::{HookContext, HookFailed, Registry};

const MAX_COMMAND_NAME: usize = 32;

/// How long `on_command` hooks have to decide. A slower hook keeps running, but only as an
/// observer.
const DECISION_TIME: Duration = Duration::from_secs(1);

type OnCommand = Hook<CommandCall, CommandVerdict>;

impl Registry {
    /// Starts every `on_command` hook that matches the command.
    ///
    /// If the hooks `may_decide`, the result is the first verdict that comes in time and is not
    /// "allow". Hooks for this exact command come before hooks for `*`.
    pub async fn judge_command(
        self: &Arc<Self>,
        hook_context: &HookContext,
        call: CommandCall,
        may_decide: bool,
    ) -> CommandVerdict {
        let mut hooks = self
            .hooks(hook_context, Duration::ZERO, |hooks| &hooks.on_command)
            .await;
        hooks.retain(|hook| match hook.name.strip_prefix("command:") {
            Some(name) => name == "*" || same_command(name, call.name()),
            None => *hook.name == *PRE_COMMAND,
        });
        hooks.sort_by_key(|hook| hook.name.ends_with('*'));

        if may_decide {
            // The time to decide begins only when the plugins' processes have started.
            join_all(hooks.iter().map(|hook| hook.plugin.started())).await;
        }
        let began = Instant::now();
        let mut pending = Vec::new();
        for hook in hooks {
            // A command must not get past a fail-closed guard, so that guard gets its full time.
            let allowed = if hook.plugin.fail_closed {
                hook.plugin.timeout + DECISION_TIME
            } else {
                DECISION_TIME
            };
            let (sender, receiver) = oneshot::channel();
            if may_decide {
                pending.push((began + allowed, receiver));
            } else {
                // Closing the channel first lets the hook's step say that its verdict was ignored.
                drop(receiver);
            }
            self.spawn_command_hook(hook, hook_context, &call, sender);
        }
        for (deadline, receiver) in pending {
            if let Ok(Ok(verdict)) = timeout_at(deadline, receiver).await {
                return verdict;
            }
        }
        CommandVerdict::Allow
    }

    /// Runs one hook in the background. Any verdict other than "allow" goes to `sender`.
    fn spawn_command_hook(
        self: &Arc<Self>,
        hook: OnCommand,
        hook_context: &HookContext,
        call: &CommandCall,
        sender: oneshot::Sender<CommandVerdict>,
    ) {
        let Ok(permit) = hook.plugin.backlog.clone().try_acquire_owned() else {
            let mut step = hook_context.trace.open(&hook.name, Some(&hook.plugin.name));
            step.end_with("dropped", "too far behind");
            if hook.plugin.fail_closed {
                let _ = sender.send(CommandVerdict::deny(None));
            }
            return;
        };
        let registry = self.clone();
        let hook_context = hook_context.clone();
        let call = call.clone();
        self.persistent.observers.spawn(async move {
            let _permit = permit;
            let timeout = hook.plugin.timeout;
            match registry.run(&hook, &hook_context, call, timeout).await {
                Ok((verdict, mut step)) => {
                    let (name, verdict) = claim_verdict(&hook, verdict);
                    step.end(name);
                    if verdict != CommandVerdict::Allow && sender.send(verdict).is_err() {
                        step.explain("ignored: too late, overridden, or for /stop");
                    }
                }
                Err(HookFailed { denies: true, .. }) => {
                    let _ = sender.send(CommandVerdict::deny(None));
                }
                Err(_) => {}
            }
        });
    }

    /// Runs a plugin's command, if the profile has one by that name.
    pub async fn run_command(
        &self,
        hook_context: &HookContext,
        call: CommandCall,
    ) -> Result<Option<Reply>, HookFailed> {
        let Some((plugin, _, command)) = self.find_command(&hook_context.profile, call.name())
        else {
            return Ok(None);
        };
        let hook = Hook::new(plugin, command.handler.name, command.handler.call, 0);
        let (reply, mut step) = self.run(&hook, hook_context, call, plugin.timeout).await?;
        step.end("done");
        Ok(hook.claim_reply(reply))
    }

    /// The commands of a profile's plugins, except those whose names are invalid or taken.
    pub fn commands(&self, profile: &str) -> Vec<PluginCommand> {
        let mut usable = Vec::new();
        for plugin in self.plugins(profile) {
            for (position, command) in plugin.hooks().commands.iter().enumerate() {
                if self.check_command(plugin, position, &command.name).is_ok() {
                    usable.push(command.clone());
                }
            }
        }
        usable
    }

    /// The registered name of the plugin command that a person means by `typed`, if there is one.
    pub fn command_name(&self, profile: &str, typed: &str) -> Option<String> {
        self.find_command(profile, typed)
            .map(|(_, _, command)| command.name)
    }

    /// The first command that was registered with this name, with its plugin and its position among
    /// that plugin's commands.
    fn find_command(
        &self,
        profile: &str,
        name: &str,
    ) -> Option<(&Arc<LoadedPlugin>, usize, PluginCommand)> {
        for plugin in self.plugins(profile) {
            for (position, command) in plugin.hooks().commands.iter().enumerate() {
                if same_command(&command.name, name) {
                    return Some((plugin, position, command.clone()));
                }
            }
        }
        None
    }

    /// Checks that a command's name is valid, and that nothing else has taken it.
    pub(crate) fn check_command(
        &self,
        plugin: &LoadedPlugin,
        position: usize,
        name: &str,
    ) -> Result<(), String> {
        check_command_name(name)?;
        let owner = if self.builtin_commands.contains(&name) {
            "the gateway".to_owned()
        } else if let Some((first, first_position, _)) = self.find_command(&plugin.profile, name)
            && (first.name != plugin.name || first_position != position)
        {
            format!("plugin `{}`", first.name)
        } else {
            return Ok(());
        };
        Err(format!(
            "/{name} already belongs to {owner}; choose another name"
        ))
    }
}

/// Marks the verdict's reply as the plugin's own, and returns the verdict with its name in the
/// trace.
fn claim_verdict(hook: &OnCommand, verdict: CommandVerdict) -> (&'static str, CommandVerdict) {
    match verdict {
        CommandVerdict::Deny { reply, .. } => {
            ("deny", CommandVerdict::deny(hook.claim_reply(reply)))
        }
        CommandVerdict::Handled { reply, .. } => {
            ("handled", CommandVerdict::handled(hook.claim_reply(reply)))
        }
        CommandVerdict::Rewrite { .. } => ("rewrite", verdict),
        _ => ("allow", verdict),
    }
}

fn check_command_name(name: &str) -> Result<(), String> {
    let is_plain = name
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    if is_plain && (1..=MAX_COMMAND_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(format!(
        "`{name}` is not a valid command name; use up to {MAX_COMMAND_NAME} of a-z, 0-9, _ and -, \
         with no slash"
    ))
}

/// Whether two names mean one command. Telegram's menu cannot show a hyphen, so `a_b` also names
/// `a-b`.
fn same_command(a: &str, b: &str) -> bool {
    a.split(['-', '_']).eq(b.split(['-', '_']))
}
