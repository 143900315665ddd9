//! The fate of a webhook whose sender leaves, or whose router stops, before there is an answer.

use crate::spool::{Rig, post};
use crate::support::*;
use crate::webhooks::to_sources;

const QUICK_STOP: &str = "shutdown: {delay: 0s, deadline: 200ms}";

/// Stops the router once `hung` has the request, and gives the fate in its log.
fn fate_at_a_stop(routes: &str, hung: &Upstream, body: &[u8]) -> serde_json::Value {
    let router = Router::native(&format!("{QUICK_STOP}\ntimeouts: {{refused: 0s}}\nroutes:\n{routes}"));
    let mut sender = router.connect();
    sender.ask("POST", "/webhooks/ci", "", body);
    until("the request to arrive", || hung.requests().len() == 1);
    router.signal("TERM");
    router.json("/webhooks/ci")["fate"].take()
}

#[test]
fn a_webhook_that_its_fallback_has_is_uncertain() {
    let ((_socket, down), hung) = (closed_port(), Upstream::answering(|_, _| {}));
    let routes = format!(
        "- {{name: events, prefix: /, upstream: 'http://{down}', onError: [{{statuses: [502], route: standby}}]}}
- {{name: standby, internal: true, upstream: '{}'}}",
        hung.url()
    );
    assert_eq!(fate_at_a_stop(&routes, &hung, b"event"), "uncertain");
}

#[test]
fn a_webhook_that_waits_for_the_auth_service_is_lost() {
    for body in ["", "event"] {
        let (source, hung) = (Upstream::ok(), Upstream::answering(|_, _| {}));
        let (upstream, auth) = (source.url(), hung.url());
        let routes =
            format!("- {{name: events, prefix: /, upstream: '{upstream}', forwardAuth: {{url: '{auth}/auth'}}}}");
        assert_eq!(fate_at_a_stop(&routes, &hung, body.as_bytes()), "lost");
    }
}

#[test]
fn a_webhook_without_a_body_is_sent_on_after_its_sender_has_left_whatever_its_method() {
    let (socket, address) = closed_port();
    let router = Router::native(&format!(
        "timeouts: {{refused: 20s}}\nroutes: [{{name: events, prefix: /, upstream: 'http://{address}'}}]"
    ));
    let methods = ["POST", "PUT", "DELETE"];
    for method in methods {
        router.connect().ask(method, &format!("/webhooks/{method}"), "", b"");
    }
    // The router shows no sign of a request that waits, so it gets ample time to see the senders leave.
    std::thread::sleep(std::time::Duration::from_secs(1));
    socket.listen(8).unwrap();
    let _source = Upstream::ok_on(socket.into());
    for method in methods {
        assert_eq!(router.json(&format!("/webhooks/{method}"))["fate"], "delivered", "{method}");
    }
}

#[test]
fn a_stored_webhook_that_its_source_is_working_on_is_left_as_uncertain() {
    let rig = Rig::new();
    let router = rig.serve(&to_sources(rig.address.port(), "", QUICK_STOP));
    assert_eq!(post(&router, "ci", "d-1", b"{}").status(), 202);
    let source = rig.start_answering(|_, _| {});
    until("the source to have it", || source.requests().len() == 1);
    router.signal("TERM");
    assert_eq!(router.json("leaving a webhook in the spool")["fate"], "uncertain");
}
