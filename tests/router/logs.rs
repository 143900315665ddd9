use std::io::Read;
use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_json_line_tells_where_the_request_went_under_the_id_that_the_upstream_got() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let reply = router.ask("POST", "/first?a=b", "", b"12345");
    let line = router.json("/first");
    assert_eq!(line["request_id"], reply.header("x-request-id").unwrap());
    assert_eq!(line["request_id"], upstream.last().header("x-request-id").unwrap());
    assert_eq!(
        [&line["route"], &line["path"], &line["upstream_addr"]],
        ["all", "/first?a=b", &upstream.address.to_string()]
    );
    assert_eq!([&line["status"], &line["bytes_in"], &line["bytes_out"]], [200, 5, 8]);
    assert!(line["duration_ms"].is_f64() && line["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());

    router.ask("GET", "/second", "X-Request-Id: theirs\r\n", b"");
    assert_eq!(
        (router.json("/second")["request_id"].as_str(), upstream.last().header("x-request-id")),
        (Some("theirs"), Some("theirs"))
    );
}

#[test]
fn main_is_nginxs_format_and_a_failure_gets_a_second_line() {
    let router = Router::serve("--nginx", RUNTIME_NGINX, &[]);
    router.ask("GET", "/healthz?a", "User-Agent: say \"é\\\"\r\nAuthorization: Basic dXNlcjpwdw==\r\n", b"");
    let line = router.line("/healthz");
    let (start, rest) = line.split_once(" +0000] ").unwrap();
    assert!(start.starts_with("127.0.0.1 - - ["), "{line}");
    assert_eq!(rest, r#""GET /healthz?a HTTP/1.1" 200 2 "-" "say \x22\xC3\xA9\x5C\x22" "-""#);

    let reply = router.get("/workflows/");
    router.line("\"GET /workflows/ HTTP/1.1\" 502");
    let cause = router.json(reply.header("x-request-id").unwrap());
    assert_eq!([&cause["failed"], &cause["phase"], &cause["upstream"]], ["upstream", "dns", "argo-server:2746"]);
}

#[test]
fn an_error_reply_gives_its_cause_and_id_but_no_address() {
    let (_socket, address) = closed_port();
    let router = Router::native(&format!(
        "log: {{access: off}}\nroutes: [{{name: down, prefix: /, upstream: 'http://{address}'}}]"
    ));
    let reply = router.get("/");
    let id = reply.header("x-request-id").unwrap();
    assert_eq!(
        reply.text(),
        format!(
            "502 Bad Gateway: connection refused by the upstream; no pod is ready, or nothing listens on its port\nrequest id: {id}\n"
        )
    );
    assert_eq!(router.json(id)["upstream_addr"], address.to_string());
}

#[test]
fn no_credential_reaches_any_format() {
    let targets = [
        "/a?token=SECRET&x=1",
        "/a?x=1&Access_Token=SECRET",
        "/a?%63ode=SECRET;SECRET",
        "/a;jsessionid=SECRET",
        "/a?sshPrivateKey=SECRET&tlsClientCertKey=SECRET&authCode=SECRET&accesskey=SECRET",
        "/a?repo=https://user:SECRET%2FSECRET@host",
        "/a/https:%2F%2Fuser:SECRET@host%2Fx?SSHKey=SECRET&repo=https%3A//user%3ASECRET%40host/x",
        "/a?repo=https%253A%252F%252Fuser%253ASECRET%2540host",
        "/a?return_url=%2Fb%3Ftoken%3DSECRET",
        "/repositories/https%3A%2F%2Fuser%3ASECRET%40git.example",
    ];
    for format in ["json", "main", "off"] {
        let router = Router::serve(
            "--config",
            "routes: [{name: down, prefix: /, upstream: 'http://nowhere'}]",
            &["--access-log", format, "--admin", ":0", "--log-level", "debug"],
        );
        let headers = "Referer: https://user:SECRET@ui.example/?code=SECRET#id_token=SECRET\r\nCookie: SECRET\r\nAuthorization: SECRET\r\n";
        for target in targets {
            router.ask("GET", target, headers, b"");
            assert!(!router.admin("/status.json").text().contains("SECRET"), "{target}");
        }
        router.connect().send("GET /?token=SECRET bad\r\n\r\n").receive().unwrap();
        if format != "off" {
            router.line("/?token=REDACTED");
        }
        router.line("git.example");
        assert!(router.line("/a?token").contains("/a?token=REDACTED&x=1"));
        router.get("/b?state=open&keyword=shoes&zip_code=1");
        assert!(router.line("/b?").contains("/b?state=open&keyword=shoes&zip_code=1"));
        assert_eq!(router.lines().iter().find(|line| line.contains("SECRET")), None);
    }
}

#[test]
fn hostile_text_stays_text() {
    let router = Router::native("routes: []");
    router
        .connect()
        .send(b"GET /\"}%0A\\ HTTP/1.1\r\nHost: a\r\nUser-Agent: \"\t\xff\xc2\x9b\r\n\r\n")
        .receive()
        .unwrap();
    let line = router.json(r#""status":404"#);
    assert_eq!([&line["path"], &line["user_agent"]], ["/\"}%0A\\", "\"\t\u{fffd}\u{fffd}"]);
}

#[test]
fn a_line_of_the_users_own_keeps_request_text_as_text() {
    let upstream = Upstream::ok();
    let logged = |keys: &str| {
        let router = proxy_to(&upstream, "", &format!("log: {{access: main, {keys}}}"));
        router.ask("GET", "/a?token=secret", "User-Agent: \"x\\\r\n", b"");
        router.line("/a?")
    };
    assert_eq!(
        logged("line: '{route} {path} {status} {referer} {user_agent}'"),
        r"all /a?token=REDACTED 200 - \x22x\x5C"
    );
    assert_eq!(
        logged("line: '{requestUri} {remoteAddr} {request.protocol} {header.host} {header.User-Agent}'"),
        logged("line: '{path} {client} {protocol} {host} {user_agent}'")
    );
    let json = logged(r#"escape: json, line: '{"path":"{path}","agent":"{user_agent}","took":{duration_seconds}}'"#);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(json["agent"] == "\"x\\" && json["took"].is_f64(), "{json}");
    let error = run_with(&["check", "--config", "-"], &[], "log: {line: '{staus}'}").unwrap_err();
    assert!(error.contains("no field {staus}") && error.contains("status"), "{error}");
}

#[test]
fn in_main_a_reply_has_an_id_exactly_when_a_line_has_it() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/app/slow" => _ = (sleep(Duration::from_millis(1300)), out.reply(200, "", "")),
        "/app/own-id" => _ = out.reply(500, "X-Request-Id: the-upstreams\r\n", ""),
        target => _ = out.reply(target[5..].parse().unwrap(), "", ""),
    });
    let yaml = format!("routes: [{{name: app, prefix: /app, upstream: '{}'}}]", upstream.url());
    let router = Router::serve("--config", &yaml, &["--access-log", "main"]);
    assert_eq!(["/app/200", "/app/302"].map(|path| router.get(path).all("x-request-id").len()), [0, 0]);
    for path in ["/app/403", "/app/503", "/nowhere", "/app/own-id", "/app/slow"] {
        let line = router.json(router.get(path).header("x-request-id").unwrap());
        assert_eq!([&line["path"], &line["host"]], [path, "public.example"]);
    }
    assert_eq!(router.lines().iter().filter(|line| line.contains("request_id")).count(), 5);
    assert_eq!(router.json("the-upstreams")["request_id"], "the-upstreams");
    assert!(router.json(r#""path":"/app/slow""#)["response_ms"].as_f64().unwrap() >= 1000.0);

    let reply = router.ask("GET", "/app/own-id", "X-Request-Id: the-callers\r\n", b"");
    assert_eq!(reply.header("x-request-id"), Some("the-callers"));
    assert_eq!(router.json("the-callers")["upstream_request_id"], "the-upstreams");
}

#[test]
fn the_configuration_has_the_last_word_on_a_replys_id() {
    let upstream = Upstream::ok();
    let ids = |route: &str, top: &str| proxy_to(&upstream, route, top).get("/").all("x-request-id").len();
    assert_eq!(ids("responseHeaders: [{name: X-Request-Id, value: '{request.id}'}]", ""), 1);
    assert_eq!(ids("", "log: {access: main, line: '{request_id}'}"), 1);
    assert_eq!(ids("", "setResponseHeaders: {X-Request-Id: ''}"), 0);
    assert_eq!(ids("accessLog: false", ""), 0);
}

const PAUSE: Duration = Duration::from_millis(300);
const LARGE: usize = 32 << 20;

/// Which of a line's waits has taken up the pause. The upstream's is what the others leave of `response_ms`.
fn longest_wait(line: &serde_json::Value) -> &'static str {
    let millis = |key: &str| line[key].as_f64().unwrap_or(0.0);
    let upstream = millis("response_ms") - millis("upload_wait_ms") - millis("queue_wait_ms");
    let waits = ["upload_wait_ms", "download_wait_ms", "queue_wait_ms"].map(|key| (key, millis(key)));
    waits.into_iter().chain([("upstream", upstream)]).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

#[test]
fn a_line_tells_a_slow_client_from_a_slow_upstream() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/slow-upstream" => _ = (sleep(PAUSE), out.reply(200, "", "")),
        target if target.starts_with("/slow-reader") => _ = out.reply(200, "", vec![0; LARGE]),
        _ => _ = out.reply(200, "", ""),
    });
    let router = proxy_to(&upstream, "", "");
    router.ask("POST", "/slow-upstream", "", b"body");
    assert_eq!(longest_wait(&router.json("/slow-upstream")), "upstream");

    let mut client = router.connect();
    client.ask("POST", "/slow-sender", "Content-Length: 4\r\nExpect: 100-continue\r\n", b"").head().unwrap();
    sleep(PAUSE);
    client.send("body").receive().unwrap();
    assert_eq!(longest_wait(&router.json("/slow-sender")), "upload_wait_ms");

    // The first of these goes through the relay, and the second stays in hyper.
    for version in ["1.1", "1.0"] {
        let (mut client, path) = (router.connect(), format!("/slow-reader/{version}"));
        client.send(format!("GET {path} HTTP/{version}\r\nHost: a\r\n\r\n")).head().unwrap();
        sleep(PAUSE);
        client.0.read_exact(&mut vec![0; LARGE]).unwrap();
        assert!(router.json(&path)["download_wait_ms"].as_f64().unwrap() >= 1.0);
    }
}

