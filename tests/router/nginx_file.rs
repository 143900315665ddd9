//! Real nginx judges these meanings in the acceptance tests.

use internal_router::config::{from_native, nginx, to_native, validate};
use proptest::prelude::any;
use proptest::sample::select;

use crate::support::*;

fn goes(locations: &str, path: &str) -> String {
    explain(&["--nginx", &Folder::new().file("default.conf", format!("server {{ listen 8080; {locations} }}"))], path)
}

#[test]
fn the_runtimes_file_routes_all_of_its_services() {
    let folder = Folder::new();
    let source = ["--nginx", &folder.file("default.conf", RUNTIME_NGINX), "--argocd=http://argocd-server/cd/"];
    let cases = [
        ("/app-proxy/api?a", "http://cap-app-proxy:3017/app-proxy/api?a"),
        ("/app-proxyx", "http://cap-app-proxy:3017/app-proxyx"),
        ("/workflows/artifact-files/x%2Fy", "http://argo-server:2746/artifact-files/x%2Fy"),
        ("/workflows", "301 Moved Permanently, to /workflows/"),
        ("/x/webhooks/ci/github/push", "http://github-eventsource-svc.ci.svc.cluster.local/x/webhooks/ci/github/push"),
        ("/cd/webhooks/a/b", "http://argocd-server/cd/webhooks/a/b"),
        ("/healthzx", "200 OK"),
    ];
    for (path, expected) in cases {
        assert_eq!(explain(&source, path), expected);
    }
}

#[test]
fn proxy_pass_and_rewrite_mean_what_they_do_in_nginx() {
    let cases = [
        ("location /a/ { proxy_pass http://b/; }", "/a/x%2F?q", "http://b/x%2F?q"),
        ("location /a { proxy_pass http://b/; }", "/a/x", "http://b//x"),
        ("location /a/ { proxy_pass http://b/c; }", "/a/x", "http://b/cx"),
        (
            "location /a { proxy_pass http://b/c/; }",
            "/a../x",
            "400 Bad Request: the path is malformed, or climbs out of its root",
        ),
        ("location = /a { proxy_pass http://b/c; }", "/a?q", "http://b/c?q"),
        ("location /a/ { rewrite /a(/|$)(.*) /$2 break; proxy_pass http://b/ignored/; }", "/a/x", "http://b/x"),
        (
            "location /a/ { rewrite ^/a/(x.*) /y/$1?z break; proxy_pass http://b; }",
            "/a/%78%2F?q",
            "http://b/y/%78%2F?z&q",
        ),
        ("location /a/ { rewrite ^/a/(.*) /y?q=$1 break; proxy_pass http://b; }", "/a/c+d&e", "http://b/y?q=c%2Bd%26e"),
        ("location /a/ { rewrite ^/a/x /y? break; proxy_pass http://b; }", "/a/x?q", "http://b/y"),
        ("location ~* ^/A/(?<host>[^/]+)/(.*) { proxy_pass http://$host:81/$2; }", "/a/b/c?q", "http://b:81/c"),
        ("location ~ ^/a(/.*) { proxy_pass http://b$1$is_args$args; }", "/a/c?q", "http://b/c?q"),
        ("location ~ ^/(a) { proxy_pass http://$1$request_uri; }", "/a/c?q", "http://a/a/c?q"),
        ("location ^~ /a { proxy_pass http://b; } location ~ x { return 403; }", "/a/x", "http://b/a/x"),
        (
            "location /a { proxy_pass http://b; location /a/b { deny all; } }",
            "/a/b",
            "403 Forbidden: this client address is not allowed",
        ),
        ("location ~ '^/(é|a b)$' { proxy_pass http://b/$1; }", "/%c3%A9", "http://b/%c3%A9"),
        ("location / { proxy_pass http://b; } location ~ \\s { return 403; }", "/a%0Ab", "403 Forbidden"),
        ("deny all; location /a { return 200; }", "/a", "200 OK"),
        ("location /a { internal; proxy_pass http://b; }", "/a", "404 Not Found: no route takes this path"),
        ("location /. { return 403; } location / { proxy_pass http://b; }", "/a", "http://b/a"),
        (
            "location '/a b' { return 301 https://$host$request_uri; }",
            "/a%20b",
            "301 Moved Permanently, to https://localhost/a%20b",
        ),
    ];
    for (locations, path, expected) in cases {
        assert_eq!(goes(locations, path), expected, "{locations}");
    }
}

