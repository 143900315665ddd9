//! `dev`: its own routes, https, a file's listeners and the stand-ins. The inspector has a file of its own.

use std::io::Read;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use crate::support::*;

fn path_of(folder: &Folder) -> &str {
    folder.0.path().to_str().unwrap()
}

fn echo(reply: Message) -> Value {
    serde_json::from_slice(&reply.body).unwrap()
}

/// A TLS connection that trusts one certificate alone.
pub fn secure(address: SocketAddr, name: &'static str, trusted: &Path) -> Connection {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(trusted).unwrap()).unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(default_provider().into());
    let config = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let client = rustls::ClientConnection::new(config.with_no_client_auth().into(), name.try_into().unwrap());
    Connection::over(rustls::StreamOwned::new(client.unwrap(), Connection::tcp(address)))
}

#[test]
fn route_serves_just_its_processes_and_folders() {
    let (api, site) = (Upstream::ok(), Folder::new());
    site.file("index.html", "home");
    let port = api.address.port();
    let routes = [
        format!("/api={}", api.url()),
        format!("/port/={port}"),
        format!("/colon/*=:{port}"),
        format!("/bare=localhost:{port}/"),
        format!("/old={port}/v2"),
        format!("/docs={}", path_of(&site)),
    ];
    let router = Router::dev(&routes.iter().flat_map(|route| ["--route", route]).collect::<Vec<_>>());
    for (asked, sent) in [
        ("/api/x?a=b", "/api/x?a=b"),
        ("/port", "/port"),
        ("/colon/x", "/colon/x"),
        ("/bare/x", "/x"),
        ("/old/x", "/v2/x"),
    ] {
        assert_eq!((router.get(asked).status(), api.last().target()), (200, sent));
        assert_eq!(api.last().header("host"), Some("public.example"));
    }
    assert!(router.line("  bare ").ends_with("without the prefix"));

    let page = router.get("/docs/");
    assert_eq!((page.text().as_str(), page.header("cache-control")), ("home", Some("no-cache")));
    assert_eq!(router.get("/docs").header("location"), Some("/docs/"));
    for path in ["/docs/missing.js", "/apiary", "/app-proxy/x", "/workflows/x", "/"] {
        assert_eq!(router.get(path).status(), 404, "{path}");
    }
}

#[test]
fn route_takes_a_target_alone_a_variable_and_overrides() {
    let (app, site) = (Upstream::ok(), Folder::new());
    assert_eq!(Router::dev(&["--route", &app.address.port().to_string()]).get("/any").text(), "upstream");

    site.file("index.html", "home");
    let routes = format!("/a/b={0},/a-b={0},/={1}", app.url(), path_of(&site));
    let overrides = format!("routes: [{{name: root, files: {{root: '{}', fallback: /index.html}}}}]", path_of(&site));
    let router =
        Router::dev_with(&["--listen", "localhost:0", "--overrides", &overrides], &[("ROUTER_ROUTE", &routes)]);
    assert_eq!(["/a/b", "/a-b", "/deep/link"].map(|path| router.get(path).text()), ["upstream", "upstream", "home"]);
}

#[test]
fn redirects_and_cookies_follow_a_route_under_its_prefix() {
    let api = Upstream::answering(|request, out| _ = out.reply(302, &format!("{}\r\n", request.text()), ""));
    let (bare, versioned) = (format!("/api={}/", api.url()), format!("/shop={}/v2", api.url()));
    let router = Router::dev(&["--route", &bare, "--route", &versioned]);
    for (path, name, sent, expected) in [
        ("/api/x", "Location", "http://public.example/login?a=b", "http://public.example/api/login?a=b"),
        ("/api/x", "Location", "http://public.example/api/login", "http://public.example/api/login"),
        ("/api/x", "Location", "http://public.example:5173/", "http://public.example:5173/"),
        ("/api/x", "Refresh", "1; url=//public.example/next", "1; url=//public.example/api/next"),
        ("/shop/x", "Set-Cookie", "a=1; Domain=staging.example; Path=/v2; HttpOnly", "a=1; Path=/shop; HttpOnly"),
        (
            "/shop/x",
            "Set-Cookie",
            "a=1;path=/v2/cart;domain=.Public.example",
            "a=1; path=/shop/cart; domain=.Public.example",
        ),
        ("/shop/x", "Set-Cookie", "a=1; Path=/v20", "a=1; Path=/v20"),
        ("/api/x", "Set-Cookie", "a=1; Path=/auth", "a=1; Path=/api/auth"),
        ("/api/x", "Set-Cookie", "__Host-a=1; Path=/; Secure", "__Host-a=1; Path=/; Secure"),
    ] {
        let reply = router.ask("POST", path, "", format!("{name}: {sent}").as_bytes());
        assert_eq!(reply.header(&name.to_lowercase()), Some(expected));
    }
}

