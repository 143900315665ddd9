//! Reading a reply's head.
//!
//! It is as lenient as nginx: a line that cannot be passed on is dropped, and only the head's size bounds the number of
//! fields. But whatever leaves a doubt about the body's length is an error, since the next reply begins where it ends.

use std::mem::MaybeUninit;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version, header};
use httparse::{Header, ParserConfig, Status};
use hyper::ext::ReasonPhrase;

use super::decoder::Decoder;
use crate::failure::{Cause, Failure};
use crate::fields::{self, ConnectionOptions, is_hop_by_hop, tokens};

/// A head with more fields than this is parsed a second time, with room for them.
const USUAL_FIELDS: usize = 48;
/// A header map holds 24,576 names, and hyper panics if it finds no room for its own.
const MOST_FIELDS: usize = 20_000;

/// The head of a final reply, without its hop-by-hop fields.
pub struct Head {
    pub status: StatusCode,
    /// Only if it is not the usual one.
    pub reason: Option<ReasonPhrase>,
    /// With `Upgrade` on a 101 or a 426, where it is part of the answer.
    pub headers: HeaderMap,
    pub decoder: Decoder,
    pub reuse: Reuse,
}

/// What the reply allows its connection afterwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reuse {
    Never,
    /// The upstream closes it once it has been idle for this long.
    Within(Duration),
    Allowed,
}

/// Collects the bytes of a head, and passes over informational replies.
pub struct HeadReader {
    answers_head_request: bool,
    limit: usize,
    /// The start of a head that has come in pieces.
    partial: Vec<u8>,
}

impl HeadReader {
    pub fn new(method: &Method, limit: usize) -> Self {
        Self { answers_head_request: method == Method::HEAD, limit, partial: Vec::new() }
    }

