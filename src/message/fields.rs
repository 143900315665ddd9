//! The header fields of one message: their bytes, and where each of them is.

use std::ops::Range;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Version};

use super::name::{self, Kind, Name, NameSet};

/// A header map holds 24,576 names, and hyper panics if it finds no room for its own.
const MOST_IN_MAP: usize = 24_000;
/// Each field is compared with each name in `Connection` or `Trailer`, so their number is bounded.
const MOST_NAMED: usize = 100;

#[derive(Clone, Default)]
pub struct Fields {
    /// The head as it came, and then whatever has been added.
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    seen: Seen,
}

/// The names that have ever been among the fields. Any other needs no search.
#[derive(Clone, Copy, Default)]
struct Seen {
    once: NameSet,
    twice: NameSet,
}

impl Seen {
    #[inline(always)]
    fn add(&mut self, name: Name<'_>) {
        let new = NameSet::of(&[name]);
        (self.once, self.twice) = (self.once | new, self.twice | (self.once & new));
    }
}

/// A line of exactly the form `Name: value` and CRLF, so that neighbours can be written out in one copy.
/// `limits.headSize` keeps the positions far below what they can hold.
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    colon: u32,
    value_end: u32,
    kind: Kind,
    is_hop_by_hop: bool,
}

/// What a message's `Connection` fields say.
#[derive(Clone, Copy, Default)]
pub struct ConnectionOptions {
    pub close: bool,
    pub keep_alive: bool,
    pub upgrade: bool,
}

impl ConnectionOptions {
    /// Whether the connection outlasts the message.
    #[inline]
    pub fn persists(self, version: Version) -> bool {
        !self.close && (self.keep_alive || version != Version::HTTP_10)
    }
}

/// The items of a comma-separated value.
#[inline]
pub fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

/// Appends a field's line. `value` must hold no line end.
#[inline(always)]
pub fn write_field(out: &mut Vec<u8>, name: Name<'_>, value: &[u8]) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

/// Gives the line's position.
#[inline(never)]
fn append_line(bytes: &mut Vec<u8>, name: Name<'_>, value: &[u8]) -> usize {
    let start = bytes.len();
    write_field(bytes, name, value);
    start
}

impl Entry {
    #[inline(always)]
    fn new(name: Name<'_>, start: usize, value_length: usize) -> Self {
        let colon = start + name.as_bytes().len();
        Self {
            start: start as u32,
            colon: colon as u32,
            value_end: (colon + 2 + value_length) as u32,
            kind: name.kind(),
            is_hop_by_hop: name::HOP_BY_HOP.contains(name),
        }
    }

    #[inline(always)]
    fn name<'a>(&self, bytes: &'a [u8]) -> Name<'a> {
        Name::of_kind(&bytes[self.start as usize..self.colon as usize], self.kind)
    }

    #[inline(always)]
    fn value_range(&self) -> Range<usize> {
        self.colon as usize + 2..self.value_end as usize
    }

    #[inline(always)]
    fn value<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.value_range()]
    }

    #[inline(always)]
    fn is(&self, name: Name<'_>, bytes: &[u8]) -> bool {
        self.kind == name.kind() && (name.is_known() || self.name(bytes) == name)
    }
}

