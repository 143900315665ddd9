//! Locations within locations.
//!
//! nginx takes the longest prefix of one level, and looks on among the locations within that. On its way back out it
//! tries the regexes of each level. The model has one level, so this file says what that comes to for each route.

use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Condition, Pattern, Route, Step, UrlPath, Variable};

/// The path of a prefix or `=` location.
pub fn fixed_path(route: &Route) -> Option<&str> {
    route.exact.as_ref().or(route.raw_prefix.as_ref()).map(UrlPath::as_str)
}

pub fn passes(block: &[Directive]) -> impl Iterator<Item = &Directive> {
    block.iter().filter(|it| ["proxy_pass", "grpc_pass"].contains(&it.name.as_str()))
}

/// Gives a route what follows from the location around it.
pub fn nest(route: &mut Route, parent: &Route, directive: &Directive) -> Result<(), ConfigError> {
    route.internal = parent.internal;
    let may_redirect = route.exact.is_none() || passes(directive.children()).next().is_some();
    match (&parent.raw_prefix, &parent.regex, fixed_path(route)) {
        _ if route.path_text().is_none() => Err(directive.error("a named location cannot be nested")),
        (Some(_), _, None) => Ok(()),
        (_, Some(outer), None) => {
            route.within.clone_from(&parent.within);
            route.within.get_or_insert_default().regexes.push(outer.clone());
            Ok(())
        }
        (Some(outer), _, Some(inner)) if !inner.starts_with(outer.as_str()) => {
            Err(directive.error("its path is outside the location around it"))
        }
        // The two would not agree on the redirect for the path without its slash.
        (Some(outer), _, Some(inner)) if inner == outer.as_str() && bare_name(route).is_some() && may_redirect => {
            Err(directive.error("it has the path of the location around it; move it out of that one"))
        }
        (Some(_), _, Some(_)) => {
            // Only the outermost `^~` keeps the server's regexes away.
            route.is_final = parent.is_final && route.exact.is_none();
            Ok(())
        }
        _ => Err(directive.error("only a prefix location can hold another, but for a regex within a regex")),
    }
}

/// Steps that match the regexes around a route once more for their groups, and then its own, whose numbers count.
pub fn capture_outer_groups(route: &Route) -> Vec<Step> {
    let capture = |regex: &Pattern| {
        let condition =
            Condition { value: Variable::Path.into(), equals: None, matches: Some(regex.clone()), not: false };
        Step { condition: Some(condition), ..Step::default() }
    };
    route.within.iter().flat_map(|within| &within.regexes).chain(&route.regex).map(capture).collect()
}

/// Whether `rival`, a location beside one of those around `route`, takes all of its requests before nginx looks inside.
pub fn takes_all(rival: &Route, route: &Route) -> bool {
    match (&rival.raw_prefix, fixed_path(route)) {
        (Some(prefix), Some(path)) => path.starts_with(prefix.as_str()),
        _ => rival.exact.is_some() && rival.exact == route.exact,
    }
}

/// Whether `other`, which stands beside the prefix `route`, is chosen for some of the paths that start with that.
pub fn is_rival(other: &Route, route: &Route) -> bool {
    let paths = fixed_path(other).zip(route.raw_prefix.as_ref().map(UrlPath::as_str));
    paths
        .is_some_and(|(other_path, path)| other_path.starts_with(path) && (other_path != path || other.exact.is_some()))
}

/// The path without its final slash, which nginx redirects if the location has an upstream.
pub fn bare_name(route: &Route) -> Option<&str> {
    fixed_path(route)?.strip_suffix('/').filter(|name| !name.is_empty())
}
