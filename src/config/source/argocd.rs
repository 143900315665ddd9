//! The Argo CD route, which options, values and the operator's resource all build the same way.

use http::header::HOST;

use super::names::RouteNames;
use super::native::built_in_route;
use super::nginx;
use crate::config::error::{ConfigError, Place};
use crate::config::model::{Config, OnByDefault, Role, Route, UpstreamUrl};

const NAME: &str = "argocd";

/// What a source knows that matters to `--argocd`.
#[derive(Default)]
pub struct Hints {
    /// From values: the route that the bare option adds.
    pub route: Option<Route>,
    /// From an nginx file: for each server, a route with that server's guards.
    pub server_guards: Vec<Route>,
}

/// A route to `server` under `rootpath`, which people write as `/argocd`, `argocd` or `/argocd/`.
pub fn route(server: UpstreamUrl, rootpath: &str, place: &Place) -> Result<Route, ConfigError> {
    let mut route = built_in_route(NAME, place)?;
    let rootpath = rootpath.trim().trim_matches('/');
    route.prefix = Some(format!("/{rootpath}").parse().map_err(|cause| place.error(format!("rootpath: {cause}")))?);
    route.upstream = Some(UpstreamUrl { base: String::new(), ..server });
    if rootpath.is_empty() {
        // At the root it takes what is left over, gRPC included, and must not hide the webhook regex.
        route.is_final = false;
        route.grpc_packages.clear();
    }
    Ok(route)
}

/// The route for a server's own `rootpath` and `basehref`.
pub fn route_for_paths(
    server: UpstreamUrl,
    rootpath: &str,
    basehref: &str,
    place: &Place,
) -> Result<Route, ConfigError> {
    if is_root(rootpath) && !is_root(basehref) {
        // With only a basehref, the server expects the prefix to be gone.
        return Ok(Route { strip_prefix: true, ..route(server, basehref, place)? });
    }
    route(server, rootpath, place)
}

pub fn is_root(path: &str) -> bool {
    path.trim().trim_matches('/').is_empty()
}

/// Applies `--argocd`. A variable cannot be bare, so `true` and `false` stand for the bare flag and for none.
pub fn apply_option(config: &mut Config, option: Option<&str>, hints: &Hints) -> Result<(), ConfigError> {
    let place = Place::new("--argocd");
    let Some(option) = option else { return Ok(()) };
    let route = match option.to_ascii_lowercase().as_str() {
        "false" | "no" | "off" | "0" => None,
        "true" | "yes" | "on" | "1" => Some(hints.route.clone().ok_or_else(|| {
            place.error("without --values it needs the server's URL: --argocd=http://argo-cd-server/argocd")
        })?),
        _ => {
            let server: UpstreamUrl = option.parse().map_err(|cause| place.error(cause))?;
            Some(route(server.clone(), &server.base, &place)?)
        }
    };
    let Some(route) = route else {
        config.routes.retain(|other| other.role != Role::ArgoCd);
        return Ok(());
    };
    if !route.is_final && !hints.server_guards.is_empty() {
        // At the root, Argo CD takes the paths that no location does, under the same rules of their server.
        config.routes.retain(|other| !(other.name.starts_with(nginx::UNMATCHED) && other.path_text() == Some("/")));
    }
    if config.routes.iter().any(|other| other.role == Role::ArgoCd) {
        config.routes.iter_mut().filter(|other| other.role == Role::ArgoCd).for_each(|own| move_route(own, &route));
    } else {
        add_to_servers(config, route, &hints.server_guards);
    }
    Ok(())
}

/// Gives a route of the source the option's server and path, and what Argo CD needs where the route says nothing.
fn move_route(route: &mut Route, new: &Route) {
    if let Some(url) = &new.upstream {
        route.send_to(url.clone());
    }
    if route.path_text().map(|path| path.trim_end_matches('/')) != new.path_text() {
        let path = if route.exact.is_some() { &mut route.exact } else { &mut route.prefix };
        path.clone_from(&new.prefix);
        (route.raw_prefix, route.regex) = (None, None);
    }
    if route.grpc_packages.is_empty() || !new.is_final {
        route.grpc_packages.clone_from(&new.grpc_packages);
    }
    route.preserve_host |= route.set_headers.keys().all(|name| name.header != HOST);
    route.timeouts.response = route.timeouts.response.or(new.timeouts.response);
    (route.enabled, route.is_final, route.place) = (OnByDefault(true), new.is_final, new.place.clone());
}

/// Adds a route once for each server of an nginx file, since the rules that a server has for every path hold for it too.
fn add_to_servers(config: &mut Config, route: Route, server_guards: &[Route]) {
    let mut names = RouteNames::of(&config.routes);
    if server_guards.is_empty() {
        return config.routes.push(Route { name: names.claim(&route.name), ..route });
    }
    for (index, guards) in server_guards.iter().enumerate() {
        let site = config.sites.get(index).map(|site| site.name.clone());
        if route.site.is_none() || route.site == site {
            let guarded = with_guards(route.clone(), guards.clone());
            config.routes.push(Route { name: names.claim(&route.name), site, ..guarded });
        }
    }
}

/// Puts the routes of the operator's resources under the rules of an nginx file's servers. It runs after the overrides,
/// so that an override of such a route reaches its copy in every server.
pub fn guard_operator_routes(config: &mut Config, hints: &Hints) {
    let is_open = |guards: &Route| with_guards(Route::default(), guards.clone()) == Route::default();
    if hints.server_guards.iter().all(is_open) {
        return;
    }
    let is_operators = |route: &mut Route| route.role == Role::OperatorArgoCd;
    for route in config.routes.extract_if(.., is_operators).collect::<Vec<_>>() {
        add_to_servers(config, route, &hints.server_guards);
    }
}

/// As in nginx, a route's own rule of one kind replaces its server's.
fn with_guards(route: Route, server: Route) -> Route {
    Route {
        steps: [server.steps, route.steps].concat(),
        access: route.access.or(server.access),
        forward_auth: route.forward_auth.or(server.forward_auth),
        rate_limit: route.rate_limit.or(server.rate_limit),
        concurrency: route.concurrency.or(server.concurrency),
        ..route
    }
}
