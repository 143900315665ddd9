use crate::support::*;

fn config(arguments: &[&str], variables: &[(&str, &str)]) -> serde_json::Value {
    serde_saphyr::from_str(&run_with(&[&["config"], arguments].concat(), variables, "").unwrap().0).unwrap()
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let folder = Folder::new();
    let file = folder.file("router.yaml", "workers: 1\nroutes: []");
    assert_eq!(config(&["--config", &file], &[("ROUTER_WORKERS", ""), ("ROUTER_ARGOCD", "")])["workers"], 1);
    assert_eq!(config(&[], &[("ROUTER_CONFIG", &file), ("ROUTER_WORKERS", "2")])["workers"], 2);
    assert_eq!(
        config(&["--config", &file, "--workers=3"], &[("ROUTER_WORKERS", "2"), ("ROUTER_NGINX", "unused")])["workers"],
        3
    );
    assert!(run(&["config", "--config", &file, "--nginx", &file]).unwrap_err().contains("only one of"));
}

#[test]
fn the_ipv6_switch_changes_listeners_alone() {
    let folder = Folder::new();
    let nginx = folder.file("default.conf", RUNTIME_NGINX);
    assert_eq!(config(&["--nginx", &nginx], &[])["listen"][0], "0.0.0.0:8080");
    assert_eq!(config(&["--nginx", &nginx], &[("ROUTER_IPV6", "true")])["listen"][0], ":8080");
    assert_eq!(config(&["--ipv6=false"], &[])["listen"][0], "0.0.0.0:8080");

    let router = Router::serve("--config", "routes: []", &["--listen", "localhost:0"]);
    let statuses: Vec<_> = router
        .listening("listen")
        .into_iter()
        .map(|at| Connection::over(Connection::tcp(at)).get("/healthz").status())
        .collect();
    assert_eq!(statuses, [200, 200]);
}

#[test]
fn overrides_merge_over_the_source_with_routes_by_name() {
    let overrides = "
timeouts: {connect: 1s}
dns:
routes:
  - {name: workflows, denyPaths: [/workflows/metrics], stripPrefix: false}
  - {name: argocd, timeouts: {connect: 2s}, exact: /cd}
  - {name: events, enabled: false}
  - {name: extra, prefix: /extra, respond: {body: yes}}";
    let config = config(&[], &[("ROUTER_OVERRIDES", overrides)]);
    assert_eq!([&config["timeouts"]["connect"], &config["timeouts"]["response"]], ["1s", "1m"]);
    assert_eq!(config["dns"]["service"][0], "kube-dns.kube-system.svc.cluster.local");
    let routes = &config["routes"];
    assert_eq!([1, 2, 3].map(|at| &routes[at]["name"]), ["workflows", "argocd", "extra"]);
    assert_eq!([&routes[1]["upstream"], &routes[1]["denyPaths"][0]], ["http://argo-server:2746", "/workflows/metrics"]);
    assert_eq!(
        [&routes[2]["timeouts"]["connect"], &routes[2]["timeouts"]["response"], &routes[3]["respond"]["body"]],
        ["2s", "1h", "yes"]
    );
    assert!(routes[1]["stripPrefix"].is_null() && routes[2]["prefix"].is_null());

    for misspelt in ["allowFrom: [10.0.0.0/8]", "enabled: false"] {
        let error = run(&["check", "--overrides", &format!("routes: [{{name: workflow, {misspelt}}}]")]).unwrap_err();
        assert!(
            error.contains("--overrides:1: there is no route `workflow` to change; did you mean `workflows`?"),
            "{error}"
        );
    }
}

#[test]
fn argo_cd_is_routed_only_when_asked() {
    let folder = Folder::new();
    let nginx = folder.file("default.conf", RUNTIME_NGINX);
    assert!(explain(&["--nginx", &nginx], "/argocd/").starts_with("404"));
    assert!(run(&["check", "--nginx", &nginx, "--argocd"]).unwrap_err().contains("--argocd=http://"));
    let at_root = ["--nginx", &nginx, "--argocd=http://cd:81"];
    assert_eq!(explain(&at_root, "/applications"), "http://cd:81/applications");
    assert!(explain(&at_root, "/webhooks/a/b").contains("eventsource"));
    assert!(explain(&[], "/argocdx").starts_with("404"));
}

