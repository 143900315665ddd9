//! The Argo CD route, which options, values and the operator's resource all build the same way.

use super::names::RouteNames;
use super::native::built_in_route;
use super::nginx;
use crate::config::error::{ConfigError, Place};
use crate::config::model::{Config, Route, UpstreamTls, UpstreamUrl};

const NAME: &str = "argocd";

/// What a source knows that matters to `--argocd`.
#[derive(Default)]
pub struct Hints {
    /// From values: the route that the bare option adds.
    pub route: Option<Route>,
    /// From an nginx file: for each server, a route with that server's guards.
    pub server_guards: Vec<Route>,
}

pub fn is_argocd(route: &Route) -> bool {
    route.name.starts_with(NAME)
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
pub fn apply_option(config: &mut Config, option: Option<&str>, hints: Hints) -> Result<(), ConfigError> {
    let place = Place::new("--argocd");
    let Some(option) = option else { return Ok(()) };
    let route = match option.to_ascii_lowercase().as_str() {
        "false" | "no" | "off" | "0" => None,
        "true" | "yes" | "on" | "1" => Some(hints.route.ok_or_else(|| {
            place.error("without --values it needs the server's URL: --argocd=http://argo-cd-server/argocd")
        })?),
        _ => {
            let server: UpstreamUrl = option.parse().map_err(|cause| place.error(cause))?;
            Some(route(server.clone(), &server.base, &place)?)
        }
    };
    let replaced = config.routes.iter().position(|route| route.name == NAME).map(|at| config.routes.remove(at));
    let Some(route) = route else { return Ok(()) };
    let route = match replaced {
        Some(old) => moved(old, route),
        None => route,
    };
    if !route.is_final {
        config.routes.retain(|other| !other.name.starts_with(nginx::UNMATCHED) || other.upstream.is_some());
    }
    if hints.server_guards.is_empty() {
        config.routes.push(route.clone());
    }
    let mut names = RouteNames::of(&config.routes);
    // The rules that an nginx server has for every path hold for this one too.
    for (index, guards) in hints.server_guards.into_iter().enumerate() {
        let (name, site) = (names.claim(NAME), config.sites.get(index).map(|site| site.name.clone()));
        let Route { access, forward_auth, rate_limit, concurrency, .. } = guards;
        let access = route.access.clone().or(access);
        let forward_auth = route.forward_auth.clone().or(forward_auth);
        let (rate_limit, concurrency) =
            (route.rate_limit.clone().or(rate_limit), route.concurrency.clone().or(concurrency));
        config.routes.push(Route { name, site, access, forward_auth, rate_limit, concurrency, ..route.clone() });
    }
    Ok(())
}

/// The option moves a route that the file has already. That must not drop the route's access rules, limits or certificates.
fn moved(old: Route, new: Route) -> Route {
    Route {
        site: old.site,
        hosts: old.hosts,
        deny_paths: old.deny_paths,
        allow_from: old.allow_from,
        access: old.access,
        forward_auth: old.forward_auth,
        steps: old.steps,
        by_method: old.by_method,
        rate_limit: old.rate_limit,
        concurrency: old.concurrency,
        redirect_to_https: old.redirect_to_https,
        require_https: old.require_https,
        tls: if old.tls == UpstreamTls::default() { new.tls } else { old.tls },
        ..new
    }
}
