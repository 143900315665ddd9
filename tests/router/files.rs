use std::fs;

use crate::support::*;

/// A folder `site` with a few files, and a secret beside it.
fn site() -> Folder {
    let folder = Folder::new();
    for name in ["site/docs", "site/empty", "site/.git", "site/.well-known"] {
        fs::create_dir_all(folder.0.path().join(name)).unwrap();
    }
    let files =
        ["index.html", "a b.css", "about.html", "plain", "docs/index.html", ".env", ".git/config", ".well-known/x"];
    for name in files {
        folder.file(&format!("site/{name}"), name);
    }
    folder.file("secret", "secret");
    folder
}

/// `routes` has ROOT for the site's folder.
fn serving(folder: &Folder, routes: &str) -> Router {
    Router::native(&format!("routes: [{}]", routes.replace("ROOT", &format!("'{}/site'", folder.0.path().display()))))
}

#[test]
fn files_come_with_types_validators_and_ranges() {
    let folder = site();
    let router =
        serving(&folder, "{name: site, prefix: /s, stripPrefix: true, files: {root: ROOT, defaultType: text/x-own}}");
    let reply = router.get("/s/a%20b.css?v=1");
    assert_eq!((reply.text().as_str(), reply.header("content-type")), ("a b.css", Some("text/css")));
    assert_eq!(router.get("/s/plain").header("content-type"), Some("text/x-own"));
    let ask = |method, headers: &str| router.connect().ask(method, "/s/a%20b.css", headers, b"").head().unwrap();
    assert_eq!(ask("GET", &format!("If-None-Match: {}\r\n", reply.header("etag").unwrap())).status(), 304);
    assert_eq!(ask("HEAD", "").header("content-length"), Some("7"));
    assert_eq!(ask("GET", "Range: bytes=50-\r\n").status(), 416);
    let part = router.ask("GET", "/s/a%20b.css", "Range: bytes=2-4\r\n", b"");
    assert_eq!((part.status(), part.text().as_str()), (206, "b.c"));
    let resumed = |version: &str| ask("GET", &format!("Range: bytes=2-\r\nIf-Range: {version}\r\n")).status();
    assert_eq!([resumed(reply.header("etag").unwrap()), resumed("\"earlier\"")], [206, 200]);
    let posted = ask("POST", "");
    assert_eq!((posted.status(), posted.header("allow")), (405, Some("GET, HEAD")));

    assert_eq!(router.get("/s/docs?q").header("location"), Some("/s/docs/?q"));
    assert_eq!(router.get("/s").header("location"), Some("/s/"));
    assert_eq!(router.get("/s/docs/").text(), "docs/index.html");
    assert_eq!(
        ["/s/empty/", "/s/none", "/s/plain/", "/s/plain/x"].map(|path| router.get(path).status()),
        [403, 404, 404, 404]
    );
    router.line("file_not_found");
}

#[test]
fn a_file_from_before_1970_is_served() {
    let folder = site();
    let file = fs::File::options().write(true).open(folder.file("site/old", "old")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH - std::time::Duration::from_secs(86_400)).unwrap();
    let router = serving(&folder, "{name: site, prefix: /, files: {root: ROOT}}");
    let reply = router.get("/old");
    assert_eq!((reply.text().as_str(), reply.header("last-modified")), ("old", Some("Wed, 31 Dec 1969 00:00:00 GMT")));
}

#[test]
fn a_large_file_arrives_whole_and_text_is_compressed() {
    let (folder, text) = (site(), "0123456789".repeat(100_000));
    folder.file("site/large.txt", &text);
    let router = serving(&folder, "{name: site, prefix: /, files: {root: ROOT}}");
    assert!(router.get("/large.txt").text() == text);
    assert!(router.ask("GET", "/large.txt", "Range: bytes=3-700004\r\n", b"").text() == text[3..=700_004]);
    let packed = router.ask("GET", "/large.txt", "Accept-Encoding: zstd\r\n", b"");
    assert!(zstd::decode_all(packed.body.as_slice()).unwrap() == text.as_bytes());
}

