//! Other spellings of a guarded path, and of a client's address. Each result for an nginx file is nginx's own.

use crate::support::*;

/// In `server`, PASS stands for the upstream.
fn nginx(upstream: &Upstream, http: &str, server: &str) -> Router {
    let file = format!("{http} server {{ {server} }}").replace("PASS", &format!("proxy_pass {}", upstream.url()));
    Router::serve("--nginx", &file, &[])
}

fn native(upstream: &Upstream, routes: &str) -> Router {
    Router::native(&format!("routes: {}", routes.replace("UP", &format!("upstream: '{}'", upstream.url()))))
}

fn echoing_its_target() -> Upstream {
    Upstream::answering(|request, connection| _ = connection.reply(200, "", request.target()))
}

#[test]
fn an_nginx_file_routes_the_decoded_path() {
    let upstream = echoing_its_target();
    let router = nginx(
        &upstream,
        "limit_req_zone $binary_remote_addr zone=one:1m rate=1000r/s;",
        r"location / { PASS; }
          location /admin/ { if ($cookie_sid != good) { return 302 /login; } PASS; }
          location /shut/ { deny all; }
          location /old/ { rewrite ^/old/(.*)$ /inner/$1 last; }
          location /old/shut/ { deny all; }
          location /inner/ { internal; PASS/; }
          location = /login { limit_req zone=one burst=100 nodelay; PASS; }
          location ~ ^/f/(.*)$ { if ($1 = a/b) { return 403; } PASS; }
          location /r/ { rewrite ^/r/([\w@]+)$ /user/$1 break; PASS; }",
    );
    let stopped = ["/admin%2Fx", "/x%2F..%2Fshut/", "/old/shut%2Fx", "/f/a//b", "/f/%2Fa%2fb", "/shut;x/"];
    assert_eq!(stopped.map(|target| router.get(target).status()), [302, 403, 403, 403, 403, 403]);
    let sent = ["/old/a%2Fb", "/login;jsessionid=AB", "/r/a%40b", "/x/a%2F..%2Fb"];
    assert_eq!(sent.map(|target| router.get(target).text()), ["/a%2Fb", "/login;jsessionid=AB", "/user/a%40b", "/x/b"]);
}

#[test]
fn a_native_route_that_hands_a_request_on_is_no_way_round_another() {
    let upstream = Upstream::ok();
    let routes = "
  - {name: shut, prefix: /shut/, allowFrom: [192.0.2.0/24], UP}
  - {name: admin, prefix: /admin/, steps: [{if: {value: '{cookie.sid}', not: true}, respond: {status: 302, location: /in}}], UP}
  - {name: rest, prefix: /, steps: [{rewrite: {regex: ^/(.*), to: '/inner/{1}'}, then: reroute}], UP}
  - {name: inner, internal: true, prefix: /inner/, stripPrefix: true, UP}";
    let router = native(&upstream, routes);
    let statuses = ["/shut%2Fx", "/shut;x/", "/admin%2Fx", "/open%2Fx"].map(|target| router.get(target).status());
    assert_eq!(statuses, [403, 403, 403, 200]);
}

#[test]
fn an_escaped_final_slash_names_no_file() {
    let (upstream, folder) = (Upstream::ok(), Folder::new());
    folder.file("secret.txt", "secret");
    let root = folder.0.path().display();
    let routes = format!(
        r"[{{name: all, prefix: /, files: {{root: '{root}'}}}}, {{name: shut, regex: '\.txt$', respond: {{status: 403}}}}]"
    );
    let server = format!(r"root {root}; location / {{ }} location ~ \.txt$ {{ deny all; }}");
    for router in [native(&upstream, &routes), nginx(&upstream, "", &server)] {
        assert_eq!(["/secret.txt", "/secret.txt%2F"].map(|target| router.get(target).status()), [403, 404]);
    }
}

