//! Finds the plugins and gateway hooks in the home folder, or in a profile's folder.

mod manifest;

use std::path::{Path, PathBuf};

use lanegate_core::DEFAULT_PROFILE;
use lanegate_plugins::Format;
use serde_json::{Value, json};

/// The file in a profile's folder where Hermes's plugins look for their settings.
pub const HERMES_CONFIG: &str = "config.yaml";

/// A folder with a manifest.
#[derive(Clone, Debug)]
pub struct Found {
    pub name: String,
    pub folder: PathBuf,
    pub format: Format,
    /// The program and its arguments, if it is not Python.
    pub command: Vec<String>,
    pub requires_env: Vec<String>,
    /// Whether it is installed as a Python package. The folder is then that of its metadata.
    pub is_package: bool,
    /// Why its manifest cannot be used. The name is then the folder's.
    pub defect: Option<String>,
}

impl Found {
    pub fn package(name: String, folder: PathBuf) -> Self {
        Self {
            name,
            folder,
            format: Format::Plugin {
                declared: Vec::new(),
            },
            command: Vec::new(),
            requires_env: Vec::new(),
            is_package: true,
            defect: None,
        }
    }
}

/// Reads [`HERMES_CONFIG`] in `root` for the Python host. That prefers to parse the `text` with
/// PyYAML, as Hermes does, and otherwise takes our `value` or `error`.
pub fn hermes_config(root: &Path) -> Value {
    let path = root.join(HERMES_CONFIG);
    let text = crate::text_file::read(&path).ok().flatten();
    match manifest::read_yaml(&path) {
        Ok(value) => json!({ "text": text, "value": value }),
        Err(error) => json!({ "text": text, "error": error }),
    }
}

/// What [`scan`] has found.
#[derive(Default)]
pub struct Scan {
    pub plugins: Vec<Found>,
    pub hooks: Vec<Found>,
    /// A warning for each folder that cannot be read, or that has code but no manifest.
    pub strays: Vec<String>,
}

/// The folder that contains a profile's `plugins` and `hooks` folders.
pub fn profile_folder(home: &Path, profile: &str) -> PathBuf {
    if profile == DEFAULT_PROFILE {
        home.to_owned()
    } else {
        home.join("profiles").join(profile)
    }
}

/// The names of the profiles that have a folder for plugins or for hooks.
pub fn profile_names(home: &Path) -> Vec<String> {
    entries(&home.join("profiles"))
        .unwrap_or_default()
        .into_iter()
        .filter(|folder| folder.join("plugins").is_dir() || folder.join("hooks").is_dir())
        .map(|folder| file_name(&folder))
        .collect()
}

/// Reads the manifests under `plugins` and `hooks` in `root`.
pub fn scan(root: &Path) -> Scan {
    let mut scan = Scan::default();
    // Plugins may be sorted into one level of folders, as in Hermes.
    scan.plugins = scan.collect(&root.join("plugins"), &manifest::PLUGIN, 2);
    scan.hooks = scan.collect(&root.join("hooks"), &manifest::HOOK, 1);
    scan
}

impl Scan {
    fn collect(&mut self, parent: &Path, kind: &manifest::Kind, depth: usize) -> Vec<Found> {
        let mut found = Vec::new();
        for folder in self.list(parent).into_iter().filter(|path| path.is_dir()) {
            let files = self.list(&folder);
            let manifest = files.iter().find(|file| kind.is_manifest(&file_name(file)));
            match manifest {
                Some(manifest) => found.push(manifest::read(kind, &folder, manifest)),
                None if folder.join(kind.code).is_file() => {
                    self.strays.push(format!(
                        "{} is not loaded, because it has no {}",
                        folder.display(),
                        kind.manifest
                    ));
                }
                None if depth > 1 => found.extend(self.collect(&folder, kind, depth - 1)),
                None => {}
            }
        }
        found
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        entries(folder).unwrap_or_else(|error| {
            if error.kind() != std::io::ErrorKind::NotFound {
                self.strays
                    .push(format!("{} cannot be read: {error}", folder.display()));
            }
            Vec::new()
        })
    }
}

/// Lists a folder in order of name, without the folders that git, Python and macOS add.
pub fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = folder
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        !matches!(
            file_name(path).as_str(),
            ".git" | "__pycache__" | "__MACOSX"
        )
    });
    paths.sort();
    Ok(paths)
}

/// The last part of a path, as text.
pub fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
