use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn heads_and_targets_are_refused_just_past_their_limits() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "forwardedHeaders: false", "");
    let head = |size: usize| format!("GET / HTTP/1.1\r\nHost: a\r\nX: {}\r\n\r\n", "x".repeat(size - 32));
    let fields = |count: usize| format!("GET / HTTP/1.1\r\nHost: a\r\n{}\r\n", "X: y\r\n".repeat(count - 1));
    let target = |size: usize| format!("GET /{} HTTP/1.1\r\nHost: a\r\n\r\n", "x".repeat(size - 1));
    let cases = [
        (head(128 << 10), 200),
        (head((128 << 10) + 1), 431),
        (fields(1000), 200),
        (fields(1001), 431),
        (target(16 << 10), 200),
        (target((16 << 10) + 1), 414),
    ];
    for (request, status) in cases {
        assert_eq!(router.connect().send(&request).receive().unwrap().status(), status, "{} bytes", request.len());
    }
}

#[test]
fn a_reply_head_is_limited_by_its_size_and_must_be_unambiguous() {
    let upstream = Upstream::answering(|request, out| _ = out.send(&request.body));
    let router = proxy_to(&upstream, "", "");
    let head = |fields: &str| format!("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n{fields}\r\n");
    let of_size = |size: usize| head(&format!("X: {}\r\n", "x".repeat(size - head("X: \r\n").len())));
    let cases = [
        (of_size(128 << 10), 200),
        (of_size((128 << 10) + 1), 502),
        (head(&"X: y\r\n".repeat(1000)), 200),
        (head("Content-Length: 1\r\n"), 502),
        (head("Transfer-Encoding: chunked\r\n"), 502),
    ];
    for (number, (reply, status)) in cases.into_iter().enumerate() {
        assert_eq!(router.ask("POST", &format!("/case-{number}"), "", reply.as_bytes()).status(), status, "{number}");
        assert_eq!(router.json(&format!("/case-{number}"))["cause"] == "bad_response", status == 502);
    }
}

#[test]
fn the_default_body_limit_is_streamed_and_a_byte_more_is_refused_unread() {
    const LIMIT: u64 = 256 << 20;
    let upstream = Upstream::scripted(|_, peer| {
        peer.head().unwrap();
        let length = std::io::copy(&mut std::io::Read::take(&mut peer.0, LIMIT), &mut std::io::sink()).unwrap();
        peer.reply(200, "", length.to_string());
    });
    let router = proxy_to(&upstream, "", "");
    let (mut client, mib) = (router.connect(), vec![0; 1 << 20]);
    client.ask("POST", "/", &format!("Content-Length: {LIMIT}\r\n"), b"");
    (0..LIMIT >> 20).for_each(|_| _ = client.send(&mib));
    assert_eq!(client.receive().unwrap().text(), LIMIT.to_string());
    #[cfg(target_os = "linux")]
    assert!(router.peak_mib() < 128);
    assert_eq!(router.ask("POST", "/", &format!("Content-Length: {}\r\n", LIMIT + 1), b"").status(), 413);
}

#[test]
fn a_client_that_sends_too_much_can_read_its_413() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "limits: {bodySize: 1MiB}");
    assert_eq!(
        [1 << 20, (1 << 20) + 1, 30 << 20].map(|size| router.ask("POST", "/", "", &vec![0; size]).status()),
        [200, 413, 413]
    );
    for (size, status) in [(1 << 20, 200), ((1 << 20) + 1, 413), (30 << 20, 413)] {
        let mut client = router.connect();
        client.ask("POST", "/", "Transfer-Encoding: chunked\r\n", b"").send_chunk(vec![0; size]).send_chunk("");
        assert_eq!(client.receive().unwrap().status(), status);
    }
    assert_eq!(upstream.requests().len(), 2);
}

#[test]
fn ambiguous_requests_are_refused() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let heads = [
        "GET / HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n",
        "GET / HTTP/1.1\r\nHost: a/b\r\n",
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n",
        "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked\r\n",
        "CONNECT a:443 HTTP/1.1\r\nHost: a\r\n",
    ];
    for head in heads {
        assert_eq!(router.connect().send(format!("{head}\r\n")).receive().unwrap().status(), 400, "{head}");
    }
    assert_eq!(upstream.opened(), 0);
}

#[test]
fn nothing_after_a_request_with_two_lengths_is_read_as_a_request() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    client.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET /hidden HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_eq!(client.receive().unwrap().status(), 400);
    assert!(client.closes());
    assert_eq!(upstream.opened(), 0);
}

