//! The gitops-runtime chart's Helm values. Keys that are not named here are ignored.

mod tree;

use std::path::PathBuf;

use self::tree::Tree;
use super::argocd;
use super::native::built_in;
use crate::config::error::ConfigError;
use crate::config::file::Files;
use crate::config::model::{Config, Cors, DnsServer, Route, Timeouts, UpstreamUrl, is_host_name};

/// The configuration, and the route that a bare `--argocd` adds to it.
pub fn load(paths: &[PathBuf], files: &mut Files) -> Result<(Config, Route), ConfigError> {
    let values = Tree::read(paths, files)?;
    let is_bundled = values.flag("argo-cd/enabled", true)?;
    Ok((config(&values)?, if is_bundled { bundled_argocd(&values)? } else { external_argocd(&values)? }))
}

fn config(values: &Tree) -> Result<Config, ConfigError> {
    let mut config = Config { origins: values.origins.clone(), timeouts: Timeouts::as_in_nginx(), ..built_in()? };
    config.cluster_domain = values.text("internal-router/clusterDomain", "cluster.local")?;
    if !is_host_name(&config.cluster_domain) {
        return Err(values.error("internal-router/clusterDomain", "expected a DNS name"));
    }
    config.ipv6 = Some(values.flag("internal-router/ipv6/enabled", false)?);
    config.dns.service = dns_service(values, &config.cluster_domain)?;

    let has_workflows = values.flag("argo-workflows/enabled", true)?
        && values.flag("internal-router/routing/workflows/enabled", true)?;
    config.routes.retain(|route| !argocd::is_argocd(route) && (has_workflows || route.name != "workflows"));
    for route in &mut config.routes {
        route.place = values.origins.whole.clone();
        let usual = match route.name.as_str() {
            "app-proxy" => {
                route.cors_on_error = Some(cors(values)?);
                let (key, port) = ("app-proxy/fullnameOverride", values.port("app-proxy/service/port", 3017)?);
                url(values, key, false, &values.text(key, "cap-app-proxy")?, port)
            }
            "workflows" => {
                let secure = values.flag("argo-workflows/server/secure", false)?;
                subchart_server(values, "argo-workflows", "argo", secure, 2746)
            }
            _ => continue,
        };
        let key = format!("internal-router/routing/{}/internalUrl", route.name);
        let upstream =
            values.given(&key)?.map_or(usual, |url| url.parse().map_err(|cause| values.error(&key, cause)))?;
        route.tls.insecure = upstream.https;
        route.upstream = Some(upstream);
    }
    Ok(config)
}

/// `key` is where the host came from.
fn url(values: &Tree, key: &str, https: bool, host: &str, port: u16) -> Result<UpstreamUrl, ConfigError> {
    let text = format!("{}://{host}:{port}", if https { "https" } else { "http" });
    text.parse().map_err(|_| values.error(key, "expected the name of a Service"))
}

/// Both Argo charts name their server's Service in the same way.
fn subchart_server(values: &Tree, chart: &str, name: &str, https: bool, port: u16) -> Result<UpstreamUrl, ConfigError> {
    let key = format!("{chart}/fullnameOverride");
    let host = format!("{}-{}", values.text(&key, name)?, values.text(&format!("{chart}/server/name"), "server")?);
    url(values, &key, https, &host, port)
}

fn cors(values: &Tree) -> Result<Cors, ConfigError> {
    let list = |text: String| text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
    let default = Cors::default();
    Ok(Cors { origins: values.scalar("app-proxy/config/cors")?.map_or(default.origins, list), ..default })
}

fn dns_service(values: &Tree, domain: &str) -> Result<Vec<DnsServer>, ConfigError> {
    let (resolver, service) = ("internal-router/resolver", "internal-router/dnsService");
    let namespace = values.text("internal-router/dnsNamespace", "kube-system")?;
    let (key, text) = match values.given(resolver)? {
        Some(text) => (resolver, text),
        None => (service, format!("{}.{namespace}.svc.{domain}", values.text(service, "kube-dns")?)),
    };
    // The value is pasted into nginx's `resolver`, so it may be several servers, or carry that directive's options.
    let servers = text.split_whitespace().filter(|word| !word.contains('='));
    servers.map(|server| server.parse().map_err(|_| values.error(key, "expected a DNS name or an address"))).collect()
}

fn bundled_argocd(values: &Tree) -> Result<Route, ConfigError> {
    let key = |name: &str| format!("argo-cd/configs/params/server.{name}");
    // Without the chart's default, Argo CD speaks TLS.
    let https = !values.flag(&key("insecure"), true)? || values.is_removed(&key("insecure"));
    let url = subchart_server(values, "argo-cd", "argo-cd", https, if https { 443 } else { 80 })?;
    let (rootpath, basehref) = (values.text(&key("rootpath"), "")?, values.text(&key("basehref"), "")?);
    let (rootpath, basehref) = (rootpath.trim_matches('/'), basehref.trim_matches('/'));
    let (name, path) = if rootpath.is_empty() { ("basehref", basehref) } else { ("rootpath", rootpath) };
    let mut route = argocd::route(url, path, values.place(&key(name)))?;
    // With only a basehref, the server expects the prefix to be gone.
    route.strip_prefix = rootpath.is_empty() && !basehref.is_empty();
    route.tls.insecure = https;
    Ok(route)
}

fn external_argocd(values: &Tree) -> Result<Route, ConfigError> {
    let (until_0_25, since_0_26) = ("global/external-argo-cd/server", "global/integrations/argo-cd/server");
    let is_set = |server: &str| {
        let mut keys = ["svc", "port", "rootpath"].into_iter();
        keys.try_fold(false, |set, key| {
            Ok::<_, ConfigError>(values.scalar(&format!("{server}/{key}"))?.is_some() || set)
        })
    };
    let is_old = is_set(until_0_25)? && !is_set(since_0_26)?;
    let (server, name) = if is_old { (until_0_25, "argocd-server") } else { (since_0_26, "argo-cd-server") };
    let key = |name: &str| format!("{server}/{name}");
    let url = url(values, &key("svc"), false, &values.text(&key("svc"), name)?, values.port(&key("port"), 80)?)?;
    argocd::route(url, &values.text(&key("rootpath"), "")?, values.place(&key("rootpath")))
}
