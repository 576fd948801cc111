//! A profile's imported files as they stand now. They are read again when they or the record of trust change.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};

use super::scripts::{self, Marks, Script};
use super::trust::Grant;
use super::{FileError, Handler, HookFile, Site, State, Trust, TrustFile};
use crate::dialect::Point;
use crate::plugin::Loaded;

/// A handler where it runs.
pub struct Installed {
    pub handler: Handler,
    pub site: Arc<Site>,
    /// It was trusted, and its file no longer has it. If it was fail-closed, it denies until the owner has seen that.
    pub is_gone: bool,
    pub(super) plugin: Arc<Loaded>,
    pub(super) scripts: Vec<Script>,
    pub(super) as_loaded: Grant,
    /// The scripts that it was trusted with, or why it is not.
    pub(super) granted: Result<Marks, Trust>,
}

#[derive(Default)]
pub(super) struct Contents {
    /// Those of one dialect stand together, since they run together.
    pub(super) handlers: Vec<Arc<Installed>>,
    /// Where any of them may run.
    pub(super) points: Vec<Point>,
    pub(super) with_denials: Vec<Arc<Site>>,
}

type Stamp = Option<(SystemTime, u64)>;

pub struct Shelf {
    pub(crate) profile: Arc<str>,
    pub(super) sites: Vec<Arc<Site>>,
    contents: RwLock<Arc<Contents>>,
    stamps: Mutex<Vec<Stamp>>,
}

impl Shelf {
    pub fn load(profile: &str, sites: Vec<Site>) -> Result<Self, FileError> {
        let sites = sites.into_iter().map(Arc::new).collect();
        let shelf =
            Self { profile: profile.into(), sites, contents: RwLock::default(), stamps: Mutex::default() };
        shelf.refresh().map(|()| shelf)
    }

    pub fn handlers(&self) -> Vec<Arc<Installed>> {
        self.contents().handlers.clone()
    }

    /// Names each handler that will not run.
    pub(crate) fn log_lacks(&self) {
        for installed in &self.contents().handlers {
            let reason = match (&installed.handler.state, installed.trust()) {
                (State::Off(_), _) | (State::Active, Trust::Given) => continue,
                (State::Unsupported(reason) | State::Ignored(reason), _) => reason.clone(),
                (_, lacking) => lacking.to_string(),
            };
            let so = if installed.is_fail_closed() { "denies what it guards" } else { "does not run" };
            tracing::warn!("the {} hook {} {so}: {reason}", installed.handler.event(), installed.name());
        }
    }

    pub(super) fn contents(&self) -> Arc<Contents> {
        self.contents.read().clone()
    }

