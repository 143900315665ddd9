//! Upstreams that refuse connections or ignore them, as a Service does while its pods change.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use socket2::Socket;

use crate::support::*;

const REQUESTS: usize = 50;
const SPARE_SOCKETS: usize = 8;

/// The local address of each socket that has had no answer from `address` yet.
fn unanswered(address: SocketAddr) -> Vec<String> {
    let (table, port) = (std::fs::read_to_string("/proc/net/tcp").unwrap(), format!(":{:04X}", address.port()));
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut sockets: Vec<_> =
        rows.filter(|it| it[2].ends_with(&port) && it[3] == "02").map(|it| it[1].into()).collect();
    // A table that changes while it is read can show a row twice.
    sockets.sort();
    sockets.dedup();
    sockets
}

/// The table is not read in one instant, so one look can count both a socket and the one that replaces it.
fn median_unanswered(address: SocketAddr) -> usize {
    let mut counts = [(); 21].map(|()| {
        std::thread::sleep(Duration::from_millis(40));
        unanswered(address).len()
    });
    counts.sort_unstable();
    counts[counts.len() / 2]
}

fn router_to(address: SocketAddr, timeouts: &str) -> Router {
    Router::native(&format!(
        "timeouts: {{connect: 1m, {timeouts}}}
routes:
  - {{name: events, prefix: /webhooks, upstream: 'http://{address}'}}
  - {{name: other, prefix: /, upstream: 'http://{address}'}}"
    ))
}

fn post_many(router: &Router, target: &str) -> Vec<Connection> {
    let mut clients: Vec<_> = (0..REQUESTS).map(|_| router.connect()).collect();
    clients.iter_mut().for_each(|client| _ = client.ask("POST", target, "", b"event"));
    clients
}

/// Only a prompt refusal is remembered, and on a busy machine not every one is prompt.
fn meet_refusals(router: &Router) {
    for _ in 0..20 {
        assert_eq!(router.get("/").status(), 502);
    }
}

fn assert_each_arrives_once(socket: Socket, clients: Vec<Connection>) {
    socket.listen(1024).unwrap();
    let upstream = Upstream::ok_on(socket.into());
    for mut client in clients {
        assert_eq!(client.receive().unwrap().status(), 200);
    }
    assert_eq!(upstream.requests().iter().filter(|request| request.text() == "event").count(), REQUESTS);
}

#[test]
fn a_silent_address_gets_further_sockets_but_only_a_few() {
    let (socket, address) = closed_port();
    let _queued = fall_silent(&socket, address);
    let router = router_to(address, "");
    let clients = post_many(&router, "/");
    until("spare sockets", || unanswered(address).len() > REQUESTS);
    assert!(median_unanswered(address) <= REQUESTS + SPARE_SOCKETS);
    assert_each_arrives_once(socket, clients);
}

#[test]
fn requests_that_wait_out_an_outage_share_one_attempt() {
    let (socket, address) = closed_port();
    let router = router_to(address, "refused: 1m");
    meet_refusals(&router);
    let _queued = fall_silent(&socket, address);
    let clients = post_many(&router, "/webhooks");
    until("an attempt", || !unanswered(address).is_empty());
    assert!(median_unanswered(address) <= 1);
    assert_each_arrives_once(socket, clients);
}

#[test]
fn silence_after_a_refusal_means_that_no_pod_is_ready_and_no_request_fails_on_old_news() {
    let (socket, address) = closed_port();
    let router = router_to(address, "refused: 0s");
    meet_refusals(&router);
    let _queued = fall_silent(&socket, address);
    for mut client in post_many(&router, "/") {
        let reply = client.receive().unwrap();
        assert_eq!(reply.status(), 502);
        assert!(reply.text().contains("no pod is ready"), "{}", reply.text());
    }
    socket.listen(1024).unwrap();
    assert_each_arrives_once(socket, post_many(&router, "/"));
}

#[test]
fn a_get_outlasts_a_process_that_closes_a_reused_connection_and_then_a_new_one() {
    for (closes, status) in [(2, 200), (3, 502)] {
        let closed = AtomicUsize::new(0);
        let upstream = Upstream::scripted(move |seen, peer| {
            while seen.next(peer).is_some_and(|it| it.target() == "/warm" || closed.fetch_add(1, Relaxed) >= closes) {
                peer.reply(200, "", "");
            }
        });
        let router = proxy_to(&upstream, "", "pool: {idle: 1m, maxAge: 1m}");
        assert_eq!([router.get("/warm").status(), router.get("/").status()], [200, status]);
        assert_eq!(upstream.requests().iter().filter(|request| request.target() == "/").count(), 3);
    }
}
