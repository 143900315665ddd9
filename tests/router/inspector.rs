//! The inspector of `dev`, through the API that its page uses.

use std::io::Write;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};

use crate::dev::secure;
use crate::support::*;

const OWN_PAGE: &str = "Host: localhost:9901\r\n";
const SECRET: &str = "hunter2";

fn dev_to(upstream: &Upstream) -> Router {
    Router::dev(&["--route", &upstream.url(), "--workers", "2"])
}

fn call(router: &Router, method: &str, path: &str, headers: &str) -> Message {
    let mut connection = Connection::over(Connection::tcp(router.announced("Status page")[0]));
    connection.ask(method, &format!("/inspector/{path}"), headers, b"").receive().unwrap()
}

fn read(router: &Router, path: &str) -> Value {
    serde_json::from_slice(&call(router, "GET", path, OWN_PAGE).body).unwrap()
}

fn listed(router: &Router) -> Vec<Value> {
    read(router, "requests").as_array().unwrap().clone()
}

/// The newest exchange, once it has ended.
fn newest(router: &Router) -> Value {
    let ended = || listed(router).into_iter().next().filter(|newest| !newest["durationMs"].is_null());
    read(router, &format!("requests/{}", eventually("the request's end", ended)["id"]))
}

fn send_again(router: &Router, detail: &Value) -> Message {
    call(router, "POST", &format!("requests/{}/replay", detail["summary"]["id"]), OWN_PAGE)
}

/// Sends a request again, and gives the new exchange once it has ended.
fn replayed(router: &Router, detail: &Value) -> Value {
    let answer: Value = serde_json::from_slice(&send_again(router, detail).body).unwrap();
    let path = format!("requests/{}", answer["id"].as_u64().unwrap());
    eventually("the replay's end", || Some(read(router, &path)).filter(|it| !it["summary"]["durationMs"].is_null()))
}

fn text<'a>(detail: &'a Value, side: &str) -> &'a str {
    detail[side]["body"]["text"].as_str().unwrap()
}

fn has_field(fields: &Value, name: &str, value: &str) -> bool {
    fields.as_array().unwrap().contains(&json!([name, value]))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn heads_and_bodies_are_shown_with_json_indented_but_otherwise_unchanged() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(201, "X-Made: yes\r\n", "done"));
    let router = dev_to(&upstream);
    router.ask(
        "POST",
        "/orders?page=2",
        "X-Mine: 1\r\n",
        br#"{"id":12345678901234567890123,"a":[1.10,{}],"a":"\u00e9,"}"#,
    );
    let detail = newest(&router);
    let summary = &detail["summary"];
    assert_eq!([&summary["method"], &summary["target"], &summary["route"]], ["POST", "/orders?page=2", "root"]);
    assert_eq!((&summary["status"], &detail["upstream"]), (&json!(201), &json!(upstream.address)));
    assert_eq!(summary["requestId"].as_str(), upstream.last().header("x-request-id"));
    assert!(has_field(&detail["request"]["headers"], "x-mine", "1"));
    assert!(has_field(&detail["reply"]["headers"], "x-made", "yes"));
    let indented =
        "{\n  \"id\": 12345678901234567890123,\n  \"a\": [\n    1.10,\n    {}\n  ],\n  \"a\": \"\\u00e9,\"\n}";
    assert_eq!([text(&detail, "request"), text(&detail, "reply")], [indented, "done"]);

    assert_eq!(call(&router, "DELETE", "requests", OWN_PAGE).status(), 200);
    assert_eq!((listed(&router).len(), send_again(&router, &detail).status()), (0, 404));
}

