//! `--overrides`: native YAML merged over a configuration.

use std::collections::HashMap;
use std::mem::take;

use serde_json::Value;

use super::node::Node;
use super::{native, yaml};
use crate::config::error::{ConfigError, Place, did_you_mean};
use crate::config::model::{Config, Route, Template};

const NAME: &str = "--overrides";

/// Keys of a route that exclude each other: setting one drops the source's choice.
const ALTERNATIVES: [&[&str]; 3] = [
    &["exact", "prefix", "rawPrefix", "regex"],
    &["upstream", "upstreams", "respond", "files"],
    &["stripPrefix", "replacePrefix", "target"],
];

/// Keys that close a route when they are written without a value.
const CLOSED_WHEN_EMPTY: [&str; 3] = ["allowFrom", "access", "hosts"];

/// Mappings merge key by key, routes by name; anything else replaces what was there.
pub fn apply(mut config: Config, text: &str) -> Result<Config, ConfigError> {
    // The typed reading checks each value at its own line. The untyped one tells which keys were written.
    let Some(written) = yaml::parse_one::<Node>(NAME, text)? else { return Ok(config) };
    let mut patch = native::parse(NAME, text)?;
    let (mut routes, changes) = (take(&mut config.routes), take(&mut patch.routes));

    let mut positions = HashMap::new();
    for (position, route) in routes.iter().enumerate() {
        positions.entry(route.name.clone()).or_insert(position);
    }
    for (change, written) in changes.into_iter().zip(written.get("routes").into_iter().flat_map(Node::items)) {
        match positions.get(&change.name) {
            Some(&position) => {
                let merged = merge(&routes[position], &change, written, &ALTERNATIVES)?;
                routes[position] = Route { place: change.place, ..merged };
            }
            None if change.path_text().is_none() && !change.internal => {
                let hint = did_you_mean(&change.name, routes.iter().map(|route| route.name.as_str()));
                return Err(change.place.error(format!("there is no route `{}` to change{hint}", change.name)));
            }
            None => {
                positions.insert(change.name.clone(), routes.len());
                // A prefix that is added within a regex's paths is meant to win, or its access rules would guard nothing.
                let is_final = change.is_final || (written.get("final").is_none() && is_within_regex(&change, &routes));
                routes.push(Route { is_final, ..change });
            }
        }
    }
    let settings = merge(&config, &patch, &written, &[])?;
    config.origins.extend(patch.origins);
    Ok(Config { routes, origins: config.origins, ..settings })
}

/// Whether the regex of another route takes the very prefix of this one.
fn is_within_regex(route: &Route, others: &[Route]) -> bool {
    let Some(prefix) = route.prefix.as_ref().or(route.raw_prefix.as_ref()) else { return false };
    let path = prefix.as_str().parse::<Template>().unwrap_or_default().sample("x");
    others.iter().flat_map(|other| &other.regex).any(|regex| regex.0.is_match(path.as_bytes()))
}

fn merge<T>(base: &T, patch: &T, written: &Node, alternatives: &[&[&str]]) -> Result<T, ConfigError>
where
    T: serde::Serialize + serde::de::DeserializeOwned + Default,
{
    let tree = |typed: &T| serde_json::to_value(typed).map_err(|error| Place::new(NAME).error(error));
    let (mut base, patch) = (tree(base)?, tree(patch)?);
    for keys in alternatives.iter().filter(|keys| keys.iter().any(|key| patch.get(key).is_some())) {
        if let Some(base) = base.as_object_mut() {
            base.retain(|key, _| written.get(key).is_some() || !keys.contains(&key.as_str()));
        }
    }
    overlay(&mut base, &patch, written);
    yaml::retype(&base).map_err(|error| Place::new(NAME).error(error))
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
