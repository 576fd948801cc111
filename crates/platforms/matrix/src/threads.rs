//! Reads what was written in a thread before the bot was called into it.

use lanegate_core::{FetchError, Inbound, SessionSource, Thread, Threads, async_trait};
use ruma::api::client::relations::get_relating_events_with_rel_type::v1 as relations;
use ruma::events::relation::RelationType;
use ruma::{EventId, RoomId, uint};

use crate::event::Event;
use crate::{Matrix, message};

#[async_trait]
impl Threads for Matrix {
    async fn earlier(&self, source: &SessionSource, limit: usize) -> Result<Thread, FetchError> {
        let mut thread = Thread::default();
        let root = source
            .thread_id()
            .filter(|root| Some(*root) != source.message_id());
        let (Ok(room_id), Some(Ok(root))) =
            (RoomId::parse(source.chat_id()), root.map(EventId::parse))
        else {
            return Ok(thread);
        };
        let room = self.rooms.get(&room_id).await?;
        let read = |event: &Event| -> Option<Inbound> {
            let source = self.source(&room_id, &room, event);
            let read = message::read(
                source,
                event.event_id.as_str(),
                event.current_content(),
                self.bot(&room),
            );
            Some(read?.with_sent_at(event.sent_at()))
        };
        if let Some(opening) = self.fetch_event(&room_id, root.as_str()).await? {
            thread.is_opened_by_bot = opening.sender == self.user_id;
            thread.opening = read(&opening);
        }

        let mut request = relations::Request::new(room_id.clone(), root, RelationType::Thread);
        request.limit = Some(uint!(100));
        let page = self.api.call(request).await?;
        let newest_first: Vec<_> = Event::read_all(&page.chunk).collect();
        let earlier: Vec<_> = newest_first
            .iter()
            .skip_while(|event| Some(event.event_id.as_str()) != source.message_id())
            .skip(1)
            .filter(|event| event.sender != self.user_id)
            .collect();
        thread.is_cut = page.next_batch.is_some() || earlier.len() > limit;
        for event in earlier.into_iter().take(limit).rev() {
            match self.encryption.decrypt(&room_id, event).await? {
                Ok(event) => thread.replies.extend(read(&event)),
                // The bot has no key for what was written before it was invited.
                Err(_) => thread.is_cut = true,
            }
        }
        Ok(thread)
    }
}
