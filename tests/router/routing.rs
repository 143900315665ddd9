use crate::support::*;

fn answers(routes: &[(&str, &str)]) -> Router {
    let route = |(name, keys): &(&str, &str)| format!("  - {{name: {name}, {keys}, respond: {{body: {name}}}}}\n");
    Router::native(&format!("routes:\n{}", routes.iter().map(route).collect::<String>()))
}

#[test]
fn precedence_is_nginxs() {
    let router = answers(&[
        ("short", "prefix: /a"),
        ("long", "prefix: /a/b"),
        ("first", r"regex: '\.png$'"),
        ("second", r"regex: '\.p'"),
        ("final", "prefix: /a/final, final: true"),
        ("exact", "exact: /a/exact.png"),
        ("raw", "rawPrefix: /ra"),
    ]);
    let cases = [
        ("/a", "short"),
        ("/a/bc", "short"),
        ("/a/b/c", "long"),
        ("/a/b/c.png", "first"),
        ("/a/b/c.pdf", "second"),
        ("/a/final/c.png", "final"),
        ("/a/exact.png", "exact"),
        ("/raw", "raw"),
        ("/%61//./x/../b", "long"),
        ("/healthz", "ok"),
        ("/readyz", "ok"),
    ];
    for (path, winner) in cases {
        assert_eq!(router.get(path).text(), winner, "{path}");
    }
    assert_eq!(router.get("/ax").status(), 404);
}

#[test]
fn a_route_may_require_a_host() {
    let router = answers(&[
        ("any", "prefix: /"),
        ("wild", "prefix: /, hosts: ['*.example.com']"),
        ("one", "prefix: /, hosts: [cd.example.com]"),
    ]);
    for (host, winner) in
        [("CD.example.com.:8443", "one"), ("x.example.com", "wild"), ("example.com", "any"), ("[::1]:80", "any")]
    {
        assert_eq!(router.ask("GET", "/", &format!("Host: {host}\r\n"), b"").text(), winner, "{host}");
    }
    assert_eq!(router.get("http://cd.example.com?x").text(), "one");
}

#[test]
fn a_bare_name_is_redirected_to_its_prefix() {
    let router = answers(&[("root", "prefix: /"), ("workflows", "prefix: /workflows/")]);
    let reply = router.get("//workflows?a=%2F");
    assert_eq!((reply.status(), reply.header("location")), (301, Some("/workflows/?a=%2F")));
}

#[test]
fn the_upstream_gets_the_clients_own_bytes() {
    let upstream = Upstream::ok();
    let url = upstream.url();
    let router = Router::native(&format!(
        "routes:
          - {{name: strips, prefix: /workflows/, stripPrefix: true, upstream: '{url}'}}
          - {{name: bare, prefix: /bare, stripPrefix: true, upstream: '{url}/base/'}}
          - {{name: keeps, prefix: /keeps, upstream: '{url}'}}"
    ));
    let cases = [
        ("/workflows/artifact-files/x%2Fy", "/artifact-files/x%2Fy"),
        ("/workflows/", "/"),
        ("/workflows//a//b?c=%20&d=/../", "/a//b?c=%20&d=/../"),
        ("//%77orkflows/%7e%3f", "/%7e%3f"),
        ("/x/../workflows/a/%2E%2e/b/.", "/b/"),
        ("/bare?", "/base/?"),
        ("/bare/x", "/base/x"),
        ("/keeps/{a}|b/é?{c}|", "/keeps/{a}|b/é?{c}|"),
        ("/keeps/https%3A%2F%2Fgit.example%2Fa.git", "/keeps/https%3A%2F%2Fgit.example%2Fa.git"),
    ];
    for (sent, received) in cases {
        assert_eq!(router.get(sent).status(), 200, "{sent}");
        assert_eq!(upstream.last().target(), received);
    }
    for bad in ["/..", "/keeps/../../x", "/keeps/%zz", "/keeps/%00", "/workflows/..%2Fx", "/bare/a/..;/..;/x", "*"] {
        assert_eq!(router.get(bad).status(), 400, "{bad}");
    }
    assert_eq!(upstream.requests().len(), cases.len());
}

#[test]
fn a_capture_in_a_host_is_one_label() {
    let upstream = Upstream::ok();
    let port = upstream.address.port();
    let router = Router::native(&format!(
        "routes: [{{name: events, prefix: '/webhooks/{{ns}}/{{name}}', upstream: 'http://{{name}}-svc.{{ns}}.svc.{{clusterDomain}}:{port}'}}]"
    ));
    router.dns.set("github-svc.ci.svc.cluster.local", &["127.0.0.1"]);
    let too_long = "a".repeat(60);
    for name in ["a.b", "a:1", "a@b", "a%2Fb", "a_b", "-a", "a-", "é", "a;b", "", &too_long] {
        assert_eq!(router.get(&format!("/webhooks/ci/{name}")).status(), 404, "{name}");
    }
    assert_eq!((router.dns.questions().len(), upstream.opened()), (0, 0));

    assert_eq!(router.get("/webhooks/ci/GitHub/push").status(), 200);
    assert_eq!(upstream.last().header("host").unwrap(), format!("github-svc.ci.svc.cluster.local:{port}"));
}

#[test]
fn a_route_can_inject_errors_and_a_request_cannot() {
    let upstream = Upstream::ok();
    let always =
        proxy_to(&upstream, "fault: {delay: {duration: 10ms, share: 100%}, error: {status: 429, share: 100%}}", "");
    assert_eq!(always.get("/").status(), 429);
    let never = proxy_to(&upstream, "fault: {error: {status: 429, share: 0%}}", "");
    assert_eq!(never.ask("GET", "/?status=429", "X-Fault: 429\r\n", b"").status(), 200);
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
fn a_probe_is_answered_wherever_no_route_for_it_can_be_reached() {
    let router = Router::native(
        "sites: [{name: one, listen: [':8080'], hosts: [one.example]}, {name: two, listen: [':8080'], hosts: [two.example]}]
listen: ['127.0.0.1:0']
routes:
  - {name: hidden, exact: /readyz, internal: true, respond: {body: hidden}}
  - {name: own, site: one, prefix: /healthz, respond: {body: own}}",
    );
    let ask = |host, path| router.ask("GET", path, &format!("Host: {host}\r\n"), b"").text();
    assert_eq!(
        [ask("one.example", "/healthz"), ask("two.example", "/healthz"), ask("one.example", "/readyz")],
        ["own", "ok", "ok"]
    );
}