#[test]
fn a_request_sees_the_locations_of_one_server_only() {
    let servers = "location /a { proxy_pass http://first; } } server { listen 8080; server_name .b.example; location /b { proxy_pass http://second; }";
    let cases = [
        ("http://x/a", "http://first/a"),
        ("http://x/b", "404"),
        ("http://x.b.example/b", "http://second/b"),
        ("http://b.example/a", "404"),
    ];
    for (url, expected) in cases {
        assert!(goes(servers, url).starts_with(expected), "{url}");
    }
}

#[test]
fn a_servers_access_rules_also_guard_argo_cd() {
    let folder = Folder::new();
    let source = [
        "--nginx",
        &folder.file("default.conf", "server { allow 10.0.0.0/8; deny all; location / { return 200; } }"),
        "--argocd=http://cd/cd",
    ];
    assert!(explain(&source, "/cd").starts_with("403"));
    assert_eq!(explain(&[&source[..], &["--from", "10.0.0.1"]].concat(), "/cd"), "http://cd/cd");
}

#[test]
fn while_app_proxy_is_down_the_reply_names_the_callers_origin_alone() {
    let router = Router::serve("--nginx", RUNTIME_NGINX, &[]);
    for (method, status) in [("GET", 502), ("OPTIONS", 204)] {
        let reply = router.ask(method, "/app-proxy/x", "Origin: https://other.example.com\r\n", b"");
        assert_eq!(
            (reply.status(), reply.header("access-control-allow-origin")),
            (status, Some("https://other.example.com"))
        );
        assert_eq!(reply.header("access-control-allow-credentials"), Some("true"));
    }
}

#[test]
fn headers_are_set_only_where_the_file_says_so() {
    let upstream = Upstream::ok();
    let url = upstream.url();
    let text = format!(
        "server {{ proxy_set_header X-Real-IP $remote_addr; add_header X-Outer 1;
           location /outer {{ proxy_pass {url}; }}
           location /inner {{ proxy_pass {url}; proxy_set_header Host $host; add_header X-Inner $http_x_given; }} }}"
    );
    let router = Router::serve("--nginx", &text, &[]);
    assert_eq!(router.get("/outer").header("x-outer"), Some("1"));
    assert_eq!(
        upstream.last().headers,
        [("host".into(), upstream.address.to_string()), ("x-real-ip".into(), "127.0.0.1".into())]
    );
    let reply = router.ask("GET", "/inner", "Host: A.example:1\r\nX-Given: 2\r\n", b"");
    assert_eq!((reply.header("x-outer"), reply.header("x-inner")), (None, Some("2")));
    assert_eq!((upstream.last().header("host"), upstream.last().header("x-real-ip")), (Some("a.example"), None));
}

#[test]
fn variables_are_replaced_only_if_they_are_set() {
    let environment = |name: &str| (name == "PORT").then(|| "80".to_owned());
    assert_eq!(nginx::substitute("$PORT ${PORT}1 $PORTS ${host} $1", environment), "80 801 $PORTS ${host} $1");
}

