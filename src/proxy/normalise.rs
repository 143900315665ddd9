//! The checks and changes that every request's head goes through before it is routed.

use std::borrow::Cow;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Version, header};
use percent_encoding::percent_encode_byte;
use smallvec::SmallVec;

use crate::config::Config;
use crate::failure::Cause;
use crate::route::{Peer, X_FORWARDED_HOST, X_FORWARDED_PROTO};
use crate::scan;

/// Gives an HTTP/2 or absolute-form request the shape of any other, and checks the limits that hyper does not.
#[inline]
pub fn normalise(head: &mut Parts, peer: &Peer, config: &Config) -> Result<(), Cause> {
    let limits = &config.limits;
    let mut hosts = head.headers.get_all(header::HOST).iter();
    let (host, is_repeated) = (hosts.next(), hosts.next().is_some());
    let is_valid = |host: &[u8]| {
        !scan::any(host, |byte| !byte.is_ascii_graphic() | matches!(byte, b'/' | b'\\' | b'@' | b'?' | b'#'))
    };
    let is_missing = host.is_none_or(HeaderValue::is_empty) && head.version == Version::HTTP_11;
    if is_repeated || is_missing || host.is_some_and(|host| !is_valid(host.as_bytes())) {
        return Err(Cause::BadHost);
    }
    if let Some(authority) = head.uri.authority() {
        let host = HeaderValue::from_str(authority.as_str()).ok().filter(|host| is_valid(host.as_bytes()));
        head.headers.insert(header::HOST, host.ok_or(Cause::BadHost)?);
        // A path that is empty but for its query needs its slash.
        let target = head.uri.path_and_query().ok_or(Cause::BadPath)?;
        head.uri = match target.query().filter(|_| target.as_str().starts_with('?')) {
            Some(query) => format!("/?{query}").parse().map_err(|_| Cause::BadPath)?,
            None => target.clone().into(),
        };
    }
    if head.version == Version::HTTP_2 {
        join_cookies(&mut head.headers);
        let size: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        if head.headers.len() > limits.head_fields || size > limits.head_size.bytes() {
            return Err(Cause::HeadTooLarge);
        }
    }
    if !config.trusted_proxies.is_empty() && !config.trusts(peer.ip) {
        replace_forwarded(&mut head.headers, peer);
    }
    match head.uri.path_and_query() {
        Some(target) if target.as_str().len() > limits.target_size.bytes() => Err(Cause::TargetTooLong),
        _ if head.method == Method::CONNECT => Err(Cause::BadPath),
        _ => Ok(()),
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

/// Once the proxies in front are named, no other peer may say how its client came: not to the upstream, and not to
/// `requireHttps`.
fn replace_forwarded(headers: &mut HeaderMap, peer: &Peer) {
    let seen = [
        (&X_FORWARDED_PROTO, Some(HeaderValue::from_static(peer.scheme()))),
        (&X_FORWARDED_HOST, headers.get(header::HOST).cloned()),
    ];
    for (name, value) in seen {
        if let (Some(_claimed), Some(value)) = (headers.remove(name), value) {
            headers.insert(name, value);
        }
    }
}

/// HTTP/2 may send each cookie as a field of its own; HTTP/1.1 allows only one.
fn join_cookies(headers: &mut HeaderMap) {
    let crumbs: SmallVec<[&[u8]; 8]> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    let joined = (crumbs.len() > 1).then(|| HeaderValue::try_from(crumbs.join(&b"; "[..])).ok()).flatten();
    drop(crumbs);
    if let Some(joined) = joined {
        headers.insert(header::COOKIE, joined);
    }
}
