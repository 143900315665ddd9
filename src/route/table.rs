//! All the compiled routes, and the precedence rule that picks one.

use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};

use super::built_in::{auth_route, cors_route, probe};
use super::compiled::{Handler, Route};
use super::context::Context;
use super::matcher::{Kind, Matcher};
use super::path::Path;
use super::reply_header::replace;
use super::request::Request;
use super::scope::Scope;
use super::script::Step;
use super::site::site_index;
use super::trail::{Trail, current_path};
use super::trie::{Node, Segments};
use super::value_template::ValueTemplate;
use crate::config::{self, Config, Variable};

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
    /// One index for each site, or a single one if there are no sites.
    indexes: Vec<Index>,
    uses_hosts: bool,
    /// The top-level steps.
    steps: Vec<Step>,
    pub(super) has_steps_before_routing: bool,
    replaced_headers: Vec<(HeaderName, ValueTemplate)>,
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
        let positions = specs().enumerate().map(|(index, spec)| (spec.name.as_str(), index)).collect();
        let context = Context { config: &config, positions };
        let mut routes = Vec::with_capacity(config.routes.len() + built_in.len());
        routes.extend(specs().enumerate().map(|(index, spec)| Route::new(index, spec, &context)));
        let sites = config.sites.iter().map(Some).chain(config.sites.is_empty().then_some(None));
        let indexes: Vec<_> = sites.map(|site| Index::new(routes.iter().zip(specs()), site, &context)).collect();
        let replaced_headers = config
            .set_response_headers
            .iter()
            .map(|(name, it)| (name.header.clone(), ValueTemplate::new(it)))
            .collect();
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
        [&self.steps, &self.indexes[site_index(&self.config, request.peer.local, &request.host())].steps]
    }

    /// Applies the top-level `setResponseHeaders`.
    #[inline]
    pub fn replace_headers(&self, request: Request<'_>, trail: Option<&Trail<'_>>, headers: &mut HeaderMap) {
        for (name, value) in &self.replaced_headers {
            let value = match value {
                ValueTemplate::Constant(value) => value.clone(),
                ValueTemplate::Variable(_) => {
                    // The reply to a malformed path gets its headers too.
                    let path = current_path(request, trail.and_then(|trail| trail.target.as_ref())).ok();
                    let path = path.or_else(|| Path::parse("/"));
                    path.and_then(|path| {
                        value.render(&Scope::new(&self.config, request, &path, trail)).map(Cow::into_owned)
                    })
                }
            };
            replace(headers, name, value);
        }
    }

    /// nginx's rule: an exact match; else the first regex, unless the longest prefix is final; else that prefix.
    #[inline]
    pub fn find(&self, request: Request<'_>, path: &str) -> Option<Found<'_>> {
        let host = if self.uses_hosts { request.host() } else { "".into() };
        let index = &self.indexes
            [if self.config.sites.is_empty() { 0 } else { site_index(&self.config, request.peer.local, &host) }];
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
            for (texts, kind) in route.matcher.paths(matches!(route.handler, Handler::Proxy(_))) {
                index.paths.insert(&texts, (route.index, kind));
            }
        }
        index
    }
}
