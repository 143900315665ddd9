use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use http::{HeaderMap, Request, Response};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

pub async fn connect(router: &Router) -> SendRequest<Bytes> {
    let (sender, connection) = h2::client::handshake(TcpStream::connect(router.address).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    sender
}

async fn call(sender: &SendRequest<Bytes>, path: &str) -> (ResponseFuture, h2::SendStream<Bytes>) {
    let request = Request::post(format!("http://cd.example{path}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    sender.clone().ready().await.unwrap().send_request(request.body(()).unwrap(), false).unwrap()
}

/// Echoes each stream, and ends it with a trailer that tells what was asked for. It takes two streams a connection.
async fn grpc_server() -> SocketAddr {
    async fn echo(
        request: Request<h2::RecvStream>,
        mut respond: h2::server::SendResponse<Bytes>,
    ) -> Result<(), h2::Error> {
        let (head, mut body) = request.into_parts();
        let mut out = respond.send_response(Response::new(()), false)?;
        while let Some(data) = body.data().await.transpose()? {
            if data == "die" {
                return Ok(());
            }
            out.send_data(data, false)?;
        }
        out.send_trailers(HeaderMap::from_iter([("asked".parse().unwrap(), head.uri.to_string().parse().unwrap())]))
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut connection = h2::server::Builder::new().max_concurrent_streams(2).handshake(tcp).await.unwrap();
                while let Some(Ok((request, respond))) = connection.accept().await {
                    tokio::spawn(echo(request, respond));
                }
            });
        }
    });
    address
}

fn argocd(address: SocketAddr) -> Router {
    Router::serve("--values", "{}", &[&format!("--argocd=http://{address}/argocd")])
}

#[tokio::test]
async fn authority_becomes_host_and_cookies_are_rejoined() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "preserveHost: true", "");
    let request = Request::get("http://cd.example:8443/a%2Fb?c")
        .header("cookie", "a=1")
        .header("cookie", "b=".to_owned() + &"2".repeat(80_000));
    let (response, _) = connect(&router).await.send_request(request.body(()).unwrap(), true).unwrap();
    assert_eq!(response.await.unwrap().status(), 200);
    let seen = upstream.last();
    assert_eq!((seen.line.as_str(), seen.header("host")), ("GET /a%2Fb?c HTTP/1.1", Some("cd.example:8443")));
    assert!(seen.header("cookie").unwrap().starts_with("a=1; b=222"));
}

#[tokio::test]
async fn native_grpc_streams_at_the_root_beyond_one_connections_limit() {
    let router = argocd(grpc_server().await);
    let (sender, mut calls) = (connect(&router).await, Vec::new());
    for _ in 0..7 {
        calls.push(call(&sender, "/application.ApplicationService/Watch").await);
    }
    let mut open = Vec::new();
    for (response, mut upload) in calls {
        let mut body = response.await.unwrap().into_body();
        upload.send_data("message".into(), false).unwrap();
        assert_eq!(body.data().await.unwrap().unwrap(), "message");
        open.push((body, upload));
    }
    for (mut body, mut upload) in open {
        upload.send_data(Bytes::new(), true).unwrap();
        while body.data().await.is_some() {}
        assert_eq!(
            body.trailers().await.unwrap().unwrap()["asked"],
            "http://cd.example/application.ApplicationService/Watch"
        );
    }
    assert_eq!(router.get("/application.ApplicationService/Watch").status(), 404);
}

#[tokio::test]
async fn native_grpc_has_no_body_limit_and_may_pause_its_upload() {
    let route = format!("routes: [{{name: all, prefix: /, upstream: 'http://{}'}}]", grpc_server().await);
    let router = Router::native(&format!("limits: {{bodySize: 4}}\ntimeouts: {{upload: 100ms}}\n{route}"));
    let (response, mut upload) = call(&connect(&router).await, "/test.Echo/Echo").await;
    let mut body = response.await.unwrap().into_body();
    tokio::time::sleep(Duration::from_millis(700)).await;
    upload.send_data("past the limit".into(), false).unwrap();
    assert_eq!(body.data().await.unwrap().unwrap(), "past the limit");
}