#[test]
fn silence_ends_each_phase_but_not_before_its_timeout() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/answered" => _ = out.reply(200, "", ""),
        "/stream" => _ = out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        "/socket" => {
            _ = out.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        }
        _ => {}
    });
    let router = proxy_to(&upstream, "", "timeouts: {requestHead: 1s, response: 1s, silence: 1s, upload: 1s}");
    let head = |start: &str, fields: &str| format!("{start} HTTP/1.1\r\nHost: a\r\n{fields}\r\n");
    let cases = [
        (String::new(), None),
        ("GET / HT".into(), None),
        (head("GET /answered", ""), Some(200)),
        (head("GET /stream", ""), Some(200)),
        (head("GET /socket", "Connection: Upgrade\r\nUpgrade: websocket\r\n"), Some(101)),
        (head("POST /upload", "Content-Length: 9\r\n"), Some(408)),
        (head("GET /slow", ""), Some(504)),
    ];
    std::thread::scope(|threads| {
        for (request, status) in &cases {
            let (start, mut client) = (Instant::now(), router.connect());
            threads.spawn(move || {
                assert_eq!(client.send(request).head().ok().map(|head| head.status()), *status, "{request}");
                assert!(*status > Some(400) || client.closes(), "{request}");
                assert!(start.elapsed() >= Duration::from_secs(1), "{request}");
            });
        }
    });
    let causes = ["/stream", "/socket", "/upload", "/slow"].map(|path| router.json(path)["cause"].clone());
    assert_eq!(causes, ["silence_timeout", "silence_timeout", "upload_timeout", "response_timeout"]);
}

#[test]
fn a_head_that_trickles_in_gains_no_time() {
    let router = Router::native("timeouts: {requestHead: 500ms}\nroutes: []");
    let mut tcp = Connection::tcp(router.address);
    let mut send = |text: &str| std::io::Write::write_all(&mut tcp, text.as_bytes());
    send("GET / HTTP/1.1\r\nX: ").unwrap();
    until("the router to close", || send("x").is_err());
}

#[test]
fn the_default_timeouts_are_those_in_the_manual() {
    let config: serde_json::Value = serde_saphyr::from_str(&run(&["config"]).unwrap()).unwrap();
    assert_eq!(
        ["requestHead", "connect", "refused", "response", "silence", "upload"].map(|key| &config["timeouts"][key]),
        ["2m", "5s", "5s", "1m", "1h", "1m"]
    );
    assert_eq!([&config["routes"][3]["name"], &config["routes"][3]["timeouts"]["response"]], ["argocd", "1h"]);
}

#[test]
fn a_stream_that_keeps_moving_outlives_every_timeout() {
    let upstream = Upstream::answering(|_, out| {
        out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        (0..50).for_each(|_| _ = (out.send_chunk("."), std::thread::sleep(Duration::from_millis(40))));
        out.send_chunk("");
    });
    let router = proxy_to(
        &upstream,
        "",
        "timeouts: {requestHead: 1s, response: 1s, silence: 1s}\npool: {idle: 100ms, maxAge: 100ms}",
    );
    assert_eq!(router.get("/").body.len(), 50);
}

#[test]
fn at_the_connection_limit_new_clients_wait_their_turn() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "limits: {connections: 1}");
    let (mut first, mut second) = (router.connect(), router.connect());
    // The one place goes to whichever request is read first.
    first.ask("POST", "/first", "Content-Length: 2\r\n", b"").send("a");
    until("the first request to have its place", || upstream.opened() == 1);
    second.ask("GET", "/second", "", b"");
    assert_eq!((first.send("b").receive().unwrap().status(), upstream.requests().len()), (200, 1));
    drop(first);
    assert_eq!(second.receive().unwrap().status(), 200);
}

#[test]
fn an_upload_that_stalls_after_its_reply_is_timed_out() {
    let upstream = Upstream::scripted(|_, peer| {
        let head = peer.head().unwrap();
        _ = peer.reply(413, "", "").body(head);
    });
    let router = proxy_to(&upstream, "", "timeouts: {upload: 300ms}");
    let mut tcp = Connection::tcp(router.address);
    // Shorter than the upstream's own patience.
    tcp.set_read_timeout(Some(Duration::from_secs(15))).unwrap();
    std::io::Write::write_all(&mut tcp, b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx").unwrap();
    let mut client = Connection::over(tcp);
    assert_eq!(client.receive().unwrap().status(), 413);
    assert!(client.closes());
}
