use internal_router::config::from_native;

use crate::support::*;

/// `yaml` has UPSTREAM for the upstream's URL.
fn start(upstream: &Upstream, yaml: &str) -> Router {
    Router::native(&yaml.replace("UPSTREAM", &format!("'{}'", upstream.url())))
}

#[test]
fn variables_and_maps_read_the_request() {
    let router = Router::native(
        "maps:
           tier: {from: '{arg.plan}', values: {Gold: high, '': none}, patterns: [{regex: '^v(\\d)', value: 'level {1}'}], default: '{var.other}'}
           other: {from: '{cookie.who}', default: 'for {cookie.who}'}
         \nroutes: [{name: a, prefix: /, respond: {body: '{var.tier}|{request.protocol}|{path.decoded}|{peer.addr}|{server.port}'}}]",
    );
    let tier = |query: &str| router.ask("GET", &format!("/{query}"), "Cookie: a=b; who=ann\r\n", b"").text();
    let tiers =
        ["?x=1&plan=gold", "", "?plan=v2", "?plan=z"].map(|query| tier(query).split('|').next().unwrap().to_owned());
    assert_eq!(tiers, ["high", "none", "level 2", "for ann"]);
    assert_eq!(tier("a%2Fb"), format!("none|HTTP/1.1|/a/b|127.0.0.1|{}", router.address.port()));
}

#[test]
fn conditions_choose_what_is_set_and_answered() {
    let upstream = Upstream::ok();
    let router = start(
        &upstream,
        "routes:
          - name: app
            prefix: /
            upstream: UPSTREAM
            setHeaders: {X-Team: '{var.team}'}
            steps:
              - set: {team: nobody}
              - if: {value: '{header.x-user}', matches: '@(\\w+)$'}
                set: {team: '{1}'}
              - if: {value: '{path}', matches: ^/admin/}
                steps:
                  - {if: {value: '{var.team}', equals: ops, not: true}, respond: {status: 403, body: closed}}
              - if: {value: '{arg.ping}'}
                respond: {body: pong}
                responseHeaders: [{name: X-Step, value: ping}]",
    );
    assert_eq!((router.get("/?ping=0").status(), upstream.last().header("x-team")), (200, Some("nobody")));
    assert_eq!(router.get("/?ping=1").header("x-step"), Some("ping"));
    for path in ["/admin/x", "/%61dmin/x", "//admin/x", "/admin%2Fx", "/y%2F..%2Fadmin/x"] {
        assert_eq!(router.get(path).text(), "closed", "{path}");
    }
    assert_eq!(router.ask("GET", "/admin/x", "X-User: a@ops\r\n", b"").text(), "upstream");
    assert_eq!(upstream.last().header("x-team"), Some("ops"));
}

#[test]
fn rewrites_route_again_stay_or_redirect() {
    let upstream = Upstream::ok();
    let router = start(
        &upstream,
        "steps:
          - {rewrite: {regex: '^/moved(.*)', to: '/{1}'}, redirect: 301}
          - {rewrite: {regex: '^/v1/(?<rest>.*)', to: '/old/{rest}?v=1'}}
          - {if: {value: '{path}', matches: z$}, respond: {status: 503}}
         \nroutes:
          - {name: old, prefix: /old, respond: {status: 404}, denyPaths: [/old/no], steps: [{rewrite: {regex: '^/old(.*)', to: '/inner{1}'}}]}
          - {name: inner, prefix: /inner, internal: true, stripPrefix: true, upstream: UPSTREAM, setHeaders: {X-Was: '{requestUri} {rest}'}}
          - {name: stay, prefix: /stay, stripPrefix: true, upstream: UPSTREAM, steps: [{rewrite: {regex: ^/stay/a, to: '/old/b?'}, then: stay}]}
          - {name: named, prefix: /named, respond: {status: 404}, steps: [{route: inner}]}
          - {name: round, prefix: /round, respond: {}, steps: [{rewrite: {regex: ^, to: /round}, then: reroute}]}",
    );
    let sent = |path: &str| (router.get(path).status() == 200).then(|| upstream.last().target().to_owned());
    assert_eq!(sent("/v1/a%2Fb?q").unwrap(), "/a%2Fb?v=1&q");
    assert_eq!(upstream.last().header("x-was"), Some("/v1/a%2Fb?q a%2Fb"));
    assert_eq!(["/stay/a?q", "/stay/c", "/named/x"].map(|path| sent(path).unwrap()), ["/old/b", "/c", "/named/x"]);
    assert_eq!(
        ["/inner/x", "/old/no", "/old/no%2Fx", "/round", "/z"].map(|path| router.get(path).status()),
        [404, 403, 403, 500, 503]
    );
    router.line("rewrite_loop");
    assert_eq!(router.get("/healthz").status(), 200);
    assert_eq!(router.get("/moved/evil.example?q").header("location"), Some("/evil.example?q"));
    assert_eq!(router.json("/v1/a%2Fb")["route"], "inner");
}

