//! The file and line of each setting, for errors that show only once the files are merged.

use std::collections::{HashMap, HashSet};
use std::fmt;

use crate::config::error::{ConfigError, Place};

#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// The file as a whole. It stands in for a key whose line is not known.
    pub whole: Place,
    /// The place of each key, by its dotted path, such as `limits.headSize`.
    keys: HashMap<String, Place>,
    /// The warnings of the source, which cannot be found again from the routes alone, each as `file:line: text`.
    pub warnings: Vec<String>,
    /// What the operator should know, though it may well be meant. Unlike a warning, a note never fails a check.
    pub notes: Vec<String>,
    pub mistakes: Mistakes,
}

/// What a source could not read, and has left out in order to read on. Validation fails with these errors, and passes
/// over the checks that would only complain of the gaps.
#[derive(Clone, Debug, Default)]
pub struct Mistakes {
    pub errors: Vec<ConfigError>,
    /// The top-level keys that have a gap.
    pub sections: HashSet<String>,
    /// The names of the routes that have one.
    pub routes: HashSet<String>,
}

impl Mistakes {
    pub fn are_in(&self, sections: &[&str]) -> bool {
        sections.iter().any(|section| self.sections.contains(*section))
    }
}

/// All origins are equal, so that configurations compare by their settings and not by where those were written.
impl PartialEq for Origins {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origins {
    pub fn new(name: &str) -> Self {
        Self { whole: Place::new(name), ..Self::default() }
    }

    /// Notes the line of a key.
    pub fn insert(&mut self, key: String, line: u64) {
        self.keys.insert(key, self.whole.at(line));
    }

    /// Takes the keys, warnings and mistakes of a file that is merged over this one.
    pub fn extend(&mut self, later: Self) {
        self.keys.extend(later.keys);
        self.warnings.extend(later.warnings);
        self.mistakes.errors.extend(later.mistakes.errors);
        self.mistakes.sections.extend(later.mistakes.sections);
        self.mistakes.routes.extend(later.mistakes.routes);
    }

    pub fn of(&self, key: &str) -> &Place {
        self.keys.get(key).unwrap_or(&self.whole)
    }

    pub fn error(&self, key: &str, cause: impl fmt::Display) -> ConfigError {
        self.of(key).error(format!("`{key}`: {cause}"))
    }
}
