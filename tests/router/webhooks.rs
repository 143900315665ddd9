//! Accounting for webhooks, which is always on.

use std::time::Duration;

use serde_json::Value;

use crate::support::*;

const GITHUB: &str = "X-GitHub-Delivery: d-1\r\nX-GitHub-Event: push\r\n";

/// A router whose webhooks go to `NAME.test`, on the port of `address`.
pub fn to_sources(port: u16, route: &str, top: &str) -> String {
    format!(
        "admin: 127.0.0.1:0\ntimeouts: {{refused: 100ms}}\n{top}\n\
         routes: [{{name: events, prefix: '/webhooks/{{source}}', upstream: 'http://{{source}}.test:{port}', {route}}}]"
    )
}

pub fn status(router: &Router) -> Value {
    serde_json::from_slice::<Value>(&router.admin("/status.json").body).unwrap()["webhooks"].take()
}

pub fn lost(router: &Router) -> Vec<Value> {
    status(router)["lost"].as_array().unwrap().clone()
}

fn lost_series(router: &Router) -> Vec<String> {
    let metrics = router.admin("/metrics").text();
    let series = metrics.lines().filter_map(|line| line.strip_prefix("internal_router_webhooks_lost_total"));
    series.filter(|line| !line.ends_with(" 0")).map(String::from).collect()
}

