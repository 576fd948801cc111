//! Groups the handlers that run together: those of the same dialect and file style.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_hooks::Point;
use parking_lot::Mutex;

use super::{Handler, Installed};
use crate::dialect::Subject;

/// The cache needs a limit, because an external agent can use any number of tool names.
const MAX_CACHED: usize = 1000;

type Handlers = Arc<[Arc<Installed>]>;

pub(super) struct Group {
    /// Never empty.
    pub(super) handlers: Handlers,
    /// The results of [`Group::candidates`].
    cache: Mutex<HashMap<(Point, Vec<String>), Handlers>>,
}

impl Group {
    /// Splits `handlers` into groups. The handlers of each group must be next to each other.
    pub(super) fn all_of(handlers: &[Arc<Installed>]) -> Vec<Self> {
        let style = |installed: &Installed| {
            let dialect = installed.handler.dialect;
            (dialect.name, dialect.only_observes)
        };
        handlers
            .chunk_by(|a, b| style(a) == style(b))
            .map(|handlers| Self {
                handlers: handlers.into(),
                cache: Mutex::default(),
            })
            .collect()
    }

    /// The handlers that could match a tool with these names.
    ///
    /// The result is cached, because trying a hundred patterns that have left the processor's cache
    /// costs more than the rest of a call.
    pub(super) fn candidates(&self, point: Point, names: &[String]) -> Handlers {
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let candidates = cache.entry((point, names.to_vec())).or_insert_with(|| {
            self.handlers
                .iter()
                .filter(|installed| could_match(&installed.handler, point, names))
                .cloned()
                .collect()
        });
        candidates.clone()
    }
}

fn could_match(handler: &Handler, point: Point, names: &[String]) -> bool {
    let matches_name = || names.iter().any(|name| handler.matcher.matches(name));
    handler.events.iter().any(|event| {
        event.points.contains(&point) && (event.subject != Subject::Tool || matches_name())
    })
}
