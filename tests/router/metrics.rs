//! The counts on `/metrics` match what has happened.

use std::collections::BTreeSet;

use crate::support::*;

const ADMIN: &str = "admin: '127.0.0.1:0'";

/// Some counts rise only when a request is over, which can be just after its client has the reply.
#[track_caller]
fn reaches(router: &Router, series: &str, count: u32) {
    until(&format!("{series} to be {count}"), || router.metric(series) == Some(count.into()));
}

#[test]
fn statuses_bytes_and_durations_match_the_traffic() {
    let upstream = Upstream::answering(|request, out| {
        let status = request.target()[1..].parse().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(if status == 302 { 300 } else { 0 }));
        out.reply(status, "", [b'x'; 500]);
    });
    let port = upstream.address.port();
    let router = Router::native(&format!("{ADMIN}\nroutes: [{{name: all, prefix: /, upstream: 'http://app:{port}'}}]"));
    router.dns.set("app.runtime.svc.cluster.local", &["127.0.0.1"]);
    reaches(&router, r#"requests_total{route="all",class="2xx"}"#, 0);
    for (status, times) in [(302, 1), (200, 7), (404, 3), (503, 4)] {
        (0..times).for_each(|_| assert_eq!(router.ask("POST", &format!("/{status}"), "", &[0; 30]).status(), status));
        reaches(&router, &format!(r#"requests_total{{route="all",class="{}xx"}}"#, status / 100), times);
        if status == 302 {
            reaches(&router, r#"request_duration_seconds_bucket{route="all",le="60"}"#, 1);
            reaches(&router, r#"request_duration_seconds_bucket{route="all",le="0.25"}"#, 0);
            assert!(router.metric(r#"request_duration_seconds_sum{route="all"}"#) >= Some(0.3));
        }
    }
    reaches(&router, r#"request_bytes_total{route="all"}"#, 15 * 30);
    reaches(&router, r#"response_bytes_total{route="all"}"#, 15 * 500);
    assert!(router.metric(r#"dns_lookups_total{result="found"}"#) >= Some(1.0));
    let opened = upstream.opened() as u32;
    reaches(&router, r#"upstream_requests_total{route="all",connection="new"}"#, opened);
    reaches(&router, r#"upstream_requests_total{route="all",connection="reused"}"#, 15 - opened);
    assert_eq!(failures(&router), BTreeSet::new(), "an upstream's own error is no failure of the router's");
}

fn failures(router: &Router) -> BTreeSet<String> {
    let counted = router.metrics().into_iter().filter(|(_, count)| *count > 0.0);
    counted.map(|(series, _)| series).filter(|series| series.starts_with("upstream_failures_total")).collect()
}

#[test]
fn each_failure_is_counted_under_its_cause_alone() {
    let troubled = Troubled::start(&["--admin", "127.0.0.1:0"]);
    let series = troubled.troubles.each_ref().map(|Trouble { route, cause, .. }| {
        troubled.router.get(&format!("/{route}"));
        format!(r#"upstream_failures_total{{route="{route}",cause="{cause}"}}"#)
    });
    series.iter().for_each(|series| reaches(&troubled.router, series, 1));
    assert_eq!(failures(&troubled.router), series.into());
}

#[test]
fn gauges_follow_a_websocket() {
    const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let upstream = Upstream::answering(|_, out| _ = out.send(format!("HTTP/1.1 101 Switching\r\n{UPGRADE}\r\n")));
    let router = proxy_to(&upstream, "", ADMIN);
    let all_reach = |count: u32| {
        reaches(&router, r#"open_websockets{route="all"}"#, count);
        reaches(&router, r#"open_requests{route="all"}"#, count);
        until("the count of connections", || {
            let open = router.metrics().into_iter().filter(|(series, _)| series.starts_with("open_connections"));
            open.map(|(_, count)| count).sum::<f64>() == f64::from(count)
        });
    };
    let mut client = router.connect();
    assert_eq!(client.ask("GET", "/", UPGRADE, b"").head().unwrap().status(), 101);
    all_reach(1);
    drop(client);
    all_reach(0);
}

#[test]
fn reloads_are_counted_and_keep_the_counts() {
    let file = |body: &str| format!("{ADMIN}\nroutes: [{{name: a, prefix: /, respond: {{body: {body}}}}}]");
    let router = Router::native(&file("first"));
    router.get("/");
    router.folder.file("source", "routes: [");
    reaches(&router, r#"config_reloads_total{result="failure"}"#, 1);
    router.folder.file("source", file("second"));
    reaches(&router, r#"config_reloads_total{result="success"}"#, 1);
    reaches(&router, r#"requests_total{route="a",class="2xx"}"#, 1);
}

#[test]
fn no_part_of_a_request_becomes_a_label() {
    let routes = "routes:
  - {name: app, prefix: /app, respond: {}}
  - {name: events, prefix: '/webhooks/{source}', upstream: 'http://{source}'}";
    let router = Router::native(&format!("{ADMIN}\n{routes}"));
    let series_after = |word: &str| {
        let headers = format!("Host: {word}.example\r\nUser-Agent: {word}\r\nX-Request-Id: {word}\r\n");
        let paths = [format!("/{word}"), format!("/app/{word}?{word}"), format!("/webhooks/{word}")];
        assert_eq!(
            paths.each_ref().map(|it| router.ask(&word.to_uppercase(), it, &headers, b"").status()),
            [404, 200, 502]
        );
        router.line(&paths[2]);
        router.metrics().into_keys().collect::<Vec<_>>()
    };
    let before = series_after("stranger");
    assert!(!before.concat().to_lowercase().contains("stranger"));
    assert!(before.iter().any(|series| series.starts_with("client_failures_total")));
    (0..5).for_each(|number| assert_eq!(series_after(&format!("stranger{number}")), before));
}
