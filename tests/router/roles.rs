//! The names `app-proxy`, `workflows`, `events` and `argocd` mean the runtime's routes, and no other name gives a role.

use internal_router::config::{Config, Files, Inputs, Options, Source, from_native, to_native};
use serde_json::Value;

use crate::support::*;

const SOURCES: &str = "location ~ /webhooks/([^/]+)/([^/]+) { proxy_pass http://$2-eventsource-svc.$1.svc; }";

fn from_nginx(text: &str, overrides: &str) -> Config {
    let folder = Folder::new();
    let source = Source::Nginx(folder.file("default.conf", text).into());
    let options = Options { overrides: Some(overrides.into()), ..Options::default() };
    Inputs { source, options }.load(&mut Files::default()).unwrap()
}

fn spooled(config: &Config) -> Vec<&str> {
    config.routes.iter().filter(|route| route.is_spooled()).map(|route| route.name.as_str()).collect()
}

fn printed(arguments: &[&str]) -> Value {
    serde_saphyr::from_str(&run(&[&["config"], arguments].concat()).unwrap()).unwrap()
}

#[test]
fn the_runtimes_names_mean_its_routes_whatever_stands_above_them() {
    let others = "location /events/ { proxy_pass http://feed; }
        location = /workflows { return 302 /workflows/; }
        location @app_proxy { proxy_pass http://other; }
        location /healthz";
    let text = RUNTIME_NGINX.replacen("location /healthz", others, 1);
    let config = from_nginx(
        &text,
        "routes: [{name: events, bodySize: 1}, {name: workflows, bodySize: 1}, {name: app-proxy, bodySize: 1}]",
    );
    let changed = config.routes.iter().filter(|route| route.body_size.is_some());
    assert_eq!(
        changed.map(|route| (route.name.as_str(), route.path_text().unwrap())).collect::<Vec<_>>(),
        [("events", "/webhooks/([^/]+)/([^/]+)"), ("workflows", "/workflows/"), ("app-proxy", "/app-proxy")]
    );
    assert_eq!(spooled(&config), ["events"]);
    assert!(config.origins.notes[0].contains("the route for /events/ is named `location-events`"));
    assert_eq!(spooled(&from_nginx("server { location /events/ { proxy_pass http://feed; } }", "")), [""; 0]);
}

#[test]
fn an_override_reaches_the_runtimes_route_in_every_server() {
    let server =
        |port| format!("server {{ listen {port}; {SOURCES} location /workflows/ {{ proxy_pass http://w; }} }}");
    let (folder, text) = (Folder::new(), server(81) + &server(82));
    let overrides = "routes: [{name: workflows, allowFrom: [10.0.0.1]}, {name: argocd, allowFrom: [10.0.0.1]}]";
    let source = ["--nginx", &folder.file("default.conf", &text), "--argocd=http://cd/cd", "--overrides", overrides];
    for url in ["http://a:81/workflows/", "http://a:82/workflows/", "http://a:81/cd", "http://a:82/cd"] {
        assert!(explain(&source, url).starts_with("403"), "{url}");
    }
    let config = from_nginx(&text, "");
    assert_eq!(spooled(&config), ["events", "events-2"]);
    assert_eq!(from_native("printed", &to_native(&config).unwrap()).unwrap(), config);
}

#[test]
fn a_native_route_takes_webhooks_only_as_events_or_with_spool() {
    let file = "routes:
  - {name: events, prefix: /a, upstream: 'http://a'}
  - {name: events-api, prefix: /b, upstream: 'http://a'}
  - {name: events-feed, prefix: /c, upstream: 'http://a', spool: false}
  - {name: billing, prefix: /d, upstream: 'http://a', spool: true}";
    let config = from_native("f", file).unwrap();
    assert_eq!(spooled(&config), ["events", "billing"]);
    assert_eq!(config.routes.iter().filter(|route| route.takes_webhooks()).count(), 2);
    let (_, notes) = run_with(&["check", "--strict", "--config", "-"], &[], file).unwrap();
    assert!(notes.starts_with("note: standard input:3: route `events-api` takes no webhooks"), "{notes}");
    assert_eq!(notes.lines().count(), 1);
}

#[test]
fn a_declared_role_counts_as_the_name_does_and_cannot_contradict_it() {
    let route = |keys: &str| from_native("f", &format!("routes: [{{prefix: /, upstream: 'http://a', {keys}}}]"));
    let counted = &route("name: events-direct, role: events, spool: false").unwrap().routes[0];
    assert!(counted.takes_webhooks() && !counted.is_spooled());
    assert!(route("name: argocd, role: events").unwrap_err().to_string().contains("no other `role`"));
}

#[test]
fn a_post_to_a_route_that_only_sounds_like_events_is_not_stored() {
    let (folder, (_reserved, down)) = (Folder::new(), closed_port());
    let locations = format!("server {{ location /events/ {{ proxy_pass http://{down}; }} {SOURCES} }}");
    let router = Router::serve("--nginx", &locations, &["--spool", folder.0.path().to_str().unwrap()]);
    assert_eq!(router.ask("POST", "/events/a", "", b"{}").status(), 502);
}

#[test]
fn the_event_sources_keep_their_role_at_another_upstream() {
    let config = from_nginx(RUNTIME_NGINX, "routes: [{name: events, upstream: 'http://webhooks'}]");
    assert_eq!(spooled(&config), ["events"]);
}

#[test]
fn the_options_for_argo_cd_leave_other_routes_alone() {
    let folder = Folder::new();
    let native = folder.file("router.yaml", "routes: [{name: argocd-docs, prefix: /docs, upstream: 'https://docs'}]");
    let routes = &printed(&["--config", &native, "--argocd=https://cd/cd", "--argocd-insecure"])["routes"];
    assert!(routes[0]["tls"].is_null() && routes[1]["tls"]["insecure"] == true, "{routes}");

    let text = "server { location = /argocd { return 302 /argocd/; } location /argocd/ { deny 10.0.0.1; proxy_pass http://old; } }";
    let source = ["--nginx", &folder.file("default.conf", text), "--argocd=http://new/argocd"];
    assert_eq!(
        ["/argocd", "/argocd/a"].map(|path| explain(&source, path)),
        ["302 Found, to /argocd/", "http://new/argocd/a"]
    );
    assert!(explain(&[&source[..], &["--from=10.0.0.1"]].concat(), "/argocd/a").starts_with("403"));
}

#[test]
fn a_route_that_gets_another_upstream_keeps_every_other_key() {
    let mut file: Value = serde_saphyr::from_str(include_str!("../fixtures/native/every-key.yaml")).unwrap();
    let (folder, mut routes) = (Folder::new(), file["routes"].as_array().unwrap().clone());
    routes.iter_mut().filter(|route| route["name"] == "argocd").for_each(|route| route["name"] = "former".into());
    // The option's URL cannot hold the captures of a prefix.
    let is_movable = |route: &&Value| {
        route["enabled"] != false
            && route["upstream"].is_string()
            && route["prefix"].as_str().is_some_and(|prefix| !prefix.contains('{'))
    };
    let mut moved = 0;
    for route in routes.iter().filter(is_movable) {
        let mut twin = route.clone();
        (twin["name"], twin["role"]) = ("argocd".into(), "argocd".into());
        file["routes"] = [vec![twin], routes.clone()].concat().into();
        let path = folder.file("router.yaml", file.to_string());
        let option = format!("--argocd=http://new{}", route["prefix"].as_str().unwrap());
        let (before, after) = (printed(&["--config", &path]), printed(&["--config", &path, &option]));
        for (key, value) in before["routes"][0].as_object().unwrap().iter().filter(|(key, _)| *key != "upstream") {
            assert_eq!(&after["routes"][0][key], value, "{key}");
        }
        assert_eq!(after["routes"][0]["upstream"], "http://new");
        moved += 1;
    }
    assert!(moved > 0);
    let hidden = "routes: [{name: argocd, prefix: /argocd, internal: true, bodySize: 1KiB, upstream: 'http://old'}]";
    let route = &printed(&["--config", &folder.file("router.yaml", hidden), "--argocd=http://new/cd"])["routes"][0];
    assert!(route["internal"] == true && route["bodySize"] == "1KiB" && route["prefix"] == "/cd", "{route}");
}

#[test]
fn an_override_for_a_route_that_this_runtime_lacks_is_a_note() {
    let folder = Folder::new();
    let values = folder.file("values.yaml", "argo-workflows: {enabled: false}");
    let overrides = "routes:
- {name: workflows, upstream: 'http://w', denyPaths: [/workflows/metrics]}
- {name: argocd, prefix: /cd, allowFrom: [10.0.0.0/8]}
- {name: events, bodySize: 1MiB}";
    let (routes, notes) =
        run_with(&["check", "--strict", "--values", &values, "--overrides", overrides], &[], "").unwrap();
    for note in ["2: this runtime has no route `workflows`", "3: this runtime has no route `argocd`"] {
        assert!(notes.contains(&format!("note: --overrides:{note}")), "{notes}");
    }
    assert!(!routes.contains("workflows") && !routes.contains("argocd"), "{routes}");

    let resource = "kind: ArgoCD\nmetadata: {name: cd}\nspec: {server: {ingress: true}}";
    let source =
        ["--values", &values, "--overrides", overrides, "--argocd-resource", &folder.file("cd.yaml", resource)];
    assert!(explain(&source, "http://cd/cd/").starts_with("403"));
}

#[test]
fn a_servers_rules_hold_for_argo_cd_however_it_is_added() {
    let folder = Folder::new();
    let text = "server { listen 81; return 403; }
        server { listen 82; deny all; }
        server { listen 83; if ($request_method = DELETE) { return 405; } location /unmatched { return 403; } }";
    let file = folder.file("default.conf", text);
    let resource = folder.file("cd.yaml", "kind: ArgoCD\nmetadata: {name: cd}\nspec: {server: {ingress: true}}");
    for option in ["--argocd=http://a/cd", "--argocd=http://a", &format!("--argocd-resource={resource}")] {
        let source = ["--nginx", &file, option];
        for url in ["http://cd:81/cd", "http://cd:82/cd", "http://cd:83/unmatched"] {
            assert!(explain(&source, url).starts_with("403"), "{option} {url}");
        }
        assert!(explain(&source, "http://cd:83/cd").starts_with("http"), "{option}");
        assert!(explain(&[&source[..], &["-XDELETE"]].concat(), "http://cd:83/cd").starts_with("405"), "{option}");
    }
}
