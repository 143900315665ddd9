//! Finding the file that a request means, without leaving the root.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode;

use crate::platform::FileStamp;
use crate::route::{Candidate, Lookup, Wanted};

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
    /// A path without a symlink below the root.
    pub real: PathBuf,
    pub stamp: Option<FileStamp>,
}

impl File {
    /// The name that it was asked for by, with slashes on every system.
    pub fn url_path(&self) -> String {
        self.named.to_string_lossy().replace('\\', "/")
    }
}

pub fn find(lookup: &Lookup<'_>) -> io::Result<Found> {
    let (spec, found) = (&lookup.folder.spec, first_candidate(lookup)?);
    if matches!(found, Found::Nothing | Found::FolderWithoutIndex)
        && let Some(named) = spec.fallback.as_ref().and_then(|path| visible(path.to_string().as_bytes()))
    {
        return Ok(file(&spec.root, named)?.map_or(found, Found::File));
    }
    Ok(found)
}

/// The file with `.gz` after its name that can stand for what was found. Unless `try` looks for it, that may be missing.
pub fn find_compressed(lookup: &Lookup<'_>, found: &Found) -> io::Result<Option<File>> {
    let named = match (found, lookup.candidates.as_slice()) {
        (Found::File(file), _) => Some(file.named.clone()),
        (Found::Nothing, [only]) if only.wanted == Wanted::Either && !only.has_final_slash() => visible(&only.path),
        _ => None,
    };
    let Some(named) = named else { return Ok(None) };
    let mut compressed = named.clone().into_os_string();
    compressed.push(".gz");
    Ok(file(&lookup.folder.spec.root, compressed.into())?.map(|found| File { named, ..found }))
}

fn first_candidate(lookup: &Lookup<'_>) -> io::Result<Found> {
    let spec = &lookup.folder.spec;
    for candidate @ Candidate { path, wanted } in &lookup.candidates {
        let Some(named) = visible(path) else { continue };
        let Some((real, metadata)) = inside(&spec.root, &named)? else { continue };
        if metadata.is_file() && *wanted != Wanted::Folder && !candidate.has_final_slash() {
            return Ok(Found::File(File { named, real, stamp: FileStamp::of(&metadata) }));
        }
        if metadata.is_dir() && *wanted != Wanted::File {
            let has_slash = lookup.path.ends_with('/');
            return if has_slash { index_of(&spec.root, &named, &spec.index) } else { Ok(Found::FolderWithoutSlash) };
        }
    }
    Ok(Found::Nothing)
}

fn index_of(root: &Path, folder: &Path, names: &[String]) -> io::Result<Found> {
    for name in names {
        if let Some(file) = file(root, folder.join(name))? {
            return Ok(Found::Index { name: name.clone(), file });
        }
    }
    Ok(Found::FolderWithoutIndex)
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
    let found = inside(root, &named)?.filter(|(_, metadata)| metadata.is_file());
    Ok(found.map(|(real, metadata)| File { named, real, stamp: FileStamp::of(&metadata) }))
}

/// What a path leads to, if that is under the root. Only a symlink or a `..` can lead out, so a path without those takes
/// one call for each of its parts.
fn inside(root: &Path, named: &Path) -> io::Result<Option<(PathBuf, Metadata)>> {
    let (mut real, mut last) = (root.to_path_buf(), None);
    for part in named.components() {
        real.push(part);
        match if_present(real.symlink_metadata())? {
            None => return Ok(None),
            Some(metadata) if matches!(part, Component::Normal(_)) && !metadata.is_symlink() => last = Some(metadata),
            Some(_) => return resolve_inside(root, named),
        }
    }
    last.map_or_else(|| resolve_inside(root, named), |metadata| Ok(Some((real, metadata))))
}

/// The root may itself be a symlink, which a release switches. A mounted ConfigMap's symlinks stay under it, in a hidden
/// folder.
fn resolve_inside(root: &Path, named: &Path) -> io::Result<Option<(PathBuf, Metadata)>> {
    let Some(root) = if_present(root.canonicalize())? else { return Ok(None) };
    let Some(real) = if_present(root.join(named).canonicalize())?.filter(|real| real.starts_with(&root)) else {
        return Ok(None);
    };
    Ok(if_present(real.metadata())?.map(|metadata| (real, metadata)))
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
