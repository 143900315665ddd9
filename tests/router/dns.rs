use std::time::{Duration, Instant};

use internal_router::config::{Files, from_native};
use internal_router::failure::Cause;
use internal_router::upstream::dns::{ClusterDns, Lookup};

use crate::support::*;

const BACKEND: &str = "backend.runtime.svc.cluster.local";

/// `/NAME` goes to the host NAME, and `/` to `backend`.
fn router(upstream: &Upstream, dns: &str) -> Router {
    let port = upstream.address.port();
    Router::native(&format!(
        "dns: {{{dns}}}
routes:
  - {{name: short, prefix: /, upstream: 'http://backend:{port}'}}
  - {{name: full, exact: /full, upstream: 'http://{BACKEND}:{port}'}}
  - {{name: any, prefix: '/any/{{name}}', upstream: 'http://{{name}}:{port}'}}"
    ))
}

#[test]
fn a_name_is_used_when_it_appears_and_dropped_when_it_goes() {
    let upstream = Upstream::ok();
    let router = router(&upstream, "");
    assert_eq!(router.get("/").status(), 502);
    assert_eq!(router.json(r#""status":502"#)["cause"], "dns_not_found");
    router.dns.set(BACKEND, &["127.0.0.1"]);
    until("the name to be used", || router.get("/").status() == 200);
    router.dns.set(BACKEND, &[]);
    until("the name to be dropped", || router.get("/").status() == 502);
}

#[test]
fn a_cluster_name_is_asked_once_for_each_family_however_many_wait() {
    let upstream = Upstream::ok();
    let router = router(&upstream, "");
    router.dns.set(BACKEND, &["127.0.0.1"]);
    let mut clients: Vec<_> = (0..10).map(|_| router.connect()).collect();
    clients.iter_mut().for_each(|client| _ = client.ask("GET", "/full", "", b""));
    clients.iter_mut().for_each(|client| assert_eq!(client.receive().unwrap().status(), 200));
    let mut questions = router.dns.questions();
    questions.sort();
    assert_eq!(questions, [format!("A {BACKEND}."), format!("AAAA {BACKEND}.")]);
}

#[test]
fn short_names_use_the_hosts_file_and_the_search_list() {
    let upstream = Upstream::ok();
    let router = router(&upstream, "");
    assert_eq!((router.get("/any/from-hosts-file").status(), router.dns.questions().len()), (200, 0));
    router.dns.set("second.svc.cluster.local", &["127.0.0.1"]).set("bare", &["127.0.0.1"]);
    assert_eq!([router.get("/any/second").status(), router.get("/any/bare").status()], [200, 200]);
}

#[test]
fn a_known_name_outlives_dns_and_a_reload() {
    for mode in [Mode::Silent, Mode::Failing] {
        let upstream = Upstream::answering(|_, out| _ = out.reply(200, "Connection: close\r\n", ""));
        let router = router(&upstream, "");
        router.dns.set(BACKEND, &["127.0.0.1"]);
        assert_eq!(router.get("/").status(), 200);
        router.dns.set_mode(mode);
        router.signal("HUP");
        let well_past_the_ttl = Instant::now() + Duration::from_secs(2);
        until("the answer to expire", || {
            assert_eq!(router.get("/").status(), 200);
            Instant::now() > well_past_the_ttl
        });
    }
}

#[test]
fn the_dns_service_is_found_through_resolv_conf_and_asked_over_ipv6() {
    let (upstream, service) = (Upstream::ok_at("[::1]:0"), Dns::at("[::1]:0"));
    let router =
        router(&upstream, &format!("service: 'kube-dns.kube-system.svc.cluster.local:{}'", service.address.port()));
    router.dns.set("kube-dns.kube-system.svc.cluster.local", &["::1"]);
    service.set(BACKEND, &["::1"]);
    assert_eq!(router.get("/").status(), 200);
    assert!(router.dns.questions().iter().all(|question| question.contains("kube-dns")));
}

#[test]
fn resolv_conf_stands_in_for_a_service_that_is_absent_or_silent() {
    let (upstream, silent) = (Upstream::ok(), Dns::start());
    silent.set_mode(Mode::Silent);
    for service in ["absent.kube-system.svc.cluster.local".into(), silent.address.to_string()] {
        let router = router(&upstream, &format!("service: '{service}'"));
        router.dns.set(BACKEND, &["127.0.0.1"]);
        assert_eq!([router.get("/").status(), router.get("/full").status()], [200, 200]);
        router.line("/full");
        assert_eq!(router.lines().iter().filter(|line| line.contains("using the servers in resolv.conf")).count(), 1);
    }
}

#[test]
fn made_up_names_do_not_evict_a_real_one() {
    let upstream = Upstream::ok();
    let port = upstream.address.port();
    let router = Router::native(&format!(
        "routes: [{{name: any, prefix: '/{{name}}', upstream: 'http://{{name}}.svc.cluster.local:{port}'}}]"
    ));
    router.dns.set("real.svc.cluster.local", &["127.0.0.1"]);
    let mut client = router.connect();
    assert_eq!(client.get("/real").status(), 200);
    (0..1200).for_each(|number| assert_eq!(client.get(&format!("/made-up-{number}")).status(), 502));
    router.dns.set_mode(Mode::Failing);
    assert_eq!(client.get("/real").status(), 200);
}

/// Looks `host` up as a pod in the namespace `runtime` does, and gives the first address.
fn look_up(host: &str, servers: &[&Dns], service: &[&Dns]) -> Result<String, Cause> {
    let folder = Folder::new();
    let resolv_conf = folder.file("resolv.conf", "search runtime.svc.cluster.local svc.cluster.local\noptions ndots:5");
    let hosts = folder.file("hosts", "");
    let list = |all: &[&Dns]| all.iter().map(|dns| dns.address.to_string()).collect::<Vec<_>>();
    let (servers, service) = (list(servers), list(service));
    let text =
        format!("dns: {{servers: {servers:?}, service: {service:?}, resolvConf: {resolv_conf}, hostsFile: {hosts}}}");
    let dns = ClusterDns::new(&from_native("file", &text).unwrap(), &mut Files::default()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let answer = runtime.block_on(dns.lookup(host, 80)).map_err(|failure| failure.cause)?;
    Ok(answer.addresses[0].ip().to_string())
}

#[test]
fn servers_are_asked_in_their_order_however_fast_they_are() {
    let (cluster, outside) = (Dns::at("127.0.0.2:0"), Dns::start());
    cluster.set(BACKEND, &["127.0.0.7"]).set_delay(Duration::from_millis(10));
    assert_eq!(look_up("backend", &[&cluster, &outside], &[]), Ok("127.0.0.7".into()));
    assert_eq!(look_up("backend", &[&Dns::start()], &[&cluster, &outside]), Ok("127.0.0.7".into()));
    assert_eq!(look_up("absent", &[&cluster, &outside], &[]), Err(Cause::NameNotFound));
    assert_eq!(outside.questions(), [""; 0]);
}

#[test]
fn the_next_server_stands_in_for_one_that_fails() {
    for mode in [Mode::Silent, Mode::Failing, Mode::Refusing] {
        let (first, second) = (Dns::start(), Dns::start());
        first.set_mode(mode);
        second.set("name.argocd.svc.cluster.local", &["127.0.0.7"]);
        assert_eq!(look_up("name.argocd", &[&first, &second], &[]), Ok("127.0.0.7".into()));
        // Only `NameNotFound` drops an answer that is in use, and the second server may not know the cluster.
        assert_eq!(look_up("backend", &[&first, &second], &[]), Err(Cause::DnsUnavailable));
    }
}

#[test]
fn the_search_goes_on_when_one_family_is_denied_and_the_other_fails() {
    let cases = [("AAAA", Mode::Failing), ("AAAA", Mode::Refusing), ("AAAA", Mode::Silent), ("A", Mode::Failing)];
    for (family, mode) in cases {
        let dns = Dns::start();
        dns.set("name.argocd.svc.cluster.local", &["127.0.0.7"]);
        dns.set_mode_for(&format!("{family} name.argocd.runtime.svc.cluster.local."), mode);
        assert_eq!(look_up("name.argocd", &[&dns], &[]), Ok("127.0.0.7".into()));
    }
}

#[test]
fn a_service_whose_addresses_cannot_be_had_is_not_taken_for_another_host() {
    let dns = Dns::start();
    dns.set(BACKEND, &["127.0.0.7"]).set("backend", &["127.0.0.8"]);
    dns.set_mode_for(&format!("A {BACKEND}."), Mode::Failing);
    assert_eq!(look_up("backend", &[&dns], &[]), Err(Cause::DnsUnavailable));
}
