//! `pre_gateway_send`: all that a chat is to read passes these hooks.

use std::hash::{DefaultHasher, Hash, Hasher};

use lanegate_core::{Reply, Route, SendEvent, SendKind, SendVerdict};

use crate::hook::Hook;
use crate::{HookFailed, Occasion, Registry};

type SendHook = Hook<SendEvent, SendVerdict>;

#[derive(Debug, PartialEq, Eq)]
pub enum Filtered {
    Passed(Reply),
    Dropped,
    /// This plugin's hook has failed, so the reply must wait until it works.
    Held(String),
}

/// One reply on its way through one hook.
struct Pass<'a> {
    registry: &'a Registry,
    hook: SendHook,
    occasion: Occasion,
    route: &'a Route,
    kind: SendKind,
}

impl Registry {
    /// Runs the hooks of the occasion's profile in order, and then any others that `more_profiles` have.
    pub async fn filter_send(
        &self,
        occasion: &Occasion,
        more_profiles: &[String],
        route: &Route,
        kind: SendKind,
        mut reply: Reply,
    ) -> Filtered {
        let mut hooks = self.guards(occasion, |hooks| &hooks.pre_gateway_send).await;
        for profile in more_profiles {
            let of_profile = Occasion {
                profile: profile.as_str().into(),
                ..occasion.clone()
            };
            let mut more = self
                .guards(&of_profile, |hooks| &hooks.pre_gateway_send)
                .await;
            more.retain(|hook| {
                !hooks
                    .iter()
                    .any(|known| known.plugin.is_same_as(&hook.plugin))
            });
            hooks.append(&mut more);
        }
        for hook in hooks {
            let plugin = hook.plugin.clone();
            if occasion.inside_send_hooks.contains(&plugin.name) {
                continue;
            }
            let mut inside = occasion.clone();
            inside.inside_send_hooks.push(plugin.name.clone());
            let pass = Pass {
                registry: self,
                hook,
                occasion: inside,
                route,
                kind,
            };
            match pass.judge_reply(reply.clone()).await {
                Ok(Some(judged)) => reply = judged,
                Ok(None) => return Filtered::Dropped,
                Err(HookFailed { denies: false }) => {}
                Err(_) if plugin.command.is_some() => return Filtered::Dropped,
                // These say why there is no answer, and hold nothing that a hook would take out.
                Err(_) if reply.is_fixed_text() => {}
                Err(_) => return Filtered::Held(plugin.name.to_string()),
            }
        }
        Filtered::Passed(reply)
    }
}

impl Pass<'_> {
    /// A hook that only reads `text` must cover the rest too, so each label and file name is put to it as a text.
    async fn judge_reply(&self, reply: Reply) -> Result<Option<Reply>, HookFailed> {
        let Some(text) = self.judge("text", reply.clone()).await? else {
            return Ok(None);
        };
        let mut reply = reply.with_text(text);
        for (number, label) in (1..).zip(reply.chosen_labels()) {
            *label = self
                .judge_name("button", label)
                .await?
                .unwrap_or_else(|| format!("{number}"));
        }
        let mut files = Vec::new();
        for file in reply.files() {
            let name = self.judge_name("file_name", file.given_name()).await?;
            files.extend(name.map(|name| file.renamed(&name)));
        }
        Ok(Some(reply.with_files(files)))
    }

    /// A hook that only adds something, such as a signature, leaves a name as it is.
    async fn judge_name(
        &self,
        part: &'static str,
        name: &str,
    ) -> Result<Option<String>, HookFailed> {
        let judged = self.judge(part, Reply::plain(name)).await?;
        let only_adds = |judged: &str| {
            let is_after = judged
                .strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(char::is_whitespace));
            is_after
                || judged
                    .strip_suffix(name)
                    .is_some_and(|rest| rest.ends_with(char::is_whitespace))
        };
        Ok(judged.map(|judged| {
            if only_adds(&judged) {
                name.to_owned()
            } else {
                judged
            }
        }))
    }

    /// `None` if the hook drops it.
    async fn judge(&self, part: &'static str, reply: Reply) -> Result<Option<String>, HookFailed> {
        let text = reply.text().to_owned();
        // One message has many sends, and a held one is judged again.
        let mut hasher = DefaultHasher::new();
        (&self.hook.identity, part, &text, self.route.to_string()).hash(&mut hasher);
        let hook = self.hook.known_as(format!("send {:x}", hasher.finish()));

        let event = SendEvent::new(self.route.clone(), self.kind, part, reply);
        let (verdict, mut step) = self
            .registry
            .run(&hook, &self.occasion, event, hook.plugin.timeout)
            .await?;
        let (name, text) = match verdict {
            SendVerdict::Rewrite { text, .. } => ("rewrite", Some(text)),
            SendVerdict::Drop => ("drop", None),
            _ => ("pass", Some(text)),
        };
        step.end_with(
            name,
            if part == "text" {
                self.kind.to_string()
            } else {
                part.to_owned()
            },
        );
        Ok(text)
    }
}
