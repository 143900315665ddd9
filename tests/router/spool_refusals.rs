//! What the spool does when a source answers and does not take a webhook, or does not answer. The long waits are in the
//! unit tests of the schedule, whose clock is not real.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::spool::{Rig, deliveries, noise, post};
use crate::support::*;
use crate::webhooks::{await_fate, lost, to_sources};

const INACTIVE: &str = "endpoint is inactive";
/// In place of a status, for a source that closes the connection without an answer.
const NO_ANSWER: u16 = 0;

/// A source whose answer a test can change.
struct Moody {
    upstream: Upstream,
    status: Arc<AtomicU16>,
}

impl Moody {
    fn start(rig: &Rig, status: u16, text: &'static str) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let current = status.clone();
        let upstream = rig.start_scripted(move |seen, out| {
            while seen.next(out).is_some() {
                match current.load(SeqCst) {
                    NO_ANSWER => return,
                    status => out.reply(status, "", text),
                };
            }
        });
        Self { upstream, status }
    }

    fn answer(&self, status: u16) {
        self.status.store(status, SeqCst);
    }
}

#[test]
fn a_backlog_arrives_in_order_at_a_source_that_refuses_everything_while_it_starts() {
    let survive = |status: u16| {
        let rig = Rig::new();
        let router = rig.router("", "spool: {rate: 1000/s}");
        let ids: Vec<_> = (0..120).map(|number| format!("d-{number}")).collect();
        assert!(ids.iter().all(|id| post(&router, "ci", id, b"{}").status() == 202));
        let source = Moody::start(&rig, status, "");
        until("the first to be refused three times", || source.upstream.requests().len() >= 3);
        source.answer(200);
        until("the spool to empty", || router.metric("spool_delivered_total") == Some(120.0));
        let mut arrived = deliveries(&source.upstream);
        arrived.dedup();
        assert_eq!((arrived, rig.listed(), lost(&router)), (ids, vec![], vec![]), "{status}");
    };
    std::thread::scope(|scope| _ = [404, 400, 503].map(|status| scope.spawn(move || survive(status))));
}

#[test]
fn the_router_goes_on_serving_while_it_works_through_webhooks_with_bad_signatures() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert!(["bad"; 30].into_iter().chain(["good"]).all(|id| post(&router, "ci", id, b"{}").status() == 202));
    let _source = rig.start_answering(|request, out| {
        out.reply(if request.header("x-github-delivery") == Some("bad") { 400 } else { 200 }, "", "");
    });
    until("the bad ones to fail", || {
        assert_eq!(post(&router, "other", "meanwhile", b"{}").status(), 200);
        router.metric(r#"spool_webhooks{state="failed"}"#) == Some(30.0)
    });
    await_fate(&router, "good", "delivered");
}

#[test]
fn a_live_webhook_is_stored_if_its_source_says_that_it_did_not_take_it() {
    for (status, text) in [(429, ""), (500, "failed to record event"), (502, ""), (503, ""), (400, INACTIVE)] {
        let (rig, body) = (Rig::new(), noise(1 << 20));
        let (source, router) = (Moody::start(&rig, status, text), rig.router("", ""));
        assert_eq!(post(&router, "ci", "a", &body).status(), 202, "{status}");
        source.answer(200);
        await_fate(&router, "a", "delivered");
        assert!(source.upstream.last().body == body);
        assert_eq!(lost(&router), [0; 0]);
    }
}

#[test]
fn a_webhook_that_is_refused_before_its_end_is_stored_whole() {
    let (rig, body) = (Rig::new(), noise(900_000));
    let is_first = AtomicBool::new(true);
    let source = rig.start_scripted(move |seen, out| {
        if is_first.swap(false, SeqCst) {
            let head = out.head().unwrap();
            let _ = out.reply(503, "", "").body(head);
        } else {
            Upstream::each(|_, out| _ = out.reply(200, "", ""))(seen, out);
        }
    });
    let router = rig.router("", "");
    let mut sender = router.connect();
    sender.ask("POST", "/webhooks/ci", "Content-Length: 900000\r\n", b"").send(&body[..100_000]);
    until("its start to be stored", || router.metric("spool_bytes") > Some(0.0));
    assert_eq!(sender.send(&body[100_000..]).receive().unwrap().status(), 202);
    until("its delivery", || source.requests().len() == 1);
    assert!(source.last().body == body);
}