#[test]
fn another_reading_is_refused_by_its_own_routes_steps() {
    let upstream = Upstream::ok();
    let router = start(
        &upstream,
        "routes:
          - {name: admin, prefix: /admin, upstream: UPSTREAM, steps: [{if: {value: '{header.key}', not: true}, respond: {status: 401}}]}
          - {name: all, prefix: /, upstream: UPSTREAM}",
    );
    assert_eq!((router.get("/admin%2Fx").status(), upstream.opened()), (403, 0));
    assert_eq!(router.ask("GET", "/admin%2Fx", "Key: 1\r\n", b"").status(), 200);
}

#[test]
fn a_request_chooses_a_listed_host_or_one_label() {
    let file = "maps: {host: {from: '{arg.to}', values: {a: a.team.svc, none: ''}, default: '{arg.to}'}}
routes: [{name: all, prefix: /, upstream: 'http://{var.host}:81'}]";
    let folder = Folder::new();
    let path = folder.file("router.yaml", file);
    let to = |value: &str| explain(&["--config", &path], &format!("/?to={value}"));
    assert_eq!([to("a"), to("b")], ["http://a.team.svc:81/?to=a", "http://b:81/?to=b"]);
    for value in ["b.team.svc", "b:82", "u@b", "none"] {
        assert!(to(value).starts_with("404"), "{value}");
    }
}

#[test]
fn access_rules_can_be_for_some_methods() {
    let upstream = Upstream::ok();
    let router =
        proxy_to(&upstream, "access: [{allow: 127.0.0.1, methods: [PUT]}, {deny: all, exceptMethods: [GET]}]", "");
    assert_eq!(["GET", "PUT", "DELETE"].map(|method| router.ask(method, "/", "", b"").status()), [200, 200, 403]);
}

#[test]
fn trusted_proxies_name_the_client_in_the_header_that_is_asked_for() {
    let client = |setting: &str| {
        let route = "routes: [{name: a, prefix: /, respond: {body: '{remoteAddr}'}}]";
        let router = Router::native(&format!("trustedProxies: [127.0.0.1, 10.0.0.0/8]\nrealIp: {setting}\n{route}"));
        router.ask("GET", "/", "X-Forwarded-For: 192.0.2.1, 10.0.0.1\r\nX-Real-IP: 192.0.2.2\r\n", b"").text()
    };
    assert_eq!(
        ["{}", "{recursive: false}", "{header: X-Real-IP}", "{enabled: false}"].map(client),
        ["192.0.2.1", "10.0.0.1", "192.0.2.2", "127.0.0.1"]
    );
}

#[test]
fn a_prefix_that_overrides_add_within_a_regex_wins() {
    let folder = Folder::new();
    let file = folder.file("default.conf", RUNTIME_NGINX);
    let overrides =
        "routes: [{name: github, prefix: /webhooks/ci/github, upstream: 'http://gh', allowFrom: [192.0.2.0/24]}]";
    let from = |address, path| explain(&["--nginx", &file, "--overrides", overrides, "--from", address], path);
    for path in ["/webhooks/ci/github", "/webhooks/ci/github/push", "/webhooks/ci/%67ithub/push"] {
        assert!(from("198.51.100.1", path).starts_with("403"), "{path}");
    }
    assert_eq!(from("192.0.2.1", "/webhooks/ci/github"), "http://gh/webhooks/ci/github");
    assert!(from("198.51.100.1", "/webhooks/ci/gitlab").contains("gitlab-eventsource-svc"));
}

#[test]
fn mistakes_get_a_line_and_a_cause() {
    let route = |keys: &str| format!("routes:\n  - {{name: a, prefix: /, {keys}}}");
    let responding = |keys: &str| route(&format!("respond: {{}}, {keys}"));
    let cases = [
        (responding("steps: [{route: b}]"), "there is no route `b`"),
        (responding("steps: [{respond: {}, set: {a: b}}]"), "a step takes one of"),
        (responding("steps: [{rewrite: {regex: a, to: 'https://b/'}}]"), "needs `redirect`"),
        (responding("steps: [{set: {team: a}}, {if: {value: '{var.taem}'}}]"), "unknown variable {var.taem}"),
        (responding("forwardAuth: {}"), "expected one of `url` and `uri`"),
        (responding("forwardAuth: {url: 'http://{a}/'}"), "a fixed host"),
        (responding("forwardAuth: {uri: ask}"), "starts with a slash"),
        (responding("onError: [{statuses: [404]}]"), "expected one of `route` and `uri`"),
        (responding("onError: [{statuses: [404], uri: /, status: same}]"), "a status or `keep`"),
        (responding("setResponseHeaders: {Content-Length: 1}"), "sets Content-Length itself"),
        (route("respond: {bodyFile: missing.html}"), "`bodyFile`: missing.html"),
        (route("files: {root: ., index: [../x]}"), "the names of files"),
        ("maps:\n  a: {from: '{var.b}'}\n  b: {from: x, default: '{var.a}'}".into(), "reads itself"),
        (route("upstream: 'http://{var.a}'") + "\nmaps: {a: {from: x, default: 'b:80'}}", "but can be \"b:80\""),
    ];
    for (file, cause) in cases {
        let error = from_native("file", &file).unwrap_err().to_string();
        assert!(error.starts_with("file:2:") && error.contains(cause), "{error}");
    }
}