#[test]
fn no_spelling_of_a_forwarded_address_gets_past_a_deny() {
    let upstream = Upstream::ok();
    let server = "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;
                  location / { deny 127.0.0.1; deny 192.0.2.0/24; PASS; }";
    let router = nginx(&upstream, "", server);
    let status = |value| router.ask("GET", "/", &format!("X-Forwarded-For: {value}\r\n"), b"").status();
    let values = ["unknown", "192.000.002.001", "198.51.100.1 192.0.2.1", "192.0.2.1 198.51.100.1"];
    assert_eq!(values.map(status), [403, 403, 403, 200]);
}

#[test]
fn a_regex_that_names_a_probe_answers_it() {
    let upstream = Upstream::answering(|_, connection| _ = connection.reply(503, "", ""));
    let router = nginx(&upstream, "", "location ~ ^/(readyz|ping)$ { PASS; } location ~ . { PASS; }");
    assert_eq!(["/readyz", "/healthz"].map(|target| router.get(target).status()), [503, 200]);
}

#[test]
fn a_regex_is_no_way_round_the_guard_of_an_added_prefix() {
    let upstream = Upstream::ok();
    let file = format!(r"server {{ location ~ \.json$ {{ proxy_pass {}; }} }}", upstream.url());
    let guarded =
        |name, prefix| format!("{{name: {name}, prefix: {prefix}, allowFrom: [], upstream: '{}'}}", upstream.url());
    let overrides = format!("--overrides={{routes: [{}, {}]}}", guarded("admin", "/admin/"), guarded("rest", "/"));
    let router = Router::serve("--nginx", &file, &[&overrides]);
    assert_eq!(["/admin/x.json", "/x.json", "/x"].map(|target| router.get(target).status()), [403, 200, 403]);
}

#[test]
fn a_warning_about_a_path_names_the_file_that_has_the_path() {
    let file = "server {\n location /app/ { proxy_pass http://app; }\n location ~ /webhooks/([^/]+)/([^/]+) {
                proxy_pass http://$2-eventsource-svc.$1.svc.cluster.local; } }";
    let overrides = [("ROUTER_OVERRIDES", "routes: [{name: events, rateLimit: {rate: 5/s}}]")];
    let report = run_with(&["check", "--strict", "--nginx", "-"], &overrides, file).unwrap_err();
    assert!(report.contains("standard input:3: route `events` has an unanchored regex"), "{report}");
}

#[test]
fn a_map_keeps_its_first_value_unless_it_is_volatile() {
    let upstream = Upstream::ok();
    let router = nginx(
        &upstream,
        "map $uri $kept { default $uri; } map $uri $fresh { volatile; default $uri; }",
        "location /a { set $unread $kept$fresh; rewrite ^ /b; } location /b { return 200 $kept$fresh; }
         location /c { if ($kept = /x) { return 410; } auth_request /auth; PASS; }
         location = /auth { if ($kept = /c) { return 403; } return 204; }",
    );
    assert_eq!(router.get("/a").text(), "/a/b");
    assert_eq!(router.get("/c").status(), 403);
}

#[test]
fn a_rewrite_from_the_request_uri_keeps_the_clients_bytes_and_a_variable_brings_no_escapes() {
    let upstream = echoing_its_target();
    let router = nginx(
        &upstream,
        "",
        "location /api/ { rewrite ^ $request_uri; rewrite ^/api/(.*) $1 break; return 400; PASS/$uri; }
         location /f { rewrite ^ /t/$arg_q? break; PASS; }",
    );
    let sent = ["/api/a%2Fb?q=1", "/f?q=100%", "/f?q=a?b"].map(|target| router.get(target).text());
    assert_eq!(sent, ["/a%2Fb?q=1", "/t/100%25", "/t/a%3Fb"]);
    assert_eq!(["/%61pi/x", "/api/"].map(|target| router.get(target).status()), [400, 500]);
}

