//! The checks that involve more than one value. Each single value was checked when it was read.

mod flow;
mod route;
mod rules;
mod settings;

use std::collections::HashSet;

use indexmap::IndexSet;

use self::flow::Known;
use self::rules::require;
use super::settings::Config;
use crate::config::error::ConfigError;

/// A suggestion compares a name with all others, so a large file that is wrong throughout is not gone through.
const MOST_ERRORS: usize = 100;

/// The error has a line for each mistake.
pub fn validate(config: &Config) -> Result<(), ConfigError> {
    let mistakes = &config.origins.mistakes;
    // Without all definitions, a name that is unknown may still be right.
    let known = (!mistakes.are_in(&["maps", "sites", "steps"])).then(|| Known::new(config));
    let mut errors = mistakes.errors.clone();
    errors.extend(settings::check(config));
    errors.extend(known.iter().flat_map(Known::check_settings));
    let mut names = HashSet::new();
    for route in config.routes.iter().filter(|route| !mistakes.routes.contains(&route.name)) {
        if errors.len() > MOST_ERRORS {
            break;
        }
        let unique = require(names.insert(&route.name) || route.name.is_empty(), "another route has this name");
        let references = known.iter().flat_map(|known| known.check_route(route));
        let checks = [unique].into_iter().chain(route::check(route, config)).chain(references);
        let causes: IndexSet<String> = checks.filter_map(Result::err).collect();
        let name = route.name.escape_debug();
        errors.extend(causes.iter().map(|cause| route.place.error(format!("route `{name}`: {cause}"))));
    }
    ConfigError::all(errors).map_or(Ok(()), Err)
}
