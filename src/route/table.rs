//! All the compiled routes, and the precedence rule that picks one.

use std::sync::Arc;

use super::built_in::{auth_route, cors_route, probe};
use super::compiled::{Handler, Route};
use super::context::Context;
use super::matcher::{Kind, Matcher, Regexes};
use super::path::Decoding;
use super::reply_header::ReplyHeader;
use super::request::Request;
use super::script::Step;
use super::site::site_index;
use super::trie::{Node, Segments};
use crate::config::{self, Config, Variable};
use crate::failure::Cause;

/// The route that wins for a path.
#[derive(Clone)]
pub struct Found<'t> {
    pub route: &'t Route,
    pub kind: Kind,
    /// How much of the path a prefix took.
    pub length: usize,
    pub(super) segments: Segments,
}

impl<'t> Found<'t> {
    /// For a route that a request is handed to, whatever its path.
    pub(super) fn by_name(route: &'t Route) -> Self {
        Self { route, kind: Kind::Text, length: 0, segments: Segments::new() }
    }
}

/// The routes of one site.
#[derive(Default)]
struct Index {
    paths: Node<(usize, Kind)>,
    regexes: Vec<usize>,
    steps: Vec<Step>,
}

pub struct Table {
    pub config: Arc<Config>,
    /// The routes that the router adds. In `routes` they follow those of the configuration.
    built_in: Vec<config::Route>,
    routes: Vec<Route>,
    /// One index for each site, and a last one for the requests that have none.
    indexes: Vec<Index>,
    uses_hosts: bool,
    /// The top-level steps.
    steps: Vec<Step>,
    pub(super) has_steps_before_routing: bool,
    pub(super) replaced_headers: Vec<ReplyHeader>,
    /// Whether a template reads `{request.id}`.
    pub needs_request_id: bool,
}

impl Table {
    /// Compiles a validated configuration.
    pub fn new(config: impl Into<Arc<Config>>) -> Self {
        let config: Arc<Config> = config.into();
        let probes = ["healthz", "readyz"].into_iter().filter_map(|name| probe(name, &config));
        let helpers = config.routes.iter().flat_map(|spec| [cors_route(spec), auth_route(spec)]).flatten();
        let built_in: Vec<_> = probes.chain(helpers).collect();
        let specs = || config.routes.iter().chain(&built_in);
        let context = Context::new(&config, specs());
        let mut routes = Vec::with_capacity(config.routes.len() + built_in.len());
        routes.extend(specs().enumerate().map(|(index, spec)| Route::new(index, spec, &context)));
        let sites = config.sites.iter().map(Some).chain([None]);
        let index = |site| Index::new(routes.iter().zip(&config.routes), site, &context);
        let indexes: Vec<_> = sites.map(index).collect();
        let replaced_headers = ReplyHeader::replacing(&config.set_response_headers);
        let needs_request_id = config.templates().any(|it| it.variables().any(|it| *it == Variable::RequestId));
        let has_steps_before_routing = config.steps_before_routing().next().is_some();
        Self {
            uses_hosts: !config.sites.is_empty() || specs().any(|spec| !spec.hosts.is_empty()),
            steps: Step::compile(&config.steps, &context),
            has_steps_before_routing,
            replaced_headers,
            needs_request_id,
            routes,
            indexes,
            built_in,
            config,
        }
    }

    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// A route as it was written, for people. Requests need only its compiled form.
    pub fn spec(&self, route: &Route) -> &config::Route {
        let configured = &self.config.routes;
        configured.get(route.index).unwrap_or_else(|| &self.built_in[route.index - configured.len()])
    }

    /// The steps of the top level, and those of the request's site.
    pub(super) fn steps_before_routing(&self, request: Request<'_>) -> [&[Step]; 2] {
        [&self.steps, &self.index(request, &request.host()).steps]
    }

    #[inline]
    fn index(&self, request: Request<'_>, host: &str) -> &Index {
        let sites = self.config.sites.len();
        let site = (sites > 0).then(|| site_index(&self.config, request.peer.local, host)).flatten();
        &self.indexes[site.unwrap_or(sites)]
    }