#[test]
fn the_idiom_is_refused_where_something_else_would_see_its_uri() {
    let idiom = "rewrite ^ $request_uri; rewrite ^/api/(.*) $1 break; return 400; proxy_pass http://a/$uri;";
    let maps = "map $uri $inner { default a; } map $inner $outer { default b; } map $host $other { default c; }";
    let check = |more| {
        let file = format!("{maps} server {{ location /api/ {{ {more} {idiom} }} location @page {{ return 200; }} }}");
        run_with(&["check", "--nginx", "-"], &[], &file)
    };
    for more in ["add_header X $outer;", "error_page 502 = @page;"] {
        assert!(check(more).unwrap_err().contains("$uri is not supported"), "{more}");
    }
    check("add_header X $other;").unwrap();
}

#[test]
fn a_declared_length_must_fit_the_location_that_the_path_has_chosen() {
    let upstream = Upstream::ok();
    let router = nginx(
        &upstream,
        "client_max_body_size 1k;",
        "location /big { client_max_body_size 1m; try_files $uri @small; } location @small { PASS; }
         location /small { try_files $uri @big; } location @big { client_max_body_size 1m; PASS; }",
    );
    assert_eq!(["/big", "/small"].map(|target| router.ask("POST", target, "", &[b'x'; 2000]).status()), [200, 413]);
}

