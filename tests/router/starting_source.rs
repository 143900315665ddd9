//! Webhooks that have waited for their source without a spool, and find it answering 404 as it starts.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outage {
    Refusing,
    Silent,
    OfAllMembers,
}

/// Sends a request while the source is down, and then starts a source that answers its first `not_found` requests with 404.
fn after_an_outage(outage: Outage, method: &str, path: &str, body: &[u8], not_found: usize) -> (Router, Upstream, u16) {
    let (socket, address) = closed_port();
    let (_other_socket, other) = closed_port();
    let _queued = (outage == Outage::Silent).then(|| fall_silent(&socket, address));
    let upstream = match outage {
        Outage::Refusing | Outage::Silent => format!("upstream: 'http://{address}'"),
        Outage::OfAllMembers => format!("upstreams: ['http://{address}', 'http://{other}']"),
    };
    let router = Router::native(&format!(
        "timeouts: {{refused: 20s, connect: 20s}}
routes:
  - {{name: events, prefix: /webhooks, {upstream}}}
  - {{name: other, prefix: '/other/{{name}}', upstream: 'http://{{name}}:{port}'}}",
        port = address.port()
    ));
    router.dns.set("backend.runtime.svc.cluster.local", &["127.0.0.1"]);
    let mut sender = router.connect();
    let (source, status) = std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            sender.ask(method, path, "", body);
            sender.receive().unwrap().status()
        });
        // The router shows no sign of a request that waits, so it gets ample time to be refused.
        std::thread::sleep(std::time::Duration::from_secs(1));
        socket.listen(8).unwrap();
        let answered = AtomicUsize::new(0);
        let script = Upstream::each(move |_, out| {
            out.reply(if answered.fetch_add(1, Ordering::Relaxed) < not_found { 404 } else { 200 }, "", "");
        });
        let source = Upstream::on(socket.into(), Connection::over, script);
        (source, asking.join().unwrap())
    });
    (router, source, status)
}

#[test]
fn a_webhook_that_has_waited_goes_again_until_its_source_has_started() {
    for body in [String::new(), "event".into(), "x".repeat(200_000)] {
        let (router, source, status) = after_an_outage(Outage::Refusing, "POST", "/webhooks/ci", body.as_bytes(), 2);
        assert_eq!(status, 200);
        assert_eq!(source.requests().iter().map(Message::text).collect::<Vec<_>>(), [&*body; 3]);
        assert_eq!(router.json("/webhooks/ci")["fate"], "delivered");
    }
}

#[test]
fn it_goes_again_whatever_kind_of_outage_it_has_waited_out() {
    for outage in [Outage::Silent, Outage::OfAllMembers] {
        let (_router, source, status) = after_an_outage(outage, "POST", "/webhooks/ci", b"event", 2);
        assert_eq!((status, source.requests().len()), (200, 3), "{outage:?}");
    }
}

#[test]
fn a_404_that_lasts_reaches_the_sender_and_later_webhooks_are_sent_once() {
    let (router, source, status) = after_an_outage(Outage::Refusing, "POST", "/webhooks/ci", b"event", usize::MAX);
    assert_eq!(status, 404);
    assert_eq!(router.json("/webhooks/ci")["fate"], "refused");
    let sent = source.requests().len();
    assert_eq!(router.ask("POST", "/webhooks/ci", "", b"later").status(), 404);
    assert_eq!(source.requests().len(), sent + 1);
}

#[test]
fn only_a_webhook_whose_whole_body_was_kept_goes_again() {
    let large = vec![b'x'; 300_000];
    for (method, path, body) in
        [("POST", "/webhooks/ci", &large[..]), ("GET", "/webhooks/ci", b""), ("POST", "/other/backend", b"event")]
    {
        let (_router, source, status) = after_an_outage(Outage::Refusing, method, path, body, 1);
        assert_eq!((status, source.requests().len()), (404, 1), "{method} {path}");
    }
}

/// Sends a webhook to a source that comes up, answers it with 404, and stops again. `top` has the router's settings.
fn to_a_source_that_stops_again(top: &str) -> (Router, Connection) {
    let (socket, address) = closed_port();
    let router = Router::native(&format!("{top}\nroutes: [{{name: events, prefix: /, upstream: 'http://{address}'}}]"));
    let mut sender = router.connect();
    sender.ask("POST", "/webhooks/ci", "", b"event");
    std::thread::sleep(std::time::Duration::from_secs(1));
    socket.listen(8).unwrap();
    let mut source = Connection::over(Connection::patient(socket.accept().unwrap().0.into()));
    drop(socket);
    assert_eq!(source.receive().unwrap().text(), "event");
    assert!(source.reply(404, "Connection: close\r\n", "").closes());
    (router, sender)
}

#[test]
fn a_webhook_whose_source_stops_again_after_its_404_is_known_to_be_lost() {
    let (router, mut sender) = to_a_source_that_stops_again("timeouts: {refused: 3s}");
    assert_eq!(sender.receive().unwrap().status(), 502);
    let line = router.json("/webhooks/ci");
    assert_eq!((&line["fate"], &line["retried"]), (&"lost".into(), &true.into()));
}

#[test]
fn so_is_one_that_a_stop_of_the_router_cuts_off_between_two_attempts() {
    let (router, _sender) =
        to_a_source_that_stops_again("timeouts: {refused: 1m}\nshutdown: {delay: 0s, deadline: 200ms}");
    router.signal("TERM");
    assert_eq!(router.json("/webhooks/ci")["fate"], "lost");
}