    /// Takes the next bytes. Once the head is complete, gives it with the number of those bytes that belonged to it.
    #[inline]
    pub fn feed(&mut self, input: &[u8]) -> Result<Option<(Head, usize)>, Failure> {
        let mut used = 0;
        while used < input.len() {
            let Some((head, length)) = self.next_head(&input[used..])? else { break };
            used += length;
            if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Some((head, used)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn next_head(&mut self, input: &[u8]) -> Result<Option<(Head, usize)>, Failure> {
        let earlier = self.partial.len();
        let parsed = if earlier == 0 {
            parse(input, self.answers_head_request)?
        } else {
            self.partial.extend_from_slice(input);
            // Parsing it all again for each piece would take quadratic time.
            let new = &self.partial[earlier.saturating_sub(2)..];
            let may_end =
                memchr::memchr_iter(b'\n', new).any(|at| matches!(new[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]));
            if may_end { parse(&self.partial, self.answers_head_request)? } else { None }
        };
        if parsed.as_ref().map_or(earlier + input.len(), |(_, length)| *length) > self.limit {
            return Err(bad("its head is too large"));
        }
        match parsed {
            Some(_) => self.partial.clear(),
            None if earlier == 0 => self.partial.extend_from_slice(input),
            None => {}
        }
        Ok(parsed.map(|(head, length)| (head, length.saturating_sub(earlier))))
    }
}

#[cold]
fn bad(detail: impl ToString) -> Failure {
    Cause::BadResponse.with(detail)
}

/// The head at the start of `bytes` and its length, if all of it is there.
#[inline]
fn parse(bytes: &[u8], answers_head_request: bool) -> Result<Option<(Head, usize)>, Failure> {
    let mut fields = [const { MaybeUninit::uninit() }; USUAL_FIELDS];
    let mut parsed = httparse::Response::new(&mut []);
    match ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, bytes, &mut fields) {
        Ok(Status::Complete(length)) => Ok(Some((build(&parsed, &bytes[..length], answers_head_request)?, length))),
        Ok(Status::Partial) => Ok(None),
        Err(_) => parse_leniently(bytes, answers_head_request),
    }
}

#[cold]
fn parse_leniently(bytes: &[u8], answers_head_request: bool) -> Result<Option<(Head, usize)>, Failure> {
    let mut fields = vec![httparse::EMPTY_HEADER; memchr::memchr_iter(b'\n', bytes).count()];
    let mut parsed = httparse::Response::new(&mut fields);
    let mut config = ParserConfig::default();
    config.ignore_invalid_headers_in_responses(true).allow_multiple_spaces_in_response_status_delimiters(true);
    let Status::Complete(length) = config.parse_response(&mut parsed, bytes).map_err(bad)? else { return Ok(None) };
    if parsed.headers.len() > MOST_FIELDS {
        return Err(bad("it has too many fields"));
    }
    if has_dropped_framing(&bytes[..length], parsed.headers) {
        return Err(bad("a malformed line makes its length ambiguous"));
    }
    Ok(Some((build(&parsed, &bytes[..length], answers_head_request)?, length)))
}

/// Whether the parser has dropped a line that looks like framing, or that continues such a line.
fn has_dropped_framing(head: &[u8], kept: &[Header<'_>]) -> bool {
    let is_framing = |line: &[u8]| {
        let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
        let letters: Vec<u8> = name.iter().copied().filter(u8::is_ascii_graphic).collect();
        letters.eq_ignore_ascii_case(b"content-length") || letters.eq_ignore_ascii_case(b"transfer-encoding")
    };
    let lines: Vec<&[u8]> = head.split(|byte| *byte == b'\n').collect();
    let is_folded = lines.windows(2).any(|pair| matches!(pair[1], [b' ' | b'\t', ..]) && is_framing(pair[0]));
    let written = lines.iter().filter(|line| is_framing(line)).count();
    is_folded || written > kept.iter().filter(|field| is_framing(field.name.as_bytes())).count()
}

/// What the fields about the connection and the body have said.
#[derive(Default)]
struct Framing {
    length: Option<u64>,
    is_chunked: bool,
    options: ConnectionOptions,
    idle_timeout: Option<Duration>,
}

#[inline]
fn build(parsed: &httparse::Response<'_, '_>, head: &[u8], answers_head_request: bool) -> Result<Head, Failure> {
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(bad)?;
    let version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let keeps_upgrade = matches!(status, StatusCode::SWITCHING_PROTOCOLS | StatusCode::UPGRADE_REQUIRED);
    // The values share one copy of the head.
    let copy = Bytes::copy_from_slice(head);
    let (mut headers, mut framing) = (fields::new_map(), Framing::default());
    for field in parsed.headers.iter() {
        let Ok(name) = HeaderName::from_bytes(field.name.as_bytes()) else { continue };
        let value = if name == header::CONTENT_LENGTH {
            // HTTP/2 clients reject a 204 that announces a body.
            framing.note_length(field.value)?.filter(|_| status != StatusCode::NO_CONTENT)
        } else if is_hop_by_hop(&name) && !(keeps_upgrade && name == header::UPGRADE) {
            framing.note_hop_by_hop(&name, field.value)?;
            None
        } else {
            Some(field.value)
        };
        let Some(value) = value else { continue };
        let start = value.as_ptr().addr() - head.as_ptr().addr();
        if let Ok(value) = HeaderValue::from_maybe_shared(copy.slice(start..start + value.len())) {
            headers.try_append(name, value).map_err(bad)?;
        }
    }
    for name in framing.options.named.iter().filter(|name| **name != header::CONTENT_LENGTH) {
        headers.remove(name);
    }
    let reason = parsed.reason.filter(|reason| Some(*reason) != status.canonical_reason());
    let reason = reason.and_then(|reason| ReasonPhrase::try_from(reason.as_bytes()).ok());
    let (decoder, reuse) = framing.conclude(status, version, answers_head_request)?;
    Ok(Head { status, reason, headers, decoder, reuse })
}

impl Framing {
    /// Gives the value to pass on, unless it repeats an earlier one.
    #[inline]
    fn note_length<'a>(&mut self, value: &'a [u8]) -> Result<Option<&'a [u8]>, Failure> {
        let first = tokens(value).next().filter(|_| self.length.is_none());
        for item in tokens(value) {
            let length = decimal(item).ok_or_else(|| bad("its Content-Length is not a number"))?;
            if *self.length.get_or_insert(length) != length {
                return Err(bad("it has two lengths"));
            }
        }
        Ok(first)
    }

    #[inline]
    fn note_hop_by_hop(&mut self, name: &HeaderName, value: &[u8]) -> Result<(), Failure> {
        if name == header::CONNECTION {
            self.options.add(value);
        } else if name == header::TRANSFER_ENCODING {
            // Nobody would undo another coding once the field is gone.
            if self.is_chunked || !value.eq_ignore_ascii_case(b"chunked") {
                return Err(bad("it has a transfer coding other than chunked"));
            }
            self.is_chunked = true;
        } else if name == "keep-alive" {
            let timeout = tokens(value).find_map(|parameter| {
                let (key, seconds) = parameter.split_at_checked("timeout=".len())?;
                decimal(seconds).filter(|_| key.eq_ignore_ascii_case(b"timeout="))
            });
            self.idle_timeout = timeout.map(Duration::from_secs).or(self.idle_timeout);
        }
        Ok(())
    }

    #[inline]
    fn conclude(
        self,
        status: StatusCode,
        version: Version,
        answers_head_request: bool,
    ) -> Result<(Decoder, Reuse), Failure> {
        if self.is_chunked && (self.length.is_some() || version == Version::HTTP_10) {
            return Err(bad("it has chunks, and also a length or the version 1.0"));
        }
        let announces_body = self.is_chunked || self.length.is_some_and(|length| length > 0);
        let (decoder, is_delimited) = match (status.as_u16(), self.length) {
            (101, _) => (Decoder::until_close(), false),
            // These have no body. Some servers send the one that they announce all the same, and it would be taken for
            // the next request's reply.
            (100..200 | 204 | 304, _) => (Decoder::with_length(0), !announces_body),
            _ if answers_head_request => (Decoder::with_length(0), self.length == Some(0)),
            _ if self.is_chunked => (Decoder::chunked(), true),
            (_, Some(length)) => (Decoder::with_length(length), true),
            (_, None) => (Decoder::until_close(), false),
        };
        let persists = is_delimited && self.options.persists(version);
        Ok((decoder, if persists { self.idle_timeout.map_or(Reuse::Allowed, Reuse::Within) } else { Reuse::Never }))
    }
}

/// Digits alone, up to the largest length that hyper and HTTP/2 can carry.
#[inline]
fn decimal(text: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
    text.iter().try_fold(0, add).filter(|number| !text.is_empty() && i64::try_from(*number).is_ok())
}
