//! The names and numbers of captures, and finding them in the match of a regex.

use std::ops::Range;

use regex::bytes::Captures;

use super::path::Path;
use super::value::Value;
use crate::config::{Pattern, Variable};

/// What a template calls a capture.
#[derive(Clone, Copy, PartialEq)]
pub enum Key<'t> {
    Group(usize),
    Named(&'t str),
}

impl Key<'_> {
    pub fn is(&self, variable: &Variable) -> bool {
        match (self, variable) {
            (Key::Group(ours), Variable::Group(number)) => ours == number,
            (Key::Named(ours), Variable::Named(name)) => ours == name,
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Capture<'t> {
    pub key: Key<'t>,
    pub value: Value<'t>,
}

impl<'t> Capture<'t> {
    /// `range` is within the path's normal form.
    #[inline]
    pub fn of_path(key: Key<'t>, path: &Path<'_>, range: Range<usize>) -> Self {
        let normal = path.normal().as_bytes().get(range.clone()).unwrap_or_default();
        let value = if path.is_clean() {
            Value::of_text(normal)
        } else {
            Value::of_path(&path.sent_part(range), normal, path.decoding())
        };
        Self { key, value }
    }
}

/// Where each group of a regex has matched, by number and by name. `None` if the regex does not match.
#[inline]
pub fn groups<'t>(Pattern(regex): &'t Pattern, text: &[u8]) -> Option<impl Iterator<Item = (Key<'t>, Range<usize>)>> {
    let groups = regex.captures(text)?;
    Some(regex.capture_names().enumerate().flat_map(move |(number, name)| {
        let range = groups.get(number).map_or(0..0, |group| group.range());
        [Key::Group(number)].into_iter().chain(name.map(Key::Named)).map(move |key| (key, range.clone()))
    }))
}

/// Where the group that a variable names has matched.
pub fn group(groups: &Captures<'_>, variable: &Variable) -> Range<usize> {
    let found = match variable {
        Variable::Group(number) => groups.get(*number),
        Variable::Named(name) => groups.name(name),
        _ => None,
    };
    found.map_or(0..0, |group| group.range())
}
