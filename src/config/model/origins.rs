//! The file and line of each key, for errors that show only once the files are merged.

use std::collections::HashMap;
use std::fmt;

use crate::config::error::{ConfigError, Place};

#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// For what no key accounts for.
    pub whole: Place,
    /// By dotted path, such as `limits.headSize` or `routes.2`.
    keys: HashMap<String, Place>,
}

/// Where something was written is no part of what it means.
impl PartialEq for Origins {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origins {
    pub fn new(name: &str) -> Self {
        Self { whole: Place::new(name), keys: HashMap::new() }
    }

    /// Notes where a key was written. This hides an earlier place.
    pub fn insert(&mut self, key: String, place: Place) {
        self.keys.insert(key, place);
    }

    pub fn of(&self, key: &str) -> &Place {
        self.keys.get(key).unwrap_or(&self.whole)
    }

    pub fn error(&self, key: &str, cause: impl fmt::Display) -> ConfigError {
        self.of(key).error(format!("`{key}`: {cause}"))
    }
}