#[test]
fn what_is_not_understood_is_refused_by_name_and_line() {
    let cases = [
        ("location / {\n auth_basic on; }", "f:3: `auth_basic`: this directive is not supported"),
        (
            "location / {\n proxy_pas http://a; }",
            "f:3: `proxy_pas`: this directive is not supported; did you mean `proxy_pass`?",
        ),
        ("location / { proxy_buffering off\n deny all; }", "f:2: `proxy_buffering`: expected `;` before `deny`"),
        ("location / { proxy_pass http://a }", "f:2: `proxy_pass`: expected `;`"),
        ("location / { proxy_pass http://$UNSET; }", "f:2: `proxy_pass`: $UNSET is neither"),
        ("location / { proxy_pass http://$http_host; }", "cannot be part of an upstream's host"),
        ("location / { rewrite ^ /a later; }", "f:2: `rewrite`: expected last, break, redirect or permanent"),
        ("location / { if (-f /a) { return 403; } }", "f:2: `if`: a test of a file is not supported"),
        (
            "location / { if ($arg_a) { proxy_pass http://a; } }",
            "f:2: `proxy_pass`: this directive is not supported in",
        ),
        ("location / { set $args a; }", "f:2: `set`: changing nginx's own $args"),
        ("location / { set $to $arg_a.example.com; proxy_pass http://$to; }", "$to must be one DNS label"),
        ("location / { set $to $arg_a; proxy_pass $to; }", "$to must be one DNS label"),
        ("location / { try_files $uri =404; proxy_pass http://a; }", "f:2: `try_files`: it is not supported beside"),
        ("location / { limit_req zone=none; }", "f:2: `limit_req`: there is no `limit_req_zone` named"),
        ("location / { error_page 502 = @none; }", "f:2: `error_page`: there is no location @none"),
        ("location /a {}\nlocation /a {}", "f:3: `location`: /a is there already"),
        ("listen 443 quic;", "f:2: `listen`: the parameter \"quic\" is not supported"),
        ("listen 443 ssl;", "f:2: `listen`: expected an `ssl_certificate`"),
        ("location / { return 200 'a; }", "f:2: this quote is never closed"),
        ("location / {", "f:1: this block has no closing `}`"),
        (&"a {".repeat(100_000), "nest too deeply"),
    ];
    for (inside, expected) in cases {
        let error = nginx::parse("f", &format!("server {{\n{inside}\n}}")).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_comment_does_not_silently_swallow_lines_that_end_with_a_carriage_return() {
    let file = "server {\rlocation / { return 200; }\r}\r";
    assert!(nginx::parse("f", file).is_ok());
    let error = nginx::parse("f", &format!("# The router\r{file}")).unwrap_err().to_string();
    assert!(error.contains("f:1: its lines end with a carriage return alone"), "{error}");
}

#[test]
fn check_finds_the_file_in_the_output_of_helm_template() {
    let indented: String = RUNTIME_NGINX.lines().map(|line| format!("    {line}\n")).collect();
    let manifests = format!(
        "---\n# Source: a\nkind: Secret\ndata: {{token: SECRET}}\n---\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  default.conf.template: |\n{indented}---\nkind: Deployment\nspec: {{}}\n"
    );
    assert!(run_with(&["check", "--nginx", "-"], &[], &manifests).unwrap().0.contains("argo-server"));
    let broken = manifests.replace("gzip on", "brotli on");
    let line = broken.lines().position(|line| line.contains("brotli")).unwrap() + 1;
    let error = run_with(&["check", "--nginx", "-"], &[], &broken).unwrap_err();
    assert!(error.contains(&format!("standard input:{line}: `brotli`")), "{error}");
}

#[test]
fn a_guard_that_cannot_be_honoured_stops_the_load() {
    let tls = "listen 443 ssl; ssl_certificate a; ssl_certificate_key b;";
    let zone = "} limit_req_zone $host zone=a:1m rate=1r/s; server {";
    let cases = [
        ("auth_basic staff;", "`auth_basic`"),
        ("satisfy any;", "`satisfy`"),
        ("auth_request /a?b;", "`auth_request`"),
        ("auth_request /a; auth_request off;", "`auth_request`"),
        ("sendfile on\n auth_request /a;", "expected `;` before `auth_request`"),
        ("index a\n deny all;", "expected `;` before `deny`"),
        ("location / { limit_except GET { auth_basic staff; } }", "`auth_basic`"),
        ("location / { if ($arg_a) { deny all; } }", "`deny`"),
        ("location / { set_real_ip_from 10.0.0.1; }", "`set_real_ip_from`"),
        ("set_real_ip_from 10.0.0.1; } server {", "all servers must have the same `set_real_ip_from`"),
        ("listen 80 proxy_protocol;", "`proxy_protocol` needs `set_real_ip_from`"),
        ("include absent.conf;", "`include`"),
        (&format!("{zone} limit_req zone=a; limit_req zone=a burst=1;"), "`limit_req`: only one"),
        (&format!("{tls} ssl_crl c;"), "`ssl_crl`"),
        (&format!("{tls} ssl_protocols TLSv1.3;"), "`ssl_protocols`"),
        (&format!("{tls} ssl_verify_client on;"), "`ssl_verify_client`"),
        (&format!("{tls} }} server {{ {tls} ssl_verify_client on; ssl_client_certificate c;"), "in the same way"),
    ];
    for (inside, expected) in cases {
        let error = nginx::parse("f", &format!("server {{ {inside} }}")).unwrap_err().to_string();
        assert!(error.contains(expected), "{inside}: {error}");
    }
}

#[test]
fn one_run_lists_every_refused_line_once_and_in_order() {
    let text = "events {}\nstream {}\nhttp {\nadd_header A $nothing;\nserver {\nlocation /a {\nsub_filter a b;\n\
                content_by_lua_block { f({';'}) }\n}\nlocation /b { proxy_read_timeout soon; proxy_pass http://b; }\n\
                proxy_cache on;\n}}";
    let error = nginx::parse("f", text).unwrap_err().to_string();
    let starts: Vec<_> = error.lines().map(|line| line.split('`').take(2).collect::<String>()).collect();
    let lines = ["2: stream", "4: add_header", "7: sub_filter", "8: content_by_lua_block", "10: proxy_read_timeout"];
    let expected = lines.iter().chain(&["11: proxy_cache"]).map(|line| format!("f:{line}"));
    assert_eq!(starts, expected.collect::<Vec<_>>());
}

#[test]
fn the_charts_file_and_constant_upstreams_need_no_steps() {
    let constant = "map $http_upgrade $connection { default upgrade; } server { set $ns a.svc; location / { \
                    set $to http://b.$ns; proxy_set_header Connection $connection; proxy_pass $to:81$request_uri; } }";
    for text in [RUNTIME_NGINX, constant] {
        let config = nginx::parse("f", text).unwrap();
        assert!(config.steps.is_empty() && config.maps.is_empty());
        assert!(config.routes.iter().all(|it| it.steps.is_empty() && it.rewrite.is_empty() && it.target.is_none()));
    }
    assert_eq!(nginx::parse("f", constant).unwrap().routes[0].describe_action(), "http://b.a.svc:81");
}

#[test]
fn a_rewrite_loop_is_named() {
    let answer = goes("location /a { rewrite ^ /b; } location /b { rewrite ^ /a last; }", "/a");
    assert!(answer.starts_with("500") && answer.ends_with("routes this request again more than 10 times"), "{answer}");
}

#[test]
fn an_include_cycle_is_named_and_an_error_has_the_included_files_line() {
    let folder = Folder::new();
    let main = folder.file("nginx.conf", "http { server { include a.conf; } }");
    let (first, second) = (folder.file("a.conf", "include b.conf;"), folder.file("b.conf", "\ninclude ./a*.conf;"));
    let error = run(&["check", "--nginx", &main]).unwrap_err();
    assert!(
        error.contains(&format!("b.conf:2: `include`: a file includes itself: {first} includes {second}")),
        "{error}"
    );
    folder.file("b.conf", "\n\nssi on;");
    assert!(run(&["check", "--nginx", &main]).unwrap_err().contains("b.conf:3: `ssi`"));
    folder.file("b.conf", "include /dev/zero;");
    assert!(run(&["check", "--nginx", &main]).unwrap_err().contains("/dev/zero is not a file"));
}

#[test]
fn included_files_are_watched_as_they_come_change_and_go() {
    let router = Router::serve("--nginx", "server { location / { return 404; } include *.inc; }", &[]);
    router.line("no file matches");
    for status in [200, 403] {
        router.folder.file("a.inc", format!("location /a {{ return {status}; }}"));
        until("the included file to apply", || router.get("/a").status() == status);
    }
    std::fs::remove_file(router.folder.0.path().join("a.inc")).unwrap();
    until("the location to go", || router.get("/a").status() == 404);
}

#[test]
fn a_servers_auth_request_also_guards_argo_cd() {
    let upstream = Upstream::ok();
    let text =
        "server { auth_request /check; location = /check { if ($http_x_token = a) { return 204; } return 401; } }";
    let router = Router::serve("--nginx", text, &[&format!("--argocd={}/cd", upstream.url())]);
    assert_eq!(router.get("/cd/").status(), 401);
    assert_eq!(router.ask("GET", "/cd/", "X-Token: a\r\n", b"").status(), 200);
}

#[test]
fn a_file_with_words_swapped_is_refused_or_can_be_printed() {
    const FILES: &[&str] = &[
        include_str!("../fixtures/nginx-directives/errors.conf"),
        include_str!("../fixtures/nginx-directives/files.conf"),
        include_str!("../fixtures/nginx-directives/guards.conf"),
        include_str!("../fixtures/nginx-directives/scripts.conf"),
    ];
    for_all(300, (select(FILES), any::<usize>(), any::<usize>()), |(file, from, to)| {
        let lines = file.lines().filter(|line| !line.trim_start().starts_with('#'));
        let text = lines.collect::<Vec<_>>().join(" ").replace(';', " ;");
        let mut words: Vec<&str> = text.split_whitespace().collect();
        let count = words.len();
        words[to % count] = words[from % count];
        match nginx::parse("f", &words.join(" ")).and_then(|config| validate(&config).map(|()| config)) {
            Ok(config) => assert_eq!(from_native("f", &to_native(&config).unwrap()).unwrap(), config),
            Err(error) => assert!(error.to_string().starts_with("f:"), "{error}"),
        }
    });
}

#[test]
fn what_loads_but_will_differ_draws_a_warning() {
    let cases = [
        ("log_format short $pipe; access_log /dev/stdout short;", "f:1: `log_format`: the router cannot log $pipe"),
        ("log_format a $host; log_format b $status; access_log /a a; access_log /b b;", "the router writes one log"),
        ("access_log /dev/stdout main if=$anything;", "f:1: `access_log`: `if=` has no effect"),
        ("proxy_next_upstream error http_502;", "f:1: `proxy_next_upstream`: `http_502` has no effect"),
        ("map $arg_a $to { default $arg_a; } server { location / { proxy_pass http://$to; } }", "one DNS label"),
    ];
    for (text, expected) in cases {
        let config = nginx::parse("f", &format!("{text} server {{ location / {{ proxy_pass http://a; }} }}")).unwrap();
        assert!(matches!(&config.origins.warnings[..], [only] if only.contains(expected)), "{text}");
    }
    assert!(nginx::parse("f", RUNTIME_NGINX).unwrap().origins.warnings.is_empty());
}

#[test]
fn a_dollar_matches_before_a_last_newline() {
    let guards = [
        r"location ~ \.env$ { deny all; }",
        r"location ~* (\.ENV$|\.git$) { return 403; }",
        r"if ($uri ~ \.env$) { return 403; }",
    ];
    let folder = Folder::new();
    for guard in guards {
        let file = folder.file("default.conf", format!("server {{ {guard} location / {{ proxy_pass http://b; }} }}"));
        let printed = folder.file("printed.yaml", run(&["config", "--nginx", &file]).unwrap());
        for source in [["--nginx", &file], ["--config", &printed]] {
            assert!(explain(&source, "/x.env%0a").starts_with("403"), "{guard}");
            assert_eq!(explain(&source, "/x.env%0ax"), "http://b/x.env%0ax", "{guard}");
        }
    }
    let config = nginx::parse("f", r"server { location ~ [$]a\$b$ { deny all; } }").unwrap();
    assert_eq!((config.routes[0].name.as_str(), config.routes[0].path_text()), ("a-b", Some(r"[$]a\$b\n?$")));
}
