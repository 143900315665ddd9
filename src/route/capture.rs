//! The names and numbers of captures, and finding them in the match of a regex.

use std::ops::Range;

use regex::bytes::Captures;
use smallvec::SmallVec;

use super::path::{Path, decode_fully};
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
    /// With the client's own escapes.
    pub sent: SmallVec<[u8; 24]>,
    /// Only if that differs.
    decoded: Option<Box<[u8]>>,
}

impl<'t> Capture<'t> {
    /// `range` is within the path's normal form.
    #[inline]
    pub fn of_path(key: Key<'t>, path: &Path<'_>, range: Range<usize>) -> Self {
        let normal = || String::from_utf8_lossy(&path.normal().as_bytes()[range.clone()]);
        let decoded = (!path.is_clean()).then(|| decode_fully(&normal()).into_bytes().into());
        Self { key, decoded, sent: SmallVec::from_slice(path.sent_part(range)) }
    }

    /// For a part of a condition's value.
    pub fn of_text(key: Key<'t>, text: &[u8]) -> Self {
        let decoded = text.contains(&b'%').then(|| decode_fully(&String::from_utf8_lossy(text)).into_bytes().into());
        Self { key, decoded, sent: SmallVec::from_slice(text) }
    }

    pub fn decoded(&self) -> &[u8] {
        self.decoded.as_deref().unwrap_or(&self.sent)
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
