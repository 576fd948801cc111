//! Microsoft Teams, through the Bot Framework's connector service. Activities come by webhook.

mod activity;
mod api;
pub mod connector;
mod consent;
mod errors;
mod files;
mod format;
mod html;
mod keys;
mod login;
mod reactions;
mod send;
mod verify;
mod webhook;

use std::time::Duration;

use lanegate_core::webhook::Webhook;
use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Health, Inbox, Mentions,
    NewThreads, Outbound, Pace, Reactions, Receipt, Reply, Route, SendError, async_trait,
};

use crate::api::Api;
use crate::consent::Offers;
use crate::verify::Verifier;

/// A conversation takes 60 sends in 30 s, and edits and typing count too.
const CHAT_GAP: Duration = Duration::from_secs(1);
/// An app may make 50 requests a second in one tenant.
const ACCOUNT_GAP: Duration = Duration::from_millis(25);
const LOGIN_RETRY: Duration = Duration::from_secs(30);

pub(crate) struct Teams {
    account: Account,
    api: Api,
    verifier: Verifier,
    offers: Offers,
}

#[async_trait]
impl Adapter for Teams {
    fn account(&self) -> Account {
        self.account.clone()
    }

    /// There is no connection to keep, so this only watches the credentials. Wrong ones do not stop
    /// the account, because Teams would not send again what people write meanwhile.
    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        loop {
            if let Err(failure) = self.api.login.token().await {
                let error = AdapterError::passing(failure.to_string());
                return Err(if failure.is_unavailable() {
                    error
                } else {
                    error.with_retry_after(LOGIN_RETRY)
                });
            }
            if let Err(failure) = self.verifier.keys.prepare().await {
                return Err(AdapterError::passing(format!(
                    "Microsoft's keys cannot be fetched: {failure}"
                )));
            }
            inbox.report(Health::Connected);
            self.api.login.refused.notified().await;
        }
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.api
            .post(message.route(), &send::activity(message))
            .await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        format::render(reply)
    }

    fn pace(&self, _: &Route) -> Pace {
        Pace::new(CHAT_GAP, ACCOUNT_GAP)
    }

    async fn typing(&self, route: &Route) {
        self.api.show_typing(route).await;
    }

    fn max_buttons(&self) -> usize {
        send::MAX_BUTTONS
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(&self.api)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(&self.api)
    }

    fn mentions(&self) -> Option<&dyn Mentions> {
        Some(&self.api)
    }

    fn new_threads(&self) -> Option<&dyn NewThreads> {
        Some(&self.api)
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        Some(self)
    }

    async fn examine(&self) -> Vec<Finding> {
        let login = match self.api.login.token().await {
            Ok(_) => Finding::Fine("Microsoft accepts the app's id and secret".to_owned()),
            Err(failure) => Finding::Fault(failure.to_string()),
        };
        let keys = match self.verifier.keys.fetch().await {
            Ok(keys) => Finding::Fine(format!("{} keys can sign Teams's requests", keys.len())),
            Err(failure) => Finding::Fault(format!("no request could be checked: {failure}")),
        };
        let mut findings = vec![login, keys];
        if let Ok(Some(refusal)) = self.api.refuses_token().await {
            findings.push(Finding::Warning(format!(
                "the bot's answers may be refused: {refusal}"
            )));
        }
        findings
    }
}
