//! The reading of replies, beside hyper's client.

use std::time::Duration;

use http::{HeaderMap, Method, Request};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use internal_router::http1::{Decoder, ReplyReader, Reuse};
use internal_router::message::Fields;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::for_all;

/// The status, the end-to-end fields, the body and the trailers.
type Reply = (u16, HeaderMap, Vec<u8>, Option<HeaderMap>);

/// `None` if it is malformed or cut short. The connection closes after the last piece.
fn ours(method: &Method, pieces: &[&[u8]]) -> Option<(Reply, Reuse)> {
    let (mut reader, mut pieces) = (ReplyReader::new(method, 4096), pieces.iter());
    let (head, rest) = loop {
        let piece = pieces.next()?;
        if let Some((head, used)) = reader.feed(piece).ok()? {
            break (head, &piece[used..]);
        }
    };
    let (mut decoder, mut body) = (Decoder::new(head.reply.body), Vec::new());
    for mut piece in [rest].iter().chain(pieces).map(|piece| piece.to_vec()) {
        let length = decoder.decode(&mut piece).ok()?.length;
        body.extend(&piece[..length]);
    }
    decoder.on_close().ok()?;
    Some((
        (head.reply.status.as_u16(), head.reply.fields.into_map(), body, decoder.take_trailers().map(Fields::into_map)),
        head.reuse,
    ))
}

/// The same, checked to be so wherever the input is split, and byte by byte.
fn ours_however_split(method: &Method, bytes: &[u8]) -> Option<(Reply, Reuse)> {
    let whole = ours(method, &[bytes]);
    for at in 0..bytes.len() {
        assert_eq!(ours(method, &[&bytes[..at], &bytes[at..]]), whole, "split at {at}");
    }
    assert_eq!(ours(method, &bytes.chunks(1).collect::<Vec<_>>()), whole, "byte by byte");
    whole
}

fn hypers(method: &Method, bytes: &[u8]) -> Option<Reply> {
    let (near, mut far) = tokio::io::duplex(1 << 16);
    let server = async move {
        far.read_buf(&mut Vec::with_capacity(1024)).await.unwrap();
        far.write_all(bytes).await.unwrap();
    };
    let client = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
        tokio::spawn(connection);
        let request = Request::builder().method(method).body(Empty::<&[u8]>::new()).unwrap();
        let (mut head, body) = sender.send_request(request).await.ok()?.into_parts();
        let body = body.collect().await.ok()?;
        for name in ["connection", "keep-alive", "transfer-encoding"] {
            head.headers.remove(name);
        }
        let trailers = body.trailers().cloned();
        Some((head.status.as_u16(), head.headers, body.to_bytes().into(), trailers))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { tokio::join!(server, client).1 })
}

fn replies() -> impl Strategy<Value = (Method, Vec<u8>)> {
    const FIELDS: &[&str] = &[
        "Content-Type: text/plain",
        "set-cookie:a=b",
        "Set-Cookie: \t c=d \t",
        "X-Empty:",
        "X-Text: caf\u{e9}\tau lait",
        "Connection: close",
        "Connection: keep-alive",
        "Keep-Alive: timeout=5",
    ];
    let hints = select(
        &["", "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102 \r\n\r\n"][..],
    );
    let status = select(&["200 OK", "200", "404 Nothing here", "204 No Content", "304 Not Modified", "599 ?"][..]);
    let chunks = vec((vec(select(&b"a0\r\n"[..]), 1..20), select(&["", ";a=b", " ", ";\"x\""][..])), 0..4);
    let framing = select(&["length", "chunks", "chunks and trailers", "close"][..]);
    let parts = (select(vec![Method::GET, Method::HEAD]), hints, status, vec(select(FIELDS), 0..5), chunks, framing);
    parts.prop_map(|(method, hints, status, fields, chunks, framing)| {
        let fields: String = fields.iter().map(|field| format!("{field}\r\n")).collect();
        let text = |data: &[u8]| String::from_utf8(data.into()).unwrap();
        let plain: String = chunks.iter().map(|(data, _)| text(data)).collect();
        let chunk =
            |(data, extension): &(Vec<u8>, &str)| format!("{:02X}{extension}\r\n{}\r\n", data.len(), text(data));
        let chunked: String = chunks.iter().map(chunk).collect();
        let rest = match framing {
            "length" => format!("Content-Length: {}\r\n\r\n{plain}", plain.len()),
            "chunks" => format!("Transfer-Encoding: chunked\r\n\r\n{chunked}0\r\n\r\n"),
            "close" => format!("\r\n{plain}"),
            _ => format!("Transfer-Encoding: Chunked\r\n\r\n{chunked}0\r\nX-Sum: 1\r\nX-Other:2\r\n\r\n"),
        };
        (method, format!("{hints}HTTP/1.1 {status}\r\n{fields}{rest}").into_bytes())
    })
}

