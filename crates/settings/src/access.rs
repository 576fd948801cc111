//! Who is let in.

use lanegate_core::{Access, ChatType, MessageEvent, SessionSource};
use lanegate_store::{Person, SenderStatus, Store, StoreError};

use crate::Moves;
use crate::{Approvers, IdSet, Settings};

/// Why a sender is let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Grant {
    Admins,
    AllowUsers,
    AllowRoles,
    AllowChats,
    AllowAll,
    Pairing,
    /// The message is an alert, and the config names this chat for its source.
    Alerts,
    /// The message is a run of one of the config's schedules.
    Schedules,
}

/// Decides who may talk to the agent, from the allowlists and the stored pairings and bans.
pub struct AccessRules<'a> {
    pub settings: &'a Settings,
    pub moves: &'a Moves,
    pub store: &'a Store,
}

impl AccessRules<'_> {
    /// Whether the sender is an admin, a user, or not let in.
    pub async fn level(&self, source: &SessionSource) -> Result<Access, StoreError> {
        Ok(match self.grant(source).await? {
            Some(Grant::Admins) => Access::Admin,
            Some(_) => Access::User,
            None => Access::Denied,
        })
    }

    /// Like [`grant`](Self::grant), but an alert and a schedule's run are always let in.
    pub async fn grant_for(&self, message: &MessageEvent) -> Result<Option<Grant>, StoreError> {
        let sender = SenderStatus {
            is_banned: self.is_banned(message.source()).await?,
            is_paired: false,
        };
        self.grant_knowing(message, sender).await
    }

    /// Like [`grant_for`](Self::grant_for), for a caller that has read the sender's status already.
    /// A pairing that was missing then is looked for again, because a hook may have made it since.
    pub async fn grant_knowing(
        &self,
        message: &MessageEvent,
        sender: SenderStatus,
    ) -> Result<Option<Grant>, StoreError> {
        match message.alert() {
            Some(_) => Ok(Some(Grant::Alerts)),
            None if message.is_scheduled() => Ok(Some(Grant::Schedules)),
            None if sender.is_banned => Ok(None),
            None => self.allowance(message.source(), sender.is_paired).await,
        }
    }

    /// Returns the first rule that lets the sender in, if any does and they are not banned.
    pub async fn grant(&self, source: &SessionSource) -> Result<Option<Grant>, StoreError> {
        let grant = self.allowance(source, false).await?;
        if grant.is_some() && self.is_banned(source).await? {
            return Ok(None);
        }
        Ok(grant)
    }

    pub async fn is_banned(&self, source: &SessionSource) -> Result<bool, StoreError> {
        match Person::of(source) {
            Some(person) => self.store.is_banned(person).await,
            None => Ok(false),
        }
    }

    async fn allowance(
        &self,
        source: &SessionSource,
        is_known_paired: bool,
    ) -> Result<Option<Grant>, StoreError> {
        let policy = self.settings.policy(source.account());
        let lists_user = |users: &IdSet| source.user_id().is_some_and(|user| users.contains(user));
        if lists_user(&policy.admins) {
            return Ok(Some(Grant::Admins));
        }
        if lists_user(&policy.allow_users) {
            return Ok(Some(Grant::AllowUsers));
        }
        let roles = source.roles();
        if roles.iter().any(|role| policy.allow_roles.contains(role)) {
            return Ok(Some(Grant::AllowRoles));
        }
        if self.moves.lists_chat(&policy.allow_chats, source) {
            return Ok(Some(Grant::AllowChats));
        }
        if policy.allow_all {
            return Ok(Some(Grant::AllowAll));
        }
        if source.chat_type() == ChatType::Dm
            && let Some(user) = source.user_id()
        {
            let account = source.account().clone();
            if is_known_paired || self.store.is_paired(account, user.to_owned()).await? {
                return Ok(Some(Grant::Pairing));
            }
        }
        Ok(None)
    }

    /// Whether the sender may approve their own tool calls. Someone who is let in only by `*` or
    /// `allow_all` may not.
    pub fn may_approve(
        &self,
        source: &SessionSource,
        grant: Option<Grant>,
        approvers: Approvers,
    ) -> bool {
        let policy = self.settings.policy(source.account());
        match grant {
            _ if approvers == Approvers::Others => false,
            _ if approvers == Approvers::Admins => grant == Some(Grant::Admins),
            Some(Grant::AllowUsers) => source
                .user_id()
                .is_some_and(|user| policy.allow_users.names(user)),
            Some(Grant::AllowChats) => self
                .moves
                .is_known_as(source, |chat| policy.allow_chats.names(chat)),
            Some(Grant::AllowRoles) => source
                .roles()
                .iter()
                .any(|role| policy.allow_roles.names(role)),
            Some(Grant::Admins | Grant::Pairing) => true,
            Some(Grant::AllowAll | Grant::Alerts | Grant::Schedules) | None => false,
        }
    }

    /// Whether the sender is an admin of any of their platform's bots.
    pub fn is_admin_on_platform(&self, source: &SessionSource) -> bool {
        let Some(user) = source.user_id() else {
            return false;
        };
        self.settings.policies.iter().any(|(account, policy)| {
            account.platform() == source.platform() && policy.admins.contains(user)
        })
    }

    pub fn is_admin(&self, source: &SessionSource) -> bool {
        source
            .user_id()
            .is_some_and(|user| self.settings.policy(source.account()).admins.contains(user))
    }
}