#[cfg(unix)]
#[test]
fn nothing_hidden_or_outside_the_root_is_served() {
    use std::os::unix::fs::symlink;

    let folder = site();
    let at = |name: &str| folder.0.path().join(name);
    symlink("../secret", at("site/out")).unwrap();
    symlink("..", at("site/up")).unwrap();
    symlink("../../secret", at("site/empty/index.html")).unwrap();
    // This is how the kubelet lays out a ConfigMap.
    fs::create_dir(at("site/..2027")).unwrap();
    folder.file("site/..2027/page.html", "mounted");
    symlink("..2027", at("site/..data")).unwrap();
    symlink("..data/page.html", at("site/page.html")).unwrap();

    let router = serving(&folder, "{name: site, rawPrefix: /s, stripPrefix: true, files: {root: ROOT}}");
    let long = format!("/s/{}", "x".repeat(5000));
    let paths = [
        "/s/out",
        "/s/up/secret",
        "/s/empty/",
        "/s../secret",
        "/s/..%2Fsecret",
        "/s/%2e%2e/secret",
        "/s/.env",
        "/s/%2Eenv",
        "/s/.git/config",
        "/s/docs%2F..%2F.env",
        "/s/..data/page.html",
        "/s/%ff",
        "/s/a%00",
        &long,
    ];
    for path in paths {
        assert!(matches!(router.get(path).status(), 400 | 403 | 404), "{path}");
    }
    assert_eq!(["/s/page.html", "/s/.well-known/x"].map(|path| router.get(path).text()), ["mounted", ".well-known/x"]);
}

#[test]
fn a_missing_file_leads_to_the_next_choice() {
    let (folder, upstream) = (site(), Upstream::ok());
    let routes = format!(
        "{{name: app, prefix: /app, stripPrefix: true, files: {{root: ROOT, fallback: /index.html}}}},
         {{name: mixed, prefix: /mixed, stripPrefix: true, files: {{root: ROOT, otherwise: {{route: back}}}}}},
         {{name: back, internal: true, upstream: '{}'}},
         {{name: round, prefix: /round, files: {{root: ROOT, otherwise: {{uri: /round/again}}}}}},
         {{name: front, exact: /index.html, files: {{root: ROOT}}, setResponseHeaders: {{Cache-Control: no-cache}}}},
         {{name: site, prefix: /, files: {{root: ROOT, try: ['{{path}}', '{{path}}.html', '{{path}}/'], rerouteIndex: true,
           otherwise: {{uri: /index.html}}}}}}",
        upstream.url()
    );
    let router = serving(&folder, &routes);
    let texts = ["/app/users/7", "/app/plain", "/mixed/plain", "/about", "/docs/"].map(|path| router.get(path).text());
    assert_eq!(texts, ["index.html", "plain", "plain", "about.html", "docs/index.html"]);
    for path in ["/", "/none"] {
        assert_eq!(router.get(path).header("cache-control"), Some("no-cache"), "{path}");
    }
    assert_eq!(router.ask("POST", "/mixed/api?x", "", b"sent").text(), "upstream");
    assert_eq!((upstream.last().target(), upstream.last().text().as_str()), ("/mixed/api?x", "sent"));
    assert_eq!(router.get("/round").status(), 500);
}

#[test]
fn a_body_file_is_text_and_is_read_again_when_it_changes() {
    let folder = Folder::new();
    let page = folder.file("page.html", "first {host}");
    let router = Router::native(&format!("routes: [{{name: page, prefix: /, respond: {{bodyFile: '{page}'}}}}]"));
    let reply = router.get("/");
    assert_eq!((reply.text().as_str(), reply.header("content-type")), ("first {host}", Some("text/html")));
    folder.file("page.html", "second");
    until("the new page", || router.get("/").text() == "second");
}

