//! The gitops-runtime chart's Helm values. Keys that are not named here are ignored.

mod tree;

use std::path::PathBuf;

pub(super) use self::tree::Values;
use super::argocd;
use super::native::built_in;
use crate::config::error::ConfigError;
use crate::config::file::Files;
use crate::config::model::{
    Config, Cors, DnsServer, Role, Route, Template, Timeouts, UpstreamUrl, UrlPath, is_host_name,
};

/// The configuration, and the route that a bare `--argocd` adds to it.
pub fn load(paths: &[PathBuf], files: &mut Files) -> Result<(Config, Route), ConfigError> {
    let values = Values::read(paths, files)?;
    let is_bundled = values.flag("argo-cd/enabled", true)?;
    Ok((config(&values)?, if is_bundled { bundled_argocd(&values)? } else { external_argocd(&values)? }))
}

fn config(values: &Values) -> Result<Config, ConfigError> {
    let mut config = Config { origins: values.origins.clone(), timeouts: Timeouts::as_in_nginx(), ..built_in()? };
    config.cluster_domain = values.text("internal-router/clusterDomain", "cluster.local")?;
    if !is_host_name(&config.cluster_domain) {
        return Err(values.error("internal-router/clusterDomain", "expected a DNS name"));
    }
    // The chart's nginx never passed on the upstream's `Server` header.
    config.set_response_headers.insert(http::header::SERVER.into(), Template::default());
    config.ipv6 = Some(values.flag("internal-router/ipv6/enabled", false)?);
    config.dns.service = dns_service(values, &config.cluster_domain)?;

    let has_workflows = has_workflows(values)?;
    config.routes.retain(|route| route.role != Role::ArgoCd && (has_workflows || route.role != Role::Workflows));
    for route in &mut config.routes {
        route.place = config.origins.whole.clone();
        match route.role {
            Role::AppProxy => set_app_proxy(route, values)?,
            Role::Workflows => set_workflows(route, values)?,
            _ => {}
        }
    }
    Ok(config)
}

/// The chart takes a `routing.workflows` that is not empty as it stands, so then `enabled` has no default.
fn has_workflows(values: &Values) -> Result<bool, ConfigError> {
    let is_custom = values.has_entries("internal-router/routing/workflows");
    let is_routed = values.flag("internal-router/routing/workflows/enabled", false)? || !is_custom;
    Ok(values.flag("argo-workflows/enabled", true)? && is_routed)
}

fn set_app_proxy(route: &mut Route, values: &Values) -> Result<(), ConfigError> {
    route.cors_on_error = Some(cors(values)?.into());
    // The Service's name is a constant in the chart, although its values have a `fullnameOverride`.
    let port = "app-proxy/service/port";
    let usual = url(values, port, false, "cap-app-proxy", values.port(port, 3017)?)?;
    // nginx puts the path of a `proxy_pass` in the place of the location's prefix.
    let path = set_upstream(route, values, usual)?;
    route.replace_prefix = path.filter(|path| Some(path) != route.prefix.as_ref());
    Ok(())
}

fn set_workflows(route: &mut Route, values: &Values) -> Result<(), ConfigError> {
    // The chart's nginx file has this port whatever `server.servicePort` says.
    let secure = values.flag("argo-workflows/server/secure", false)?;
    let usual = subchart_server(values, "argo-workflows", "argo", secure, 2746)?;
    // The location has a `rewrite`, after which nginx ignores the path of a `proxy_pass`.
    set_upstream(route, values, usual).map(drop)
}

/// Leads the route to the server in its `internalUrl`, or else to the usual one. Gives the path of that URL.
fn set_upstream(route: &mut Route, values: &Values, usual: UpstreamUrl) -> Result<Option<UrlPath>, ConfigError> {
    let key = format!("internal-router/routing/{}/internalUrl", route.name);
    let (mut upstream, mut path) = (usual, None);
    if let Some(text) = values.given(&key)? {
        upstream = text.parse().map_err(|cause| values.error(&key, cause))?;
        // To nginx a final slash is part of the path, and a slash alone is a path.
        let slash = if text.ends_with('/') { "/" } else { "" };
        path = (std::mem::take(&mut upstream.base) + slash).parse().ok();
    }
    route.tls.insecure = upstream.https;
    route.upstream = Some(upstream);
    Ok(path)
}

