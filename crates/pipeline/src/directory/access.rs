//! Who is let in.

use lanegate_core::{Access, ChatType, MessageEvent, SessionSource};
use lanegate_store::StoreError;

use crate::{IdSet, Services};

/// Why a sender is let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Grant {
    Admins,
    AllowUsers,
    AllowRoles,
    AllowChats,
    AllowAll,
    Pairing,
    /// The config names the chat for an alert source.
    Alerts,
}

impl Services {
    pub async fn access(&self, source: &SessionSource) -> Result<Access, StoreError> {
        Ok(match self.grant(source).await? {
            Some(Grant::Admins) => Access::Admin,
            Some(_) => Access::User,
            None => Access::Denied,
        })
    }

    pub(crate) async fn grant_for(
        &self,
        message: &MessageEvent,
    ) -> Result<Option<Grant>, StoreError> {
        match message.alert() {
            Some(_) => Ok(Some(Grant::Alerts)),
            None => self.grant(message.source()).await,
        }
    }

    pub(crate) async fn grant(&self, source: &SessionSource) -> Result<Option<Grant>, StoreError> {
        let policy = self.latest_settings().policy(source.account());
        let lists_user = |users: &IdSet| source.user_id().is_some_and(|user| users.contains(user));
        Ok(if lists_user(&policy.admins) {
            Some(Grant::Admins)
        } else if lists_user(&policy.allow_users) {
            Some(Grant::AllowUsers)
        } else if source
            .roles()
            .iter()
            .any(|role| policy.allow_roles.contains(role))
        {
            Some(Grant::AllowRoles)
        } else if self.lists_chat(&policy.allow_chats, source) {
            Some(Grant::AllowChats)
        } else if policy.allow_all {
            Some(Grant::AllowAll)
        } else if let (ChatType::Dm, Some(user)) = (source.chat_type(), source.user_id()) {
            self.store
                .is_paired(source.account().clone(), user.to_owned())
                .await?
                .then_some(Grant::Pairing)
        } else {
            None
        })
    }

    /// Whether the sender may approve their own tool calls. Someone who is let in only as one of everybody may not.
    pub(crate) fn may_approve(&self, source: &SessionSource, grant: Option<Grant>) -> bool {
        let policy = self.latest_settings().policy(source.account());
        match grant {
            Some(Grant::AllowUsers) => source
                .user_id()
                .is_some_and(|user| policy.allow_users.names(user)),
            Some(Grant::AllowChats) => {
                self.is_known_as(source, |chat| policy.allow_chats.names(chat))
            }
            Some(Grant::AllowRoles) => source
                .roles()
                .iter()
                .any(|role| policy.allow_roles.names(role)),
            Some(Grant::Admins | Grant::Pairing) => true,
            Some(Grant::AllowAll | Grant::Alerts) | None => false,
        }
    }

    pub(crate) fn is_admin(&self, source: &SessionSource) -> bool {
        source.user_id().is_some_and(|user| {
            self.latest_settings()
                .policy(source.account())
                .admins
                .contains(user)
        })
    }

    /// Whether the bot takes part in the chat at all.
    pub(crate) fn serves_chat(&self, source: &SessionSource) -> bool {
        let policy = self.settings.policy(source.account());
        let is_included =
            policy.only_chats.is_empty() || self.lists_chat(&policy.only_chats, source);
        source.chat_type() == ChatType::Dm
            || (is_included && !self.lists_chat(&policy.ignore_chats, source))
    }

    pub(crate) fn lists_chat(&self, chats: &IdSet, source: &SessionSource) -> bool {
        // `*` means every group. It must not open DMs to strangers.
        if source.chat_type() == ChatType::Dm {
            return chats.names(source.chat_id());
        }
        !chats.is_empty() && self.is_known_as(source, |id| chats.contains(id))
    }
}
