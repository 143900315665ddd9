use std::time::Duration;

use crate::support::*;

fn named(port: u16, keys: &str) -> Router {
    Router::native(&format!("routes: [{{name: all, prefix: /, upstream: 'http://backend:{port}', {keys}}}]"))
}

const BACKEND: &str = "backend.runtime.svc.cluster.local";

/// Two upstreams on one port, one in each address family.
fn pair() -> [Upstream; 2] {
    eventually("a port that is free in both families", || {
        let first = Upstream::ok();
        let second = std::net::TcpListener::bind(("::1", first.address.port())).ok()?;
        Some([first, Upstream::ok_on(second)])
    })
}

#[test]
fn connections_are_reused_until_they_are_idle() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "pool: {idle: 1s, freshFor: 1m}");
    (0..5).for_each(|_| assert_eq!(router.ask("POST", "/", "", b"").status(), 200));
    assert_eq!(upstream.opened(), 1);
    until("the idle connection to be dropped", || upstream.closed() == 1);
}

#[test]
fn a_busy_connection_is_retired_by_age() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "pool: {maxAge: 200ms}");
    until("a third connection", || router.get("/").status() == 200 && upstream.opened() == 3);
}

#[test]
fn only_a_harmless_request_is_sent_again_when_a_reused_connection_closes() {
    let upstream = Upstream::scripted(|seen, peer| {
        seen.next(peer);
        peer.reply(200, "", "");
        seen.next(peer);
    });
    let cases: [(&str, &[u8], u16, usize); 5] = [
        ("GET", b"", 200, 2),
        ("OPTIONS", b"", 200, 2),
        ("GET", b"body", 502, 1),
        ("PUT", b"", 502, 1),
        ("POST", b"body", 502, 1),
    ];
    for (number, (method, body, status, copies)) in cases.into_iter().enumerate() {
        let (router, target) = (proxy_to(&upstream, "", "pool: {freshFor: 1m}"), format!("/{number}?a=%2F"));
        router.get("/warm");
        assert_eq!(router.ask(method, &target, "X-Twice: 1\r\nX-Twice: 2\r\n", body).status(), status, "{method}");
        let seen: Vec<_> = upstream.requests().into_iter().filter(|request| request.target() == target).collect();
        assert_eq!(seen.len(), copies, "{method}");
        assert!(seen.iter().all(|copy| copy.headers == seen[0].headers));
    }
}

#[test]
fn a_timeout_or_half_a_reply_is_never_retried() {
    let upstream = Upstream::scripted(|seen, peer| {
        seen.next(peer);
        peer.reply(200, "", "");
        match seen.next(peer).unwrap().target() {
            "/half" => _ = peer.send("HTTP/1.1 2"),
            _ => _ = peer.closes(),
        }
    });
    let router = proxy_to(&upstream, "timeouts: {response: 500ms}", "");
    assert_eq!(["/", "/half", "/", "/slow"].map(|target| router.get(target).status()), [200, 502, 200, 504]);
    assert_eq!(upstream.requests().len(), 4);
}

#[test]
fn requests_spread_over_both_families_and_leave_an_address_that_leaves_dns() {
    let [ipv4, ipv6] = pair();
    let router = named(ipv4.address.port(), "");
    router.dns.set(BACKEND, &["127.0.0.1", "::1"]);
    until("both to get requests", || {
        router.get("/").status() == 200 && ipv4.requests().len().min(ipv6.requests().len()) >= 5
    });
    router.dns.set(BACKEND, &["::1"]);
    until("the old address to be dropped", || router.get("/").status() == 200 && ipv4.closed() == ipv4.opened());
}

#[test]
fn a_refusal_tries_the_other_addresses_and_asks_dns_again() {
    let (_refusing, upstream) = eventually("a port that is free in both families", || {
        let (socket, address) = closed_port();
        Some((socket, Upstream::ok_on(std::net::TcpListener::bind(("::1", address.port())).ok()?)))
    });
    let router = named(upstream.address.port(), "");
    router.dns.set(BACKEND, &["127.0.0.1", "::1"]);
    (0..6).for_each(|_| assert_eq!(router.ask("POST", "/", "", b"x").status(), 200));
    assert_eq!(upstream.requests().len(), 6);
}

#[test]
fn a_cookie_pins_a_client_to_one_address() {
    let [ipv4, ipv6] = pair();
    let router = named(ipv4.address.port(), "affinityCookie: pod");
    router.dns.set(BACKEND, &["127.0.0.1", "::1"]);
    let first = router.get("/");
    let cookie = first.header("set-cookie").unwrap().split(';').next().unwrap();
    assert!(cookie.starts_with("pod=") && !cookie.contains("127.0"));
    for _ in 0..6 {
        assert_eq!(router.ask("GET", "/", &format!("Cookie: a=b; {cookie}\r\n"), b"").header("set-cookie"), None);
    }
    assert_eq!(ipv4.requests().len().max(ipv6.requests().len()), 7);
    assert!(router.ask("GET", "/", "Cookie: pod=gone\r\n", b"").header("set-cookie").is_some());
}

