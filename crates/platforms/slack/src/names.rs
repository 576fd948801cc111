//! Looks up and caches the names of people, groups and channels, which events leave out.
//!
//! An envelope must be acknowledged within 3 s. So its lookups are short and take a limited share
//! of the time, and a message goes without a name rather than wait.

use std::time::Duration;

use futures_util::future::join_all;
use hashlink::LruCache;
use lanegate_adapter::{excerpt, items};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::api::Api;
use crate::json::filled;

const MAX_NAMES: usize = 5000;
const MAX_NAME_CHARS: usize = 80;
const NAME_LIFETIME: Duration = Duration::from_secs(3600);
/// A lookup that failed is not tried again for this long.
const RETRY_GAP: Duration = Duration::from_secs(60);
/// How many lookups run at once, which is also the most that one envelope gets.
const MAX_AT_ONCE: usize = 20;
const TIMEOUT: Duration = Duration::from_millis(500);
/// A lookup adds this many times its duration to the debt, so lookups get a quarter of the time.
const COST_FACTOR: u32 = 4;
/// No envelope's lookups start while the debt is over this.
const MAX_DEBT: Duration = Duration::from_secs(2);
/// The limits for messages from history, for which no acknowledgement waits.
const MAX_FOR_HISTORY: usize = 60;
const HISTORY_TIMEOUT: Duration = Duration::from_millis(1500);

/// Something that has a name, by its id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    User(String),
    Group(String),
    Channel(String),
}

/// How long lookups may take.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// An envelope waits to be acknowledged.
    Envelope,
    /// As above, but the result decides whether the sender is a person, so more debt is allowed.
    Sender,
    History,
}

#[derive(Clone, Default)]
pub(crate) struct Profile {
    pub(crate) name: Option<String>,
    /// The workspace of a user, which is another one for a guest from Slack Connect.
    pub(crate) team_id: Option<String>,
    /// Whether Slack has said that a user is not a bot.
    pub(crate) is_person: bool,
}

struct Entry {
    profile: Profile,
    expires_at: Instant,
}

pub(crate) struct Names {
    cache: Mutex<LruCache<Subject, Entry>>,
    /// The debt is the time that is left until this moment.
    debt_paid_at: Mutex<Instant>,
}

impl Names {
    pub(crate) fn new() -> Self {
        Self {
            cache: Mutex::new(LruCache::new(MAX_NAMES)),
            debt_paid_at: Mutex::new(Instant::now()),
        }
    }

    /// What is cached. An expired profile is still used while no new one can be had.
    pub(crate) fn profile(&self, subject: &Subject) -> Profile {
        let mut cache = self.cache.lock();
        let profile = cache.get(subject).map(|entry| entry.profile.clone());
        profile.unwrap_or_default()
    }

    pub(crate) fn of_user(&self, id: &str) -> Profile {
        self.profile(&Subject::User(id.to_owned()))
    }

    /// Fills the cache, as far as time allows. The most important subjects must come first.
    pub(crate) async fn look_up(&self, api: &Api, subjects: &[Subject], purpose: Purpose) {
        let max_debt = match purpose {
            Purpose::Envelope => MAX_DEBT,
            Purpose::Sender => MAX_DEBT * 2,
            Purpose::History => {
                for some in self.unknown(subjects, MAX_FOR_HISTORY).chunks(MAX_AT_ONCE) {
                    self.fetch_all(api, some, HISTORY_TIMEOUT).await;
                }
                return;
            }
        };
        let unknown = self.unknown(subjects, MAX_AT_ONCE);
        let lookups = self.fetch_all(api, &unknown, TIMEOUT);
        self.run_on_credit(max_debt, lookups).await;
    }

    /// Runs `lookups` and adds their time to the debt, unless that is over `max_debt` already.
    async fn run_on_credit(&self, max_debt: Duration, lookups: impl Future<Output = ()>) {
        let started = Instant::now();
        let paid_at = *self.debt_paid_at.lock();
        if paid_at <= started + max_debt {
            lookups.await;
            *self.debt_paid_at.lock() = paid_at.max(started) + started.elapsed() * COST_FACTOR;
        }
    }

