//! Times, sizes and statuses, as nginx writes them.

use std::time::Duration;

use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Period, Size, Status};

/// The directive's only argument.
pub fn time(directive: &Directive) -> Result<Period, ConfigError> {
    directive.value("a time such as 60s", parse_time)
}

pub fn parse_time(word: &str) -> Option<Period> {
    word.parse::<u32>().map(|seconds| Period(Duration::from_secs(seconds.into()))).or_else(|_| word.parse()).ok()
}

/// The directive's only argument. nginx's `k`, `m` and `g` are binary.
pub fn size(directive: &Directive) -> Result<Size, ConfigError> {
    directive.value("a size such as 10m", |word| {
        let digits = word.strip_suffix(['k', 'K', 'm', 'M', 'g', 'G']);
        digits.unwrap_or(word).parse::<u64>().ok()?;
        format!("{word}{}", if digits.is_some() { "iB" } else { "" }).parse().ok()
    })
}

pub fn status(directive: &Directive, code: &str) -> Result<Status, ConfigError> {
    let number: u16 = code.parse().map_err(|_| directive.error(format!("expected a status, found {code:?}")))?;
    number.try_into().map_err(|cause| directive.error(cause))
}

/// The name and the value of a parameter such as `weight=2`. One such as `backup` has an empty value.
pub fn parameter(word: &str) -> (&str, &str) {
    word.split_once('=').unwrap_or((word, ""))
}

pub fn unsupported_parameter(directive: &Directive, word: &str) -> ConfigError {
    directive.error(format!("the parameter {word:?} is not supported"))
}
