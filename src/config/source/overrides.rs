//! `--overrides`: native YAML merged over a configuration.

use serde_json::{Map, Value};

use super::{native, outline, yaml};
use crate::config::error::{ConfigError, Place, did_you_mean};
use crate::config::model::Config;

const NAME: &str = "--overrides";

/// Keys of a route that exclude each other: setting one drops the source's choice.
const ALTERNATIVES: [&[&str]; 3] =
    [&["exact", "prefix", "rawPrefix", "regex"], &["upstream", "respond"], &["stripPrefix", "replacePrefix", "target"]];

/// Mappings merge key by key, routes by name; anything else replaces what was there.
pub fn apply(config: Config, text: &str) -> Result<Config, ConfigError> {
    // The typed reading checks each value at its own line. The untyped one tells which keys were written.
    let Some(Value::Object(mut written)) = yaml::parse_one::<Config>(NAME, text).and(yaml::parse_one(NAME, text))?
    else {
        return Ok(config);
    };
    let patch = native::parse(NAME, text)?;
    let written_routes = written.remove("routes").unwrap_or_default();

    let mut merged = merge(&Config { routes: Vec::new(), ..config.clone() }, &patch, &written, &[])?;
    merged.origins = config.origins;
    outline::read(&mut merged.origins, NAME, text)?;
    merged.routes = config.routes;
    for (change, written) in patch.routes.into_iter().zip(written_routes.as_array().into_iter().flatten()) {
        let written = written.as_object().cloned().unwrap_or_default();
        match merged.routes.iter_mut().find(|route| route.name == change.name) {
            Some(route) => {
                *route = merge(route, &change, &written, &ALTERNATIVES)?;
                route.place = change.place;
            }
            None if change.path_text().is_none() && !change.internal => {
                let hint = did_you_mean(&change.name, merged.routes.iter().map(|route| route.name.as_str()));
                return Err(change.place.error(format!("there is no route `{}` to change{hint}", change.name)));
            }
            None => merged.routes.push(change),
        }
    }
    Ok(merged)
}

fn merge<T>(base: &T, patch: &T, written: &Map<String, Value>, alternatives: &[&[&str]]) -> Result<T, ConfigError>
where
    T: serde::Serialize + serde::de::DeserializeOwned + Default,
{
    let tree = |typed: &T| serde_json::to_value(typed).map_err(|error| Place::new(NAME).error(error));
    let (mut base, patch) = (tree(base)?, tree(patch)?);
    for keys in alternatives.iter().filter(|keys| keys.iter().any(|key| patch.get(key).is_some())) {
        if let Some(base) = base.as_object_mut() {
            base.retain(|key, _| written.contains_key(key) || !keys.contains(&key.as_str()));
        }
    }
    overlay(&mut base, &patch, written);
    yaml::retype(&base).map_err(|error| Place::new(NAME).error(error))
}

fn overlay(base: &mut Value, patch: &Value, written: &Map<String, Value>) {
    let Some(base) = base.as_object_mut() else { return };
    for (key, raw) in written {
        match (raw, base.get_mut(key), &patch[key]) {
            // An empty section changes nothing.
            (Value::Null, _, _) => {}
            (Value::Object(inner), Some(section), patch) => overlay(section, patch, inner),
            // A value that was written as its default is not serialised.
            (_, _, Value::Null) => drop(base.shift_remove(key)),
            (_, _, value) => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
