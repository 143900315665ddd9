//! Storing webhooks, and delivering them later. What takes kills, full disks or minutes is in the acceptance tests.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use socket2::Socket;

use crate::support::*;
use crate::webhooks::{lost, status, to_sources};

/// A spool's folder, and the port of a source that is down until it is started.
pub struct Rig {
    folder: Folder,
    socket: Socket,
    pub address: SocketAddr,
}

impl Rig {
    pub fn new() -> Self {
        let (socket, address) = closed_port();
        Self { folder: Folder::new(), socket, address }
    }

    fn spool(&self) -> String {
        self.folder.0.path().join("spool").to_str().unwrap().into()
    }

    pub fn serve(&self, yaml: &str) -> Router {
        let router = Router::serve("--config", yaml, &["--spool", &self.spool()]);
        router.dns.set("ci.test", &["127.0.0.1"]).set("other.test", &["127.0.0.1"]);
        router
    }

    pub fn router(&self, route: &str, top: &str) -> Router {
        self.serve(&to_sources(self.address.port(), route, &format!("shutdown: {{delay: 0s}}\n{top}")))
    }

    pub fn start_source(&self) -> Upstream {
        self.start_answering(|_, out| _ = out.reply(200, "", "own reply"))
    }

    pub fn start_answering(&self, answer: impl Fn(&Message, &mut Connection) + Send + Sync + 'static) -> Upstream {
        self.start_scripted(Upstream::each(answer))
    }

    pub fn start_scripted(&self, script: impl Fn(&Seen, &mut Connection) + Send + Sync + 'static) -> Upstream {
        self.socket.listen(128).unwrap();
        Upstream::on(self.socket.try_clone().unwrap().into(), Connection::over, script)
    }

    pub fn command(&self, arguments: &[&str]) -> Result<String, String> {
        run_with(&[&["spool"], arguments].concat(), &[("ROUTER_SPOOL", &self.spool())], "").map(|(out, _)| out)
    }

    pub fn listed(&self) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.command(&["list", "--json"]).unwrap()).unwrap();
        list["webhooks"].as_array().unwrap().clone()
    }

    fn states(&self) -> Vec<String> {
        self.listed().iter().map(|webhook| webhook["state"].as_str().unwrap().into()).collect()
    }
}

pub fn post(router: &Router, source: &str, id: &str, body: &[u8]) -> Message {
    router.ask("POST", &format!("/webhooks/{source}"), &format!("X-GitHub-Delivery: {id}\r\n"), body)
}

pub fn deliveries(source: &Upstream) -> Vec<String> {
    source.requests().iter().map(|request| request.header("x-github-delivery").unwrap().into()).collect()
}

fn stop(mut router: Router) {
    router.signal("TERM");
    assert_eq!(router.exit_code(), Some(0));
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    std::iter::repeat_with(|| random.u8(..)).take(length).collect()
}

#[test]
fn a_stored_webhook_arrives_as_a_direct_one_would() {
    let rig = Rig::new();
    let router = rig.router("stripPrefix: true, setHeaders: {X-Team: blue}", "");
    let headers = "X-Hub-Signature-256: sha256=abc\r\nX-Twice: 1\r\nX-Twice: é\r\nX-Request-Id: same\r\nX-Empty:\r\n";
    let bodies = [0, 1, 65_535, 65_536, 65_537, 1_000_000].map(noise);
    let send = |body: &Vec<u8>| {
        router.ask(
            "POST",
            "/webhooks/ci/push?a=%2F",
            &format!("{headers}{}", if body.is_empty() { "Content-Length: 0\r\n" } else { "" }),
            body,
        )
    };
    for (number, body) in (1..).zip(&bodies) {
        let reply = send(body);
        assert_eq!((reply.status(), reply.header("x-spool-id")), (202, Some(&*number.to_string())));
    }
    let source = rig.start_source();
    until("the spool to empty", || rig.listed().is_empty());
    for body in &bodies {
        until("the source's own reply", || router.metric("spool_bytes") == Some(0.0));
        assert_eq!(send(body).text(), "own reply");
    }

    let requests = source.requests();
    let comparable = |request: &Message| {
        let mut headers = request.headers.clone();
        headers.sort_by_key(|(name, _)| name.clone());
        (request.line.clone(), headers)
    };
    assert_eq!(requests.len(), 2 * bodies.len());
    for ((stored, direct), body) in requests.iter().zip(&requests[bodies.len()..]).zip(&bodies) {
        assert_eq!(comparable(stored), comparable(direct));
        assert!(stored.body == *body);
    }
    assert_eq!(lost(&router), [0; 0]);
}

