//! Values files, merged as Helm merges them, and read key by key.

use std::path::PathBuf;
use std::str::FromStr;

use serde_json::Value;

use crate::config::error::{ConfigError, Place};
use crate::config::file::Files;
use crate::config::model::Origins;
use crate::config::source::outline;
use crate::config::source::yaml::{self, Dialect};

/// Keys are paths with slashes, since some of the chart's keys have dots in them.
pub struct Tree {
    merged: Value,
    pub origins: Origins,
}

impl Tree {
    pub fn read(paths: &[PathBuf], files: &mut Files) -> Result<Self, ConfigError> {
        let mut merged = Value::Null;
        let mut origins = Origins::new(&paths.iter().map(|path| Files::name(path)).collect::<Vec<_>>().join(", "));
        for path in paths {
            let (name, text) = (Files::name(path), files.read_text(path)?);
            // `helm get values` prints a title first.
            let text = text.trim_start_matches("USER-SUPPLIED VALUES:").trim_start_matches("COMPUTED VALUES:");
            outline::read(&mut origins, &name, text)?;
            for document in yaml::parse_all::<Value>(&name, text, Dialect::Foreign)? {
                if !document.is_object() {
                    return Err(Place::new(&name).at(1).error("expected keys and values"));
                }
                merge(&mut merged, document);
            }
        }
        Ok(Self { merged, origins })
    }

    pub fn place(&self, key: &str) -> &Place {
        self.origins.of(&key.replace('/', "."))
    }

    /// It never quotes the value, which may be a secret under a wrong key.
    pub fn error(&self, key: &str, cause: impl std::fmt::Display) -> ConfigError {
        self.origins.error(&key.replace('/', "."), cause)
    }

    /// In Helm, a null removes the chart's default.
    pub fn is_removed(&self, key: &str) -> bool {
        self.merged.pointer(&format!("/{key}")).is_some_and(Value::is_null)
    }

    /// A scalar as text, if the key is set.
    pub fn scalar(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let (mut value, mut end) = (&self.merged, 0);
        for step in key.split('/') {
            if !value.is_object() && !value.is_null() {
                return Err(self.error(key[..end].trim_end_matches('/'), "expected keys and values"));
            }
            (value, end) = (&value[step], end + step.len() + 1);
        }
        match value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.trim().into())),
            Value::Array(_) | Value::Object(_) => Err(self.error(key, "expected a single value")),
            other => Ok(Some(other.to_string())),
        }
    }

    /// Empty text counts as none, as it does in the chart's templates.
    pub fn given(&self, key: &str) -> Result<Option<String>, ConfigError> {
        Ok(self.scalar(key)?.filter(|text| !text.is_empty()))
    }

    pub fn text(&self, key: &str, default: &str) -> Result<String, ConfigError> {
        Ok(self.given(key)?.unwrap_or_else(|| default.into()))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool, ConfigError> {
        self.parsed(key, default, "expected true or false")
    }

    pub fn port(&self, key: &str, default: u16) -> Result<u16, ConfigError> {
        self.parsed(key, default, "expected a whole number up to 65535")
    }

    fn parsed<T: FromStr>(&self, key: &str, default: T, expected: &str) -> Result<T, ConfigError> {
        let parse = |text: String| text.to_ascii_lowercase().parse().map_err(|_| self.error(key, expected));
        self.given(key)?.map_or(Ok(default), parse)
    }
}

/// Helm's rule: mappings merge, and any other value, null included, replaces what was there.
fn merge(base: &mut Value, next: Value) {
    match (base, next) {
        (Value::Object(base), Value::Object(next)) => {
            next.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, next) => *base = next,
    }
}
