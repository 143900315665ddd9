use bytes::Bytes;

use crate::support::*;

/// Answers with the status that the cookie `say` holds, and 401 without one.
fn service() -> Upstream {
    Upstream::answering(|request, out| {
        let status = request.header("cookie").map_or(401, |it| it.trim_start_matches("say=").parse().unwrap());
        let headers = "X-User: ann\r\nSet-Cookie: a=1; Path=/\r\nSet-Cookie: b=2\r\nLocation: https://idp.example/\r\n\
                       WWW-Authenticate: Bearer\r\n";
        out.reply(status, headers, "from the service");
    })
}

fn guarded(upstream: &Upstream, service: &str, more: &str) -> Router {
    let auth = format!("forwardAuth: {{url: '{service}/check?group=a', copyHeaders: [X-User, X-Role], {more}}}");
    let url = upstream.url();
    Router::native(&format!(
        "routes:
          - {{name: app, prefix: /app, upstream: '{url}', {auth}}}
          - {{name: text, prefix: /text, respond: {{body: 'hello {{auth.header.x-user}}'}}, {auth}}}
          - {{name: disk, prefix: /Cargo.toml, files: {{root: .}}, {auth}}}
          - {{name: open, prefix: /, upstream: '{url}'}}"
    ))
}

fn saying(router: &Router, path: &str, status: u16) -> Message {
    router.ask("GET", path, &format!("Cookie: say={status}\r\n"), b"")
}

#[test]
fn only_the_service_supplies_the_copied_headers() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = guarded(&upstream, &service.url(), "");
    let forged = "Host: public.example\r\nCookie: say=200\r\nX-User: root\r\nX-Role: admin\r\nX_User: root\r\nConnection: X-User\r\n\
                  X-Forwarded-Uri: /open\r\nX-Forwarded-Host: other\r\nX-Forwarded-Method: GET\r\n";
    let reply = router.ask("POST", "/app/./x?y", forged, b"payload");
    assert_eq!((reply.text().as_str(), reply.all("set-cookie")), ("upstream", vec!["a=1; Path=/", "b=2"]));

    let (asked, seen) = (service.last(), upstream.last());
    assert_eq!((asked.line.as_str(), asked.body.len()), ("GET /check?group=a HTTP/1.1", 0));
    let told = ["method", "host", "uri", "proto"].map(|name| asked.header(&format!("x-forwarded-{name}")).unwrap());
    assert_eq!(told, ["POST", "public.example", "/app/x?y", "http"]);
    assert_eq!(["x-user", "x-role", "x_user"].map(|name| seen.header(name)), [Some("ann"), None, None]);
    assert_eq!(seen.body, b"payload");
}

#[test]
fn any_other_answer_goes_to_the_client() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = guarded(&upstream, &service.url(), "");
    for path in ["/app", "/text", "/Cargo.toml"] {
        for status in [302, 401, 403, 500] {
            let reply = saying(&router, path, status);
            assert_eq!((reply.status(), reply.text().as_str()), (status, "from the service"));
            assert_eq!((reply.all("set-cookie").len(), reply.header("location")), (2, Some("https://idp.example/")));
        }
    }
    assert_eq!(upstream.opened(), 0);
    assert_eq!(saying(&router, "/text", 202).text(), "hello ann");
    assert!(saying(&router, "/Cargo.toml", 200).text().contains("[package]"));
    for cause in ["auth_required", "auth_denied", "auth_failed"] {
        router.line(cause);
    }
}

