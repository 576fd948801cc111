//! One callback of a plugin, and the policies that follow from its name.

use std::sync::Arc;

use lanegate_core::registered::{Call, Callback, Registered};
use lanegate_core::{Reply, TurnHook};

use crate::HookContext;
use crate::names::{PRE_GATEWAY_SEND, is_guard};
use crate::plugin::LoadedPlugin;
use crate::slots::Pool;

/// Picks the callbacks for one event out of all that a plugin has registered.
pub(crate) type Select<E, V> = fn(&Registered) -> &Vec<Callback<E, V>>;

/// One callback, with the plugin that owns it. It takes an event `E` and returns a verdict `V`.
pub(crate) struct Hook<E, V> {
    pub(crate) plugin: Arc<LoadedPlugin>,
    pub(crate) name: Arc<str>,
    pub(crate) call: Call<E, V>,
    /// Tells this call apart from the plugin's other calls for the same message.
    pub(crate) identity: String,
}

impl<E, V> Hook<E, V> {
    /// `position` is the callback's index among its plugin's callbacks for the same event.
    pub(crate) fn new(
        plugin: &Arc<LoadedPlugin>,
        name: Arc<str>,
        call: Call<E, V>,
        position: usize,
    ) -> Self {
        // A replayed turn makes its model requests and tool calls again, so their hooks must not be
        // taken for the same calls as before.
        let number = if can_repeat_in_turn(&name) {
            rand::random::<u64>()
        } else {
            position as u64
        };
        Self {
            plugin: plugin.clone(),
            identity: format!("{name} {number:x}"),
            name,
            call,
        }
    }

    /// The plugin's callbacks for one event that apply on this hook context.
    pub(crate) fn of(
        plugin: &Arc<LoadedPlugin>,
        hook_context: &HookContext,
        select: Select<E, V>,
    ) -> Vec<Self> {
        if let Some(command) = &plugin.command
            && let Some(tool) = &hook_context.tool
            && !command.matches(tool)
        {
            if hook_context.is_canary && !select(&plugin.hooks()).is_empty() {
                let stage = TurnHook::PreToolCall.name();
                let mut step = hook_context.trace.open(stage, Some(&plugin.name));
                step.end("no match");
            }
            return Vec::new();
        }
        let mut hooks = Vec::new();
        for (position, Callback { name, call }) in select(&plugin.hooks()).iter().enumerate() {
            if hook_context.only.as_ref().is_none_or(|only| only == name) {
                hooks.push(Self::new(plugin, name.clone(), call.clone(), position));
            }
        }
        hooks
    }

    pub(crate) fn with_identity(&self, identity: String) -> Self {
        Self {
            plugin: self.plugin.clone(),
            name: self.name.clone(),
            call: self.call.clone(),
            identity,
        }
    }

    /// The pool of its plugin's slots that this call takes one from.
    pub(crate) fn pool(&self, hook_context: &HookContext) -> Pool {
        if hook_context.is_stranger {
            Pool::Strangers
        } else if hook_context.ends_by.is_some() {
            Pool::Urgent
        } else if *self.name == *PRE_GATEWAY_SEND {
            Pool::Sends
        } else if self.decides() {
            Pool::Guards
        } else {
            Pool::Others
        }
    }

    /// Whether its verdict can stop something.
    pub(crate) fn decides(&self) -> bool {
        is_guard(&self.name) || self.name.starts_with("command:")
    }

    /// Whether its failure stops what it judges.
    pub(crate) fn fails_closed(&self) -> bool {
        let plugin = &self.plugin;
        let name = &*self.name;
        let is_closed_by_config = plugin.fail_closed && (plugin.is_imported || self.decides());
        let is_closed_by_default =
            name == PRE_GATEWAY_SEND || name.parse().is_ok_and(TurnHook::judges_tools);
        is_closed_by_config || (is_closed_by_default && !plugin.fails_open)
    }

    /// Marks a reply as this plugin's, so that presses of its buttons come back to the plugin. A
    /// blank reply becomes `None`.
    pub(crate) fn claim_reply(&self, reply: Option<Reply>) -> Option<Reply> {
        reply
            .filter(|reply| !reply.is_blank())
            .map(|reply| reply.owned_by(&self.plugin.name))
    }
}

/// Whether a callback of this name can run more than once in a turn.
fn can_repeat_in_turn(name: &str) -> bool {
    match name.parse() {
        Ok(TurnHook::PreLlmCall | TurnHook::PostLlmCall) => false,
        Ok(_) => true,
        Err(_) => name == "tool",
    }
}