#[test]
fn credentials_are_masked_everywhere_but_reach_the_upstream() {
    let upstream = Upstream::answering(|request, out| {
        let coding = request.header("content-encoding").map(|it| format!("Content-Encoding: {it}\r\n"));
        let headers = format!("Set-Cookie: sid={SECRET}; Path=/\r\nLocation: /next?code={SECRET}\r\n");
        out.reply(200, &(headers + &coding.unwrap_or_default()), &request.body);
    });
    let router = dev_to(&upstream);
    let headers = "Authorization: Bearer hunter2\r\nProxy-Authorization: hunter2\r\nCookie: a=hunter2; hunter2\r\n\
                   X-Gitlab-Token: hunter2\r\nX-Api-Key: hunter2\r\nReferer: http://a.example/?token=hunter2\r\n\
                   Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.hunter2hunter2hunter2\r\n\
                   X-Hub-Signature-256: sha256=abc\r\n";
    let jwt = "eyJhbGciOiJub25lIn0.hunter2.x";
    let bodies = [
        r#"{"user":"visible","password" : "hunter2","accessToken":"a\"hunter2"}"#.to_string(),
        r#"{"credentials":{"a":["hunter2",{"b":"hunter2"}]},"state":"visible"}"#.into(),
        r#"{"url":"https://me:hunter2@visible.example/?token=hunter2"}"#.into(),
        r#"{"inner":"{\"client_secret\":\"hunter2\",\"code\":\"visible\"}"}"#.into(),
        r#"{"a":"visible","token":"hunter2"#.into(),
        "data: {\"a\":\"visible\",\"api_key\":\"hunter2\"}\n\n".into(),
        "user=visible&password=hunter2".into(),
        "payload=%7B%22a%22%3A%22visible%22%2C%22secret%22%3A%22hunter2%22%7D".into(),
        "--x\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\nhunter2\r\n--x\r\n\
         Content-Disposition: form-data; name=\"user\"\r\n\r\nvisible\r\n--x--"
            .into(),
        format!("visible {jwt} and Bearer hunter2hunter2hunter2"),
        "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\nvisible".into(),
    ];
    let plain = bodies.iter().map(|body| (headers.to_string(), body.as_bytes().to_vec()));
    let compressed = (format!("{headers}Content-Encoding: gzip\r\n"), gzip(bodies[0].as_bytes()));
    for (headers, body) in plain.chain([compressed]) {
        router.ask("POST", "/x?access_token=hunter2", &headers, &body);
        let detail = newest(&router);
        assert!(!detail.to_string().contains(SECRET), "{detail:#}");
        assert!(["request", "reply"].iter().all(|side| text(&detail, side).contains("visible")), "{detail:#}");
        assert_eq!(detail["curl"]["bodyMasked"], true);
        assert!(has_field(&detail["request"]["headers"], "x-hub-signature-256", "sha256=abc"));
        assert!(has_field(&detail["reply"]["headers"], "set-cookie", "sid=REDACTED; Path=/"));
        assert_eq!(upstream.last().body, body);

        let real = read(&router, &format!("requests/{}/revealed", detail["summary"]["id"]));
        assert!(!real["curl"].to_string().contains("REDACTED") && real["curl"]["bodyMasked"] == false, "{real:#}");
        assert!(real["target"] == "/x?access_token=hunter2" && text(&real, "request").contains(SECRET), "{real:#}");
    }
    assert!(!read(&router, "requests").to_string().contains(SECRET));

    let harmless = r#"{"state":"open","code":7,"key":"a","token":"","data":"aKeyb==","url":"https://a.example/?v=4"}"#;
    router.ask("POST", "/x", "", harmless.as_bytes());
    let curl = &newest(&router)["curl"];
    assert!(curl["bodyMasked"] == false && curl["command"].as_str().unwrap().contains(harmless), "{curl}");
}

#[test]
fn a_request_is_sent_again_byte_for_byte_with_its_credentials() {
    let (upstream, folder) = (Upstream::ok(), Folder::new());
    let router = Router::dev(&["--route", &upstream.url(), "--https", "--ca-dir", folder.0.path().to_str().unwrap()]);
    let body: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let headers = "X-Gitlab-Token: hunter2\r\nX-Twice: 1\r\nX-Twice: é\r\nX-Request-Id: mine\r\n";
    let mut client = secure(router.address, "localhost", &folder.0.path().join("ca.crt"));
    client.ask("POST", "/a%2Fb?token=hunter2", headers, &body).receive().unwrap();
    let first = newest(&router);
    let again = replayed(&router, &first);
    assert_eq!((&again["summary"]["replayOf"], text(&again, "reply")), (&first["summary"]["id"], "upstream"));
    let [mut original, mut copy] = <[Message; 2]>::try_from(upstream.requests()).unwrap();
    [&mut original, &mut copy].iter_mut().for_each(|request| request.headers.sort_by_key(|(name, _)| name.clone()));
    assert_eq!((&copy.line, &copy.headers), (&original.line, &original.headers));
    assert!(copy.body == body && copy.header("x-forwarded-proto") == Some("https"));
}

#[test]
fn a_webhook_that_found_its_process_down_can_be_sent_again() {
    let (socket, address) = closed_port();
    let router = Router::dev(&["--route", &format!("http://{address}")]);
    let mut client = router.connect();
    client.send(
        "POST /hook HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nlate\r\n7\r\n, whole\r\n0\r\n\r\n",
    );
    assert_eq!(client.receive().unwrap().status(), 502);
    let failed = newest(&router);
    assert!(failed["summary"]["failure"].as_str().unwrap().contains("refused"), "{failed}");

    socket.listen(8).unwrap();
    let upstream = Upstream::ok_on(socket.into());
    assert_eq!(replayed(&router, &failed)["summary"]["status"], 200);
    assert_eq!(upstream.last().text(), "late, whole");
}

