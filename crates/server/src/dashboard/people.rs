//! Who has access and why, and the operator's decisions about that.

use std::num::NonZeroU32;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::Uri;
use lanegate_core::{Account, Platform};
use lanegate_pipeline::{IdSet, Policy, Settings};
use lanegate_store::{Actor, Ban, Group, KnownPerson, PeopleFilter, Person};
use lanegate_util::{Millis, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ROWS, catch_up, cut_to_page, done, filled};
use crate::problem::{Problem, stored_in_time};
use crate::request::{self, Id};
use crate::{App, Shared, views};

const MAX_REASON_CHARS: usize = 500;

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    group: Group,
    who: Option<String>,
    after: Option<String>,
}

pub(super) async fn list(State(app): Shared, uri: Uri) -> Answer {
    let listing: Listing = request::query(&uri)?;
    let store = app.gateway.store();
    let services = app.gateway.services();
    let mut policies: Vec<_> = services.settings.policies.iter().collect();
    policies.sort_by_key(|(account, _)| *account);
    let after = listing.after.as_ref().and_then(|text| text.split_once(' '));
    let filter = PeopleFilter {
        group: listing.group,
        who: filled(listing.who),
        listed: listed(&services.settings),
        after: after.map(|(platform, user_id)| Person::new(Platform::new(platform), user_id)),
    };

    catch_up(store.update_index()).await;
    let (mut found, requests) =
        tokio::try_join!(store.people(filter, ROWS + 1), store.pairing_requests())?;
    let next = cut_to_page(&mut found.people).map(|last| last.person.to_string());
    let oldest_requests: Value = requests
        .iter()
        .take(ROWS as usize)
        .map(|request| views::paired_user(&request.user, Some(&request.request_id)))
        .collect();
    Ok(Json(json!({
        "requests": oldest_requests,
        "request_count": requests.len(),
        "accounts": policies.iter().map(|(account, policy)| rules(account, policy)).collect::<Value>(),
        "people": found.people.iter().map(|known| person_view(known, &policies)).collect::<Value>(),
        "next": next,
        "is_cut": found.is_cut,
    })))
}

/// The people whom the config names.
fn listed(settings: &Settings) -> Vec<Person> {
    let mut people = Vec::new();
    for (account, policy) in &settings.policies {
        // Whoever has a console is its admin, without being in the config.
        if *account.platform() == Platform::CONSOLE {
            continue;
        }
        let ids = policy.admins.named().chain(policy.allow_users.named());
        people.extend(ids.map(|id| Person::new(account.platform().clone(), id)));
    }
    people
}

/// The ways into an account that are not about one person.
fn rules(account: &Account, policy: &Policy) -> Value {
    let sorted = |ids: &IdSet| {
        let mut all: Vec<_> = ids.named().chain(ids.names("*").then_some("*")).collect();
        all.sort_unstable();
        json!(all)
    };
    json!({
        "platform": account.platform(),
        "account": account.name(),
        "allow_all": is_open_to_all(policy),
        "allow_chats": sorted(&policy.allow_chats),
        "allow_roles": sorted(&policy.allow_roles),
    })
}

fn is_open_to_all(policy: &Policy) -> bool {
    policy.allow_all || policy.allow_users.names("*") || policy.admins.names("*")
}

fn person_view(known: &KnownPerson, policies: &[(&Account, &Policy)]) -> Value {
    let Person { platform, user_id } = &known.person;
    let mut access = Vec::new();
    for (account, policy) in policies
        .iter()
        .filter(|(account, _)| account.platform() == platform)
    {
        let grounds = [
            ("admins", policy.admins.contains(user_id)),
            ("allow_users", policy.allow_users.names(user_id)),
            ("allow_all", is_open_to_all(policy)),
            (
                "pairing",
                known.paired_on.iter().any(|name| name == account.name()),
            ),
        ];
        for (ground, _) in grounds.into_iter().filter(|(_, holds)| *holds) {
            access.push(json!({ "account": account.name(), "by": ground }));
        }
    }
    json!({
        "platform": platform,
        "user_id": user_id,
        "user_name": known.name.name,
        "handle": known.name.handle,
        "access": access,
        "ban": known.ban.as_ref().map(views::ban),
        "budgets": known.tallies.iter().map(views::tally).collect::<Value>(),
    })
}

pub(super) async fn approve(State(app): Shared, Path((_, id)): Path<(String, String)>) -> Answer {
    decide(&app, id, true).await
}

pub(super) async fn deny(State(app): Shared, Path((_, id)): Path<(String, String)>) -> Answer {
    decide(&app, id, false).await
}

async fn decide(app: &App, request_id: String, is_approved: bool) -> Answer {
    let decide = app
        .gateway
        .store()
        .decide_pairing(request_id, is_approved, Actor::Dashboard);
    match stored_in_time(decide, None).await? {
        Some(user) => Ok(Json(views::paired_user(&user, None))),
        None => Err(Problem::not_found("that request is no longer waiting")),
    }
}

// A person is named in the body, because some ids cannot be a part of a path.

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Revocation {
    platform: Id,
    account: Option<Id>,
    user_id: Id,
}

pub(super) async fn revoke(State(app): Shared, body: Body) -> Answer {
    let (asked, _place) = request::fields::<Revocation>(body).await?;
    let revoke = app.gateway.store().revoke_pairing(
        Platform::new(&asked.platform.0),
        asked.account.map(|name| name.0),
        asked.user_id.0,
        Actor::Dashboard,
    );
    match stored_in_time(revoke, None).await? {
        0 => Err(Problem::not_found("that person is not paired")),
        _ => done(),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewBan {
    platform: Id,
    user_id: Id,
    seconds: Option<NonZeroU32>,
    #[serde(default)]
    reason: String,
}

pub(super) async fn ban(State(app): Shared, body: Body) -> Answer {
    let (asked, _place) = request::fields::<NewBan>(body).await?;
    let services = app.gateway.services();
    let person = Person::new(Platform::new(&asked.platform.0), asked.user_id.0);
    // The operator would think that a ban holds which matches nobody.
    let is_known = listed(&services.settings).contains(&person)
        || services.store.knows(person.clone()).await?;
    if !is_known {
        return Err(Problem::not_found(format!(
            "the gateway does not know {person}; `lanegate users ban` also takes people who have not written"
        )));
    }
    let at = Millis::now();
    let length = asked
        .seconds
        .map(|seconds| Duration::from_secs(seconds.get().into()));
    let ban = Ban {
        person,
        at,
        until: length.map_or(Millis::FOREVER, |length| at + length),
        reason: excerpt(
            &services.settings.secrets.redact(&asked.reason),
            MAX_REASON_CHARS,
        ),
    };
    stored_in_time(services.store.ban(ban.clone(), Actor::Dashboard), None).await?;
    Ok(Json(views::ban(&ban)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Banned {
    platform: Id,
    user_id: Id,
}

pub(super) async fn unban(State(app): Shared, body: Body) -> Answer {
    let (asked, _place) = request::fields::<Banned>(body).await?;
    let person = Person::new(Platform::new(&asked.platform.0), asked.user_id.0);
    if !stored_in_time(app.gateway.store().unban(person, Actor::Dashboard), None).await? {
        return Err(Problem::not_found("that person is not banned"));
    }
    done()
}
