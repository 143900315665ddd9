//! Errors that say where a configuration went wrong.

use std::fmt;
use std::sync::Arc;

/// A file, option or variable, and a line in it if one is known.
#[derive(Clone, Debug, Default)]
pub struct Place {
    source: Option<Arc<str>>,
    line: Option<u64>,
}

impl Place {
    pub fn new(source: &str) -> Self {
        Self { source: (!source.is_empty()).then(|| source.into()), line: None }
    }

    pub fn is_known(&self) -> bool {
        self.source.is_some()
    }

    pub fn at(&self, line: u64) -> Self {
        Self { source: self.source.clone(), line: (line > 0).then_some(line) }
    }

    pub fn error(&self, cause: impl fmt::Display) -> ConfigError {
        ConfigError { place: self.clone(), cause: cause.to_string() }
    }
}

/// All places are equal, so that routes compare by their settings and not by where they were written.
impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.source, self.line) {
            (Some(source), Some(line)) => write!(out, "{source}:{line}: "),
            (Some(source), None) => write!(out, "{source}: "),
            (None, _) => Ok(()),
        }
    }
}

/// `file:line: cause`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}{cause}")]
pub struct ConfigError {
    place: Place,
    cause: String,
}

/// Errors compare by their whole text, so the same mistake on another line counts as another error.
impl PartialEq for ConfigError {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl ConfigError {
    /// One error that has a line for each of these, in the order of their files and lines.
    pub fn all(errors: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut errors: Vec<Self> = errors.into_iter().collect();
        errors.sort_by_key(|error| (error.place.source.clone(), error.place.line));
        let mut errors = errors.into_iter();
        let mut first = errors.next()?;
        first.cause.extend(errors.map(|error| format!("\n{error}")));
        Some(first)
    }
}

/// The end of a message about an unknown word: the nearest known word, or all of them.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    suggestion(word, &known).unwrap_or_else(|| format!("; expected one of: {}", known.join(", ")))
}

/// The end of a message that suggests the nearest known word, if any is near.
pub fn suggestion(word: &str, known: &[&str]) -> Option<String> {
    nearest(word, known).map(|best| format!("; did you mean `{best}`?"))
}

/// The known word that is close enough to be what was meant.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(64).collect();
    let distances = known.iter().map(|other| (strsim::damerau_levenshtein(&word, &other.to_lowercase()), *other));
    let (distance, best) = distances.min()?;
    (distance <= (word.len() / 3).max(1)).then_some(best)
}
