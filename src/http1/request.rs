//! Reading a request's head.
//!
//! It takes what nginx delivers: a target with raw bytes is escaped, and a field with an odd name is left out. All else
//! that httparse refuses is refused, and so is any doubt about where the body ends.

use http::{Method, Version};
use httparse::{Error, ParserConfig, Status};

use super::framing::{Framing, resembles_framing};
use super::head::{Parsed, Partial, end_of_head, field_lines, parse_field, room_for_fields};
use super::refused::{Refused, request_line};
use crate::config::Limits;
use crate::failure::{Cause, Failure};
use crate::message::{Fields, RequestHead, escape_target};

type Request = (RequestHead, Framing);

#[derive(Default)]
pub struct RequestReader(Partial);

impl RequestReader {
    /// Takes the next bytes. Once the head is complete, gives it with the number of those bytes that belonged to it.
    #[inline]
    pub fn feed(&mut self, input: &[u8], limits: &Limits) -> Parsed<Request, Failure> {
        self.0.feed(input, limits.head_size.bytes(), |bytes| parse(bytes, limits))
    }

    /// What has come of a head that is not complete, or that has been refused.
    #[inline]
    pub fn so_far(&self) -> &[u8] {
        &self.0.0
    }

    /// What can be told of that request.
    pub fn refused(&self) -> Refused {
        Refused::read(self.so_far())
    }
}

#[inline]
fn parser() -> ParserConfig {
    let mut parser = ParserConfig::default();
    parser.allow_multiple_spaces_in_request_line_delimiters(true);
    parser
}

#[inline]
fn parse(bytes: &[u8], limits: &Limits) -> Parsed<Request, Failure> {
    let (mut room, mut parsed) = (room_for_fields(), httparse::Request::new(&mut []));
    match parser().parse_request_with_uninit_headers(&mut parsed, bytes, &mut room) {
        Ok(Status::Complete(length))
            if length <= limits.head_size.bytes()
                && parsed.headers.len() <= limits.head_fields
                && parsed.path.is_some_and(|target| target.len() <= limits.target_size.bytes()) =>
        {
            Ok(Some((build(&parsed, &bytes[..length])?, length)))
        }
        Ok(Status::Partial) if bytes.len() <= limits.head_size.bytes() => Ok(None),
        _ => parse_slowly(bytes, limits),
    }
}

#[inline]
fn build(parsed: &httparse::Request<'_, '_>, head: &[u8]) -> Result<Request, Failure> {
    let method = Method::from_bytes(parsed.method.unwrap_or_default().as_bytes()).map_err(|_| Cause::BadRequest)?;
    let version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let fields = Fields::from_parsed(head, parsed.headers);
    let framing = Framing::of(&fields).map_err(|doubt| Cause::BadFraming.with(doubt))?;
    if version == Version::HTTP_10 && framing == Some(Framing::Chunked) {
        return Err(Cause::BadFraming.with("it has a transfer-encoding, and the version 1.0"));
    }
    let head = RequestHead::new(method, parsed.path.unwrap_or_default(), version, fields).ok_or(Cause::BadPath)?;
    Ok((head, framing.unwrap_or(Framing::Length(0))))
}

/// For a head that is past a limit, has many fields, is malformed, or needs the two repairs.
#[cold]
fn parse_slowly(bytes: &[u8], limits: &Limits) -> Parsed<Request, Failure> {
    let end = end_of_head(bytes);
    let head = &bytes[..end.unwrap_or(bytes.len())];
    check_limits(head, limits)?;
    let first = head.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    let mut mended = match request_line(first) {
        Some(line) => [line.method.as_str().as_bytes(), b" ", &escape_target(line.target), line.rest].concat(),
        // Until the line has ended, nobody knows which of its bytes are the target.
        None if !first.ends_with(b"\n") => escape_target(first).into(),
        None => first.into(),
    };
    let (valid, others): (Vec<_>, Vec<_>) =
        field_lines(head).zip(2..).partition(|(line, _)| parse_field(line).is_some());
    if !others.iter().all(|(line, _)| has_odd_name(line)) {
        return Err(Cause::BadHeader.with(describe_malformed(others[0])));
    }
    valid.iter().for_each(|(line, _)| mended.extend_from_slice(line));
    mended.extend_from_slice(if end.is_some() { b"\r\n" } else { b"" });

    let mut room = vec![httparse::EMPTY_HEADER; valid.len()];
    let mut parsed = httparse::Request::new(&mut room);
    match parser().parse_request(&mut parsed, &mended) {
        Ok(Status::Complete(_)) => Ok(Some((build(&parsed, &mended)?, head.len()))),
        Ok(Status::Partial) if end.is_none() => Ok(None),
        Ok(Status::Partial) => Err(Cause::BadRequest.into()),
        Err(_) if head.starts_with(b"\x16\x03") => {
            Err(Cause::BadRequest.with("this is a TLS handshake, and the port speaks plain http"))
        }
        // With a version in its place, only the target can be at fault, unless something follows the version.
        Err(error) if error != Error::NewLine && request_line(first).is_some_and(|line| line.version().is_some()) => {
            Err(Cause::BadPath.with(error))
        }
        Err(error) => Err(Cause::BadRequest.with(error)),
    }
}

fn check_limits(head: &[u8], limits: &Limits) -> Result<(), Failure> {
    let (size, fields) = (limits.head_size, limits.head_fields);
    if request_line(head).is_some_and(|line| line.target.len() > limits.target_size.bytes()) {
        Err(Cause::TargetTooLong.into())
    } else if field_lines(head).count() > fields {
        Err(Cause::HeadTooLarge.with(format!("it has over {fields} fields (`limits.headFields`)")))
    } else if head.len() > size.bytes() {
        Err(Cause::HeadTooLarge.with(format!("it has over {} bytes (`limits.headSize`)", size.0)))
    } else {
        Ok(())
    }
}

/// A name such as `X-Tags[]`, with a valid value. One with a space or a control character is not just odd.
fn has_odd_name(line: &[u8]) -> bool {
    let (name, rest) = line.split_at(memchr::memchr(b':', line).unwrap_or(0));
    let is_visible = !name.is_empty() && name.iter().all(|byte| *byte != b' ' && !byte.is_ascii_control());
    is_visible && !resembles_framing(name) && parse_field(&[b"x", rest].concat()).is_some()
}

/// It never quotes the line, which may hold a credential.
fn describe_malformed((line, number): (&[u8], usize)) -> String {
    match memchr::memchr(b':', line).and_then(|colon| parse_field(&[&line[..=colon], b"\n"].concat())) {
        Some((name, _)) => format!("the value of {} holds a control character", name.to_ascii_lowercase()),
        None => format!("line {number} does not begin with a name and a colon"),
    }
}