    /// After an error the last contents stay, and it is not told again. This blocks.
    pub(super) fn refresh(&self) -> Result<(), FileError> {
        let Some(home) = self.sites.first().map(|site| &site.home) else { return Ok(()) };
        let (trust_path, mut stamps) = (TrustFile::path(home), self.stamps.lock());
        let stamp = |path: &Path| path.metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len())));
        let now = Vec::from_iter(
            self.sites.iter().map(|site| &site.path).chain([&trust_path]).map(|path| stamp(path)),
        );
        if std::mem::replace(&mut *stamps, now) == *stamps {
            return Ok(());
        }

        let (trust, mut contents) = (TrustFile::read(home)?, Contents::default());
        for site in &self.sites {
            let file = HookFile::read(&site.path, site.dialect)?;
            contents.with_denials.extend(file.has_denials.then(|| site.clone()));
            contents.handlers.extend(self.install(site, file, &trust).into_iter().map(Arc::new));
        }
        let first_of =
            |it: &Installed| self.sites.iter().position(|site| site.dialect.name == it.site.dialect.name);
        contents.handlers.sort_by_key(|it| (first_of(it), it.handler.dialect.only_observes));
        let events = contents.handlers.iter().filter(|it| it.takes_part()).flat_map(|it| &it.handler.events);
        for point in events.flat_map(|event| event.points) {
            contents.points.extend((!contents.points.contains(point)).then_some(point));
        }
        *self.contents.write() = Arc::new(contents);
        Ok(())
    }

    fn install(&self, site: &Arc<Site>, file: HookFile, trust: &TrustFile) -> Vec<Installed> {
        let is_here = |it: &&Grant| {
            (&it.file, it.dialect.as_str(), &it.project) == (&site.path, site.dialect.name, &site.project)
        };
        let grants = Vec::from_iter(trust.trusted.iter().filter(is_here));
        let is_written = |grant: &Grant| {
            file.handlers.iter().any(|it| it.definition == grant.definition && it.state == State::Active)
        };
        let stale = Vec::from_iter(grants.iter().copied().filter(|grant| !is_written(grant)));
        let changed = || Trust::Withdrawn(site.path.display().to_string());

        let install = |handler: Handler, is_gone: bool| {
            let (definition, scripts) = (handler.definition.clone(), scripts::of(site, &handler));
            let granted = match grants.iter().find(|grant| grant.definition == definition && !is_gone) {
                Some(grant) => Ok(grant.scripts.clone()),
                None if stale.iter().any(|grant| grant.definition.event == definition.event) => {
                    Err(changed())
                }
                None => Err(Trust::Never),
            };
            let fail_closed = handler.is_guard() && (handler.says_fail_closed() || site.fail_closed);
            let short: std::path::PathBuf = site
                .path
                .iter()
                .skip(site.path.iter().count().saturating_sub(site.plugin_root().map_or(2, |_| 3)))
                .collect();
            let name = format!(
                "{}:{}",
                short.display(),
                if is_gone { "gone".to_owned() } else { handler.line.to_string() }
            );
            let (file, dialect, project) =
                (site.path.clone(), site.dialect.name.to_owned(), site.project.clone());
            Installed {
                plugin: Arc::new(Loaded::imported(&name, &self.profile, handler.timeout, fail_closed)),
                as_loaded: Grant { file, dialect, project, definition, scripts: scripts::marks(&scripts) },
                site: site.clone(),
                handler,
                is_gone,
                scripts,
                granted,
            }
        };
        let gone = stale.iter().map(|grant| {
            let dialect =
                site.dialect.list_style.filter(|_| grant.definition.event.is_empty()).unwrap_or(site.dialect);
            install(Handler::new(dialect, grant.definition.clone(), 0), true)
        });
        file.handlers.into_iter().map(|handler| install(handler, false)).chain(gone).collect()
    }
}

impl Installed {
    /// What `why` calls it.
    pub fn name(&self) -> &str {
        &self.plugin.name
    }

    pub fn id(&self) -> String {
        self.as_loaded.id()
    }

    pub fn is_fail_closed(&self) -> bool {
        self.plugin.fail_closed
    }

    /// As it was when its file was read.
    pub fn trust(&self) -> Trust {
        self.trust_with(&self.as_loaded.scripts)
    }

    /// Each script's path, and whether it is there.
    pub fn scripts(&self) -> impl Iterator<Item = (&str, bool)> {
        self.as_loaded.scripts.iter().map(|(path, mark)| (path.as_str(), mark.is_some()))
    }

    /// All else that its file says about it, and that trust covers.
    pub fn settings(&self) -> serde_json::Map<String, serde_json::Value> {
        let definition = &self.handler.definition;
        let mut rest = definition.handler.as_object().cloned().unwrap_or_default();
        rest.retain(|key, _| {
            !["type", "command", "args", "url", "prompt", "matcher", "events", "statusMessage"]
                .contains(&key.as_str())
        });
        rest.extend(
            (!definition.env.is_null()).then(|| ("the file's env".to_owned(), definition.env.clone())),
        );
        rest
    }

    pub(super) fn trust_with(&self, now: &Marks) -> Trust {
        match &self.granted {
            Err(trust) => trust.clone(),
            Ok(then) => match now.keys().chain(then.keys()).find(|path| now.get(*path) != then.get(*path)) {
                Some(path) => Trust::Withdrawn(path.clone()),
                None => Trust::Given,
            },
        }
    }

    /// One that cannot run takes part only in order to deny.
    pub(super) fn takes_part(&self) -> bool {
        match self.handler.state {
            State::Off(_) => false,
            State::Active if !self.is_gone => true,
            _ => self.is_fail_closed(),
        }
    }
}
