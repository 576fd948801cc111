//! One callback of a plugin, and the policies that follow from its name.

use std::sync::Arc;

use lanegate_core::registered::{Call, Callback, Registered};
use lanegate_core::{Reply, TurnHook};

use crate::Occasion;
use crate::names::{PRE_GATEWAY_SEND, is_guard};
use crate::plugin::Loaded;
use crate::slots::Share;

/// Picks one event's callbacks.
pub(crate) type Select<E, V> = fn(&Registered) -> &Vec<Callback<E, V>>;

/// One callback, with the plugin that owns it.
pub(crate) struct Hook<E, V> {
    pub(crate) plugin: Arc<Loaded>,
    pub(crate) name: Arc<str>,
    pub(crate) call: Call<E, V>,
    /// Tells it from its plugin's other callbacks, and this use of it from others for one message.
    pub(crate) identity: String,
}

impl<E, V> Hook<E, V> {
    /// `position` is the callback's among its plugin's.
    pub(crate) fn new(
        plugin: &Arc<Loaded>,
        name: Arc<str>,
        call: Call<E, V>,
        position: usize,
    ) -> Self {
        // These fire for each request or tool call, all of which a replayed turn makes anew.
        let once_a_turn = [TurnHook::PreLlmCall, TurnHook::PostLlmCall];
        let is_repeated = &*name == "tool"
            || name
                .parse()
                .is_ok_and(|hook: TurnHook| !once_a_turn.contains(&hook));
        let number = if is_repeated {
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

    pub(crate) fn known_as(&self, identity: String) -> Self {
        Self {
            plugin: self.plugin.clone(),
            name: self.name.clone(),
            call: self.call.clone(),
            identity,
        }
    }

    pub(crate) fn share(&self, occasion: &Occasion) -> Share {
        if occasion.is_stranger {
            Share::Strangers
        } else if occasion.ends_by.is_some() {
            Share::Urgent
        } else if *self.name == *PRE_GATEWAY_SEND {
            Share::Sends
        } else if self.decides() {
            Share::Guards
        } else {
            Share::Others
        }
    }

    pub(crate) fn decides(&self) -> bool {
        is_guard(&self.name) || self.name.starts_with("command:")
    }

    /// Whether its failure stops what it judges.
    pub(crate) fn fails_closed(&self) -> bool {
        let is_closed_by_default =
            [PRE_GATEWAY_SEND, TurnHook::PreToolCall.name()].contains(&&*self.name);
        let plugin = &self.plugin;
        (plugin.fail_closed && (plugin.is_imported || self.decides()))
            || (is_closed_by_default && !plugin.fails_open)
    }

    pub(crate) fn of(plugin: &Arc<Loaded>, occasion: &Occasion, select: Select<E, V>) -> Vec<Self> {
        if plugin
            .command
            .as_ref()
            .zip(occasion.tool.as_ref())
            .is_some_and(|(command, tool)| !command.matches(tool))
        {
            if occasion.is_canary && !select(&plugin.hooks()).is_empty() {
                occasion
                    .trace
                    .open(TurnHook::PreToolCall.name(), Some(&plugin.name))
                    .end("no match");
            }
            return Vec::new();
        }
        let mut hooks = Vec::new();
        for (position, callback) in select(&plugin.hooks()).iter().enumerate() {
            if occasion
                .only
                .as_ref()
                .is_none_or(|only| *only == callback.name)
            {
                hooks.push(Self::new(
                    plugin,
                    callback.name.clone(),
                    callback.call.clone(),
                    position,
                ));
            }
        }
        hooks
    }

    /// A reply that it gave, unless that is blank, marked so that presses of its buttons come back.
    pub(crate) fn own(&self, reply: Option<Reply>) -> Option<Reply> {
        reply
            .filter(|reply| !reply.is_blank())
            .map(|reply| reply.owned_by(&self.plugin.name))
    }
}
