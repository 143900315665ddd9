use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::support::*;

/// An upstream whose status can be changed. With 0 it hangs.
struct Replica {
    upstream: Upstream,
    status: Arc<AtomicU16>,
}

impl Replica {
    fn on(listener: TcpListener) -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let shared = status.clone();
        let answer = move |_: &Message, peer: &mut Connection| match shared.load(Ordering::Relaxed) {
            0 => _ = peer.closes(),
            status => _ = peer.reply(status, "", "replica"),
        };
        Self { upstream: Upstream::on(listener, Connection::over, Upstream::each(answer)), status }
    }

    fn new() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn set(&self, status: u16) {
        self.status.store(status, Ordering::Relaxed);
    }

    fn served(&self) -> usize {
        self.upstream.requests().iter().filter(|request| request.target() == "/").count()
    }
}

/// One name with an address in each family.
fn headless(keys: &str) -> ([Replica; 2], Router) {
    let replicas = eventually("a port that is free in both families", || {
        let first = Replica::new();
        let second = TcpListener::bind(("::1", first.upstream.address.port())).ok()?;
        Some([first, Replica::on(second)])
    });
    let port = replicas[0].upstream.address.port();
    let router = routed(&format!("upstream: 'http://pods:{port}', {keys}"));
    router.dns.set("pods.runtime.svc.cluster.local", &["127.0.0.1", "::1"]);
    (replicas, router)
}

fn routed(keys: &str) -> Router {
    Router::native(&format!("admin: '127.0.0.1:0'\nroutes: [{{name: all, prefix: /, {keys}}}]"))
}

fn failures(router: &Router, requests: usize) -> usize {
    (0..requests).filter(|_| router.ask("POST", "/", "", b"x").status() != 200).count()
}

fn has_state(router: &Router, state: &str) -> bool {
    router.admin("/metrics").text().contains(&format!("state=\"{state}\"}} 1"))
}

#[test]
fn a_replica_that_fails_or_hangs_is_set_aside_and_tried_again() {
    for sickness in [503, 0] {
        let (replicas, router) = headless("timeouts: {response: 500ms}");
        replicas[1].set(sickness);
        assert_eq!(failures(&router, 30), 3);
        assert!(has_state(&router, "set_aside"));
        assert!(router.admin("/status.json").text().contains("set_aside"));
        replicas[1].set(200);
        until("the replica to be back", || failures(&router, 1) == 0 && replicas[1].served() > 5);
    }
}

#[test]
fn when_all_are_sick_each_gives_its_own_replies() {
    let (replicas, router) = headless("");
    replicas.iter().for_each(|replica| replica.set(503));
    assert!((0..20).map(|_| router.get("/")).all(|reply| (reply.status(), reply.text()) == (503, "replica".into())));
    assert_eq!(replicas.each_ref().map(Replica::served), [10, 10]);
}

#[test]
fn the_less_busy_address_is_preferred() {
    let (replicas, router) = headless("");
    replicas.iter().for_each(|replica| replica.set(0));
    let mut waiting = router.connect();
    waiting.ask("GET", "/", "", b"");
    let busy = eventually("the request to arrive", || replicas.iter().position(|replica| replica.served() == 1));
    replicas[1 - busy].set(200);
    assert_eq!(failures(&router, 10), 0);
}

#[test]
fn a_health_check_spares_every_request_and_outlasts_a_reload() {
    let (replicas, router) = headless("healthCheck: {path: /healthz, interval: 100ms}");
    replicas[0].set(500);
    until("the check to notice", || has_state(&router, "down"));
    router.signal("HUP");
    router.line("reloaded");
    assert_eq!((failures(&router, 20), replicas[0].served()), (0, 0));
    replicas[0].set(200);
    until("the check to pass", || !has_state(&router, "down"));
    assert_eq!((failures(&router, 2), replicas[0].served()), (0, 1));
}

#[test]
fn a_cookie_keeps_a_client_on_its_member_until_that_is_sick() {
    let replicas = [Replica::new(), Replica::new()];
    let urls = replicas.each_ref().map(|replica| replica.upstream.url());
    let router = routed(&format!("upstreams: {urls:?}, affinityCookie: pod"));
    let cookie = |reply: &Message| reply.header("set-cookie").map(|it| it.split(';').next().unwrap().to_owned());
    let first = cookie(&router.get("/")).unwrap();
    let ask = || router.ask("GET", "/", &format!("Cookie: {first}\r\n"), b"");
    assert!((0..4).all(|_| cookie(&ask()).is_none()));
    assert_eq!(replicas.each_ref().map(Replica::served), [5, 0]);
    replicas[0].set(503);
    assert_eq!([(); 3].map(|()| ask().status()), [503; 3]);
    let moved = ask();
    assert!(moved.status() == 200 && cookie(&moved).is_some_and(|new| new != first));
}

#[test]
fn members_share_by_weight_and_a_backup_waits_until_they_are_out() {
    let replicas = [(); 4].map(|()| Replica::new());
    let [stable, canary, drained, spare] = replicas.each_ref().map(|replica| replica.upstream.url());
    let router = routed(&format!(
        "upstreams: [{{url: '{stable}', weight: 9}}, '{canary}', {{url: '{drained}', weight: 0}}, {{url: '{spare}', backup: true}}]"
    ));
    assert_eq!((failures(&router, 50), replicas.each_ref().map(Replica::served)), (0, [45, 5, 0, 0]));
    let host = canary.trim_start_matches("http://");
    assert_eq!(replicas[1].upstream.last().header("host"), Some(host));
    assert!(router.admin("/metrics").text().contains(&format!("upstream=\"{host}\",outcome=\"answered\"}} 5\n")));

    replicas[..2].iter().for_each(|replica| replica.set(502));
    assert_eq!((failures(&router, 20), replicas[3].served()), (6, 14));
}

#[test]
fn a_request_that_one_member_has_not_taken_goes_whole_to_another() {
    let (upstream, (_socket, closed)) = (Upstream::ok(), closed_port());
    let members =
        format!("upstreams: ['http://{closed}', 'http://missing', {{url: '{}', backup: true}}]", upstream.url());
    assert_eq!(failures(&routed(&members), 10), 0);
    assert!(upstream.requests().iter().all(|request| request.body == b"x"));
    assert_eq!(upstream.requests().len(), 10);
    assert_eq!(routed(&format!("upstreams: ['http://{closed}', 'http://missing']")).get("/").status(), 502);
}

#[test]
fn a_harmless_request_that_one_member_has_dropped_goes_to_another() {
    let (dropping, upstream) = (Upstream::scripted(|seen, peer| _ = seen.next(peer)), Upstream::ok());
    let members = format!("upstreams: ['{}', {{url: '{}', backup: true}}]", dropping.url(), upstream.url());
    let router = routed(&members);
    assert_eq!(["GET", "POST"].map(|method| router.ask(method, "/", "", b"").status()), [200, 502]);
    assert_eq!(upstream.requests().len(), 1);
}
