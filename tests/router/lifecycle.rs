use std::net::TcpStream;

use crate::support::*;

fn saying(word: &str) -> String {
    format!("routes: [{{name: all, prefix: /, respond: {{body: {word}}}}}]")
}

/// Echoes an upload for as long as it goes on.
fn echo() -> Upstream {
    Upstream::scripted(|_, peer| {
        peer.head().unwrap();
        peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        while let Ok(chunk) = peer.chunk() {
            peer.send_chunk(chunk);
        }
    })
}

fn open_stream(router: &Router) -> Connection {
    let mut stream = router.connect();
    assert_eq!(stream.ask("POST", "/stream", "Transfer-Encoding: chunked\r\n", b"").head().unwrap().status(), 200);
    stream
}

#[test]
fn a_drain_keeps_serving_then_lets_streams_finish() {
    for signal in ["TERM", "QUIT"] {
        let upstream = echo();
        let mut router = proxy_to(&upstream, "", "shutdown: {delay: 2s}");
        let (mut stream, mut idle, mut silent) = (open_stream(&router), router.connect(), router.connect());
        idle.get("/healthz");
        router.signal(signal);
        until("readiness to fail", || router.get("/readyz").status() == 503);
        let reply = router.get("/healthz");
        assert_eq!((reply.status(), reply.header("connection")), (200, Some("close")));

        assert!(idle.closes() && silent.closes() && TcpStream::connect(router.address).is_err());
        assert_eq!(stream.send_chunk("late").chunk().unwrap(), b"late");
        assert_eq!(stream.send_chunk("").chunk().unwrap(), b"");
        assert_eq!(router.exit_code(), Some(0));
        router.line("/stream");
    }
}

#[test]
fn the_deadline_a_second_signal_or_ctrl_c_cuts_what_is_left() {
    let cases: [(&str, &[&str]); 3] = [
        ("{delay: 0s, deadline: 300ms}", &["TERM"]),
        ("{deadline: 1h}", &["TERM", "QUIT"]),
        ("{deadline: 1h}", &["INT"]),
    ];
    for (times, signals) in cases {
        let upstream = echo();
        let mut router = proxy_to(&upstream, "", &format!("shutdown: {times}"));
        let mut stream = open_stream(&router);
        signals.iter().for_each(|signal| router.signal(signal));
        assert_eq!(router.exit_code(), Some(0));
        assert!(stream.closes());
    }
}

#[test]
fn readiness_fails_in_the_nginx_file_too() {
    let router = Router::serve("--nginx", RUNTIME_NGINX, &[]);
    assert_eq!(router.get("/readyz").text(), "ok");
    router.signal("QUIT");
    until("readiness to fail", || router.get("/readyz").status() == 503);
}

#[test]
fn a_reload_reaches_open_connections_and_spares_open_streams() {
    let upstream = echo();
    let router = proxy_to(&upstream, "", "");
    let (mut stream, mut client) = (open_stream(&router), router.connect());
    router.folder.file("source", saying("second"));
    router.line("reloaded");
    assert_eq!(client.get("/").text(), "second");
    assert_eq!(stream.send_chunk("still").chunk().unwrap(), b"still");
}

#[test]
fn a_bad_or_empty_file_leaves_the_last_good_one() {
    let router = Router::serve("--config", &saying("good"), &["--admin", "127.0.0.1:0"]);
    router.folder.file("source", "routs: []");
    assert!(router.line("cannot reload").contains("source:1: unknown key"));
    router.line("a restart would fail");
    assert!(router.admin("/metrics").text().contains("\ninternal_router_config_valid 0"));
    router.folder.file("source", "");
    router.line("the file is empty");
    assert_eq!(router.get("/").text(), "good");

    router.folder.file("source", saying("mended"));
    until("the mended file to apply", || router.get("/").text() == "mended");
    assert!(router.admin("/metrics").text().contains("\ninternal_router_config_valid 1"));
}

#[cfg(unix)]
#[test]
fn a_configmaps_symlink_swap_is_noticed_every_time() {
    let router = Router::native(&saying("plain"));
    let root = router.folder.0.path();
    let link = |target: &str, name: &str| {
        std::os::unix::fs::symlink(target, root.join("link")).unwrap();
        std::fs::rename(root.join("link"), root.join(name)).unwrap();
    };
    for version in ["one", "two", "six"] {
        std::fs::create_dir(root.join(version)).unwrap();
        std::fs::write(root.join(version).join("source"), saying(version)).unwrap();
        link(version, "..data");
        link("..data/source", "source");
        until("the swap to apply", || router.get("/").text() == version);
    }
}

#[test]
fn a_port_that_is_taken_is_an_error() {
    let first = Router::native(&saying("first"));
    for command in ["serve", "dev"] {
        let error = run(&[command, "--listen", &first.address.to_string()]).unwrap_err();
        assert!(error.contains(&first.address.to_string()) && error.contains("already in use"), "{error}");
    }
}

#[test]
fn connections_spread_evenly_over_workers() {
    let router = Router::serve("--config", &saying("ok"), &["--workers", "3", "--admin", "127.0.0.1:0"]);
    let mut clients: Vec<_> = (0..9).map(|_| router.connect()).collect();
    clients.iter_mut().for_each(|client| assert_eq!(client.get("/").text(), "ok"));
    let metrics = router.admin("/metrics").text();
    assert!(
        (0..3).all(|worker| metrics.contains(&format!("open_connections{{worker=\"{worker}\"}} 3\n"))),
        "{metrics}"
    );
}

#[test]
fn an_upload_that_outlasts_its_reply_is_not_idle() {
    for (top, signal) in [("shutdown: {delay: 0s}", "TERM"), ("timeouts: {requestHead: 200ms}", "HUP")] {
        let (report, received) = std::sync::mpsc::channel();
        let upstream = Upstream::scripted(move |_, peer| {
            let head = peer.head().unwrap();
            report.send(peer.reply(202, "", "").body(head).map(|request| request.text())).unwrap();
        });
        let router = proxy_to(&upstream, "", top);
        let mut client = router.connect();
        assert_eq!(client.ask("POST", "/", "Content-Length: 4\r\n", b"").send("ha").receive().unwrap().status(), 202);
        router.signal(signal);
        // Long enough for an idle connection to be closed.
        std::thread::sleep(std::time::Duration::from_secs(1));
        client.send("lf");
        assert_eq!(received.recv().unwrap().unwrap(), "half", "{top}");
    }
}

#[test]
fn a_reply_says_so_when_its_connection_will_close() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/chunks" => _ = out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        _ => _ = out.reply(200, "", ""),
    });
    let router = proxy_to(&upstream, "denyPaths: [/denied]", "");
    let cases = [
        ("POST /denied HTTP/1.1\r\nContent-Length: 9", "", Some("close")),
        ("POST /denied HTTP/1.0\r\nContent-Length: 9\r\nConnection: keep-alive", "", Some("close")),
        ("GET /chunks HTTP/1.0\r\nConnection: keep-alive", "", Some("close")),
        ("GET /denied HTTP/1.0\r\nConnection: keep-alive", "", Some("keep-alive")),
        ("POST /read HTTP/1.1\r\nContent-Length: 2", "ab", None),
        ("POST /read HTTP/1.1\r\nTransfer-Encoding: chunked", "2\r\nab\r\n0\r\n\r\n", None),
    ];
    for (head, body, expected) in cases {
        let reply = router.connect().send(format!("{head}\r\nHost: a\r\n\r\n{body}")).head().unwrap();
        assert_eq!(reply.header("connection"), expected, "{head}");
    }
}
