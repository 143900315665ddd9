//! Names for the routes that a source makes up.

use std::collections::HashMap;

use crate::config::model::{Config, Route};

/// The names that are taken, each with the next number to try when it is claimed again.
#[derive(Default)]
pub struct RouteNames(HashMap<String, usize>);

impl RouteNames {
    pub fn of(routes: &[Route]) -> Self {
        Self(routes.iter().map(|route| (route.name.clone(), 2)).collect())
    }

    /// Takes `name`, with a number after it if it is taken already.
    pub fn claim(&mut self, name: &str) -> String {
        let mut candidate = name.to_owned();
        while self.0.contains_key(&candidate) {
            let number = self.0.entry(name.into()).or_insert(2);
            candidate = format!("{name}-{number}");
            *number += 1;
        }
        self.0.insert(candidate.clone(), 2);
        candidate
    }
}

/// A route's name from the first words of a text.
pub fn name_from(text: &str) -> String {
    let words = text.split(|next: char| !next.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).take(6).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if name.is_empty() { "root".into() } else { name }
}

/// Earlier releases took every route whose name began with `events` for one of webhooks.
pub fn note_former_webhook_routes(config: &mut Config) {
    let has_changed = |route: &&Route| {
        route.name.starts_with("events")
            && !route.takes_webhooks()
            && route.spool.is_none()
            && route.urls().next().is_some()
    };
    config.origins.notes.extend(config.routes.iter().filter(has_changed).map(|Route { place, name, .. }| {
        format!(
            "{place}route `{name}` takes no webhooks, though its name begins with `events`; \
             give it `spool: true` if it should, or `spool: false` to end this note"
        )
    }));
}
