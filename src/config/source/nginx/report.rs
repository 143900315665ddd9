//! What is wrong or doubtful in a file. Reading goes on after a refusal, so that one run shows them all.

use indexmap::{IndexMap, IndexSet};

use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::Origins;

/// A line that many locations inherit is reported once.
#[derive(Default)]
pub struct Report {
    errors: IndexMap<String, ConfigError>,
    warnings: IndexSet<String>,
    notes: Vec<String>,
}

impl Report {
    pub fn refuse(&mut self, error: ConfigError) {
        self.errors.insert(error.to_string(), error);
    }

    /// Gives the value of a result. If it is an error, that is noted and there is no value.
    pub fn keep<T>(&mut self, result: Result<T, ConfigError>) -> Option<T> {
        result.map_err(|error| self.refuse(error)).ok()
    }

    pub fn warn(&mut self, directive: &Directive, text: impl std::fmt::Display) {
        self.tolerate(directive.error(text));
    }

    /// Makes a warning of an error that need not stop the load.
    pub fn tolerate(&mut self, error: ConfigError) {
        self.warnings.insert(error.to_string());
    }

    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    /// Hands over the warnings and notes, and fails if anything was refused.
    pub fn finish(self, origins: &mut Origins) -> Result<(), ConfigError> {
        (origins.warnings, origins.notes) = (self.warnings.into_iter().collect(), self.notes);
        ConfigError::all(self.errors.into_values()).map_or(Ok(()), Err)
    }
}
