//! Making the start of a body readable: decompressed, masked and, if it is JSON, indented.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use serde::Serialize;
use serde::de::IgnoredAny;
use zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::exchange::{Message, REPLY_BODY_LIMIT};
use super::secrets::Secrets;
use crate::message::name;
use crate::telemetry::mask;

/// How much of a body the page shows.
const SHOWN: usize = REPLY_BODY_LIMIT;
/// Deeper JSON is indented no further, or a row of brackets would grow to gigabytes.
const MAX_INDENT: usize = 16;
/// The 8 MiB that HTTP allows a zstd window.
const ZSTD_WINDOW_LOG: u32 = 23;

#[derive(Serialize)]
pub struct BodyView {
    /// As it travelled, so far.
    bytes: u64,
    text: String,
    /// How `text` differs from the body.
    notes: Vec<String>,
}

pub fn view(message: &Message, secrets: Secrets) -> BodyView {
    let mut view = BodyView { bytes: message.length, text: String::new(), notes: Vec::new() };
    if message.length == 0 {
        return view;
    }
    let mut plain = match decode(message, SHOWN + 1) {
        Ok(plain) => plain,
        Err(coding) => return BodyView { notes: vec![format!("encoded as {coding}, not shown")], ..view },
    };
    let is_cut = plain.len() > SHOWN || message.length > message.start.len() as u64;
    plain.truncate(SHOWN);
    let media_type = message.headers.get(name::CONTENT_TYPE).unwrap_or_default();
    if is_binary(&plain) && !media_type.starts_with(b"multipart/") {
        return BodyView { notes: vec!["binary, not shown".into()], ..view };
    }
    view.notes.extend(coding(message).map(|coding| format!("decoded from {coding}")));
    if is_cut {
        view.notes.push("only the start is shown".into());
    }
    let masked = secrets.body(&plain);
    view.text = String::from_utf8_lossy(&if is_json(&masked) { indent(&masked) } else { masked }).into();
    view
}

fn coding(message: &Message) -> Option<String> {
    let name = String::from_utf8_lossy(message.headers.get(name::CONTENT_ENCODING)?).to_ascii_lowercase();
    Some(name).filter(|name| name != "identity")
}

/// Up to `limit` bytes of the body, without its `Content-Encoding`. The error is a coding that could not be undone.
pub fn decode(message: &Message, limit: usize) -> Result<Vec<u8>, String> {
    let (kept, mut out) = (message.start.as_slice(), Vec::new());
    let Some(coding) = coding(message) else { return Ok(kept[..kept.len().min(limit)].into()) };
    // Only the start may have been kept. A decoder fails where that ends, and what it wrote before is good.
    match coding.as_str() {
        "gzip" | "x-gzip" => _ = MultiGzDecoder::new(kept).take(limit as u64).read_to_end(&mut out),
        "deflate" => _ = ZlibDecoder::new(kept).take(limit as u64).read_to_end(&mut out),
        "zstd" => out = decode_zstd(kept, limit).unwrap_or_default(),
        _ => {}
    }
    if out.is_empty() { Err(coding) } else { Ok(out) }
}

fn decode_zstd(kept: &[u8], limit: usize) -> Option<Vec<u8>> {
    let (mut decoder, mut out) = (DCtx::try_create()?, vec![0; limit]);
    decoder.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_LOG)).ok()?;
    let (mut source, mut sink) = (InBuffer::around(kept), OutBuffer::around(out.as_mut_slice()));
    // Zero means that a frame has ended, and another may follow.
    while decoder.decompress_stream(&mut sink, &mut source) == Ok(0) && source.pos() < kept.len() {}
    let length = sink.pos();
    out.truncate(length);
    Some(out)
}

/// Text in another encoding than UTF-8 has a few invalid bytes, and so has text that is cut off.
fn is_binary(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    bytes.contains(&0) || invalid > 3 + bytes.len() / 5
}

/// Whether it is JSON, lines of JSON, or the start of either.
fn is_json(bytes: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..]) && values.find_map(Result::err).is_none_or(|it| it.is_eof())
}

/// Changes only white space, so that a long number, an escape or a repeated name shows as it was sent.
fn indent(json: &[u8]) -> Vec<u8> {
    let (mut out, mut depth) = (Vec::new(), 0_usize);
    let mut previous: &[u8] = b"";
    for token in mask::json_tokens(json).filter(|token| !token.trim_ascii().is_empty()) {
        let (has_opened, closes) = (matches!(previous, b"{" | b"["), matches!(token, b"}" | b"]"));
        let is_next_value = depth == 0 && !previous.is_empty();
        depth = depth.saturating_sub(closes.into());
        if has_opened != closes || previous == b"," || is_next_value {
            out.push(b'\n');
            out.resize(out.len() + 2 * depth.min(MAX_INDENT), b' ');
        } else if previous == b":" {
            out.push(b' ');
        }
        out.extend_from_slice(token);
        depth += usize::from(matches!(token, b"{" | b"["));
        previous = token;
    }
    out
}