impl Fields {
    /// Copies a head that httparse has read. `parsed` must point into `head`.
    #[inline]
    pub fn from_parsed(head: &[u8], parsed: &[httparse::Header<'_>]) -> Self {
        // The router adds a field or two to most heads.
        let (mut bytes, mut entries) = (Vec::with_capacity(head.len() + 80), Vec::with_capacity(parsed.len() + 2));
        bytes.extend_from_slice(head);
        let mut seen = Seen::default();
        entries.extend(parsed.iter().map(|field| {
            let (name, mut start) = (Name::recognise(field.name), field.name.as_ptr().addr() - head.as_ptr().addr());
            let colon = start + field.name.len();
            // The parser has trimmed the value, so a line of this length and shape has nothing else in it.
            let is_canonical = matches!(
                head.get(colon..colon + field.value.len() + 4),
                Some([_, b' ', value @ .., b'\r', b'\n']) if value.as_ptr() == field.value.as_ptr()
            );
            if !is_canonical {
                start = append_line(&mut bytes, name, field.value);
            }
            seen.add(name);
            Entry::new(name, start, field.value.len())
        }));
        Self { bytes, entries, seen }
    }

    /// Appends the lines of the fields that `keeps` lets through. It is told whether a field is hop-by-hop.
    #[inline]
    pub fn write_lines(&self, out: &mut Vec<u8>, keeps: impl Fn(Name<'_>, bool) -> bool) {
        let mut run = 0..0;
        for entry in &self.entries {
            if keeps(entry.name(&self.bytes), entry.is_hop_by_hop) {
                if entry.start as usize != run.end {
                    out.extend_from_slice(&self.bytes[run.start..run.end]);
                    run.start = entry.start as usize;
                }
                run.end = entry.value_end as usize + 2;
            }
        }
        out.extend_from_slice(&self.bytes[run]);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// About how long the fields are when they are written out.
    #[inline]
    pub fn size_hint(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Name<'_>, &[u8])> {
        self.entries.iter().map(|entry| (entry.name(&self.bytes), entry.value(&self.bytes)))
    }

    /// Those that a gateway passes on.
    #[inline]
    pub fn end_to_end(&self) -> impl Iterator<Item = (Name<'_>, &[u8])> {
        let kept = self.entries.iter().filter(|entry| !entry.is_hop_by_hop);
        kept.map(|entry| (entry.name(&self.bytes), entry.value(&self.bytes)))
    }

    /// Whether a gateway would pass on a field of this name.
    #[inline(always)]
    pub fn has_end_to_end(&self, name: Name<'_>) -> bool {
        self.seen.once.contains(name) && self.named(name).any(|entry| !entry.is_hop_by_hop)
    }

    #[inline]
    fn named(&self, name: Name<'_>) -> impl DoubleEndedIterator<Item = &Entry> {
        let entries = if self.seen.once.contains(name) { &self.entries[..] } else { &[] };
        entries.iter().filter(move |entry| entry.is(name, &self.bytes))
    }

    #[inline]
    pub fn get_all(&self, name: Name<'_>) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.named(name).map(|entry| entry.value(&self.bytes))
    }

    /// The first of this name.
    #[inline(always)]
    pub fn get(&self, name: Name<'_>) -> Option<&[u8]> {
        if self.seen.once.contains(name) {
            // An iterator's `find` is not inlined here, and the call would cost more than the search.
            for entry in &self.entries {
                if entry.is(name, &self.bytes) {
                    return Some(entry.value(&self.bytes));
                }
            }
        }
        None
    }

    /// Whether there are several of this name.
    #[inline(always)]
    pub fn is_repeated(&self, name: Name<'_>) -> bool {
        self.seen.twice.contains(name) && self.named(name).nth(1).is_some()
    }

    pub fn text(&self, name: Name<'_>) -> Option<&str> {
        str::from_utf8(self.get(name)?).ok()
    }

    #[inline(always)]
    pub fn contains(&self, name: Name<'_>) -> bool {
        self.get(name).is_some()
    }

    /// The items of all the fields of one name.
    #[inline]
    pub fn tokens(&self, name: Name<'_>) -> impl Iterator<Item = &[u8]> {
        self.get_all(name).flat_map(tokens)
    }

    #[inline(always)]
    pub fn has_token(&self, name: Name<'_>, token: &str) -> bool {
        self.seen.once.contains(name) && self.tokens(name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
    }

    /// All the fields of one name, as one value.
    pub fn joined(&self, name: Name<'_>) -> Vec<u8> {
        let separator: &[u8] = if name == name::COOKIE { b"; " } else { b", " };
        self.get_all(name).collect::<Vec<_>>().join(separator)
    }

    /// The trailers that `Trailer` announces. A peer that merges trailers into the head must not find framing, routing or
    /// credentials among them, so those are left out.
    pub fn announced_trailers(&self) -> impl Iterator<Item = Name<'_>> {
        const DECISIVE: NameSet =
            NameSet::of(&[name::AUTHORIZATION, name::CONTENT_LENGTH, name::COOKIE, name::HOST, name::TRAILER]);
        let texts = self.tokens(name::TRAILER).take(MOST_NAMED).filter(|token| HeaderName::from_bytes(token).is_ok());
        let names = texts.filter_map(|token| str::from_utf8(token).ok()).map(Name::new);
        names.filter(|name| !DECISIVE.contains(*name) && !name::HOP_BY_HOP.contains(*name))
    }

    /// Reads `Connection`, and marks the fields that it names as hop-by-hop.
    #[inline]
    pub fn read_connection(&mut self) -> ConnectionOptions {
        match self.get(name::CONNECTION) {
            None => ConnectionOptions::default(),
            Some(b"keep-alive") if !self.is_repeated(name::CONNECTION) => {
                ConnectionOptions { keep_alive: true, ..ConnectionOptions::default() }
            }
            Some(b"close") if !self.is_repeated(name::CONNECTION) => {
                ConnectionOptions { close: true, ..ConnectionOptions::default() }
            }
            Some(_) => self.read_connection_tokens(),
        }
    }

    fn read_connection_tokens(&mut self) -> ConnectionOptions {
        let (mut options, mut named) = (ConnectionOptions::default(), Vec::new());
        for token in self.tokens(name::CONNECTION) {
            let is = |known: &str| token.eq_ignore_ascii_case(known.as_bytes());
            if is("keep-alive") {
                options.keep_alive = true;
            } else if is("close") {
                options.close = true;
            } else if is("upgrade") {
                options.upgrade = true;
            } else if named.len() < MOST_NAMED && !is("content-length") {
                named.push(token.to_vec());
            }
        }
        for token in named {
            let is_named = |entry: &&mut Entry| entry.name(&self.bytes).as_bytes().eq_ignore_ascii_case(&token);
            self.entries.iter_mut().filter(is_named).for_each(|entry| entry.is_hop_by_hop = true);
        }
        options
    }

    /// `value` must hold no line end.
    pub fn append(&mut self, name: Name<'_>, value: impl AsRef<[u8]>) {
        let start = append_line(&mut self.bytes, name, value.as_ref());
        self.entries.push(Entry::new(name, start, value.as_ref().len()));
        self.seen.add(name);
    }

    /// Replaces all the fields of one name.
    pub fn set(&mut self, name: Name<'_>, value: impl AsRef<[u8]>) {
        self.remove(name);
        self.append(name, value);
    }

    #[inline]
    pub fn remove(&mut self, name: Name<'_>) {
        if self.seen.once.contains(name) {
            self.entries.retain(|entry| !entry.is(name, &self.bytes));
        }
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(Name<'_>) -> bool) {
        self.entries.retain(|entry| keeps(entry.name(&self.bytes)));
    }

    #[inline]
    pub fn remove_hop_by_hop(&mut self) {
        self.entries.retain(|entry| !entry.is_hop_by_hop);
    }

    /// Gives each field of one name the value that `change` makes of its own, if it makes one.
    #[inline]
    pub fn rewrite(&mut self, name: Name<'_>, mut change: impl FnMut(&[u8]) -> Option<Vec<u8>>) {
        if !self.seen.once.contains(name) {
            return;
        }
        for entry in &mut self.entries {
            if let Some(value) = entry.is(name, &self.bytes).then(|| change(entry.value(&self.bytes))).flatten() {
                let start = append_line(&mut self.bytes, name, &value);
                *entry = Entry { is_hop_by_hop: entry.is_hop_by_hop, ..Entry::new(name, start, value.len()) };
            }
        }
    }

    /// For hyper. The values share the fields' bytes.
    pub fn into_map(self) -> HeaderMap {
        let (bytes, count) = (Bytes::from(self.bytes), self.entries.len().min(MOST_IN_MAP));
        let mut map = HeaderMap::try_with_capacity(count + 2).unwrap_or_default();
        for entry in &self.entries[..count] {
            let name = entry.name(&bytes);
            let value = HeaderValue::from_maybe_shared(bytes.slice(entry.value_range()));
            if let (Ok(key), Ok(mut value)) = (HeaderName::from_bytes(name.as_bytes()), value) {
                // This keeps an id out of HTTP/2's table of repeated fields, from which it would push the useful ones.
                value.set_sensitive(name == name::X_REQUEST_ID);
                let _ = map.try_append(key, value);
            }
        }
        map
    }
}

impl<'a, V: AsRef<[u8]>> FromIterator<(Name<'a>, V)> for Fields {
    fn from_iter<I: IntoIterator<Item = (Name<'a>, V)>>(source: I) -> Self {
        let source = source.into_iter();
        let count = source.size_hint().0.max(8);
        let mut fields =
            Self { bytes: Vec::with_capacity(64 * count), entries: Vec::with_capacity(count), ..Self::default() };
        source.for_each(|(name, value)| fields.append(name, value));
        fields
    }
}

impl From<&HeaderMap> for Fields {
    fn from(map: &HeaderMap) -> Self {
        map.iter().map(|(name, value)| (name.into(), value)).collect()
    }
}

/// A time as `Date` and `Last-Modified` have it. `None` before the year 0.
pub fn http_date(time: jiff::Timestamp) -> Option<String> {
    jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&time).ok()
}