#[test]
fn any_other_refusal_goes_to_the_sender_and_so_does_that_of_a_webhook_over_1_mib() {
    let rig = Rig::new();
    let (source, router) = (Moody::start(&rig, 200, "payload signature check failed"), rig.router("", ""));
    for (status, length) in [(404, 2), (400, 2), (401, 2), (504, 2), (500, (1 << 20) + 1)] {
        source.answer(status);
        let reply = post(&router, "ci", &format!("got-{status}"), &noise(length));
        assert_eq!((reply.status(), &*reply.text()), (status, "payload signature check failed"));
        await_fate(&router, &format!("got-{status}"), "refused");
    }
    assert_eq!((rig.listed(), source.upstream.requests().len()), (vec![], 5));
}

#[test]
fn a_404_is_stored_after_an_outage_and_at_a_path_that_has_just_worked() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert_eq!(post(&router, "ci", "during", b"{}").status(), 202);
    let source = Moody::start(&rig, 200, "");
    until("its delivery", || router.metric("spool_delivered_total") == Some(1.0));
    assert_eq!(post(&router, "other", "before", b"{}").status(), 200);

    source.answer(404);
    let paths = ["other/never-seen", "ci/never-seen", "other"];
    assert_eq!(paths.map(|path| post(&router, path, "after", b"{}").status()), [404, 202, 202]);
}

#[test]
fn with_an_empty_retry_on_no_webhook_is_stored_that_its_source_has_answered() {
    let rig = Rig::new();
    let (source, router) = (Moody::start(&rig, 200, INACTIVE), rig.router("", "spool: {retryOn: []}"));
    for status in [200, 500, 503, 400, 404] {
        source.answer(status);
        assert_eq!(post(&router, "ci", "a", b"{}").status(), status);
    }
    assert_eq!(rig.listed(), [0; 0]);
    assert!(run(&["check", "--overrides", "spool: {retryOn: [204]}"]).unwrap_err().contains("has taken the webhook"));
}

#[test]
fn a_webhook_without_an_answer_is_sent_again_only_with_resend_uncertain() {
    let rig = Rig::new();
    let (source, router) = (Moody::start(&rig, NO_ANSWER, ""), rig.router("", ""));
    assert_eq!(post(&router, "ci", "once", b"{}").status(), 502);
    await_fate(&router, "once", "uncertain");
    assert_eq!(rig.listed(), [0; 0]);
    drop(router);

    let router = rig.router("", "spool: {resendUncertain: true}");
    assert_eq!(post(&router, "ci", "again", b"{}").status(), 202);
    until("the stored one to go unanswered too", || source.upstream.requests().len() >= 3);
    source.answer(200);
    await_fate(&router, "again", "delivered");
    assert_eq!(deliveries(&source.upstream).iter().filter(|id| *id == "once").count(), 1);
}

#[tokio::test]
async fn nor_is_one_sent_again_whose_http2_stream_ends_after_its_announced_length() {
    let rig = Rig::new();
    let (source, router) = (Moody::start(&rig, NO_ANSWER, ""), rig.router("", ""));
    let request = http::Request::post("http://public.example/webhooks/ci").header("content-length", "2");
    let mut sender = crate::http2::connect(&router).await.ready().await.unwrap();
    let request = request.header("x-github-delivery", "once").body(()).unwrap();
    let (reply, mut body) = sender.send_request(request, false).unwrap();
    body.send_data("{}".into(), false).unwrap();
    body.send_data("".into(), true).unwrap();
    assert_eq!(reply.await.unwrap().status(), 502);
    await_fate(&router, "once", "uncertain");
    assert_eq!((deliveries(&source.upstream).len(), rig.listed().len()), (1, 0));
}