#[tokio::test]
async fn an_nginx_files_body_limit_holds_for_native_grpc() {
    let address = grpc_server().await;
    for pass in [format!("grpc_pass {address}"), format!("proxy_pass http://{address}")] {
        let file = format!("server {{ location / {{ client_max_body_size 1k; {pass}; }} }}");
        let router = Router::serve("--nginx", &file, &[]);
        let sender = connect(&router).await;
        let (response, mut upload) = call(&sender, "/a.B/C").await;
        upload.send_data(vec![b'x'; 1024].into(), false).unwrap();
        let mut body = response.await.unwrap().into_body();
        assert_eq!(body.data().await.unwrap().unwrap().len(), 1024);
        upload.send_data("x".into(), true).unwrap();
        assert!(body.data().await.is_none());
        assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "8");

        let announced = Request::post("http://cd.example/a.B/C").header("content-type", "application/grpc");
        let announced = announced.header("content-length", "1025").body(()).unwrap();
        let (response, _upload) = sender.ready().await.unwrap().send_request(announced, false).unwrap();
        assert_eq!(response.await.unwrap().headers()["grpc-status"], "8");
    }
}

#[tokio::test]
async fn grpc_clients_get_statuses_that_they_understand() {
    let (_socket, down) = closed_port();
    let router = argocd(down);
    let sender = connect(&router).await;
    for (path, status) in [("/session.SessionService/Create", "14"), ("/unknown.Service/Call", "12")] {
        assert_eq!(call(&sender, path).await.0.await.unwrap().headers()["grpc-status"], status);
    }

    let router = argocd(grpc_server().await);
    let (response, mut upload) = call(&connect(&router).await, "/version.VersionService/Version").await;
    let mut body = response.await.unwrap().into_body();
    upload.send_data("die".into(), false).unwrap();
    assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "14");
}

#[tokio::test]
async fn a_cancelled_upload_does_not_look_complete() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let mut sender = connect(&router).await;
    let (_response, mut upload) = sender.send_request(Request::post("http://a/").body(()).unwrap(), false).unwrap();
    upload.send_data("half".into(), false).unwrap();
    while upstream.opened() == 0 {
        tokio::task::yield_now().await;
    }
    upload.send_reset(h2::Reason::NO_ERROR);
    while upstream.closed() == 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(upstream.requests().len(), 0);
}

