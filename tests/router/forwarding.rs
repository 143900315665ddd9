use std::io::Read;

use crate::support::*;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn hop_by_hop_headers_are_dropped_and_forwarding_headers_added() {
    let upstream = Upstream::answering(|_, out| {
        _ = out.reply(
            200,
            "Connection: x-private\r\nX-Private: 1\r\nKeep-Alive: 5\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n",
            "",
        )
    });
    let router = proxy_to(&upstream, "", "");
    let headers = "Connection: X-Secret, Upgrade\r\nX-Secret: 1\r\nUpgrade: h2c\r\nTE: gzip, trailers\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\n";
    let reply = router.ask("GET", "/", headers, b"");
    assert_eq!(
        (reply.header("x-private"), reply.header("keep-alive"), reply.all("set-cookie")),
        (None, None, vec!["a", "b"])
    );

    let seen = upstream.last();
    assert_eq!(["x-secret", "upgrade"].map(|name| seen.header(name)), [None; 2]);
    assert_eq!((seen.header("te"), seen.header("connection")), (Some("trailers"), Some("TE")));
    assert_eq!(seen.header("host").unwrap(), upstream.address.to_string());
    assert_eq!(seen.header("x-forwarded-for"), Some("192.0.2.1, 127.0.0.1"));
    assert_eq!(
        (seen.header("x-forwarded-proto"), seen.header("x-forwarded-host")),
        (Some("https"), Some("public.example"))
    );
}

#[test]
fn a_route_can_keep_the_host_and_set_headers() {
    let upstream = Upstream::ok();
    let router = proxy_to(
        &upstream,
        "preserveHost: true, setHeaders: {X-Seen: '{scheme} {header.x-gone} {{x}', X-Gone: ''}",
        "",
    );
    router.ask("GET", "/", "Connection: host\r\nX-Gone: 1\r\n", b"");
    let seen = upstream.last();
    assert_eq!(
        ["host", "x-seen", "x-gone"].map(|name| seen.header(name)),
        [Some("public.example"), Some("http 1 {x}"), None]
    );
}

#[test]
fn large_webhooks_and_cookies_arrive_whole() {
    let upstream = Upstream::ok();
    let body: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
    let cookie = "c".repeat(80 << 10);
    assert_eq!(proxy_to(&upstream, "", "").ask("POST", "/", &format!("Cookie: {cookie}\r\n"), &body).status(), 200);
    assert!(upstream.last().body == body && upstream.last().header("cookie") == Some(&cookie));
}

#[test]
fn trailers_pass_both_ways_and_a_get_keeps_its_chunked_body() {
    let upstream = Upstream::answering(|_, out| {
        _ = out.send(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: x-sum\r\n\r\n1\r\nb\r\n0\r\nX-Sum: 2\r\n\r\n",
        )
    });
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    client
        .ask("GET", "/", "Transfer-Encoding: chunked\r\nTrailer: x-sum\r\nTE: trailers\r\n", b"")
        .send("1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n");
    assert_eq!(client.receive().unwrap().header("x-sum"), Some("2"));
    assert_eq!((upstream.last().text().as_str(), upstream.last().header("x-sum")), ("a", Some("1")));
}

#[test]
fn replies_without_a_body_keep_a_pipeline_in_step() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/head" => _ = out.send("HTTP/1.1 200 OK\r\nContent-Length: 5000\r\nContent-Type: text/plain\r\n\r\n"),
        "/same" => _ = out.send("HTTP/1.1 304 Not Modified\r\nETag: \"a\"\r\n\r\n"),
        _ => _ = out.send("HTTP/1.1 103 Early Hints\r\n\r\n").reply(200, "", "last"),
    });
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    client
        .ask("HEAD", "/head", "Accept-Encoding: gzip\r\n", b"")
        .ask("GET", "/same", "", b"")
        .ask("GET", "/hints", "", b"");
    assert_eq!(client.head().unwrap().header("content-length"), Some("5000"));
    assert_eq!(client.head().unwrap().status(), 304);
    assert_eq!(client.receive().unwrap().text(), "last");
    assert_eq!(upstream.opened(), 2, "only the reply to HEAD, which announces a body, costs its connection");
}