#[test]
fn an_upstream_or_a_uri_that_would_differ_from_nginxs_is_refused() {
    let maps = "map $role $by_role { admin a:1; default b:1; } map $uri $by_uri { /x a:1; default b:1; }";
    let cases = [
        ("auth_request /a; auth_request_set $role $upstream_http_role; proxy_pass http://$by_role;", "depend on $role"),
        ("set $role a; rewrite ^ /x break; proxy_pass http://$by_uri;", "depend on $uri"),
        ("set $role a; rewrite ^/(.*) $1 break; proxy_pass http://a/$uri;", "no first slash"),
    ];
    for (location, cause) in cases {
        let file = format!("{maps} server {{ location / {{ {location} }} }}");
        let error = internal_router::config::nginx::parse("f", &file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_limits_key_sees_the_rewritten_path() {
    let upstream = Upstream::ok();
    let router = nginx(
        &upstream,
        "limit_req_zone $uri zone=one:1m rate=1r/m;",
        "location / { limit_req zone=one; rewrite ^ /same break; PASS; }",
    );
    assert_eq!(["/a", "/b"].map(|target| router.get(target).status()), [200, 503]);
}

#[test]
fn only_a_question_mark_of_the_file_itself_drops_the_clients_query() {
    let upstream = echoing_its_target();
    let server =
        "location /a { rewrite ^ /x?u=$request_uri break; PASS; } location /b { rewrite ^ /x?$arg_q break; PASS; }";
    let router = nginx(&upstream, "", server);
    assert_eq!(["/a?", "/b?n=1", "/b"].map(|target| router.get(target).text()), ["/x?u=/a?", "/x?&n=1", "/x"]);
}

#[test]
fn an_escaped_slash_that_dots_take_away_is_no_way_round_a_guard() {
    let upstream = echoing_its_target();
    let routes =
        "[{name: shut, prefix: /admin/, allowFrom: [], UP}, {name: rest, prefix: /, target: '{requestUri}', UP}]";
    let server = "location /admin/ { deny all; } location / { PASS$request_uri; }";
    for router in [native(&upstream, routes), nginx(&upstream, "", server)] {
        let targets = ["/admin%2Fx/../users", "/admin%2fx/%2E%2E/users", "/open%2Fx/../users", "/admin/../users"];
        assert_eq!(targets.map(|target| router.get(target).status()), [403, 403, 200, 200]);
    }
}

#[test]
fn an_escaped_slash_cannot_turn_the_host_of_a_redirect_into_a_user() {
    let server = r"location ~ ^/old(/.*)$ { return 301 https://good.test$1; }
                   location /moved/ { rewrite ^/moved(/.*)$ https://good.test$1 permanent; }
                   location ~ ^/port/(\d+/.*)$ { return 301 https://good.test:$1; }";
    let router = nginx(&Upstream::ok(), "", server);
    let location = |target| router.get(target).header("location").unwrap().to_owned();
    assert_eq!(["/old%2F@other.test/", "/moved%2f@other.test/"].map(location), ["https://good.test/@other.test/"; 2]);
    assert_eq!(location("/port/1%2F@other.test/a@b"), "https://good.test:1%2F%40other.test/a@b");
}

#[test]
fn a_value_is_not_decoded_after_its_test() {
    let (upstream, folder) = (echoing_its_target(), Folder::new());
    folder.file("secret", "secret");
    let server = format!(
        r"root {}; if ($arg_f = secret) {{ return 403; }}
          location /set/ {{ set $f $arg_f; rewrite ^ /$f?; }}
          location /both/ {{ set $f $arg_f$uri; rewrite ^ /$f? break; PASS; }}
          location /group/ {{ if ($args ~ f=(.*)) {{ set $f $1; rewrite ^ /$f?; }} }}
          location /map/ {{ rewrite ^ /$mapped?; }}
          location /try/ {{ try_files /$arg_f =404; }}
          location /last/ {{ try_files /none /$arg_f; }}
          location /error/ {{ error_page 410 = /$arg_f; return 410; }}
          location /query/ {{ try_files /none /echo$request_uri; }}
          location /echo/ {{ PASS; }}",
        folder.0.path().display()
    );
    let router = nginx(&upstream, "map $args $mapped { ~f=(.*) $1; }", &server);
    for place in ["set", "group", "map", "try", "last", "error"] {
        for end in ["", "%25", "%20"] {
            assert_eq!(router.get(&format!("/{place}/{end}?f=%73ecret")).status(), 404, "{place} {end}");
        }
    }
    assert_eq!(router.get("/both/a%20b?f=%73").text(), "/%2573/both/a%20b");
    assert_eq!(router.get("/query/a?b=%20").text(), "/echo/query/a?b=%20");
}

#[test]
fn a_regex_of_an_nginx_file_sees_the_bytes_of_the_path() {
    let upstream = echoing_its_target();
    let server = r"location ~ ^/odd/.*[^\x20-\x7e] { deny all; }
                   location ~ ^/a.b$ { deny all; }
                   location /if/ { if ($uri ~ ^/if/.$) { return 403; } PASS; }
                   location /map/ { if ($is_short) { return 403; } PASS; }
                   location /cut/ { rewrite ^/cut/(.)(.*) /$1-$2 break; PASS; }
                   location /part/ { if ($uri ~ ^/part/(.)) { set $f $1; rewrite ^ /$f break; } PASS; }
                   location / { PASS; }";
    let router = nginx(&upstream, "map $uri $is_short { ~^/map/.$ 1; }", server);
    let stopped = ["/odd/%FF", "/a%25b", "/if/%25", "/if/%FF", "/map/%25"];
    assert_eq!(stopped.map(|target| router.get(target).status()), [403; 5]);
    let sent = ["/cut/%25x", "/cut/%FFx", "/cut/%C3%A9", "/part/%2541"];
    assert_eq!(sent.map(|target| router.get(target).text()), ["/%25-x", "/%FF-x", "/%C3-%A9", "/%25"]);
}

#[test]
fn a_volatile_map_that_nothing_reads_still_fixes_the_map_behind_it() {
    let router = nginx(
        &Upstream::ok(),
        "map $uri $kept { default $uri; } map $kept $outer { volatile; default 1; }",
        "location /a { set $unread $outer; rewrite ^ /b; } location /b { return 200 $kept; }",
    );
    assert_eq!(router.get("/a").text(), "/a");
}
