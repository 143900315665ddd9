//! Writing heads and chunks.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use http::{Method, Version};

use super::framing::Framing;
use crate::message::{Name, NameSet, Reply, http_date, name, write_field};

pub const LINE_END: &[u8] = b"\r\n";

#[inline]
pub fn write_request_line(out: &mut Vec<u8>, method: &Method, target: &str) {
    out.extend_from_slice(method.as_str().as_bytes());
    out.push(b' ');
    out.extend_from_slice(target.as_bytes());
    out.extend_from_slice(b" HTTP/1.1\r\n");
}

/// The status line and the fields, with a `Date` if they have none. A reply that has no body to send keeps the length that
/// it has announced, which describes another reply.
#[inline]
pub fn write_reply_start<B>(out: &mut Vec<u8>, reply: &Reply<B>, version: Version, framing: Option<Framing>) {
    out.extend_from_slice(if version == Version::HTTP_10 { b"HTTP/1.0 " } else { b"HTTP/1.1 " });
    out.extend_from_slice(reply.status.as_str().as_bytes());
    out.push(b' ');
    out.extend_from_slice(reply.reason.as_deref().or(reply.status.canonical_reason()).unwrap_or_default().as_bytes());
    out.extend_from_slice(LINE_END);
    let left_out = if framing.is_some() { name::FRAMING } else { const { NameSet::of(&[name::TRANSFER_ENCODING]) } };
    reply.fields.write_lines(out, |name, _| !left_out.contains(name));
    if !reply.fields.contains(name::DATE) {
        write_date(out);
    }
}

/// The field that announces a body, if any does, and the end of the head.
#[inline]
pub fn write_head_end(out: &mut Vec<u8>, framing: Option<Framing>) {
    match framing {
        Some(Framing::Length(length)) => {
            write_field(out, name::CONTENT_LENGTH, itoa::Buffer::new().format(length).as_bytes())
        }
        Some(Framing::Chunked) => write_field(out, name::TRANSFER_ENCODING, b"chunked"),
        Some(Framing::UntilClose) | None => {}
    }
    out.extend_from_slice(LINE_END);
}

/// The line before a chunk's data.
pub fn write_chunk_size(out: &mut Vec<u8>, length: u64) {
    out.extend(
        (0..=length.max(1).ilog2() / 4).rev().map(|place| b"0123456789abcdef"[(length >> (4 * place) & 15) as usize]),
    );
    out.extend_from_slice(LINE_END);
}

pub fn write_last_chunk<'a>(out: &mut Vec<u8>, trailers: impl Iterator<Item = (Name<'a>, &'a [u8])>) {
    write_chunk_size(out, 0);
    trailers.for_each(|(name, value)| write_field(out, name, value));
    out.extend_from_slice(LINE_END);
}

fn write_date(out: &mut Vec<u8>) {
    thread_local! {
        /// The text, and when its second ends.
        static TODAY: RefCell<(String, Option<Instant>)> = const { RefCell::new((String::new(), None)) };
    }
    TODAY.with_borrow_mut(|(text, good_until)| {
        let now = Instant::now();
        if good_until.is_none_or(|until| until <= now) {
            let time = jiff::Timestamp::now();
            *text = http_date(time).unwrap_or_default();
            *good_until = Some(
                now + Duration::from_secs(1) - Duration::from_nanos(time.subsec_nanosecond().unsigned_abs().into()),
            );
        }
        write_field(out, name::DATE, text.as_bytes());
    });
}
