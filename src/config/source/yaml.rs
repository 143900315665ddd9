//! Reading YAML into typed values, with errors that give the line and the key and never quote the file.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::node::Node;
use super::{spaces, unknown_key};
use crate::config::error::{ConfigError, Place, did_you_mean};

/// Whose file it is. Helm and kubectl let a repeated key win; in our own file it is a mistake.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Native,
    /// A native file that is read without its types, so that words such as `off` must stay words.
    Outline,
    Foreign,
}

const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 1024;

/// How many keys and values a file may hold once its aliases are expanded. A small file gets a small allowance.
fn max_nodes(text: &str) -> usize {
    text.len().saturating_mul(64).clamp(50_000, 1_000_000)
}

/// How many bytes its scalars may take once its aliases are expanded.
fn max_scalar_bytes(text: &str) -> usize {
    text.len().saturating_mul(2048).clamp(4 << 20, 64 << 20)
}

/// Reads every document of a file that is not empty.
pub fn parse_all<T: DeserializeOwned>(name: &str, text: &str, dialect: Dialect) -> Result<Vec<T>, ConfigError> {
    read(text, dialect).map_err(|error| error.locate(name, text))
}

/// Reads a text that was not written by a person, for a caller who knows where its lines came from.
pub fn try_parse<T: DeserializeOwned + Default>(text: &str) -> Result<T, ParseError> {
    read(text, Dialect::Native).map(|documents| documents.into_iter().next().unwrap_or_default())
}

fn read<T: DeserializeOwned>(text: &str, dialect: Dialect) -> Result<Vec<T>, ParseError> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        coerce_quoted_scalars: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        duplicate_keys: if dialect == Dialect::Foreign { DuplicateKeyPolicy::LastWins } else { DuplicateKeyPolicy::Error },
        strict_booleans: dialect == Dialect::Outline,
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_depth: MAX_DEPTH,
            max_documents: MAX_DOCUMENTS,
            max_nodes: max_nodes(text),
            max_total_scalar_bytes: max_scalar_bytes(text),
            max_recorded_anchor_events: max_nodes(text).min(250_000),
            max_recorded_anchor_bytes: max_scalar_bytes(text),
            max_merge_keys: 50_000,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| ParseError(error.into()))
}

/// Reads the documents of another program's file. Unknown keys are ignored there, so a key with a Unicode
/// space in it would silently lose its value, and is refused.
pub fn parse_foreign(name: &str, text: &str) -> Result<Vec<Node>, ConfigError> {
    let documents: Vec<Node> = parse_all(name, text, Dialect::Foreign)?;
    let mut check_keys = |_: &str, node: &Node| {
        let spoilt = node.entries().iter().find_map(|(key, value)| Some((spaces::misplaced(key)?, value.line)));
        spoilt.map_or(Ok(()), |(space, line)| Err(Place::new(name).at(line).error(format!("a key has {space}"))))
    };
    documents.iter().try_for_each(|document| document.walk("", &mut check_keys))?;
    Ok(documents)
}

/// Reads a file that is one document, or none.
pub fn parse_one<T: DeserializeOwned>(name: &str, text: &str) -> Result<Option<T>, ConfigError> {
    only_document(name, text, Dialect::Native)
}

/// Reads a native file without its types, as keys and values with their lines.
pub fn parse_outline(name: &str, text: &str) -> Result<Option<Node>, ConfigError> {
    only_document(name, text, Dialect::Outline)
}

fn only_document<T: DeserializeOwned>(name: &str, text: &str, dialect: Dialect) -> Result<Option<T>, ConfigError> {
    let documents = parse_all(name, text, dialect)?;
    if documents.len() > 1 {
        let starts = parse_all::<Spanned<IgnoredAny>>(name, text, Dialect::Native)?;
        let line = starts.get(1).map_or(0, |second| second.referenced.line());
        return Err(Place::new(name).at(line).error("expected one YAML document, found more"));
    }
    Ok(documents.into_iter().next())
}