#[test]
fn a_router_in_front_does_not_send_again_what_the_next_has_sent_without_an_answer() {
    let (rig, source) = (Rig::new(), Upstream::scripted(|seen, out| _ = seen.next(out)));
    let behind = Router::native(&to_sources(source.address.port(), "", ""));
    behind.dns.set("ci.test", &["127.0.0.1"]);
    let front = rig.serve(&format!(
        "admin: 127.0.0.1:0\nroutes: [{{name: events, prefix: /webhooks, upstream: 'http://{}'}}]",
        behind.address
    ));
    assert_eq!(post(&front, "ci", "a", b"{}").status(), 502);
    await_fate(&front, "a", "uncertain");
    assert_eq!(rig.listed(), [0; 0]);
}

#[test]
fn a_webhook_is_stored_however_long_its_route_would_wait_and_whether_or_not_its_sender_does() {
    let rig = Rig::new();
    let router = rig.serve(&to_sources(rig.address.port(), "", "").replace("100ms", "1h"));
    let bodies = [30_000, 150_000, 900_000].map(noise);
    let mut patient = router.connect();
    let started = Instant::now();
    patient.ask("POST", "/webhooks/other", "", b"{}");
    std::thread::scope(|scope| {
        for body in &bodies {
            scope.spawn(|| _ = router.connect().ask("POST", "/webhooks/ci", "", body));
        }
    });
    assert_eq!(patient.receive().unwrap().status(), 202);
    assert!(started.elapsed() >= Duration::from_secs(1), "a short outage takes no write");

    until("all to be stored", || rig.listed().len() == 4);
    let source = rig.start_source();
    until("their delivery", || source.requests().len() == 4);
    assert!(bodies.iter().all(|body| source.requests().iter().any(|request| request.body == *body)));
    assert_eq!(lost(&router), [0; 0]);
}

#[test]
fn slack_gets_its_sources_own_answer_and_is_never_stored() {
    let rig = Rig::new();
    let router = rig.router("", "spool: {rate: 1/h}");
    let from_slack = || router.ask("POST", "/webhooks/ci", "X-Slack-Signature: v0=abc\r\n", b"{}").status();
    assert_eq!(from_slack(), 502);
    assert_eq!(post(&router, "ci", "backlog", b"{}").status(), 202);
    let _source = Moody::start(&rig, 503, "");
    assert_eq!((from_slack(), rig.listed().len()), (503, 1));
}

#[test]
fn a_signed_in_webhook_that_finds_its_routes_queue_full_is_stored() {
    let rig = Rig::new();
    let auth = Upstream::answering(|request, out| {
        out.reply(if request.header("x-github-delivery") == Some("stranger") { 401 } else { 200 }, "", "");
    });
    let source = rig.start_answering(|_, out| _ = out.closes());
    let router = rig.router(&format!("concurrency: {{max: 1, queue: 0}}, forwardAuth: {{url: '{}'}}", auth.url()), "");
    let mut first = router.connect();
    first.ask("POST", "/webhooks/ci", "", b"{}");
    until("the first to be at the source", || source.requests().len() == 1);
    assert_eq!(["b", "stranger"].map(|id| post(&router, "ci", id, b"{}").status()), [202, 401]);
}

#[test]
fn a_full_queue_holds_a_webhook_that_a_step_hands_on_and_the_next_route_stores_it_if_it_can() {
    for (spool, status) in [(true, 202), (false, 503)] {
        let rig = Rig::new();
        let source = rig.start_answering(|_, out| _ = out.closes());
        let router = rig.serve(&format!(
            "routes:
  - {{name: events, prefix: /webhooks, upstream: '{url}', concurrency: {{max: 1, queue: 0}}, steps: [{{route: next}}]}}
  - {{name: next, internal: true, role: events, spool: {spool}, upstream: '{url}'}}",
            url = source.url()
        ));
        let mut first = router.connect();
        first.ask("POST", "/webhooks/ci", "", b"{}");
        until("the first to be at the source", || source.requests().len() == 1);
        assert_eq!(post(&router, "ci", "second", b"{}").status(), status);
        assert_eq!(router.json(r#""delivery_id":"second""#)["fate"], if spool { "waiting" } else { "lost" });
    }
}