#[test]
fn a_chunked_webhook_is_stored_within_its_limit_and_a_broken_one_leaves_nothing() {
    let rig = Rig::new();
    let router = rig.router("bodySize: 200000", "");
    let begin = |length: usize| {
        let mut connection = router.connect();
        connection.send("POST /webhooks/ci HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n");
        connection.send_chunk(noise(length));
        connection
    };
    let is_empty = || status(&router)["spool"]["bytes"] == 0;
    let broken = begin(150_000);
    until("its start to be stored", || !is_empty());
    drop(broken);
    assert_eq!(begin(200_001).receive().unwrap().status(), 413);
    until("both to be removed", is_empty);

    assert_eq!(begin(200_000).send_chunk("").receive().unwrap().status(), 202);
    let source = rig.start_source();
    until("its delivery", || source.requests().len() == 1);
    assert!(source.last().body == noise(200_000));
}

#[test]
fn those_that_wait_for_a_connection_keep_their_places_when_the_first_is_stored() {
    let rig = Rig::new();
    let router = rig.serve(&to_sources(rig.address.port(), "", "").replace("100ms", "1s"));
    let ids: Vec<_> = (0..12).map(|number| format!("d-{number}")).collect();
    let mut senders = Vec::new();
    for id in &ids {
        senders.push(router.connect());
        senders.last_mut().unwrap().ask("POST", "/webhooks/ci", &format!("X-GitHub-Delivery: {id}\r\n"), b"{}");
        until("the router to have it", || {
            router.metric(r#"open_requests{route="events"}"#) == Some(senders.len() as f64) || !rig.listed().is_empty()
        });
    }
    assert_eq!(senders[0].receive().unwrap().status(), 202);
    let source = rig.start_source();
    until("all to arrive", || source.requests().len() == ids.len());
    assert_eq!(deliveries(&source), ids);
}

#[test]
fn new_webhooks_queue_behind_a_backlog_without_slowing_it() {
    let rig = Rig::new();
    let router = rig.router("", "spool: {rate: 1/h}");
    for id in ["a", "b"] {
        assert_eq!(post(&router, "ci", id, b"{}").status(), 202);
    }
    until("the delivery worker to find the source down", || {
        status(&router)["spool"]["sources"][0]["error"].as_str().is_some_and(|error| error.contains("refused"))
    });
    let source = rig.start_source();
    until("the first", || deliveries(&source) == ["a"] && rig.listed().len() == 1);
    assert_eq!(post(&router, "other", "elsewhere", b"{}").status(), 200);

    assert_eq!(post(&router, "ci", "c", b"{}").status(), 202);
    until("the second", || deliveries(&source) == ["a", "elsewhere", "b"]);
    // A router that is stopping keeps to no pace.
    stop(router);
    assert_eq!(deliveries(&source), ["a", "elsewhere", "b", "c"]);
    assert_eq!(rig.listed(), [0; 0]);
}

#[test]
fn what_the_source_refuses_while_it_takes_others_or_leaves_unanswered_stays_for_the_operator() {
    let rig = Rig::new();
    let router = rig.router("", "");
    for id in ["refused", "unanswered", "good"] {
        assert_eq!(post(&router, "ci", id, b"{}").status(), 202);
    }
    let source = rig.start_scripted(|seen, out| {
        while let Some(request) = seen.next(out) {
            match request.header("x-github-delivery") {
                Some("unanswered") => return,
                id => out.reply(if id == Some("refused") { 400 } else { 200 }, "", ""),
            };
        }
    });
    until("all to be tried", || rig.states() == ["failed", "uncertain"]);
    let mut tried = deliveries(&source);
    tried.retain(|id| id != "refused");
    assert_eq!(tried, ["unanswered", "good"]);
    let fates = |records: Vec<Value>| records.iter().map(|it| json!([it["delivery"], it["fate"]])).collect::<Value>();
    assert_eq!(fates(rig.listed()), json!([["refused", "refused"], ["unanswered", "uncertain"]]));
    assert_eq!(fates(lost(&router)), fates(rig.listed()));

    assert!(rig.command(&["retry", "1", "3"]).unwrap_err().contains("no webhook 3"));
    assert_eq!(rig.command(&["drop", "--state", "uncertain", "--source", "other.test"]).unwrap(), "0 dropped\n");
    assert_eq!(rig.command(&["drop", "--state", "uncertain", "--source", "ci.test"]).unwrap(), "1 dropped\n");
    let attempts = source.requests().len();
    assert_eq!(rig.command(&["retry", "1"]).unwrap(), "1 queued again\n");
    until("the retry", || source.requests().len() > attempts);
}

#[test]
fn a_webhook_that_grows_too_old_fails_and_a_retry_starts_its_age_anew() {
    let rig = Rig::new();
    let router = rig.router("", "spool: {maxAge: 1ms}");
    assert_eq!(post(&router, "ci", "old", b"{}").status(), 202);
    until("it to fail", || rig.states() == ["failed"]);
    assert!(rig.listed()[0]["error"].as_str().unwrap().contains("waited longer than 1ms"));
    stop(router);

    rig.command(&["retry", "--state", "failed"]).unwrap();
    let (source, router) = (rig.start_source(), rig.router("", ""));
    until("its delivery", || deliveries(&source) == ["old"]);
    drop(router);
}

#[test]
fn only_posts_to_names_that_have_resolved_are_stored_and_those_outlive_a_restart() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert_eq!(post(&router, "made-up", "a", b"{}").status(), 502);
    assert_eq!(router.ask("PUT", "/webhooks/ci", "", b"{}").status(), 502);
    assert_eq!(post(&router, "ci", "b", b"{}").status(), 202);
    rig.command(&["drop", "1"]).unwrap();
    stop(router);

    let router = rig.router("", "");
    router.dns.set("ci.test", &[]);
    assert_eq!(post(&router, "ci", "c", b"{}").status(), 202);
    assert_eq!(router.json(r#""spool_id":2"#)["cause"], "dns_not_found");
    drop(router);
    assert_eq!(post(&rig.router("spool: false", ""), "other", "d", b"{}").status(), 502);
}

#[test]
fn a_source_without_room_gets_503_while_it_is_down_and_its_webhooks_once_it_is_up() {
    let rig = Rig::new();
    let router = rig.router("", "spool: {maxSize: 100000, maxSizePerSource: 70000, rate: 1/h}");
    let statuses = |source: &str, count: usize| -> Vec<_> {
        (0..count).map(|_| post(&router, source, "d", &[0; 30_000]).status()).collect()
    };
    assert_eq!(statuses("ci", 3), [202, 202, 503]);
    assert_eq!(statuses("other", 2), [202, 503]);
    assert!(router.json("maxSizePerSource")["cause"] == "spool_full" && router.json("spool.maxSize`")["lost"] == true);

    let source = rig.start_source();
    until("the first of each", || source.requests().len() >= 2);
    assert_eq!(post(&router, "ci", "large", &[0; 80_000]).text(), "own reply");
}

#[test]
fn a_full_queue_of_the_route_sends_webhooks_to_the_spool_and_a_rate_limit_does_not() {
    let rig = Rig::new();
    let (release, released) = std::sync::mpsc::channel();
    let released = std::sync::Mutex::new(released);
    let source = rig.start_answering(move |_, out| {
        released.lock().unwrap().recv().unwrap_or(());
        out.reply(200, "", "");
    });
    let router = rig.router("concurrency: {max: 1, queue: 0}, rateLimit: {rate: 2/h}", "");
    let mut first = router.connect();
    first.ask("POST", "/webhooks/ci", "X-GitHub-Delivery: a\r\n", b"{}");
    until("the first to be at the source", || source.requests().len() == 1);
    assert_eq!(post(&router, "ci", "b", b"{}").status(), 202);
    assert_eq!(post(&router, "ci", "c", b"{}").status(), 429);
    drop(release);
    until("the second", || deliveries(&source) == ["a", "b"]);
}

#[test]
fn nothing_is_written_while_the_source_is_well() {
    let rig = Rig::new();
    let (_source, router) = (rig.start_source(), rig.router("", ""));
    let log = || std::fs::read(format!("{}/spool.db-wal", rig.spool())).unwrap();
    assert_eq!(post(&router, "ci", "first", b"{}").status(), 200);
    until("the name to be remembered", || log().windows(7).any(|bytes| bytes == b"ci.test"));
    let before = log();
    for _ in 0..20 {
        assert_eq!(post(&router, "ci", "next", b"{}").status(), 200);
    }
    assert!(log() == before);
}

#[test]
fn show_masks_credentials_and_the_files_are_private() {
    let rig = Rig::new();
    let router = rig.router("", "");
    let headers = "Authorization: Bearer s3cret\r\nX-Gitlab-Token: s3cret\r\nCookie: a=s3cret\r\n\
                   X-Event-Key: repo:push\u{9b}\r\n";
    assert_eq!(router.ask("POST", "/webhooks/ci?token=s3cret", headers, b"the body").status(), 202);

    for command in [&["show", "1"][..], &["list"]] {
        let shown = rig.command(command).unwrap();
        assert!(!shown.contains("s3cret") && shown.contains(r"repo:push\u{9b}"), "{shown}");
    }
    assert_eq!(rig.listed()[0]["target"], "/webhooks/ci?token=REDACTED");
    assert_eq!(rig.command(&["show", "1", "--body"]).unwrap(), "the body");
    let files = std::fs::read_dir(rig.spool()).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([rig.spool().into()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_changed_byte_in_a_stored_body_is_never_delivered() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert_eq!(post(&router, "ci", "a", b"pay 100 euros").status(), 202);
    assert_eq!(post(&router, "ci", "b", b"{}").status(), 202);
    stop(router);
    let path = format!("{}/spool.db", rig.spool());
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(7).position(|bytes| bytes == b"pay 100").unwrap();
    bytes[at + 4] = b'9';
    std::fs::write(path, bytes).unwrap();

    let (source, _router) = (rig.start_source(), rig.router("", ""));
    until("both to be tried", || rig.states() == ["failed"]);
    assert_eq!(deliveries(&source), ["b"]);
    assert!(rig.command(&["show", "1", "--body"]).unwrap_err().contains("damaged"));
}

#[test]
fn a_store_of_a_later_format_is_left_alone() {
    let rig = Rig::new();
    assert!(rig.command(&["list"]).unwrap_err().contains("there is no spool in"));
    stop(rig.router("", ""));
    let path = format!("{}/spool.db", rig.spool());
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&path).unwrap();

    let router = rig.router("", "");
    assert_eq!(post(&router, "ci", "a", b"{}").status(), 503);
    router.line("has format 99");
    stop(router);
    assert!(rig.command(&["list"]).unwrap_err().contains("has format 99"));
    assert!(std::fs::read(&path).unwrap() == before);
}

#[test]
fn a_store_that_is_replaced_under_the_router_takes_what_is_acknowledged_after_that() {
    let rig = Rig::new();
    stop(rig.router("", ""));
    let (path, copy) = (format!("{}/spool.db", rig.spool()), format!("{}/copy", rig.spool()));
    std::fs::copy(&path, &copy).unwrap();
    let router = rig.router("", "");
    std::fs::rename(copy, path).unwrap();
    until("the new file to be opened", || post(&router, "ci", "a", b"{}").status() == 202);
    router.line("removed or replaced");
    stop(router);
    assert_eq!(rig.listed().last().unwrap()["delivery"], "a");
}

#[test]
fn a_source_that_answers_before_it_reads_gets_the_whole_body_even_past_a_lowered_limit() {
    let rig = Rig::new();
    assert_eq!(post(&rig.router("", ""), "ci", "a", &noise(2_000_000)).status(), 202);
    let (bodies, received) = std::sync::mpsc::channel();
    let _source = rig.start_scripted(move |_, connection| {
        let head = connection.head().unwrap();
        bodies.send(connection.reply(200, "", "early").body(head).map(|request| request.body)).unwrap();
    });
    let _router = rig.router("bodySize: 1000", "");
    assert!(received.recv().unwrap().unwrap() == noise(2_000_000));
    until("the spool to empty", || rig.listed().is_empty());
}

#[test]
fn a_webhook_whose_sender_leaves_is_stored_or_lost_and_never_both() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert_eq!(post(&router, "ci", "first", b"{}").status(), 202);
    for number in 0..40 {
        let mut sender = router.connect();
        sender.ask("POST", "/webhooks/ci", &format!("X-GitHub-Delivery: d-{number}\r\n"), b"{}");
        std::thread::sleep(std::time::Duration::from_micros(100 * number));
    }
    assert_eq!(post(&router, "ci", "last", b"{}").status(), 202);
    let (stored, lost) = (rig.listed(), lost(&router));
    assert!(stored.len() > 2);
    assert!(lost.iter().all(|loss| stored.iter().all(|webhook| webhook["delivery"] != loss["delivery"])));
}

#[test]
fn a_retried_webhook_goes_first_and_a_dropped_backlog_leaves_no_trace() {
    let rig = Rig::new();
    let router = rig.router("", "spool: {maxAge: 1ms}");
    assert_eq!(post(&router, "ci", "a", b"{}").status(), 202);
    until("it to fail", || rig.states() == ["failed"]);
    assert_eq!(post(&router, "other", "c", b"{}").status(), 202);
    stop(router);

    // With this timeout, each delivery worker is in the middle of a connect while the commands run.
    let yaml = to_sources(rig.address.port(), "", "spool: {maxSize: 1MiB}").replace("100ms", "2s");
    rig.command(&["retry", "--state", "failed", "--source", "other.test"]).unwrap();
    let router = rig.serve(&yaml);
    assert_eq!(post(&router, "ci", "b", b"{}").status(), 202);
    rig.command(&["retry", "1"]).unwrap();
    rig.command(&["drop", "2"]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(2200));
    let source = rig.start_source();
    until("both", || source.requests().len() == 2);
    assert_eq!(deliveries(&source), ["a", "b"]);
    assert_eq!(post(&router, "other", "large", &[0; 300_000]).status(), 200);
}

#[test]
fn a_backlog_follows_its_route_to_a_new_name_and_to_whichever_upstream_is_up() {
    let rig = Rig::new();
    let with_route = |name: &str, upstreams: &str| {
        rig.serve(&format!(
            "timeouts: {{refused: 0s}}\nshutdown: {{delay: 0s}}\nspool: {{rate: 1/h}}
routes: [{{name: {name}, prefix: /, upstreams: ['http://gone.test', {upstreams}]}}]"
        ))
    };
    let (_socket, down) = closed_port();
    let router = with_route("events", &format!("'http://{down}'"));
    let ids = ["a", "b", "c", "d", "e"];
    assert_eq!(ids.map(|id| post(&router, "ci", id, b"{}").status()), [202; 5]);
    stop(router);

    let source = rig.start_source();
    stop(with_route("renamed, spool: true", &format!("'http://{down}', 'http://{}'", rig.address)));
    assert_eq!(deliveries(&source), ids);
}

#[test]
fn a_webhook_is_stored_rather_than_left_in_a_long_queue() {
    let rig = Rig::new();
    let source = rig.start_answering(|_, out| assert!(out.closes()));
    let router = rig.router("concurrency: {max: 1, wait: 1h}", "");
    let mut first = router.connect();
    first.ask("POST", "/webhooks/ci", "", b"{}");
    until("the first to be at the source", || source.requests().len() == 1);
    assert_eq!(post(&router, "ci", "b", b"{}").status(), 202);
}

#[test]
fn a_fallback_that_is_spooled_makes_no_made_up_name_real() {
    let rig = Rig::new();
    let router = rig.serve(&format!(
        "admin: 127.0.0.1:0\ntimeouts: {{refused: 0s}}\nroutes:
  - {{name: events, prefix: '/webhooks/{{name}}', upstream: 'http://{{name}}.test', onError: [{{statuses: [502], route: spare}}]}}
  - {{name: spare, internal: true, spool: true, upstream: 'http://{}'}}",
        rig.address
    ));
    assert_eq!(post(&router, "made-up", "a", b"{}").status(), 202);
    assert_eq!(rig.listed()[0]["source"], rig.address.to_string());
}

#[test]
fn a_store_that_is_removed_under_the_router_is_made_anew() {
    let rig = Rig::new();
    let router = rig.router("", "");
    assert_eq!(post(&router, "ci", "a", b"{}").status(), 202);
    std::fs::remove_dir_all(rig.spool()).unwrap();
    until("a new store", || post(&router, "ci", "b", b"{}").status() == 202);
    assert_eq!(rig.listed()[0]["delivery"], "b");
}

/// The fixture was left by a router that was killed, so part of it is in the log. It must never be written anew.
#[test]
fn a_store_of_the_first_format_opens_whole() {
    let rig = Rig::new();
    std::fs::create_dir(rig.spool()).unwrap();
    for name in ["spool.db", "spool.db-wal"] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/spool/format-1");
        std::fs::copy(fixture.join(name), Path::new(&rig.spool()).join(name)).unwrap();
    }
    let summary = |webhook: &Value| json!([webhook["state"], webhook["delivery"], webhook["event"], webhook["bytes"]]);
    assert_eq!(
        rig.listed().iter().map(summary).collect::<Value>(),
        json!([
            ["failed", "d-1", "push", 2],
            ["uncertain", "d-2", "push", 0],
            ["sending", "d-3", "push", 256],
            ["pending", "d-4", "push", 70_000],
            ["pending", null, null, 9],
        ])
    );

    // The route has another port by now, and its stored webhooks follow it.
    let router = rig.router("", "spool: {maxAge: 10years}");
    assert_eq!(router.json("a webhook may not have arrived")["delivery_id"], "d-3");
    assert_eq!(rig.command(&["retry", "1", "2", "3"]).unwrap(), "3 queued again\n");
    until("the router to see that", || router.metric(r#"spool_webhooks{state="pending"}"#) == Some(5.0));
    let source = rig.start_source();
    until("all to arrive", || source.requests().len() == 5);
    let mut requests = source.requests();
    requests.sort_by_key(|request| request.target().to_owned());
    for ((number, request), length) in (1..).zip(requests).zip([2, 0, 256, 70_000, 9]) {
        assert_eq!(request.line, format!("POST /webhooks/ci/{number}?a=%2F HTTP/1.1"));
        assert_eq!(request.header("x-hub-signature-256"), Some(&*format!("sha256={number}")));
        assert!(request.body.iter().copied().eq((0..=255).cycle().take(length)));
    }
}

#[test]
fn dev_shows_the_spool_without_a_cluster() {
    let rig = Rig::new();
    let upstream = format!("webhooks=http://{}", rig.address);
    let options = ["--spool", &rig.spool(), "--upstream", &upstream, "--overrides", "timeouts: {refused: 0s}"];
    let router = Router::dev(&options);
    assert_eq!(post(&router, "runtime/github", "a", b"{}").status(), 202);
    router.line("stored as 1");
    let source = rig.start_source();
    until("its delivery", || deliveries(&source) == ["a"]);
    let explained = run(&["explain", "--spool", &rig.spool(), "-X", "POST", "/webhooks/runtime/github"]).unwrap();
    assert!(explained.contains(&rig.spool()), "{explained}");
}
