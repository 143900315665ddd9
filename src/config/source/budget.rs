//! A bound on the memory that one file's configuration takes.
//!
//! The size of a file does not give one: `{}` becomes a whole route, `a{999}` a large automaton, and aliases and
//! nginx's inheritance multiply both. So readers estimate each part here before they build it.

use regex_syntax::hir::literal::{Extractor, Literal};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::config::error::{ConfigError, Place};
use crate::config::model::{Pattern, Piece, Route};

const SMALLEST_LIMIT: usize = 16 << 20;
const LARGEST_LIMIT: usize = 128 << 20;
const LIMIT_PER_BYTE: usize = 1024;
/// An alias of a few bytes is the way to give many routes one long list.
const NATIVE_LIMIT_PER_BYTE: usize = 4096;

/// A list of routes may have room for twice as many as it holds.
pub const ROUTE: usize = 2 * size_of::<Route>();
const VALUE: usize = 64;
const REGEX: usize = 6 << 10;
const REGEX_STATE: usize = 64;
/// The regex crate refuses a pattern before it grows past this.
const LARGEST_REGEX: usize = 3 << 20;
/// Parsing a pattern takes far more memory than its text.
const REGEX_SYNTAX_PER_BYTE: usize = 512;

pub struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    pub fn for_file(text: &str) -> Self {
        Self::new(text.len().saturating_mul(LIMIT_PER_BYTE))
    }

    pub fn for_native_file(text: &str) -> Self {
        Self::new(text.len().saturating_mul(NATIVE_LIMIT_PER_BYTE))
    }

    fn new(limit: usize) -> Self {
        Self { limit: limit.clamp(SMALLEST_LIMIT, LARGEST_LIMIT), spent: 0 }
    }

    /// Makes room for another file of the same configuration.
    pub fn add_file(&mut self, text: &str) {
        self.limit = self.limit.saturating_add(text.len().saturating_mul(LIMIT_PER_BYTE)).min(LARGEST_LIMIT);
    }

    pub fn charge(&mut self, bytes: usize, place: &Place) -> Result<(), ConfigError> {
        self.require(bytes, place)?;
        self.spent += bytes;
        Ok(())
    }

    pub fn charge_regex(&mut self, pattern: &str, place: &Place) -> Result<(), ConfigError> {
        self.require(pattern.len().saturating_mul(REGEX_SYNTAX_PER_BYTE), place)?;
        // A pattern that does not parse gets its own error when it is compiled.
        let automaton = Pattern::syntax(pattern)
            .map_or(0, |syntax| states(&syntax).saturating_add(prefix_bytes(&syntax)).saturating_mul(REGEX_STATE));
        self.charge(REGEX + automaton.min(LARGEST_REGEX), place)
    }

    fn require(&self, bytes: usize, place: &Place) -> Result<(), ConfigError> {
        if bytes <= self.limit - self.spent {
            return Ok(());
        }
        let limit = self.limit >> 20;
        Err(place
            .error(format!("the configuration would take more memory than the limit of {limit} MiB for this file")))
    }
}

/// What a value takes. It may be a template, in which each brace or `$` starts two more pieces.
pub fn value(text: &str) -> usize {
    VALUE + text.len() + text.matches(['{', '$']).count() * 4 * size_of::<Piece>()
}

/// The regex crate also builds a searcher for the texts that a match can start with, with about a state for each byte.
fn prefix_bytes(syntax: &Hir) -> usize {
    // A pattern that is anchored at the start is never searched for.
    if syntax.properties().look_set_prefix().contains(Look::Start) {
        return 0;
    }
    Extractor::new().extract(syntax).literals().unwrap_or_default().iter().map(Literal::len).sum()
}

/// About how many states a pattern compiles to. Counted repetitions are written out in full.
fn states(syntax: &Hir) -> usize {
    match syntax.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Bytes(class)) => class.ranges().len(),
        HirKind::Class(Class::Unicode(class)) => class.ranges().len() * 4,
        HirKind::Repetition(many) => {
            states(&many.sub).saturating_add(1).saturating_mul(many.max.unwrap_or(many.min).max(1) as usize)
        }
        HirKind::Capture(group) => states(&group.sub).saturating_add(2),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(states).fold(1, usize::saturating_add),
    }
}
