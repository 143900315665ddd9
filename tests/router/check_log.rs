use serde_json::{Value, json};

use crate::support::*;

const LOG: &str = include_str!("../fixtures/check/access.log");

fn line(request: &str, status: u16) -> String {
    format!("10.0.0.7 - - [01/Jan/2027:10:00:00 +0000] \"{request}\" {status} 0 \"-\" \"curl\" \"-\"\n")
}

/// The `log` part of the JSON report. The exit status must agree with it.
#[track_caller]
fn replay(log: impl AsRef<[u8]>, arguments: &[&str]) -> Value {
    let folder = Folder::new();
    let result = run(&[&["check", "--json", "--log", &folder.file("access.log", log)], arguments].concat());
    let (Ok(text) | Err(text)) = &result;
    let mut report: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
    assert_eq!([report["ok"] == true, report["log"]["regressed"] == 0], [result.is_ok(); 2], "{text}");
    report["log"]["file"].take();
    report["log"].take()
}

#[test]
fn requests_are_counted_by_route_and_those_no_longer_served_are_listed() {
    let report = replay(LOG, &[]);
    assert_eq!([&report["requests"], &report["skipped"], &report["regressed"]], [6, 2, 2]);
    let counts = ["app-proxy", "workflows", "events", "argocd", "(none)"].map(|it| &report["routes"][it]["requests"]);
    assert_eq!(counts, [1, 1, 1, 0, 3]);

    let text = run_with(&["check", "--log", "-"], &[], LOG).unwrap_err();
    let listed = "2      7     GET /grafana/login  200   gets 404: no route takes this path";
    assert!(text.contains(listed) && text.contains("error: 2 logged requests would no longer be served"), "{text}");
    assert!(!text.contains("hunter2") && !text.contains("ok:"), "{text}");

    let grafana = "routes: [{name: grafana, prefix: /grafana, upstream: 'http://grafana'}]";
    assert_eq!(replay(LOG, &["--overrides", grafana])["regressed"], 0);
}

#[test]
fn a_log_reads_the_same_however_it_was_fetched_and_saved() {
    let clean = replay(LOG, &[]);
    let (pod, time) = ("[pod/internal-router-5d9/nginx] ", "2027-01-01T10:00:00.123456789Z ");
    for prefix in [pod, time, &format!("{pod}{time}")] {
        assert_eq!(replay(LOG.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>(), &[]), clean);
    }
    let windows = format!("\u{feff}{}\r\n", LOG.replace('\n', "\r\n"));
    assert_eq!(replay(&windows, &[]), clean);
    assert_eq!(replay(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &[]), clean);
    assert_eq!(replay(LOG.replace(" \"-\"\n", "\n").trim_end(), &[]), clean);
}

#[test]
fn each_of_the_routers_own_formats_is_read_and_a_failure_counts_once() {
    let upstream = Upstream::ok();
    let yaml = format!("routes: [{{name: all, prefix: /, upstream: '{}', denyPaths: [/secret]}}]", upstream.url());
    let folder = Folder::new();
    let config = folder.file("router.yaml", yaml);
    for format in ["json", "main", "pretty"] {
        let router = Router::dev(&["--config", &config, "--access-log", format, "--workers", "1"]);
        assert_eq!(["/workflows/a", "/secret", "/last"].map(|path| router.get(path).status()), [200, 403, 200]);
        router.line("/last");
        let report = replay(router.lines().join("\n"), &[]);
        assert_eq!([&report["requests"], &report["routes"]["workflows"]["requests"]], [3, 1], "{format}");
        assert_eq!((&report["regressed"], &report["regressions"][0]["path"]), (&json!(1), &json!("/last")));
    }
}

#[test]
fn a_log_without_a_request_proves_nothing() {
    for (log, cause) in [("", "the log is empty"), ("starting\n{\"message\":\"listening\"}\n", "no line is a request")]
    {
        let error = run_with(&["check", "--log", "-"], &[], log).unwrap_err();
        assert!(error.contains(&format!("standard input: {cause}")), "{error}");
    }
    assert!(run_with(&["check", "--log", "-"], &[], &LOG.replace('\n', "\r")).unwrap_err().contains("line ends"));
    assert!(run(&["check", "--log", "no-such-log"]).unwrap_err().contains("no-such-log: "));
    assert!(run(&["check", "--log", "-", "--config", "-"]).unwrap_err().contains("only one file can be `-`"));
}

