//! Places where a file once loaded and then behaved otherwise than in nginx, or was refused though real servers have it.
//! The generator in the acceptance tests holds the same meanings against nginx itself.

use std::collections::HashMap;

use internal_router::config::nginx;

use crate::support::*;

fn serve(server: &str) -> Router {
    Router::serve("--nginx", &format!("server {{ {server} }}"), &[])
}

/// A folder with these files, each of which holds its own name a few times, and its path.
fn site(names: &[&str]) -> (Folder, String) {
    let folder = Folder::new();
    names.iter().for_each(|name| _ = folder.file(name, name.repeat(10)));
    let path = folder.0.path().display().to_string();
    (folder, path)
}

fn replying(status: u16, headers: &'static str) -> Upstream {
    Upstream::answering(move |_, connection| _ = connection.reply(status, headers, "from the upstream"))
}

#[test]
fn files_have_nginxs_types_unless_the_file_has_its_own() {
    let (_folder, root) = site(&["app.js", "a.mjs", "b.JSON"]);
    let router = serve(&format!(
        "root {root}; gzip on; gzip_types application/javascript; location / {{ }}
         location /own/ {{ alias {root}/; types {{ text/x-module mjs; }} charset utf-8; charset_types text/x-module; }}
         location = /bare {{ alias {root}/app.js; default_type text/plain; charset utf-8; }}"
    ));
    assert_eq!(router.ask("GET", "/app.js", "Accept-Encoding: gzip\r\n", b"").header("content-encoding"), Some("gzip"));
    let cases = [
        ("/app.js", "application/javascript"),
        ("/a.mjs", "application/octet-stream"),
        ("/b.JSON", "application/json"),
        ("/own/a.mjs", "text/x-module; charset=utf-8"),
        ("/own/app.js", "application/octet-stream"),
        ("/bare", "text/plain; charset=utf-8"),
    ];
    for (path, expected) in cases {
        assert_eq!(router.get(path).header("content-type"), Some(expected), "{path}");
    }
}

#[test]
fn gzip_static_sends_the_compressed_file() {
    let (_folder, root) = site(&["app.js.gz"]);
    let router = serve(&format!(
        "location /always/ {{ alias {root}/; gzip_static always; }} location /on/ {{ alias {root}/; gzip_static on; }}"
    ));
    let reply = router.get("/always/app.js");
    assert_eq!(
        (reply.header("content-encoding"), reply.header("content-type")),
        (Some("gzip"), Some("application/javascript"))
    );
    assert_eq!(router.get("/on/app.js").status(), 404);
    assert_eq!(router.ask("GET", "/on/app.js", "Accept-Encoding: gzip\r\n", b"").status(), 200);
}

#[test]
fn real_ip_changes_the_address_and_no_header() {
    let answer = "location / { return 200 '$http_x_forwarded_proto $proxy_add_x_forwarded_for'; }";
    let headers = "X-Forwarded-Proto: https\r\nX-Real-IP: 192.0.2.7\r\nX-Forwarded-For: 192.0.2.1\r\n";
    for (trusted, last) in [("10.0.0.1", "127.0.0.1"), ("127.0.0.1", "192.0.2.7")] {
        let reply = serve(&format!("set_real_ip_from {trusted}; {answer}")).ask("GET", "/", headers, b"");
        assert_eq!(reply.text(), format!("https 192.0.2.1, {last}"));
    }
}

#[test]
fn the_error_page_that_comes_with_nginx_is_there() {
    let upstream = replying(502, "");
    for page in ["location = /50x.html { root /usr/share/nginx/html; }", "root /usr/share/nginx/html;", ""] {
        let url = upstream.url();
        let router = serve(&format!(
            "error_page 502 /50x.html; {page} location /api {{ proxy_intercept_errors on; proxy_pass {url}; }}"
        ));
        let reply = router.get("/api");
        assert_eq!((reply.status(), reply.header("content-type")), (502, Some("text/html")), "{page}");
        assert_eq!(router.get("/other").status(), 404);
    }
}

#[test]
fn the_location_of_an_auth_request_has_its_error_pages_limits_and_files() {
    let ((_folder, root), auth) = (site(&["auth"]), replying(404, ""));
    let (url, zone) = (auth.url(), "limit_req_zone $host zone=z:1m rate=1r/m;");
    let cases = [
        (format!("root {root};"), [200, 200]),
        (format!("root {root}; limit_req zone=z;"), [200, 500]),
        (format!("proxy_pass {url}; proxy_intercept_errors on; error_page 404 =403 /auth.html;"), [403, 403]),
        (
            format!("proxy_pass {url}; proxy_intercept_errors on; error_page 403 = /auth.html; return 403 no;"),
            [403, 403],
        ),
        ("if ($request_method = GET) { return 401; } return 204;".into(), [401, 401]),
    ];
    for (inside, expected) in cases {
        let text = format!(
            "{zone} server {{ location = /auth {{ {inside} }} location = /auth.html {{ return 200 page; }}
             location /in {{ auth_request /auth; alias {root}/auth; }} }}"
        );
        let router = Router::serve("--nginx", &text, &[]);
        assert_eq!([router.get("/in").status(), router.get("/in").status()], expected, "{inside}");
    }
}

