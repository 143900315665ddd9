//! What the log can tell of a request whose head was refused, or never came whole.

use http::{Method, Version};

use super::head::{field_lines, parse_field};
use crate::message::{Name, RequestHead};

/// What stands for a method or a target that could not be read.
const UNKNOWN: &str = "-";
/// A log line needs no more than are among these.
const MOST_FIELDS: usize = 100;

pub struct Refused {
    /// Its own target is empty, since that cannot hold every text.
    pub head: RequestHead,
    pub target: Vec<u8>,
}

impl Refused {
    pub fn unknown(version: Version) -> Self {
        let mut head = RequestHead::default();
        (head.method, head.version) = (Method::from_bytes(UNKNOWN.as_bytes()).unwrap_or_default(), version);
        Self { head, target: UNKNOWN.into() }
    }

    /// Takes the parts that are in order. `head` may end anywhere.
    pub(super) fn read(head: &[u8]) -> Self {
        let Some(line) = request_line(head) else { return Self::unknown(Version::HTTP_11) };
        let mut refused = Self::unknown(line.version().unwrap_or(Version::HTTP_11));
        // Credentials are known by what surrounds them, so a target that is cut short ends before any could begin.
        let is_safe = |byte: &&u8| !line.rest.is_empty() || !b"?#;:%=".contains(byte);
        // What follows a space or a stray line end may be a header, and not part of the target.
        let target = line.target.iter().take_while(|byte| !byte.is_ascii_whitespace());
        (refused.target, refused.head.method) = (target.take_while(is_safe).copied().collect(), line.method);
        for (name, value) in field_lines(head).take(MOST_FIELDS).filter_map(parse_field) {
            refused.head.fields.append(Name::new(&name), value);
        }
        refused
    }
}

pub(super) struct RequestLine<'a> {
    pub method: Method,
    pub target: &'a [u8],
    /// What follows the target, with the line's end. It is empty if the line is cut short.
    pub rest: &'a [u8],
}

/// Splits a head's first line, however malformed. `None` for bytes that are no request at all. Those stay out of the log,
/// since they could be part of a body.
pub(super) fn request_line(head: &[u8]) -> Option<RequestLine<'_>> {
    let line = head.split_inclusive(|byte| *byte == b'\n').next()?;
    let (method, rest) = line.split_at(memchr::memchr(b' ', line)?);
    let rest = &rest[rest.iter().take_while(|byte| **byte == b' ').count()..];
    let version_start = memchr::memmem::rfind(rest, b" HTTP/");
    let target = rest[..version_start.unwrap_or(rest.len())].trim_ascii_end();
    let method = Method::from_bytes(method).ok().filter(|_| target.starts_with(b"/") || version_start.is_some())?;
    Some(RequestLine { method, target, rest: &rest[target.len()..] })
}

impl RequestLine<'_> {
    pub fn version(&self) -> Option<Version> {
        match self.rest.trim_ascii() {
            b"HTTP/1.0" => Some(Version::HTTP_10),
            b"HTTP/1.1" => Some(Version::HTTP_11),
            _ => None,
        }
    }
}
