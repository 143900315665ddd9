//! The native file, and the built-in configuration, which is one.

use super::budget::{self, Budget};
use super::node::Node;
use super::{manifest, mistakes, spelling, yaml};
use crate::config::error::{ConfigError, Place};
use crate::config::model::{Config, Mistakes, Origins, Role, Route};

/// Reads a native file, or the one that a ConfigMap holds.
pub fn read(name: &str, text: &str) -> Result<Config, ConfigError> {
    parse(name, &manifest::native_file(name, text)?)
}

pub fn parse(name: &str, text: &str) -> Result<Config, ConfigError> {
    let outline = yaml::parse_outline(name, text)?;
    let mut outline = outline.ok_or_else(|| Place::new(name).error("the file is empty; expected `routes`"))?;
    from_outline(name, text, &mut outline)
}

/// Reads a native file, and notes the line of each route and setting. A value that cannot be read is taken out of
/// `outline` and noted among the origins, so that validation reports it together with all other mistakes.
pub fn from_outline(name: &str, text: &str, outline: &mut Node) -> Result<Config, ConfigError> {
    let file = Place::new(name);
    check_cost(outline, &file, Budget::for_native_file(text))?;
    let (mut config, mistakes) = match yaml::parse_one::<Config>(name, text) {
        Ok(config) => (config.unwrap_or_default(), Mistakes::default()),
        Err(first) => mistakes::read_around(outline, &file, text, first)?,
    };
    config.origins = origins(outline, name);
    (config.origins.warnings, config.origins.mistakes) = (spelling::warnings(outline, &file), mistakes);
    config.routes.shrink_to_fit();
    for (route, written) in config.routes.iter_mut().zip(outline.items_of("routes")) {
        route.place = file.at(written.line);
        if route.role == Role::Other {
            route.role = Role::named(&route.name);
        }
    }
    Ok(config)
}

fn check_cost(outline: &Node, file: &Place, mut budget: Budget) -> Result<(), ConfigError> {
    outline.walk("", &mut |key, node| {
        let place = file.at(node.line);
        match (key, node.text()) {
            ("routes", None) => budget.charge(budget::ROUTE, &place),
            ("regex" | "matches", Some(pattern)) => budget.charge_regex(pattern, &place),
            ("hosts", Some(host)) if host.starts_with('~') => budget.charge_regex(host, &place),
            (_, text) => budget.charge(key.len() + budget::value(text.unwrap_or_default()), &place),
        }
    })
}

/// The places of the settings that later checks may find fault with. Routes carry their own.
fn origins(outline: &Node, name: &str) -> Origins {
    let mut origins = Origins::new(name);
    let mut note = |key: String, node: &Node| origins.insert(key, node.line);
    for (section, node) in outline.entries() {
        note(section.to_string(), node);
        node.entries().iter().for_each(|(key, node)| note(format!("{section}.{key}"), node));
    }
    for (index, listener) in outline.items_of("listen").iter().enumerate() {
        if let Some(tls) = listener.get("tls") {
            note(format!("listen.{index}.tls"), tls);
        }
    }
    origins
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
