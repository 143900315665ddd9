//! The spool's folder: who may use it, and the room that is held back in it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::error::Error;
use super::store::FILE_NAME;
use crate::platform::private;

/// Delivering a webhook takes a write, so a store on a full disk could never empty. This much is kept in a file that is
/// given up then. It is more than the store's log can hold.
const RESERVE_BYTES: usize = 8 << 20;

/// While this exists, no other router uses the folder. The system ends the lock with the process, however that dies.
pub struct Folder {
    _lock: File,
    reserve: PathBuf,
}

impl Folder {
    /// Makes the folder and an empty store's file, if need be.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        private::create_folder(path)?;
        let lock = private::open(&path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        // SQLite gives its other files the permissions of this one.
        private::open(&path.join(FILE_NAME))?;
        Ok(Self { _lock: lock, reserve: path.join("reserve") })
    }

    pub fn fill_reserve(&self) -> Result<(), Error> {
        let mut file = private::open(&self.reserve)?;
        if file.metadata()?.len() == RESERVE_BYTES as u64 {
            return Ok(());
        }
        // Zeros would take no room on a disk that compresses.
        let mut block = vec![0; 64 << 10];
        let written = (0..RESERVE_BYTES / block.len()).try_for_each(|_| {
            fastrand::fill(&mut block);
            file.write_all(&block)
        });
        Ok(written.inspect_err(|_| self.release_reserve())?)
    }

    pub fn release_reserve(&self) {
        // If it is not there or cannot go, there is nothing else to try.
        let _ = fs::remove_file(&self.reserve);
    }
}
