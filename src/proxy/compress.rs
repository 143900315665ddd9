//! Which replies are compressed.

use std::sync::atomic::AtomicUsize;

use http::response::Parts;
use http::{HeaderValue, Method, StatusCode, Version, header};

use super::compressor::Compressor;
use super::encoder::Coding;
use crate::budget::{Permit, share};
use crate::config::Compression;
use crate::fields::{has_token, tokens};

/// A reply up to this length mostly fits the buffers on its way out, and so holds its compressor for a moment only.
const BRIEF: u64 = 256 << 10;

/// The replies that hold a compressor. Pages, watches and downloads are counted apart, so that no kind starves another.
static SHORT: AtomicUsize = AtomicUsize::new(0);
static OPEN_ENDED: AtomicUsize = AtomicUsize::new(0);
static LONG: AtomicUsize = AtomicUsize::new(0);

/// Decides on compression, and changes the head to match. `length` is that of the body that follows.
#[inline]
pub fn negotiate(
    rules: &Compression,
    request: &http::request::Parts,
    head: &mut Parts,
    length: Option<u64>,
) -> Option<Box<Compressor>> {
    if !rules.enabled {
        return None;
    }
    // These describe a reply that they do not carry, and caches need the same `Vary` on them as on that reply.
    let only_describes =
        request.method == Method::HEAD || matches!(head.status, StatusCode::NOT_MODIFIED | StatusCode::PARTIAL_CONTENT);
    let length = if only_describes { described_length(head) } else { length };
    if length.is_some_and(|length| length < rules.min_size.0.max(1)) || !is_compressible(rules, head) {
        return None;
    }
    if !has_token(&head.headers, header::VARY, "accept-encoding") {
        head.headers.try_append(header::VARY, HeaderValue::from_static("Accept-Encoding")).ok()?;
    }
    // A compressed reply has no length, and to HTTP/1.0 that would cost the connection.
    if only_describes || request.version == Version::HTTP_10 || !share::may_compress() {
        return None;
    }
    let coding = preferred(request.headers.get(header::ACCEPT_ENCODING)?)?;
    let permit = match length {
        Some(..=BRIEF) => Permit::take(&SHORT, share::compressors())?,
        Some(_) => Permit::take(&LONG, rules.max_streams)?,
        None => Permit::take(&OPEN_ENDED, rules.max_streams)?,
    };
    let name = if coding == Coding::Gzip { "gzip" } else { "zstd" };
    head.headers.try_insert(header::CONTENT_ENCODING, HeaderValue::from_static(name)).ok()?;
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::ACCEPT_RANGES);
    if let Some(tag) = head.headers.get_mut(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))
        && let Ok(weak) = HeaderValue::try_from([b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
    Some(Compressor::new(coding, permit))
}

/// The length of the whole reply, if a head without it says.
fn described_length(head: &Parts) -> Option<u64> {
    let text = match head.status {
        StatusCode::NOT_MODIFIED => return None,
        StatusCode::PARTIAL_CONTENT => head.headers.get(header::CONTENT_RANGE)?.to_str().ok()?.rsplit('/').next()?,
        _ => head.headers.get(header::CONTENT_LENGTH)?.to_str().ok()?,
    };
    text.parse().ok()
}

fn is_compressible(rules: &Compression, head: &Parts) -> bool {
    let value = head.headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let media_type = value.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
    let is = |pattern: &str| matches_type(pattern, media_type);
    // A 304 seldom names its type, so it may stand for anything.
    let may_be_any = media_type.is_empty() && head.status == StatusCode::NOT_MODIFIED;
    (may_be_any || rules.types.iter().any(|pattern| is(pattern)))
        && !is("text/event-stream")
        && !is("application/grpc*")
        && !head.headers.contains_key(header::CONTENT_ENCODING)
        && !has_token(&head.headers, header::CACHE_CONTROL, "no-transform")
}

fn matches_type(pattern: &str, media_type: &[u8]) -> bool {
    let pattern = pattern.as_bytes();
    if pattern.len() > media_type.len() + 1 {
        return false;
    }
    let alike = pattern.iter().zip(media_type).take_while(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs)).count();
    match (&pattern[alike..], &media_type[alike..]) {
        ([b'*', end @ ..], rest) => rest.len() >= end.len() && rest[rest.len() - end.len()..].eq_ignore_ascii_case(end),
        (pattern, rest) => pattern.is_empty() && rest.is_empty(),
    }
}

/// The coding with the higher weight; zstd if they are equal. `*` stands for gzip alone, which every client knows.
fn preferred(accepted: &HeaderValue) -> Option<Coding> {
    let weight =
        |wanted: &str| {
            tokens(accepted.as_bytes()).find_map(|item| {
                let mut parts = item.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
                parts.next().filter(|name| name.eq_ignore_ascii_case(wanted.as_bytes()))?;
                let weight = parts.find_map(|part| part.strip_prefix(b"q=").or(part.strip_prefix(b"Q=")));
                Some(weight.map_or(1.0, |text| {
                    str::from_utf8(text).ok().and_then(|text| text.parse::<f32>().ok()).unwrap_or(0.0)
                }))
            })
        };
    let (zstd, gzip) = (weight("zstd").unwrap_or(0.0), weight("gzip").or_else(|| weight("*")).unwrap_or(0.0));
    if zstd > 0.0 && zstd >= gzip { Some(Coding::Zstd) } else { (gzip > 0.0).then_some(Coding::Gzip) }
}
