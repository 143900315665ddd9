//! Replies that last, and WebSockets.

use std::io::{Read, Write};
use std::time::Duration;

use crate::support::*;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\n";

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

/// Answers `/FRAMING/LENGTH`.
fn sized_upstream() -> Upstream {
    Upstream::scripted(|seen, peer| {
        while let Some(request) = seen.next(peer) {
            let (framing, length) = request.target()[1..].split_once('/').unwrap();
            let body = pattern(length.parse().unwrap());
            match framing {
                "length" => _ = peer.reply(200, "", body),
                "chunks" => _ = body.chunks(30_011).fold(peer.send(CHUNKED), Connection::send_chunk).send_chunk(""),
                _ => {
                    peer.send("HTTP/1.1 200 OK\r\n\r\n").send(body);
                    return;
                }
            }
        }
    })
}

/// Its receive buffer is small and fixed, so the router's writes soon block.
fn narrow_client(router: &Router) -> std::net::TcpStream {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    socket.connect(&router.address.into()).unwrap();
    Connection::patient(socket.into())
}

#[test]
fn pipelined_replies_stay_whole_and_in_order_while_the_socket_is_full() {
    let upstream = sized_upstream();
    let router = proxy_to(&upstream, "", "");
    // The short replies fill the socket, so the long one after them must wait for its turn.
    let short = std::iter::repeat_n(("length", 60_000), 90);
    let long = [("length", 9_000_001), ("chunks", 6_000_000), ("length", 1), ("close", 700_000), ("chunks", 0)];
    let asked: Vec<_> = short.clone().chain(long).chain(short).chain(long.into_iter().rev()).collect();
    let mut client = Connection::over(narrow_client(&router));
    for (framing, length) in &asked {
        client.ask("GET", &format!("/{framing}/{length}"), "", b"");
    }
    for (number, (framing, length)) in asked.iter().enumerate() {
        if number % 95 == 0 {
            std::thread::sleep(Duration::from_millis(500));
        }
        assert!(client.receive().unwrap().body == pattern(*length), "reply {number}, {framing} of {length}");
    }
    assert_eq!(upstream.opened(), 3, "only the two replies that end by closing cost a connection");
    assert_eq!(router.json("/length/9000001")["bytes_out"], 9_000_001);
}

#[test]
fn a_request_that_comes_during_a_stream_is_answered_after_it() {
    let (go_on, told) = std::sync::mpsc::channel();
    let told = std::sync::Mutex::new(told);
    let upstream = Upstream::answering(move |request, out| match request.target() {
        "/stream" => {
            out.send(CHUNKED).send_chunk("first");
            told.lock().unwrap().recv().unwrap();
            out.send_chunk("second").send_chunk("");
        }
        _ => _ = out.reply(200, "", &request.body),
    });
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    let head = client.ask("GET", "/stream", "", b"").head().unwrap();
    assert_eq!(client.chunk().unwrap(), b"first");
    client.ask("POST", "/next", "Connection: close\r\n", &pattern(10_000));
    std::thread::sleep(Duration::from_millis(100));
    go_on.send(()).unwrap();
    assert_eq!(client.body(head).unwrap().text(), "second");
    assert!(client.receive().unwrap().body == pattern(10_000) && client.closes());
}

#[test]
fn a_download_that_is_cut_short_never_looks_complete() {
    let upstream = Upstream::scripted(|seen, peer| {
        seen.next(peer);
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 5000000\r\n\r\n").send(pattern(3_000_000));
    });
    let router = proxy_to(&upstream, "", "");
    assert!(router.connect().ask("GET", "/cut", "", b"").receive().is_err());
    let line = router.json("/cut");
    assert_eq!((&line["cause"], &line["bytes_out"]), (&"reply_cut_short".into(), &3_000_000.into()));
}

#[test]
fn a_client_that_pauses_is_neither_cut_nor_taken_for_a_silent_upstream() {
    let upstream = sized_upstream();
    let router = proxy_to(&upstream, "", "timeouts: {silence: 1s}");
    let clients = ["1.0", "1.1"].map(|version| {
        let mut client = Connection::over(narrow_client(&router));
        client.send(format!("GET /length/12000000 HTTP/{version}\r\nHost: a\r\n\r\n"));
        client
    });
    std::thread::sleep(Duration::from_millis(2500));
    for mut client in clients {
        assert_eq!(client.receive().unwrap().body.len(), 12_000_000);
    }
}

#[test]
fn a_client_that_reads_nothing_is_cut_and_blamed() {
    let upstream = sized_upstream();
    let router = proxy_to(&upstream, "", "timeouts: {download: 300ms}");
    for (version, target) in [("1.0", "/length/12000000"), ("1.1", "/length/12000001")] {
        let mut client = Connection::over(narrow_client(&router));
        client.send(format!("GET {target} HTTP/{version}\r\nHost: a\r\n\r\n"));
        let line = router.json(target);
        assert!(line["duration_ms"].as_f64() >= Some(300.0), "{line}");
        assert_eq!((&line["cause"], &line["failed"]), (&"download_timeout".into(), &"client".into()));
    }
}

#[test]
fn a_slow_client_that_still_writes_gets_all_that_a_websocket_sent_before_it_closed() {
    let upstream = Upstream::scripted(|seen, peer| {
        seen.next(peer);
        peer.send(format!("HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}\r\n")).send(pattern(300_000));
    });
    let router = proxy_to(&upstream, "", "");
    let mut tcp = narrow_client(&router);
    let mut client = Connection::over(tcp.try_clone().unwrap());
    assert_eq!(client.ask("GET", "/", UPGRADE, b"").head().unwrap().status(), 101);
    until("the upstream to close", || upstream.closed() == 1);
    let mut received = Vec::new();
    loop {
        std::thread::sleep(Duration::from_millis(100));
        tcp.write_all(b"still here").unwrap();
        if (&mut client.0).take(30_000).read_to_end(&mut received).unwrap() == 0 {
            break;
        }
    }
    assert!(received == pattern(300_000), "{} bytes", received.len());
}

#[test]
fn an_upload_goes_on_after_its_whole_reply() {
    let (report, length) = std::sync::mpsc::channel();
    let upstream = Upstream::scripted(move |_, peer| {
        let head = peer.head().unwrap();
        report.send(peer.reply(202, "", "").body(head).unwrap().body.len()).unwrap();
    });
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    assert_eq!(client.ask("POST", "/", "Content-Length: 3000000\r\n", b"").receive().unwrap().status(), 202);
    client.send(pattern(3_000_000));
    assert_eq!(length.recv_timeout(Duration::from_secs(20)).unwrap(), 3_000_000);
}

#[test]
fn a_line_end_after_the_last_requests_body_does_not_cut_its_reply() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(200, "", vec![b'x'; 300_000]));
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    client.ask("POST", "/late", "Connection: close\r\n", b"ab");
    // By then the router has written the whole reply, and the kernel holds what the client has no room for.
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(client.send("\r\n").receive().unwrap().body.len(), 300_000);
}