#[test]
fn http_1_0_needs_no_host_and_gets_no_chunks() {
    let upstream = Upstream::answering(|_, out| _ = out.send(CHUNKED).send_chunk("old").send_chunk(""));
    let reply =
        proxy_to(&upstream, "preserveHost: true", "").connect().send("GET / HTTP/1.0\r\n\r\n").receive().unwrap();
    assert_eq!((reply.text().as_str(), reply.header("transfer-encoding")), ("old", None));
    assert_eq!(upstream.last().line, "GET / HTTP/1.1");
}

#[test]
fn expect_continue_is_answered() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    assert_eq!(
        client.ask("PUT", "/", "Expect: 100-continue\r\nContent-Length: 2\r\n", b"").head().unwrap().status(),
        100
    );
    assert_eq!(client.send("ab").receive().unwrap().status(), 200);
    assert_eq!(upstream.last().text(), "ab");
}

#[test]
fn a_websocket_carries_bytes_both_ways_even_those_sent_early() {
    let upstream = Upstream::scripted(|seen, peer| {
        seen.next(peer);
        peer.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\ngreeting\r\n");
        while let Ok(line) = peer.line() {
            peer.send(line + "\r\n");
        }
    });
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    let reply = client
        .send("GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\r\nearly\r\n")
        .head()
        .unwrap();
    assert_eq!((reply.status(), reply.header("upgrade")), (101, Some("websocket")));
    assert_eq!([client.line().unwrap(), client.line().unwrap()], ["greeting", "early"]);
    let long = "w".repeat(300_000);
    assert!(client.send(format!("{long}\r\n")).line().unwrap() == long);
    drop(client);
    assert_eq!(router.json(r#""status":101"#)["bytes_in"], 300_009);
    until("the upstream's side to close", || upstream.closed() == 1);

    assert_eq!(router.get("/not-asked-for").status(), 502);
}

#[test]
fn redirects_are_made_usable() {
    let upstream = Upstream::answering(|request, out| {
        _ = out.reply(302, &format!("Location: {}\r\n", request.header("x-to").unwrap()), "")
    });
    let own = upstream.url();
    let router =
        Router::native(&format!("routes: [{{name: w, prefix: /workflows/, stripPrefix: true, upstream: '{own}'}}]"));
    let cases = [
        ("/artifacts/dir/", "/workflows/artifacts/dir/"),
        ("/workflows/inside", "/workflows/inside"),
        ("/workflowsx", "/workflows/workflowsx"),
        (&format!("{own}/a?b"), "/workflows/a?b"),
        (&format!("{own}//other.example"), "/workflows/other.example"),
        ("https://sso.example/a", "https://sso.example/a"),
        ("//sso.example/a", "//sso.example/a"),
        ("sibling", "sibling"),
    ];
    for (sent, received) in cases {
        assert_eq!(
            router.ask("GET", "/workflows/x", &format!("X-To: {sent}\r\n"), b"").header("location"),
            Some(received)
        );
    }
}

#[test]
fn a_reply_that_was_cut_short_never_looks_complete() {
    let upstream = Upstream::scripted(|seen, peer| match seen.next(peer).unwrap().target() {
        "/sized" => _ = peer.send("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5000\r\n\r\nhalf"),
        _ => _ = peer.send(CHUNKED).send_chunk("half"),
    });
    let router = proxy_to(&upstream, "", "");
    for (target, headers) in [("/sized", ""), ("/sized", "Accept-Encoding: gzip\r\n"), ("/chunked", "")] {
        let mut client = router.connect();
        let head = client.ask("GET", target, headers, b"").head().unwrap();
        assert!(client.body(head).is_err(), "{target} {headers}");
    }
    assert!(router.connect().send("GET /chunked HTTP/1.0\r\n\r\n").0.read_to_end(&mut Vec::new()).is_err());
    assert_eq!(router.json("/chunked")["cause"], "reply_cut_short");
}

#[test]
fn a_client_that_leaves_frees_its_upstream_connection() {
    let upstream =
        Upstream::answering(|request, out| _ = out.send(if request.target() == "/stream" { CHUNKED } else { "" }));
    let router = proxy_to(&upstream, "", "");
    assert_eq!(router.connect().ask("GET", "/stream", "", b"").head().unwrap().status(), 200);
    let mut waiting = router.connect();
    waiting.ask("GET", "/slow", "", b"");
    until("the request to arrive", || upstream.requests().len() == 2);
    drop(waiting);
    until("both connections to close", || upstream.closed() == 2);
    assert_eq!(router.json("/slow")["status"], 499);
}

#[test]
fn an_early_answer_reaches_a_client_that_is_still_uploading() {
    let upstream = Upstream::scripted(|_, peer| {
        peer.head().unwrap();
        peer.reply(401, "Connection: close\r\n", "no");
    });
    let reply = proxy_to(&upstream, "", "").ask("POST", "/", "", &vec![0; 20 << 20]);
    assert_eq!((reply.status(), reply.text().as_str()), (401, "no"));
}

#[test]
fn the_routers_own_errors_carry_cors_and_the_upstreams_do_not() {
    let cors = "corsOnError: {origins: ['https://a.example', 'https://b.example']}, timeouts: {response: 100ms}";
    let upstream = Upstream::scripted(|seen, peer| match seen.next(peer).unwrap().target() {
        "/own" => _ = peer.reply(502, "", "theirs"),
        "/slow" => _ = peer.closes(),
        _ => {}
    });
    let router = proxy_to(&upstream, cors, "");
    let cases = [
        ("GET", "/closed", "https://b.example", 502, Some("https://b.example")),
        ("GET", "/slow", "https://a.example", 504, Some("https://a.example")),
        ("OPTIONS", "/closed", "https://a.example", 204, Some("https://a.example")),
        ("GET", "/closed", "https://evil.example", 502, None),
        ("GET", "/own", "https://a.example", 502, None),
    ];
    for (method, target, origin, status, allowed) in cases {
        let reply = router.ask(method, target, &format!("Origin: {origin}\r\n"), b"");
        assert_eq!(
            (reply.status(), reply.header("access-control-allow-origin")),
            (status, allowed),
            "{method} {target}"
        );
    }
}

#[test]
fn a_fallback_upstream_gets_only_requests_that_were_never_sent() {
    let (spare, dying, (_socket, down)) =
        (Upstream::ok(), Upstream::scripted(|seen, peer| _ = seen.next(peer)), closed_port());
    let router = Router::native(&format!(
        "routes:
          - {{name: down, prefix: /down, upstream: 'http://{down}', onError: [{{statuses: [502], route: spare}}]}}
          - {{name: dying, prefix: /dying, upstream: '{}', onError: [{{statuses: [502], route: spare}}]}}
          - {{name: spare, internal: true, upstream: '{}'}}",
        dying.url(),
        spare.url()
    ));
    assert_eq!(router.ask("POST", "/down", "", b"event").status(), 200);
    assert_eq!(router.ask("POST", "/dying", "", b"event").status(), 502);
    assert_eq!(
        spare.requests().iter().map(|it| (it.target(), it.text())).collect::<Vec<_>>(),
        [("/down", "event".into())]
    );
}

/// After a moment without a request, the router lets go of a connection's buffers.
#[test]
fn a_connection_goes_on_after_pauses_between_and_within_heads() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    for piece in [
        "GET /first HTTP/1.1\r\nHost: a\r\n\r\nPOST /sec",
        "ond HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\no",
        "k",
    ] {
        std::thread::sleep(std::time::Duration::from_millis(400));
        client.send(piece);
    }
    assert_eq!([client.receive().unwrap().status(), client.receive().unwrap().status()], [200, 200]);
    assert_eq!((upstream.last().target(), upstream.last().text().as_str()), ("/second", "ok"));
}

#[test]
fn the_last_reply_of_a_connection_arrives_whole_at_any_size() {
    let upstream =
        Upstream::answering(|request, out| _ = out.reply(200, "", vec![7; request.target()[1..].parse().unwrap()]));
    let router = proxy_to(&upstream, "", "");
    for size in [0, 1, 8 << 10, 128_001, 8 << 20] {
        let mut client = router.connect();
        let reply = client.ask("GET", &format!("/{size}"), "Connection: close\r\n", b"").receive().unwrap();
        assert!(reply.body == vec![7; size] && client.closes(), "{size}");
    }
}

#[test]
fn slashes_after_a_stripped_prefix_are_merged() {
    let upstream = Upstream::ok();
    let router = Router::native(&format!(
        "routes:
          - {{name: folder, prefix: /workflows/, stripPrefix: true, upstream: '{0}'}}
          - {{name: bare, prefix: /argocd, stripPrefix: true, upstream: '{0}'}}
          - {{name: rule, prefix: /r/, rewrite: [{{regex: '^/r/(.*)', to: '/{{1}}'}}], upstream: '{0}'}}",
        upstream.url()
    ));
    for prefix in ["/workflows", "/argocd", "/r"] {
        router.ask("POST", &format!("{prefix}///api/a//b?c=//d"), "", b"x");
        assert_eq!(upstream.last().line, "POST /api/a//b?c=//d HTTP/1.1", "{prefix}");
    }
}

#[test]
fn a_reply_is_read_as_leniently_as_nginx_reads_it() {
    let cookies = "Set-Cookie: a=b\r\n".repeat(110);
    let upstream = Upstream::answering(move |_, out| {
        _ = out.reply(200, &format!("Set-Cookie: a=b\x01c\r\nX-Foo;: 1\r\n{cookies}X-Kept: 1\r\n"), "body")
    });
    let reply = proxy_to(&upstream, "", "").get("/");
    assert_eq!((reply.status(), reply.all("set-cookie").len(), reply.header("x-kept")), (200, 110, Some("1")));
    assert_eq!((reply.text().as_str(), reply.header("x-foo;")), ("body", None));
}

#[test]
fn refresh_is_rewritten_as_location_is_and_a_426_keeps_its_upgrade() {
    let upstream = Upstream::answering(|request, out| match request.header("x-refresh") {
        Some(value) => _ = out.reply(200, &format!("Refresh: {value}\r\n"), ""),
        None => _ = out.reply(426, "Upgrade: websocket\r\nConnection: Upgrade\r\n", ""),
    });
    let own = upstream.url();
    let router = Router::native(&format!("routes: [{{name: w, prefix: /w/, stripPrefix: true, upstream: '{own}'}}]"));
    let cases = [
        (format!("0; url={own}/next"), "0; url=/w/next"),
        (format!("5;URL='{own}/a?b'"), "5;URL='/w/a?b'"),
        ("1; url=https://sso.example/".into(), "1; url=https://sso.example/"),
        ("30".into(), "30"),
    ];
    for (sent, received) in cases {
        assert_eq!(router.ask("GET", "/w/", &format!("X-Refresh: {sent}\r\n"), b"").header("refresh"), Some(received));
    }
    let reply = router.get("/w/");
    assert_eq!(
        (reply.status(), reply.header("upgrade"), reply.header("connection")),
        (426, Some("websocket"), Some("Upgrade"))
    );
}

#[test]
fn chunks_in_an_http_1_0_reply_are_delivered_and_end_the_connection() {
    let reply = "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    let upstream = Upstream::answering(move |_, peer| _ = peer.send(reply));
    let router = proxy_to(&upstream, "", "workers: 1");
    assert_eq!([router.get("/").text(), router.get("/").text()], ["ok", "ok"]);
    assert_eq!(upstream.opened(), 2);
}

#[test]
fn an_odd_name_is_refused_only_if_it_could_be_taken_for_framing() {
    let upstream = Upstream::answering(|_, peer| _ = peer.reply(200, "Transaction[id]: 1\r\n", ""));
    let router = proxy_to(&upstream, "", "");
    let names = ["Transaction[id]", "Tran\u{17f}fer-Encod\u{131}ng", "Transfer-Encoding[]"];
    assert_eq!(names.map(|name| router.ask("GET", "/", &format!("{name}: 1\r\n"), b"").status()), [200, 400, 400]);
}