#[test]
fn a_webhook_waits_even_for_a_source_that_has_never_answered() {
    let (socket, address) = closed_port();
    let port = address.port();
    let router = Router::native(&format!(
        "timeouts: {{refused: 20s}}
routes:
  - {{name: events, prefix: '/webhooks/{{name}}', upstream: 'http://{{name}}:{port}'}}
  - {{name: fixed, prefix: /, upstream: 'http://backend:{port}'}}"
    ));
    router.dns.set(BACKEND, &["127.0.0.1"]);
    let mut sender = router.connect();
    sender.ask("POST", "/webhooks/backend", "", b"event");
    assert_eq!([router.get("/fixed").status(), router.get("/webhooks/nobody").status()], [502, 502]);
    assert_eq!(router.json("/fixed")["cause"], "connection_refused");

    socket.listen(8).unwrap();
    let source = Upstream::ok_on(socket.into());
    assert_eq!(sender.receive().unwrap().status(), 200);
    assert_eq!(source.requests().iter().map(Message::text).collect::<Vec<_>>(), ["event"]);
}

#[test]
fn a_name_that_leads_back_to_the_router_is_refused() {
    let router = named(1, "");
    router.dns.set(BACKEND, &["127.0.0.1"]);
    router.folder.file(
        "source",
        format!("routes: [{{name: all, prefix: /, upstream: 'http://backend:{}'}}]", router.address.port()),
    );
    router.line("reloaded");
    assert_eq!(router.get("/round").status(), 502);
    assert_eq!(router.json("/round")["cause"], "loop");
}

#[test]
fn a_post_takes_only_a_fresh_connection_and_leaves_no_pile_of_old_ones() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "pool: {idle: 1m, maxAge: 1m}");
    for _ in 0..3 {
        assert_eq!(router.ask("POST", "/", "", b"").status(), 200);
        std::thread::sleep(Duration::from_millis(250));
    }
    assert_eq!((router.get("/").status(), upstream.opened()), (200, 3));
    until("the replaced connections to close", || upstream.closed() == 2);
}

#[test]
fn reuse_can_be_turned_off_and_keeps_within_the_upstreams_idle_timeout() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "pool: {idle: 0s}");
    assert_eq!((router.get("/").status(), router.get("/").status(), upstream.opened()), (200, 200, 2));

    let upstream = Upstream::answering(|_, out| _ = out.reply(200, "Keep-Alive: max=100, timeout=1\r\n", ""));
    let router = proxy_to(&upstream, "", "pool: {idle: 1m, maxAge: 1m}");
    router.get("/");
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!((router.get("/").status(), upstream.opened()), (200, 2));
}

#[test]
fn bytes_that_nobody_asked_for_never_become_the_next_reply() {
    const STRAY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong";
    let upstream = Upstream::scripted(|seen, peer| {
        let announced = format!("Content-Length: {}\r\n\r\n", STRAY.len());
        while let Some(request) = seen.next(peer) {
            match request.target() {
                "/next" => _ = peer.reply(200, "", "right"),
                "/excess" => _ = peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n{STRAY}")),
                target => {
                    let end = if target == "/bare" { "\r\n" } else { &announced };
                    peer.send(format!("HTTP/1.1 {} Status\r\n{end}", target[1..].parse().unwrap_or(200)));
                    // The body comes as late as can be: just when the connection is used again.
                    if seen.next(peer).is_some() {
                        peer.send(STRAY);
                    }
                }
            }
        }
    });
    let router = proxy_to(&upstream, "", "");
    for (method, target) in [("HEAD", "/200"), ("HEAD", "/bare"), ("GET", "/204"), ("GET", "/304"), ("GET", "/excess")]
    {
        router.connect().ask(method, target, "", b"").head().unwrap();
        assert_eq!(router.get("/next").text(), "right", "{method} {target}");
    }
}

#[test]
fn a_408_from_a_connection_that_was_closing_is_not_the_requests_answer() {
    let upstream = Upstream::scripted(|seen, peer| {
        seen.next(peer);
        peer.reply(200, "", "");
        seen.next(peer);
        peer.reply(408, "Connection: close\r\n", "");
    });
    let router = proxy_to(&upstream, "", "");
    assert_eq!([router.get("/").status(), router.get("/").status()], [200, 200]);
}

#[test]
fn requests_wait_out_the_start_of_an_outage_even_across_a_reload() {
    let (socket, address) = closed_port();
    let router = |refused: &str| {
        Router::native(&format!(
            "timeouts: {{refused: {refused}}}\nroutes: [{{name: a, prefix: /, upstream: 'http://{address}'}}]"
        ))
    };
    let (patient, brisk) = (router("1m"), router("300ms"));
    socket.listen(8).unwrap();
    for router in [&patient, &brisk] {
        let mut client = router.connect();
        client.ask("GET", "/", "", b"");
        let mut peer = Connection::over(std::net::TcpStream::from(socket.accept().unwrap().0));
        peer.receive().unwrap();
        peer.reply(200, "Connection: close\r\n", "");
        assert_eq!(client.receive().unwrap().status(), 200);
    }
    // The port stays ours, but refuses.
    socket.shutdown(std::net::Shutdown::Read).unwrap();
    patient.signal("HUP");
    patient.line("reloaded");
    let mut waiting = patient.connect();
    waiting.ask("POST", "/", "", b"event");
    assert_eq!(brisk.get("/first").status(), 502);
    assert!(brisk.json("/first")["duration_ms"].as_f64().unwrap() >= 300.0);

    let back = Upstream::ok_at(&address.to_string());
    assert_eq!((waiting.receive().unwrap().status(), back.requests().len()), (200, 1));
}

#[test]
fn an_address_that_a_path_names_is_pooled() {
    let upstream = Upstream::ok();
    let port = upstream.address.port();
    let router =
        Router::native(&format!("routes: [{{name: a, prefix: '/{{n}}', upstream: 'http://127.0.0.{{n}}:{port}'}}]"));
    assert_eq!((router.get("/1").status(), router.get("/1").status(), upstream.opened()), (200, 200, 1));
}
