//! Ways round a guard that combinations of keys could open.

use crate::support::*;

/// `routes` has UP for the upstream.
fn router(upstream: &Upstream, routes: &str) -> Router {
    Router::native(&format!("routes:{}", routes.replace("UP", &format!("upstream: '{}'", upstream.url()))))
}

#[test]
fn a_question_that_misses_its_route_lets_nobody_in() {
    let upstream = Upstream::ok();
    let routes = "
  - {name: ask, internal: true, exact: /ask, hosts: [app.example], respond: {status: 401}}
  - {name: app, prefix: /, forwardAuth: {uri: /ask}, UP}";
    assert_eq!(router(&upstream, routes).get("/secret").status(), 502);
    assert!(upstream.requests().is_empty());
}

#[test]
fn another_spelling_gets_round_neither_a_limit_nor_https() {
    let upstream = Upstream::ok();
    let routes = "
  - {name: all, prefix: /, UP}
  - {name: login, prefix: /api/login, rateLimit: {rate: 1/h}, UP}
  - {name: report, prefix: /api/report, concurrency: {max: 1}, UP}
  - {name: pay, prefix: /api/pay, requireHttps: true, UP}
  - {name: cart, prefix: /api/cart, redirectToHttps: 443, UP}";
    let router = router(&upstream, routes);
    for target in ["/api%2Flogin", "/api/login;x", "/api%2Freport", "/api%2Fpay", "/api%2Fcart"] {
        assert_eq!(router.get(target).status(), 403, "{target}");
    }
    assert_eq!(["/api/login/a%2Fb", "/api%2Fother"].map(|target| router.get(target).status()), [200, 200]);
}

#[test]
fn a_stranger_cannot_provoke_an_error_to_reach_a_fallback() {
    let upstream = Upstream::ok();
    let routes = "
  - {name: app, prefix: /app/, allowFrom: [192.0.2.0/24], onError: [{statuses: [400], uri: /inner}], UP}
  - {name: inner, internal: true, prefix: /inner, UP}";
    assert_eq!(router(&upstream, routes).get("/app/..%2F..%2Fx").status(), 403);
}

#[test]
fn a_bare_status_that_a_fallback_catches_is_not_called_a_denied_path() {
    let upstream = Upstream::ok();
    let routes = "
  - {name: gone, prefix: /, respond: {status: 410}, onError: [{statuses: [410], route: page}]}
  - {name: page, internal: true, UP}";
    let router = router(&upstream, routes);
    assert_eq!(router.get("/old").status(), 200);
    assert_eq!(router.json("/old")["cause"], "configured_status");
}

#[test]
fn a_zone_that_has_refused_a_request_refuses_it_in_the_fallback_too() {
    let upstream = Upstream::ok();
    let routes = "
  - {name: app, prefix: /, rateLimit: {rate: 1/h, zone: one}, onError: [{statuses: [429], route: standby}], UP}
  - {name: standby, internal: true, rateLimit: {rate: 1/h, zone: one}, UP}";
    let router = router(&upstream, routes);
    assert_eq!([router.get("/").status(), router.get("/").status()], [200, 429]);
}

#[test]
fn a_prefix_that_ends_within_a_segment_hides_no_denied_path() {
    let upstream = Upstream::ok();
    let router = router(&upstream, " [{name: app, rawPrefix: /wf, stripPrefix: true, denyPaths: [/wf/metrics], UP}]");
    assert_eq!(["/wfmetrics", "/wf/metrics", "/wfother"].map(|target| router.get(target).status()), [403, 403, 200]);
}

#[test]
fn a_listener_that_no_site_names_serves_no_site() {
    let file = Folder::new();
    let file = file.file(
        "router.yaml",
        "listen: [':8080', ':8081']
sites: [{name: private, listen: [':8080']}]
routes: [{name: secret, site: private, prefix: /, respond: {}}]",
    );
    let finds_secret = |options: &[&str], port: u16| {
        explain(&[&["--config", &file], options].concat(), &format!("http://localhost:{port}/")).starts_with("200")
    };
    assert!(finds_secret(&[], 8080) && !finds_secret(&[], 8081));
    assert!(finds_secret(&["--listen=:9000"], 9000));
}
