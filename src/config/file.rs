//! Reading the files that a configuration is made from, and noticing when they change.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::error::{ConfigError, Place};
use crate::platform::{FileStamp, file_stamp};

const MAX_BYTES: u64 = 4 << 20;
const MAX_MATCHES: usize = 1000;
/// The coarsest step of any file system's clock. Two writes that are further apart leave different stamps.
const STAMP_STEP: Duration = Duration::from_secs(2);

/// Remembers every file that one load read or tried to read.
#[derive(Clone, Debug, Default)]
pub struct Files {
    watched: Vec<WatchedFile>,
    /// Patterns, each with the digest of the names that matched it.
    patterns: Vec<(String, u64)>,
    /// Standard input and pipes, which can be read only once.
    streams: Vec<(PathBuf, Vec<u8>)>,
}

#[derive(Clone, Debug)]
struct WatchedFile {
    path: PathBuf,
    /// The digest of what was loaded.
    loaded: u64,
    last_read: LastRead,
}

/// What is known of a file from the last time that it was read for changes.
#[derive(Clone, Copy, Debug)]
enum LastRead {
    Unknown,
    /// The file has had this stamp for so short a time that another write could leave it the same.
    Unsettled {
        stamp: FileStamp,
        since: Instant,
    },
    /// It has these contents for as long as it has this stamp.
    Settled {
        stamp: FileStamp,
        digest: u64,
    },
}

impl WatchedFile {
    /// The digest of the present contents, which are read only if the stamp leaves a doubt.
    fn current_digest(&mut self) -> u64 {
        let (present, now) = (file_stamp(&self.path), Instant::now());
        let since = match self.last_read {
            LastRead::Settled { stamp, digest } if Some(stamp) == present => return digest,
            LastRead::Unsettled { stamp, since } if Some(stamp) == present => since,
            _ => now,
        };
        let contents = read_limited(&self.path);
        let digest = digest(&contents);
        self.last_read = match present.filter(|_| contents.is_ok()) {
            Some(stamp) if now - since > STAMP_STEP => LastRead::Settled { stamp, digest },
            Some(stamp) => LastRead::Unsettled { stamp, since },
            None => LastRead::Unknown,
        };
        digest
    }
}

impl Files {
    /// Starts another load. What was read from streams is kept, because they cannot be read again.
    pub fn forget(&mut self) {
        self.watched.clear();
        self.patterns.clear();
    }

    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>, ConfigError> {
        if let Some((_, bytes)) = self.streams.iter().find(|(known, _)| known == path) {
            return Ok(bytes.clone());
        }
        let result = read_limited(path);
        let is_stream = path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file());
        match &result {
            Ok(bytes) if is_stream => self.streams.push((path.into(), bytes.clone())),
            _ => self.watched.push(WatchedFile {
                path: path.into(),
                loaded: digest(&result),
                last_read: LastRead::Unknown,
            }),
        }
        result.map_err(|error| Place::new(&Self::name(path)).error(error))
    }

    pub fn read_text(&mut self, path: &Path) -> Result<String, ConfigError> {
        Ok(encoding_rs::UTF_8.decode(&self.read(path)?).0.into_owned())
    }

    /// The paths that match a shell pattern, in order. One that comes or goes later counts as a change.
    pub fn list(&mut self, pattern: &str) -> io::Result<Vec<PathBuf>> {
        let result = matches(pattern);
        self.patterns.push((pattern.into(), digest(&result)));
        result
    }

    /// Opens a file without remembering it. `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
    }

    /// What messages call several files that are merged into one configuration.
    pub fn names(paths: &[PathBuf]) -> String {
        paths.iter().map(|path| Self::name(path)).collect::<Vec<_>>().join(", ")
    }

    /// What messages call the file.
    pub fn name(path: &Path) -> String {
        if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
    }

    /// The files' present contents in digest form, if they differ from what was loaded. Only contents count, so a file that
    /// is replaced by an equal one, as in a ConfigMap's symlink swap, is no change.
    pub fn changed(&mut self) -> Option<Vec<u64>> {
        let contents = self.watched.iter_mut().map(|file| (file.loaded, file.current_digest()));
        let names = self.patterns.iter().map(|(pattern, before)| (*before, digest(&matches(pattern))));
        let (before, now): (Vec<u64>, Vec<u64>) = contents.chain(names).unzip();
        (before != now).then_some(now)
    }
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Files::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("the file is larger than the limit of 4 MiB"));
    }
    Ok(bytes)
}

/// As in a shell, a wildcard skips names that start with a dot, such as the `..data` of a mounted ConfigMap.
fn matches(pattern: &str) -> io::Result<Vec<PathBuf>> {
    let invalid = |error: glob::PatternError| io::Error::other(error.msg);
    let is_hidden = |(wanted, found): (&OsStr, &OsStr)| {
        found.as_encoded_bytes().starts_with(b".") && !wanted.as_encoded_bytes().starts_with(b".")
    };
    let is_shown = |path: &PathBuf| !Path::new(pattern).iter().rev().zip(path.iter().rev()).any(is_hidden);
    let mut paths = Vec::new();
    for path in glob::glob(pattern).map_err(invalid)? {
        // A folder that cannot be read may hold an access rule, so it is an error and not an empty list.
        let path = path.map_err(io::Error::other)?;
        if is_shown(&path) {
            paths.push(path);
        }
        if paths.len() > MAX_MATCHES {
            return Err(io::Error::other(format!("more files match than the limit of {MAX_MATCHES}")));
        }
    }
    Ok(paths)
}

fn digest(contents: &io::Result<impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    contents.as_ref().ok().hash(&mut hasher);
    hasher.finish()
}
