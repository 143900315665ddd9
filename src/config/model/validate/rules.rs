//! The rules that several checks share.

use http::HeaderValue;

pub const ZERO_TIMEOUT: &str = "a timeout of 0 would fail every request";

/// The outcomes of checks that do not depend on each other.
pub type Checks = Vec<Result<(), String>>;

pub fn require(holds: bool, cause: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause.into()) }
}

/// How many of some keys are given, for keys that exclude each other.
pub fn count_given<const N: usize>(keys: [bool; N]) -> usize {
    keys.into_iter().filter(|is_given| *is_given).count()
}

pub fn check_header_text(text: &str) -> Result<(), String> {
    require(
        HeaderValue::try_from(text).is_ok(),
        "a header's value takes printable ASCII alone, and cannot hold a line break",
    )
}