#[test]
fn an_error_page_keeps_the_challenge_and_gives_its_status_to_any_reply() {
    let (first, page) = (replying(401, "WWW-Authenticate: Bearer\r\n"), replying(404, "X-Page: 1\r\n"));
    let page_url = page.url();
    let router = serve(&format!(
        "location / {{ proxy_pass {}; proxy_intercept_errors on; error_page 401 /page; proxy_hide_header X-Page; }}
         location /page {{ proxy_pass {page_url}; }}",
        first.url()
    ));
    let reply = router.get("/");
    assert_eq!(
        (reply.status(), reply.header("www-authenticate"), reply.header("x-page")),
        (401, Some("Bearer"), Some("1"))
    );
}

#[test]
fn an_intercepted_error_of_the_error_page_keeps_its_status() {
    let upstream = replying(503, "");
    let url = upstream.url();
    let reply =
        serve(&format!("proxy_intercept_errors on; error_page 503 =200 /page; location / {{ proxy_pass {url}; }}"))
            .get("/");
    assert_eq!((reply.status(), reply.text().contains("from the upstream")), (503, false));
}

#[test]
fn a_limit_does_not_refuse_its_own_error_page() {
    let (_folder, root) = site(&["busy"]);
    let text = format!(
        "limit_req_zone $host zone=z:1m rate=1r/m; server {{ root {root}; limit_req zone=z; error_page 503 /busy; }}"
    );
    let router = Router::serve("--nginx", &text, &[]);
    let [first, second] = [router.get("/"), router.get("/")];
    assert_eq!((first.status(), second.status(), second.text()), (403, 503, "busy".repeat(10)));
}

#[test]
fn a_variable_chooses_between_a_redirect_and_a_page() {
    let router =
        serve("location / { error_page 401 =302 $http_x_to; return 401; } location /page { return 200 page; }");
    let ask = |to: &str| router.ask("GET", "/", &format!("X-To: {to}\r\n"), b"");
    let reply = ask("https://login.example/");
    assert_eq!((reply.status(), reply.header("location")), (302, Some("https://login.example/")));
    assert_eq!(ask("/page").text(), "page");
}

#[test]
fn cookies_get_the_public_path_and_domain() {
    let upstream = replying(200, "Set-Cookie: a=1;path=/v/x; Domain=.Inner.test\r\nSet-Cookie: b=2;Path=/w\r\n");
    let url = upstream.url();
    let router = serve(&format!(
        "location / {{ proxy_pass {url}; proxy_cookie_path /v/ /app/; proxy_cookie_domain inner.test $host; }}"
    ));
    let reply = router.ask("GET", "/", "Host: public.test\r\n", b"");
    assert_eq!(reply.all("set-cookie"), ["a=1; path=/app/x; Domain=.public.test", "b=2;Path=/w"]);
}

#[test]
fn nested_locations_are_chosen_as_in_nginx() {
    let router = serve(
        r"location ~ \.js$ { return 200 outer-regex; location ~ /min/ { return 200 regex-in-regex; } }
          location / { return 200 replaced; location / { return 200 inner-root; } location /c/d { return 200 hidden; } }
          location /c { return 200 c; }
          location ^~ /a { return 200 a; location ~ \.css$ { return 200 a-regex; } location ^~ /a/b { return 200 a-b; } }
          location /d { return 200 d; location ~ \.js$ { return 200 d-regex; } }",
    );
    let cases = [
        ("/x", "inner-root"),
        ("/x.js", "outer-regex"),
        ("/min/x.js", "regex-in-regex"),
        ("/min/x", "inner-root"),
        ("/c/d", "c"),
        ("/x.css", "inner-root"),
        ("/a/x.css", "a-regex"),
        ("/a/x.js", "a"),
        ("/a/b/x.css", "a-b"),
        ("/d/x.js", "d-regex"),
    ];
    for (path, expected) in cases {
        assert_eq!(router.get(path).text(), expected, "{path}");
    }
}

