use std::time::Duration;

use crate::support::*;

/// Answers `/hold` only when its client has left.
fn holding() -> Upstream {
    Upstream::answering(|request, peer| match request.target().ends_with("/hold") {
        true => _ = peer.closes(),
        false => _ = peer.reply(200, "", "ok"),
    })
}

fn hold(router: &Router, upstream: &Upstream, target: &str) -> Connection {
    let (mut client, before) = (router.connect(), upstream.requests().len());
    client.ask("GET", target, "", b"");
    until("the request to be held", || upstream.requests().len() > before);
    client
}

#[test]
fn a_rate_limit_counts_each_client_and_each_ipv6_network_apart() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "rateLimit: {rate: 1/h, burst: 2}", "trustedProxies: [127.0.0.1]");
    let from = |client: &str| router.ask("GET", "/", &format!("X-Forwarded-For: {client}\r\n"), b"");
    let clients = ["10.0.0.1", "10.0.0.1", "10.0.0.2", "fd00::1", "fd00::2", "fd00::3", "fd00:0:0:1::1"];
    assert_eq!(clients.map(|client| from(client).status()), [200, 200, 200, 200, 200, 429, 200]);
    let refused = from("10.0.0.1");
    assert!((3500..=3600).contains(&refused.header("retry-after").unwrap().parse::<u32>().unwrap()));
    assert_eq!(router.json(r#""status":429"#)["cause"], "rate_limited");
    assert_eq!(upstream.requests().len(), 6);

    router.signal("HUP");
    router.line("reloaded");
    assert_eq!(from("10.0.0.1").status(), 429);
}

#[test]
fn a_rate_limit_can_count_by_header_by_text_and_over_routes() {
    let router = Router::native(
        "routes:
  - {name: key, prefix: /key, respond: {}, rateLimit: {rate: 1/h, per: header.X-Key}}
  - {name: text, prefix: /text, respond: {}, rateLimit: {rate: 1/h, per: '{query}', status: 503}}
  - {name: skip, prefix: /skip, respond: {}, rateLimit: {rate: 1/h, per: '{query}', skipEmpty: true}}
  - {name: a, prefix: /a, respond: {}, rateLimit: {rate: 1/h, per: route, zone: both}}
  - {name: b, prefix: /b, respond: {}, rateLimit: {rate: 1/h, per: route, zone: both}}",
    );
    let headers = ["X-Key: 1\r\n", "X-Key: 2\r\n", "X-Key: 1\r\n", "", ""];
    assert_eq!(headers.map(|header| router.ask("GET", "/key", header, b"").status()), [200, 200, 429, 200, 429]);
    let targets = ["/text?1", "/text?1", "/text", "/text", "/skip", "/skip", "/a", "/b"];
    assert_eq!(targets.map(|target| router.get(target).status()), [200, 503, 200, 503, 200, 200, 200, 429]);
}

#[test]
fn concurrency_queues_and_refuses_for_each_upstream_host_over_all_workers() {
    let upstream = holding();
    let router = Router::native(&format!(
        "workers: 2
routes: [{{name: all, prefix: '/{{name}}', upstream: 'http://{{name}}:{}', concurrency: {{max: 1, queue: 1, wait: 1m}}}}]",
        upstream.address.port()
    ));
    router.dns.set("a.runtime.svc.cluster.local", &["127.0.0.1"]).set("b.runtime.svc.cluster.local", &["127.0.0.1"]);
    let first = hold(&router, &upstream, "/a/hold");
    let mut others = [router.connect(), router.connect()];
    others.iter_mut().for_each(|client| _ = client.ask("GET", "/a/", "", b""));
    assert_eq!(router.json(r#""status":503"#)["cause"], "queue_full");
    assert_eq!(router.get("/b/").status(), 200);
    drop(first);
    let mut replies = others.map(|mut client| client.receive().unwrap());
    replies.sort_by_key(Message::status);
    assert_eq!(replies.each_ref().map(|it| (it.status(), it.header("retry-after"))), [(200, None), (503, Some("1"))]);
}

#[test]
fn a_wait_in_the_queue_ends() {
    let upstream = holding();
    let router = proxy_to(&upstream, "concurrency: {max: 1, wait: 100ms}", "");
    let _first = hold(&router, &upstream, "/hold");
    assert_eq!(router.get("/").status(), 503);
    assert_eq!(router.json(r#""status":503"#)["cause"], "queue_timeout");
}

#[test]
fn at_the_connection_limit_idle_ones_make_room_and_busy_ones_leave_probes_and_webhooks_alone() {
    let upstream = holding();
    let router = Router::native(&format!(
        "limits: {{connections: 2}}
routes: [{{name: all, prefix: /, upstream: '{0}'}}, {{name: events, prefix: /webhooks, upstream: '{0}'}}]",
        upstream.url()
    ));
    let mut idle = [(); 2].map(|()| router.connect());
    for client in &mut idle {
        assert_eq!(client.get("/").status(), 200);
        std::thread::sleep(Duration::from_millis(300));
    }
    let first = hold(&router, &upstream, "/hold");
    assert!(idle[0].closes());
    assert_eq!(idle[1].get("/").status(), 200, "only the connection that has been idle longest is closed");
    std::thread::sleep(Duration::from_millis(300));
    let _second = hold(&router, &upstream, "/hold");
    assert!(idle[1].closes());

    assert_eq!(router.get("/healthz").status(), 200);
    let sizes = [128 << 10, (128 << 10) + 1];
    assert_eq!(sizes.map(|size| router.ask("POST", "/webhooks", "", &vec![0; size]).status()), [200, 503]);
    let refused = router.get("/");
    assert_eq!((refused.status(), refused.header("connection")), (503, Some("close")));
    assert_eq!(router.json(r#""status":503"#)["cause"], "too_many_connections");
    drop(first);
    until("the freed place to be used", || router.get("/").status() == 200);
}

fn behind_a_load_balancer(upstream: &Upstream, trusted: &str) -> Router {
    proxy_to(
        upstream,
        "",
        &format!("listen: [{{address: '127.0.0.1:0', proxyProtocol: true}}]\ntrustedProxies: [{trusted}]"),
    )
}

#[test]
fn a_proxy_header_names_the_client_however_it_is_split() {
    let upstream = Upstream::ok();
    let router = behind_a_load_balancer(&upstream, "127.0.0.1");
    let second = |rest: &[u8]| [b"\r\n\r\n\0\r\nQUIT\n", rest].concat();
    let headers = [
        (b"PROXY TCP4 192.0.2.7 10.0.0.1 5000 80\r\n".to_vec(), "192.0.2.7"),
        (b"PROXY TCP6 2001:db8::7 ::1 5000 80\r\n".to_vec(), "2001:db8::7"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1"),
        (second(b"\x21\x11\0\x10\xc0\0\x02\x09\x0a\0\0\x01\x13\x88\0\x50\x04\0\x01x"), "192.0.2.9"),
        (second(b"\x20\0\0\0"), "127.0.0.1"),
    ];
    for (header, client) in headers {
        for split in 0..header.len() {
            let mut connection = router.connect();
            connection.send(&header[..split]);
            std::thread::sleep(Duration::from_millis(2));
            connection.send([&header[split..], b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"].concat());
            assert_eq!(connection.receive().unwrap().status(), 200, "{client} at {split}");
            assert_eq!(upstream.last().header("x-forwarded-for"), Some(client));
        }
    }
}

#[test]
fn a_header_that_is_missing_malformed_or_untrusted_closes_the_connection() {
    let second = |version: u8| [b"\r\n\r\n\0\r\nQUIT\n", &[version][..], b"\x11\0\x0c", &[1; 12]].concat();
    let cases = [
        ("127.0.0.1", Vec::new(), "bad_proxy_header"),
        ("127.0.0.1", b"PROXY TCP4 nobody 10.0.0.1 5000 80\r\n".to_vec(), "bad_proxy_header"),
        ("127.0.0.1", second(0x31), "bad_proxy_header"),
        ("10.0.0.0/8", b"PROXY TCP4 10.0.0.7 10.0.0.1 5000 80\r\n".to_vec(), "untrusted_proxy"),
        ("10.0.0.0/8", second(0x21), "untrusted_proxy"),
    ];
    let folder = Folder::new();
    let secure = folder.mount("tls: {certificates: [{cert: /etc/tls.crt, key: /etc/tls.key}]}");
    for (trusted, header, cause) in cases {
        for tls in ["", &secure] {
            let router = Router::native(&format!(
                "listen: [{{address: '127.0.0.1:0', proxyProtocol: true, {tls}}}]\ntrustedProxies: [{trusted}]"
            ));
            assert!(router.connect().send(&header).ask("GET", "/", "", b"").closes());
            assert_eq!(router.json(cause)["peer"], "127.0.0.1");
        }
    }
}

#[test]
fn a_peer_that_is_not_trusted_is_served_as_itself() {
    let upstream = Upstream::ok();
    let router = behind_a_load_balancer(&upstream, "10.0.0.0/8");
    router.ask("GET", "/", "X-Forwarded-Proto: https\r\nx-forwarded-host: bank.example\r\n", b"");
    let seen = upstream.last();
    assert_eq!((seen.all("x-forwarded-proto"), seen.all("x-forwarded-host")), (vec!["http"], vec!["public.example"]));
    let strict = proxy_to(&upstream, "requireHttps: true", "trustedProxies: [10.0.0.0/8]");
    assert_eq!(strict.ask("GET", "/", "X-Forwarded-Proto: https\r\n", b"").status(), 403);
}

#[test]
fn bad_values_get_their_line_and_cause() {
    let route = |keys: &str| format!("routes:\n  - name: a\n    prefix: /\n    {keys}");
    let cases = [
        (route("rateLimit: {rate: 10}"), ":4:", "as in 10/s"),
        (route("rateLimit: {rate: 0/s}"), ":4:", "above 0"),
        (route("rateLimit: {rate: 1/s, per: ip}"), ":4:", "expected client, route"),
        (route("concurrency: {max: 0}"), ":4:", "1 or more"),
        (route("upstreams: [{url: 'http://a', backup: true}]"), ":2:", "no backup"),
        (route("upstreams: ['http://a/x', 'http://b']"), ":2:", "the same path"),
        (route("respond: {}\n    healthCheck: {path: /}"), ":2:", "needs an upstream"),
        ("\nlimits: {memory: 1MiB}".into(), ":2:", "at least 32MiB"),
        ("\nlisten: [{address: ':80', proxyProtocol: true}]".into(), ":2:", "needs `trustedProxies`"),
    ];
    for (text, line, cause) in cases {
        let folder = Folder::new();
        let error = run(&["check", "--config", &folder.file("f.yaml", &text)]).unwrap_err();
        assert!(error.contains(line) && error.contains(cause), "{error}");
    }
}

#[test]
fn every_spelling_of_a_path_counts_against_its_limit() {
    let file = "limit_req_zone $uri zone=a:1m rate=1r/m; server { location / { limit_req zone=a; proxy_pass URL; } }";
    let upstream = Upstream::ok();
    let router = Router::serve("--nginx", &file.replace("URL", &upstream.url()), &[]);
    assert_eq!(["/admin", "/%61dmin", "//admin", "/other"].map(|path| router.get(path).status()), [200, 503, 503, 200]);
}

#[test]
fn a_header_with_underscores_counts_where_nginx_reads_it() {
    let upstream = Upstream::ok();
    for (setting, statuses) in [("on", [200, 503, 403]), ("off", [200, 200, 200])] {
        let file = format!(
            "underscores_in_headers {setting}; limit_req_zone $http_api_key zone=a:1m rate=1r/m;
             server {{ location / {{ if ($http_api_key = bad) {{ return 403; }} limit_req zone=a; proxy_pass {}; }} }}",
            upstream.url()
        );
        let router = Router::serve("--nginx", &file, &[]);
        let with_key = |key| router.ask("GET", "/", &format!("api_key: {key}\r\n"), b"").status();
        assert_eq!(["a", "a", "bad"].map(with_key), statuses);
    }
}

#[test]
fn a_zone_that_a_route_shares_with_its_fallback_counts_a_request_once() {
    let (upstream, (_socket, closed)) = (Upstream::ok(), closed_port());
    let limits = "concurrency: {max: 1, zone: shared}, rateLimit: {rate: 1/h, burst: 2, zone: shared}";
    let router = Router::native(&format!(
        "timeouts: {{refused: 0s}}
routes:
  - {{name: main, prefix: /, upstream: 'http://{closed}', {limits}, onError: [{{statuses: [502], route: standby}}]}}
  - {{name: standby, internal: true, upstream: '{}', {limits}}}",
        upstream.url()
    ));
    assert_eq!([(); 3].map(|()| router.get("/").status()), [200, 200, 429]);
}
