use std::io::{Read, Write};

use crate::support::*;

fn document(length: usize) -> Vec<u8> {
    (0..).flat_map(|number| format!("{{\"item\":{number}}},").into_bytes()).take(length).collect()
}

/// Answers with as many bytes as the path says, and with the request's `X-Reply` as a header line.
fn documents() -> Upstream {
    Upstream::answering(|request, out| {
        let line = request.all("x-reply").iter().map(|line| format!("{line}\r\n")).collect::<String>();
        let status = if line.contains("Range") { 206 } else { 200 };
        out.reply(status, &format!("ETag: \"v1\"\r\n{line}"), document(request.target()[1..].parse().unwrap()));
    })
}

const JSON: &str = "X-Reply: Content-Type: application/json; charset=utf-8\r\n";

#[test]
fn replies_decode_to_what_the_upstream_sent() {
    let upstream = documents();
    let router = proxy_to(&upstream, "", "");
    for length in [1001, 100_000, 3_000_000] {
        let ask =
            |coding| router.ask("GET", &format!("/{length}"), &format!("{JSON}Accept-Encoding: {coding}\r\n"), b"");
        let (gzip, zstd, mut plain) = (ask("gzip"), ask("gzip, zstd"), Vec::new());
        flate2::read::GzDecoder::new(&gzip.body[..]).read_to_end(&mut plain).unwrap();
        assert!(plain == document(length) && zstd::decode_all(&zstd.body[..]).unwrap() == plain);
        assert_eq!(
            ["etag", "vary", "content-length"].map(|name| gzip.header(name)),
            [Some("W/\"v1\""), Some("Accept-Encoding"), None]
        );
    }
}

#[test]
fn the_client_chooses_the_coding_and_never_gets_406() {
    let upstream = documents();
    let router = proxy_to(&upstream, "", "");
    let cases = [
        ("br, GZIP", Some("gzip")),
        ("zstd;q=0.5, gzip", Some("gzip")),
        ("*", Some("gzip")),
        ("gzip;q=0, *", None),
        ("br, identity;q=0", None),
    ];
    for (accepted, coding) in cases {
        let reply = router.ask("GET", "/2000", &format!("{JSON}Accept-Encoding: {accepted}\r\n"), b"");
        assert_eq!((reply.status(), reply.header("content-encoding")), (200, coding), "{accepted}");
    }
}

#[test]
fn some_replies_are_left_alone() {
    let upstream = documents();
    let router = proxy_to(&upstream, "", "");
    let with_json =
        ["Content-Range: bytes 0-1999/9000", "Content-Encoding: br", "Cache-Control: private, no-transform"];
    let others = ["text/event-stream", "application/grpc-web+json", "image/png"]
        .map(|it| format!("X-Reply: Content-Type: {it}\r\n"));
    let cases = with_json
        .map(|line| format!("{JSON}X-Reply: {line}\r\n"))
        .into_iter()
        .chain(others)
        .map(|headers| (2000, headers));
    for (length, headers) in cases.chain([(1000, JSON.into())]) {
        let reply = router.ask("GET", &format!("/{length}"), &format!("{headers}Accept-Encoding: gzip\r\n"), b"");
        assert!(reply.body == document(length) && reply.header("etag") == Some("\"v1\""), "{headers}");
    }
}

/// Sends one line, and another for each line that the client uploads.
fn watch() -> Upstream {
    Upstream::scripted(|_, peer| {
        peer.head().unwrap();
        peer.send("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n");
        while let Ok(line) = peer.chunk() {
            peer.send_chunk(line);
        }
    })
}

#[test]
fn each_line_of_a_stream_arrives_as_it_is_sent() {
    let upstream = watch();
    let router = proxy_to(&upstream, "", "");
    let (mut gzip, mut zstd) =
        (flate2::write::GzDecoder::new(Vec::new()), zstd::stream::write::Decoder::new(Vec::new()).unwrap());
    for (coding, decoder) in [("gzip", &mut gzip as &mut dyn Write), ("zstd", &mut zstd)] {
        let mut client = router.connect();
        let head = client
            .ask("POST", "/", &format!("Accept-Encoding: {coding}\r\nTransfer-Encoding: chunked\r\n"), b"")
            .head()
            .unwrap();
        assert_eq!(head.header("content-encoding"), Some(coding));
        for line in ["{}\n", "[]\n"] {
            decoder.write_all(&client.send_chunk(line).chunk().unwrap()).unwrap();
        }
        decoder.flush().unwrap();
    }
    assert_eq!([gzip.get_ref(), zstd.get_ref()], [b"{}\n[]\n"; 2]);
}

#[test]
fn only_so_many_streams_hold_a_compressor() {
    let upstream = watch();
    let router = proxy_to(&upstream, "", "compression: {maxStreams: 1}");
    let open = || {
        let mut client = router.connect();
        let head = client.ask("GET", "/", "Accept-Encoding: gzip\r\n", b"").head().unwrap();
        (head.header("content-encoding").is_some(), client)
    };
    let (first, second) = (open(), open());
    assert_eq!((first.0, second.0), (true, false));
    drop(first);
    until("the compressor to be free", || open().0);
}

#[test]
fn a_head_that_only_describes_a_compressible_reply_varies_too() {
    let upstream = Upstream::answering(|request, out| {
        let head = match request.target() {
            "/head" => "200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5000",
            "/small" => "200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5",
            "/image" => "200 OK\r\nContent-Type: image/png\r\nContent-Length: 5000",
            "/part" => "206 Part\r\nContent-Type: text/plain\r\nContent-Range: bytes 0-0/5000\r\nContent-Length: 1",
            _ => "304 Not Modified",
        };
        out.send(format!("HTTP/1.1 {head}\r\n\r\n{}", if request.target() == "/part" { "x" } else { "" }));
    });
    let router = proxy_to(&upstream, "", "");
    let cases = [
        ("HEAD", "/head", true),
        ("HEAD", "/small", false),
        ("HEAD", "/image", false),
        ("GET", "/part", true),
        ("GET", "/same", true),
    ];
    for (method, target, varies) in cases {
        let head = router.connect().ask(method, target, "Accept-Encoding: gzip\r\n", b"").head().unwrap();
        assert_eq!(
            (head.header("vary"), head.header("content-encoding")),
            (varies.then_some("Accept-Encoding"), None),
            "{target}"
        );
    }
}