#[test]
fn a_body_that_is_not_whole_is_never_sent_again() {
    let upstream = Upstream::ok();
    let router = dev_to(&upstream);
    let refused = |cause: &str| {
        let detail = newest(&router);
        let answer = send_again(&router, &detail);
        assert!(answer.status() == 409 && answer.text().contains(cause), "{answer:?}");
        assert!(detail["obstacle"].as_str().unwrap().contains(cause) && detail["curl"].is_null());
    };
    router.ask("POST", "/large", "", &vec![b'a'; (1 << 20) + 1]);
    assert_eq!(upstream.last().body.len(), (1 << 20) + 1);
    refused("too large to keep");
    for (index, rest) in
        ["Content-Length: 9\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"].iter().enumerate()
    {
        router.connect().send(format!("POST /cut HTTP/1.1\r\nHost: a\r\n{rest}"));
        until("the request", || listed(&router).len() == index + 2);
        refused("not arrived in full");
    }
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
fn compressed_long_and_binary_replies_are_shown_sensibly() {
    let json = format!("[{}0]", "\"some text\",".repeat(20_000));
    let sent = json.clone();
    let upstream = Upstream::answering(move |request, out| {
        match request.target() {
            "/json" => out.reply(200, "Content-Type: application/json\r\n", &sent),
            "/bomb" => out.reply(200, "Content-Encoding: gzip\r\n", gzip(&vec![b'['; 8 << 20])),
            "/brotli" => out.reply(200, "Content-Encoding: br\r\n", "x"),
            _ => out.reply(200, "", b"\x89PNG\0\0"),
        };
    });
    let router = dev_to(&upstream);
    for coding in ["identity", "gzip", "zstd"] {
        let reply = router.ask("GET", "/json", &format!("Accept-Encoding: {coding}\r\n"), b"");
        assert_eq!(reply.body == json.as_bytes(), coding == "identity");
        let detail = newest(&router);
        assert!(text(&detail, "reply").starts_with("[\n  \"some text\",\n"), "{coding}");
        let body = &detail["reply"]["body"];
        assert_eq!(body["notes"].as_array().unwrap().last().unwrap(), "only the start is shown");
        assert_eq!(body["bytes"], reply.body.len());
    }
    router.get("/bomb");
    assert!((64 << 10..4 << 20).contains(&text(&newest(&router), "reply").len()));
    for (path, note) in [("/brotli", "encoded as br, not shown"), ("/image", "binary, not shown")] {
        router.get(path);
        assert_eq!(newest(&router)["reply"]["body"]["notes"], json!([note]));
    }
}

#[test]
fn open_streams_and_websockets_are_listed_while_they_last() {
    let router = Router::dev(&[]);
    let mut stream = router.connect();
    stream.ask("GET", "/workflows/watch?interval=1h", "Accept: text/event-stream\r\n", b"").head().unwrap();
    assert!(stream.chunk().unwrap().starts_with(b"id: 0\n"));
    let open = read(&router, "requests/1");
    assert!(open["summary"]["durationMs"].is_null() && text(&open, "reply").starts_with("id: 0\n"), "{open}");

    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                   Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    let mut socket = router.connect();
    assert_eq!(socket.ask("GET", "/argocd/terminal", upgrade, b"").head().unwrap().status(), 101);
    let open = read(&router, "requests/2");
    assert_eq!((&open["summary"]["status"], &open["obstacle"]), (&json!(101), &json!("It opens a WebSocket.")));

    drop((stream, socket));
    until("both to end", || listed(&router).iter().all(|exchange| !exchange["durationMs"].is_null()));
}

#[tokio::test]
async fn http2_is_captured_with_its_trailers_and_can_be_sent_again() {
    let router = Router::dev(&[]);
    let tcp = TokioIo::new(tokio::net::TcpStream::connect(router.address).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), tcp).await.unwrap();
    tokio::spawn(connection);
    let mut post = async |media_type: &str, body: &'static [u8]| {
        let request = http::Request::post("http://app.example/argocd/x").header("content-type", media_type);
        let reply = sender.send_request(request.body(Full::new(Bytes::from(body))).unwrap()).await.unwrap();
        reply.collect().await.unwrap();
        newest(&router)
    };
    let plain = post("text/plain", b"over h2").await;
    assert_eq!((&plain["protocol"], text(&plain, "request")), (&json!("HTTP/2.0"), "over h2"));
    let again = replayed(&router, &plain);
    assert!(text(&again, "reply").contains("over h2") && text(&again, "reply").contains("app.example"), "{again}");

    let grpc = post("application/grpc", b"\0\0\0\0\x01x").await;
    assert!(has_field(&grpc["reply"]["trailers"], "grpc-status", "0"), "{grpc}");
    assert_eq!(send_again(&router, &grpc).status(), 409);
}