#[test]
fn explain_takes_a_host_a_method_and_headers() {
    let out = run(&[
        "explain",
        "--host",
        "cd.example",
        "-X",
        "POST",
        "-H",
        "Content-Type: application/grpc",
        "/session.SessionService/Create",
    ])
    .unwrap();
    for line in ["route:      argocd", "native gRPC", "Host:       cd.example", "protocol:   HTTP/2"] {
        assert!(out.contains(line), "{out}");
    }
}

#[test]
fn check_warns_of_routes_that_cannot_win_or_take_too_much() {
    let routes = "routes:
  - {name: api, prefix: /api, upstream: 'http://a', denyPaths: [/metrics]}
  - {name: twin, prefix: /api, upstream: 'http://a'}
  - {name: loose, regex: '/hooks/\\w+', upstream: 'http://a'}
  - {name: hidden, prefix: /hooks/ci, upstream: 'http://a'}
  - {name: late, regex: '^/hooks/(a|b)$', upstream: 'http://a'}
  - {name: elsewhere, prefix: /api, final: true, hosts: [b.example], upstream: 'http://a'}";
    let (_, warnings) = run_with(&["check", "--config", "-"], &[], routes).unwrap();
    let expected = [
        ":2: route `api` denies /metrics",
        ":3: route `twin` can never win: `api`",
        ":4: route `loose` has an unanchored",
        ":5: route `hidden` can never",
        ":6: route `late` can never",
    ];
    assert_eq!(warnings.lines().count(), expected.len(), "{warnings}");
    assert!(expected.iter().all(|text| warnings.contains(text)), "{warnings}");
    assert_eq!(run_with(&["check"], &[], "").unwrap().1, "");
}

#[test]
fn a_bad_file_serves_nothing() {
    let folder = Folder::new();
    let error = run(&["serve", "--nginx", &folder.file("default.conf", "server {\n auth_basic on;\n}")]).unwrap_err();
    assert!(error.contains("default.conf:2: `auth_basic`") && !error.contains("listening"), "{error}");
    assert!(run(&["serve", "--config", "no-such-file"]).unwrap_err().contains("no-such-file: "));
}

#[test]
fn help_version_and_completions_work() {
    assert!(run(&["--version"]).unwrap().contains(env!("CARGO_PKG_VERSION")));
    assert!(run(&["serve", "--help"]).unwrap().contains("ROUTER_ARGOCD"));
    assert!(run(&["completions", "bash"]).unwrap().contains("--argocd-resource"));
}

#[test]
fn the_argocd_option_keeps_the_guards_of_the_route_that_it_moves() {
    let folder = Folder::new();
    let file = folder.file(
        "router.yaml",
        "routes:
  - name: argocd
    prefix: /argocd
    upstream: http://old
    steps: [{if: {value: '{arg.admin}'}, respond: {status: 403}}]
    byMethod: {DELETE: {respond: {status: 405}}}
    rateLimit: {rate: 7/s}
    concurrency: {max: 9}",
    );
    let moved = ["--config", &file, "--argocd=http://new/cd"];
    assert_eq!(explain(&moved, "/cd/a"), "http://new/cd/a");
    assert!(explain(&moved, "/cd/a?admin=1").starts_with("403"));
    assert!(explain(&[&moved[..], &["-X", "DELETE"]].concat(), "/cd/a").starts_with("405"));
    let effective = run(&[&["config"], &moved[..]].concat()).unwrap();
    assert!(effective.contains("7/s") && effective.contains("max: 9"), "{effective}");
}

#[test]
fn listen_cannot_replace_a_listener_that_asks_for_certificates() {
    let file = "listen: [{address: ':8443', tls: {certificates: [{cert: a, key: b}], clientCa: c}}]";
    let error = run_with(&["check", "--config", "-", "--listen=:8443"], &[], file).unwrap_err();
    assert!(error.contains("--listen: it would replace a listener with `clientCa`"), "{error}");
}

#[test]
fn explain_names_each_header_that_is_set_once() {
    let file =
        "routes: [{name: a, prefix: /, upstream: 'http://a', forwardAuth: {url: 'http://b', copyHeaders: [X-User]}}]";
    let (out, _) = run_with(&["explain", "--config", "-", "/"], &[], file).unwrap();
    assert_eq!(out.matches("x-user").count(), 1, "{out}");
}
