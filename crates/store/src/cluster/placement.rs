//! Decides which node runs a chat's lanes. Every placement is made under the intake lock.
//!
//! A chat is placed whole, because its lanes affect each other. For example, an admin can answer
//! another member's prompt, or stop an alert's turn.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use lanegate_core::{InboxId, SessionKey};

use crate::db::{Connection, Row, chat_at};
use crate::inbox::chat_moves;
use crate::{Chat, ChatMove, Result, Scope, Store, prompts};

#[derive(Debug, PartialEq, Eq)]
pub struct BusyLane {
    pub key: SessionKey,
    pub first: InboxId,
    /// How many messages wait behind the first.
    pub behind: u32,
    /// Whether the first one's turn waits for a person who has been asked.
    pub is_asking: bool,
}

impl Store {
    /// Those of `chats` that belong to this node. A chat that has no node is placed first.
    pub async fn own_chats(&self, chats: Vec<Chat>) -> Result<Vec<Chat>> {
        let Some(own_node) = self.node() else {
            return Ok(chats);
        };
        if chats.is_empty() {
            return Ok(chats);
        }
        let mut placed = self.db.take_in(move |db| place(db, chats)).await?;
        placed.retain(|_, node| *node == own_node);
        Ok(placed.into_keys().collect())
    }

    /// Whether a message that was the node's has gone to another.
    pub async fn was_taken_from(&self, node: i64, id: InboxId) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox WHERE id = $1 AND node IS DISTINCT FROM $2";
        self.db
            .read(move |db| db.exists(sql, (id.get(), node)))
            .await
    }

    /// The lanes, on all nodes, that have held a message for longest.
    pub async fn busy_lanes(&self, limit: u32) -> Result<Vec<BusyLane>> {
        let sql = "SELECT busy.lane, id, behind, is_asking
                   FROM (SELECT lane, min(id) AS id, count(*) - 1 AS behind
                         FROM inbox WHERE outcome IS NULL GROUP BY lane ORDER BY 2 LIMIT $1) busy
                   JOIN inbox USING (id) ORDER BY id";
        let read = |row: &Row| {
            Ok(BusyLane {
                key: SessionKey::new(row.get::<String>(0)?),
                first: InboxId::new(row.get(1)?),
                behind: row.get(2)?,
                is_asking: row.get(3)?,
            })
        };
        self.db.read(move |db| db.all(sql, [limit], read)).await
    }
}

/// Gives each chat's node. A chat stays with its node for as long as that lives, and any other chat
/// goes to the node with the fewest unfinished messages.
///
/// Consoles serve themselves, so they are left out. If there is no node, the result is empty.
pub(crate) fn place(
    db: &Connection,
    chats: impl IntoIterator<Item = Chat>,
) -> Result<HashMap<Chat, i64>> {
    let chats: Vec<Chat> = chats
        .into_iter()
        .filter(|chat| chat.scope() == Scope::gateway())
        .collect();
    if chats.is_empty() {
        return Ok(HashMap::new());
    }
    let moves = chat_moves(db)?;
    let keys: BTreeSet<String> = chats.iter().map(|chat| key_of(chat, &moves)).collect();
    let mut nodes = current_nodes(db, &keys, &moves)?;
    if nodes.len() < keys.len() {
        place_new(db, keys, &mut nodes)?;
    }

    let mut placed = HashMap::new();
    for chat in chats {
        if let Some(node) = nodes.get(&key_of(&chat, &moves)) {
            placed.insert(chat, *node);
        }
    }
    Ok(placed)
}

/// A chat's key in `placements`. A chat that has moved keeps its first id here, as its lanes do.
fn key_of(chat: &Chat, moves: &[ChatMove]) -> String {
    let moved = moves
        .iter()
        .find(|moved| moved.account == chat.account && moved.new_id == chat.id);
    let first_id = moved.map_or(&chat.id, |moved| &moved.old_id);
    format!("{} {first_id}", chat.account)
}

