//! Requests that are not quite valid: each is either mended and delivered, or refused so that it can be traced.

use std::io::Read;

use serde_json::Value;

use crate::support::*;

const HOST: &str = "Host: public.example\r\n";

#[test]
fn a_head_that_does_not_parse_gets_a_cause_an_id_and_a_line() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "admin: 127.0.0.1:0\nsetResponseHeaders: {X-Id: '{request.id}'}");
    let head = |line: &str, fields: &str| format!("{line}\r\nUser-Agent: agent\r\n{HOST}{fields}\r\n");
    let post = |fields: &str| head("POST /a HTTP/1.1", fields);
    let long = format!("/{}", "x".repeat(70_000));
    let cases = [
        (post("Cookie: SECRET\x01\r\n"), 400, "bad_header", "/a", "the value of cookie holds a control character"),
        (post("Authorization SECRET\r\n"), 400, "bad_header", "/a", "line 4 does not begin with a name"),
        (post("Content-Length : 1\r\n"), 400, "bad_header", "/a", "line 4"),
        (post("X-Odd[]: a\r\n folded\r\n"), 400, "bad_header", "/a", "line 4"),
        (post("X-Odd[]: a\rContent-Length: 1\r\n"), 400, "bad_header", "/a", "line 4"),
        (post("Content-Length: 1\r\nContent-Length: 2\r\n"), 400, "bad_framing", "/a", "content-length"),
        (post("Transfer-Encoding: gzip\r\n"), 400, "bad_framing", "/a", "transfer-encoding"),
        (post(&"X: y\r\n".repeat(1000)), 431, "head_too_large", "/a", "limits.headFields"),
        (post(&format!("X: {}\r\n", "y".repeat(200_000))), 431, "head_too_large", "/a", "limits.headSize"),
        (head(&format!("GET {long} HTTP/1.1"), ""), 414, "target_too_long", &long, "too long"),
        (head("GET /a b?token=SECRET HTTP/1.1", ""), 400, "bad_path", "/a", "malformed"),
        (head("GET /\x1b[2J HTTP/1.1", ""), 400, "bad_path", "/\x1b[2J", "malformed"),
        (head("GET /a HTTP/3.0", ""), 400, "bad_request", "/a", "version"),
        (head("password is SECRET", ""), 400, "bad_request", "-", "not valid HTTP"),
        ("\x16\x03\x01\x02\x00".into(), 400, "bad_request", "-", "this is a TLS handshake"),
    ];
    for (request, status, cause, path, error) in &cases {
        // It is the second request of its connection, whose first reply must come whole.
        let mut client = router.connect();
        assert_eq!(client.ask("POST", "/first", "", b"body").receive().unwrap().text(), "upstream");
        let reply = client.send(request).receive().unwrap();
        let id = reply.header("x-request-id").unwrap();
        assert_eq!((reply.status(), reply.header("x-id")), (*status, Some(id)), "{request:.80?}");
        assert!(reply.text().ends_with(&format!("\nrequest id: {id}\n")) && client.closes());
        let line = router.json(id);
        assert_eq!([&line["cause"], &line["path"], &line["client"]], [cause, path, "127.0.0.1"], "{request:.80?}");
        assert!(line["status"] == *status && line["error"].as_str().unwrap().contains(error), "{line:.400}");
        assert_eq!(line["user_agent"] == "agent", *path != "-");
    }
    assert_eq!(upstream.requests().len(), cases.len());
    assert_eq!(router.lines().iter().find(|line| line.contains("SECRET")), None);
    let metrics = router.admin("/metrics").text();
    assert!(metrics.contains(&format!("unparsed_requests_total {}\n", cases.len())));
    let framing = metrics.lines().find(|line| line.contains("bad_framing")).unwrap();
    assert!(framing.contains(r#"route="(none)""#) && framing.ends_with(" 2"), "{framing}");
}

#[test]
fn what_nginx_would_deliver_is_delivered() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "denyPaths: ['/%3Csecret%3E']", "");
    let targets: [(&[u8], &str); 4] = [
        (br#"/a?q={"a":1}"#, "/a?q={%22a%22:1}"),
        (b"/\"<`>?<`>", "/\"%3C%60%3E?%3C`%3E"),
        (b"/caf\xe9?caf\xe9", "/caf%E9?caf%E9"),
        (b"  /spaces ", "/spaces"),
    ];
    let many = "X-Many: 1\r\n".repeat(120);
    // One connection carries them all, after bodies of each kind and in pieces of any size.
    let mut client = router.connect();
    for ((sent, received), piece) in targets.iter().flat_map(|target| [(target, usize::MAX), (target, 7)]) {
        client.ask("POST", "/", "Transfer-Encoding: chunked\r\n", b"").send_chunk("\r\n\r\n").send_chunk("");
        assert_eq!(client.receive().unwrap().status(), 200);
        for fields in ["", &many] {
            let rest = format!(" HTTP/1.1\r\n{HOST}{fields}Content-Length: 7\r\n\r\n\r\n\r\n<\">");
            [b"\r\nPOST ", *sent, rest.as_bytes()].concat().chunks(piece).for_each(|piece| _ = client.send(piece));
            let reply = client.receive().unwrap();
            assert_eq!(
                reply.status(),
                200,
                "{received} {piece}: {}",
                router.line(reply.header("x-request-id").unwrap())
            );
            let request = upstream.last();
            assert_eq!((request.target(), &*request.text()), (*received, "\r\n\r\n<\">"));
            assert_eq!(request.all("x-many").len(), fields.lines().count());
        }
    }
    assert_eq!(upstream.requests().len(), 24);

    assert_eq!(router.ask("GET", "/", "X-Tags[]: a\r\nX-Kept: b\r\n", b"").status(), 200);
    assert_eq!((upstream.last().header("x-tags[]"), upstream.last().header("x-kept")), (None, Some("b")));
    assert_eq!(router.get("/<secret>").status(), 403);
}

