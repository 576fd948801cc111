//! The current state of a profile's hook files.
//!
//! They are read again whenever one of them or the trust file changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lanegate_hooks::{LastReported, Point};
use parking_lot::{Mutex, RwLock};

use super::group::Group;
use super::installed::Import;
use super::{FileError, HookFile, Installed, Site, TrustFile};

/// A file's modification time and size, or `None` if it is missing.
type Stamp = Option<(SystemTime, u64)>;

/// The result of reading all the files once.
#[derive(Default)]
pub(super) struct Contents {
    /// Handlers of the same dialect are next to each other, because they run together.
    pub(super) handlers: Vec<Arc<Installed>>,
    pub(super) groups: Vec<Group>,
    /// The points at which any handler can run.
    pub(super) points: Vec<Point>,
    /// The files that have `permissions.deny` rules.
    pub(super) with_deny_rules: Vec<PathBuf>,
}

/// What the files looked like when they were last read.
#[derive(Default)]
struct LastRead {
    /// One for each hook file, and then one for the trust file.
    stamps: Vec<Stamp>,
    /// The last valid text of each hook file.
    texts: Vec<String>,
}

/// The hook files of one profile.
pub struct HookFiles {
    pub(crate) profile: Arc<str>,
    pub(super) imports: Vec<Import>,
    contents: RwLock<Arc<Contents>>,
    last_read: Mutex<LastRead>,
}

impl HookFiles {
    /// Reads each site's file, and the trust file. Fails if any of them is not valid.
    pub fn load(profile: &str, sites: Vec<Site>) -> Result<Self, FileError> {
        let profile = Arc::<str>::from(profile);
        let paths: Vec<_> = sites.iter().map(|site| site.path.clone()).collect();
        let mut imports = Vec::new();
        for site in sites {
            imports.push(Import {
                label: label(&site.path, &paths),
                site: Arc::new(site),
                profile: profile.clone(),
                reported: LastReported::default(),
            });
        }
        let files = Self {
            profile,
            imports,
            contents: RwLock::default(),
            last_read: Mutex::default(),
        };
        let errors = files.read_changes().unwrap_or_default();
        match errors.into_iter().next() {
            Some(error) => Err(error),
            None => Ok(files),
        }
    }

    /// Every handler, including those that cannot run or are not trusted.
    pub fn handlers(&self) -> Vec<Arc<Installed>> {
        self.contents().handlers.clone()
    }

    pub(super) fn contents(&self) -> Arc<Contents> {
        self.contents.read().clone()
    }

    /// Reads the files again and returns their errors, or returns `None` if nothing has changed.
    /// A file with an error keeps its last valid content. This blocks on the disk.
    pub(super) fn read_changes(&self) -> Option<Vec<FileError>> {
        let home = &self.imports.first()?.site.home;
        let mut last_read = self.last_read.lock();

        let mut stamps: Vec<_> = self
            .imports
            .iter()
            .map(|import| stamp(&import.site.path))
            .collect();
        stamps.push(stamp(&TrustFile::path(home)));
        if stamps == last_read.stamps {
            return None;
        }
        last_read.stamps = stamps;
        let trust = match TrustFile::read(home) {
            Ok(trust) => trust,
            Err(error) => return Some(vec![error]),
        };

        let mut contents = Contents::default();
        let mut errors = Vec::new();
        last_read.texts.resize(self.imports.len(), String::new());
        for (import, last_text) in self.imports.iter().zip(&mut last_read.texts) {
            let site = &import.site;
            let file = read_and_remember(site, last_text).or_else(|error| {
                errors.push(error);
                HookFile::parse(&site.path, last_text, site.dialect)
            });
            let Ok(file) = file else { continue };
            if file.has_deny_rules {
                contents.with_deny_rules.push(site.path.clone());
            }
            let handlers = import.install(file, &trust);
            contents.handlers.extend(handlers.into_iter().map(Arc::new));
        }
        contents
            .handlers
            .sort_by_key(|installed| self.run_order(installed));
        contents.points = points_of(&contents.handlers);
        contents.groups = Group::all_of(&contents.handlers);
        *self.contents.write() = Arc::new(contents);
        Some(errors)
    }

    /// Dialects run in the order of their first files. Within one, a list of observers comes last.
    fn run_order(&self, installed: &Installed) -> (Option<usize>, bool) {
        let first_file = self
            .imports
            .iter()
            .position(|import| import.site.dialect.name == installed.site.dialect.name);
        (first_file, installed.handler.dialect.only_observes)
    }
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// Reads a site's file, and stores its text in `last_text` if it is valid.
fn read_and_remember(site: &Site, last_text: &mut String) -> Result<HookFile, FileError> {
    let text = HookFile::read_text(&site.path)?;
    let file = HookFile::parse(&site.path, &text, site.dialect)?;
    *last_text = text;
    Ok(file)
}

fn points_of(handlers: &[Arc<Installed>]) -> Vec<Point> {
    let mut points = Vec::new();
    for installed in handlers.iter().filter(|installed| installed.takes_part()) {
        for point in installed
            .handler
            .events
            .iter()
            .flat_map(|event| event.points)
        {
            if !points.contains(point) {
                points.push(*point);
            }
        }
    }
    points
}

/// A short name for a file: the shortest end of its path that includes a folder and is unique among
/// `all`. It does not begin with `hooks` or a version number, since those tell the reader nothing.
fn label(path: &Path, all: &[PathBuf]) -> String {
    let parts: Vec<_> = path.iter().collect();
    for length in 2..=parts.len() {
        let end: PathBuf = parts[parts.len() - length..].iter().collect();
        let is_vague = end.starts_with("hooks")
            || end
                .to_string_lossy()
                .starts_with(|c: char| c.is_ascii_digit());
        let is_unique = all.iter().filter(|other| other.ends_with(&end)).count() == 1;
        if is_unique && !is_vague {
            return end.display().to_string();
        }
    }
    path.display().to_string()
}
