//! The handlers of one dialect and style, which run together.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_hooks::Point;
use parking_lot::Mutex;

use super::Installed;
use crate::dialect::{Event, Subject};

/// An external agent can name tools without end.
const MAX_REMEMBERED: usize = 1000;

type Handlers = Arc<[Arc<Installed>]>;

pub(super) struct Group {
    /// Never empty.
    pub(super) handlers: Handlers,
    by_tool: Mutex<HashMap<(Point, Vec<String>), Handlers>>,
}

impl Group {
    /// Those of one group must stand together.
    pub(super) fn all_of(handlers: &[Arc<Installed>]) -> Vec<Self> {
        let style = |it: &Installed| (it.handler.dialect.name, it.handler.dialect.only_observes);
        let groups = handlers.chunk_by(|a, b| style(a) == style(b));
        groups
            .map(|handlers| Self {
                handlers: handlers.into(),
                by_tool: Mutex::default(),
            })
            .collect()
    }

    /// Leaves out the handlers that a tool's names alone rule out. The answer is kept, since a hundred patterns that
    /// have gone cold in the processor's cache cost more than the rest of a call.
    pub(super) fn candidates(&self, point: Point, names: &[String]) -> Handlers {
        let mut by_tool = self.by_tool.lock();
        if by_tool.len() >= MAX_REMEMBERED {
            by_tool.clear();
        }
        let may_match = |Installed { handler, .. }: &Installed| {
            let is_named = || names.iter().any(|name| handler.matcher.matches(name));
            let fits = |event: &&Event| {
                event.points.contains(&point) && (event.subject != Subject::Tool || is_named())
            };
            handler.events.iter().any(fits)
        };
        let sift = || {
            self.handlers
                .iter()
                .filter(|it| may_match(it))
                .cloned()
                .collect()
        };
        by_tool
            .entry((point, names.to_vec()))
            .or_insert_with(sift)
            .clone()
    }
}
