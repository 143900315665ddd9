//! Upstreams that answer before they have read the request, and clients that read only once they have sent it.

use std::io::Read;
use std::time::Duration;

use crate::support::*;

const LARGE: usize = 30 << 20;

fn post(length: usize) -> String {
    format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n")
}

#[test]
fn a_body_that_the_upstream_has_ignored_never_answers_another_user() {
    let upstream = Upstream::scripted(|_, peer| {
        while let Ok(request) = peer.head() {
            std::thread::sleep(Duration::from_millis(50));
            peer.reply(if request.line.starts_with("POST") { 401 } else { 200 }, "", request.target());
        }
    });
    let router = proxy_to(&upstream, "", "");
    for method in ["POST", "GET"] {
        router.ask(method, "/", "", b"GET /first-user HTTP/1.1\r\nHost: a\r\n\r\n");
        assert_eq!(router.get("/second-user").text(), "/second-user");
    }
}

#[test]
fn a_refusal_arrives_though_the_upstream_reads_no_more() {
    let upstream = Upstream::scripted(|_, peer| {
        peer.head().unwrap();
        peer.reply(401, "", "no");
        std::thread::sleep(Duration::from_secs(50));
    });
    let router = proxy_to(&upstream, "", "");
    assert_eq!(router.connect().send(post(LARGE)).send(vec![0; LARGE]).receive().unwrap().status(), 401);
}

#[test]
fn a_refusal_arrives_though_the_client_pauses() {
    let upstream = Upstream::scripted(|_, peer| _ = peer.head().map(|_| peer.reply(401, "", "no")));
    let router = proxy_to(&upstream, "bodySize: 1KiB", "");
    let mut client = router.connect();
    client.send(post(4000)).send([0; 2000]);
    std::thread::sleep(Duration::from_secs(3));
    for _ in 0..4 {
        client.send([0; 500]);
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(client.receive().unwrap().status(), 413);
}

#[test]
fn an_upload_goes_on_while_its_client_reads_nothing() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let router = Router::native(&format!("routes: [{{name: all, prefix: /, upstream: 'http://{address}'}}]"));
    std::thread::spawn(move || {
        let (mut tcp, _) = listener.accept().unwrap();
        tcp.read_exact(&mut [0]).unwrap();
        let writer = tcp.try_clone().unwrap();
        std::thread::spawn(move || _ = Connection::over(writer).reply(200, "", vec![0; LARGE]));
        _ = std::io::copy(&mut tcp, &mut std::io::sink());
    });
    assert_eq!(router.connect().send(post(LARGE)).send(vec![0; LARGE]).receive().unwrap().body.len(), LARGE);
}

#[test]
fn a_client_that_stops_sending_times_out_after_the_reply_has_begun_too() {
    let upstream = Upstream::scripted(|_, peer| {
        peer.head().unwrap();
        peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        _ = std::io::copy(&mut peer.0, &mut std::io::sink());
    });
    let router = proxy_to(&upstream, "timeouts: {upload: 500ms}", "");
    let mut client = router.connect();
    assert_eq!(client.send(post(10)).send("x").head().unwrap().status(), 200);
    assert_eq!(router.json(r#""status":200"#)["cause"], "upload_timeout");
}

#[test]
fn a_client_that_leaves_is_noticed_after_a_stray_byte_too() {
    let upstream =
        Upstream::answering(|_, peer| _ = peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").closes());
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    client.send(post(1) + "x\r\n").head().unwrap();
    drop(client);
    assert_eq!(router.json(r#""status":200"#)["cause"], "client_gone");
}

#[test]
fn an_early_success_does_not_tell_the_client_to_stop_sending() {
    let (tell, arrived) = std::sync::mpsc::channel();
    let upstream = Upstream::scripted(move |_, peer| {
        let head = peer.head().unwrap();
        peer.reply(202, "", "");
        tell.send(peer.body(head).unwrap().body).unwrap();
    });
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    let reply = client.send(post(4)).send("ab").receive().unwrap();
    assert_eq!((reply.status(), reply.header("connection")), (202, None));
    assert_eq!(client.send("cd").get("/healthz").status(), 200);
    assert_eq!(arrived.recv().unwrap(), b"abcd");
}