#[test]
fn a_401_can_lead_to_a_sign_in_page() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = guarded(&upstream, &service.url(), "signIn: '/start?rd={requestUri}'");
    let reply = router.ask("GET", "/app/a%20b?c=1&d=2", "Accept: text/html,*/*;q=0.8\r\n", b"");
    assert_eq!((reply.status(), reply.header("location")), (302, Some("/start?rd=%2Fapp%2Fa%2520b%3Fc%3D1%26d%3D2")));
    assert_eq!(reply.all("set-cookie").len(), 2);
    assert_eq!(saying(&router, "/app", 403).status(), 403);

    let status = |headers: &str| router.ask("GET", "/app", headers, b"").status();
    let script = "Accept: text/html\r\nSec-Fetch-Mode: cors\r\n";
    let clients = ["Sec-Fetch-Mode: navigate\r\n", script, "Accept: application/json\r\n", "Accept: */*\r\n", ""];
    assert_eq!(clients.map(status), [302, 401, 401, 401, 401]);
}

#[test]
fn nobody_gets_in_while_the_service_is_down() {
    let (upstream, (_socket, address)) = (Upstream::ok(), closed_port());
    let router = guarded(&upstream, &format!("http://{address}"), "");
    assert_eq!((saying(&router, "/app", 200).status(), upstream.opened()), (502, 0));
    assert!(router.line("auth_unavailable").contains("refused"));
}

#[test]
fn no_reading_of_a_path_gets_round_the_service() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = guarded(&upstream, &service.url(), "");
    for path in ["/%61pp", "//app", "/x/../app", "/app%2Fx", "/app;a/x", "/x/..%2Fapp", "/x/..;/app", "/app/..%2Fx"] {
        assert!(matches!(router.get(path).status(), 400 | 401 | 403), "{path}");
    }
    assert_eq!(upstream.opened(), 0);
    assert_eq!(saying(&router, "/app/a%2Fb", 200).status(), 200);
    assert_eq!(router.get("/x%2Fy").status(), 200);
}

#[test]
fn a_websocket_is_checked_before_it_opens() {
    let upstream = Upstream::scripted(|seen, out| {
        seen.next(out).unwrap();
        out.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nfirst\r\n");
    });
    let service = service();
    let router = guarded(&upstream, &service.url(), "");
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    assert_eq!((router.ask("GET", "/app", upgrade, b"").status(), upstream.opened()), (401, 0));
    let mut client = router.connect();
    assert_eq!(client.ask("GET", "/app", &format!("{upgrade}Cookie: say=200\r\n"), b"").head().unwrap().status(), 101);
    assert_eq!((client.line().unwrap().as_str(), service.last().header("upgrade")), ("first", None));
}

#[tokio::test]
async fn a_grpc_client_gets_a_grpc_status() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = guarded(&upstream, &service.url(), "signIn: /start");
    let tcp = tokio::net::TcpStream::connect(router.address).await.unwrap();
    let (sender, connection) = h2::client::Builder::new().handshake::<_, Bytes>(tcp).await.unwrap();
    tokio::spawn(connection);
    for (status, code) in [(401, "16"), (403, "7"), (500, "14")] {
        let call = http::Request::post("http://cd.example/app/Get").header("content-type", "application/grpc");
        let call = call.header("cookie", format!("say={status}")).body(()).unwrap();
        let (reply, _upload) = sender.clone().ready().await.unwrap().send_request(call, false).unwrap();
        assert_eq!(reply.await.unwrap().headers()["grpc-status"], code);
    }
    assert_eq!((service.last().line.as_str(), upstream.opened()), ("GET /check?group=a HTTP/1.1", 0));
}

