//! A router with little to do sleeps, and still keeps time.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::support::*;

/// Long enough for what follows a start or a request to be over.
const SETTLING: Duration = Duration::from_secs(3);
const WINDOW_SECONDS: u64 = 5;

/// By how much a count rises within the window, once the router has settled.
fn rise(count: impl Fn() -> u64) -> u64 {
    sleep(SETTLING);
    let before = count();
    sleep(Duration::from_secs(WINDOW_SECONDS));
    count() - before
}

fn all_to(upstream: &Upstream, top: &str) -> String {
    format!("{top}\nroutes: [{{name: all, prefix: /, upstream: '{}'}}]", upstream.url())
}

#[test]
fn with_no_connection_the_process_wakes_at_most_twice_a_second() {
    let (upstream, folder) = (Upstream::ok(), Folder::new());
    let (native, spool) = (all_to(&upstream, "pool: {idle: 500ms}"), folder.0.path().join("spool"));
    let everything = ["--workers", "8", "--admin", "127.0.0.1:0", "--spool", spool.to_str().unwrap()];
    let cases: [(&str, &str, &str, &[&str]); 3] = [
        ("--nginx", RUNTIME_NGINX, "/readyz", &["--workers", "4"]),
        ("--config", &native, "/", &[]),
        ("--config", &native, "/", &everything),
    ];
    scope(|threads| {
        for (option, text, path, arguments) in cases {
            threads.spawn(move || {
                let router = Router::serve(option, text, arguments);
                let clients: Vec<_> = (0..8).map(|_| router.connect()).collect();
                clients.into_iter().for_each(|mut client| assert_eq!(client.get(path).status(), 200));
                let wakeups = rise(|| router.wakeups());
                assert!(wakeups <= 2 * WINDOW_SECONDS, "{wakeups} with {option} {arguments:?}");
            });
        }
    });
}

#[test]
fn quiet_connections_and_streams_need_no_ticks() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/events" => _ = out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").send_chunk("first"),
        _ => _ = out.reply(200, "", ""),
    });
    let router = Router::serve("--config", &all_to(&upstream, "pool: {idle: 500ms}"), &["--workers", "2"]);
    let mut clients: Vec<_> = (0..8).map(|_| router.connect()).collect();
    for (client, path) in clients.iter_mut().zip(["/events", "/events", "/", "/"].into_iter().cycle()) {
        assert_eq!(client.ask("GET", path, "", b"").head().unwrap().status(), 200);
    }
    let wakeups = rise(|| router.wakeups());
    assert!(wakeups <= 3 * WINDOW_SECONDS, "{wakeups}");
    assert_eq!(clients[2].get("/").status(), 200);
}

#[test]
fn light_traffic_has_neither_the_files_nor_the_memory_read() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "limits: {memory: 1GiB}");
    let mut client = router.connect();
    sleep(SETTLING + Duration::from_secs(1));
    let before = router.reads();
    for _ in 0..20 {
        client.get("/");
        sleep(Duration::from_millis(150));
    }
    // A measurement takes two reads, and so does each of the three files.
    let reads = router.reads() - before;
    assert!(reads <= 12, "{reads}");
}

#[test]
fn after_a_sleep_no_timeout_comes_early() {
    let upstream = Upstream::ok();
    let router = Router::serve("--config", &all_to(&upstream, "timeouts: {requestHead: 1s}"), &["--workers", "2"]);
    sleep(SETTLING);
    let began = Instant::now();
    scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| assert!(router.connect().closes() && began.elapsed() >= Duration::from_secs(1)));
        }
    });
}

#[test]
fn after_a_sleep_a_line_has_the_present_time() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "log: {access: main}");
    sleep(SETTLING);
    let before = jiff::Timestamp::now().as_second();
    router.get("/late");
    let line = router.line("/late");
    let logged = jiff::Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", line.split(['[', ']']).nth(1).unwrap()).unwrap();
    assert!((before - 1..=jiff::Timestamp::now().as_second()).contains(&logged.as_second()), "{line}");
}

#[test]
fn a_worker_with_no_client_closes_its_pooled_connection() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "pool: {idle: 2s}");
    let began = Instant::now();
    router.get("/");
    until("the pooled connection to close", || upstream.closed() == 1);
    // An upstream of these tests waits far longer than this before it closes by itself.
    assert!((1..10).contains(&began.elapsed().as_secs()));
}

#[test]
fn a_worker_that_sleeps_closes_its_idle_connections_at_the_limit() {
    let upstream = Upstream::ok();
    let top = "limits: {connections: 2}\ntimeouts: {requestHead: 1h}";
    let router = Router::serve("--config", &all_to(&upstream, top), &["--workers", "3", "--admin", "127.0.0.1:0"]);
    let (first, mut second) = (router.connect(), router.connect());
    second.get("/");
    sleep(SETTLING);
    let _others = (first, router.connect());
    until("the second worker to close its connection", || router.metric("open_connections{worker=\"1\"}") == Some(0.0));
}

#[test]
fn an_edit_that_keeps_a_files_size_and_time_applies() {
    let saying = |word| format!("routes: [{{name: all, prefix: /, respond: {{body: {word}}}}}]");
    let router = Router::native(&saying("one"));
    let path = router.folder.0.path().join("source");
    let modified = path.metadata().unwrap().modified().unwrap();
    // By then the router trusts the file's stamp.
    sleep(SETTLING + Duration::from_secs(1));
    for word in ["two", "six"] {
        std::fs::write(&path, saying(word)).unwrap();
        std::fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
        until("the edit to apply", || router.get("/").text() == word);
    }
}
