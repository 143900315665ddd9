//! The roles and names of the routes that locations become. The chart's have the same ones as in every other source.

use super::pcre;
use super::reader::Reader;
use super::syntax::Directive;
use crate::config::model::{Role, Route};
use crate::config::source::names::name_from;

/// Gives a location's route its role and its name. The runtime's routes get their names once all of them are known.
pub fn identify(route: &mut Route, label: Option<&str>, pass: Option<&Directive>, reader: &mut Reader<'_>) {
    let path = pcre::as_written(label.or(route.path_text()).unwrap_or_default());
    let mut name = if route.name.is_empty() { name_from(path.trim_start_matches("(?i)")) } else { route.name.clone() };
    let suggested = Role::named(&name);
    route.role = match suggested {
        _ if leads_to_event_sources(route) => Role::Events,
        Role::AppProxy | Role::Workflows | Role::ArgoCd if pass.is_some() && !route.internal => suggested,
        _ => Role::Other,
    };
    if awaits_name(route) {
        return;
    }
    if suggested != Role::Other {
        let text = format!("the route for {path} is named `location-{name}`, since `{name}` means the runtime's own");
        reader.report.note(format!("{}{text}", route.place));
        name = format!("location-{name}");
    }
    route.name = reader.names.claim(&name);
}

fn leads_to_event_sources(route: &Route) -> bool {
    route.upstream.as_ref().is_some_and(|url| url.host.sample("\0").contains("\0-eventsource-svc."))
}

/// A named location cannot wait, since others refer to its route by name.
fn awaits_name(route: &Route) -> bool {
    route.role != Role::Other && route.path_text().is_some()
}

/// Of several routes with one role, the one that is most like the chart's gets the name without a number.
pub fn name_runtime_routes(routes: &mut [Route], reader: &mut Reader<'_>) {
    let mut waiting: Vec<&mut Route> = routes.iter_mut().filter(|route| awaits_name(route)).collect();
    waiting.sort_by_key(|route| {
        let has_other_path = route.role == Role::Events && !route.path_text().unwrap_or_default().contains("/webhooks");
        (has_other_path, route.exact.is_some())
    });
    for route in waiting {
        route.name = reader.names.claim(route.role.name().unwrap_or_default());
    }
}