#[test]
fn each_senders_delivery_id_and_event_are_logged_in_every_format() {
    let upstream = Upstream::ok();
    let senders = [
        ("X-GitHub-Delivery", "X-GitHub-Event"),
        ("X-Gitlab-Event-UUID", "X-Gitlab-Event"),
        ("X-Request-UUID", "X-Event-Key"),
        ("X-Request-Id", "X-Event-Key"),
        ("X-Gitea-Delivery", "X-Gitea-Event"),
        ("Ce-Id", "Ce-Type"),
    ];
    for format in ["json", "main"] {
        let router = Router::native(&to_sources(upstream.address.port(), "", &format!("log: {{access: {format}}}")));
        router.dns.set("ci.test", &["127.0.0.1"]);
        for (number, (id, event)) in senders.into_iter().enumerate() {
            let headers = format!("{id}: id-{number}\r\n{event}: a \"push\"\r\n");
            assert_eq!(router.ask("POST", "/webhooks/ci", &headers, b"{}").status(), 200);
            let line = router.json(&format!(r#""delivery_id":"id-{number}""#));
            assert_eq!(line["event"], "a \"push\"");
            assert_eq!(line["source"], format!("ci.test:{}", upstream.address.port()));
            assert_eq!((&line["status"], &line["lost"]), (&200.into(), &Value::Null));
        }
        assert_eq!(lost_series(&router), [""; 0]);
    }
}

#[test]
fn a_webhook_without_a_2xx_is_lost_whatever_the_reason() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/webhooks/ci/hang" => assert!(out.closes()),
        _ => _ = out.reply(400, "", "bad signature"),
    });
    let port = upstream.address.port();
    let router = Router::native(&to_sources(port, "bodySize: 10", "log: {access: main}"));
    router.dns.set("ci.test", &["127.0.0.1"]).set("down.test", &["127.0.0.2"]);

    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status(), 400);
    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, &[0; 11]).status(), 413);
    assert_eq!(router.ask("POST", "/webhooks/down", GITHUB, b"{}").status(), 502);
    let mut impatient = router.connect();
    impatient.ask("POST", "/webhooks/ci/hang", GITHUB, b"{}");
    until("the source to have it", || upstream.requests().len() == 2);
    drop(impatient);
    // Someone who looks at the URL has sent no webhook.
    assert_eq!(router.get("/webhooks/ci").status(), 400);

    until("four losses", || lost(&router).len() == 4);
    let causes: Vec<_> = lost(&router).iter().map(|loss| loss["cause"].as_str().map(String::from)).collect();
    let expected = [Some("client_gone"), Some("connection_refused"), Some("body_too_large"), None];
    assert_eq!(causes, expected.map(|cause| cause.map(String::from)));
    assert!(lost(&router).iter().all(|loss| loss["delivery"] == "d-1" && loss["event"] == "push"));
    assert_eq!(
        lost_series(&router),
        [
            format!(r#"{{route="events",source="ci.test:{port}"}} 3"#),
            format!(r#"{{route="events",source="down.test:{port}"}} 1"#)
        ]
    );
    for loss in lost(&router) {
        let line = router.json(&format!(r#""request_id":{}"#, loss["requestId"]));
        assert_eq!((&line["lost"], &line["delivery_id"]), (&true.into(), &"d-1".into()));
    }
}

#[test]
fn a_name_that_is_gone_counts_and_one_that_is_made_up_does_not() {
    let upstream = Upstream::ok();
    let router = Router::native(&to_sources(upstream.address.port(), "bodySize: 10", "pool: {idle: 0s}"));
    router.dns.set("ci.test", &["127.0.0.1"]);
    assert_eq!(router.ask("POST", "/webhooks/made-up", GITHUB, b"{}").status(), 502);
    assert_eq!(router.ask("POST", "/webhooks/made-up-too", GITHUB, &[0; 11]).status(), 413);
    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status(), 200);

    router.dns.set("ci.test", &[]);
    until("the name to go", || router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status() == 502);
    until("the loss", || !lost(&router).is_empty());
    let lost = lost(&router);
    assert_eq!((lost.len(), &lost[0]["cause"]), (1, &"dns_not_found".into()));
}

#[test]
fn a_loss_while_dns_is_down_counts_once_the_name_proves_real() {
    let router = Router::native(&to_sources(1, "", ""));
    router.dns.set("ci.test", &["127.0.0.1"]).set_mode(Mode::Failing);
    for name in ["made-up", "ci"] {
        assert_eq!(router.ask("POST", &format!("/webhooks/{name}"), GITHUB, b"{}").status(), 502);
    }
    router.dns.set_mode(Mode::Answering);
    assert_eq!(router.json("lost a webhook")["delivery_id"], "d-1");
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(lost_series(&router), [r#"{route="events",source="ci.test:1"} 1"#]);
}

#[test]
fn a_fallback_that_answers_200_hides_no_loss() {
    let (_socket, address) = closed_port();
    let router = Router::native(&format!(
        "admin: 127.0.0.1:0\ntimeouts: {{refused: 0s}}\nroutes:
  - {{name: ci, prefix: /, spool: true, upstream: 'http://{address}', onError: [{{statuses: [502], route: sorry}}]}}
  - {{name: sorry, internal: true, respond: {{status: 200, body: sorry}}}}"
    ));
    assert_eq!(router.ask("POST", "/", GITHUB, b"{}").status(), 200);
    until("the loss", || lost(&router).len() == 1);
}

#[test]
fn a_webhook_is_lost_if_the_auth_service_fails_and_not_if_it_refuses() {
    let source = Upstream::ok();
    let auth = Upstream::answering(|request, out| {
        out.reply(request.header("x-github-delivery").unwrap().parse().unwrap(), "", "");
    });
    let route = format!("method: GET, forwardAuth: {{url: '{}/auth'}}", auth.url());
    let router = Router::native(&to_sources(source.address.port(), &route, ""));
    router.dns.set("ci.test", &["127.0.0.1"]);
    for status in [200, 401, 403, 500] {
        let reply = router.ask("POST", "/webhooks/ci", &format!("X-GitHub-Delivery: {status}\r\n"), b"{}");
        assert_eq!(reply.status(), status);
    }
    until("the loss", || !lost(&router).is_empty());
    assert_eq!(lost(&router).iter().map(|loss| &loss["delivery"]).collect::<Vec<_>>(), ["500"]);
}

#[test]
fn a_router_in_front_of_another_does_not_count_made_up_names() {
    let behind = Router::native(&to_sources(1, "", ""));
    behind.dns.set("down.test", &["127.0.0.1"]);
    let front = Router::native(&format!(
        "admin: 127.0.0.1:0\nroutes: [{{name: events, prefix: /webhooks, upstream: 'http://{}'}}]",
        behind.address
    ));
    for name in ["made-up", "down"] {
        let headers = format!("X-GitHub-Delivery: to-{name}\r\n");
        assert_eq!(front.ask("POST", &format!("/webhooks/{name}"), &headers, b"{}").status(), 502);
    }
    until("the loss", || lost(&front).iter().any(|loss| loss["delivery"] == "to-down"));
    assert_eq!(lost(&front).len(), 1);
}

#[test]
fn a_flood_on_one_source_does_not_hide_the_losses_of_another() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(400, "", ""));
    let router = Router::native(&to_sources(upstream.address.port(), "", ""));
    router.dns.set("quiet.test", &["127.0.0.1"]).set("flooded.test", &["127.0.0.1"]);
    let mut connection = router.connect();
    for name in std::iter::once("quiet").chain(["flooded"; 250]) {
        connection.ask("POST", &format!("/webhooks/{name}"), GITHUB, b"{}").receive().unwrap();
    }
    let lost = lost(&router);
    assert_eq!(lost.len(), 200);
    assert!(lost[199]["source"].as_str().unwrap().starts_with("quiet.test"));
}
