//! A profile's imported files as they stand now. They are read again when they or the record of trust change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lanegate_hooks::{LastReported, Point};
use parking_lot::{Mutex, RwLock};

use super::group::Group;
use super::installed::Entry;
use super::{FileError, HookFile, Installed, Site, TrustFile};

#[derive(Default)]
pub(super) struct Contents {
    /// Those of one dialect stand together, since they run together.
    pub(super) handlers: Vec<Arc<Installed>>,
    pub(super) groups: Vec<Group>,
    /// Where any of them may run.
    pub(super) points: Vec<Point>,
    pub(super) with_denials: Vec<Arc<Site>>,
}

#[derive(Default)]
struct Seen {
    /// Each file's time and size, and then the record's.
    stamps: Vec<Option<(SystemTime, u64)>>,
    /// Each file's last text that could be read.
    texts: Vec<String>,
}

pub struct HookFiles {
    pub(crate) profile: Arc<str>,
    pub(super) entries: Vec<Entry>,
    contents: RwLock<Arc<Contents>>,
    seen: Mutex<Seen>,
}

impl HookFiles {
    pub fn load(profile: &str, sites: Vec<Site>) -> Result<Self, FileError> {
        let (profile, paths) = (
            Arc::<str>::from(profile),
            Vec::from_iter(sites.iter().map(|site| site.path.clone())),
        );
        let entry = |site: Site| Entry {
            label: label(&site.path, &paths),
            site: Arc::new(site),
            profile: profile.clone(),
            reported: LastReported::default(),
        };
        let files = Self {
            entries: sites.into_iter().map(entry).collect(),
            profile,
            contents: RwLock::default(),
            seen: Mutex::default(),
        };
        files
            .read_changes()
            .into_iter()
            .flatten()
            .next()
            .map_or(Ok(files), Err)
    }

    pub fn handlers(&self) -> Vec<Arc<Installed>> {
        self.contents().handlers.clone()
    }

    pub(super) fn contents(&self) -> Arc<Contents> {
        self.contents.read().clone()
    }

    /// `None` if nothing has changed. A file that cannot be read counts as it last was. This blocks.
    pub(super) fn read_changes(&self) -> Option<Vec<FileError>> {
        let (home, mut seen) = (&self.entries.first()?.site.home, self.seen.lock());
        let stamp = |path: &Path| {
            path.metadata()
                .ok()
                .and_then(|it| Some((it.modified().ok()?, it.len())))
        };
        let now = Vec::from_iter(
            self.entries
                .iter()
                .map(|it| stamp(&it.site.path))
                .chain([stamp(&TrustFile::path(home))]),
        );
        if std::mem::replace(&mut seen.stamps, now) == seen.stamps {
            return None;
        }
        let trust = match TrustFile::read(home) {
            Ok(trust) => trust,
            Err(error) => return Some(vec![error]),
        };

        let (mut contents, mut errors) = (Contents::default(), Vec::new());
        seen.texts.resize(self.entries.len(), String::new());
        for (entry @ Entry { site, .. }, last) in self.entries.iter().zip(&mut seen.texts) {
            let parse = |text: &str| HookFile::parse(&site.path, text, site.dialect);
            let fresh = HookFile::text(&site.path)
                .and_then(|text| parse(&text).inspect(|_| *last = text.clone()));
            let Some(file) = fresh
                .map_err(|error| errors.push(error))
                .ok()
                .or_else(|| parse(last).ok())
            else {
                continue;
            };
            contents
                .with_denials
                .extend(file.has_denials.then(|| site.clone()));
            contents
                .handlers
                .extend(entry.install(file, &trust).into_iter().map(Arc::new));
        }
        let first_of = |it: &Installed| {
            self.entries
                .iter()
                .position(|entry| entry.site.dialect.name == it.site.dialect.name)
        };
        contents
            .handlers
            .sort_by_key(|it| (first_of(it), it.handler.dialect.only_observes));
        let events = contents
            .handlers
            .iter()
            .filter(|it| it.takes_part())
            .flat_map(|it| &it.handler.events);
        for point in events.flat_map(|event| event.points) {
            contents
                .points
                .extend((!contents.points.contains(point)).then_some(point));
        }
        contents.groups = Group::all_of(&contents.handlers);
        *self.contents.write() = Arc::new(contents);
        Some(errors)
    }
}

/// The shortest end of a path that is no other's, and that begins with a name rather than `hooks` or a version.
fn label(path: &Path, all: &[PathBuf]) -> String {
    let parts = Vec::from_iter(path.iter());
    let is_telling = |end: &PathBuf| {
        let is_vague = end.starts_with("hooks")
            || end
                .to_string_lossy()
                .starts_with(|c: char| c.is_ascii_digit());
        !is_vague && all.iter().filter(|other| other.ends_with(end)).count() == 1
    };
    let mut ends = (0..parts.len().saturating_sub(1))
        .rev()
        .map(|from| PathBuf::from_iter(&parts[from..]));
    ends.find(is_telling)
        .unwrap_or_else(|| path.to_owned())
        .display()
        .to_string()
}
