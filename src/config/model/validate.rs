//! The checks that involve more than one value.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::HeaderValue;
use http::uri::PathAndQuery;

use super::address::{DnsServer, ListenAddress, is_host_name};
use super::route::Route;
use super::settings::Config;
use super::template::{Template, Variable};
use super::url::UpstreamUrl;
use super::validate_flow::Known;
use crate::config::error::{ConfigError, did_you_mean};

pub fn validate(config: &Config) -> Result<(), ConfigError> {
    check_settings(config)?;
    let known = Known::new(config);
    known.check_settings()?;
    let sites: HashSet<&str> = config.sites.iter().map(|site| site.name.as_str()).collect();
    let mut names = HashSet::new();
    for route in &config.routes {
        let unique = if names.insert(&route.name) { Ok(()) } else { Err("another route has this name".into()) };
        let checked = unique.and_then(|()| check_route(route, config, &sites)).and_then(|()| known.check_route(route));
        checked.map_err(|cause| route.place.error(format!("route `{}`: {cause}", route.name.escape_debug())))?;
    }
    Ok(())
}

pub(super) fn require(holds: bool, cause: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause.into()) }
}

fn check_settings(config: &Config) -> Result<(), ConfigError> {
    let check =
        |key: &str, holds: bool, cause: &str| require(holds, cause).map_err(|cause| config.origins.error(key, cause));
    let (limits, times) = (&config.limits, &config.timeouts);
    check("clusterDomain", is_host_name(&config.cluster_domain), "expected a DNS name")?;
    check("limits.headSize", (1 << 10..=16 << 20).contains(&limits.head_size.0), "expected 1KiB to 16MiB")?;
    check("limits.headFields", (1..=10_000).contains(&limits.head_fields), "expected 1 to 10000")?;
    check("limits.targetSize", (1..=65_534).contains(&limits.target_size.0), "expected 1 to 65534 bytes")?;
    check("limits.memory", limits.memory.is_none_or(|size| size.0 >= 32 << 20), "expected at least 32MiB")?;
    check("spool.maxSizePerSource", config.spool.share() <= config.spool.max_size.0, "expected at most `maxSize`")?;
    check("spool.maxAge", !config.spool.max_age.0.is_zero(), "an age of 0 would fail every stored webhook")?;
    check("workers", config.workers.is_none_or(|count| count.get() <= 512), "expected 1 to 512")?;
    let waits = [times.request_head, times.connect, times.response, times.silence, times.upload];
    check(
        "timeouts",
        waits.iter().chain(&times.download).all(|wait| !wait.0.is_zero()),
        "a timeout of 0 would fail every request",
    )?;
    let by_address = config.dns.servers.iter().all(|server| matches!(server, DnsServer::Address(_)));
    check("dns.servers", by_address, "expected addresses; a name belongs in `dns.service`")?;

    for listener in &config.listen {
        let has_certificate = listener.tls.as_ref().is_none_or(|tls| !tls.certificates.is_empty());
        check("listen", has_certificate, "`tls` needs at least one entry in `certificates`")?;
        let names_peers = !listener.proxy_protocol || !config.trusted_proxies.is_empty();
        check("listen", names_peers, "`proxyProtocol` needs `trustedProxies`, or any client could claim any address")?;
        let loops = listener.tls.is_some() && listener.redirect_to_https.is_some();
        check("listen", !loops, "`redirectToHttps` belongs on a listener without `tls`")?;
    }
    check("listen", config.listen.len() <= 256, "expected at most 256 listeners")?;
    let addresses: Vec<ListenAddress> = config.listen.iter().map(|it| it.address).chain(config.admin).collect();
    for (at, first) in addresses.iter().enumerate().filter(|(_, address)| address.port() != 0) {
        let covers = |one: &ListenAddress, other: &ListenAddress| other.sockets().iter().any(|it| one.covers(*it));
        if let Some(second) = addresses[at + 1..].iter().find(|it| covers(first, it) || covers(it, first)) {
            let key = if config.admin == Some(*second) { "admin" } else { "listen" };
            return Err(config
                .origins
                .error(key, format!("{first} and {second} overlap; each needs a port of its own")));
        }
    }
    Ok(())
}