#[test]
fn long_lines_and_bad_bytes_are_skipped_and_no_control_character_is_printed() {
    let mut log =
        (line(&format!("GET /{} HTTP/1.1", "a".repeat(3 << 20)), 200) + &line(r"\x16\x03\x01", 400)).into_bytes();
    log.extend(b"\xff\x00\xfe\n");
    for target in [r"/\x1B[2J\xC2\x9B", "/\x1b]0;\x07", r"/\x\xé\", &format!("/{}", "b".repeat(5000))] {
        log.extend(line(&format!("GET {target} HTTP/1.1"), 200).bytes());
    }
    let report = replay(&log, &[]);
    assert_eq!([&report["requests"], &report["skipped"], &report["regressions"][0]["line"]], [4, 3, 4]);
    assert_eq!(report["regressions"][0]["now"]["status"], 400);
    let text = run(&["check", "--log", &Folder::new().file("log", &log)]).unwrap_err();
    assert!(text.contains(r"GET /\x1B[2J\xC2\x9B") && text.len() < 3000, "{text}");
    assert!(text.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)), "{text}");
}

#[test]
fn escapes_are_undone_before_routing() {
    let route = "routes: [{name: cafe, prefix: /café, respond: {status: 200}}]";
    let report = replay(line(r"GET /caf\xC3\xA9/menu HTTP/1.1", 200), &["--overrides", route]);
    assert_eq!(report["routes"]["cafe"], json!({"requests": 1, "regressed": 0}));
    let report = replay(line(r"GET /workflows/x?q={\x22a\x22:1} HTTP/1.1", 200), &[]);
    assert_eq!(report["routes"]["workflows"], json!({"requests": 1, "regressed": 0}));
}

#[test]
fn the_list_is_bounded_and_the_counts_are_not() {
    let report = replay((0..300).map(|id| line(&format!("GET /gone/{id} HTTP/1.1"), 200)).collect::<String>(), &[]);
    assert_eq!([&report["regressed"], &report["unlisted"]], [300, 250]);
    assert_eq!(report["regressions"].as_array().unwrap().len(), 50);
}

#[test]
fn what_a_log_lacks_comes_from_options_or_is_inferred() {
    let folder = Folder::new();
    let routes = "routes: [{name: site, prefix: /, hosts: [a.example], requireHttps: true, upstream: 'http://a'}]";
    let (config, log) = (folder.file("router.yaml", routes), line("GET / HTTP/1.1", 200));
    assert!(run_with(&["check", "--config", &config, "--log", "-"], &[], &log).unwrap_err().contains("give --host"));
    let regressed =
        |log: &str, more: &[&str]| replay(log, &[&["--config", &config], more].concat())["regressed"].take();
    assert_eq!(regressed(&log, &["--host", "a.example"]), 0);
    assert_eq!(regressed(&log, &["--host", "https://a.example"]), 0);
    assert_eq!(regressed(&log, &["--host", "http://a.example:8080"]), 1);
    assert_eq!(regressed(&log, &["--host", "a.example", "-H", "X-Forwarded-Proto: http"]), 1);
    let with_host = r#"{"method":"GET","host":"a.example","path":"/","status":200}"#;
    assert_eq!(regressed(with_host, &["--host", "b.example"]), 0);

    let call = |protocol: &str| replay(line(&format!("POST /session.SessionService/Create {protocol}"), 200), &[]);
    assert_eq!([&call("HTTP/2.0")["routes"]["argocd"]["requests"], &call("HTTP/1.1")["regressed"]], [1, 1]);
}

#[test]
fn address_rules_see_the_logged_client_behind_trusted_proxies() {
    let rule = "routes: [{name: app-proxy, allowFrom: [203.0.113.0/24]}]";
    let report = replay(LOG, &["--overrides", rule]);
    assert_eq!(report["regressions"][0]["now"]["cause"], "address_denied");
    let report = replay(LOG, &["--overrides", &format!("trustedProxies: [10.0.0.0/8]\n{rule}")]);
    assert_eq!(report["routes"]["app-proxy"]["regressed"], 0);
}

#[test]
fn a_refusal_that_another_route_takes_over_is_still_served() {
    let routes = "routes:
  - {name: old, prefix: /old, respond: {status: 404}, onError: [{statuses: [404], route: app-proxy}]}
  - {name: retired, prefix: /retired, respond: {status: 410}}";
    let report = replay(line("GET /old HTTP/1.1", 200) + &line("GET /retired HTTP/1.1", 200), &["--overrides", routes]);
    assert_eq!([&report["routes"]["old"]["regressed"], &report["routes"]["retired"]["regressed"]], [0, 1]);
}
