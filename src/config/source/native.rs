//! The native file, and the built-in configuration, which is one.

use super::{outline, yaml};
use crate::config::error::{ConfigError, Place};
use crate::config::model::{Config, Origins, Route};

/// Reads a native file, and notes the line of each route.
pub fn parse(name: &str, text: &str) -> Result<Config, ConfigError> {
    let empty = || Place::new(name).error("the file is empty; expected `routes`");
    let mut config: Config = yaml::parse_one(name, text)?.ok_or_else(empty)?;
    config.origins = Origins::new(name);
    outline::read(&mut config.origins, name, text)?;
    for (index, route) in config.routes.iter_mut().enumerate() {
        route.place = config.origins.of(&format!("routes.{index}")).clone();
    }
    Ok(config)
}

/// The routes of a default runtime. The other sources start from these too.
pub fn built_in() -> Result<Config, ConfigError> {
    parse("built-in configuration", include_str!("../../../config/router.yaml"))
}

/// One route of the built-in configuration, as if it were written at `place`.
pub fn built_in_route(name: &str, place: &Place) -> Result<Route, ConfigError> {
    let route = built_in()?.routes.into_iter().find(|route| route.name == name);
    Ok(Route { place: place.clone(), ..route.ok_or_else(|| place.error(format!("no built-in route `{name}`")))? })
}
