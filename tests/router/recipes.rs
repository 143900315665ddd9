//! The recipes whose results show only in real traffic, served as they are written. manual.rs checks the others.

use crate::support::*;

/// The built-in routes under the overrides that follow a heading, with the cluster's addresses `replaced` by local ones.
fn following(page: &str, heading: &str, replaced: &[(&str, &str)], folder: &Folder) -> Router {
    let page = Page::read(format!("docs/{page}.md"));
    let recipe = page.blocks.iter().rfind(|block| block.section == heading && block.language == "yaml").unwrap();
    let overrides = folder.mount(&recipe.text);
    let printed = run(&["config", "--overrides", &overrides]).unwrap().replace("\":8080\"", "127.0.0.1:0");
    Router::native(&replaced.iter().fold(printed, |text, (written, local)| text.replace(written, local)))
}

const WORKFLOWS: &str = "http://argo-server:2746";

fn with_workflows(heading: &str, upstream: &Upstream, folder: &Folder) -> Router {
    following("recipes", heading, &[(WORKFLOWS, &upstream.url())], folder)
}

#[test]
fn large_uploads() {
    let upstream = Upstream::scripted(|_, peer| _ = peer.head().map(|_| peer.reply(202, "", "")));
    let router = with_workflows("Allow large uploads and slow replies", &upstream, &Folder::new());
    let announcing = |path: &str| router.ask("POST", path, "Content-Length: 2000000000\r\n", b"").status();
    assert_eq!([announcing("/workflows/"), announcing("/app-proxy")], [202, 413]);
}

#[test]
fn request_headers() {
    let upstream = Upstream::ok();
    with_workflows("Set request headers", &upstream, &Folder::new()).ask("GET", "/workflows/", "X-Debug: 1\r\n", b"");
    let seen = upstream.last();
    assert_eq!((seen.header("x-real-ip"), seen.header("x-debug")), (Some("127.0.0.1"), None));
}

#[test]
fn reply_headers() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(200, "Server: inner\r\n", ""));
    let router = with_workflows("Set reply headers", &upstream, &Folder::new());
    let reply = router.get("/workflows/");
    assert_eq!((reply.header("x-frame-options"), reply.header("server")), (Some("SAMEORIGIN"), None));
    assert_eq!(router.get("/none").header("x-frame-options"), Some("DENY"));
}

#[test]
fn an_upstreams_redirects() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(302, "Location: http://argo.internal/login\r\n", ""));
    let reply = with_workflows("Fix an upstream's redirects", &upstream, &Folder::new()).get("/workflows/");
    assert_eq!(reply.header("location"), Some("/workflows/login"));
}

#[test]
fn a_page_for_when_an_upstream_is_down() {
    let (folder, (_socket, closed)) = (Folder::new(), closed_port());
    let sick = Upstream::answering(|_, out| _ = out.reply(503, "", "sick"));
    for url in [sick.url(), format!("http://{closed}")] {
        let router = following("recipes", "A page for when an upstream is down", &[(WORKFLOWS, &url)], &folder);
        let reply = router.get("/workflows/");
        assert_eq!(
            (reply.status(), reply.text().as_str(), reply.header("retry-after")),
            (503, "maintenance.html", Some("120"))
        );
    }
}

#[test]
fn planned_maintenance() {
    let (folder, upstream) = (Folder::new(), Upstream::ok());
    let router = with_workflows("Planned maintenance", &upstream, &folder);
    assert_eq!(router.get("/workflows/").text(), "maintenance.html");
    assert_eq!(router.ask("GET", "/workflows/x", "Cookie: maintainer=1\r\n", b"").text(), "upstream");
    assert_eq!(upstream.last().target(), "/x");
}

#[test]
fn serving_files() {
    let folder = Folder::new();
    let router = following("recipes", "Serving files", &[], &folder);
    folder.mount("/srv/portal/index.html /srv/portal/app.js");
    assert_eq!(["/portal/app.js", "/portal/users/7"].map(|path| router.get(path).text()), ["app.js", "index.html"]);
}

/// The rates are slowed to so many an hour, so that no allowance comes back during a test, however slow the machine.
fn limited(heading: &str, upstream: &Upstream) -> Router {
    let url = upstream.url();
    let source = format!("http://{{source}}:{}", upstream.address.port());
    let replaced = [
        (WORKFLOWS, url.as_str()),
        ("http://cap-app-proxy:3017", &url),
        ("http://{source}-eventsource-svc.{namespace}.svc.{clusterDomain}", &source),
        ("10.1.0.0/16", "127.0.0.1"),
        ("10.0.32.0/20", "127.0.0.1"),
        ("rate: 50/s", "rate: 1/h"),
        ("rate: 600/m", "rate: 1/h"),
    ];
    let router = following("limits", heading, &replaced, &Folder::new());
    router.dns.set("a.runtime.svc.cluster.local", &["127.0.0.1"]).set("b.runtime.svc.cluster.local", &["127.0.0.1"]);
    router
}