#[test]
fn a_wait_for_the_routes_limit_is_not_the_upstreams() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "rateLimit: {rate: 1/s, burst: 5, delayAfter: 1}", "");
    assert_eq!(["/first", "/held"].map(|path| router.get(path).status()), [200, 200]);
    assert_eq!(longest_wait(&router.json("/held")), "queue_wait_ms");
}

#[test]
fn a_fallbacks_upstream_is_kept_apart_from_the_one_that_failed() {
    let (spare, (_first, first), (_second, second)) = (Upstream::ok(), closed_port(), closed_port());
    let route = |name: &str| {
        format!(
            "{{name: {name}, prefix: /{name}, upstream: 'http://{first}', onError: [{{statuses: [502], route: {name}2}}]}}"
        )
    };
    let fallbacks = format!(
        "{{name: a2, exact: /a2, upstream: '{}'}}, {{name: b2, exact: /b2, upstream: 'http://{second}'}}, {{name: c2, exact: /c2, respond: {{body: sorry}}}}",
        spare.url()
    );
    let router = Router::native(&format!("routes: [{}, {fallbacks}]", ["a", "b", "c"].map(route).join(", ")));
    let [spare, first, second] = [spare.address, first, second].map(|address| address.to_string());
    let cases = [
        ("/a", ["a2", &spare, &spare, &first, &first, ""]),
        ("/b", ["b2", &second, &second, &first, &first, "connection_refused"]),
        ("/c", ["c2", &first, &first, "", "", ""]),
    ];
    for (path, expected) in cases {
        let line = router.json(router.get(path).header("x-request-id").unwrap());
        let keys =
            ["fallback", "upstream", "upstream_addr", "failed_upstream", "failed_upstream_addr", "fallback_cause"];
        assert_eq!(keys.map(|key| line[key].as_str().unwrap_or_default()), expected);
        assert_eq!(line["cause"], "connection_refused");
    }
}

