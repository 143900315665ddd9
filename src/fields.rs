//! What both sides of the proxy need to know about header fields.

use std::cell::Cell;

use http::{HeaderMap, HeaderName, header};

thread_local! {
    static SPARE: Cell<Option<HeaderMap>> = const { Cell::new(None) };
}

/// An empty map. It is the last request's if that has been recycled, which saves a reply two allocations.
#[inline]
pub fn new_map() -> HeaderMap {
    SPARE.take().unwrap_or_default()
}

#[inline]
pub fn recycle(mut map: HeaderMap) {
    // A large map would stay with some client's connection.
    if map.capacity() <= 48 {
        map.clear();
        SPARE.set(Some(map));
    }
}

/// The items of a comma-separated value.
#[inline]
pub fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

/// The items of all the fields of one name.
#[inline]
pub fn all_tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    headers.get_all(name).into_iter().flat_map(|value| tokens(value.as_bytes()))
}

pub fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    all_tokens(headers, name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// Appends a field's line, as HTTP/1 writes it. The spool stores fields in this form too.
#[inline]
pub fn write_field(out: &mut Vec<u8>, name: &HeaderName, value: &[u8]) {
    out.extend_from_slice(name.as_str().as_bytes());
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

/// Leaves one field of a name that may be there only once.
pub fn keep_last(headers: &mut HeaderMap, name: &HeaderName) {
    if let Some(last) = headers.get_all(name).iter().skip(1).last().cloned() {
        let _ = headers.try_insert(name, last);
    }
}

/// Whether a field is about one connection, so that a gateway never passes it on.
#[inline]
pub fn is_hop_by_hop(name: &HeaderName) -> bool {
    match *name {
        header::CONNECTION | header::UPGRADE | header::TE | header::TRANSFER_ENCODING => true,
        // hyper has answered `Expect` by the time the body flows.
        header::PROXY_AUTHORIZATION | header::PROXY_AUTHENTICATE | header::EXPECT => true,
        _ => matches!(name.as_str(), "keep-alive" | "proxy-connection" | "http2-settings"),
    }
}

/// What a message's `Connection` fields say.
#[derive(Default)]
pub struct ConnectionOptions {
    pub close: bool,
    pub keep_alive: bool,
    pub upgrade: bool,
    /// Further fields that are hop-by-hop in this message.
    pub named: Vec<HeaderName>,
}

impl ConnectionOptions {
    #[inline]
    pub fn of(headers: &HeaderMap) -> Self {
        let mut options = Self::default();
        headers.get_all(header::CONNECTION).iter().for_each(|value| options.add(value.as_bytes()));
        options
    }

    #[inline]
    pub fn add(&mut self, value: &[u8]) {
        for token in tokens(value) {
            let is = |known: &str| token.eq_ignore_ascii_case(known.as_bytes());
            if is("keep-alive") {
                self.keep_alive = true;
            } else if is("close") {
                self.close = true;
            } else if is("upgrade") {
                self.upgrade = true;
            } else if self.named.len() < 100 {
                // Each field is compared with each of these, so their number is bounded.
                self.named.extend(HeaderName::from_bytes(token).ok());
            }
        }
    }

    /// Whether the connection outlasts the message.
    pub fn persists(&self, version: http::Version) -> bool {
        !self.close && (self.keep_alive || version != http::Version::HTTP_10)
    }
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs =
        headers.get_all(header::COOKIE).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b';'));
    let mut values = pairs.filter_map(|pair| pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    str::from_utf8(values.next()?).ok()
}