/// How many requests are served before the first 429.
fn allowance(mut ask: impl FnMut() -> Message) -> usize {
    let statuses: Vec<u16> = (0..300).map(|_| ask().status()).take_while(|status| *status != 429).collect();
    assert!(statuses.iter().all(|status| *status == 200), "{statuses:?}");
    statuses.len()
}

#[test]
fn each_sender_of_webhooks_has_its_own_allowance() {
    let upstream = Upstream::ok();
    let router = limited("Behind an ingress controller", &upstream);
    let from = |client: &str| router.ask("POST", "/webhooks/ci/a", &format!("X-Forwarded-For: {client}\r\n"), b"{}");
    assert_eq!((allowance(|| from("192.0.2.1")), from("192.0.2.2").status()), (200, 200));

    let router = limited("Behind a network load balancer", &upstream);
    let from = |client: &str| {
        let header = format!("PROXY TCP4 {client} 10.0.0.1 5000 80\r\n");
        router.connect().send(header).ask("POST", "/webhooks/ci/a", "", b"{}").receive().unwrap()
    };
    assert_eq!((allowance(|| from("192.0.2.1")), from("192.0.2.2").status()), (200, 200));
}

#[test]
fn behind_the_tunnel_each_source_has_its_own_allowance() {
    let router = limited("Behind Codefresh's tunnel", &Upstream::ok());
    let to = |source: &str| router.ask("POST", &format!("/webhooks/ci/{source}"), "", b"{}");
    assert_eq!((allowance(|| to("a")), to("b").status()), (200, 200));
}

#[test]
fn behind_the_tunnel_each_source_has_its_own_allowance_though_all_go_to_one_release() {
    let page = Page::read("docs/limits.md");
    let recipe = page.blocks.iter().find(|block| block.section == "Behind Codefresh's tunnel").unwrap();
    let (release, limit) = (Upstream::ok(), recipe.text.replace("50/s, burst: 200", "1/h, burst: 2"));
    let relay = format!("routes: [{{name: events, upstream: '{}'}}]", release.url());
    let folder = Folder::new();
    for source in [&["--nginx", &folder.file("nginx.conf", RUNTIME_NGINX)][..], &[]] {
        let printed = run(&[&["config", "--overrides", &limit], source].concat()).unwrap();
        let printed =
            run(&["config", "--config", &folder.file("router.yaml", printed), "--overrides", &relay]).unwrap();
        let router = Router::serve("--config", &printed, &["--listen", "127.0.0.1:0"]);
        let post = |name| router.ask("POST", &format!("/webhooks/{name}"), "", b"{}").status();
        let names = ["ci/flooded", "ci/flooded/a", "ci/flooded/b", "ci/quiet", "other/flooded"];
        assert_eq!(names.map(post), [200, 200, 429, 200, 200]);
    }
}

#[test]
fn a_key_has_one_allowance_for_both_routes() {
    let router = limited("Limit an API by key", &Upstream::ok());
    let ask = |path: &str, key: &str| router.ask("GET", path, &format!("X-Api-Key: {key}\r\n"), b"");
    assert_eq!(allowance(|| ask("/app-proxy", "one")), 20);
    assert_eq!(["one", "two"].map(|key| ask("/workflows/", key).status()), [429, 200]);
}

#[test]
fn replicas_are_checked() {
    let replica = Upstream::ok();
    let moved = [("http://argo-cd-server-pods:8080", &*replica.url())];
    let router = following("balancing", "Run several Argo CD replicas", &moved, &Folder::new());
    assert_eq!(router.get("/argocd/").status(), 200);
    until("a health check", || replica.requests().iter().any(|request| request.target() == "/healthz"));
}

#[test]
fn a_canary_gets_one_request_in_ten() {
    let (stable, canary) = (Upstream::ok(), Upstream::ok());
    let moved = [("http://cap-app-proxy:3017", &*stable.url()), ("http://cap-app-proxy-canary:3017", &canary.url())];
    let router = following("balancing", "Canary a service", &moved, &Folder::new());
    (0..50).for_each(|_| _ = router.get("/app-proxy"));
    assert_eq!([stable.requests().len(), canary.requests().len()], [45, 5]);
}

