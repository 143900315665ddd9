//! Reading YAML into typed values, with errors that give the line and the key and never quote the file.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use crate::config::error::{ConfigError, Place, did_you_mean};

/// Whose file it is. Helm and kubectl let a repeated key win; in our own file it is a mistake.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Native,
    Foreign,
}

/// Reads every document of a file that is not empty.
pub fn parse_all<T: DeserializeOwned>(name: &str, text: &str, dialect: Dialect) -> Result<Vec<T>, ConfigError> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        coerce_quoted_scalars: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        duplicate_keys: if dialect == Dialect::Native { DuplicateKeyPolicy::Error } else { DuplicateKeyPolicy::LastWins },
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| explain(name, text, &error))
}

/// Reads a file that is one document, or none.
pub fn parse_one<T: DeserializeOwned>(name: &str, text: &str) -> Result<Option<T>, ConfigError> {
    let documents = parse_all(name, text, Dialect::Native)?;
    if documents.len() > 1 {
        let starts = parse_all::<Spanned<IgnoredAny>>(name, text, Dialect::Native)?;
        let line = starts.get(1).map_or(0, |second| second.referenced.line());
        return Err(Place::new(name).at(line).error("expected one YAML document, found more"));
    }
    Ok(documents.into_iter().next())
}

fn explain(name: &str, text: &str, error: &Error) -> ConfigError {
    let line = error.location().map_or(0, |location| location.line());
    let column = error.location().map_or(0, |location| location.column());
    let key = key_before(text, line, column).map(|key| format!("`{key}`: ")).unwrap_or_default();
    let cause = match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{}`{}", field.escape_debug(), did_you_mean(field, expected.iter().copied()))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("{key}unknown value{}", did_you_mean(variant, expected.iter().copied()))
        }
        Error::SerdeInvalidValue { expected, .. } if expected.contains("nonzero") => format!("{key}expected 1 or more"),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
            format!("{key}expected {expected}")
        }
        Error::InvalidScalar { ty, .. } => match *ty {
            "boolean" | "bool" => format!("{key}expected true or false"),
            "u16" => format!("{key}expected a whole number up to 65535"),
            _ => format!("{key}expected a whole number"),
        },
        Error::Unexpected { expected, .. } => match *expected {
            "sequence start" => format!("{key}expected a list"),
            "mapping start" => format!("{key}expected keys and values"),
            other => format!("{key}expected a {other}"),
        },
        Error::NullIntoString { .. } => format!("{key}expected a value"),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasExpansionLimitExceeded { .. } => {
            "the file nests too deeply, or its aliases expand too far".into()
        }
        other @ Error::ExternalMessage { .. } => {
            format!("not valid YAML: {}", UserMessageFormatter.format_message(other))
        }
        other => format!("{key}{}", UserMessageFormatter.format_message(other)),
    };
    Place::new(name).at(line).error(cause)
}

/// The key that the value at this position belongs to, if it stands on the same line.
fn key_before(text: &str, line: u64, column: u64) -> Option<String> {
    let line = text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?)?;
    let before: String = line.chars().take(usize::try_from(column).ok()?.checked_sub(1)?).collect();
    let (keys, _) = before.rsplit_once(": ")?;
    keys.trim_end_matches(['"', '\'']).rsplit([' ', '{', ',', '"', '\'']).next().map(String::from)
}

/// Reads an untyped tree as leniently as a file.
pub fn retype<T: DeserializeOwned + Default>(tree: &serde_json::Value) -> Result<T, ConfigError> {
    let documents = parse_all("", &format!("{tree:#}"), Dialect::Foreign)?;
    Ok(documents.into_iter().next().unwrap_or_default())
}
