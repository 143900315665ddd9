use crate::support::*;

fn talkative() -> Upstream {
    Upstream::answering(|request, out| {
        let status = if request.target() == "/broken" { 500 } else { 200 };
        out.reply(status, "Server: inner/1\r\nX-Frame-Options: a\r\nX-Frame-Options: b\r\nETag: \"old\"\r\n", "body");
    })
}

#[test]
fn set_headers_replace_and_remove_on_every_reply() {
    let upstream = talkative();
    let top = "setResponseHeaders: {Server: '', X-Frame-Options: DENY, X-Top: top, X-Id: '{request.id}'}";
    let router = proxy_to(&upstream, "denyPaths: [/no], setResponseHeaders: {X-Top: 'route {method}'}", top);
    for (path, status) in [("/", 200), ("/broken", 500), ("/no", 403)] {
        let reply = router.get(path);
        assert_eq!((reply.status(), reply.header("server")), (status, None));
        assert_eq!((reply.header("x-frame-options"), reply.header("x-top")), (Some("DENY"), Some("route GET")));
    }
    let unrouted = router.get("/%zz");
    assert_eq!((unrouted.status(), unrouted.header("x-top")), (400, Some("top")));
    assert_eq!(unrouted.header("x-id").unwrap(), unrouted.header("x-request-id").unwrap());
    assert_eq!(router.get("/healthz").header("x-frame-options"), Some("DENY"));
}

#[test]
fn an_added_header_removes_if_it_is_empty_and_replaces_a_validator() {
    let upstream = talkative();
    let added =
        "{name: Server, value: ''}, {name: ETag, value: new}, {name: X-Frame-Options, value: '{header.absent}'}";
    let router = proxy_to(&upstream, &format!("responseHeaders: [{added}]"), "");
    let reply = router.get("/");
    assert_eq!((reply.header("server"), reply.header("etag")), (None, Some("new")));
    assert_eq!(reply.all("x-frame-options"), ["a", "b"]);
    assert_eq!(router.get("/broken").header("server"), None);
}

#[test]
fn helm_values_hide_the_upstreams_server() {
    let upstream = talkative();
    let values = format!("internal-router: {{routing: {{app-proxy: {{internalUrl: '{}'}}}}}}", upstream.url());
    let reply = Router::serve("--values", &values, &[]).get("/app-proxy/x");
    assert_eq!((reply.text().as_str(), reply.header("server")), ("body", None));
}

#[test]
fn rules_rewrite_redirects_before_the_default_does() {
    let upstream = Upstream::answering(|request, out| {
        out.reply(302, &format!("Location: {}\r\n", request.header("to").unwrap()), "");
    });
    let rules = "{prefix: 'http://inner/', to: 'https://{host}/app/'}, {regex: '^http://(\\w+)\\.old/(?<rest>.*)', to: '/{1}/{rest}?{method}'}";
    let router = proxy_to(&upstream, &format!("rewriteRedirects: [{rules}]"), "");
    let own = format!("{}/x", upstream.url());
    let cases = [
        ("http://inner/a?b", "https://public.example/app/a?b"),
        ("http://cd.old/a", "/cd/a?GET"),
        (own.as_str(), "/x"),
        ("http://other/", "http://other/"),
    ];
    for (sent, expected) in cases {
        assert_eq!(router.ask("GET", "/", &format!("To: {sent}\r\n"), b"").header("location"), Some(expected));
    }
}

#[test]
fn a_route_can_change_the_method_and_hold_back_the_body_and_headers() {
    let upstream = Upstream::ok();
    let router =
        proxy_to(&upstream, "method: put, sendBody: false, sendHeaders: false, setHeaders: {X-Was: '{method}'}", "");
    assert_eq!(router.ask("POST", "/x", "Cookie: a=b\r\n", b"secret").text(), "upstream");
    let seen = upstream.last();
    assert_eq!((seen.line.as_str(), seen.body.len()), ("PUT /x HTTP/1.1", 0));
    assert_eq!((seen.header("cookie"), seen.header("x-was")), (None, Some("POST")));
}