/// The nodes of the chats that stay where they are. A node that is draining or leaving keeps only
/// the chats in which it has unfinished messages.
fn current_nodes(
    db: &Connection,
    keys: &BTreeSet<String>,
    moves: &[ChatMove],
) -> Result<HashMap<String, i64>> {
    let sql = "SELECT chat, node, state = 'serving' FROM placements JOIN nodes ON id = node
               WHERE chat = ANY ($1)";
    let keys: Vec<String> = keys.iter().cloned().collect();
    let mut placed: Vec<(String, i64, bool)> = db.all(sql, [keys], |row| row.tuple())?;
    if placed.iter().any(|(.., is_serving)| !is_serving) {
        let sql = "SELECT DISTINCT platform, account, chat_id
                   FROM inbox JOIN nodes ON nodes.id = node
                   WHERE outcome IS NULL AND state != 'serving'";
        let unfinished = db.all(sql, (), |row| Ok(key_of(&chat_at(row, 0)?, moves)))?;
        let unfinished: BTreeSet<String> = unfinished.into_iter().collect();
        placed.retain(|(key, _, is_serving)| *is_serving || unfinished.contains(key));
    }
    Ok(placed
        .into_iter()
        .map(|(key, node, _)| (key, node))
        .collect())
}

/// Gives each of `keys` that is not in `nodes` to the node with the least load.
fn place_new(
    db: &Connection,
    keys: BTreeSet<String>,
    nodes: &mut HashMap<String, i64>,
) -> Result<()> {
    let sql = "INSERT INTO placements VALUES ($1, $2) ON CONFLICT (chat) DO UPDATE SET node = $2";
    let mut loads = loads(db)?;
    for key in keys {
        if let Entry::Vacant(entry) = nodes.entry(key)
            && let Some((node, load)) = loads.iter_mut().min_by_key(|(_, load)| *load)
        {
            db.run(sql, (entry.key(), *node))?;
            entry.insert(*node);
            *load += 1;
        }
    }
    Ok(())
}

/// The nodes that are in the best state to take a chat, each with its number of unfinished
/// messages. The order is random, so that equally idle nodes share the new chats.
fn loads(db: &Connection) -> Result<Vec<(i64, i64)>> {
    let sql = "
        SELECT id, (SELECT count(*) FROM (SELECT FROM inbox
                                          WHERE node = ranked.id AND outcome IS NULL
                                          LIMIT 2000) own)
        FROM (SELECT id, rank() OVER (ORDER BY expires_at < clock(), state != 'serving')
              FROM nodes) ranked
        WHERE rank = 1 ORDER BY random()";
    db.all(sql, (), |row| row.tuple())
}

/// Gives the unfinished messages that have no node to the nodes that exist. This is part of each
/// transaction in which a node comes or goes, so no later message of a chat can overtake them.
pub(super) fn reassign_orphans(db: &Connection) -> Result<()> {
    let sql = "SELECT id, platform, account, chat_id FROM inbox
               WHERE scope = $1 AND outcome IS NULL
                 AND NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.id = node)
               ORDER BY id";
    let read = |row: &Row| Ok((InboxId::new(row.get(0)?), chat_at(row, 1)?));
    let orphans = db.all(sql, [Scope::gateway().as_str()], read)?;
    let nodes = place(db, orphans.iter().map(|(_, chat)| chat.clone()))?;

    let sql = "UPDATE inbox
               SET node = $1, place = DEFAULT, is_idle = FALSE,
                   is_asking = is_asking
                     AND EXISTS (SELECT 1 FROM turns WHERE inbox_id = $2 AND is_parked)
               WHERE id = $2";
    for (id, chat) in orphans {
        db.run(sql, (nodes.get(&chat), id.get()))?;
        prompts::withdraw_unstored(db, id)?;
    }
    Ok(())
}
