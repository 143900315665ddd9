//! The checks that involve more than one value. Each single value was checked when it was read.

mod flow;
mod route;
mod rules;
mod settings;

use std::collections::HashSet;

use self::flow::Known;
use super::settings::Config;
use crate::config::error::ConfigError;

pub fn validate(config: &Config) -> Result<(), ConfigError> {
    settings::check(config)?;
    let known = Known::new(config);
    known.check_settings()?;
    let sites: HashSet<&str> = config.sites.iter().map(|site| site.name.as_str()).collect();
    let mut names = HashSet::new();
    for route in &config.routes {
        let unique = if names.insert(&route.name) { Ok(()) } else { Err("another route has this name".into()) };
        let checked = unique.and_then(|()| route::check(route, config, &sites)).and_then(|()| known.check_route(route));
        checked.map_err(|cause| route.place.error(format!("route `{}`: {cause}", route.name.escape_debug())))?;
    }
    Ok(())
}