fn check_route(route: &Route, config: &Config, sites: &HashSet<&str>) -> Result<(), String> {
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    require(!route.name.is_empty(), "expected a `name`")?;
    require(route.name.bytes().all(is_name), "a name takes letters, digits, `-`, `_` and `.`")?;

    let is_prefix = route.prefix.is_some() || route.raw_prefix.is_some();
    let paths = [route.exact.is_some(), route.prefix.is_some(), route.raw_prefix.is_some(), route.regex.is_some()];
    let paths = paths.into_iter().filter(|given| *given).count();
    require(
        paths == 1 || (paths == 0 && route.internal),
        "expected one of `prefix`, `exact`, `regex` and `rawPrefix`",
    )?;
    let handlers =
        [route.upstream.is_some(), !route.upstreams.is_empty(), route.respond.is_some(), route.files.is_some()];
    let handlers = handlers.into_iter().filter(|given| *given).count();
    require(handlers == 1, "expected one of `upstream`, `upstreams`, `respond` and `files`")?;
    check_balancing(route, config)?;
    check_limits(route)?;
    require(route.spool != Some(true) || route.is_spooled(), "`spool` needs an upstream")?;
    let strips = route.strip_prefix || route.replace_prefix.is_some();
    require(!strips || is_prefix || route.exact.is_some(), "`stripPrefix` and `replacePrefix` need a prefix")?;
    let ways = [route.strip_prefix, route.replace_prefix.is_some(), route.target.is_some()];
    require(
        ways.into_iter().filter(|it| *it).count() <= 1,
        "`stripPrefix`, `replacePrefix` and `target` exclude each other",
    )?;
    let is_rule = route.access.iter().all(|rule| rule.allow.is_some() != rule.deny.is_some());
    require(is_rule, "each entry of `access` takes one of `allow` and `deny`")?;
    require(
        route.grpc_packages.iter().all(|it| is_host_name(it)),
        "`grpcPackages`: expected names such as grpc.health",
    )?;
    let times = &route.timeouts;
    let waits = [times.connect, times.response, times.silence, times.upload, times.send];
    require(waits.iter().flatten().all(|wait| !wait.0.is_zero()), "a timeout of 0 would fail every request")?;

    if let Some(site) = route.site.as_ref().filter(|name| !sites.contains(name.as_str())) {
        return Err(format!(
            "there is no site `{site}`{}",
            did_you_mean(site, config.sites.iter().map(|it| &*it.name))
        ));
    }
    let service = route.forward_auth.iter().flat_map(|auth| &auth.url).map(|url| &url.origin);
    route.urls().chain(service).try_for_each(|url| check_loop(url, config))?;
    check_texts(route)
}

fn check_balancing(route: &Route, config: &Config) -> Result<(), String> {
    let has_fixed_hosts =
        || route.urls().all(|url| url.with_cluster_domain(&config.cluster_domain).host.as_literal().is_some());
    if let [first, ..] = route.upstreams.as_slice() {
        require(route.upstreams.len() <= 64, "`upstreams`: expected at most 64")?;
        require(has_fixed_hosts(), "`upstreams`: a host cannot hold captures")?;
        require(route.urls().all(|url| url.base == first.url.base), "`upstreams`: all URLs need the same path")?;
        let names_one = route.templates().flat_map(Template::variables).any(|it| *it == Variable::UpstreamHost);
        require(
            !names_one || route.upstreams.len() == 1,
            "{upstreamHost} cannot tell several `upstreams` apart; each gets its own Host without it",
        )?;
        let has_primary = route.upstreams.iter().any(|member| member.weight > 0 && !member.backup);
        require(has_primary, "`upstreams`: expected one that is no backup and has a weight above 0")?;
    }
    if let Some(check) = &route.health_check {
        require(
            route.urls().next().is_some() && has_fixed_hosts(),
            "`healthCheck` needs an upstream with a fixed host",
        )?;
        require(
            check.interval.0.min(check.timeout.0) >= Duration::from_millis(100),
            "`healthCheck`: expected times of at least 100ms",
        )?;
        require(check.path.as_str().parse::<PathAndQuery>().is_ok(), "`healthCheck`: the path needs percent-escapes")?;
    }
    Ok(())
}

fn check_limits(route: &Route) -> Result<(), String> {
    let statuses = route.rate_limit.iter().map(|it| it.status).chain(route.concurrency.iter().map(|it| it.status));
    require(statuses.flatten().all(|status| status.0.as_u16() >= 400), "a limit's `status` must be an error")?;
    let fits = route.concurrency.as_ref().is_none_or(|limit| limit.max.get().max(limit.queue) <= 1_000_000);
    require(fits, "`concurrency`: expected a `max` and a `queue` of at most 1000000")
}

fn check_loop(url: &UpstreamUrl, config: &Config) -> Result<(), String> {
    let targets = match url.host.as_literal().map(|host| (host, host.trim_matches(['[', ']']).parse::<IpAddr>())) {
        Some(("localhost", _)) => ListenAddress::Loopback(url.port).sockets(),
        Some((_, Ok(ip))) => vec![SocketAddr::new(ip.to_canonical(), url.port)],
        _ => Vec::new(),
    };
    let is_ours = |target: &SocketAddr| {
        let is_local = target.ip().is_loopback() || target.ip().is_unspecified();
        config.listen.iter().any(|it| it.address.sockets().contains(target) || (is_local && it.address.covers(*target)))
    };
    require(!targets.iter().any(is_ours), &format!("its upstream {url} is the router's own listener"))
}

/// A prefix captures whole segments, and the CORS headers must be able to travel.
fn check_texts(route: &Route) -> Result<(), String> {
    let prefix: Template = route.prefix.as_ref().map_or("", |prefix| prefix.as_str()).parse()?;
    let is_segment = |segment: &str| !segment.contains('\0') || segment == "\0";
    require(prefix.sample("\0").split('/').all(is_segment), "a `{capture}` in a prefix must be a whole segment")?;
    if let Some(reserved) = prefix.variables().find(|variable| !matches!(variable, Variable::Named(_))) {
        return Err(format!("{reserved} is a built-in variable; give the capture another name"));
    }
    let mut cors = route.cors_on_error.iter().flat_map(|it| it.origins.iter().chain([&it.methods, &it.headers]));
    require(
        cors.all(|value| HeaderValue::try_from(value).is_ok()),
        "a header's value takes printable ASCII alone, and cannot hold a line break",
    )
}
