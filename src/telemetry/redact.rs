//! Keeping credentials in URLs out of logs, traces and pages.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::{memchr, memchr2_iter};
use percent_encoding::percent_decode;
use regex::bytes::Regex;

use super::secret::{MASK, is_secret_parameter};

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
    while let Some(equals) = memchr(b'=', &url[at..]).map(|found| at + found) {
        let name = url[at..equals].rsplit(|byte| matches!(byte, b'?' | b'&' | b';' | b'#')).next().unwrap_or_default();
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

/// A `return_url` can hold another URL with secrets of its own.
fn hides_secret(value: &[u8]) -> bool {
    if !value.contains(&b'%') {
        return false;
    }
    let once: Cow<'_, [u8]> = percent_decode(value).into();
    let twice: Cow<'_, [u8]> = percent_decode(&once).into();
    let pairs = twice.split(|byte| matches!(byte, b'?' | b'&' | b';' | b'#'));
    pairs.skip(1).any(|pair| memchr(b'=', pair).is_some_and(|at| is_secret_parameter(&pair[..at], &pair[at + 1..])))
}
