//! The spool together with other keys of a route, with reloads, and with a router that stops.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::spool::{Rig, deliveries, noise, post};
use crate::support::*;
use crate::webhooks::{await_fate, search, to_sources};

fn one_route(keys: &str, upstream: &str) -> String {
    format!(
        "admin: 127.0.0.1:0\ntimeouts: {{refused: 100ms}}\nshutdown: {{delay: 0s}}
routes: [{{prefix: /webhooks, upstream: 'http://{upstream}', {keys}}}]"
    )
}

#[test]
fn a_backlog_is_delivered_after_its_route_has_stopped_storing() {
    let rig = Rig::new();
    let file = |spool: bool| one_route(&format!("name: billing, spool: {spool}"), &rig.address.to_string());
    assert_eq!(post(&rig.serve(&file(true)), "ci", "a", b"{}").status(), 202);
    let (source, _router) = (rig.start_source(), rig.serve(&file(false)));
    until("its delivery", || deliveries(&source) == ["a"]);
}

#[test]
fn a_source_that_the_file_names_is_stored_before_its_name_has_ever_resolved() {
    let rig = Rig::new();
    assert_eq!(post(&rig.serve(&one_route("name: events", "absent.test")), "ci", "a", b"{}").status(), 202);
}

#[test]
fn an_error_page_of_the_next_router_does_not_hide_that_there_was_no_answer() {
    let (rig, source) = (Rig::new(), Upstream::scripted(|seen, out| _ = seen.next(out)));
    let behind = Router::native(&format!(
        "routes:
  - {{name: events, prefix: /webhooks, upstream: '{}', onError: [{{statuses: [502], route: page}}]}}
  - {{name: page, internal: true, respond: {{status: 503, body: sorry}}}}",
        source.url()
    ));
    let front = rig.serve(&one_route("name: events", &behind.address.to_string()));
    assert_eq!(post(&front, "ci", "a", b"{}").status(), 503);
    await_fate(&front, "a", "uncertain");
}

#[test]
fn a_webhook_that_goes_without_its_body_is_not_sent_again_after_no_answer() {
    let rig = Rig::new();
    let _source = rig.start_scripted(|seen, out| _ = seen.next(out));
    let router = rig.router("sendBody: false", "");
    assert_eq!(post(&router, "ci", "a", b"{}").status(), 502);
    await_fate(&router, "a", "uncertain");
}

#[test]
fn a_stored_webhook_goes_again_if_its_source_has_not_had_its_end() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert_eq!(post(&router, "ci", "a", &noise(20 << 20)).status(), 202);
    let is_first = AtomicBool::new(true);
    let _source = rig.start_scripted(move |seen, out| match is_first.swap(false, SeqCst) {
        true => _ = out.head(),
        false => Upstream::each(|_, out| _ = out.reply(200, "", ""))(seen, out),
    });
    await_fate(&router, "a", "delivered");
}

#[test]
fn a_webhook_without_a_body_is_stored_though_its_sender_leaves() {
    let rig = Rig::new();
    let router = rig.serve(&to_sources(rig.address.port(), "", "").replace("100ms", "1h"));
    router.connect().ask("POST", "/webhooks/ci", "Content-Length: 0\r\n", b"");
    until("it to be stored", || router.metric("spool_bytes") > Some(0.0));
}

#[test]
fn a_router_that_stops_delivers_what_waits_behind_a_bad_webhook() {
    let rig = Rig::new();
    let mut router = rig.router("", "");
    assert!(["bad", "good"].into_iter().all(|id| post(&router, "ci", id, b"{}").status() == 202));
    let source = rig.start_answering(|request, out| {
        out.reply(if request.header("x-github-delivery") == Some("bad") { 400 } else { 200 }, "", "");
    });
    router.signal("TERM");
    assert_eq!(router.exit_code(), Some(0));
    assert!(deliveries(&source).contains(&"good".into()));
}

#[test]
fn a_webhook_that_a_step_hands_to_an_own_reply_has_no_fate() {
    let router = Router::native(
        "admin: 127.0.0.1:0
routes:
  - {name: events, prefix: /webhooks, upstream: 'http://127.0.0.1:1', rateLimit: {rate: 9/s}, steps: [{route: sink}]}
  - {name: sink, internal: true, respond: {body: ignored}}",
    );
    assert_eq!(post(&router, "ci", "ignored-one", b"{}").text(), "ignored");
    assert_eq!(search(&router, "ignored-one"), [0; 0]);
}

#[tokio::test]
async fn a_router_that_stops_waits_for_a_webhook_whose_http2_sender_has_left() {
    let rig = Rig::new();
    let mut router = rig.serve(&to_sources(rig.address.port(), "", "shutdown: {delay: 0s}").replace("100ms", "1h"));
    let request = http::Request::post("http://public.example/webhooks/ci").body(()).unwrap();
    let mut sender = crate::http2::connect(&router).await.ready().await.unwrap();
    let (reply, mut body) = sender.send_request(request, false).unwrap();
    body.send_data("{}".into(), true).unwrap();
    tokio::time::sleep(Duration::from_millis(300)).await;
    drop((reply, body, sender));
    router.signal("TERM");
    assert_eq!(tokio::task::spawn_blocking(move || router.exit_code()).await.unwrap(), Some(0));
    assert_eq!(rig.listed().len(), 1);
}
