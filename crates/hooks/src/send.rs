//! The `pre_gateway_send` hooks, which see everything before it is sent to a chat.

use std::hash::{DefaultHasher, Hash, Hasher};

use lanegate_core::{Reply, Route, SendEvent, SendKind, SendVerdict};

use crate::hook::Hook;
use crate::{HookContext, HookFailed, Registry};

type SendHook = Hook<SendEvent, SendVerdict>;

/// What the send hooks have made of a reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Filtered {
    Passed(Reply),
    Dropped,
    /// The hook of the named plugin has failed, so the reply must wait until it works.
    Held(String),
}

/// One reply on its way through one hook.
struct Filter<'a> {
    registry: &'a Registry,
    hook: SendHook,
    hook_context: HookContext,
    route: &'a Route,
    kind: SendKind,
}

impl Registry {
    /// Runs the hooks of the hook context's profile in order, and then any others that `more_profiles`
    /// have.
    pub async fn filter_send(
        &self,
        hook_context: &HookContext,
        more_profiles: &[String],
        route: &Route,
        kind: SendKind,
        mut reply: Reply,
    ) -> Filtered {
        for hook in self.send_hooks(hook_context, more_profiles).await {
            let plugin = hook.plugin.clone();
            if hook_context.inside_send_hooks.contains(&plugin.name) {
                continue;
            }
            let mut inside = hook_context.clone();
            inside.inside_send_hooks.push(plugin.name.clone());
            let filter = Filter {
                registry: self,
                hook,
                hook_context: inside,
                route,
                kind,
            };
            match Box::pin(filter.judge_reply(reply.clone())).await {
                Ok(Some(judged)) => reply = judged,
                Ok(None) => return Filtered::Dropped,
                Err(HookFailed { denies: false, .. }) => {}
                Err(_) if plugin.command.is_some() => return Filtered::Dropped,
                // The gateway's fixed notices explain why there is no answer, and contain nothing
                // that a hook would remove.
                Err(_) if reply.is_fixed_text() => {}
                Err(_) => return Filtered::Held(plugin.name.to_string()),
            }
        }
        Filtered::Passed(reply)
    }

    /// The send hooks of all these profiles. A plugin that several of them have is included once.
    async fn send_hooks(
        &self,
        hook_context: &HookContext,
        more_profiles: &[String],
    ) -> Vec<SendHook> {
        let mut hooks = self
            .guards(hook_context, |hooks| &hooks.pre_gateway_send)
            .await;
        for profile in more_profiles {
            let hook_context = HookContext {
                profile: profile.as_str().into(),
                ..hook_context.clone()
            };
            let mut more = self
                .guards(&hook_context, |hooks| &hooks.pre_gateway_send)
                .await;
            more.retain(|new| !hooks.iter().any(|old| old.plugin.is_same_as(&new.plugin)));
            hooks.append(&mut more);
        }
        hooks
    }
}

impl Filter<'_> {
    /// Runs the hook on the reply's text, and then on each label and file name as a text of its
    /// own. That way, a hook that reads only `text` covers all of the reply.
    async fn judge_reply(&self, reply: Reply) -> Result<Option<Reply>, HookFailed> {
        let Some(text) = self.judge("text", reply.clone()).await? else {
            return Ok(None);
        };
        let mut reply = reply.with_text(text);
        for (number, label) in (1..).zip(reply.chosen_labels()) {
            let judged = self.judge_name("button", label).await?;
            *label = judged.unwrap_or_else(|| number.to_string());
        }
        let mut files = Vec::new();
        for file in reply.files() {
            let name = self.judge_name("file_name", file.given_name()).await?;
            if let Some(name) = name {
                files.push(file.renamed(&name));
            }
        }
        Ok(Some(reply.with_files(files)))
    }

    /// Runs the hook on a button's label or a file's name. If the hook only adds something, such as
    /// a signature, the name stays as it is.
    async fn judge_name(
        &self,
        part: &'static str,
        name: &str,
    ) -> Result<Option<String>, HookFailed> {
        match self.judge(part, Reply::plain(name)).await? {
            Some(judged) if only_adds_to(name, &judged) => Ok(Some(name.to_owned())),
            judged => Ok(judged),
        }
    }

    /// Runs the hook on one part of a reply. Returns the text to use, or `None` if the hook drops
    /// it.
    async fn judge(&self, part: &'static str, reply: Reply) -> Result<Option<String>, HookFailed> {
        let text = reply.text().to_owned();
        // One message can have many sends, and a held send is judged again, so the identity of a
        // call comes from what is sent.
        let mut hasher = DefaultHasher::new();
        (&self.hook.identity, part, &text, self.route.to_string()).hash(&mut hasher);
        let hook = self
            .hook
            .with_identity(format!("send {:x}", hasher.finish()));

        let event = SendEvent::new(self.route.clone(), self.kind, part, reply);
        let (verdict, mut step) = self
            .registry
            .run(&hook, &self.hook_context, event, hook.plugin.timeout)
            .await?;
        let (name, text) = match verdict {
            SendVerdict::Rewrite { text, .. } => ("rewrite", Some(text)),
            SendVerdict::Drop => ("drop", None),
            _ => ("pass", Some(text)),
        };
        if part == "text" {
            step.end_with(name, self.kind);
        } else {
            step.end_with(name, part);
        }
        Ok(text)
    }
}

/// Whether `changed` is `original` with more words before or after it.
fn only_adds_to(original: &str, changed: &str) -> bool {
    let adds_after = changed
        .strip_prefix(original)
        .is_some_and(|rest| rest.starts_with(char::is_whitespace));
    let adds_before = changed
        .strip_suffix(original)
        .is_some_and(|rest| rest.ends_with(char::is_whitespace));
    adds_after || adds_before
}