#[test]
fn a_route_of_our_own_can_ask_and_errors_can_be_caught() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = Router::native(&format!(
        "routes:
          - {{name: ask, exact: /ask, internal: true, upstream: '{}', method: POST, setHeaders: {{X-Original: '{{requestUri}}'}}}}
          - {{name: sorry, internal: true, respond: {{status: 429, body: 'was {{auth.status}}'}}}}
          - name: app
            prefix: /
            upstream: '{}'
            forwardAuth: {{uri: /ask, refusal: own, passCookies: false}}
            setHeaders: {{X-Who: '{{auth.header.x-user}} {{auth.cookie.a}}'}}
            onError: [{{statuses: [403, 500], route: sorry}}]",
        service.url(),
        upstream.url()
    ));
    let reply = saying(&router, "/x?y", 200);
    assert_eq!((reply.status(), reply.header("set-cookie")), (200, None));
    assert_eq!(
        (service.last().line.as_str(), service.last().header("x-original")),
        ("POST /ask HTTP/1.1", Some("/x?y"))
    );
    assert_eq!(upstream.last().header("x-who"), Some("ann 1"));

    let refused = router.get("/x");
    assert_eq!((refused.status(), refused.header("www-authenticate")), (401, Some("Bearer")));
    assert!(refused.text().contains("not signed in"));
    let odd = saying(&router, "/x", 302);
    assert_eq!((odd.status(), odd.text().as_str()), (429, "was 302"));
    assert_eq!(saying(&router, "/x", 403).text(), "was 403");
    assert_eq!((router.get("/ask").status(), upstream.requests().len()), (404, 1));
}

#[test]
fn a_forged_header_does_not_reach_a_fallback_either() {
    let (upstream, service) = (Upstream::ok(), service());
    let router = Router::native(&format!(
        "routes:
          - {{name: guest, internal: true, upstream: '{0}'}}
          - {{name: app, prefix: /, upstream: '{0}', denyPaths: [/no], onError: [{{statuses: [401, 403], route: guest}}],
              forwardAuth: {{url: '{1}', copyHeaders: [X-User], refusal: own}}}}",
        upstream.url(),
        service.url()
    ));
    for path in ["/no", "/x"] {
        assert_eq!(router.ask("GET", path, "X-User: root\r\n", b"").text(), "upstream");
        assert_eq!(upstream.last().header("x-user"), None, "{path}");
    }
    assert_eq!(service.last().header("x-user"), Some("root"));
}

#[test]
fn limits_come_before_the_service_and_count_a_request_once() {
    let (upstream, service) = (Upstream::ok(), service());
    let auth = format!("forwardAuth: {{url: '{}'}}", service.url());
    let router =
        proxy_to(&upstream, &format!("{auth}, rateLimit: {{rate: 1/h, burst: 2}}, concurrency: {{max: 1}}"), "");
    assert_eq!([200, 401, 200].map(|status| saying(&router, "/", status).status()), [200, 401, 429]);
    assert_eq!(service.requests().len(), 2);
}

#[test]
fn explain_names_the_service_and_what_follows() {
    let overrides = "routes: [{name: workflows, forwardAuth: {url: 'http://sso:4180/auth?key=secret'}}]";
    let out = run(&["explain", "--overrides", overrides, "/workflows/x"]).unwrap();
    assert!(out.contains("http://sso:4180/auth, and") && out.contains("http://argo-server:2746/x"), "{out}");
}

#[test]
fn no_other_route_serves_a_request_that_has_not_been_let_in() {
    let (upstream, service, (_socket, closed)) = (Upstream::ok(), service(), closed_port());
    let (url, auth) = (upstream.url(), format!("forwardAuth: {{url: '{}'}}", service.url()));
    let standby = "onError: [{statuses: [502, 503], route: standby}]";
    let router = Router::native(&format!(
        "routes:
  - {{name: down, prefix: /down, upstream: '{url}', forwardAuth: {{url: 'http://{closed}'}}, {standby}}}
  - {{name: limited, prefix: /limited, upstream: '{url}', {auth}, rateLimit: {{rate: 1/h, status: 503}}, {standby}}}
  - {{name: broken, prefix: /broken, upstream: 'http://{closed}', {auth}, {standby}}}
  - {{name: standby, internal: true, upstream: '{url}'}}
  - {{name: hop, prefix: /hop/, steps: [{{route: broken}}], respond: {{status: 404}}}}
  - {{name: open, prefix: /open/, upstream: '{url}'}}"
    ));
    let paths = ["/down", "/limited", "/limited", "/broken", "/open/..%2Fhop/x"];
    assert_eq!(paths.map(|path| router.get(path).status()), [502, 401, 503, 401, 403]);
    assert!(upstream.requests().is_empty());
    assert_eq!(saying(&router, "/broken", 200).status(), 200);
}