#[test]
fn a_nested_regex_that_no_request_reaches_leaves_nothing_behind() {
    let router = serve(
        r"location / { location ^~ / { return 200 prefix; }
                       location ~ ^/(?<first>\w+)/ { error_page 404 https://$first.example/; } }",
    );
    assert_eq!(router.get("/a/b").text(), "prefix");
}

#[test]
fn a_path_with_escapes_reaches_a_chosen_upstream_and_a_named_location() {
    let upstream = replying(200, "");
    let url = upstream.url();
    let text = format!(
        "map $host $to {{ default {url}; }} server {{ location /chosen/ {{ proxy_pass $to; }}
         location /chosen/closed/ {{ deny all; }} location /named/ {{ auth_request /auth; try_files $uri @app; }}
         location = /auth {{ return 204; }} location @app {{ proxy_pass {url}; }} }}"
    );
    let router = Router::serve("--nginx", &text, &[]);
    for path in ["/chosen/a%40b", "/chosen/a%2Fb", "/chosen/a;b", "/named/a%40b", "/named/a;b"] {
        assert_eq!(router.get(path).text(), "from the upstream", "{path}");
    }
    assert_eq!(router.get("/chosen/closed%2Fx").status(), 403);
}

#[test]
fn the_challenge_of_an_auth_service_replaces_that_of_its_error_page() {
    let (auth, page) = (replying(401, "WWW-Authenticate: Bearer\r\n"), replying(401, "WWW-Authenticate: Basic\r\n"));
    let router = serve(&format!(
        "location / {{ auth_request /auth; }} location @page {{ proxy_pass {}; }}
         location = /auth {{ proxy_pass {}; proxy_intercept_errors on; error_page 401 = @page; }}",
        page.url(),
        auth.url()
    ));
    assert_eq!(router.get("/").all("www-authenticate"), ["Bearer"]);
}

#[test]
fn nested_locations_inherit_an_alias() {
    let (_folder, root) = site(&["app.js", "main.css"]);
    let router = serve(&format!(
        r"location /ui/ {{ alias {root}/; location ~ \.js$ {{ expires 1h; }} location /ui/main {{ }} }}"
    ));
    assert_eq!(router.get("/ui/app.js").header("cache-control"), Some("max-age=3600"));
    assert_eq!(router.get("/ui/main.css").text(), "main.css".repeat(10));
}

#[test]
fn a_nested_location_with_an_upstream_redirects_its_bare_name() {
    let reply = serve("location /a { location /a/ { proxy_pass http://b; } }").get("/a?q");
    assert_eq!((reply.status(), reply.header("location")), (301, Some("/a/?q")));
}

#[test]
fn a_servers_own_answer_has_the_servers_headers() {
    let router = serve(
        "add_header X-From server; if ($request_method = PUT) { return 204; } location / { add_header X-From location; }",
    );
    assert_eq!(router.ask("PUT", "/", "", b"").header("x-from"), Some("server"));
}

#[test]
fn a_conditions_headers_end_when_the_request_leaves_its_location() {
    let router = serve("location /a { if ($args) { add_header X-Added yes always; } rewrite ^/a(/.*) $1; }");
    let reply = router.get("/a/nowhere?q");
    assert_eq!((reply.status(), reply.header("x-added")), (404, None));
}

#[test]
fn expires_leaves_an_error_its_own_caching_headers() {
    let upstream = replying(404, "Cache-Control: private\r\n");
    let router = serve(&format!("location / {{ expires 1h; proxy_pass {}; }}", upstream.url()));
    assert_eq!(router.get("/").header("cache-control"), Some("private"));
}

#[test]
fn variables_have_nginxs_values() {
    let router = serve("server_name One.test; location / { return 200 '$host $cookie_SessionId'; }");
    let reply = router.connect().send("GET / HTTP/1.0\r\nCookie: SessionId=1\r\n\r\n").receive().unwrap();
    assert_eq!(reply.text(), "one.test 1");
}

#[test]
fn auth_request_set_gives_a_value_only_once_the_service_has_answered() {
    let auth = replying(200, "X-User: ada\r\n");
    let router = serve(&format!(
        "auth_request_set $user user-$upstream_http_x_user; add_header X-Seen '<$user>' always;
         location /open {{ }} location /in {{ auth_request /auth; }} location = /auth {{ proxy_pass {}; }}",
        auth.url()
    ));
    assert_eq!(router.get("/open").header("x-seen"), Some("<>"));
    assert_eq!(router.get("/in").header("x-seen"), Some("<user-ada>"));
}

