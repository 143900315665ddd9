//! `/metrics`. The workers only count; all the adding up happens here, at each scrape.

mod families;
mod health;
mod process;
mod traffic;
mod webhooks;

use std::collections::HashSet;

use self::families::Families;
use super::survey::Survey;
use crate::route::Table;
use crate::server::State;
use crate::telemetry::counters::RouteTotals;

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;
/// How many routes have their series from the start.
const MAX_WATCHED: usize = 100;

pub fn render(state: &State) -> String {
    let mut families = Families::default();
    let compiled = state.config.borrow().compiled.clone();
    let Survey { routes: surveyed, totals: mut routes } = Survey::new(state, &compiled);
    let watched = watched_routes(&compiled.table);
    let unused: Vec<_> = watched.iter().filter(|name| routes.iter().all(|it| it.name != **name)).collect();
    routes.extend(unused.into_iter().map(|name| RouteTotals::zero(name)));
    families.add_traffic(&routes, &watched);
    families.add_health(&surveyed, &watched);
    families.add_outcomes(&surveyed, &watched);
    families.add_upstreams(&compiled);
    families.add_certificates(&compiled);
    families.add_webhooks(&state.webhooks, &compiled.table);
    families.add_budget();
    families.add_latency(&routes);
    families.add_router(state);
    families.add_process(state);
    families.encode()
}

/// An alert notices a first failure only if Prometheus has seen the series at zero. That is too costly for thousands of
/// routes, so then only the webhooks get it, where a single failure matters. Other series appear with their first count.
fn watched_routes(table: &Table) -> HashSet<&str> {
    let public = table.routes().iter().filter(|route| !route.is_internal).map(|route| table.spec(route));
    let are_few = public.clone().count() <= MAX_WATCHED;
    public
        .filter(|route| are_few || route.takes_webhooks())
        .map(|route| route.name.as_str())
        .take(MAX_WATCHED)
        .collect()
}
