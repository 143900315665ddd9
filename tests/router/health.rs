//! Routes' health, as the admin port and `explain --probe` tell it. The rules themselves are tested beside their code.

use std::net::TcpListener;
use std::time::Duration;

use serde_json::Value;

use crate::support::*;

fn watched(yaml: &str) -> Router {
    Router::serve("--config", yaml, &["--admin", "127.0.0.1:0", "--workers", "2"])
}

fn route(router: &Router, name: &str) -> Value {
    let status: Value = serde_json::from_slice(&router.admin("/status.json").body).unwrap();
    status["routes"].as_array().unwrap().iter().find(|route| route["name"] == name).unwrap().clone()
}

#[track_caller]
fn await_state(router: &Router, name: &str, state: &str) -> Value {
    eventually(&format!("{name} to be {state}"), || {
        Some(route(router, name)).filter(|it| it["health"]["state"] == state)
    })
}

#[track_caller]
fn await_metric(router: &Router, line: &str) {
    until(line, || router.admin("/metrics").text().contains(&format!("\ninternal_router_{line}\n")));
}

#[test]
fn a_few_replies_do_not_hide_that_most_requests_wait() {
    let fickle =
        Upstream::answering(|request, out| _ = request.target().ends_with("ok").then(|| out.reply(200, "", "")));
    let router = watched(&format!("routes: [{{name: app, prefix: /, upstream: '{}'}}]", fickle.url()));
    let mut clients = [(); 9].map(|()| router.connect());
    clients.iter_mut().for_each(|client| _ = client.ask("GET", "/", "", b""));
    until("all to arrive", || fickle.requests().len() == 9);
    assert_eq!(router.get("/ok").status(), 200);
    until("all to be counted", || {
        route(&router, "app")["health"]["reason"].to_string().contains("9 of the last 10 requests waited over 1 s")
    });
    assert_eq!(route(&router, "app")["health"]["state"], "slow");
}