#[test]
fn old_requests_make_room_and_page_loads_do_not_push_a_webhook_out() {
    let upstream = Upstream::ok();
    let router = dev_to(&upstream);
    let mut client = router.connect();
    client.ask("POST", "/hook", "", b"first").receive().unwrap();
    (0..300).for_each(|index| _ = client.get(&format!("/{index}")));
    let kept = listed(&router);
    assert_eq!(kept.len(), 251);
    assert_eq!([&kept[0]["target"], &kept[249]["target"], &kept[250]["target"]], ["/299", "/50", "/hook"]);

    (0..12).for_each(|_| _ = client.ask("POST", "/large", "", &vec![0; 1 << 20]).receive().unwrap());
    assert_eq!(listed(&router).iter().filter(|exchange| exchange["method"] == "POST").count(), 7);
}

#[test]
fn no_other_page_can_read_or_trigger_it() {
    let upstream = Upstream::ok();
    let router = dev_to(&upstream);
    router.ask("POST", "/hook", "", b"payload");
    let foreign = [
        "Host: rebound.example:9901\r\nOrigin: http://rebound.example:9901\r\n",
        "Host: localhost.rebound.example:9901\r\n",
        "Host: 127.0.0.1.rebound.example\r\n",
        "Host: localhost:9901\r\nOrigin: http://other.example\r\n",
        "Host: localhost:9901\r\nOrigin: http://localhost:5173\r\n",
        "Host: localhost:9901\r\nOrigin: null\r\n",
        "Host: localhost:9901\r\nSec-Fetch-Site: same-site\r\n",
        "Host: localhost:9901\r\nX-Forwarded-For: 127.0.0.1\r\n",
    ];
    let reads = ["requests", "requests/1", "requests/1/revealed"].map(|path| ("GET", path));
    let calls = [&reads[..], &[("POST", "requests/1/replay"), ("DELETE", "requests")]].concat();
    for headers in foreign {
        for (method, path) in &calls {
            assert_eq!(call(&router, method, path, headers).status(), 403, "{method} {path} with {headers}");
        }
    }
    assert_eq!(call(&router, "GET", "requests/1/replay", OWN_PAGE).status(), 404);
    for host in ["localhost:9901", "127.0.0.1:9901", "[::1]:9901"] {
        let own = format!("Host: {host}\r\nOrigin: http://{host}\r\nSec-Fetch-Site: same-origin\r\n");
        let reply = call(&router, "GET", "requests/1", &own);
        assert_eq!((reply.status(), reply.header("access-control-allow-origin")), (200, None));
    }
    assert_eq!((listed(&router).len(), upstream.requests().len()), (1, 1));
}

#[test]
fn the_whole_admin_port_answers_only_to_this_machines_names() {
    for option in ["--inspector=true", "--inspector=false"] {
        let router = Router::dev(&[option]);
        for path in ["/", "/status.json", "/requests.json", "/explain.json", "/metrics"] {
            let status = |host| {
                let mut connection = Connection::over(Connection::tcp(router.announced("Status page")[0]));
                connection.ask("GET", path, host, b"").receive().unwrap().status()
            };
            assert_eq!(["Host: rebound.example\r\n", OWN_PAGE].map(status), [403, 200], "{option} {path}");
        }
    }
}

#[test]
fn serve_has_no_inspector_and_dev_can_do_without() {
    let serve = Router::serve("--config", "routes: []", &["--admin", "127.0.0.1:0"]);
    let dev = Router::dev(&["--inspector=false"]);
    for admin in [serve.listening("admin")[0], dev.announced("Status page")[0]] {
        let status = |method, path| {
            Connection::over(Connection::tcp(admin)).ask(method, path, OWN_PAGE, b"").receive().unwrap().status()
        };
        assert_eq!([status("GET", "/inspector/requests"), status("GET", "/inspector/inspector.js")], [404, 404]);
        assert_eq!(status("POST", "/inspector/requests/1/replay"), 405);
    }
}
