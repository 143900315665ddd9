//! Webhooks that have waited for their source without a spool, and find it answering 404 as it starts.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

/// Sends a request while the source is down, and then starts a source that answers its first `not_found` requests with 404.
fn after_an_outage(method: &str, path: &str, body: &[u8], not_found: usize) -> (Router, Upstream, u16) {
    let (socket, address) = closed_port();
    let router = Router::native(&format!(
        "timeouts: {{refused: 20s}}
routes:
  - {{name: events, prefix: /webhooks, upstream: 'http://{address}'}}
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
        let (router, source, status) = after_an_outage("POST", "/webhooks/ci", body.as_bytes(), 2);
        assert_eq!(status, 200);
        assert_eq!(source.requests().iter().map(Message::text).collect::<Vec<_>>(), [&*body; 3]);
        assert_eq!(router.json("/webhooks/ci")["fate"], "delivered");
    }
}

#[test]
fn a_404_that_lasts_reaches_the_sender_and_later_webhooks_are_sent_once() {
    let (router, source, status) = after_an_outage("POST", "/webhooks/ci", b"event", usize::MAX);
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
        let (_router, source, status) = after_an_outage(method, path, body, 1);
        assert_eq!((status, source.requests().len()), (404, 1), "{method} {path}");
    }
}

#[test]
fn a_webhook_whose_source_stops_again_after_its_404_is_known_to_be_lost() {
    let (socket, address) = closed_port();
    let router = Router::native(&format!(
        "timeouts: {{refused: 3s}}\nroutes: [{{name: events, prefix: /webhooks, upstream: 'http://{address}'}}]"
    ));
    let mut sender = router.connect();
    sender.ask("POST", "/webhooks/ci", "", b"event");
    std::thread::sleep(std::time::Duration::from_secs(1));
    socket.listen(8).unwrap();
    let mut source = Connection::over(Connection::patient(socket.accept().unwrap().0.into()));
    drop(socket);
    assert_eq!(source.receive().unwrap().text(), "event");
    source.reply(404, "", "");

    assert_eq!(sender.receive().unwrap().status(), 502);
    let line = router.json("/webhooks/ci");
    assert_eq!((&line["fate"], &line["retried"]), (&"lost".into(), &true.into()));
}
