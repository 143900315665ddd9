//! The value of a capture or a variable, in each spelling that its uses need.

use std::borrow::Cow;
use std::ops::Range;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use smallvec::SmallVec;

use super::path::{Decoding, decode_fully};
use crate::config::{Piece, Template, Variable};

#[derive(Clone)]
pub enum Value<'t> {
    /// The configuration spells it out, so it may name any host.
    Listed(&'t str),
    /// The request may have had a part in it. Each byte stands for itself.
    Computed(SmallVec<[u8; 24]>),
    /// It holds part of a path, which reads otherwise once it is decoded. The order is that of `Spelling::ALL`.
    Escaped(Box<[Vec<u8>; 4]>),
}

/// How a value spells what has come from the path.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Spelling {
    /// With the client's escapes, as a URL needs them.
    #[default]
    Sent,
    /// One spelling for each path, as whatever judges by it needs. Otherwise `/%61dmin` would pass a test for `/admin`.
    /// `%25` stays, so that a service which decodes it once more finds no other path.
    Decoded,
    /// What conditions and maps look at.
    Tested,
    /// Like `Sent`, but a `%` that has not come from the path is escaped. Routing decodes this to the bytes that were
    /// tested.
    InPath,
}

impl Spelling {
    const ALL: [Self; 4] = [Self::Sent, Self::Decoded, Self::Tested, Self::InPath];

    pub fn of(decode_variables: bool) -> Self {
        if decode_variables { Self::Decoded } else { Self::Sent }
    }
}

impl<'t> Value<'t> {
    #[inline]
    pub fn of_text(text: &[u8]) -> Self {
        Self::Computed(SmallVec::from_slice(text))
    }

    /// For a part of a path, as the client has sent it and as it is routed.
    pub fn of_path(sent: &[u8], normal: &[u8], decoding: Decoding) -> Self {
        if sent == normal && !sent.contains(&b'%') {
            return Self::of_text(sent);
        }
        // A group of a regex may start or end within a character.
        let mut decoded = Vec::new();
        for chunk in normal.utf8_chunks() {
            decoded.extend(decode_fully(chunk.valid()).bytes().chain(chunk.invalid().iter().copied()));
        }
        let tested = decoding.tested(&decoded).into_owned();
        Self::Escaped(Box::new([sent.into(), decoded, tested, sent.into()]))
    }

    /// Fills in a template, and asks for each variable once.
    pub fn fill(template: &'t Template, mut value_of: impl FnMut(&Variable) -> Self) -> Self {
        let mut part = |piece: &'t Piece| match piece {
            Piece::Text(text) => Self::Listed(text),
            Piece::Variable(variable) => value_of(variable),
        };
        let parts: Vec<_> = match template.pieces() {
            [] => return Self::Listed(""),
            [only] => return part(only),
            pieces => pieces.iter().map(part).collect(),
        };
        let joined = |spelling| parts.iter().map(|part| part.spelt(spelling)).collect::<Vec<_>>().concat();
        if parts.iter().any(|part| matches!(part, Self::Escaped(_))) {
            Self::Escaped(Box::new(Spelling::ALL.map(joined)))
        } else {
            Self::Computed(joined(Spelling::Sent).into())
        }
    }

    #[inline]
    pub fn spelt(&self, spelling: Spelling) -> Cow<'_, [u8]> {
        let text = match self {
            Self::Listed(text) => text.as_bytes(),
            Self::Computed(bytes) => bytes,
            Self::Escaped(spellings) => return spellings[spelling as usize].as_slice().into(),
        };
        if spelling == Spelling::InPath { escape_percent_signs(text).into() } else { text.into() }
    }

    /// What a group of a regex has matched in the tested spelling.
    pub fn part(&self, range: Range<usize>, decoding: Decoding) -> Self {
        let tested = self.spelt(Spelling::Tested);
        let text = tested.get(range).unwrap_or_default();
        match decoding {
            Decoding::Harmless => Self::of_path(text, text, decoding),
            Decoding::Full if tested == self.spelt(Spelling::Decoded) => Self::of_text(text),
            Decoding::Full => {
                let escaped = escape_percent_signs(text);
                Self::of_path(&escaped, &escaped, decoding)
            }
        }
    }
}

/// Controls and bytes outside ASCII are escaped too.
fn escape_percent_signs(text: &[u8]) -> Vec<u8> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    percent_encode(text, ESCAPED).to_string().into()
}
