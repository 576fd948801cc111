//! Which node runs a chat's lanes. Everything here is done under the intake lock.
//!
//! A chat is placed whole, because its lanes reach into each other: an admin answers another member's prompt, and
//! stops an alert's turn.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use lanegate_core::{InboxId, SessionKey};

use crate::db::{Connection, Row, account_at};
use crate::inbox::chat_moves;
use crate::{Chat, Result, Scope, Store};

impl Store {
    /// Those of `chats` that are this node's. One that is nobody's is placed first.
    pub async fn own_chats(&self, chats: Vec<Chat>) -> Result<Vec<Chat>> {
        let Some(own) = self.node().filter(|_| !chats.is_empty()) else {
            return Ok(chats);
        };
        let placed = self.db.take_in(move |db| place(db, chats)).await?;
        Ok(placed
            .into_iter()
            .filter(|(_, node)| *node == own)
            .map(|(chat, _)| chat)
            .collect())
    }

    /// Whether a message that was the node's has gone to another.
    pub async fn was_taken_from(&self, node: i64, id: InboxId) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox WHERE id = $1 AND node IS DISTINCT FROM $2";
        self.db
            .read(move |db| db.exists(sql, (id.get(), node)))
            .await
    }

    /// On all nodes, the lanes that have held a message for longest: each with its first, and how many are behind that.
    pub async fn busy_lanes(&self, limit: u32) -> Result<Vec<(SessionKey, InboxId, u32)>> {
        let sql = "SELECT lane, min(id), count(*) - 1 FROM inbox WHERE outcome IS NULL GROUP BY lane ORDER BY 2 LIMIT $1";
        let read = |row: &Row| {
            Ok((
                SessionKey::new(row.get::<String>(0)?),
                InboxId::new(row.get(1)?),
                row.get(2)?,
            ))
        };
        self.db.read(move |db| db.all(sql, [limit], read)).await
    }
}

/// A chat stays with its node while that lives. Any other goes to the node with the fewest unfinished messages. Consoles
/// serve themselves, and with no node there is no place, so those are left out.
pub(crate) fn place(
    db: &Connection,
    chats: impl IntoIterator<Item = Chat>,
) -> Result<HashMap<Chat, i64>> {
    let chats = Vec::from_iter(
        chats
            .into_iter()
            .filter(|chat| chat.scope() == Scope::gateway()),
    );
    if chats.is_empty() {
        return Ok(HashMap::new());
    }
    // A chat that has moved keeps the lanes of its first id.
    let moves = chat_moves(db)?;
    let name = |chat: &Chat| {
        let moved = moves
            .iter()
            .find(|moved| moved.account == chat.account && moved.new_id == chat.id);
        format!(
            "{} {}",
            chat.account,
            moved.map_or(&chat.id, |moved| &moved.old_id)
        )
    };
    let names = Vec::from_iter(BTreeSet::from_iter(chats.iter().map(name)));
    let sql = "SELECT chat, node, state = 'serving' FROM placements JOIN nodes ON id = node WHERE chat = ANY ($1)";
    let mut placed: Vec<(String, i64, bool)> = db.all(sql, [&names], |row| row.tuple())?;
    if placed.iter().any(|(.., is_serving)| !is_serving) {
        let sql =
            "SELECT DISTINCT platform, account, chat_id FROM inbox JOIN nodes ON nodes.id = node
                   WHERE outcome IS NULL AND state != 'serving'";
        let unfinished = BTreeSet::from_iter(db.all(sql, (), |row| Ok(name(&chat_at(row)?)))?);
        placed.retain(|(chat, _, is_serving)| *is_serving || unfinished.contains(chat));
    }

    let mut nodes =
        HashMap::<_, _>::from_iter(placed.into_iter().map(|(chat, node, _)| (chat, node)));
    let mut loads = if nodes.len() < names.len() {
        loads(db)?
    } else {
        Vec::new()
    };
    for name in names {
        let Some((node, load)) = loads.iter_mut().min_by_key(|(_, load)| *load) else {
            break;
        };
        if let Entry::Vacant(place) = nodes.entry(name) {
            db.run(
                "INSERT INTO placements VALUES ($1, $2) ON CONFLICT (chat) DO UPDATE SET node = $2",
                (place.key(), *node),
            )?;
            place.insert(*node);
            *load += 1;
        }
    }
    Ok(chats
        .into_iter()
        .filter_map(|chat| nodes.get(&name(&chat)).map(|node| (chat, *node)))
        .collect())
}

/// Of the fittest nodes, in any order, so that quiet ones share new chats too.
fn loads(db: &Connection) -> Result<Vec<(i64, i64)>> {
    let sql = "SELECT id, (SELECT count(*) FROM (SELECT FROM inbox WHERE node = ranked.id AND outcome IS NULL LIMIT 2000) own)
               FROM (SELECT id, rank() OVER (ORDER BY expires_at < clock(), state != 'serving') FROM nodes) ranked
               WHERE rank = 1 ORDER BY random()";
    db.all(sql, (), |row| row.tuple())
}

/// Gives the unfinished messages that have no node to those that there are. It is part of each transaction in which a
/// node comes or goes, so no later message of a chat can get to a node before them.
pub(super) fn deal_orphans(db: &Connection) -> Result<()> {
    let sql = "SELECT platform, account, chat_id, id FROM inbox
               WHERE scope = $1 AND outcome IS NULL AND NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.id = node) ORDER BY id";
    let orphans = db.all(sql, [Scope::gateway().as_str()], |row| {
        Ok((chat_at(row)?, row.get::<i64>(3)?))
    })?;
    let nodes = place(db, orphans.iter().map(|(chat, _)| chat.clone()))?;
    for (chat, id) in &orphans {
        db.run(
            "UPDATE inbox SET node = $1, place = DEFAULT, is_asking = FALSE WHERE id = $2",
            (nodes.get(chat), id),
        )?;
    }
    super::prompts::withdraw_all(db, Vec::from_iter(orphans.into_iter().map(|(_, id)| id)))
}

fn chat_at(row: &Row) -> Result<Chat> {
    Ok(Chat {
        account: account_at(row, 0)?,
        id: row.get(2)?,
    })
}
