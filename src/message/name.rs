//! The names of header fields. Those that most requests make the router look at are recognised once, and compared by
//! number from then on.

use std::fmt;
use std::ops::{BitAnd, BitOr};

use http::HeaderName;

/// A name as it was written. Two are equal if they differ in case alone.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    text: &'a [u8],
    kind: Kind,
}

macro_rules! known_names {
    ($($constant:ident = $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "each is named after its constant")]
        pub(super) enum Kind {
            Other,
            $($constant),*
        }

        $(const _: () = assert!((Kind::$constant as u32) < u32::BITS, "a `NameSet` has a bit for each");)*
        $(pub const $constant: Name<'static> = Name { text: $text, kind: Kind::$constant };)*

        /// The compiler turns this into a jump by length.
        #[inline(always)]
        const fn kind_of(text: &[u8]) -> Kind {
            $(if spells(text, $text) {
                return Kind::$constant;
            })*
            Kind::Other
        }
    };
}

known_names! {
    ACCEPT = b"Accept",
    ACCEPT_ENCODING = b"Accept-Encoding",
    AUTHORIZATION = b"Authorization",
    CACHE_CONTROL = b"Cache-Control",
    CONNECTION = b"Connection",
    CONTENT_ENCODING = b"Content-Encoding",
    CONTENT_LENGTH = b"Content-Length",
    CONTENT_TYPE = b"Content-Type",
    COOKIE = b"Cookie",
    DATE = b"Date",
    EXPECT = b"Expect",
    HOST = b"Host",
    HTTP2_SETTINGS = b"HTTP2-Settings",
    KEEP_ALIVE = b"Keep-Alive",
    LOCATION = b"Location",
    PROXY_AUTHENTICATE = b"Proxy-Authenticate",
    PROXY_AUTHORIZATION = b"Proxy-Authorization",
    PROXY_CONNECTION = b"Proxy-Connection",
    REFERER = b"Referer",
    REFRESH = b"Refresh",
    SERVER = b"Server",
    TE = b"TE",
    TRAILER = b"Trailer",
    TRANSFER_ENCODING = b"Transfer-Encoding",
    UPGRADE = b"Upgrade",
    USER_AGENT = b"User-Agent",
    VARY = b"Vary",
    X_FORWARDED_FOR = b"X-Forwarded-For",
    X_FORWARDED_HOST = b"X-Forwarded-Host",
    X_FORWARDED_PROTO = b"X-Forwarded-Proto",
    X_REQUEST_ID = b"X-Request-Id",
}

pub const ACCEPT_RANGES: Name<'static> = Name::new("Accept-Ranges");
pub const ALLOW: Name<'static> = Name::new("Allow");
pub const CONTENT_RANGE: Name<'static> = Name::new("Content-Range");
pub const ETAG: Name<'static> = Name::new("ETag");
pub const IF_MATCH: Name<'static> = Name::new("If-Match");
pub const IF_MODIFIED_SINCE: Name<'static> = Name::new("If-Modified-Since");
pub const IF_NONE_MATCH: Name<'static> = Name::new("If-None-Match");
pub const IF_RANGE: Name<'static> = Name::new("If-Range");
pub const IF_UNMODIFIED_SINCE: Name<'static> = Name::new("If-Unmodified-Since");
pub const LAST_MODIFIED: Name<'static> = Name::new("Last-Modified");
pub const ORIGIN: Name<'static> = Name::new("Origin");
pub const RANGE: Name<'static> = Name::new("Range");
pub const RETRY_AFTER: Name<'static> = Name::new("Retry-After");
pub const SET_COOKIE: Name<'static> = Name::new("Set-Cookie");
pub const WWW_AUTHENTICATE: Name<'static> = Name::new("WWW-Authenticate");
pub const X_REAL_IP: Name<'static> = Name::new("X-Real-IP");

/// The fields that are about one connection, so that a gateway never passes them on. The router itself answers `Expect`.
pub const HOP_BY_HOP: NameSet = NameSet::of(&[
    CONNECTION,
    EXPECT,
    HTTP2_SETTINGS,
    KEEP_ALIVE,
    PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION,
    PROXY_CONNECTION,
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
]);

/// Whoever sends a message writes these from its body, and never copies them.
pub const FRAMING: NameSet = NameSet::of(&[CONTENT_LENGTH, TRANSFER_ENCODING]);

/// Compares eight bytes at a time. Setting one bit folds the case of a letter, and turns no other byte of a token into a
/// letter, a digit or a dash.
#[inline(always)]
const fn spells(text: &[u8], known: &[u8]) -> bool {
    if text.len() != known.len() {
        return false;
    }
    let mut at = 0;
    while at + 8 < known.len() {
        if folded_word(text, at) != folded_word(known, at) {
            return false;
        }
        at += 8;
    }
    let last = known.len().saturating_sub(8);
    folded_word(text, last) == folded_word(known, last)
}

#[inline(always)]
const fn folded_word(text: &[u8], start: usize) -> u64 {
    let (rest, mut word) = (text.split_at(start).1, [0; 8]);
    let length = if rest.len() < 8 { rest.len() } else { 8 };
    word.split_at_mut(length).0.copy_from_slice(rest.split_at(length).0);
    u64::from_le_bytes(word) | 0x2020_2020_2020_2020
}

impl<'a> Name<'a> {
    /// `text` must be a token, as the parsers and the configuration make sure.
    pub const fn new(text: &'a str) -> Self {
        Self::recognise(text)
    }

    /// The same for the one loop in which a call would count.
    #[inline(always)]
    pub(super) const fn recognise(text: &'a str) -> Self {
        Self { text: text.as_bytes(), kind: kind_of(text.as_bytes()) }
    }

    #[inline]
    pub(super) fn of_kind(text: &'a [u8], kind: Kind) -> Self {
        Self { text, kind }
    }

    #[inline]
    pub(super) fn kind(self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.text
    }

    pub fn to_lowercase(self) -> String {
        self.to_string().to_ascii_lowercase()
    }

    /// Whether the router has a number for it, so that a `NameSet` can hold it.
    #[inline]
    pub fn is_known(self) -> bool {
        self.kind != Kind::Other
    }

    /// Whether the two are equal once underscores are read as dashes, as many frameworks read them.
    pub fn resembles(self, other: Name<'_>) -> bool {
        let fold = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        self.text.len() == other.text.len() && self.text.iter().map(fold).eq(other.text.iter().map(fold))
    }
}

impl PartialEq<Name<'_>> for Name<'_> {
    #[inline]
    fn eq(&self, other: &Name<'_>) -> bool {
        self.kind == other.kind && (self.is_known() || self.text.eq_ignore_ascii_case(other.text))
    }
}

impl<'a> From<&'a HeaderName> for Name<'a> {
    fn from(name: &'a HeaderName) -> Self {
        Self::new(name.as_str())
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.text).fmt(out)
    }
}

/// Some of the known names. It takes all other names for one and the same.
#[derive(Clone, Copy, Default)]
pub struct NameSet(u32);

impl NameSet {
    pub const fn of(mut names: &[Name<'_>]) -> Self {
        let mut set = Self(0);
        while let [first, rest @ ..] = names {
            (set, names) = (set.with(*first), rest);
        }
        set
    }

    #[inline]
    pub const fn with(self, name: Name<'_>) -> Self {
        Self(self.0 | 1 << name.kind as u32)
    }

    #[inline]
    pub fn contains(self, name: Name<'_>) -> bool {
        self.0 & 1 << name.kind as u32 != 0
    }
}

impl BitOr for NameSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for NameSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
