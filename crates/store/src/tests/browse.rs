//! What the dashboard reads: searches page by page, and spending by day.

use std::time::Duration;

use lanegate_util::Millis;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::db::Connection;

const MINUTE: Duration = Duration::from_secs(60);
const PEOPLE: [&str; 3] = ["1", "2", "3"];
const WORDS: [&str; 3] = ["apple", "pear", "plum"];
const OUTCOMES: [Outcome; 3] = [Outcome::Replied, Outcome::Replied, Outcome::Failed];

#[derive(Clone)]
struct Said {
    id: i64,
    at: Millis,
    user: &'static str,
    word: &'static str,
    outcome: Outcome,
    /// It is so old that only the transcript has it.
    is_pruned: bool,
}

fn insert(db: &Connection, said: &Said) -> Result<()> {
    let params = (
        said.id,
        said.user,
        said.at.0,
        said.word,
        said.outcome.to_string(),
    );
    let sql = "INSERT INTO transcript (id, inbox_id, session_id, user_id, role, at, content)
               VALUES ($1, $1, 's', $2, 'user', $3, $4)";
    db.run(sql, params.clone())?;
    if said.is_pruned {
        return Ok(());
    }
    let sql = "INSERT INTO inbox (id, scope, platform, account, chat_id, dedupe_key, message_id,
                                  user_id, accepted_at, finished_at, excerpt, outcome)
               VALUES ($1, 'gateway', 'telegram', 'default', $2, CAST($3 AS TEXT), 'm',
                       $2, $3, $3, $4, $5)";
    db.run(sql, params)
}

fn matches(search: &Browse, said: &Said) -> bool {
    (search.words.is_empty() || search.words == said.word)
        && search.who.as_deref().is_none_or(|who| who == said.user)
        && search
            .chat_id
            .as_deref()
            .is_none_or(|chat| chat == said.user && !said.is_pruned)
        && search
            .outcome
            .is_none_or(|kind| kind == said.outcome && !said.is_pruned)
        && (search.since..search.until).contains(&said.at)
}

async fn all_pages(store: &Store, search: &Browse) -> Vec<i64> {
    let mut ids = Vec::new();
    let mut from = None;
    loop {
        let page = store.browse(search.clone(), from, 70).await.unwrap();
        ids.extend(page.hits.iter().map(|hit| hit.entry_id.unwrap()));
        match page.next {
            Some(next) => from = Some(next.to_string().parse().unwrap()),
            None => return ids,
        }
    }
}

#[tokio::test]
async fn the_pages_of_any_search_hold_each_match_once_and_newest_first() {
    for (store, _guard) in back_ends() {
        let mut random = StdRng::seed_from_u64(7);
        let first_at = Millis::now() - RETENTION - MINUTE * 200;
        let all: Vec<_> = (1..=900)
            .map(|id| Said {
                id,
                at: first_at + MINUTE * id as u32,
                user: PEOPLE.choose(&mut random).unwrap(),
                word: WORDS.choose(&mut random).unwrap(),
                outcome: *OUTCOMES.choose(&mut random).unwrap(),
                is_pruned: id < 150,
            })
            .collect();
        let rows = all.clone();
        let fill = move |db: &Connection| rows.iter().try_for_each(|said| insert(db, said));
        store.db.write(fill).await.unwrap();
        store.update_index().await.unwrap();

        for _ in 0..30 {
            let like = all.choose(&mut random).unwrap();
            let mut maybe = |text: &str| random.random_bool(0.4).then(|| text.to_owned());
            let search = Browse {
                words: maybe(like.word).unwrap_or_default(),
                who: maybe(like.user),
                chat_id: maybe(like.user),
                outcome: maybe("").map(|_| like.outcome),
                since: maybe("").map_or(Millis(0), |_| like.at - MINUTE * 300),
                until: maybe("").map_or(Millis::FOREVER, |_| like.at),
            };
            let wanted = all.iter().rev().filter(|said| matches(&search, said));
            let wanted: Vec<_> = wanted.map(|said| said.id).collect();
            assert_eq!(all_pages(&store, &search).await, wanted, "{search:?}");
        }
    }
}

#[tokio::test]
async fn a_call_counts_once_for_its_day_whether_or_not_it_has_been_summed_up() {
    for (store, _guard) in back_ends() {
        let day = MINUTE * 24 * 60;
        let now = Millis::now();
        let today = Millis(now.0 - now.0 % day.as_millis() as i64) - day / 2;
        let midnights = vec![today - day, today, today + day * 2];
        let add = async |at: Millis, cost: Option<i64>| {
            let sql = "INSERT INTO model_calls (at, profile, session_id, provider, model, input_tokens,
                                                output_tokens, cache_read_tokens, cache_write_tokens,
                                                is_cut, cost)
                       VALUES ($1, 'default', 's', 'p', 'm', 10, 1, 0, 0, FALSE, $2)";
            store
                .db
                .write(move |db| db.run(sql, (at.0, cost)))
                .await
                .unwrap();
        };
        add(today - day * 2, Some(1000)).await;
        add(Millis(today.0 - 1), Some(1)).await;
        add(today, Some(20)).await;
        store.update_sums().await.unwrap();
        add(today, None).await;
        add(now, Some(300)).await;

        for _ in 0..2 {
            let report = store.daily_spending(midnights.clone()).await.unwrap();
            let sums = report
                .sums
                .values()
                .map(|sum| (sum.calls, sum.cost, sum.unpriced_calls));
            assert_eq!(sums.collect::<Vec<_>>(), [(1, 1, 0), (3, 320, 1)]);
            store.update_sums().await.unwrap();
        }
    }
}

#[tokio::test]
async fn gaps_in_the_ids_hide_no_message_from_the_figures() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "first")]).await;
        commit(&store, reply(1, "1", "answer")).await;
        let later = Said {
            id: 500_000,
            at: Millis::now(),
            user: "2",
            word: "later",
            outcome: Outcome::Replied,
            is_pruned: false,
        };
        store.db.write(move |db| insert(db, &later)).await.unwrap();
        let recent = store.recent(Millis(1)).await.unwrap();
        assert_eq!((recent.since, recent.messages[0].id.get()), (Millis(1), 1));
    }
}