#[test]
fn a_waiting_request_shows_a_hung_upstream_unless_it_is_a_watch_or_a_slow_upload() {
    let silent = Upstream::answering(|_, _| {});
    let fickle =
        Upstream::answering(|request, out| _ = request.target().ends_with("ok").then(|| out.reply(200, "", "")));
    let names = ["watch", "upload", "get", "post"];
    let to = |name, upstream: &Upstream| format!("{{name: {name}, prefix: /{name}, upstream: '{}'}}", upstream.url());
    let routes = [names.map(|name| to(name, &silent)).join(", "), to("past", &fickle), to("again", &fickle)];
    let router = watched(&format!("routes: [{}]", routes.join(", ")));

    // A wait from before the last good reply is no hang, and hides none that comes after.
    let mut overtaken = [(); 3].map(|()| router.connect());
    assert_eq!(router.get("/past/ok").status(), 200);
    overtaken[0].ask("GET", "/past", "", b"");
    overtaken[1].ask("GET", "/again", "", b"");
    until("both to arrive", || fickle.requests().len() == 3);
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(["/past/ok", "/again/ok"].map(|path| router.get(path).status()), [200, 200]);
    overtaken[2].ask("GET", "/again", "", b"");

    let mut clients = names.map(|_| router.connect());
    clients[0].ask("GET", "/watch", "Accept: text/event-stream\r\n", b"");
    clients[1].send("POST /upload HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf");
    until("both to arrive", || silent.opened() == 2);
    clients[2].ask("GET", "/get", "", b"");
    clients[3].ask("POST", "/post", "", b"whole");
    for name in ["get", "post", "again"] {
        assert_eq!(await_state(&router, name, "hung")["health"]["reason"]["cause"], "no_answer");
    }
    assert_eq!(route(&router, "past")["health"]["state"], "healthy");
    assert_eq!(route(&router, "get")["counts"]["requests"], 1);
    drop(clients);
    for name in names {
        let labels = format!(r#"route="{name}",upstream="{}",outcome="abandoned""#, silent.address);
        await_metric(&router, &format!("upstream_outcomes_total{{{labels}}} 1"));
    }
    let states = names.map(|name| route(&router, name)["health"]["state"].clone());
    assert_eq!(states, ["idle", "idle", "hung", "hung"]);
}

#[test]
fn each_address_and_each_member_has_its_own_state() {
    let (upstream, (_reserved, closed)) = (Upstream::ok(), closed_port());
    let port = upstream.address.port();
    let router = watched(&format!(
        "routes:
        - {{name: replicas, prefix: /replicas, upstream: 'http://app.test:{port}'}}
        - {{name: families, prefix: /families, upstream: 'http://both.test:{port}'}}
        - {{name: members, prefix: /members, upstreams: ['http://{closed}', '{}']}}",
        upstream.url()
    ));
    router.dns.set("app.test", &["127.0.0.1", "127.0.0.2"]).set("both.test", &["127.0.0.1", "::1"]);
    let mut client = router.connect();
    for path in ["/replicas", "/families", "/members"].repeat(4) {
        assert_eq!(client.get(path).status(), 200);
    }
    let replicas = await_state(&router, "replicas", "degraded");
    let state = |at: usize| &replicas["upstreams"][0]["addresses"][at]["health"]["state"];
    assert_eq!([state(0), state(1)], ["failing", "healthy"]);
    assert!(replicas["health"]["reason"]["message"].as_str().unwrap().contains("at 127.0.0.2:"), "{replicas}");
    assert_eq!(await_state(&router, "families", "healthy")["upstreams"][0]["addresses"][1]["health"]["state"], "idle");
    await_state(&router, "members", "degraded");
    await_metric(&router, &format!(r#"upstream_health{{route="members",upstream="{closed}",state="failing"}} 1"#));
    let answered = format!(r#"route="members",upstream="{}",outcome="answered""#, upstream.address);
    await_metric(&router, &format!("upstream_outcomes_total{{{answered}}} 4"));
}

#[test]
fn a_health_check_tells_the_state_of_a_route_without_requests() {
    let (socket, address) = closed_port();
    let router = watched(&format!(
        "routes: [{{name: app, prefix: /, upstream: 'http://{address}', healthCheck: {{path: '/ok?full=true', interval: 100ms}}}}]"
    ));
    assert_eq!(await_state(&router, "app", "failing")["health"]["reason"]["cause"], "health_check");
    socket.listen(16).unwrap();
    let upstream = Upstream::ok_on(TcpListener::from(socket));
    await_state(&router, "app", "recovered");
    assert_eq!(upstream.last().target(), "/ok?full=true");
}

#[test]
fn a_fallback_does_not_hide_a_failing_upstream_and_the_routers_own_failures_count() {
    let (spare, (_reserved, closed)) = (Upstream::ok(), closed_port());
    let router = watched(&format!(
        "routes:
        - {{name: app, prefix: /app, upstream: 'http://{closed}', onError: [{{statuses: [502], route: spare}}]}}
        - {{name: spare, internal: true, upstream: '{0}'}}
        - {{name: faulty, prefix: /faulty, upstream: '{0}', fault: {{error: {{status: 503, share: 100%}}}}}}",
        spare.url()
    ));
    assert_eq!(["/app", "/faulty"].map(|path| router.get(path).status()), [200, 503]);
    await_state(&router, "app", "failing");
    await_state(&router, "spare", "healthy");
    assert_eq!(await_state(&router, "faulty", "failing")["health"]["reason"]["cause"], "injected");
}

#[test]
fn only_real_event_sources_get_series() {
    let upstream = Upstream::ok();
    let port = upstream.address.port();
    let router = watched(&format!(
        "routes: [{{name: hooks, prefix: '/{{source}}', upstream: 'http://{{source}}.test:{port}'}}]"
    ));
    router.dns.set("github.test", &["127.0.0.1"]);
    assert_eq!(["/github", "/github", "/made-up"].map(|path| router.get(path).status()), [200, 200, 502]);
    let labels = format!(r#"route="hooks",upstream="github.test:{port}",outcome="answered""#);
    await_metric(&router, &format!("upstream_outcomes_total{{{labels}}} 2"));
    await_metric(&router, r#"route_health{route="hooks",state="healthy"} 1"#);
    await_metric(&router, r#"route_health{route="hooks",state="failing"} 0"#);
    assert!(!router.admin("/metrics").text().contains("made-up"));
}

#[test]
fn a_probe_gives_the_running_routers_verdict_or_else_its_own() {
    let (erring, (_reserved, closed)) = (Upstream::answering(|_, out| _ = out.reply(500, "", "")), closed_port());
    let config = |url: &str| format!("routes: [{{name: all, prefix: /, upstream: '{url}'}}]");
    let router = watched(&config(&erring.url()));
    router.get("/");
    let admin = router.listening("admin")[0].to_string();
    let probe = |url: &str, variables: &[(&str, &str)]| {
        let output = run_with(&["explain", "--json", "--probe", "--config", "-", "/"], variables, &config(url));
        serde_json::from_str::<Value>(&output.map_or_else(|failed| failed, |(out, _)| out)).unwrap()["health"].clone()
    };
    let told = probe(&erring.url(), &[("ROUTER_ADMIN", &admin)]);
    assert_eq!([&told["source"], &told["state"]], ["router", "failing"]);
    assert_eq!(told["reason"]["message"], route(&router, "all")["health"]["reason"]["message"]);
    assert_eq!(probe(&erring.url(), &[]), Value::Null, "a connection alone does not show health");
    // That router's route of this name has another upstream.
    let found = probe(&format!("http://{closed}"), &[("ROUTER_ADMIN", &admin)]);
    assert_eq!(
        [&found["source"], &found["state"], &found["reason"]["title"]],
        ["probe", "failing", "Connection refused"]
    );
}

#[test]
fn a_route_in_trouble_is_listed_however_many_there_are() {
    let (_reserved, closed) = closed_port();
    let routes = (0..600).map(|at| format!("{{name: r{at}, prefix: /r{at}, upstream: 'http://{closed}'}}"));
    let router = watched(&format!("routes: [{}]", routes.collect::<Vec<_>>().join(", ")));
    router.get("/r599");
    await_state(&router, "r599", "failing");
    let metrics = router.admin("/metrics").text();
    let states: Vec<&str> = metrics.lines().filter(|line| line.starts_with("internal_router_route_health")).collect();
    assert_eq!(states, [r#"internal_router_route_health{route="r599",state="failing"} 1"#]);
}

#[test]
fn a_slow_request_is_found_by_its_id_and_a_closed_stream_is_no_failure() {
    let upstream = Upstream::answering(|request, out| match request.target() {
        "/stream" => _ = out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").send_chunk("event"),
        _ => {
            std::thread::sleep(Duration::from_millis(1300));
            out.reply(200, "", "");
        }
    });
    let router = watched(&format!("routes: [{{name: all, prefix: /, upstream: '{}'}}]", upstream.url()));
    router.connect().ask("GET", "/stream", "", b"").head().unwrap();
    router.ask("GET", "/report", "X-Request-Id: abc-123\r\n", b"");
    router.line("/stream");
    router.line("abc-123");
    let search =
        |query| serde_json::from_slice::<Value>(&router.admin(&format!("/requests.json?q={query}")).body).unwrap();
    let found = &search("abc-123")["requests"][0];
    assert_eq!([&found["cause"], &found["target"]], ["slow", "/report"]);
    assert_eq!(search("cause:client_gone")["found"], 0);
    for pasted in ["request+id:+abc-123", "X-Request-Id:+abc-123", "%22request_id%22:%22abc-123%22,%22status%22:1"] {
        assert_eq!(search(pasted)["found"], 1, "{pasted}");
    }
}

#[test]
fn a_chain_expires_with_its_first_certificate_and_a_bundle_with_its_last() {
    let (folder, key) = (Folder::new(), rcgen::KeyPair::generate().unwrap());
    let until_year = |year| {
        let mut params = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        params.self_signed(&key).unwrap().pem()
    };
    let (cert, secret) =
        (folder.file("crt", until_year(2040) + &until_year(2030)), folder.file("key", key.serialize_pem()));
    let pair = format!("{{cert: '{cert}', key: '{secret}'}}");
    let router = watched(&format!(
        "listen: [{{address: '127.0.0.1:0', tls: {{certificates: [{pair}], clientCa: '{cert}'}}}}]\n\
         routes: [{{name: all, prefix: /, upstream: 'https://app', tls: {{ca: '{cert}', clientCertificate: {pair}}}}}]"
    ));
    let expect = |role, time: u64| {
        await_metric(
            &router,
            &format!(r#"certificate_expiry_timestamp_seconds{{file="{cert}",role="{role}"}} {time}"#),
        );
    };
    let (in_2030, in_2040) = (1_893_456_000, 2_208_988_800);
    expect("listener", in_2030);
    expect("upstream_client", in_2030);
    expect("client_ca", in_2040);
    expect("upstream_ca", in_2040);
    folder.file("crt", until_year(2040));
    expect("listener", in_2040);
}
