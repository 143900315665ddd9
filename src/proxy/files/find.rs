//! Finding the file that a request means, without leaving the root. It blocks, so it runs off the worker's thread.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use percent_encoding::percent_decode;

use crate::route::{Candidate, Lookup, Wanted};

/// In seconds since 1970.
const YEAR_10000: u64 = 253_402_300_800;

pub struct Search {
    root: PathBuf,
    candidates: Vec<Candidate>,
    index: Vec<String>,
    fallback: Option<String>,
    has_final_slash: bool,
}

pub enum Found {
    File(File),
    Index {
        name: String,
        file: File,
    },
    /// Relative links in its index would lead astray, so the client must ask again.
    FolderWithoutSlash,
    FolderWithoutIndex,
    Nothing,
}

pub struct File {
    /// As it was asked for. Its extension gives the type.
    pub named: PathBuf,
    /// With every symlink followed.
    pub real: PathBuf,
}

impl Search {
    pub fn new(lookup: &Lookup<'_>) -> Self {
        let spec = &lookup.folder.spec;
        Self {
            root: spec.root.clone(),
            candidates: lookup.candidates.clone(),
            index: spec.index.clone(),
            fallback: spec.fallback.as_ref().map(ToString::to_string),
            has_final_slash: lookup.path.ends_with('/'),
        }
    }

    pub fn run(self) -> io::Result<Found> {
        // The root may itself be a symlink, which a release switches.
        let Some(root) = if_present(self.root.canonicalize())? else { return Ok(Found::Nothing) };
        let found = self.first_candidate(&root)?;
        let fallback = self.fallback.as_ref().and_then(|path| visible(path.as_bytes()));
        match fallback {
            Some(named) if matches!(found, Found::Nothing | Found::FolderWithoutIndex) => {
                Ok(file(&root, named)?.map_or(found, Found::File))
            }
            _ => Ok(found),
        }
    }

    fn first_candidate(&self, root: &Path) -> io::Result<Found> {
        for Candidate { path, wanted } in &self.candidates {
            let Some(named) = visible(path) else { continue };
            let Some((real, metadata)) = inside(root, &named)? else { continue };
            if metadata.is_file() && *wanted != Wanted::Folder && !path.ends_with(b"/") {
                return Ok(Found::File(File { named, real }));
            }
            if metadata.is_dir() && *wanted != Wanted::File {
                return if self.has_final_slash { self.index_of(root, &named) } else { Ok(Found::FolderWithoutSlash) };
            }
        }
        Ok(Found::Nothing)
    }

    fn index_of(&self, root: &Path, folder: &Path) -> io::Result<Found> {
        for name in &self.index {
            if let Some(file) = file(root, folder.join(name))? {
                return Ok(Found::Index { name: name.clone(), file });
            }
        }
        Ok(Found::FolderWithoutIndex)
    }
}

/// The relative path that a URL's path names. `None` if a part starts with a dot, which rules out `..` too.
fn visible(path: &[u8]) -> Option<PathBuf> {
    let decoded = percent_decode(path).decode_utf8().ok()?;
    let parts = decoded.split('/').filter(|part| !part.is_empty());
    let is_hidden = |part: &str| (part.starts_with('.') && part != ".well-known") || part.contains(['\0', '\\']);
    (!parts.clone().any(is_hidden)).then(|| parts.collect())
}

/// Devices and pipes are no files here: opening one could block for ever.
fn file(root: &Path, named: PathBuf) -> io::Result<Option<File>> {
    Ok(inside(root, &named)?.filter(|(_, metadata)| metadata.is_file()).map(|(real, _)| File { named, real }))
}

/// What a path leads to, if that is under the root. A mounted ConfigMap's symlinks stay there, in a hidden folder.
fn inside(root: &Path, named: &Path) -> io::Result<Option<(PathBuf, Metadata)>> {
    let Some(real) = if_present(root.join(named).canonicalize())?.filter(|real| real.starts_with(root)) else {
        return Ok(None);
    };
    let Some(metadata) = if_present(real.metadata())? else { return Ok(None) };
    // tower-http panics at a time that `Last-Modified` cannot express.
    let is_expressible = |time: SystemTime| time.duration_since(UNIX_EPOCH).is_ok_and(|it| it.as_secs() < YEAR_10000);
    if metadata.is_file() && !metadata.modified().is_ok_and(is_expressible) {
        return Err(io::Error::other("its time of modification is not between the years 1970 and 9999"));
    }
    Ok(Some((real, metadata)))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