#[test]
fn localhost_and_the_names_under_it_reach_either_family() {
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let app = Upstream::ok_on(std::net::TcpListener::bind(address).unwrap());
        let port = app.address.port();
        let router = Router::dev(&["--route", &port.to_string(), "--route", &format!("/api=api.localhost:{port}")]);
        assert_eq!(["/", "/api"].map(|path| router.get(path).text()), ["upstream"; 2], "{address}");
    }
}

#[test]
fn a_mistaken_option_gets_advice() {
    let cases: [(&[&str], &str); 12] = [
        (&["--route", "/api"], "PREFIX=TARGET"),
        (&["--route", "api=3000"], "PREFIX=TARGET"),
        (&["--route", "/api=70000"], "port from 1 to 65535"),
        (&["--route", "/=./no-such-folder"], "./no-such-folder is not a port, a URL or a folder"),
        (&["--route", "/a=1", "--route", "/a/=2"], "/a is given twice"),
        (&["--route", "8080"], "own listener"),
        (&["--route", "3000", "--config", "router.yaml"], "--overrides"),
        (&["--https"], "--ca-dir"),
        (&["--upstream", "app-prxy=http://localhost:3000"], "`app-proxy`"),
        (&["--upstream", "http://localhost:3000"], "NAME=URL"),
        (&["--upstream", "app-proxy=http://127.0.0.1:8080"], "own listener"),
        (&["--namespace", "runtime"], "--kube"),
    ];
    for (options, advice) in cases {
        let error = run(&[&["dev", "--admin", "127.0.0.1:0"], options].concat()).unwrap_err();
        assert!(error.contains(advice), "{options:?}: {error}");
    }
}

#[test]
fn https_makes_its_authority_once_and_keeps_it_private() {
    let home = Folder::new();
    let folder = home.0.path().join("internal-router");
    let (root, server) = (folder.join("ca.crt"), folder.join("localhost.pem"));
    let variables = [("XDG_DATA_HOME", path_of(&home)), ("LOCALAPPDATA", path_of(&home))];
    let start = || {
        let router = Router::dev_with(&["--https", "--listen", "localhost:0"], &variables);
        for name in ["localhost", "127.0.0.1", "::1", "api.localhost", "a.b.localhost"] {
            let reply = secure(router.address, name, &root).get("/app-proxy");
            assert_eq!(echo(reply)["headers"]["x-forwarded-proto"], "https");
        }
        assert!(router.line("Router ").ends_with(&format!(" https://localhost:{}", router.address.port())));
        assert!(router.line("curl --cacert").contains(root.to_str().unwrap()));
        [&root, &server].map(|file| std::fs::read(file).unwrap())
    };
    // Two that start at once agree.
    let [first, second] = std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(start)).map(|it| it.join().unwrap()));
    assert_eq!(first, second);
    #[cfg(unix)]
    for (path, mode) in [(&folder, 0o700), (&folder.join("ca.key"), 0o600), (&server, 0o600)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode, "{path:?}");
    }

    std::fs::write(&server, "no longer valid").unwrap();
    assert_eq!(start()[0], first[0]);

    std::fs::remove_file(&server).unwrap();
    std::fs::write(folder.join("ca.key"), rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let error = run_with(&["dev", "--https"], &variables, "").unwrap_err();
    assert!(error.contains("damaged") && error.contains("delete ca.crt"), "{error}");
}

