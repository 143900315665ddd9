//! `--log-level debug`.

use serde_json::Value;

use crate::support::*;

fn debugging(yaml: &str) -> Router {
    Router::serve("--config", yaml, &["--log-level", "debug", "--access-log", "main"])
}

fn steps(router: &Router, reply: &Message) -> Vec<Value> {
    eventually("the last step", || {
        let lines = router.lines().into_iter().filter_map(|line| line.parse::<Value>().ok());
        let is_step =
            |line: &Value| line["level"] == "DEBUG" && line["request_id"] == reply.header("x-request-id").unwrap();
        Some(lines.filter(is_step).collect::<Vec<_>>()).filter(|steps| steps.iter().any(|it| it["message"] == "ended"))
    })
}

fn names(steps: &[Value]) -> String {
    steps.iter().map(|step| step["message"].as_str().unwrap()).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_step_is_shown_under_the_replys_id_and_no_credential_is() {
    let upstream = Upstream::answering(|_, out| {
        _ = out.reply(302, "Set-Cookie: SECRET\r\nLocation: https://sso.example/?code=SECRET\r\n", "")
    });
    let url = format!("http://from-hosts-file:{}", upstream.address.port());
    let router = debugging(&format!(
        "routes: [{{name: app, prefix: /app, stripPrefix: true, upstream: '{url}', setHeaders: {{X-Own: SECRET}}}}]"
    ));
    let headers = "Authorization: SECRET\r\nX-Anything: SECRET\r\nUser-Agent: a\u{9b}\u{2028}\r\n";
    let first = steps(&router, &router.ask("GET", "/app/x?token=SECRET", headers, b""));
    assert_eq!(names(&first), "received, routed, resolving, connecting, sending, answered, replying, ended");
    assert_eq!([&first[1]["route"], &first[4]["path"], &first[4]["connection"]], ["app", "/x?token=REDACTED", "new"]);
    let sent = first[4]["headers"].as_str().unwrap();
    assert!(sent.contains("x-own: REDACTED") && sent.contains("x-forwarded-for: 127.0.0.1"), "{sent}");
    assert!(sent.contains(r"user-agent: a\xC2\x9B\xE2\x80\xA8"), "{sent}");
    // Looking at a request must not change it.
    assert_eq!(upstream.last().header("x-request-id"), None);
    assert_eq!(router.lines().iter().find(|line| line.contains("SECRET")), None);
}

#[test]
fn a_failure_and_its_fallback_are_steps() {
    let (upstream, (_socket, closed)) = (Upstream::ok(), closed_port());
    let router = debugging(&format!(
        "routes:
        - {{name: a, prefix: /, upstream: 'http://{closed}', onError: [{{statuses: [502], route: b}}]}}
        - {{name: b, prefix: /b, upstream: '{}'}}",
        upstream.url()
    ));
    let steps = steps(&router, &router.get("/"));
    assert!(names(&steps).contains("connecting, failed, falling back, "), "{}", names(&steps));
    assert!(steps.iter().any(|step| step["cause"] == "connection_refused"));
}

#[tokio::test]
async fn libraries_stay_silent_and_a_reload_switches_the_steps_off() {
    let router = Router::native("log: {level: debug}\nroutes: []");
    let tcp = tokio::net::TcpStream::connect(router.address).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(tcp).await.unwrap();
    tokio::spawn(connection);
    sender.send_request(http::Request::get("http://a/").body(()).unwrap(), true).unwrap().0.await.unwrap();
    router.folder.file("source", "routes: []");
    router.line("reloaded");
    router.line(router.get("/").header("x-request-id").unwrap());
    let debug = router.lines().into_iter().filter(|line| line.contains("DEBUG")).map(|line| line.parse().unwrap());
    assert_eq!(names(&debug.collect::<Vec<_>>()), "received, routed, failed, replying, ended");
}