/// `key` is where the host came from.
fn url(values: &Values, key: &str, https: bool, host: &str, port: u16) -> Result<UpstreamUrl, ConfigError> {
    let text = format!("{}://{host}:{port}", if https { "https" } else { "http" });
    text.parse().map_err(|_| values.error(key, "expected the name of a Service"))
}

/// Both Argo charts name their server's Service in the same way.
fn subchart_server(
    values: &Values,
    chart: &str,
    name: &str,
    https: bool,
    port: u16,
) -> Result<UpstreamUrl, ConfigError> {
    let key = format!("{chart}/fullnameOverride");
    let fullname = helm_name(&values.text(&key, name)?);
    let host = helm_name(&format!("{fullname}-{}", values.text(&format!("{chart}/server/name"), "server")?));
    url(values, &key, https, &host, port)
}

/// Charts cut a name to the length of a DNS label, and drop a hyphen that then ends it.
fn helm_name(name: &str) -> String {
    let cut: String = name.chars().take(63).collect();
    cut.strip_suffix('-').unwrap_or(&cut).into()
}

/// The origins that the chart gives app-proxy itself.
fn cors(values: &Values) -> Result<Cors, ConfigError> {
    let (key, default) = ("app-proxy/config/cors", Cors::default());
    let list = match values.scalar(key)? {
        Some(list) if !list.is_empty() => Some(list),
        None if !values.is_removed(key) => None,
        _ => values.given("global/codefresh/url")?,
    };
    let Some(list) = list else { return Ok(default) };
    // People end a URL with a slash, but a browser's `Origin` never has one.
    let origins = list.split(',').map(|origin| origin.trim().trim_end_matches('/')).filter(|it| !it.is_empty());
    Ok(Cors { origins: origins.map(String::from).collect(), ..default })
}

fn dns_service(values: &Values, domain: &str) -> Result<Vec<DnsServer>, ConfigError> {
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

fn bundled_argocd(values: &Values) -> Result<Route, ConfigError> {
    let key = |name: &str| format!("argo-cd/configs/params/server.{name}");
    let https = !values.flag(&key("insecure"), true)?;
    let (port_key, port) = if https { ("servicePortHttps", 443) } else { ("servicePortHttp", 80) };
    let port = values.port(&format!("argo-cd/server/service/{port_key}"), port)?;
    let url = subchart_server(values, "argo-cd", "argo-cd", https, port)?;
    let (rootpath, basehref) = (values.text(&key("rootpath"), "")?, values.text(&key("basehref"), "")?);
    let place = values.place(&key(if argocd::is_root(&rootpath) { "basehref" } else { "rootpath" }));
    let mut route = argocd::route_for_paths(url, &rootpath, &basehref, &place)?;
    route.tls.insecure = https;
    Ok(route)
}

fn external_argocd(values: &Values) -> Result<Route, ConfigError> {
    let (until_0_25, since_0_26) = ("global/external-argo-cd/server", "global/integrations/argo-cd/server");
    let is_set = |server: &str| -> Result<bool, ConfigError> {
        let [service, port, rootpath] =
            ["svc", "port", "rootpath"].map(|key| values.scalar(&format!("{server}/{key}")));
        Ok(service?.or(port?).or(rootpath?).is_some())
    };
    let is_old = is_set(until_0_25)? && !is_set(since_0_26)?;
    let (server, name) = if is_old { (until_0_25, "argocd-server") } else { (since_0_26, "argo-cd-server") };
    let key = |name: &str| format!("{server}/{name}");
    let url = url(values, &key("svc"), false, &values.text(&key("svc"), name)?, values.port(&key("port"), 80)?)?;
    argocd::route(url, &values.text(&key("rootpath"), "")?, &values.place(&key("rootpath")))
}
