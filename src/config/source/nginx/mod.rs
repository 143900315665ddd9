//! The front end for the nginx file that the chart mounts: the contents of nginx's `http` block.

mod listen;
mod location;
mod proxy_pass;
mod scope;
mod script;
mod syntax;
mod variables;

use std::collections::{HashMap, HashSet};

use http::{StatusCode, header};

pub(super) use self::location::UNMATCHED;
use self::location::{Location, Locations};
use self::scope::{Globals, Scope};
use self::syntax::Directive;
pub use self::variables::substitute;
use super::budget::Budget;
use super::names::RouteNames;
use crate::config::error::ConfigError;
use crate::config::model::{AccessFormat, AccessRule, Config, ErrorRoute, Origins, Route, Status, Timeouts};

/// Translates an nginx file whose environment variables have been replaced.
pub fn parse(name: &str, text: &str) -> Result<Config, ConfigError> {
    translate(name, text).map(|(config, _)| config)
}

/// Also gives each server's own access rules, which hold for routes that options add to it.
pub(in crate::config) fn translate(name: &str, text: &str) -> Result<(Config, Vec<Vec<AccessRule>>), ConfigError> {
    let mut access = Vec::new();
    let mut config = Config { origins: Origins::new(name), timeouts: Timeouts::as_in_nginx(), ..Config::default() };
    let mut budget = Budget::for_file(text);
    let file = syntax::parse(&config.origins.whole, text, &mut budget)?;
    let (mut globals, mut names) = (Globals::default(), RouteNames::default());
    let http = Scope::outermost().enter(&file, &["server"], &mut globals)?;
    let servers: Vec<&Directive> = file.iter().filter(|directive| directive.name == "server").collect();
    if servers.is_empty() {
        return Err(config.origins.whole.error("expected a `server` block"));
    }
    for (index, server) in servers.iter().enumerate() {
        listen::charge_regexes(server.children()?, &mut budget)?;
        let site = listen::site(format!("server-{}", index + 1), server.children()?)?;
        let (locations, rules) = read_server(server, &http, &mut globals, &mut budget)?;
        access.push(rules);
        add_routes(&mut config.routes, &mut names, locations, (servers.len() > 1).then_some(&site.name))?;
        config.sites.push(site);
    }
    config.listen = listen::listeners(&config.sites);
    if servers.len() == 1 {
        config.sites.clear();
    }
    config.dns.service = globals.resolver.unwrap_or_default();
    config.dns.max_ttl = globals.valid.unwrap_or(config.dns.max_ttl);
    config.log.level = globals.log_level.unwrap_or_default();
    hoist_shared_settings(&mut config, &http);
    Ok((config, access))
}

fn read_server<'a>(
    server: &'a Directive,
    http: &Scope<'a>,
    globals: &mut Globals,
    budget: &mut Budget,
) -> Result<(Vec<Location<'a>>, Vec<AccessRule>), ConfigError> {
    let block = server.children()?;
    let scope = http.enter(block, &["listen", "server_name", "location", "return", "if"], globals)?;
    budget.charge(scope.cost(), &server.place)?;
    let script: Vec<&Directive> = script::of(block).collect();
    let has_script = !script.is_empty();
    let mut locations = Locations { server_script: script, globals, budget, found: Vec::new() };
    locations.read(block, &scope, None)?;

    let has_root =
        locations.found.iter().any(|it| it.route.raw_prefix.as_ref().is_some_and(|path| path.as_str() == "/"));
    let has_rules = !(scope.access.is_empty() && scope.add_header.is_empty() && scope.error_page.is_empty());
    if !has_root && (has_script || has_rules) {
        locations.add_unmatched(&scope, &server.place)?;
    }
    Ok((locations.found, scope.access_rules()?))
}

/// Names one server's routes, and links each `error_page` to the route of its location.
fn add_routes(
    routes: &mut Vec<Route>,
    names: &mut RouteNames,
    locations: Vec<Location<'_>>,
    site: Option<&String>,
) -> Result<(), ConfigError> {
    let mut labelled = HashMap::new();
    let mut paths = HashSet::new();
    let mut error_pages = Vec::new();
    routes.reserve(locations.len());
    for Location { mut route, label, error_pages: pages } in locations {
        let path = label.or(route.path_text()).unwrap_or_default().to_owned();
        if route.regex.is_none() && !paths.insert((route.exact.is_some(), path.clone())) {
            return Err(route.place.error(format!("`location`: {path} is there already")));
        }
        route.name = names.claim(&name_for(&route, &path));
        route.site = site.cloned();
        labelled.extend(label.map(|label| (label, routes.len())));
        error_pages.push((routes.len(), pages));
        routes.push(route);
    }
    for (index, pages) in error_pages {
        let has_504 = pages.iter().any(|(statuses, _)| statuses.contains(&Status(StatusCode::GATEWAY_TIMEOUT)));
        for (mut statuses, directive) in pages {
            let label = directive.args.last().map_or("", String::as_str);
            let target = labelled.get(label).ok_or_else(|| directive.error(format!("there is no location {label}")))?;
            let target = &routes[*target];
            // The chart gives CORS headers to 502 alone, but a browser needs them on a timeout just as much.
            let is_cors =
                target.response_headers.iter().any(|it| it.name.header == header::ACCESS_CONTROL_ALLOW_ORIGIN);
            if is_cors && !has_504 && statuses.contains(&Status(StatusCode::BAD_GATEWAY)) {
                statuses.push(Status(StatusCode::GATEWAY_TIMEOUT));
            }
            let route = target.name.clone();
            routes[index].on_error.push(ErrorRoute { statuses, route: Some(route), ..ErrorRoute::default() });
        }
    }
    Ok(())
}

/// The words of the location's path, so that the chart's routes have the same names in every source.
fn name_for(route: &Route, path: &str) -> String {
    if !route.name.is_empty() {
        return route.name.clone();
    }
    if route.upstream.as_ref().is_some_and(|url| url.host.sample("\0").contains("\0-eventsource-svc.")) {
        return "events".into();
    }
    let words = path.trim_start_matches("(?i)").split(|next: char| !next.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).take(6).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if name.is_empty() { "root".into() } else { name }
}

/// Moves what the routes share to the top level, where options and overrides can change it for all.
fn hoist_shared_settings(config: &mut Config, http: &Scope<'_>) {
    let first = config.routes.first();
    config.compression = first.and_then(|route| route.compression.clone()).unwrap_or_else(|| http.compression.clone());
    let logs = config.routes.iter().any(|route| route.access_log.0) || first.is_none();
    config.log.access = if logs { AccessFormat::Main } else { AccessFormat::Off };
    for route in &mut config.routes {
        route.compression.take_if(|own| *own == config.compression);
        route.access_log.0 |= !logs;
    }
}
