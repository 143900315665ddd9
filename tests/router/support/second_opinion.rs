//! A stream of requests, read by our parser and by hyper's. The fuzz target `request` uses this file too.

use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use internal_router::config::Limits;
use internal_router::http1::{Decoder, RequestReader};

/// A request that was accepted to its end. If two parsers agree on each, they agree on every boundary.
#[derive(Debug, PartialEq)]
pub struct Accepted {
    method: String,
    /// Without the names that neither passes on as they came.
    fields: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

/// The whole list of what we accept and hyper does not. Each is something that nginx delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leniency {
    /// A target with bytes that a `Uri` cannot hold. They are sent on as percent-escapes.
    RawTarget,
    /// A field whose name is no token, and resembles none of the framing. It is dropped.
    OddName,
    /// A trailer line that is no field. It is dropped, and only an empty line ends the trailers.
    MalformedTrailer,
}

/// Checks that the two parsers agree, however the stream is cut into pieces. Gives how many requests both have accepted,
/// and why we have taken one more, if we have.
pub fn compare(stream: &[u8], piece: usize) -> (usize, Option<Leniency>) {
    // A parser that has lost its place misreads this one.
    let stream = [stream, b"GET /last HTTP/1.1\r\nHost: last\r\n\r\n"].concat();
    let (ours, (hypers, hyper_has_refused)) = (read_by_us(&stream, usize::MAX), read_by_hyper(&stream));
    assert_eq!(read_by_us(&stream, piece), ours, "in pieces of {piece}: {}", stream.escape_ascii());
    for ((ours, _), hypers) in ours.iter().zip(&hypers) {
        assert_eq!(ours, hypers, "{}", stream.escape_ascii());
    }
    let Some((_, end)) = ours.get(hypers.len()).filter(|_| hyper_has_refused) else {
        return (ours.len().min(hypers.len()), None);
    };
    let request = &stream[hypers.len().checked_sub(1).map_or(0, |before| ours[before].1)..*end];
    (hypers.len(), Some(leniency(request).unwrap_or_else(|| panic!("only we accept {}", request.escape_ascii()))))
}

fn leniency(request: &[u8]) -> Option<Leniency> {
    let lines: Vec<&[u8]> = request.trim_ascii_start().split_inclusive(|byte| *byte == b'\n').collect();
    let is_empty = |line: &&[u8]| matches!(*line, b"\n" | b"\r\n");
    let (head, body) = lines.split_at(lines.iter().position(is_empty)?);
    let is_field = |line: &&[u8]| {
        let (name, rest) = line.split_at(line.iter().position(|byte| *byte == b':').unwrap_or(0));
        http::HeaderName::from_bytes(name).is_ok()
            && http::HeaderValue::from_bytes(rest.strip_suffix(b"\r\n").unwrap_or(&rest[..rest.len() - 1])).is_ok()
    };
    let target = head[0].split(|byte| *byte == b' ').filter(|word| !word.is_empty()).nth(1)?;
    let is_last_chunk = |line: &&[u8]| {
        let digits: Vec<_> = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).collect();
        !digits.is_empty() && digits.iter().all(|digit| **digit == b'0')
    };
    let last_chunk = body.iter().position(is_last_chunk);
    let trailers = last_chunk.and_then(|last| body.get(last + 1..body.len() - 1)).unwrap_or_default();
    if http::Uri::try_from(target).is_err() || str::from_utf8(target).is_err() {
        Some(Leniency::RawTarget)
    } else if !head[1..].iter().all(is_field) {
        Some(Leniency::OddName)
    } else {
        (!trailers.iter().all(is_field)).then_some(Leniency::MalformedTrailer)
    }
}

fn comparable(fields: impl Iterator<Item = (String, Vec<u8>)>) -> Vec<(String, Vec<u8>)> {
    let mut fields: Vec<_> = fields.filter(|(name, _)| name != "content-length").collect();
    fields.sort_by(|one, other| one.0.cmp(&other.0));
    fields
}

/// Each request, with the position of its end. It stops where the server would close.
fn read_by_us(stream: &[u8], piece: usize) -> Vec<(Accepted, usize)> {
    let next_piece = |at: usize| {
        Some(&stream[at..stream.len().min((at / piece + 1).saturating_mul(piece))]).filter(|it| !it.is_empty())
    };
    let (mut at, mut persists) = (0, true);
    let read_one = || {
        let mut reader = persists.then(RequestReader::default)?;
        let (head, framing) = loop {
            let input = next_piece(at)?;
            let parsed = reader.feed(input, &Limits::default()).ok()?;
            at += parsed.as_ref().map_or(input.len(), |(_, used)| *used);
            if let Some((request, _)) = parsed {
                break request;
            }
        };
        let (mut decoder, mut body) = (Decoder::new(framing), Vec::new());
        while !decoder.is_done() {
            let mut input = next_piece(at)?.to_vec();
            let decoded = decoder.decode(&mut input).ok()?;
            body.extend_from_slice(&input[..decoded.length]);
            at += decoded.used;
        }
        persists = head.connection.persists(head.version);
        let fields = comparable(head.fields.iter().map(|(name, value)| (name.to_lowercase(), value.into())));
        Some((Accepted { method: head.method.to_string(), fields, body }, at))
    };
    std::iter::from_fn(read_one).collect()
}

/// Also gives whether hyper has stopped at something that it does not take, as opposed to a request that asks it to close.
fn read_by_hyper(stream: &[u8]) -> (Vec<Accepted>, bool) {
    let (accepted, has_broken_body) = (&RefCell::new(Vec::new()), &RefCell::new(false));
    let service = service_fn(async |request: http::Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body = body.collect().await.inspect_err(|_| _ = has_broken_body.replace(true))?.to_bytes().into();
        let fields = comparable(head.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into())));
        accepted.borrow_mut().push(Accepted { method: head.method.to_string(), fields, body });
        // A success would turn a CONNECT into a tunnel.
        Ok::<_, hyper::Error>(http::Response::builder().status(404).body(Empty::<&[u8]>::new()).unwrap())
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.half_close(true).header_read_timeout(None).auto_date_header(false).max_headers(1000);
    server.allow_multiple_spaces_in_request_line_delimiters(true);
    let mut connection =
        pin!(server.serve_connection(TokioIo::new(tokio::io::join(stream, tokio::io::sink())), service));
    let outcome =
        (0..stream.len() + 100).find_map(|_| match connection.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => None,
        });
    (accepted.take(), outcome.expect("hyper comes to an end").is_err() || has_broken_body.take())
}