#[test]
fn a_valid_reply_is_read_as_hyper_reads_it() {
    for_all(300, replies(), |(method, bytes)| {
        let mut expected = hypers(&method, &bytes).unwrap();
        if expected.0 == 204 {
            expected.1.remove("content-length");
        }
        assert_eq!(ours_however_split(&method, &bytes).unwrap().0, expected);
    });
}

#[test]
fn a_reply_that_is_cut_anywhere_is_complete_only_where_hyper_finds_it_so() {
    for_all(40, replies(), |(method, bytes)| {
        for end in 0..bytes.len() {
            assert_eq!(
                ours(&method, &[&bytes[..end]]).map(|(reply, _)| reply),
                hypers(&method, &bytes[..end]),
                "{end}"
            );
        }
    });
}

#[test]
fn a_damaged_reply_that_both_accept_has_the_same_body_in_both() {
    let damage = (replies(), any::<usize>(), select(&b"\r\n :;,0f-\x01\0\xff"[..]), any::<bool>());
    let compared = std::cell::Cell::new(0);
    for_all(600, damage, |((method, mut bytes), at, byte, replaces)| {
        let at = at % bytes.len();
        bytes.splice(at..at + usize::from(replaces), [byte]);
        if let (Some((ours, _)), Some(hypers)) = (ours_however_split(&method, &bytes), hypers(&method, &bytes)) {
            assert_eq!((ours.0, ours.2), (hypers.0, hypers.2));
            compared.set(compared.get() + 1);
        }
    });
    assert!(compared.get() > 100);
}

#[test]
fn an_ambiguous_length_is_an_error() {
    let ends = [
        "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "Content-Length: 1, 2\r\n\r\nab",
        "Content-Length: +1\r\n\r\na",
        "Content-Length:\r\n\r\n",
        "Content-Length: 99999999999999999999\r\n\r\n",
        "Content-Length : 1\r\n\r\na",
        "Content-Length: 1\x01\r\n\r\na",
        "Content-Length: 1\r\n 0\r\n\r\na",
        "A: b\r\n Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\na\n0\n\n",
        "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n10000000000000000\r\n\r\n",
    ];
    for end in ends {
        assert_eq!(ours_however_split(&Method::GET, format!("HTTP/1.1 200 OK\r\n{end}").as_bytes()), None, "{end:?}");
    }
}

#[test]
fn a_reply_says_whether_its_connection_may_be_used_again() {
    let cases = [
        ("1.1 200 OK\r\nContent-Length: 0, 0", Reuse::Allowed),
        ("1.1 204 No Content", Reuse::Allowed),
        ("1.0 200 OK\r\nContent-Length: 0\r\nConnection: Keep-Alive", Reuse::Allowed),
        ("1.1 200 OK\r\nContent-Length: 0\r\nKeep-Alive: Timeout=5, max=9", Reuse::Within(Duration::from_secs(5))),
        ("1.0 200 OK\r\nContent-Length: 0", Reuse::Never),
        ("1.1 200 OK\r\nContent-Length: 0\r\nConnection: x, Close", Reuse::Never),
        ("1.1 200 OK", Reuse::Never),
        ("1.1 304 Not Modified\r\nTransfer-Encoding: chunked", Reuse::Never),
    ];
    for (head, reuse) in cases {
        assert_eq!(ours(&Method::GET, &[format!("HTTP/{head}\r\n\r\n").as_bytes()]).unwrap().1, reuse, "{head}");
    }
}