#[test]
fn the_login_probe_gets_a_quick_close_and_then_settings() {
    use std::io::Read;
    let router = Router::native("routes: []");
    router.connect().send(b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03").0.read_to_end(&mut Vec::new()).unwrap();
    let mut frame = [0; 9];
    router.connect().send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").0.read_exact(&mut frame).unwrap();
    assert_eq!(frame[3], 4, "the first frame is SETTINGS");
}

#[tokio::test]
async fn a_drain_sends_goaway_and_lets_calls_finish() {
    let router = argocd(grpc_server().await);
    let sender = connect(&router).await;
    let (response, mut upload) = call(&sender, "/project.ProjectService/Watch").await;
    let mut body = response.await.unwrap().into_body();
    router.signal("TERM");
    while sender.clone().ready().await.is_ok() {
        tokio::task::yield_now().await;
    }
    upload.send_data("after".into(), false).unwrap();
    assert_eq!(body.data().await.unwrap().unwrap(), "after");
}

/// A reply that the router has read to its end, and that the client's window has no room for.
async fn held_back(top: &str) -> (Router, Upstream, h2::RecvStream) {
    let upstream = Upstream::answering(|_, out| _ = out.reply(200, "", vec![b'x'; 70_000]));
    let router = proxy_to(&upstream, "", top);
    let request = Request::get("http://a/long").body(()).unwrap();
    let (response, _) = connect(&router).await.send_request(request, true).unwrap();
    (router, upstream, response.await.unwrap().into_body())
}

async fn length_of(mut body: h2::RecvStream) -> Result<usize, h2::Error> {
    let mut length = 0;
    while let Some(data) = body.data().await.transpose()? {
        length += data.len();
        body.flow_control().release_capacity(data.len())?;
    }
    Ok(length)
}

#[tokio::test]
async fn a_reply_that_waits_for_window_is_not_idle() {
    for (top, signal) in [("shutdown: {delay: 0s}", "TERM"), ("timeouts: {requestHead: 200ms}", "HUP")] {
        let (router, _upstream, body) = held_back(top).await;
        router.signal(signal);
        // Long enough for an idle connection to be closed.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        assert_eq!(length_of(body).await.unwrap(), 70_000, "{top}");
    }
}

#[tokio::test]
async fn a_client_that_grants_no_window_is_timed_out() {
    let (_router, _upstream, mut body) = held_back("timeouts: {download: 300ms}").await;
    let until_error = async { while body.data().await.unwrap().is_ok() {} };
    tokio::time::timeout(Duration::from_secs(20), until_error).await.unwrap();
}

#[tokio::test]
async fn a_refused_upload_is_not_reset_before_its_reply_is_read() {
    let upstream = Upstream::ok();
    let at_once = (Router::native("routes: []"), None, 404);
    let half_way = (proxy_to(&upstream, "", "limits: {bodySize: 4}"), Some("too long"), 413);
    for (router, start, status) in [at_once, half_way] {
        let mut sender = connect(&router).await;
        let (response, mut upload) = sender.send_request(Request::post("http://a/").body(()).unwrap(), false).unwrap();
        if let Some(start) = start {
            upload.send_data(start.into(), false).unwrap();
        }
        let response = response.await.unwrap();
        assert_eq!(response.status(), status);
        assert!(length_of(response.into_body()).await.unwrap() > 0);
        // A reset would have come before the answer to this.
        sender.send_request(Request::get("http://a/healthz").body(()).unwrap(), true).unwrap().0.await.unwrap();
        upload.send_data("the rest".into(), true).unwrap();
    }
}

#[tokio::test]
async fn one_routes_silence_does_not_end_the_streams_of_another() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(200, "", vec![b'x'; 70_000]));
    let router = Router::native(&format!(
        "routes: [{{name: all, prefix: /, upstream: '{0}'}}, \
         {{name: brisk, prefix: /brisk, upstream: '{0}', timeouts: {{silence: 200ms}}}}]",
        upstream.url()
    ));
    let mut sender = connect(&router).await;
    let (long, _) = sender.send_request(Request::get("http://a/long").body(()).unwrap(), true).unwrap();
    let held_back = long.await.unwrap().into_body();
    sender.send_request(Request::head("http://a/brisk").body(()).unwrap(), true).unwrap().0.await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(length_of(held_back).await.unwrap(), 70_000);
}

#[test]
fn a_closing_connection_still_takes_what_the_client_sends() {
    use std::io::{Read, Write};
    let router = Router::native("timeouts: {requestHead: 200ms}\nroutes: []");
    let mut tcp = Connection::tcp(router.address);
    tcp.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
    tcp.read_to_end(&mut Vec::new()).unwrap();
    // A reset would fail the second of these, and take unread replies with it.
    for _ in 0..3 {
        tcp.write_all(b"\0\0\x04\x08\0\0\0\0\0\0\0\0\x01").unwrap();
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Turns a call away with `refusal`, once it has the call's whole body.
async fn turn_away(connection: &mut TcpStream, refusal: &[u8]) {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let mut seen = Vec::new();
    connection.write_all(b"\0\0\0\x04\0\0\0\0\0").await.unwrap();
    while !seen.windows(7).any(|bytes| bytes == b"message") {
        assert!(connection.read_buf(&mut seen).await.unwrap() > 0);
    }
    connection.write_all(refusal).await.unwrap();
    connection.shutdown().await.unwrap();
}

const GOAWAY_BEFORE_THE_CALL: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";

/// A server whose first connection turns the call away.
async fn turning_away_once(refusal: &'static [u8]) -> SocketAddr {
    let (listener, behind) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), grpc_server().await);
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut first = listener.accept().await.unwrap().0;
        turn_away(&mut first, refusal).await;
        let (mut second, mut behind) = (listener.accept().await.unwrap().0, TcpStream::connect(behind).await.unwrap());
        tokio::io::copy_bidirectional(&mut second, &mut behind).await
    });
    address
}

