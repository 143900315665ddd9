//! What a route needs to know of the other routes while it is compiled.

use std::collections::{HashMap, HashSet};

use http::{HeaderName, header};

use super::matcher::Regexes;
use crate::config::{self, Config, Template, UpstreamUrl};

/// What routes are compiled against.
pub struct Context<'a> {
    pub config: &'a Config,
    /// The position of each route in `Table::routes`, by its name.
    positions: HashMap<&'a str, usize>,
    /// The `copyHeaders` that each upstream gets from some auth service.
    trusted_headers: HashMap<(String, u16), Vec<&'a HeaderName>>,
    /// The prefixes that some route's `within` names.
    enclosing: HashSet<&'a str>,
}

impl<'a> Context<'a> {
    pub fn new(config: &'a Config, specs: impl Iterator<Item = &'a config::Route>) -> Self {
        let positions = specs.enumerate().map(|(index, spec)| (spec.name.as_str(), index)).collect();
        let mut trusted_headers: HashMap<_, Vec<_>> = HashMap::new();
        for spec in &config.routes {
            let copied = spec.forward_auth.iter().flat_map(|auth| &auth.copy_headers).map(|name| &name.header);
            // An upstream checks these two by itself, so a client may bring its own on another route.
            for name in copied.filter(|name| !matches!(**name, header::AUTHORIZATION | header::COOKIE)) {
                for url in spec.urls() {
                    let names = trusted_headers.entry(server(url)).or_default();
                    names.extend((!names.contains(&name)).then_some(name));
                }
            }
        }
        let named = config.routes.iter().flat_map(|spec| &spec.within).flat_map(|within| &within.prefixes);
        Self { config, positions, trusted_headers, enclosing: named.map(|path| path.as_str()).collect() }
    }

    pub fn regexes_after(&self, spec: &config::Route) -> Regexes {
        match spec.path_text() {
            _ if !spec.is_final => Regexes::All,
            Some(path) if self.enclosing.contains(path) => Regexes::Nested,
            _ => Regexes::None,
        }
    }

    /// The headers that a route's upstream takes for an auth service's word.
    pub fn identity_headers(&self, spec: &config::Route) -> Vec<HeaderName> {
        spec.urls().filter_map(|url| self.trusted_headers.get(&server(url))).flatten().copied().cloned().collect()
    }

    /// Validation has made sure that the route exists.
    pub fn position(&self, name: &str) -> usize {
        self.positions.get(name).copied().unwrap_or_default()
    }

    pub fn only_responds(&self, name: &str) -> bool {
        let hands_on = |step: &config::Step| step.route.is_some() || step.rewrite.is_some() || !step.steps.is_empty();
        let spec = self.config.routes.get(self.position(name));
        spec.is_some_and(|spec| {
            spec.urls().next().is_none() && spec.files.is_none() && !spec.steps.iter().any(hands_on)
        })
    }

    pub fn destination(&self, route: &Option<String>, uri: &Option<Template>) -> Option<Destination> {
        route.as_ref().map(|name| Destination::Route(self.position(name))).or_else(|| uri.clone().map(Destination::Uri))
    }
}

fn server(url: &UpstreamUrl) -> (String, u16) {
    (url.host.to_string().to_ascii_lowercase(), url.port)
}

/// Where a request is sent on to.
pub enum Destination {
    /// By its position in `Table::routes`.
    Route(usize),
    Uri(Template),
}