#[test]
fn the_authority_cannot_vouch_for_another_site() {
    let folder = Folder::new();
    drop(Router::dev(&["--https", "--ca-dir", path_of(&folder)]));
    let root = folder.0.path().join("ca.crt");
    let key = rcgen::KeyPair::from_pem(&std::fs::read_to_string(folder.0.path().join("ca.key")).unwrap()).unwrap();
    let mut issuer = rcgen::CertificateParams::default();
    let fingerprint: String = issuer.key_identifier(&key)[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    issuer.distinguished_name.push(rcgen::DnType::CommonName, format!("internal-router local authority {fingerprint}"));
    let own_key = rcgen::KeyPair::generate().unwrap();
    let params = rcgen::CertificateParams::new(["shop.example".into()]).unwrap();
    let signed = params.signed_by(&own_key, &rcgen::Issuer::new(issuer, key)).unwrap();
    let pem = folder.file("shop.pem", signed.pem() + &own_key.serialize_pem());
    let router = Router::native(&format!(
        "listen: [{{address: '127.0.0.1:0', tls: {{certificates: [{{cert: '{pem}', key: '{pem}'}}]}}}}]\nroutes: []"
    ));
    let error = secure(router.address, "shop.example", &root).0.read(&mut [0]).unwrap_err();
    assert!(error.to_string().contains("NameConstraintViolation"), "{error}");
}

#[test]
fn a_files_tls_listeners_are_kept_on_loopback() {
    let folder = Folder::new();
    let own = rcgen::generate_simple_self_signed(["app.example".into()]).unwrap();
    let pem = folder.file("app.pem", own.cert.pem() + &own.signing_key.serialize_pem());
    let config = folder.file(
        "router.yaml",
        format!(
            "listen: ['0.0.0.0:0', {{address: ':0', proxyProtocol: true, tls: {{certificates: [{{cert: '{pem}', key: '{pem}'}}]}}}}]
trustedProxies: [127.0.0.0/8]
routes: [{{name: all, prefix: /, respond: {{body: '{{scheme}}'}}}}]"
        ),
    );
    let router = Router::dev_with(&["--config", &config], &[]);
    let addresses = router.announced("Router ");
    assert!(addresses.iter().all(|address| address.ip().is_loopback()), "{addresses:?}");
    assert_eq!(router.get("/").text(), "http");
    assert_eq!(secure(*addresses.last().unwrap(), "app.example", pem.as_ref()).get("/").text(), "https");

    // A pod's certificate is seldom on a laptop.
    std::fs::remove_file(&pem).unwrap();
    let error = run(&["dev", "--config", &config, "--admin", "127.0.0.1:0"]).unwrap_err();
    assert!(error.contains("router.yaml:1") && error.contains("--https"), "{error}");
    let router = Router::dev_with(&["--config", &config, "--https", "--ca-dir", path_of(&folder)], &[]);
    let address = *router.announced("Router ").last().unwrap();
    assert_eq!(secure(address, "localhost", &folder.0.path().join("ca.crt")).get("/").text(), "https");
}

#[test]
fn a_stand_in_plays_the_clusters_auth_service_but_not_ones_own() {
    let own = Upstream::answering(|_, out| _ = out.reply(401, "", "who?"));
    let overrides = format!(
        "routes:
- {{name: workflows, forwardAuth: {{url: 'https://oauth2-proxy:4180/oauth2/auth', copyHeaders: [X-User]}}}}
- {{name: argocd, forwardAuth: {{url: 'http://gate.auth.svc.cluster.local/check'}}}}
- {{name: app-proxy, forwardAuth: {{url: '{}/check'}}}}",
        own.url()
    );
    let router = Router::dev(&["--overrides", &overrides]);
    assert_eq!(echo(router.ask("GET", "/workflows/x", "X-User: admin\r\n", b""))["headers"]["x-user"], "dev");
    assert!(router.line("route `workflows` lets everybody in").contains("oauth2-proxy"));
    assert_eq!(["/argocd/x", "/app-proxy/x"].map(|path| router.get(path).status()), [200, 401]);
}

#[test]
fn stand_ins_echo_the_request_but_not_its_credentials() {
    let headers = "X-Mine: 1\r\nCookie: a=hunter2\r\nAuthorization: Bearer hunter2\r\nX-Api-Key: hunter2\r\n";
    let reply = Router::dev(&[]).ask("PUT", "/app-proxy/x", headers, &[b'a'; 100_000]);
    assert!(!reply.text().contains("hunter2"));
    let echo = echo(reply);
    assert_eq!([&echo["method"], &echo["headers"]["x-mine"], &echo["body"]], ["PUT", "1", &"a".repeat(4096)]);
    assert_eq!(echo["bodyBytes"], 100_000);
}

#[test]
fn stand_ins_take_sizes_and_refuse_bad_wishes() {
    let router = Router::dev(&[]);
    for (size, length) in [("0", 0), ("1", 1), ("65537", 65537), ("3MiB", 3 << 20)] {
        assert_eq!(router.get(&format!("/app-proxy?size={size}")).body.len(), length);
    }
    for query in ["size=big", "size=65GiB", "delay=2h", "status=99", "events=-1"] {
        let reply = router.get(&format!("/app-proxy?{query}"));
        assert_eq!((reply.status(), reply.text().split(':').next()), (400, query.split('=').next()));
    }
}

#[test]
fn each_service_gets_its_own_host_and_path() {
    let router = Router::dev(&[]);
    for (asked, host, path) in [
        ("/app-proxy/a?b=c", "cap-app-proxy:3017", "/app-proxy/a?b=c"),
        ("/workflows/a%2Fb", "argo-server:2746", "/a%2Fb"),
        ("/webhooks/ci/github/push", "github-eventsource-svc.ci.svc.cluster.local", "/webhooks/ci/github/push"),
        ("/argocd/api/version", "public.example", "/argocd/api/version"),
    ] {
        let echo = echo(router.get(asked));
        assert_eq!([&echo["headers"]["host"], &echo["path"]], [host, path]);
    }
}

#[test]
fn stand_ins_wait_as_long_as_they_are_asked_to() {
    let router = Router::dev(&[]);
    for query in ["delay=100", "delay=100ms", "events=2&interval=100ms"] {
        let started = Instant::now();
        assert_eq!(router.get(&format!("/app-proxy?{query}")).status(), 200);
        assert!(started.elapsed() >= Duration::from_millis(100), "{query}");
    }
}

#[test]
fn a_route_injects_errors_into_its_share() {
    let router =
        Router::dev(&["--overrides", "routes: [{name: workflows, fault: {error: {status: 503, share: 25%}}}]"]);
    let mut client = router.connect();
    // Six standard deviations either way.
    assert!((86..=214).contains(&(0..600).filter(|_| client.get("/workflows/x").status() == 503).count()));
    router.line("injects this error");
}
