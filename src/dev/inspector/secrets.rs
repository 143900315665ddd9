//! Whether the page gets a request's credentials.

use crate::telemetry::mask;

#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    Masked,
    /// The reader has asked to see one request as it was.
    Revealed,
}

impl Secrets {
    pub fn target(self, target: &str) -> String {
        match self {
            Self::Masked => String::from_utf8_lossy(&mask::url(target.as_bytes())).into(),
            Self::Revealed => target.into(),
        }
    }

    pub fn header(self, name: &str, value: &[u8]) -> Vec<u8> {
        if self == Self::Masked { mask::header(name, value) } else { value.into() }
    }

    pub fn body(self, body: &[u8]) -> Vec<u8> {
        if self == Self::Masked { mask::body(body) } else { body.into() }
    }
}
