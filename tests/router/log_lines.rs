//! What someone who has only the log can tell from it, in each of its formats.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::support::*;

#[test]
fn a_line_has_the_client_and_the_timings_and_no_cause_for_an_upstreams_own_error() {
    let upstream = Upstream::answering(|_, out| {
        std::thread::sleep(Duration::from_millis(100));
        out.reply(503, "", "");
    });
    let router = proxy_to(&upstream, "", "");
    let before = jiff::Timestamp::now();
    router.ask("POST", "/slow", "User-Agent: test\r\n", b"x");
    let line = router.json("/slow");
    assert_eq!(
        ["level", "client", "method", "upstream", "user_agent"].map(|key| &line[key]),
        ["INFO", "127.0.0.1", "POST", &upstream.address.to_string(), "test"]
    );
    assert!(line["status"] == 503 && line["cause"].is_null(), "{line}");
    let [connect, response, duration] = ["connect_ms", "response_ms", "duration_ms"].map(|key| line[key].as_f64());
    assert!(connect.unwrap() + 100.0 <= response.unwrap() && response <= duration, "{line}");
    let written: jiff::Timestamp = line["timestamp"].as_str().unwrap().parse().unwrap();
    assert!((before.as_second() - 1..=jiff::Timestamp::now().as_second()).contains(&written.as_second()));
}

#[test]
fn an_unfit_request_id_is_replaced() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    for unfit in ["two words", &"x".repeat(129)] {
        router.ask("GET", "/", &format!("X-Request-Id: {unfit}\r\n"), b"");
        let id = upstream.last().header("x-request-id").unwrap().to_owned();
        assert!(id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()), "{id}");
    }
}

#[test]
fn the_log_tells_failures_apart_and_their_replies_name_no_address() {
    let words = ["does not exist in DNS", "refused", "TLS", "timed out connecting", "TLS", "timed out waiting"];
    for format in ["json", "main", "off"] {
        let troubled = Troubled::start(&["--access-log", format]);
        let mut first_lines = HashSet::new();
        for (trouble, word) in troubled.troubles.iter().zip(words) {
            let reply = troubled.router.get(&format!("/{}", trouble.route));
            let line = troubled.router.json(reply.header("x-request-id").unwrap());
            assert_eq!(
                ["level", "failed", "route", "cause", "phase"].map(|key| &line[key]),
                ["WARN", "upstream", trouble.route, trouble.cause, trouble.phase]
            );
            assert!(line["status"] == trouble.status && reply.status() == trouble.status, "{line}");
            assert_eq!(line["upstream_addr"].as_str().map(|address| address.parse().unwrap()), trouble.address);
            assert!(line["error"].as_str().unwrap().contains(word), "{line}");

            let shown = format!("{:?} {}", reply.headers, reply.text());
            assert!(["127.", "cluster.local", trouble.route].iter().all(|inner| !shown.contains(inner)), "{shown}");
            assert!(first_lines.insert(reply.text().lines().next().unwrap().to_owned()));
        }
    }
}

#[test]
fn the_readable_format_has_no_credential() {
    let router = Router::serve("--config", "routes: []", &["--access-log", "pretty", "--log-level", "debug"]);
    let headers = "Authorization: SECRET\r\nCookie: SECRET\r\nX-Access-Token: SECRET\r\nReferer: /?code=SECRET\r\n";
    router.ask("GET", "/https%3A%2F%2Fgit%3ASECRET%40host?token=SECRET&page=2", headers, b"");
    assert!(router.line("page=2").contains("token=REDACTED&page=2"));
    assert_eq!(router.lines().iter().find(|line| line.contains("SECRET")), None);
}

#[test]
fn request_text_stays_inside_its_line_in_every_format() {
    let text = ["\"},{\"level\":\"FORGED\"} \\\" \t\u{9b}31m \u{2028} \u{85}".as_bytes(), b"\xff\r\n"].concat();
    let start = "GET /\"}%0A%1B[31m\\\u{2028}\u{9b}{\"forged\"?a=%0D%0A HTTP/1.1\r\nHost: a\r\n";
    let fields = ["User-Agent: ", "Referer: ", "X-Forwarded-For: "].map(|name| [name.as_bytes(), &text].concat());
    for format in ["json", "main", "pretty"] {
        let router =
            Router::serve("--config", "routes: [{name: a, prefix: /, respond: {}}]", &["--access-log", format]);
        let reply = router.connect().send(start).send(fields.concat()).send("\r\n").receive().unwrap();
        assert_eq!(reply.status(), 200);
        router.get("/last");
        router.line("/last");
        let lines: Vec<_> = router.lines().into_iter().filter(|line| line.to_lowercase().contains("forged")).collect();
        let [line] = &lines[..] else { panic!("{lines:?}") };
        assert!(!line.contains(|it: char| it.is_control() || it == '\u{2028}'), "{line:?}");
        match format {
            "json" => assert_eq!(serde_json::from_str::<Value>(line).unwrap()["level"], "INFO"),
            "main" => assert_eq!(line.matches('"').count(), 8, "{line}"),
            _ => assert!(!line.contains('"'), "{line}"),
        }
    }
}

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_stuck_reader_costs_lines_and_the_log_says_how_many() {
    const REQUESTS: u64 = 200;
    let mut command = Command::new(env!("CARGO_BIN_EXE_internal-router"));
    let file = Folder::new();
    command.args(["serve", "--listen=127.0.0.1:0", "--workers=1", "--config"]).env_clear().stdout(Stdio::piped());
    let routes = file.file("router.yaml", "routes: [{name: a, prefix: /, respond: {}}]");
    let mut child = KilledOnDrop(command.arg(routes).spawn().unwrap());
    let mut output = BufReader::new(child.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    let first: Value = serde_json::from_str(&output.find(|line| line.contains(r#""listening""#)).unwrap()).unwrap();
    let mut client = Connection::over(Connection::tcp(first["listen"].as_str().unwrap().parse().unwrap()));

    // These make 12 MB of lines, which is more than the pipe and the router's queue hold.
    let agent = format!("User-Agent: {}\r\n", "x".repeat(60_000));
    for _ in 0..REQUESTS {
        assert_eq!(client.ask("GET", "/", &agent, b"").receive().unwrap().status(), 200);
    }
    let (sender, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || output.try_for_each(|line| sender.send(line)));
    let (mut written, mut dropped) = (0, 0);
    while written + dropped < REQUESTS {
        let line: Value = serde_json::from_str(&lines.recv_timeout(Duration::from_secs(20)).unwrap()).unwrap();
        written += u64::from(line["request_id"].is_string());
        dropped += line["lines"].as_u64().unwrap_or(0);
    }
    assert!(dropped > 0 && written + dropped == REQUESTS, "{written} written, {dropped} dropped");
}