#[test]
fn neither_a_lookalike_nor_a_trailer_stands_in_for_a_header_of_ours() {
    let (sender, received) = std::sync::mpsc::channel();
    let upstream = Upstream::scripted(move |_, peer| {
        peer.head().unwrap();
        sender.send([(); 2].map(|()| peer.line().unwrap()).concat()).unwrap();
        peer.reply(200, "", "");
    });
    let service = service();
    let router = guarded(&upstream, &service.url(), "");
    let head = "POST /app HTTP/1.1\r\nHost: a\r\nCookie: say=200\r\nX_Forwarded_Uri: /open\r\nTrailer: X-User\r\n";
    let mut client = router.connect();
    client.send(head).send("Transfer-Encoding: chunked\r\n\r\n0\r\nX-User: root\r\n\r\n").receive().unwrap();
    assert_eq!(service.last().header("x_forwarded_uri"), None);
    assert_eq!(received.recv().unwrap().trim(), "0");
}

#[test]
fn an_outage_of_the_service_or_a_full_limit_opens_no_fallback() {
    let (upstream, service, (_socket, closed)) = (Upstream::ok(), service(), closed_port());
    let (url, down) = (upstream.url(), format!("forwardAuth: {{url: 'http://{closed}'}}"));
    let limited = format!("forwardAuth: {{url: '{}'}}, rateLimit: {{rate: 1/h, status: 503}}", service.url());
    let router = Router::native(&format!(
        "routes:
  - {{name: a, prefix: /a, upstream: '{url}', {down}, onError: [{{statuses: [502], uri: '/standby{{path}}'}}]}}
  - {{name: b, exact: /Cargo.toml, upstream: '{url}', {down}, onError: [{{statuses: [502], route: disk}}]}}
  - {{name: c, prefix: /c, upstream: '{url}', {limited}, onError: [{{statuses: [503], uri: '/standby{{path}}'}}]}}
  - {{name: standby, prefix: /standby, internal: true, upstream: '{url}'}}
  - {{name: disk, internal: true, files: {{root: .}}}}"
    ));
    assert_eq!(["/a", "/Cargo.toml", "/c", "/c"].map(|path| router.get(path).status()), [502, 502, 401, 503]);
    assert_eq!(upstream.opened(), 0);
}

#[test]
fn the_service_is_told_the_real_client_alone() {
    let (upstream, service) = (Upstream::ok(), service());
    let auth = format!("forwardAuth: {{url: '{}'}}", service.url());
    let forged = "X-Real-IP: 192.0.2.7\r\nX_Real_IP: 192.0.2.7\r\nX-Forwarded-For: 192.0.2.7, 203.0.113.9\r\n";
    for (top, client) in [("", "127.0.0.1"), ("trustedProxies: [127.0.0.1]", "203.0.113.9")] {
        proxy_to(&upstream, &auth, top).ask("GET", "/", forged, b"");
        let asked = service.last();
        let told = ["x-real-ip", "x-forwarded-for", "x_real_ip"].map(|name| asked.header(name));
        assert_eq!(told, [Some(client), Some(client), None]);
    }
}