    /// The first of the subjects that are not cached, or have expired.
    fn unknown(&self, subjects: &[Subject], limit: usize) -> Vec<Subject> {
        let is_group = |subject: &Subject| matches!(subject, Subject::Group(_));
        let now = Instant::now();
        let mut cache = self.cache.lock();
        let mut unknown = Vec::new();
        for subject in subjects {
            let entry = cache.get(subject);
            let is_fresh = entry.is_some_and(|entry| entry.expires_at > now);
            // One lookup lists all groups.
            let is_covered =
                unknown.contains(subject) || (is_group(subject) && unknown.iter().any(is_group));
            if !is_fresh && !is_covered && unknown.len() < limit {
                unknown.push(subject.clone());
            }
        }
        unknown
    }

    async fn fetch_all(&self, api: &Api, subjects: &[Subject], time: Duration) {
        let mut lookups = Vec::new();
        for subject in subjects {
            lookups.push(timeout(time, fetch(api, subject)));
        }
        let results = join_all(lookups).await;
        for (subject, result) in subjects.iter().zip(results) {
            self.store(subject.clone(), self.profile(subject), RETRY_GAP);
            for (found, profile) in result.unwrap_or_default() {
                self.store(found, profile, NAME_LIFETIME);
            }
        }
    }

    fn store(&self, subject: Subject, profile: Profile, lifetime: Duration) {
        let entry = Entry {
            profile,
            expires_at: Instant::now() + lifetime,
        };
        self.cache.lock().insert(subject, entry);
    }
}

/// Asks Slack about a subject. Returns all that it learns, which is nothing after a failure.
async fn fetch(api: &Api, subject: &Subject) -> Vec<(Subject, Profile)> {
    let mut found = Vec::new();
    match subject {
        Subject::User(id) => {
            if let Ok(result) = api.get("users.info", &[("user", id)]).await {
                let user = &result["user"];
                let profile = Profile {
                    name: first_name(user, &["/profile/display_name", "/real_name", "/name"]),
                    team_id: filled(&user["team_id"]).map(str::to_owned),
                    is_person: user["is_bot"] == false,
                };
                found.push((subject.clone(), profile));
            }
        }
        Subject::Channel(id) => {
            if let Ok(result) = api.get("conversations.info", &[("channel", id)]).await {
                found.push((subject.clone(), named(&result["channel"], &["/name"])));
            }
        }
        Subject::Group(_) => {
            let result = api.get("usergroups.list", &[]).await.unwrap_or_default();
            for group in items(&result["usergroups"]).take(MAX_NAMES / 5) {
                if let Some(id) = filled(&group["id"]) {
                    let profile = named(group, &["/handle", "/name"]);
                    found.push((Subject::Group(id.to_owned()), profile));
                }
            }
        }
    }
    found
}

fn named(object: &Value, pointers: &[&str]) -> Profile {
    Profile {
        name: first_name(object, pointers),
        ..Profile::default()
    }
}

/// The name under the first of the JSON `pointers` that has one.
fn first_name(object: &Value, pointers: &[&str]) -> Option<String> {
    let name = pointers
        .iter()
        .find_map(|pointer| filled(object.pointer(pointer)?))?;
    Some(excerpt(name, MAX_NAME_CHARS))
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_of_new_people_and_a_hung_lookup_leave_time_to_acknowledge() {
        for (max_debt, lookups) in [(MAX_DEBT, 2), (MAX_DEBT * 2, 3)] {
            let names = Names::new();
            let started = Instant::now();
            for _ in 0..100 {
                names.run_on_credit(max_debt, sleep(TIMEOUT)).await;
            }
            assert_eq!(started.elapsed(), TIMEOUT * lookups);
        }
    }
}