#[test]
fn the_path_and_the_method_follow_try_files_and_error_page() {
    let (_folder, root) = site(&["a.html"]);
    let router = serve(&format!(
        "root {root}; add_header X-Seen '$request_method $uri' always; add_header X-Line $request$proxy_protocol_addr always;
         location / {{ try_files $uri.html =404; }} location /closed {{ error_page 403 /a; deny all; }}"
    ));
    assert_eq!(router.get("/a").header("x-seen"), Some("GET /a.html"));
    assert_eq!(router.ask("PUT", "/a", "", b"").header("x-seen"), Some("PUT /a.html"));
    let reply = router.ask("POST", "/closed", "", b"");
    assert_eq!((reply.header("x-seen"), reply.header("x-line")), (Some("GET /a.html"), Some("POST /closed HTTP/1.1")));
}

#[test]
fn a_header_with_underscores_counts_where_invalid_ones_do() {
    let router = serve("ignore_invalid_headers off; if ($http_api_key) { return 403; } location / { return 204; }");
    assert_eq!([router.ask("GET", "/", "api_key: 1\r\n", b"").status(), router.get("/").status()], [403, 204]);
}

#[test]
fn a_group_is_asked_for_by_its_name() {
    let text = "upstream api { server 10.0.0.1:443; } server { location / { proxy_ssl_server_name on; proxy_pass https://api; } }";
    assert_eq!(nginx::parse("f", text).unwrap().routes[0].tls.server_name.as_deref(), Some("api"));
}

#[test]
fn a_proxy_header_may_mix_address_families() {
    let router = Router::native(
        "listen: [{address: '127.0.0.1:0', proxyProtocol: true}]\ntrustedProxies: [127.0.0.1]\n\
         routes: [{name: a, prefix: /, respond: {body: '{remoteAddr} {peer.addr}'}}]",
    );
    let reply = router.connect().send("PROXY TCP6 2001:db8::7 192.0.2.1 40000 80\r\n").get("/");
    assert_eq!(reply.text(), "2001:db8::7 127.0.0.1");
}

#[test]
fn the_settings_of_an_unused_module_have_no_effect() {
    let settings = "fastcgi_read_timeout 9s; include uwsgi_params; proxy_cache_valid 200 1m; proxy_bind 10.0.0.1;";
    assert!(nginx::parse("f", &format!("server {{ {settings} }}")).is_ok());
    let cases = [
        ("location / { proxy_pass http://b; }", "`proxy_bind`"),
        ("location / { fastcgi_pass b:9000; }", "`fastcgi_pass`"),
        ("proxy_cache a; location / { proxy_pass http://b; }", "`proxy_cache`"),
    ];
    for (user, expected) in cases {
        let error = nginx::parse("f", &format!("server {{ {settings} {user} }}")).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_would_quietly_differ_is_refused() {
    let cases = [
        ("proxy_http_version 2; proxy_pass http://b;", "`proxy_http_version`"),
        ("proxy_ssl_protocols TLSv1.3; proxy_pass https://b;", "`proxy_ssl_protocols`"),
        ("error_page 302 /x;", "`error_page`"),
        ("try_files /docs/ =404;", "`try_files`"),
        ("alias /srv/; rewrite ^ /b break;", "`alias`"),
        ("} rewrite ^ /b break; location /b { proxy_pass http://b/c;", "`rewrite`"),
        ("location ~ /(.*) { alias /srv/$1; location ~ b { } }", "`alias`"),
        ("charset $arg_a;", "`charset`"),
    ];
    for (inside, expected) in cases {
        let error = nginx::parse("f", &format!("server {{ location / {{\n{inside} }} }}")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("f:2: {expected}")), "{error}");
    }
}

#[test]
fn check_finds_a_file_under_the_key_nginx_conf() {
    let manifest =
        "kind: ConfigMap\ndata:\n  nginx.conf: |\n    http { server { location / { proxy_pass http://found; } } }\n";
    assert!(run_with(&["check", "--nginx", "-"], &[], manifest).unwrap().0.contains("http://found"));
}

#[test]
fn the_files_of_the_reader_import_each_other_in_no_circle() {
    let (import, word) = (regex::Regex::new(r"use super::(\w+|\{[^;]*)").unwrap(), regex::Regex::new(r"\w+").unwrap());
    let mut imports = HashMap::new();
    for path in std::fs::read_dir("src/config/source/nginx").unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        let lists = import.captures_iter(&text).map(|found| found.get(1).unwrap().as_str());
        let names: Vec<String> = lists.flat_map(|list| word.find_iter(list)).map(|it| it.as_str().into()).collect();
        imports.insert(path.file_stem().unwrap().to_string_lossy().into_owned(), names);
    }
    assert!(imports["directives"].contains(&"headers".into()));
    while let Some(leaf) =
        imports.keys().find(|file| imports[*file].iter().all(|it| !imports.contains_key(it))).cloned()
    {
        imports.remove(&leaf);
    }
    assert_eq!(imports, HashMap::new());
}
