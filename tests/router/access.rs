use crate::support::*;

#[test]
fn no_spelling_of_a_denied_path_gets_through() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "denyPaths: [/app/metrics/]", "");
    let spellings = [
        "/app/metrics",
        "/app/metrics/x?y",
        "/APP/Metrics",
        "/app//metrics",
        "/app/%6detrics",
        "/app%2Fmetrics",
        "/app/x%2F..%2Fmetrics",
        "/app/metrics;a=b",
        "/app;a/metrics%3Bb",
        "/app/x/..;/metrics",
        "/app/metrics%2F..;%2Fx",
    ];
    for path in spellings {
        assert_eq!(router.get(path).status(), 403, "{path}");
    }
    assert_eq!(upstream.opened(), 0);
    assert_eq!(router.get("/app/metricsx").status(), 200);
}

#[test]
fn another_reading_is_refused_if_its_own_route_refuses() {
    let upstream = Upstream::ok();
    let url = upstream.url();
    let router = Router::native(&format!(
        "routes:
          - {{name: open, prefix: /, upstream: '{url}'}}
          - {{name: listed, prefix: /listed, allowFrom: [10.0.0.0/8], upstream: '{url}'}}
          - {{name: closed, prefix: /closed, respond: {{status: 403}}}}"
    ));
    for path in ["/listed", "/x%2F..%2Flisted", "/listed;x", "/closed%2Fx"] {
        assert_eq!(router.get(path).status(), 403, "{path}");
    }
    assert_eq!(router.get("/x%2F..%2Fopen").status(), 200);
}

#[test]
fn forwarded_addresses_count_only_behind_trusted_proxies() {
    let upstream = Upstream::ok();
    let status =
        |router: &Router, chain: &str| router.ask("GET", "/", &format!("X-Forwarded-For: {chain}\r\n"), b"").status();
    let direct = proxy_to(&upstream, "allowFrom: [10.0.0.0/8]", "");
    assert_eq!(status(&direct, "10.0.0.1"), 403);

    let behind = proxy_to(&upstream, "allowFrom: [10.0.0.0/8]", "trustedProxies: ['::ffff:127.0.0.1', 172.16.0.0/12]");
    let cases = [
        ("10.0.0.1", 200),
        ("192.0.2.1, 10.0.0.1, 172.16.0.9", 200),
        ("::ffff:10.0.0.1", 200),
        ("10.0.0.1:5000", 200),
        ("10.0.0.1, 192.0.2.1", 403),
        ("10.0.0.1\r\nX-Forwarded-For: 192.0.2.1", 403),
        ("10.0.0.1, unknown", 403),
    ];
    for (chain, expected) in cases {
        assert_eq!(status(&behind, chain), expected, "{chain}");
    }
}

#[test]
fn the_first_access_rule_that_names_the_client_decides() {
    let upstream = Upstream::ok();
    assert_eq!(proxy_to(&upstream, "access: [{allow: 127.0.0.1}, {deny: all}]", "").get("/").status(), 200);
    assert_eq!(proxy_to(&upstream, "access: [{deny: 127.0.0.0/8}, {allow: all}]", "").get("/").status(), 403);
}

#[test]
fn a_route_can_insist_on_https() {
    let upstream = Upstream::ok();
    let redirecting = proxy_to(&upstream, "redirectToHttps: 443", "");
    assert_eq!(redirecting.get("/a?b").header("location"), Some("https://public.example/a?b"));
    let refusing = proxy_to(&upstream, "requireHttps: true", "");
    assert_eq!(refusing.get("/").status(), 403);
    assert_eq!(refusing.ask("GET", "/", "X-Forwarded-Proto: https\r\n", b"").status(), 200);
}

#[test]
fn neither_an_index_nor_an_answer_by_method_gets_round_the_lists() {
    let site = "root: tests/fixtures/nginx-directives/site";
    let router = Router::native(&format!(
        "routes:
  - {{name: a, prefix: /a, stripPrefix: true, files: {{{site}}}, denyPaths: [/a/docs/index.html]}}
  - {{name: b, prefix: /b, stripPrefix: true, files: {{{site}, try: ['{{path}}.html']}}, denyPaths: [/b/docs/start.html]}}
  - {{name: c, prefix: /c, allowFrom: [192.0.2.0/24], byMethod: {{GET: {{respond: {{body: secret}}}}}}, respond: {{}}}}"
    ));
    let paths = ["/a/docs/", "/a/app/", "/a/", "/b/docs/start", "/b/docs/index", "/c"];
    assert_eq!(paths.map(|path| router.get(path).status()), [403, 200, 200, 403, 200, 403]);
}

#[test]
fn a_denied_path_that_ends_in_a_star_covers_all_below_it() {
    let overrides = ["--overrides", "routes: [{name: workflows, denyPaths: ['/workflows/a/*', '/workflows/b/**']}]"];
    for path in ["/workflows/a/x", "/workflows/b/x/y"] {
        assert!(explain(&overrides, path).starts_with("403"), "{path}");
    }
    assert_eq!(explain(&overrides, "/workflows/ab"), "http://argo-server:2746/ab");
}
