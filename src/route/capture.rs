//! The names and numbers of captures, and finding them in the match of a regex.

use std::ops::Range;

use regex::bytes::Captures;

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

/// Where each group of a regex has matched, by number and by name. `None` if the regex does not match.
#[inline]
pub fn groups<'t>(Pattern(regex): &'t Pattern, text: &[u8]) -> Option<impl Iterator<Item = (Key<'t>, Range<usize>)>> {
    let groups = regex.captures(text)?;
    Some(regex.capture_names().enumerate().flat_map(move |(number, name)| {
        let range = groups.get(number).map_or(0..0, |group| group.range());
        [Key::Group(number)].into_iter().chain(name.map(Key::Named)).map(move |key| (key, range.clone()))
    }))
}

/// The text of the group that a variable names.
pub fn group<'a>(groups: &Captures<'a>, variable: &Variable) -> &'a [u8] {
    let found = match variable {
        Variable::Group(number) => groups.get(*number),
        Variable::Named(name) => groups.name(name),
        _ => None,
    };
    found.map_or(&[], |group| group.as_bytes())
}
