//! A body that an upstream leaves unread never reaches another client.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

/// How a server answers `OPTIONS`.
#[derive(Clone, Copy, Debug)]
enum Options {
    NotImplemented,
    LeavesBody,
    ReadsBody,
    /// As nginx does.
    RefusesAsterisk,
}

struct Server {
    upstream: Upstream,
    options_seen: Arc<AtomicUsize>,
}

/// Like Python's http.server, it leaves bodies to its handlers, of which `/ignore` reads none. It quotes a line that is
/// no request, and answers any other with its target.
fn server(options: Options) -> Server {
    let options_seen = Arc::new(AtomicUsize::new(0));
    let counter = options_seen.clone();
    let refuse = |peer: &mut Connection, status, text: &str| _ = peer.reply(status, "Connection: close\r\n", text);
    let upstream = Upstream::scripted(move |_, peer| {
        while let Ok(line) = peer.line() {
            let (method, target) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                [method @ ("GET" | "POST" | "OPTIONS"), target, "HTTP/1.1"] => (method, target),
                _ => return refuse(peer, 400, &line),
            };
            let mut request = Message::default();
            peer.fields(&mut request).unwrap();
            counter.fetch_add(usize::from(method == "OPTIONS"), Ordering::SeqCst);
            match (method, target, options) {
                ("OPTIONS", _, Options::NotImplemented) => return refuse(peer, 501, ""),
                ("OPTIONS", "*", Options::RefusesAsterisk) => return refuse(peer, 400, ""),
                ("OPTIONS", _, Options::LeavesBody) | (_, "/ignore", _) => {}
                _ => _ = peer.body(request).unwrap(),
            }
            peer.reply(200, "", target);
        }
    });
    Server { upstream, options_seen }
}

impl Server {
    fn router(&self) -> Router {
        proxy_to(&self.upstream, "", "pool: {idle: 1m, maxAge: 1m, freshFor: 1m}")
    }

    fn options_seen(&self) -> usize {
        self.options_seen.load(Ordering::SeqCst)
    }

    /// Sends POSTs that are read, until that holds.
    fn post_until(&self, router: &Router, what: &str, holds: impl Fn(usize) -> bool) {
        let mut client = router.connect();
        until(what, || {
            let before = self.upstream.opened();
            (0..10).for_each(|_| assert_eq!(client.ask("POST", "/read", "", b"{}").receive().unwrap().text(), "/read"));
            holds(self.upstream.opened() - before)
        });
    }

    fn post_until_pooled(&self, router: &Router) {
        self.post_until(router, "POSTs to share a connection", |opened| opened == 0);
    }
}

const BODIES: [&str; 6] = [
    "secret",
    r#"{"token": "secret"}"#,
    "{\r\n\"token\": \"secret\"}",
    "GET /secret HTTP/1.1\r\nHost: a\r\n\r\n",
    "GET /secret HTTP/1.1\r\nSwallowed: ",
    " \tGET /secret HTTP/1.1\r\nSwallowed: ",
];

#[test]
fn an_upstream_that_does_not_drain_gets_nothing_after_a_body() {
    for options in [Options::NotImplemented, Options::LeavesBody] {
        let server = server(options);
        let router = server.router();
        let try_each_body = || {
            for (body, (method, next)) in BODIES.iter().flat_map(|body| [(body, ("GET", "")), (body, ("POST", "{}"))]) {
                assert_eq!(router.ask("POST", "/ignore", "", body.as_bytes()).text(), "/ignore");
                assert_eq!(router.ask(method, "/next", "", next.as_bytes()).text(), "/next", "{options:?} {body:?}");
            }
        };
        try_each_body();
        server.post_until(&router, "the check", |_| server.options_seen() > 0);
        try_each_body();
        assert_eq!(server.options_seen(), 1, "{options:?}");
    }
}

#[test]
fn an_upstream_that_drains_is_checked_once_and_only_under_load() {
    for (options, requests) in [(Options::ReadsBody, 2), (Options::RefusesAsterisk, 3)] {
        let server = server(options);
        let router = server.router();
        (0..5).for_each(|_| assert_eq!(router.ask("POST", "/read", "", b"{}").status(), 200));
        assert_eq!((server.upstream.opened(), server.options_seen()), (5, 0));
        (0..5).for_each(|_| server.post_until_pooled(&router));
        assert_eq!(server.options_seen(), requests, "{options:?}");
    }
}

#[test]
fn an_upstream_that_passes_the_check_and_still_leaves_a_body_gives_nothing_away() {
    for body in BODIES {
        for (method, next) in [("GET", ""), ("POST", "{}")] {
            let server = server(Options::ReadsBody);
            let router = server.router();
            server.post_until_pooled(&router);
            router.ask("POST", "/ignore", "", body.as_bytes());
            let reply = router.ask(method, "/next", "", next.as_bytes());
            let is_withheld = method == "POST" && reply.status() == 400 && reply.body.is_empty();
            assert!(reply.text() == "/next" || is_withheld, "{body:?} {reply:?}");
            if is_withheld {
                // Once is enough to lose the router's trust.
                router.ask("POST", "/ignore", "", body.as_bytes());
                assert_eq!(router.ask("POST", "/next", "", b"{}").text(), "/next", "{body:?}");
            }
        }
    }
}

#[test]
fn a_request_is_recognised_in_a_body_that_comes_in_pieces() {
    let server = server(Options::ReadsBody);
    let router = server.router();
    server.post_until_pooled(&router);
    let (start, rest) = ("GE", "T /secret HTTP/1.1\r\nSwallowed: ");
    let mut client = router.connect();
    client.ask("POST", "/read", &format!("Content-Length: {}\r\n", start.len() + rest.len()), b"").send(start);
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert_eq!(client.send(rest).receive().unwrap().status(), 200);
    let opened = server.upstream.opened();
    assert_eq!((router.get("/next").status(), server.upstream.opened()), (200, opened + 1));
}

#[test]
fn an_applications_own_400_keeps_its_text() {
    let upstream = Upstream::answering(|request, peer| match request.target() {
        "/stopping" => _ = peer.reply(400, "Content-Type: text/plain\r\nConnection: close\r\n", "inactive"),
        target => _ = peer.reply(200, "", target),
    });
    let server = Server { upstream, options_seen: Default::default() };
    let router = server.router();
    server.post_until_pooled(&router);
    assert_eq!(router.ask("POST", "/stopping", "", b"{}").text(), "inactive");
}