#[test]
fn an_odd_name_is_dropped_wherever_the_head_is_cut_and_still_counts() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "limits: {headFields: 10}");
    let send_cut = |head: &str, cut: usize| {
        let mut client = router.connect();
        client.send(&head[..cut]);
        std::thread::sleep(std::time::Duration::from_millis(10));
        client.send(&head[cut..]).receive().unwrap().status()
    };
    let head = format!("POST / HTTP/1.1\r\n{HOST}X[]: 1\r\nContent-Length: 4\r\n\r\nbody");
    for cut in head.find('[').unwrap()..head.len() {
        assert_eq!((send_cut(&head, cut), &*upstream.last().text()), (200, "body"), "{cut}");
    }
    assert_eq!(router.ask("GET", "/", &format!("X[]: {}\r\n", "v".repeat(20_000)), b"").status(), 200);
    let many = format!("GET / HTTP/1.1\r\n{HOST}{}\r\n", "X[]: 1\r\n".repeat(12));
    assert_eq!(send_cut(&many, many.len() / 2), 431);
}

#[test]
fn a_name_that_another_parser_could_take_for_a_length_is_refused() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    for name in [&b"Content-Length\xa0"[..], b"\xef\xbb\xbfContent-Length", b"Transfer-Encoding\x85"] {
        let head = [format!("POST / HTTP/1.1\r\n{HOST}").as_bytes(), name, b": 1\r\n\r\n"].concat();
        assert_eq!(router.connect().send(head).receive().unwrap().status(), 400);
    }
    assert_eq!(upstream.requests().len(), 0);
}

#[test]
fn what_follows_a_malformed_target_stays_out_of_the_log() {
    let router = Router::native("routes: []");
    for line in ["GET /a\rAuthorization: Bearer s3cret", "GET /a?b=1 token=s3cret HTTP/1.1"] {
        let reply = router.connect().send(format!("{line}\r\n\r\n")).receive().unwrap();
        assert!(!router.line(reply.header("x-request-id").unwrap()).contains("s3cret"));
    }
}

#[test]
fn no_part_of_a_body_or_a_head_is_read_again_as_a_request() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let inner = format!("GET /smuggled?\" HTTP/1.1\r\n{HOST}\r\n");
    let with_length = format!("POST /outer HTTP/1.1\r\n{HOST}Content-Length: {}\r\n\r\n{inner}", inner.len());
    let chunked = format!(
        "POST /outer HTTP/1.1\r\n{HOST}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{inner}\r\n0\r\n\r\n",
        inner.len()
    );
    for first in [with_length, chunked] {
        let stream = format!("{first}GET /second?\" HTTP/1.1\r\n{HOST}Connection: close\r\nX: {inner}");
        for cut in (0..stream.len()).filter(|at| stream[*at..].starts_with("GET ") || at % 11 == 0) {
            let (mut client, mut replies) = (router.connect(), String::new());
            client.send(&stream[..cut]);
            if cut >= first.len() {
                replies += &client.receive().unwrap().line;
            }
            client.send(&stream[cut..]).0.read_to_string(&mut replies).unwrap();
            assert_eq!(replies.matches("HTTP/1.1 ").count(), 2, "{cut}: {replies}");
        }
    }
    for request in upstream.requests() {
        assert!(request.target() == "/second?%22" || (request.target(), &request.text()) == ("/outer", &inner));
    }
}

