//! The checks on one route's path, upstreams and limits.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::rules::{Checks, ZERO_TIMEOUT, check_header_text, count_given, require};
use crate::config::model::address::{ListenAddress, is_host_name};
use crate::config::model::role::Role;
use crate::config::model::route::Route;
use crate::config::model::settings::Config;
use crate::config::model::template::{Template, Variable};
use crate::config::model::url::UpstreamUrl;

pub fn check(route: &Route, config: &Config) -> Checks {
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let is_prefix = route.prefix.is_some() || route.raw_prefix.is_some();
    let paths =
        count_given([route.exact.is_some(), route.prefix.is_some(), route.raw_prefix.is_some(), route.regex.is_some()]);
    let handlers =
        [route.upstream.is_some(), !route.upstreams.is_empty(), route.respond.is_some(), route.files.is_some()];
    let strips = route.strip_prefix || route.replace_prefix.is_some();
    let ways = [route.strip_prefix, route.replace_prefix.is_some(), route.target.is_some()];
    let is_rule = route.access_rules().iter().all(|rule| rule.allow.is_some() != rule.deny.is_some());
    let times = &route.timeouts;
    let waits = [times.connect, times.response, times.silence, times.upload, times.send];
    let service = route.forward_auth.iter().flat_map(|auth| &auth.url).map(|url| &url.origin);
    let named = Role::named(&route.name);
    let fits_name = named == Role::Other || route.role == Role::Other || route.role == named;
    vec![
        require(!route.name.is_empty(), "expected a `name`"),
        require(route.name.bytes().all(is_name), "a name takes letters, digits, `-`, `_` and `.`"),
        require(fits_name, "this name means one of the runtime's routes, so it can have no other `role`"),
        require(
            paths == 1 || (paths == 0 && route.internal),
            "expected one of `prefix`, `exact`, `regex` and `rawPrefix`",
        ),
        require(count_given(handlers) == 1, "expected one of `upstream`, `upstreams`, `respond` and `files`"),
        check_upstreams(route, config),
        check_health_check(route, config),
        check_limits(route),
        require(route.spool != Some(true) || route.is_spooled(), "`spool` needs an upstream"),
        require(!strips || is_prefix || route.exact.is_some(), "`stripPrefix` and `replacePrefix` need a prefix"),
        require(count_given(ways) <= 1, "`stripPrefix`, `replacePrefix` and `target` exclude each other"),
        require(is_rule, "each entry of `access` takes one of `allow` and `deny`"),
        require(
            route.grpc_packages.iter().all(|it| is_host_name(it)),
            "`grpcPackages`: expected names such as grpc.health",
        ),
        require(waits.iter().flatten().all(|wait| !wait.0.is_zero()), ZERO_TIMEOUT),
        route.urls().chain(service).try_for_each(|url| check_loop(url, config)),
        check_texts(route),
    ]
}

fn has_fixed_hosts(route: &Route, config: &Config) -> bool {
    route.urls().all(|url| url.with_cluster_domain(&config.cluster_domain).host.as_literal().is_some())
}

fn check_upstreams(route: &Route, config: &Config) -> Result<(), String> {
    if let [first, ..] = route.upstreams.as_slice() {
        require(route.upstreams.len() <= 64, "`upstreams`: expected at most 64")?;
        require(has_fixed_hosts(route, config), "`upstreams`: a host cannot hold captures")?;
        require(route.urls().all(|url| url.base == first.url.base), "`upstreams`: all URLs need the same path")?;
        let names_one = route.templates().flat_map(Template::variables).any(|it| *it == Variable::UpstreamHost);
        require(
            !names_one || route.upstreams.len() == 1,
            "{upstreamHost} cannot tell several `upstreams` apart; each gets its own Host without it",
        )?;
        let has_primary = route.upstreams.iter().any(|member| member.weight > 0 && !member.backup);
        require(has_primary, "`upstreams`: expected one that is no backup and has a weight above 0")?;
    }
    Ok(())
}

fn check_health_check(route: &Route, config: &Config) -> Result<(), String> {
    if let Some(check) = &route.health_check {
        require(
            route.urls().next().is_some() && has_fixed_hosts(route, config),
            "`healthCheck` needs an upstream with a fixed host",
        )?;
        require(
            check.interval.0.min(check.timeout.0) >= Duration::from_millis(100),
            "`healthCheck`: expected times of at least 100ms",
        )?;
    }
    Ok(())
}

fn check_limits(route: &Route) -> Result<(), String> {
    let statuses = route.rate_limit.iter().map(|it| it.status).chain(route.concurrency.iter().map(|it| it.status));
    require(statuses.flatten().all(|status| status.0.as_u16() >= 400), "a limit's `status` must be an error")?;
    let fits = route.concurrency.as_ref().is_none_or(|limit| limit.max.get().max(limit.queue) <= 1_000_000);
    require(fits, "`concurrency`: expected a `max` and a `queue` of at most 1000000")
}

/// An upstream that is one of our own listeners would send each request round for ever.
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

/// A prefix captures whole segments, and the CORS settings must be valid header values.
fn check_texts(route: &Route) -> Result<(), String> {
    let prefix: Template = route.prefix.as_ref().map_or("", |prefix| prefix.as_str()).parse()?;
    let is_segment = |segment: &str| !segment.contains('\0') || segment == "\0";
    require(prefix.sample("\0").split('/').all(is_segment), "a `{capture}` in a prefix must be a whole segment")?;
    if let Some(reserved) = prefix.variables().find(|variable| !matches!(variable, Variable::Named(_))) {
        return Err(format!("{reserved} is a built-in variable; give the capture another name"));
    }
    let mut cors = route.cors_on_error.iter().flat_map(|it| it.origins.iter().chain([&it.methods, &it.headers]));
    cors.try_for_each(|value| check_header_text(value))
}
