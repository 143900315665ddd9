//! Why the store cannot be used.

use std::io;

use rusqlite::ErrorCode;

use crate::failure::{Cause, Failure};
use crate::platform::private;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("another router is using the spool; this one takes over when that has gone")]
    Locked,
    #[error("the spool's disk is full")]
    DiskFull,
    #[error(
        "the spool's store is damaged ({0}); nothing was deleted, and a new one is made if you move its files away"
    )]
    Damaged(String),
    #[error("the spool's store has format {0}, which only a later release of the router can read")]
    LaterFormat(u32),
    #[error(
        "{user} may not write to the spool's folder or its files; make that user their owner, or give a pod whose \
         volume is new an fsGroup in its securityContext"
    )]
    Denied { user: String },
    #[error("the spool cannot be used: {0}")]
    Io(String),
}

impl Error {
    pub fn denied() -> Self {
        Self::Denied { user: private::own_user() }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            // An error without a code is a value of the wrong type, which the router never writes.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Io(error.to_string()),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            io::ErrorKind::PermissionDenied => Self::denied(),
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error == Error::DiskFull { Cause::SpoolFull } else { Cause::SpoolUnavailable }.with(error)
    }
}