    /// The route for a path. Only the configuration can lead a request to an internal one, by changing its target.
    #[inline]
    pub fn look_up(&self, request: Request<'_>, path: &str, is_rewritten: bool) -> Result<Found<'_>, Cause> {
        let configured = || self.find(request, path).filter(|found| is_rewritten || !found.route.is_internal);
        self.find_probe(request, path).or_else(configured).ok_or(Cause::NoRoute)
    }

    /// The built-in answer to a probe, unless the request can reach a route whose path or regex names it.
    #[inline]
    pub(super) fn find_probe(&self, request: Request<'_>, path: &str) -> Option<Found<'_>> {
        if !matches!(path, "/healthz" | "/readyz") {
            return None;
        }
        let is_for_path = |route: &Route| !route.is_internal && route.matcher.written() == path;
        let probe = self.routes[self.config.routes.len()..].iter().take(2).find(|route| is_for_path(route))?;
        let names_it = |route: &Route| {
            !route.is_internal && route.matcher.regex().is_some_and(|it| it.as_str().contains(&path[1..]))
        };
        let has_own = self.find(request, path).is_some_and(|found| is_for_path(found.route) || names_it(found.route));
        (!has_own).then(|| Found { kind: Kind::Exact, ..Found::by_name(probe) })
    }

    /// nginx's rule: an exact match; else the first regex, unless the longest prefix is final; else that prefix.
    #[inline]
    pub fn find(&self, request: Request<'_>, path: &str) -> Option<Found<'_>> {
        let host = if self.uses_hosts { request.host() } else { "".into() };
        let index = self.index(request, &host);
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
                && matches!(found.route.matcher, Matcher::Prefix { regexes: Regexes::All | Regexes::Nested, .. })
        };
        if index.regexes.is_empty() || !best.as_ref().is_none_or(is_open) {
            return best;
        }
        let path = Decoding::of(&self.config).tested(path);
        let matches = |route: &&Route| {
            matches!(&route.matcher, Matcher::Regex(regex) if regex.0.is_match(&path))
                && route.host_fit(&host).is_some()
                && may_follow(route, best.as_ref(), &path)
        };
        let by_regex = index.regexes.iter().map(|index| &self.routes[*index]).find(matches);
        by_regex.map(|route| Found { route, kind: Kind::Regex, length: 0, segments: Segments::new() }).or(best)
    }
}

/// Whether a route whose regex matches may take the path from the longest prefix.
fn may_follow(route: &Route, longest: Option<&Found<'_>>, path: &[u8]) -> bool {
    let (prefix, within) = (longest.map(|found| &found.route.matcher), route.within.as_deref());
    let is_reached = match within.map(|within| &within.prefixes).filter(|named| !named.is_empty()) {
        Some(named) => prefix.is_some_and(|prefix| named.iter().any(|it| it.as_str() == prefix.written())),
        None => !matches!(prefix, Some(Matcher::Prefix { regexes: Regexes::Nested, .. })),
    };
    is_reached && within.iter().flat_map(|within| &within.regexes).all(|regex| regex.0.is_match(path))
}

/// Orders the matches in the tree: exact, then longest, then a real match over a redirect, then the closest host, then
/// the fewest wildcards.
fn rank(kind: Kind, length: usize, host_fit: usize, wildcards: usize) -> u64 {
    let (exact, real) = (u64::from(kind == Kind::Exact), u64::from(kind != Kind::BareName));
    exact << 60 | (length as u64) << 32 | real << 31 | (host_fit as u64) << 16 | (0xffff - wildcards.min(0xffff) as u64)
}

impl Index {
    fn new<'a>(
        routes: impl Iterator<Item = (&'a Route, &'a config::Route)>,
        site: Option<&config::Site>,
        context: &Context<'_>,
    ) -> Self {
        let steps = Step::compile(site.map_or(&[], |site| &site.steps), context);
        let (mut index, site) = (Self { steps, ..Self::default() }, site.map(|site| &site.name));
        for (route, spec) in routes.filter(|(_, spec)| spec.site.is_none() || spec.site.as_ref() == site) {
            for package in &spec.grpc_packages {
                index.paths.insert(&[format!("/{package}.")], (route.index, Kind::GrpcPackage));
            }
            if matches!(route.matcher, Matcher::Regex(_)) {
                index.regexes.push(route.index);
            }
            for (texts, kind) in
                route.matcher.paths(matches!(route.handler, Handler::Proxy(_)), Decoding::of(context.config))
            {
                index.paths.insert(&texts, (route.index, kind));
            }
        }
        index
    }
}
