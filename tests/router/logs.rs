use crate::support::*;

#[test]
fn a_json_line_tells_where_the_request_went_under_the_id_that_the_upstream_got() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    router.ask("POST", "/first?a=b", "", b"12345");
    let line = router.json("/first");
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
    assert_eq!(reply.text(), format!("502 Bad Gateway: connection refused by the upstream\nrequest id: {id}\n"));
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
        router.line("did not parse");
        router.line("git.example");
        assert!(router.line("/a?token").contains("/a?token=REDACTED&x=1"));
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
    let json = logged(r#"escape: json, line: '{"path":"{path}","agent":"{user_agent}","took":{duration_seconds}}'"#);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(json["agent"] == "\"x\\" && json["took"].is_f64(), "{json}");
    let error = run_with(&["check", "--config", "-"], &[], "log: {line: '{staus}'}").unwrap_err();
    assert!(error.contains("no field {staus}") && error.contains("status"), "{error}");
}
