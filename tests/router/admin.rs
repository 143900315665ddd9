use crate::support::*;

fn router(upstream: &Upstream) -> Router {
    let yaml = format!(
        "routes: [{{name: up, prefix: /up, upstream: '{}'}}, {{name: down, prefix: /down, upstream: 'http://nowhere'}}]",
        upstream.url()
    );
    Router::serve("--config", &yaml, &["--admin", "127.0.0.1:0"])
}

#[test]
fn metrics_count_by_route_and_never_by_what_a_request_says() {
    let upstream = Upstream::ok();
    let router = router(&upstream);
    assert_eq!(
        ["/up", "/up", "/down", "/made-up", "/metrics"].map(|path| router.get(path).status()),
        [200, 200, 502, 404, 404]
    );
    router.line("/metrics");
    let metrics = router.admin("/metrics").text();
    let expected = [
        r#"requests_total{route="up",class="2xx"} 2"#,
        r#"requests_total{route="(none)",class="4xx"} 2"#,
        r#"request_duration_seconds_count{route="up"} 2"#,
        r#"response_bytes_total{route="up"} 16"#,
        r#"upstream_requests_total{route="up",connection="reused"} 1"#,
        r#"upstream_failures_total{route="down",cause="dns_not_found"} 1"#,
        r#"open_requests{route="up"} 0"#,
        r#"dns_lookups_total{result="not_found"} 1"#,
    ];
    for line in expected {
        assert!(metrics.contains(&format!("\ninternal_router_{line}\n")), "{line} in {metrics}");
    }
    assert!(!metrics.contains("made-up"));
}

#[test]
fn the_status_page_works_under_a_prefix_and_is_read_only() {
    let upstream = Upstream::ok();
    let router = router(&upstream);
    router.get("/down");
    router.line("/down");
    assert_eq!(router.admin("/monitoring/").header("content-type"), Some("text/html; charset=utf-8"));
    let status: serde_json::Value = serde_json::from_slice(&router.admin("/monitoring/status.json").body).unwrap();
    assert_eq!(status["routes"][1]["health"]["reason"]["cause"], "dns_not_found");
    assert!(router.admin("/explain.json?path=%2Fup%2Fx").text().contains(&format!("{}/up/x", upstream.url())));

    let mut client = Connection::over(Connection::tcp(router.listening("admin")[0]));
    assert_eq!(client.ask("POST", "/", "", b"").receive().unwrap().status(), 405);
    router.signal("TERM");
    until("readiness to fail", || router.admin("/readyz").status() == 503);
}

#[test]
fn dev_answers_on_all_four_routes_and_can_send_one_elsewhere() {
    let own = Upstream::ok();
    let router = Router::dev(&["--upstream", &format!("workflows={}", own.url())]);
    for path in ["/app-proxy/x", "/argocd/", "/webhooks/ci/github/push"] {
        assert!(router.get(path).text().contains(&format!("\"path\": \"{path}\"")), "{path}");
    }
    assert_eq!((router.get("/workflows/x").status(), own.last().target()), (200, "/x"));
    let reply = router.get("/app-proxy/?size=100KiB&status=503&delay=1ms");
    assert_eq!((reply.status(), reply.body.len()), (503, 100 << 10));
    assert_eq!(router.get("/argocd/?events=3&interval=1ms").text().matches("data: ").count(), 3);
}

#[test]
fn every_reply_of_the_admin_port_has_its_protective_headers() {
    let router = router(&Upstream::ok());
    let mut client = Connection::over(Connection::tcp(router.listening("admin")[0]));
    let refusal = client.ask("DELETE", "/", "", b"").receive().unwrap();
    assert_eq!(refusal.header("allow"), Some("GET, HEAD"));
    for reply in [refusal, router.admin("/"), router.admin("/missing")] {
        assert_eq!(reply.header("cache-control"), Some("no-store"));
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
        assert!(reply.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    }
}
