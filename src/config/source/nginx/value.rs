//! Times, sizes, statuses, parameters and regexes, as nginx writes them.

use std::time::Duration;

use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Period, Size, Status};

/// Reads the directive's only argument as a time.
pub fn time(directive: &Directive) -> Result<Period, ConfigError> {
    directive.value("a time such as 60s", parse_time)
}

pub fn parse_time(word: &str) -> Option<Period> {
    word.parse::<u32>().map(|seconds| Period(Duration::from_secs(seconds.into()))).or_else(|_| word.parse()).ok()
}

/// Reads the directive's only argument as a size. nginx's `k`, `m` and `g` are binary.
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

/// The value of one of the directive's parameters.
pub fn parameter_value<'a>(directive: &'a Directive, name: &str) -> Option<&'a str> {
    directive.args.iter().map(|word| parameter(word)).find_map(|(key, value)| (key == name).then_some(value))
}

/// The regex that follows `~` or `~*`, with the flag that ignores case if it is the latter.
pub fn with_case(operator: &str, regex: &str) -> String {
    if operator.ends_with('*') { format!("(?i){regex}") } else { regex.into() }
}

/// The operator and the rest of a word such as `~*\.png$`.
pub fn split_regex(word: &str) -> Option<(&str, &str)> {
    ["~*", "~"].into_iter().find_map(|operator| Some((operator, word.strip_prefix(operator)?)))
}