#[test]
fn a_standby_serves_only_while_the_main_upstream_is_down() {
    let (main, (_socket, closed)) = (Upstream::ok(), closed_port());
    let standby = Upstream::answering(|_, out| _ = out.reply(200, "", "standby"));
    for (url, expected) in [(main.url(), "upstream"), (format!("http://{closed}"), "standby")] {
        let moved = [(WORKFLOWS, &*url), ("http://argo-server-standby:2746", &standby.url())];
        let router = following("balancing", "Keep a standby", &moved, &Folder::new());
        assert_eq!([(); 3].map(|()| router.get("/workflows/").text()), [expected; 3]);
    }
}

#[test]
fn an_internal_route_asks_the_sign_in_service() {
    let service = Upstream::answering(|_, out| _ = out.reply(403, "", ""));
    let router =
        following("sign-in", "What the service is asked", &[("http://auth:9000", &service.url())], &Folder::new());
    assert_eq!((router.get("/workflows/").status(), service.last().target()), (403, "/verify"));
}

const FINISHED_VALUES: &str = "deploy/finished-runtime-values.yaml";

/// The chart's nginx file under the variables of the finished runtime's values, with its Services `replaced`.
fn finished_runtime(values: &str, replaced: &[(&str, &str)]) -> Router {
    let values: serde_json::Value = serde_saphyr::from_str(values).unwrap();
    let variables = values["internal-router"]["env"].as_object().unwrap();
    let variables: Vec<_> = variables.iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap())).collect();
    let printed = run_with(&["config", "--nginx", "-"], &variables, RUNTIME_NGINX).unwrap().0;
    let local = replaced.iter().fold(printed, |text, (written, local)| text.replace(written, local));
    Router::serve("--config", &local, &["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
}

#[test]
fn the_finished_runtimes_values_draw_no_warning() {
    run(&["check", "--strict", "--values", FINISHED_VALUES]).unwrap();
}

#[test]
fn a_finished_runtime_has_argo_cd_sign_in_a_rate_limit_and_a_spool_together() {
    let behind_the_tunnel = std::fs::read_to_string(FINISHED_VALUES).unwrap();
    let behind_an_ingress = behind_the_tunnel.replace("# trustedProxies: [10.1.0.0/16]", "trustedProxies: [127.0.0.1]");
    for (values, client) in [(behind_the_tunnel, "127.0.0.1"), (behind_an_ingress, "192.0.2.7")] {
        let (folder, services) = (Folder::new(), Upstream::ok());
        let oauth2 = Upstream::answering(|request, out| match request.header("cookie") {
            Some("session=1") => _ = out.reply(202, "X-Auth-Request-User: ci-bot\r\n", ""),
            _ if request.target().starts_with("/workflows/oauth2/start") => _ = out.reply(200, "", "start"),
            _ => _ = out.reply(401, "", ""),
        });
        let source = Upstream::answering(|request, out| {
            out.reply(if request.target().ends_with("/down") { 503 } else { 200 }, "", "");
        });
        let replaced = [
            (WORKFLOWS, &*services.url()),
            ("http://cap-app-proxy:3017", &services.url()),
            ("http://argo-cd-server", &services.url()),
            ("http://oauth2-proxy:4180", &oauth2.url()),
            ("-eventsource-svc.{1}.svc.cluster.local", &format!(":{}", source.address.port())),
            ("/var/log/nginx", folder.0.path().to_str().unwrap()),
            ("rate: 50/s", "rate: 1/h"),
            ("burst: 200", "burst: 2"),
        ];
        let router = finished_runtime(&values, &replaced);
        for name in ["flooded", "quiet", "down"] {
            router.dns.set(&format!("{name}.runtime.svc.cluster.local"), &["127.0.0.1"]);
        }

        let visit = |path: &str, header: &str| {
            router.ask("GET", path, &format!("X-Forwarded-For: 192.0.2.7\r\n{header}\r\n"), b"")
        };
        assert_eq!(["/argocd/", "/app-proxy"].map(|path| router.get(path).status()), [200, 200]);
        let stranger = visit("/workflows/", "Accept: text/html");
        assert_eq!((stranger.status(), oauth2.last().header("x-real-ip")), (302, Some(client)));
        assert_eq!(router.get(stranger.header("location").unwrap()).text(), "start");
        assert_eq!(visit("/workflows/", "Cookie: session=1").status(), 200);
        assert_eq!(services.last().header("x-auth-request-user"), Some("ci-bot"));

        let post = |name| router.ask("POST", &format!("/webhooks/ci/{name}"), "", b"{}").status();
        assert_eq!(["flooded", "flooded", "flooded", "quiet", "down"].map(post), [200, 200, 429, 200, 202]);
    }
}
