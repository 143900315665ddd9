//! A request's head.

use std::borrow::Cow;

use http::request::Parts;
use http::uri::Authority;
use http::{Extensions, Method, Uri, Version};
use percent_encoding::percent_encode_byte;

use super::fields::{ConnectionOptions, Fields};
use super::name;
use crate::scan;

#[derive(Clone, Default)]
pub struct RequestHead {
    pub method: Method,
    /// The path and query. It holds only what a `Uri` can.
    target: Box<str>,
    path_length: u32,
    pub version: Version,
    pub fields: Fields,
    pub connection: ConnectionOptions,
    /// Only if the target was a whole URL, as it always is in HTTP/2.
    pub authority: Option<Box<Authority>>,
    pub extensions: Extensions,
}

impl RequestHead {
    /// `None` unless `target` is one. It is as the request line has it, without spaces or control characters.
    #[inline]
    pub fn new(method: Method, target: &str, version: Version, fields: Fields) -> Option<Self> {
        // Comparisons without branches compile to vector instructions.
        let is_unusual = |byte: u8| (byte >= 0x7f) | b"#<>`\"".iter().fold(false, |is, it| is | (byte == *it));
        if target.starts_with('/') && !scan::any(target.as_bytes(), is_unusual) {
            return Some(Self::with_path(method, target, version, fields));
        }
        Some(Self::with_uri(method, &Uri::try_from(&*escape_target(target.as_bytes())).ok()?, version, fields))
    }

    #[inline]
    fn with_path(method: Method, target: &str, version: Version, mut fields: Fields) -> Self {
        let path_length = memchr::memchr(b'?', target.as_bytes()).unwrap_or(target.len()) as u32;
        let (connection, extensions) = (fields.read_connection(), Extensions::new());
        Self { method, target: target.into(), path_length, version, fields, connection, authority: None, extensions }
    }

    fn with_uri(method: Method, uri: &Uri, version: Version, fields: Fields) -> Self {
        let target = match uri.path_and_query().map_or("", |target| target.as_str()) {
            // A path that is empty but for its query needs its slash.
            query if query.starts_with('?') => format!("/{query}").into(),
            target => Cow::Borrowed(target),
        };
        Self { authority: uri.authority().cloned().map(Box::new), ..Self::with_path(method, &target, version, fields) }
    }

    /// The path and query, as they were sent.
    #[inline]
    pub fn target(&self) -> &str {
        &self.target
    }

    #[inline]
    pub fn path(&self) -> &str {
        &self.target[..self.path_length as usize]
    }

    #[inline]
    pub fn query(&self) -> Option<&str> {
        self.target.get(self.path_length as usize + 1..)
    }

    /// A copy that announces no body.
    pub fn without_body(&self) -> Self {
        let mut head = self.clone();
        head.fields.retain(|name| !name::FRAMING.contains(name));
        head
    }
}

impl From<&Parts> for RequestHead {
    fn from(parts: &Parts) -> Self {
        Self::with_uri(parts.method.clone(), &parts.uri, parts.version, Fields::from(&parts.headers))
    }
}

/// Escapes the bytes that nginx takes in a target and a `Uri` does not, as a browser would have. Spaces and control
/// characters stay as they are, and are refused.
pub fn escape_target(target: &[u8]) -> Cow<'_, [u8]> {
    let query_start = memchr::memchr(b'?', target).unwrap_or(target.len());
    let is_utf8 = str::from_utf8(target).is_ok();
    let needs_escape = |(at, byte): (usize, &u8)| match byte {
        b'<' | b'>' => true,
        b'`' => at < query_start,
        b'"' => at > query_start,
        _ => !byte.is_ascii() && !is_utf8,
    };
    if !target.iter().enumerate().any(needs_escape) {
        return target.into();
    }
    let escape = |(at, byte)| match needs_escape((at, byte)) {
        true => percent_encode_byte(*byte).as_bytes(),
        false => std::slice::from_ref(byte),
    };
    target.iter().enumerate().flat_map(escape).copied().collect()
}