#[test]
fn a_streamed_body_that_is_too_large_is_logged_with_the_bytes_read() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "limits: {bodySize: 1KiB}");
    let mut client = router.connect();
    client.ask("POST", "/large", "Transfer-Encoding: chunked\r\n", b"").send_chunk([0; 1025]);
    assert_eq!(client.receive().unwrap().status(), 413);
    assert_eq!(router.json("/large")["bytes_in"], 1025);
}

#[tokio::test]
async fn what_the_drain_deadline_cuts_is_the_routers_doing() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/stream" => _ = out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").send_chunk("a"),
        "/websocket" => _ = out.send("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"),
        _ => {}
    });
    let router = proxy_to(&upstream, "", "shutdown: {delay: 0s, deadline: 300ms}");
    let mut clients = [(); 4].map(|()| router.connect());
    clients[0].ask("GET", "/waiting", "", b"");
    clients[1].ask("GET", "/stream", "", b"").head().unwrap();
    clients[2].ask("GET", "/websocket", "Connection: Upgrade\r\nUpgrade: websocket\r\n", b"").head().unwrap();
    clients[3].ask("POST", "/upload", "Content-Length: 9\r\nExpect: 100-continue\r\n", b"").head().unwrap();
    let tcp = tokio::net::TcpStream::connect(router.address).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(tcp).await.unwrap();
    tokio::spawn(connection);
    let _call = sender.send_request(http::Request::get("http://a/http2").body(()).unwrap(), true).unwrap();
    while upstream.requests().len() < 4 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    router.signal("TERM");
    for path in ["/waiting", "/stream", "/websocket", "/upload", "/http2"] {
        let line = router.json(path);
        assert_eq!([&line["failed"], &line["cause"]], ["router", "shutdown"], "{path}");
    }
}

#[test]
fn a_collectors_certificate_that_cannot_be_used_stops_the_start() {
    let folder = Folder::new();
    let file = folder.file("empty.pem", "no certificate");
    for protocol in ["grpc", "http/protobuf"] {
        for (name, error) in [("CERTIFICATE", "empty.pem: expected a certificate"), ("CLIENT_KEY", "set together")] {
            let variables = [
                ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://127.0.0.1:1"),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                (&format!("OTEL_EXPORTER_OTLP_{name}"), &file),
            ];
            let said = run_with(&["serve", "--listen", "127.0.0.1:0"], &variables, "").unwrap_err();
            assert!(said.contains(error), "{said}");
        }
    }
}

#[test]
fn the_manual_lists_every_cause() {
    let manual = include_str!("../../docs/failures.md");
    for cause in internal_router::failure::Cause::ALL {
        let (start, middle) =
            (format!("| `{}` | ", cause.code()), format!(" | {} | {} | ", cause.side().name(), cause.phase()));
        assert!(manual.lines().any(|row| row.starts_with(&start) && row.contains(&middle)), "{start}…{middle}");
    }
}
