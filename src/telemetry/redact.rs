//! Keeping credentials in URLs out of logs, traces and pages.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::{memchr, memchr2, memchr2_iter, memmem};
use percent_encoding::percent_decode;
use regex::bytes::Regex;

use super::secret::{MASK, is_secret, is_secret_parameter};

/// The user and password of a URL, also of one that is escaped into a path, as Argo CD's repositories are.
static USER_INFO: LazyLock<Regex> = LazyLock::new(|| {
    // A slash that is escaped as often as those of `://` ends the host. One that is escaped more is part of the password.
    let escaped_never_once_or_twice = r"(?ix-u)
          ((?: : | %3A) //) [^/?\#&]+ (@|%40)
        | ((?: : | %3A) %2F%2F) (?:[^/?\#&%]|%[^2]|%2[^F])+ (@|%40)
        | ((?: : | %3A | %253A) %252F%252F) (?:[^/?\#&%]|%[^2]|%25[^2]|%252[^F])+ (@|%40|%2540)";
    Regex::new(escaped_never_once_or_twice).expect("the pattern is a constant")
});

/// A request target or a `Referer`, with the values of secret parameters masked.
#[inline]
pub fn redact(url: &[u8]) -> Cow<'_, [u8]> {
    if crate::scan::any(url, |byte| (byte == b'=') | (byte == b'@') | (byte == b'%')) { mask(url) } else { url.into() }
}

fn mask(url: &[u8]) -> Cow<'_, [u8]> {
    let is_at_sign =
        |rest: &[u8]| matches!(rest, [b'@', ..] | [b'%', b'4', b'0', ..] | [b'%', b'2', b'5', b'4', b'0', ..]);
    let has_user = memchr2_iter(b'@', b'%', url).any(|at| is_at_sign(&url[at..]));
    let url = if has_user { USER_INFO.replace_all(url, &b"$1$3${5}REDACTED$2$4$6"[..]) } else { url.into() };
    let (mut out, mut copied, mut at) = (Vec::new(), 0, 0);
    let next = |from: usize, ends: &[u8]| {
        url[from..].iter().position(|it| ends.contains(it)).map_or(url.len(), |it| from + it)
    };
    let end_of_path = next(0, b"?");
    while let Some(equals) = memchr(b'=', &url[at..]).map(|found| at + found) {
        let name_starts_after: &[u8] = if equals < end_of_path { b"/&;#" } else { b"?&;#" };
        let name = url[at..equals].rsplit(|byte| name_starts_after.contains(byte)).next().unwrap_or_default();
        at = next(equals, b"?&;#");
        let value = &url[equals + 1..at];
        if !value.is_empty() && (is_secret_parameter(name, value) || hides_secret(value)) {
            // `;` and `?` may be part of the secret.
            at = next(at, b"&#");
            out.extend_from_slice(&url[copied..=equals]);
            out.extend_from_slice(MASK);
            copied = at;
        }
    }
    if out.is_empty() { url } else { [&out, &url[copied..]].concat().into() }
}

/// A value can hold another URL or JSON, with secrets of its own.
fn hides_secret(value: &[u8]) -> bool {
    if memchr2(b'%', b'"', value).is_none() {
        return false;
    }
    let once: Cow<'_, [u8]> = percent_decode(value).into();
    let twice: Cow<'_, [u8]> = percent_decode(&once).into();
    let mut pairs = twice.split(|byte| matches!(byte, b'?' | b'&' | b';' | b'#')).skip(1);
    let mut members = twice.split(|byte| matches!(byte, b'{' | b',' | b'}')).skip(1);
    pairs.any(|pair| memchr(b'=', pair).is_some_and(|at| is_secret_parameter(&pair[..at], &pair[at + 1..])))
        || members.any(|it| memmem::find(it, b"\":").is_some_and(|at| is_secret(&it[..at], &it[at + 2..])))
}
