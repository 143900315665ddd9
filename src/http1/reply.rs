//! Reading a reply's head.
//!
//! It is as lenient as nginx: a line that cannot be passed on is dropped, and only the head's size bounds the number of
//! fields. But whatever leaves a doubt about the body's length is an error, since the next reply begins where it ends.

use std::time::Duration;

use http::{Method, StatusCode, Version};
use httparse::{ParserConfig, Status};

use super::framing::{Framing, decimal, resembles_framing};
use super::head::{Parsed, Partial, field_lines, parse_field, room_for_fields};
use crate::failure::{Cause, Failure};
use crate::message::{Fields, Reply, name};

/// All of a reply's fields must fit the header map that HTTP/2 needs.
const MOST_FIELDS: usize = 20_000;

/// The head of a final reply. Of the hop-by-hop fields it has only the `Upgrade` of a 101 or a 426, which is part of the
/// answer.
pub struct ReplyHead {
    pub reply: Reply<Framing>,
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

/// It passes over informational replies.
pub struct ReplyReader {
    answers_head_request: bool,
    limit: usize,
    partial: Partial,
}

impl ReplyReader {
    pub fn new(method: &Method, limit: usize) -> Self {
        Self { answers_head_request: method == Method::HEAD, limit, partial: Partial::default() }
    }

    /// Takes the next bytes. Once the head is complete, gives it with the number of those bytes that belonged to it.
    #[inline]
    pub fn feed(&mut self, input: &[u8]) -> Parsed<ReplyHead, Failure> {
        let (mut used, limit, answers_head_request) = (0, self.limit, self.answers_head_request);
        let parse_within_limit = |bytes: &[u8]| match parse(bytes, answers_head_request)? {
            Some((_, length)) if length > limit => Err(bad("its head is too large")),
            None if bytes.len() > limit => Err(bad("its head is too large")),
            parsed => Ok(parsed),
        };
        while let Some((head, length)) = self.partial.feed(&input[used..], limit, parse_within_limit)? {
            used += length;
            if !head.reply.status.is_informational() || head.reply.status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Some((head, used)));
            }
        }
        Ok(None)
    }
}

#[cold]
fn bad(detail: impl ToString) -> Failure {
    Cause::BadResponse.with(detail)
}

#[inline]
fn parse(bytes: &[u8], answers_head_request: bool) -> Parsed<ReplyHead, Failure> {
    let (mut room, mut parsed) = (room_for_fields(), httparse::Response::new(&mut []));
    match ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, bytes, &mut room) {
        Ok(Status::Complete(length)) => Ok(Some((build(&parsed, &bytes[..length], answers_head_request)?, length))),
        Ok(Status::Partial) => Ok(None),
        Err(_) => parse_leniently(bytes, answers_head_request),
    }
}

#[cold]
fn parse_leniently(bytes: &[u8], answers_head_request: bool) -> Parsed<ReplyHead, Failure> {
    let mut room = vec![httparse::EMPTY_HEADER; field_lines(bytes).count()];
    let (mut parsed, mut parser) = (httparse::Response::new(&mut room), ParserConfig::default());
    parser.ignore_invalid_headers_in_responses(true).allow_multiple_spaces_in_response_status_delimiters(true);
    let Status::Complete(length) = parser.parse_response(&mut parsed, bytes).map_err(bad)? else { return Ok(None) };
    let lines: Vec<&[u8]> = field_lines(bytes).collect();
    let is_dropped_framing = |line: &&[u8]| resembles_framing(line) && parse_field(line).is_none();
    let is_folded_framing = |pair: &[&[u8]]| resembles_framing(pair[0]) && matches!(pair[1], [b' ' | b'\t', ..]);
    if lines.len() > MOST_FIELDS {
        Err(bad("it has too many fields"))
    } else if lines.iter().any(is_dropped_framing) || lines.windows(2).any(is_folded_framing) {
        Err(bad("a malformed line makes its length ambiguous"))
    } else {
        Ok(Some((build(&parsed, &bytes[..length], answers_head_request)?, length)))
    }
}

#[inline]
fn build(parsed: &httparse::Response<'_, '_>, head: &[u8], answers_head_request: bool) -> Result<ReplyHead, Failure> {
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(bad)?;
    let version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let mut fields = Fields::from_parsed(head, parsed.headers);
    let announced = Framing::of(&fields).or_else(|_| merge_lengths(&mut fields)).map_err(bad)?;
    let announces_body = !matches!(announced, None | Some(Framing::Length(0)));
    let (framing, is_delimited) = match (status.as_u16(), announced) {
        (101, _) => (Framing::UntilClose, false),
        // These have no body. Some servers send the one that they announce all the same, and it would be taken for the
        // next request's reply.
        (100..200 | 204 | 304, _) => (Framing::Length(0), !announces_body),
        _ if answers_head_request => (Framing::Length(0), announced == Some(Framing::Length(0))),
        // HTTP/1.0 has no chunks, but Python's http.server says 1.0 whatever its handler sends.
        (_, Some(framing)) => (framing, framing != Framing::Chunked || version == Version::HTTP_11),
        (_, None) => (Framing::UntilClose, false),
    };
    let persists = fields.read_connection().persists(version) && is_delimited;
    let reuse = if persists { idle_timeout(&fields).map_or(Reuse::Allowed, Reuse::Within) } else { Reuse::Never };

    let keeps_upgrade = matches!(status, StatusCode::SWITCHING_PROTOCOLS | StatusCode::UPGRADE_REQUIRED);
    let upgrade = (keeps_upgrade && fields.contains(name::UPGRADE)).then(|| fields.joined(name::UPGRADE));
    fields.remove_hop_by_hop();
    if let Some(protocols) = upgrade {
        fields.append(name::UPGRADE, protocols);
        fields.append(name::CONNECTION, "Upgrade");
    }
    // HTTP/2 clients reject a 204 that announces a body.
    if matches!(status, StatusCode::NO_CONTENT | StatusCode::SWITCHING_PROTOCOLS) {
        fields.remove(name::CONTENT_LENGTH);
    }
    let reason = parsed.reason.filter(|reason| Some(*reason) != status.canonical_reason()).map(Box::from);
    Ok(ReplyHead { reply: Reply { status, reason, fields, body: framing }, reuse })
}

/// A reply may repeat its length, as long as it is the same each time.
#[cold]
fn merge_lengths(fields: &mut Fields) -> Result<Option<Framing>, &'static str> {
    let first = fields.tokens(name::CONTENT_LENGTH).next().and_then(decimal);
    if let Some(length) = first.filter(|_| fields.tokens(name::CONTENT_LENGTH).all(|item| decimal(item) == first)) {
        fields.set(name::CONTENT_LENGTH, length.to_string());
    }
    Framing::of(fields)
}

#[inline]
fn idle_timeout(fields: &Fields) -> Option<Duration> {
    fields.get(name::KEEP_ALIVE)?;
    fields.tokens(name::KEEP_ALIVE).find_map(|parameter| {
        let (key, seconds) = parameter.split_at_checked("timeout=".len())?;
        decimal(seconds).filter(|_| key.eq_ignore_ascii_case(b"timeout=")).map(Duration::from_secs)
    })
}
