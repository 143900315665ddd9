//! An HTTP/1 head that hyper has refused: what is wrong with it, and whether that can be mended. Nothing here decides what
//! a request means. A mended head goes through hyper's parser again.

use std::borrow::Cow;

use http::{HeaderName, HeaderValue, Method, Uri, Version};

use crate::config::Limits;
use crate::failure::{Cause, Failure};
use crate::proxy::{Unparsed, escape_target};

/// It may end anywhere, and is empty if it is not known.
#[derive(Clone, Copy)]
pub struct RawHead<'a>(pub &'a [u8]);

struct RequestLine<'a> {
    method: Method,
    target: &'a [u8],
    /// What follows the target, with the line's end. It is empty if the line is cut short.
    rest: &'a [u8],
}

impl<'a> RawHead<'a> {
    /// Each has its line's end, except one that is cut short.
    fn lines(self) -> impl Iterator<Item = &'a [u8]> {
        self.0.split_inclusive(|byte| *byte == b'\n')
    }

    fn fields(self) -> impl Iterator<Item = &'a [u8]> {
        self.lines().skip(1).take_while(|line| !without_end(line).is_empty())
    }

    pub fn field_count(self) -> usize {
        self.fields().count()
    }

    /// `None` for bytes that are no request at all. Those stay out of the log, since they could be part of a body.
    fn request_line(self) -> Option<RequestLine<'a>> {
        let line = self.lines().next()?;
        let (method, rest) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
        let rest = &rest[rest.iter().take_while(|byte| **byte == b' ').count()..];
        let end = memchr::memmem::rfind(rest, b" HTTP/").unwrap_or(without_end(rest).len());
        let target = rest[..end].trim_ascii_end();
        let is_plausible = target.starts_with(b"/") || end < without_end(rest).len();
        let method = Method::from_bytes(method).ok().filter(|_| is_plausible)?;
        Some(RequestLine { method, target, rest: &rest[target.len()..] })
    }

    /// The head with the two repairs that let through what nginx delivers: the target's bytes are escaped where a `Uri`
    /// cannot hold them, and fields with odd names are left out.
    pub fn mended(self) -> Cow<'a, [u8]> {
        let Some(RequestLine { method, target, rest }) = self.request_line() else { return self.0.into() };
        let escaped = escape_target(target);
        if escaped == target && !self.fields().any(has_odd_name) {
            return self.0.into();
        }
        let mut head = [method.as_str().as_bytes(), b" ", &escaped, rest].concat();
        self.lines().skip(1).filter(|line| !has_odd_name(line)).for_each(|line| head.extend_from_slice(line));
        head.into()
    }

    /// Whether no line that has ended is beyond repair.
    pub fn may_be_mended(self) -> bool {
        let has_ended = |line: &[u8]| line.ends_with(b"\n");
        let is_fit = |line: &[u8]| !has_ended(line) || parse_field(line).is_some() || has_odd_name(line);
        self.request_line().is_some_and(|line| !has_ended(line.rest) || line.version().is_some())
            && self.fields().all(is_fit)
    }

    /// Why hyper has refused it.
    pub fn diagnose(self, error: &hyper::Error, limits: &Limits) -> Failure {
        let line = self.request_line();
        if line.as_ref().is_some_and(|line| line.target.len() > limits.target_size.bytes()) {
            return Cause::TargetTooLong.into();
        }
        if self.field_count() > limits.head_fields {
            return Cause::HeadTooLarge
                .with(format!("it has over {} fields (`limits.headFields`)", limits.head_fields));
        }
        let (length, limit) = (self.0.len(), limits.head_size.bytes());
        if length > limit || (length == limit && error.is_parse_too_large()) {
            return Cause::HeadTooLarge.with(format!("it has over {} bytes (`limits.headSize`)", limits.head_size.0));
        }
        let Some(line) = line.filter(|line| line.version().is_some()) else {
            let is_tls = self.0.starts_with(b"\x16\x03");
            return match error.is_parse_too_large() {
                true => Cause::HeadTooLarge.into(),
                false if is_tls => Cause::BadRequest.with("this is a TLS handshake, and the port speaks plain http"),
                false => Cause::BadRequest.with(error),
            };
        };
        if Uri::try_from(line.target).is_err() {
            return Cause::BadPath.with(error);
        }
        match self.fields().zip(2..).find(|(line, _)| parse_field(line).is_none()) {
            Some((line, number)) => Cause::BadHeader.with(describe_bad_field(line, number)),
            None if self.has_framing() => Cause::BadFraming.with(error),
            None => Cause::BadRequest.with(error),
        }
    }

    fn has_framing(self) -> bool {
        let mut names = self.fields().filter_map(parse_field).map(|(name, _)| name);
        names.any(|name| name == http::header::CONTENT_LENGTH || name == http::header::TRANSFER_ENCODING)
    }

    /// The parts that are in order, for the log.
    pub fn readable_parts(self) -> Unparsed {
        let mut request = Unparsed::unknown(Version::HTTP_11);
        let Some(line) = self.request_line() else { return request };
        request.head.version = line.version().unwrap_or(Version::HTTP_11);
        // Credentials are known by what surrounds them, so a target that is cut short ends before any could begin.
        let is_safe = |byte: &&u8| !line.rest.is_empty() || !b"?#;:%=".contains(byte);
        // What follows a space or a stray line end may be a header, and not part of the target.
        let target = line.target.iter().take_while(|byte| !byte.is_ascii_whitespace());
        request.target = target.take_while(is_safe).copied().collect();
        request.head.method = line.method;
        for (name, value) in self.fields().filter(|line| line.ends_with(b"\n")).filter_map(parse_field) {
            // A map that is full has enough for a log line.
            let _ = request.head.headers.try_append(name, value);
        }
        request
    }
}

impl RequestLine<'_> {
    fn version(&self) -> Option<Version> {
        match without_end(self.rest).trim_ascii_start() {
            b"HTTP/1.0" => Some(Version::HTTP_10),
            b"HTTP/1.1" => Some(Version::HTTP_11),
            _ => None,
        }
    }
}

fn without_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line)
}

fn split_field(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = line.iter().position(|byte| *byte == b':')?;
    Some((&line[..colon], without_end(&line[colon + 1..])))
}

fn parse_field(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = split_field(line)?;
    HeaderValue::from_bytes(value).ok()?;
    Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value.trim_ascii()).ok()?))
}

/// A name such as `X-Tags[]`. One with a space or a control character is not just odd, and neither is one that resembles
/// a field of the framing: another parser might trim or fold it into `Content-Length`, and so see a body where we see none.
fn has_odd_name(line: &[u8]) -> bool {
    split_field(line).filter(|_| line.ends_with(b"\n")).is_some_and(|(name, value)| {
        let letters: Vec<u8> = name.iter().filter(|it| it.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect();
        // Unicode has letters that fold into the `s` and the `i` of `Transfer-Encoding`.
        let resembles_framing = letters.starts_with(b"contentlength") || letters.starts_with(b"tran");
        let is_visible = !name.is_empty() && name.iter().all(|byte| *byte != b' ' && !byte.is_ascii_control());
        is_visible
            && !resembles_framing
            && HeaderName::from_bytes(name).is_err()
            && HeaderValue::from_bytes(value).is_ok()
    })
}

/// It never quotes the line, which may hold a credential.
fn describe_bad_field(line: &[u8], number: usize) -> String {
    match split_field(line).and_then(|(name, _)| HeaderName::from_bytes(name).ok()) {
        Some(name) => format!("the value of {name} holds a control character"),
        None => format!("line {number} does not begin with a name and a colon"),
    }
}
