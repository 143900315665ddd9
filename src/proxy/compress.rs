//! Which replies are compressed.

use std::sync::atomic::AtomicUsize;

use http::{Method, StatusCode, Version};

use super::compressor::Compressor;
use super::encoder::Coding;
use crate::budget::{Permit, share};
use crate::config::Compression;
use crate::message::{Body, Reply, name, tokens};
use crate::route::Request;
use crate::upstream::ReplyBody;

/// A reply up to this length mostly fits the buffers on its way out, and so holds its compressor for a moment only.
const BRIEF: u64 = 256 << 10;

/// The replies that hold a compressor. Pages, watches and downloads are counted apart, so that no kind starves another.
static SHORT: AtomicUsize = AtomicUsize::new(0);
static OPEN_ENDED: AtomicUsize = AtomicUsize::new(0);
static LONG: AtomicUsize = AtomicUsize::new(0);

/// Compresses a reply if its type, its length and the client allow that.
#[inline]
pub fn negotiate(rules: &Compression, request: Request<'_>, reply: &mut Reply<ReplyBody>) {
    if !rules.enabled {
        return;
    }
    // These describe a reply that they do not carry, and caches need the same `Vary` on them as on that reply.
    let only_describes = request.head.method == Method::HEAD
        || matches!(reply.status, StatusCode::NOT_MODIFIED | StatusCode::PARTIAL_CONTENT);
    let length = if only_describes { described_length(reply) } else { reply.body.remaining() };
    if length.is_some_and(|length| length < rules.min_size.0.max(1))
        || !is_compressible(rules, reply)
        || request.is_grpc()
    {
        return;
    }
    if !reply.fields.has_token(name::VARY, "accept-encoding") {
        reply.fields.append(name::VARY, "Accept-Encoding");
    }
    // A compressed reply has no length, and to HTTP/1.0 that would cost the connection.
    if only_describes || request.head.version == Version::HTTP_10 || !share::may_compress() {
        return;
    }
    let Some(coding) = request.head.fields.get(name::ACCEPT_ENCODING).and_then(preferred) else { return };
    let permit = match length {
        Some(..=BRIEF) => Permit::take(&SHORT, share::compressors()),
        Some(_) => Permit::take(&LONG, rules.max_streams),
        None => Permit::take(&OPEN_ENDED, rules.max_streams),
    };
    let Some(permit) = permit else { return };
    reply.fields.append(name::CONTENT_ENCODING, if coding == Coding::Gzip { "gzip" } else { "zstd" });
    reply.fields.remove(name::CONTENT_LENGTH);
    reply.fields.remove(name::ACCEPT_RANGES);
    reply.fields.rewrite(name::ETAG, |tag| (!tag.starts_with(b"W/")).then(|| [b"W/", tag].concat()));
    reply.body = ReplyBody::Stream(Compressor::new(std::mem::take(&mut reply.body), coding, permit));
}

/// The length of the whole reply, if a head without it says.
fn described_length<B>(reply: &Reply<B>) -> Option<u64> {
    let text = match reply.status {
        StatusCode::NOT_MODIFIED => return None,
        StatusCode::PARTIAL_CONTENT => reply.fields.text(name::CONTENT_RANGE)?.rsplit('/').next()?,
        _ => reply.fields.text(name::CONTENT_LENGTH)?,
    };
    text.parse().ok()
}

fn is_compressible<B>(rules: &Compression, reply: &Reply<B>) -> bool {
    let value = reply.fields.get(name::CONTENT_TYPE).unwrap_or_default();
    let media_type = value.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
    let is = |pattern: &str| matches_type(pattern, media_type);
    // A 304 seldom names its type, so it may stand for anything.
    let may_be_any = media_type.is_empty() && reply.status == StatusCode::NOT_MODIFIED;
    (may_be_any || rules.types.iter().any(|pattern| is(pattern)))
        && !is("text/event-stream")
        && !is("application/grpc*")
        && !reply.fields.contains(name::CONTENT_ENCODING)
        && !reply.fields.has_token(name::CACHE_CONTROL, "no-transform")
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

pub fn accepts_gzip(request: Request<'_>) -> bool {
    request.head.fields.get(name::ACCEPT_ENCODING).is_some_and(|accepted| weights(accepted).1 > 0.0)
}

/// The coding with the higher weight; zstd if they are equal.
fn preferred(accepted: &[u8]) -> Option<Coding> {
    let (zstd, gzip) = weights(accepted);
    if zstd > 0.0 && zstd >= gzip { Some(Coding::Zstd) } else { (gzip > 0.0).then_some(Coding::Gzip) }
}

/// The weights of zstd and of gzip. `*` stands for gzip alone, which every client knows.
fn weights(accepted: &[u8]) -> (f32, f32) {
    let weight =
        |wanted: &str| {
            tokens(accepted).find_map(|item| {
                let mut parts = item.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
                parts.next().filter(|name| name.eq_ignore_ascii_case(wanted.as_bytes()))?;
                let weight = parts.find_map(|part| part.strip_prefix(b"q=").or(part.strip_prefix(b"Q=")));
                Some(weight.map_or(1.0, |text| {
                    str::from_utf8(text).ok().and_then(|text| text.parse::<f32>().ok()).unwrap_or(0.0)
                }))
            })
        };
    (weight("zstd").unwrap_or(0.0), weight("gzip").or_else(|| weight("*")).unwrap_or(0.0))
}