#[tokio::test]
async fn only_a_call_that_the_server_never_ran_is_sent_again() {
    let goaway_after_it = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\x01\0\0\0\x02";
    let refused_stream = b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x07";
    let internal_error = b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x02";
    let cases: [(&[u8], bool); 4] =
        [(GOAWAY_BEFORE_THE_CALL, true), (refused_stream, true), (goaway_after_it, false), (internal_error, false)];
    for (refusal, is_repeated) in cases {
        let router = argocd(turning_away_once(refusal).await);
        let (response, mut upload) = call(&connect(&router).await, "/session.SessionService/Create").await;
        upload.send_data("message".into(), true).unwrap();
        let response = response.await.unwrap();
        if is_repeated {
            assert_eq!(response.into_body().data().await.unwrap().unwrap(), "message");
        } else {
            assert_eq!(response.headers()["grpc-status"], "14");
        }
    }
}

#[tokio::test]
async fn a_call_that_a_stopping_member_never_ran_goes_to_another() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (stopping, other) = (listener.local_addr().unwrap(), grpc_server().await);
    let members = format!("['http://{stopping}', {{url: 'http://{other}', backup: true}}]");
    let router = Router::native(&format!("routes: [{{name: all, prefix: /, upstreams: {members}}}]"));
    let (response, mut upload) = call(&connect(&router).await, "/test.Echo/Echo").await;
    upload.send_data("message".into(), true).unwrap();
    let mut connection = listener.accept().await.unwrap().0;
    drop(listener);
    turn_away(&mut connection, GOAWAY_BEFORE_THE_CALL).await;
    let response = response.await.unwrap();
    assert_eq!(response.headers().get("grpc-status"), None);
    assert_eq!(response.into_body().data().await.unwrap().unwrap(), "message");
}

#[tokio::test]
async fn nothing_that_http2_forbids_reaches_its_clients() {
    let upstream = Upstream::answering(|request, peer| {
        let fields = || (0..24_576).map(|number| format!("a{number}:\r\n")).collect::<String>();
        peer.send(match request.target() {
            "/empty" => "HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n".into(),
            "/trailer" => {
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nKeep-Alive: x\r\n\r\n".into()
            }
            "/got" => "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok".into(),
            _ => format!("HTTP/1.1 200 OK\r\n{}\r\n", fields()),
        });
    });
    let router = proxy_to(&upstream, "method: GET", "limits: {headSize: 1MiB}");
    let sender = connect(&router).await;
    let cases = [
        ("HEAD", "/healthz", 200, 0),
        ("GET", "/empty", 204, 0),
        ("GET", "/trailer", 200, 2),
        ("HEAD", "/many", 502, 0),
        ("HEAD", "/got", 200, 0),
    ];
    for (method, path, status, length) in cases {
        let request = Request::builder().method(method).uri(format!("http://cd.example{path}")).body(()).unwrap();
        let reply = sender.clone().ready().await.unwrap().send_request(request, true).unwrap().0.await.unwrap();
        let (head, mut body) = reply.into_parts();
        let mut received = 0;
        while let Some(data) = body.data().await {
            received += data.unwrap().len();
        }
        assert_eq!((head.status.as_u16(), received), (status, length), "{path}");
        assert!(status != 204 || !head.headers.contains_key("content-length"));
    }
}