#[test]
fn a_head_that_never_ends_is_logged_and_an_idle_connection_is_not() {
    let router = Router::native("timeouts: {requestHead: 200ms}\nroutes: []");
    let sent = ["", "GET /slow HTTP/1.1\r\nUser-Agent: agent\r\nCoo", "GET /cut/https%3A%2F%2Fuser%3ASECRET"];
    for start in sent {
        assert!(router.connect().send(start).closes());
    }
    assert_eq!(router.json("/cut")["path"], "/cut/https");
    let line = router.json("/slow");
    assert!(line["status"] == 408 && line["user_agent"] == "agent", "{line}");
    assert_eq!(router.lines().iter().filter(|line| line.contains("head_timeout")).count(), 2);
}

#[test]
fn a_failed_handshake_is_logged_and_counted() {
    let folder = Folder::new();
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (cert, key) = (folder.file("cert", cert.pem()), folder.file("key", signing_key.serialize_pem()));
    let listen = format!("{{address: '127.0.0.1:0', tls: {{certificates: [{{cert: '{cert}', key: '{key}'}}]}}}}");
    let router = Router::native(&format!("admin: 127.0.0.1:0\nlisten: [{listen}]\nroutes: []"));
    assert!(router.connect().ask("GET", "/", "", b"").receive().is_err());
    assert_eq!(router.json("bad_handshake")["peer"], "127.0.0.1");
    until("the count", || router.admin("/metrics").text().contains("bad_handshake"));
}

/// Sends one GET over HTTP/2 by hand, since a client library would refuse to.
fn send_http2(router: &Router, path: &str, fields: &[(&str, &str)]) -> Connection {
    let mut block = Vec::new();
    for (name, value) in [(":method", "GET"), (":scheme", "http"), (":path", path)].iter().chain(fields) {
        block.extend([&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat());
    }
    let (settings, headers) = ([0, 0, 0, 4, 0, 0, 0, 0, 0], [1, 5, 0, 0, 0, 1]);
    let length = &(block.len() as u32).to_be_bytes()[1..];
    let mut client = router.connect();
    client.send([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &settings[..], length, &headers, &block].concat());
    client
}

#[test]
fn a_stream_that_http2_refuses_gets_a_line() {
    let router = Router::native("limits: {headSize: 8KiB}\nroutes: []");
    let refusals = || -> Vec<Value> {
        router.lines().iter().filter(|line| line.contains("HTTP/2.0")).map(|line| line.parse().unwrap()).collect()
    };
    let cases: [(&str, &[_], &str, &str); 8] = [
        (r#"/a?q={"é":1}&token=SECRET"#, &[], "bad_path", r#"/a?q={"é":1}&token=REDACTED"#),
        ("/", &[(":authority", "user:SECRET@a b")], "bad_host", "-"),
        ("/", &[("cookie", "SECRET\x01")], "bad_header", "-"),
        ("/", &[("connection", "close")], "bad_header", "-"),
        ("/", &[("content-length", "x")], "bad_framing", "-"),
        ("/", &[("content-length", "1")], "bad_framing", "-"),
        ("", &[], "bad_request", "-"),
        ("/", &[("x", "y"); 600], "head_too_large", "-"),
    ];
    for (count, (path, fields, cause, logged_path)) in cases.into_iter().enumerate() {
        let _client = send_http2(&router, path, fields);
        let line = eventually(cause, || refusals().get(count).cloned());
        assert_eq!([&line["cause"], &line["path"], &line["client"]], [cause, logged_path, "127.0.0.1"], "{line}");
        assert!(line["request_id"].is_string() && line["error"].as_str().unwrap().contains("HTTP/2: "), "{line}");
    }
    router.line("broke the rules of HTTP/2");
    assert_eq!(router.lines().iter().find(|line| line.contains("SECRET")), None);
}

#[tokio::test]
async fn an_http2_head_past_the_limit_gets_a_reply_with_an_id() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "limits: {headSize: 8KiB}");
    let tcp = tokio::net::TcpStream::connect(router.address).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(tcp).await.unwrap();
    tokio::spawn(connection);
    for (fields, size, status) in [(120, 1, 200), (1, 9000, 431)] {
        let request = (0..fields).fold(http::Request::get("http://a/path"), |it, _| it.header("x", "y".repeat(size)));
        let reply = sender.send_request(request.body(()).unwrap(), true).unwrap().0.await.unwrap();
        let line = router.json(reply.headers()["x-request-id"].to_str().unwrap());
        assert!(reply.status() == status && line["status"] == status && line["path"] == "/path", "{line}");
    }
}