#[test]
fn an_error_page_keeps_or_changes_the_status() {
    let folder = site();
    let upstream = Upstream::answering(|request, out| {
        out.reply(request.target()[1..].parse().unwrap_or(200), "X-Inner: 1\r\n", "upstream");
    });
    let routes = format!(
        "{{name: pages, exact: /about.html, internal: true, files: {{root: ROOT}}}},
         {{name: second, internal: true, upstream: '{0}', target: /second}},
         {{name: app, prefix: /, upstream: '{0}', denyPaths: [/no], setResponseHeaders: {{X-Kept: '1'}}, onError: [
           {{statuses: [403, 500], uri: /about.html, status: keep, fromUpstream: true}},
           {{statuses: [404], uri: /about.html, status: 202, fromUpstream: true}},
           {{statuses: [410], route: second, fromUpstream: true}},
           {{statuses: [502], uri: /about.html}}]}}",
        upstream.url()
    );
    let router = serving(&folder, &routes);
    for (path, status) in [("/no", 403), ("/500", 500), ("/404", 202)] {
        let reply = router.ask("POST", path, "Range: bytes=0-1\r\n", b"body");
        assert_eq!((reply.status(), reply.text().as_str()), (status, "about.html"));
        assert_eq!((reply.header("x-kept"), reply.header("x-inner")), (Some("1"), None));
    }
    assert_eq!((router.get("/502").text().as_str(), router.get("/about.html").status()), ("upstream", 404));
    assert_eq!((router.get("/410").status(), upstream.last().target()), (200, "/second"));
    // What cannot be repeated is never sent twice.
    assert_eq!((router.ask("POST", "/410", "", b"body").status(), upstream.last().target()), (410, "/410"));
}

#[test]
fn explain_follows_steps_and_errors_to_a_file() {
    let file = "steps: [{rewrite: {regex: ^/old/(.*), to: '/s/{1}'}}]
routes: [{name: site, prefix: /s, stripPrefix: true, files: {root: dist}, denyPaths: [/s/no],
          onError: [{statuses: [403], uri: /s/403.html, status: keep}]}]";
    let explained = |path| run_with(&["explain", "--config", "-", path], &[], file).unwrap().0;
    let (moved, denied) = (explained("/old/a.css"), explained("/s/no"));
    assert!(moved.contains("steps lead there") && moved.contains(" /a.css in dist"), "{moved}");
    assert!(denied.contains(" /403.html in dist") && denied.contains("status:"), "{denied}");
}

#[test]
fn a_client_that_has_closed_its_own_side_gets_the_whole_file() {
    let folder = site();
    folder.file("site/large", vec![0; 30 << 20]);
    let router = serving(&folder, "{name: site, prefix: /, files: {root: ROOT}}");
    let tcp = Connection::tcp(router.address);
    let mut client = Connection::over(tcp.try_clone().unwrap());
    client.ask("GET", "/large", "", b"");
    tcp.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(client.receive().unwrap().body.len(), 30 << 20);
}

#[test]
fn a_page_that_is_restated_as_204_has_no_body() {
    let folder = site();
    let route = "{name: site, prefix: /, files: {root: ROOT}, onError: [{statuses: [404], uri: /plain, status: 204}]}";
    let router = serving(&folder, route);
    let reply = router.connect().ask("GET", "/missing", "", b"").head().unwrap();
    assert_eq!((reply.status(), reply.header("content-length")), (204, None));
}

#[test]
fn a_file_that_was_just_served_is_served_anew_once_it_has_changed() {
    let folder = site();
    let router = serving(&folder, "{name: site, prefix: /, files: {root: ROOT}}");
    let (path, mut client) = (folder.0.path().join("site/plain"), router.connect());
    let mut get = |headers: &str| client.ask("GET", "/plain", headers, b"").receive().unwrap();
    for round in 0..8 {
        // Only a file that has been left alone for a moment is kept in memory.
        std::thread::sleep(std::time::Duration::from_millis(70));
        assert_eq!(get("").text()[1..], get("Range: bytes=1-\r\n").text());
        for text in [format!("one {round}"), format!("two {round}")] {
            let modified = path.metadata().unwrap().modified().unwrap();
            fs::write(&path, &text).unwrap();
            fs::File::open(&path).unwrap().set_modified(modified).unwrap();
            assert_eq!(get("").text(), text);
        }
    }
    fs::remove_file(&path).unwrap();
    assert_eq!(get("").status(), 404);
}
