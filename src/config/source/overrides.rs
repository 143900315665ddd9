//! `--overrides`: native YAML merged over a configuration.

use std::collections::HashMap;
use std::mem::take;

use serde_json::Value;

use super::node::Node;
use super::{native, yaml};
use crate::config::error::{ConfigError, Place, did_you_mean};
use crate::config::model::{Config, Origins, Role, Route, Template};

/// Keys of a route that exclude each other: setting one drops the source's choice.
const ALTERNATIVES: [&[&str]; 3] = [
    &["exact", "prefix", "rawPrefix", "regex"],
    &["upstream", "upstreams", "respond", "files"],
    &["stripPrefix", "replacePrefix", "target"],
];

/// Keys that close a route when they are written without a value.
const CLOSED_WHEN_EMPTY: [&str; 3] = ["allowFrom", "access", "hosts"];

/// Mappings merge key by key, routes by name; anything else replaces what was there.
pub fn apply(mut config: Config, name: &str, text: &str) -> Result<Config, ConfigError> {
    // The typed reading checks each value at its own line. The untyped one tells which keys were written.
    let Some(mut written) = yaml::parse_outline(name, text)? else { return Ok(config) };
    let mut patch = native::from_outline(name, text, &mut written)?;
    let (mut routes, changes) = (Routes::new(take(&mut config.routes)), take(&mut patch.routes));
    for (change, written) in changes.into_iter().zip(written.items_of("routes")) {
        if patch.origins.mistakes.routes.contains(&change.name) && routes.meant_by(&change).is_empty() {
            // Its path may be what could not be read. Other routes can refer to it all the same.
            routes.push(change);
        } else if let Err(error) = routes.apply(change, written, &mut config.origins) {
            config.origins.mistakes.errors.push(error);
        }
    }
    let settings = merge(&config, &patch, &written, &[]).map_err(|cause| Place::new(name).error(cause))?;
    config.origins.extend(patch.origins);
    Ok(Config { routes: routes.all, origins: config.origins, ..settings })
}

/// The routes that are being changed.
#[derive(Default)]
struct Routes {
    all: Vec<Route>,
    /// The positions of the routes that each name means.
    by_name: HashMap<String, Vec<usize>>,
}

impl Routes {
    fn new(all: Vec<Route>) -> Self {
        let mut routes = Self::default();
        all.into_iter().for_each(|route| routes.push(route));
        routes
    }

    fn push(&mut self, route: Route) {
        route.names().for_each(|name| self.by_name.entry(name.into()).or_default().push(self.all.len()));
        self.all.push(route);
    }

    fn apply(&mut self, change: Route, written: &Node, origins: &mut Origins) -> Result<(), ConfigError> {
        let positions = self.meant_by(&change);
        for &position in &positions {
            let route = &mut self.all[position];
            let path_place = if change.path_text().is_some() { &change.place } else { route.place_of_path() }.clone();
            let merged = merge(&*route, &change, written, &ALTERNATIVES).map_err(|cause| change.place.error(cause))?;
            *route = Route { name: take(&mut route.name), place: change.place.clone(), path_place, ..merged };
        }
        let Route { name, place, .. } = &change;
        if !positions.is_empty() {
            Ok(())
        } else if stands_alone(&change) {
            let is_final = change.is_final || (written.get("final").is_none() && wins_over_regexes(&change, &self.all));
            self.push(Route { is_final, ..change });
            Ok(())
        } else if change.role != Role::Other {
            // One set of overrides serves many runtimes, and not all of them have every service.
            origins.notes.push(format!("{place}this runtime has no route `{name}`, so the entry for it has no effect"));
            Ok(())
        } else {
            let hint = did_you_mean(name, self.all.iter().map(|route| route.name.as_str()));
            Err(place.error(format!("there is no route `{name}` to change{hint}")))
        }
    }

    /// Where Argo CD is published through the operator's resource alone, a rule for `argocd` must not be passed over.
    fn meant_by(&self, change: &Route) -> Vec<usize> {
        match self.by_name.get(&change.name) {
            Some(positions) => positions.clone(),
            None if change.role == Role::ArgoCd && !stands_alone(change) => {
                (0..self.all.len()).filter(|at| self.all[*at].role == Role::OperatorArgoCd).collect()
            }
            None => Vec::new(),
        }
    }
}

/// Whether an entry describes a new route. One for a route of the runtime may give a path only in order to change it.
fn stands_alone(change: &Route) -> bool {
    let serves = change.urls().next().is_some() || change.respond.is_some() || change.files.is_some();
    (change.path_text().is_some() || change.internal) && (serves || change.role == Role::Other)
}

/// An added prefix is meant to win if a regex would take all of its paths, or any of them past its guards. A guarded `/` is
/// only what is left over, and must not take the webhooks.
fn wins_over_regexes(route: &Route, others: &[Route]) -> bool {
    let Some(prefix) = route.prefix.as_ref().or(route.raw_prefix.as_ref()) else { return false };
    let path = prefix.as_str().parse::<Template>().unwrap_or_default().sample("x");
    let is_guarded =
        route.has_guard() || route.allow_from.is_some() || !route.deny_paths.is_empty() || route.require_https;
    others
        .iter()
        .flat_map(|other| &other.regex)
        .any(|regex| (is_guarded && path != "/") || regex.0.is_match(path.as_bytes()))
}

fn merge<T>(base: &T, patch: &T, written: &Node, alternatives: &[&[&str]]) -> Result<T, String>
where
    T: serde::Serialize + serde::de::DeserializeOwned + Default,
{
    let tree = |typed: &T| serde_json::to_value(typed).map_err(|error| error.to_string());
    let (mut base, patch) = (tree(base)?, tree(patch)?);
    for keys in alternatives.iter().filter(|keys| keys.iter().any(|key| patch.get(key).is_some())) {
        if let Some(base) = base.as_object_mut() {
            base.retain(|key, _| written.get(key).is_some() || !keys.contains(&key.as_str()));
        }
    }
    overlay(&mut base, &patch, written);
    yaml::retype(&base).map_err(|error| error.to_string())
}

fn overlay(base: &mut Value, patch: &Value, written: &Node) {
    let Some(base) = base.as_object_mut() else { return };
    for (key, raw) in written.entries() {
        let key: &str = key;
        match (base.get_mut(key), &patch[key]) {
            // An empty section changes nothing.
            _ if raw.is_null() && !CLOSED_WHEN_EMPTY.contains(&key) => {}
            (Some(section), patch) if raw.is_map() => overlay(section, patch, raw),
            // A value that was written as its default is not serialised.
            (_, Value::Null) => drop(base.shift_remove(key)),
            (_, value) => drop(base.insert(key.into(), value.clone())),
        }
    }
}
