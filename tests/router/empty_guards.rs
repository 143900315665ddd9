//! A guard that is written but empty, as a template may render it, closes or stops the load.

use crate::support::*;

const DENIED: &str = "403 Forbidden: this client address is not allowed";

/// The ways to give the route `workflows` these keys: in a native file, in what `config` prints for that, and in
/// overrides over each other source. `check` gets the arguments of each.
fn in_every_source(keys: &str, check: impl Fn(&[&str])) {
    let folder = Folder::new();
    let overrides = format!("routes:\n- name: workflows\n  {keys}\n");
    let file = folder.file("router.yaml", format!("{overrides}  prefix: /workflows/\n  upstream: http://argo\n"));
    check(&["--config", &file]);
    if let Ok(printed) = run(&["config", "--config", &file]) {
        check(&["--config", &folder.file("printed.yaml", printed)]);
    }
    check(&["--overrides", &overrides]);
    check(&["--nginx", &folder.file("default.conf", RUNTIME_NGINX), "--overrides", &overrides]);
    check(&["--values", &folder.file("values.yaml", "{}"), "--overrides", &overrides]);
}

fn assert_closed(key: &str, answer: &str) {
    for value in ["", " []", " null"] {
        in_every_source(&format!("{key}:{value}"), |source| {
            assert_eq!(explain(source, "/workflows/a"), answer, "{source:?}");
            let (_, warnings) = run_with(&[&["check"], source].concat(), &[], "").unwrap();
            assert!(warnings.contains(&format!("route `workflows` has an empty `{key}`")), "{warnings}");
        });
    }
}

#[test]
fn an_empty_allow_from_lets_nobody_in() {
    assert_closed("allowFrom", DENIED);
    let upstream = Upstream::ok();
    assert_eq!(proxy_to(&upstream, "allowFrom: []", "").get("/").status(), 403);
    assert_eq!(upstream.opened(), 0);
}

#[test]
fn overrides_open_a_route_only_by_naming_everybody() {
    let folder = Folder::new();
    let file =
        folder.file("router.yaml", "routes: [{name: a, prefix: /, allowFrom: [10.0.0.1], upstream: 'http://a'}]");
    let with =
        |list| explain(&["--config", &file, "--overrides", &format!("routes: [{{name: a, allowFrom: {list}}}]")], "/");
    assert_eq!([with("[]"), with("[all]")], [DENIED, "http://a/"]);
}

#[test]
fn access_without_a_deny_admits_only_those_that_it_names() {
    assert_closed("access", DENIED);
    in_every_source("access: [{allow: 10.0.0.0/8}]", |source| {
        assert_eq!(explain(source, "/workflows/a"), DENIED);
        assert!(explain(&[source, &["--from=10.0.0.1"]].concat(), "/workflows/a").starts_with("http://"));
    });
    in_every_source("access: [{allow: 10.0.0.1}, {deny: 10.0.0.0/8}]", |source| {
        assert!(explain(source, "/workflows/a").starts_with("http://"));
    });
}

#[test]
fn allow_without_a_deny_keeps_nobody_out_of_an_nginx_file() {
    let folder = Folder::new();
    let text = "server { allow 10.0.0.0/8;
        location /a { proxy_pass http://a; }
        location /b { deny all; limit_except GET { allow 10.0.0.0/8; } proxy_pass http://b; } }";
    let nginx = ["--nginx", &folder.file("default.conf", text), "--argocd=http://cd/cd"];
    let printed = ["--config", &folder.file("printed.yaml", run(&[&["config"], &nginx[..]].concat()).unwrap())];
    for source in [&nginx[..], &printed] {
        assert_eq!(["/a", "/cd", "/b"].map(|path| explain(source, path)), ["http://a/a", "http://cd/cd", DENIED]);
        assert_eq!(explain(&[source, &["-XPOST"]].concat(), "/b"), "http://b/b");
    }
}

#[test]
fn a_route_with_empty_hosts_takes_no_request() {
    assert_closed("hosts", "404 Not Found: no route takes this path");
}

#[test]
fn a_guard_without_its_value_is_an_error() {
    let of_routes = [
        "forwardAuth:",
        "rateLimit:",
        "concurrency: null",
        "site:",
        "redirectToHttps:",
        "tls: {ca: }",
        "access: [{allow: all, methods: []}]",
        "byMethod: {DELETE: {respond: }}",
        "steps: [{if: , then: stay}]",
        "steps: [{if: {value: '{arg.a}'}, respond: }]",
        "steps: [{if: {value: '{arg.a}'}, route: }]",
        "steps: [{if: {value: '{header.token}', equals: , not: true}, respond: {status: 403}}]",
        "steps: [{if: {value: '{header.token}', matches: , not: true}, respond: {status: 403}}]",
    ];
    let assert_refused = |source: &[&str], line: u32| {
        let error = run(&[&["check"], source].concat()).unwrap_err();
        assert!(error.contains(&format!(":{line}: `")) && error.contains("`: expected a value"), "{source:?}: {error}");
    };
    for keys in of_routes {
        in_every_source(keys, |source| assert_refused(source, 3));
    }
    for keys in ["tls: ", "redirectToHttps: ", "tls: {certificates: [{cert: a, key: b}], clientCa: }"] {
        assert_refused(&["--overrides", &format!("listen:\n- address: ':8443'\n  {keys}")], 3);
    }
    in_every_source("forwardAuth: {}", |source| {
        assert!(run(&[&["check"], source].concat()).unwrap_err().contains("expected one of `url` and `uri`"));
    });
}
