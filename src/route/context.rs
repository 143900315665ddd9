//! What a route needs to know of the other routes while it is compiled.

use std::collections::HashMap;

use crate::config::{self, Config, Template, Variable};

/// What routes are compiled against.
pub struct Context<'a> {
    pub config: &'a Config,
    /// The position of each route in `Table::routes`, by its name.
    pub positions: HashMap<&'a str, usize>,
}

impl Context<'_> {
    /// Validation has made sure that the route exists.
    pub fn position(&self, name: &str) -> usize {
        self.positions.get(name).copied().unwrap_or_default()
    }

    /// Whether a route may need the captures of the one that hands it a request.
    pub fn reads_captures(&self, name: &str) -> bool {
        let templates = self.config.routes.get(self.position(name)).into_iter().flat_map(config::Route::templates);
        templates.flat_map(Template::variables).any(Variable::is_capture)
    }

    pub fn destination(&self, route: &Option<String>, uri: &Option<Template>) -> Option<Destination> {
        route.as_ref().map(|name| Destination::Route(self.position(name))).or_else(|| uri.clone().map(Destination::Uri))
    }
}

/// Where a request is sent on to.
pub enum Destination {
    /// By its position in `Table::routes`.
    Route(usize),
    Uri(Template),
}