#[test]
fn the_service_sees_one_spelling_of_each_path() {
    let (upstream, service) = (Upstream::ok(), service());
    let native = proxy_to(&upstream, &format!("forwardAuth: {{url: '{}'}}", service.url()), "");
    let nginx = format!(
        "server {{ location ~ ^/(.*) {{ set $whole $uri; set $rest $1; auth_request /ask; proxy_pass {}; }}
          location = /ask {{ internal; proxy_pass {}; proxy_set_header X-Uri $whole; proxy_set_header X-Rest $rest; }} }}",
        upstream.url(),
        service.url()
    );
    let nginx = Router::serve("--nginx", &nginx, &[]);
    for (path, told) in [("/%61dmin", "/admin"), ("//admin", "/admin"), ("/admin%0aX:1", "/admin%0AX:1")] {
        native.get(path);
        assert_eq!(service.last().header("x-forwarded-uri"), Some(told));
        nginx.get(path);
        // In nginx, a dot matches no line end.
        assert_eq!((service.last().header("x-uri"), service.last().header("x-rest")), (Some(told), Some("admin")));
    }
}

#[test]
fn a_request_that_a_step_hands_on_has_passed_the_guards_of_its_route() {
    let (upstream, service) = (Upstream::ok(), service());
    let (url, auth) = (upstream.url(), format!("forwardAuth: {{url: '{}', copyHeaders: [X-User]}}", service.url()));
    let router = Router::native(&format!(
        "routes:
  - {{name: a, prefix: /a, upstream: '{url}', {auth}, steps: [{{route: canary}}]}}
  - {{name: b, prefix: /b, upstream: '{url}', {auth}, steps: [{{rewrite: {{regex: ^, to: /canary}}}}]}}
  - {{name: c, prefix: /c, upstream: '{url}', {auth}, steps: [{{respond: {{status: 418}}}}],
     onError: [{{statuses: [418], route: canary}}]}}
  - {{name: d, prefix: /d, upstream: '{url}', access: [{{deny: all}}], steps: [{{route: canary}}]}}
  - {{name: e, prefix: /e, upstream: '{url}', {auth}, steps: [{{route: canary}}], stepsSkipGuards: true}}
  - {{name: canary, prefix: /canary, internal: true, upstream: '{url}'}}"
    ));
    assert_eq!(["/a", "/b", "/c", "/d"].map(|path| router.get(path).status()), [401, 401, 418, 403]);
    assert_eq!(upstream.opened(), 0);
    for path in ["/a", "/b", "/c"] {
        assert_eq!((saying(&router, path, 200).status(), upstream.last().header("x-user")), (200, Some("ann")));
    }
    assert_eq!(router.json(r#""path":"/a","protocol":"HTTP/1.1","status":200"#)["route"], "canary");
    assert_eq!((router.get("/e").status(), upstream.last().header("x-user")), (200, None));
}

#[test]
fn no_route_to_the_same_upstream_takes_a_copied_header_from_the_client() {
    let (upstream, service) = (Upstream::ok(), service());
    guarded(&upstream, &service.url(), "").ask("GET", "/open", "X-User: root\r\nX_Role: admin\r\nX-Other: 1\r\n", b"");
    assert_eq!(
        ["x-user", "x_role", "x-other"].map(|name| upstream.last().header(name).is_some()),
        [false, false, true]
    );
}

#[test]
fn a_signed_in_client_gets_the_fallback_of_a_limit_and_a_page_still_sees_an_outage() {
    let (upstream, service, (_socket, closed)) = (Upstream::ok(), service(), closed_port());
    let router = Router::native(&format!(
        "routes:
  - {{name: a, prefix: /a, upstream: '{0}', forwardAuth: {{url: '{1}'}}, rateLimit: {{rate: 1/h}},
     onError: [{{statuses: [429], route: standby}}]}}
  - {{name: b, prefix: /b, upstream: '{0}', forwardAuth: {{url: 'http://{closed}'}}, corsOnError: {{origins: ['*']}}}}
  - {{name: standby, internal: true, upstream: '{0}'}}",
        upstream.url(),
        service.url()
    ));
    assert_eq!([200, 200, 401].map(|status| saying(&router, "/a", status).status()), [200, 200, 429]);
    let outage = router.get("/b");
    assert_eq!((outage.status(), outage.header("access-control-allow-origin")), (502, Some("*")));
}
