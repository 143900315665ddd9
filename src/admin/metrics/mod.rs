//! `/metrics`. The workers only count; all the adding up happens here, at each scrape.

mod families;
mod health;
mod process;
mod traffic;
mod webhooks;

use std::collections::HashSet;

use self::families::Families;
use super::snapshot::Snapshot;
use crate::route::Table;
use crate::server::ServerState;
use crate::telemetry::counters::RouteTotals;

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;
/// How many routes have their series at zero before their first request.
const MAX_FROM_START: usize = 100;

pub fn render(state: &ServerState) -> String {
    let mut families = Families::default();
    let compiled = state.config.borrow().compiled.clone();
    let Snapshot { routes: assessed, totals: mut routes } = Snapshot::new(state, &compiled);
    let from_start = routes_with_series_from_start(&compiled.table);
    let unused: Vec<_> = from_start.iter().filter(|name| routes.iter().all(|it| it.name != **name)).collect();
    routes.extend(unused.into_iter().map(|name| RouteTotals::zero(name)));
    families.add_traffic(&routes, &from_start);
    families.add_health(&assessed, &from_start);
    families.add_outcomes(&assessed, &from_start);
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
fn routes_with_series_from_start(table: &Table) -> HashSet<&str> {
    let public = table.routes().iter().filter(|route| !route.is_internal).map(|route| table.spec(route));
    let are_few = public.clone().count() <= MAX_FROM_START;
    public
        .filter(|route| are_few || route.takes_webhooks())
        .map(|route| route.name.as_str())
        .take(MAX_FROM_START)
        .collect()
}
