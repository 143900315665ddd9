//! Accounting for webhooks, which is always on.

use std::net::Shutdown;
use std::sync::{Mutex, mpsc};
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

/// What the status page's search finds.
pub fn search(router: &Router, query: &str) -> Vec<Value> {
    let found: Value = serde_json::from_slice(&router.admin(&format!("/webhooks.json?q={query}")).body).unwrap();
    found["webhooks"].as_array().unwrap().clone()
}

/// Waits until the search has one record with this delivery id, and that has this fate.
#[track_caller]
pub fn await_fate(router: &Router, id: &str, fate: &str) -> Value {
    eventually(&format!("{id} to be {fate}"), || {
        let mut found = search(router, id);
        found.retain(|record| record["delivery"] == id);
        found.pop().filter(|record| found.is_empty() && record["fate"] == fate)
    })
}

/// A router, and a source that answers each webhook with the next status that it is sent.
fn with_slow_source() -> (Router, Upstream, mpsc::Sender<u16>) {
    let (answer, answers) = mpsc::channel();
    let answers = Mutex::new(answers);
    let source = Upstream::answering(move |_, out| _ = out.reply(answers.lock().unwrap().recv().unwrap(), "", ""));
    let router = Router::native(&to_sources(source.address.port(), "", ""));
    router.dns.set("ci.test", &["127.0.0.1"]);
    (router, source, answer)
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
fn a_webhook_that_its_source_has_not_taken_counts_as_lost_whatever_the_reason() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(400, "", "bad signature"));
    let port = upstream.address.port();
    let router = Router::native(&to_sources(port, "bodySize: 10", "log: {access: main}"));
    router.dns.set("ci.test", &["127.0.0.1"]).set("down.test", &["127.0.0.2"]);

    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status(), 400);
    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, &[0; 11]).status(), 413);
    assert_eq!(router.ask("POST", "/webhooks/down", GITHUB, b"{}").status(), 502);
    until("three losses", || lost(&router).len() == 3);
    router.connect().ask("POST", "/webhooks/ci", &format!("{GITHUB}Content-Length: 9\r\n"), b"").send("{");
    // Someone who looks at the URL has sent no webhook.
    assert_eq!(router.get("/webhooks/ci").status(), 400);

    until("four losses", || lost(&router).len() == 4);
    let causes: Vec<_> = lost(&router).iter().map(|loss| loss["cause"].as_str().map(String::from)).collect();
    let expected = [Some("upload_broken"), Some("connection_refused"), Some("body_too_large"), None];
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
fn a_slow_sources_answer_is_recorded_though_the_sender_has_left_or_half_closed() {
    let (router, source, answer) = with_slow_source();
    let cases =
        [(Shutdown::Both, 200, "delivered"), (Shutdown::Write, 200, "delivered"), (Shutdown::Both, 400, "refused")];
    for (number, (how, status, fate)) in (1..).zip(cases) {
        let (id, tcp) = (format!("d-{number}"), Connection::tcp(router.address));
        let headers = format!("X-GitHub-Delivery: {id}\r\n");
        Connection::over(tcp.try_clone().unwrap()).ask("POST", "/webhooks/ci", &headers, b"{}");
        until("the source to have it", || source.requests().len() == number);
        tcp.shutdown(how).unwrap();
        std::thread::sleep(Duration::from_millis(100));
        answer.send(status).unwrap();
        await_fate(&router, &id, fate);
        assert_eq!(router.json(&format!(r#""delivery_id":"{id}""#))["fate"], fate);
    }
    assert_eq!(lost(&router).len(), 1);
}

#[tokio::test]
async fn a_slow_sources_answer_is_recorded_though_the_sender_has_reset_its_http2_stream() {
    let (router, source, answer) = with_slow_source();
    let request = http::Request::post("http://public.example/webhooks/ci").header("x-github-delivery", "d-1");
    let mut sender = crate::http2::connect(&router).await.ready().await.unwrap();
    let (_reply, mut body) = sender.send_request(request.body(()).unwrap(), false).unwrap();
    body.send_data("{}".into(), true).unwrap();
    let source = tokio::task::spawn_blocking(move || until("the source to have it", || source.requests().len() == 1));
    source.await.unwrap();
    body.send_reset(h2::Reason::CANCEL);
    tokio::time::sleep(Duration::from_millis(100)).await;
    answer.send(200).unwrap();
    await_fate(&router, "d-1", "delivered");
}

#[test]
fn a_webhook_without_an_answer_is_uncertain_and_not_lost() {
    let source = Upstream::scripted(|seen, out| _ = seen.next(out));
    let router = Router::native(&to_sources(source.address.port(), "", "log: {access: main}"));
    router.dns.set("ci.test", &["127.0.0.1"]);
    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status(), 502);
    await_fate(&router, "d-1", "uncertain");
    let line = router.json(r#""delivery_id":"d-1""#);
    assert_eq!((&line["fate"], &line["lost"]), (&"uncertain".into(), &Value::Null));
    assert_eq!(router.metric(r#"webhooks_total{route="events",fate="uncertain"}"#), Some(1.0));
    assert_eq!(lost_series(&router), [""; 0]);
}

#[test]
fn an_injected_error_raises_no_counter_behind_an_alert() {
    let router = Router::native(
        &to_sources(1, "fault: {error: {status: 503, share: 100%}}", "").replace("{source}.test", "127.0.0.1"),
    );
    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status(), 503);
    assert_eq!(await_fate(&router, "d-1", "lost")["cause"], "injected");
    assert_eq!(lost_series(&router), [""; 0]);
}

#[test]
fn a_new_router_lists_the_losses_of_an_absent_service_once_its_name_resolves() {
    let router = Router::native(&to_sources(1, "", ""));
    assert_eq!(router.ask("POST", "/webhooks/ci", GITHUB, b"{}").status(), 502);
    assert_eq!(router.json(r#""delivery_id":"d-1""#)["lost"], Value::Null);
    router.dns.set("ci.test", &["127.0.0.1"]);
    assert_eq!(await_fate(&router, "d-1", "lost")["cause"], "dns_not_found");
    assert_eq!(router.json("lost a webhook")["lost"], true);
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

#[test]
fn a_webhook_that_is_too_large_for_an_nginx_file_is_logged_as_lost() {
    let source = Upstream::ok();
    let file = format!("server {{ client_max_body_size 1k; location /hooks {{ proxy_pass {}; }} }}", source.url());
    let router = Router::serve("--nginx", &file, &["--overrides={routes: [{name: hooks, spool: true}]}"]);
    assert_eq!(router.ask("POST", "/hooks/large", "", &[b'x'; 2000]).status(), 413);
    assert_eq!(router.json(r#""path":"/hooks/large""#)["fate"], "lost");
}
