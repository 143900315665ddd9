//! All the compiled routes, and the precedence rule that picks one.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use http::StatusCode;

use super::built_in::{cors_route, probe};
use super::compiled::{Handler, Route};
use super::matcher::{Kind, Matcher, best_fit};
use super::request::Request;
use super::trie::{Node, Segments};
use crate::config::{self, Config};

/// The route that wins for a path.
pub struct Found<'t> {
    pub route: &'t Route,
    pub kind: Kind,
    /// How much of the path a prefix took.
    pub length: usize,
    pub(super) segments: Segments,
}

/// The routes of one site.
#[derive(Default)]
struct Index {
    paths: Node<(usize, Kind)>,
    regexes: Vec<usize>,
}

pub struct Table {
    pub config: Arc<Config>,
    /// Their routes follow those of the configuration.
    built_in: Vec<config::Route>,
    routes: Vec<Route>,
    /// One for each site, or a single one.
    indexes: Vec<Index>,
    uses_hosts: bool,
}

impl Table {
    /// Compiles a validated configuration.
    pub fn new(config: impl Into<Arc<Config>>) -> Self {
        let config: Arc<Config> = config.into();
        let positions: HashMap<&str, usize> =
            config.routes.iter().enumerate().map(|(index, route)| (route.name.as_str(), index)).collect();
        let mut built_in: Vec<_> = ["healthz", "readyz"].into_iter().filter_map(|name| probe(name, &config)).collect();
        let mut routes = Vec::with_capacity(config.routes.len() + built_in.len());
        for spec in &config.routes {
            let named =
                spec.on_error.iter().filter_map(|it| Some((&it.statuses, *positions.get(it.route.as_deref()?)?)));
            let mut fallbacks: Vec<_> =
                named.flat_map(|(statuses, to)| statuses.iter().map(move |status| (status.0, to))).collect();
            if let Some(cors) = &spec.cors_on_error {
                let to = config.routes.len() + built_in.len();
                fallbacks.extend([(StatusCode::BAD_GATEWAY, to), (StatusCode::GATEWAY_TIMEOUT, to)]);
                built_in.push(cors_route(&spec.name, cors));
            }
            routes.push(Route::new(routes.len(), spec, fallbacks, &config));
        }
        for spec in &built_in {
            routes.push(Route::new(routes.len(), spec, Vec::new(), &config));
        }
        let specs = || config.routes.iter().chain(&built_in);
        let sites = config.sites.iter().map(|site| Some(&site.name)).chain(config.sites.is_empty().then_some(None));
        let indexes = sites.map(|site| Index::new(routes.iter().zip(specs()), site)).collect();
        let uses_hosts = !config.sites.is_empty() || specs().any(|spec| !spec.hosts.is_empty());
        Self { config, built_in, routes, indexes, uses_hosts }
    }

    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// A route as it was written, for people. Requests need only its compiled form.
    pub fn spec(&self, route: &Route) -> &config::Route {
        let configured = &self.config.routes;
        configured.get(route.index).unwrap_or_else(|| &self.built_in[route.index - configured.len()])
    }

    /// The route that answers when the router would give `status` on `route`.
    pub fn fallback(&self, route: &Route, status: StatusCode) -> Option<&Route> {
        route.fallbacks.iter().find(|(wanted, _)| *wanted == status).map(|(_, index)| &self.routes[*index])
    }

    /// nginx's rule: an exact match; else the first regex, unless the longest prefix is final; else that prefix.
    #[inline]
    pub fn find(&self, request: Request<'_>, path: &str) -> Option<Found<'_>> {
        let host = if self.uses_hosts { request.host() } else { "".into() };
        let index = &self.indexes[if self.config.sites.is_empty() { 0 } else { self.site(request.peer.local, &host) }];
        let path = path.as_bytes();

        let mut best: Option<(u64, Found<'_>)> = None;
        index.paths.walk(path, &mut |entries, length, segments| {
            let at_end = length == path.len();
            for &(route, kind) in entries {
                let fits = match kind {
                    Kind::Exact | Kind::BareName => at_end,
                    Kind::Segments => at_end || path[length] == b'/',
                    Kind::GrpcPackage => request.is_grpc(),
                    Kind::Text | Kind::Regex => true,
                };
                let route = &self.routes[route];
                let Some(host_fit) = route.host_fit(&host).filter(|_| fits) else { continue };
                let rank = rank(kind, length, host_fit, segments.len());
                if best.as_ref().is_none_or(|(other, _)| rank > *other) {
                    best = Some((rank, Found { route, kind, length, segments: segments.clone() }));
                }
            }
        });
        let best = best.map(|(_, found)| found);

        let is_open = |found: &Found<'_>| {
            matches!(found.kind, Kind::Segments | Kind::Text)
                && matches!(found.route.matcher, Matcher::Prefix { is_final: false, .. })
        };
        if index.regexes.is_empty() || !best.as_ref().is_none_or(is_open) {
            return best;
        }
        let matches = |route: &&Route| {
            matches!(&route.matcher, Matcher::Regex(regex) if regex.0.is_match(path)) && route.host_fit(&host).is_some()
        };
        let by_regex = index.regexes.iter().map(|index| &self.routes[*index]).find(matches);
        by_regex.map(|route| Found { route, kind: Kind::Regex, length: 0, segments: Segments::new() }).or(best)
    }

    /// As nginx picks a server: by local address, then by name, else that address's default.
    fn site(&self, local: SocketAddr, host: &str) -> usize {
        let on = |serves: &dyn Fn(&config::ListenAddress) -> bool| {
            let sites = self.config.sites.iter().enumerate().filter(|(_, site)| site.listen.iter().any(serves));
            let fit = |site: &config::Site| (best_fit(&site.hosts, host), site.default_on.iter().any(serves));
            sites.rev().max_by_key(|(_, site)| fit(site)).map(|(index, _)| index)
        };
        // `--listen` may have replaced the sites' addresses. Its listeners stand for the first of them.
        let first = self.config.sites.iter().flat_map(|site| &site.listen).next();
        on(&|address| address.sockets().contains(&local) && !local.ip().is_unspecified())
            .or_else(|| on(&|address| address.covers(local)))
            .or_else(|| on(&|address| Some(address) == first))
            .unwrap_or(0)
    }
}

/// Orders the matches in the tree: exact, then longest, then a real match over a redirect, then the closest host, then
/// the fewest wildcards.
fn rank(kind: Kind, length: usize, host_fit: usize, wildcards: usize) -> u64 {
    let (exact, real) = (u64::from(kind == Kind::Exact), u64::from(kind != Kind::BareName));
    exact << 60 | (length as u64) << 32 | real << 31 | (host_fit as u64) << 16 | (0xffff - wildcards.min(0xffff) as u64)
}

impl Index {
    fn new<'a>(routes: impl Iterator<Item = (&'a Route, &'a config::Route)>, site: Option<&String>) -> Self {
        let mut index = Self::default();
        for (route, spec) in routes.filter(|(_, spec)| spec.site.is_none() || spec.site.as_ref() == site) {
            for package in &spec.grpc_packages {
                index.paths.insert(&[format!("/{package}.")], (route.index, Kind::GrpcPackage));
            }
            if matches!(route.matcher, Matcher::Regex(_)) {
                index.regexes.push(route.index);
            }
            for (texts, kind) in route.matcher.paths(matches!(route.handler, Handler::Proxy(_))) {
                index.paths.insert(&texts, (route.index, kind));
            }
        }
        index
    }
}
