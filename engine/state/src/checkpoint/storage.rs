//! A folder of whole files, each of which appears complete and durable or not at all.

use std::path::{Component, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use fuseline_expr::{Fault, Result};
use object_store::local::LocalFileSystem;
use object_store::path::{Path, PathPart};
use object_store::{Error, ObjectStore, ObjectStoreExt, PutPayload};
use pollster::block_on;

use super::refuse;

#[derive(Clone, Debug)]
pub struct Storage {
    store: Arc<dyn ObjectStore>,
    root: Path,
    location: String,
}

/// The names in a folder.
pub(super) struct Listing {
    /// With their sizes.
    pub files: Vec<(String, u64)>,
    pub folders: Vec<String>,
}

impl Storage {
    /// Takes a path or a `file:` URL. The folder is made by the first write.
    pub fn open(location: &str) -> Result<Self> {
        let unusable = |problem: &dyn std::fmt::Display| {
            Fault::input(format!("`{location}` cannot hold checkpoints: {problem}"))
                .advise("give a path or a file: URL that every worker can reach")
        };
        let path = match location.strip_prefix("file:") {
            Some(url) => {
                percent_encoding::percent_decode_str(url.strip_prefix("//").unwrap_or(url)).decode_utf8_lossy()
            }
            None if location.contains("://") => return Err(unusable(&"only local and mounted folders are supported")),
            None => location.into(),
        };
        let path = resolve(&path).map_err(|error| unusable(&error))?;
        let root = Path::from_absolute_path(&path).map_err(|error| unusable(&error))?;
        Ok(Self {
            store: Arc::new(LocalFileSystem::new().with_fsync(true)),
            root,
            location: path.display().to_string(),
        })
    }

    /// The folder's absolute path, which [`Self::open`] takes in any process.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// A folder inside this one.
    pub fn child(&self, name: &str) -> Self {
        Self { store: self.store.clone(), root: self.object(name), location: self.path_of(name) }
    }

    pub fn parent(&self) -> Result<Self> {
        Self::open(&self.path_of(".."))
    }

    pub(super) fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.location.trim_end_matches('/'))
    }

    pub(super) fn put(&self, name: &str, bytes: impl Into<PutPayload>) -> Result<()> {
        let put = block_on(self.store.put(&self.object(name), bytes.into()));
        put.map(drop).map_err(|error| self.failed("write", name, &error))
    }

    pub(super) fn get(&self, name: &str) -> Result<Bytes> {
        match block_on(async { self.store.get(&self.object(name)).await?.bytes().await }) {
            Err(Error::NotFound { .. }) => Err(refuse(&self.path_of(name), "is missing")),
            other => other.map_err(|error| self.failed("read", name, &error)),
        }
    }

    /// A file that is already gone is no error.
    pub(super) fn delete(&self, name: &str) -> Result<()> {
        match block_on(self.store.delete(&self.object(name))) {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("remove", name, &error)),
        }
    }

    /// A folder that does not exist is empty.
    pub(super) fn list(&self) -> Result<Listing> {
        let found = block_on(self.store.list_with_delimiter(Some(&self.root)));
        let found = found.map_err(|error| self.failed("list", "", &error))?;
        let name = |path: &Path| path.filename().unwrap_or_default().to_string();
        Ok(Listing {
            files: found.objects.iter().map(|file| (name(&file.location), file.size)).collect(),
            folders: found.common_prefixes.iter().map(name).collect(),
        })
    }

    /// Removes what a killed writer left of the files that are `dead`. The store hides such
    /// leftovers, which it calls `name#1`, and cannot remove them.
    pub(super) fn sweep(&self, dead: impl Fn(&str) -> bool) {
        for entry in std::fs::read_dir(&self.location).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().split_once('#').is_some_and(|(name, _)| dead(name)) {
                // Whatever stays is tried again by the next collection.
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Removes the folder if nothing is in it. The store knows only files.
    pub(super) fn remove_if_empty(&self) {
        let _ = std::fs::remove_dir(&self.location);
    }

    /// A name is taken as it is written, where the store would by default escape `%` and `#` in it.
    fn object(&self, name: &str) -> Path {
        let part = |part| PathPart::parse(part).unwrap_or_else(|_| PathPart::from(part));
        self.root.parts().chain(name.split('/').map(part)).collect()
    }

    fn failed(&self, verb: &str, name: &str, error: &Error) -> Fault {
        let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = chain.last().map_or_else(String::new, ToString::to_string);
        Fault::environment(format!("cannot {verb} `{}`: {cause}", self.path_of(name)))
    }
}

/// An absolute path without `..`, which the store does not take. It need not exist.
fn resolve(path: &str) -> std::io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    Ok(resolved)
}