/// Why a text cannot be read.
pub struct ParseError(Box<Error>);

impl ParseError {
    pub fn line(&self) -> u64 {
        self.0.location().map_or(0, |location| location.line())
    }

    pub fn is_missing_key(&self) -> bool {
        matches!(self.0.original_error(), Error::SerdeMissingField { .. })
    }

    fn locate(&self, name: &str, text: &str) -> ConfigError {
        let (line, column) = (self.line(), self.0.location().map_or(0, |location| location.column()));
        let cause = self.describe(&key_before(text, line, column).unwrap_or_default(), text);
        Place::new(name).at(line).error(cause + &spaces::hint(text, line))
    }

    /// The cause, after the key of the value at fault if that is known.
    pub fn describe(&self, key: &str, text: &str) -> String {
        let key = if key.is_empty() { String::new() } else { format!("`{}`: ", key.escape_debug()) };
        match self.0.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                format!("unknown key `{}`{}", field.escape_debug(), unknown_key::hint(field, expected))
            }
            Error::SerdeUnknownVariant { variant, expected, .. } => {
                format!("{key}unknown value{}", did_you_mean(variant, expected.iter().copied()))
            }
            Error::SerdeInvalidValue { expected, .. } if expected.contains("nonzero") => {
                format!("{key}expected 1 or more")
            }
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
            Error::Budget { breach, .. } => exceeded(breach, text),
            other @ Error::ExternalMessage { .. } => {
                format!("not valid YAML: {}", UserMessageFormatter.format_message(other))
            }
            other => format!("{key}{}", UserMessageFormatter.format_message(other)),
        }
    }
}

fn exceeded(breach: &BudgetBreach, text: &str) -> String {
    let (count, what) = match breach {
        BudgetBreach::Depth { .. } => return format!("the file nests deeper than the limit of {MAX_DEPTH} levels"),
        BudgetBreach::Documents { .. } => {
            return format!("the file has more than the limit of {MAX_DOCUMENTS} documents");
        }
        BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => {
            (max_scalar_bytes(text) >> 20, "MiB of text")
        }
        BudgetBreach::Nodes { nodes: count } => (count - 1, "keys and values"),
        BudgetBreach::Events { events: count } => (count - 1, "YAML elements"),
        BudgetBreach::RecordedAnchorEvents { recorded_anchor_events: count } => (count - 1, "elements under anchors"),
        BudgetBreach::Aliases { aliases: count } => (count - 1, "aliases"),
        BudgetBreach::Anchors { anchors: count } => (count - 1, "anchors"),
        BudgetBreach::MergeKeys { merge_keys: count } => (count - 1, "merge keys"),
        _ => return "the file is past a limit of the YAML reader".into(),
    };
    format!("with its aliases expanded, the file has more than the limit of {count} {what}")
}

/// The key that the value at this position belongs to, if it stands on the same line.
fn key_before(text: &str, line: u64, column: u64) -> Option<String> {
    let line = text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?)?;
    let before: String = line.chars().take(usize::try_from(column).ok()?.checked_sub(1)?).collect();
    // A value that was left out is reported at the colon of its key, or just after it.
    let lone_key = line.trim_end().strip_suffix(':').filter(|key| before.len() >= key.len());
    let at_colon = before.strip_suffix(':').or(line[before.len()..].starts_with(':').then_some(&before));
    let keys = lone_key.or(at_colon).or(before.rsplit_once(": ").map(|(keys, _)| keys))?;
    keys.trim_end_matches(['"', '\'']).rsplit([' ', '{', ',', '"', '\'']).next().map(String::from)
}

/// Reads an untyped tree as leniently as a file.
pub fn retype<T: DeserializeOwned + Default>(tree: &serde_json::Value) -> Result<T, ConfigError> {
    let documents = parse_all("", &format!("{tree:#}"), Dialect::Foreign)?;
    Ok(documents.into_iter().next().unwrap_or_default())
}
