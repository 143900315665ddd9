//! What the status page shows. Counts are totals; the page turns them into rates.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::snapshot::{RouteSnapshot, Snapshot};
use crate::budget;
use crate::config::{Config, Route};
use crate::health::{AddressAssessment, UpstreamAssessment, title};
use crate::platform;
use crate::server::ServerState;
use crate::telemetry::counters::{NO_ROUTE, PROCESS, RouteTotals};
use crate::telemetry::recent::Note;

/// How many of a route's upstreams are listed, and how many addresses of each. Those in trouble come first.
const MAX_LISTED: usize = 20;
/// How many routes are listed from the start. As many again are added as they get requests.
const MAX_ROUTES: usize = 250;
/// How many kinds of recent requests are listed, and how many results of a search.
const MAX_REQUESTS: usize = 100;

pub fn report(state: &ServerState) -> Value {
    let current = state.config.borrow().clone();
    let (compiled, usage) = (&current.compiled, platform::usage());
    let snapshot = Snapshot::new(state, compiled);
    let (listed, unlisted) = choose_routes(&snapshot);
    // A fixed name is looked up if need be, so that a quiet route shows its state too.
    listed.iter().flat_map(|route| route.settings).for_each(|settings| settings.refresh_name());
    let unrouted = json!({
        "name": NO_ROUTE,
        "match": "every other path",
        "hosts": [],
        "action": "answers 404",
        "hasUpstream": false,
        "limits": [],
        "health": {"state": "idle", "reason": null},
        "upstreams": [],
        "unlistedUpstreams": 0,
        "counts": snapshot.totals_of(NO_ROUTE).map(counts),
    });
    let routes = listed.iter().map(|it| route(it, snapshot.totals_of(&it.spec.name), compiled.config()));
    let certificates = compiled.certificates.iter().map(|it| {
        json!({"file": it.file, "role": it.role.name(), "expiresMs": it.expires * 1000, "lifetimeMs": it.lifetime_seconds * 1000})
    });
    let kinds = state.registry.recent.latest_of_each_kind();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "nowMs": jiff::Timestamp::now().as_millisecond(),
        "startedMs": state.started.as_millisecond(),
        "draining": state.is_draining.load(Ordering::Relaxed),
        "listening": state.network.listening.borrow().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "workers": state.connections.len(),
        "connections": state.open_connections(),
        "cpuSeconds": usage.as_ref().map(|usage| usage.cpu_seconds),
        "residentBytes": usage.as_ref().map(|usage| usage.resident_bytes),
        "memory": {"limitBytes": budget::limit(), "pressure": budget::pressure().name()},
        "webhooks": super::webhooks::report(&state.webhooks),
        "droppedLogLines": PROCESS.dropped_log_lines.get(),
        "config": {
            "source": state.source,
            "loadedMs": current.loaded.as_millisecond(),
            "reloads": PROCESS.reloads.get(),
            "error": current.error,
        },
        "certificates": certificates.collect::<Vec<_>>(),
        "requests": state.registry.all_requests(),
        "byClass": state.registry.all_by_class(),
        "routes": routes.chain([unrouted]).collect::<Vec<_>>(),
        "unlistedRoutes": unlisted,
        "routesInTrouble": snapshot.routes.iter().filter(|it| it.health.verdict.state.needs_attention()).count(),
        "recentFailures": kinds.iter().take(MAX_REQUESTS).map(|(note, count)| request(note, *count)).collect::<Vec<_>>(),
    })
}

/// The recent requests that hold every word of `query`.
pub fn search(state: &ServerState, query: &str) -> Value {
    let found = state.registry.recent.search(query);
    let listed: Vec<_> = found.iter().take(MAX_REQUESTS).map(|note| request(note, 1)).collect();
    json!({"found": found.len(), "requests": listed})
}

/// The routes to list, in the order of the configuration, and the number of the others.
fn choose_routes<'s, 'c>(snapshot: &'s Snapshot<'c>) -> (Vec<&'s RouteSnapshot<'c>>, usize) {
    let rank = |(at, route): &(usize, &RouteSnapshot<'_>)| match route.health.verdict.state {
        state if state.needs_attention() => Some(0),
        _ if *at < MAX_ROUTES => Some(1),
        _ => snapshot.totals_of(&route.spec.name).map(|_| 2),
    };
    let mut chosen: Vec<_> = snapshot.routes.iter().enumerate().filter(|it| rank(it).is_some()).collect();
    chosen.sort_by_cached_key(rank);
    chosen.truncate(2 * MAX_ROUTES);
    chosen.sort_by_key(|(at, _)| *at);
    let unlisted = snapshot.routes.len() - chosen.len();
    (chosen.into_iter().map(|(_, route)| route).collect(), unlisted)
}

fn route(
    RouteSnapshot { spec, settings, health }: &RouteSnapshot<'_>,
    totals: Option<&RouteTotals>,
    config: &Config,
) -> Value {
    let limits =
        spec.rate_limit.iter().map(ToString::to_string).chain(spec.concurrency.iter().map(ToString::to_string));
    let upstreams = troubled_first(&health.upstreams, |it| it.verdict.state.needs_attention());
    json!({
        "name": spec.name,
        "match": spec.describe_match(),
        "hosts": hosts(spec, config),
        "action": spec.describe_action(),
        "hasUpstream": !settings.is_empty(),
        "limits": limits.collect::<Vec<_>>(),
        "health": health.verdict,
        "upstreams": upstreams.map(upstream).collect::<Vec<_>>(),
        "unlistedUpstreams": health.upstreams.len().saturating_sub(MAX_LISTED),
        "counts": totals.map(counts),
    })
}

/// The hosts that a route is for. A site without any is known by its addresses.
fn hosts(route: &Route, config: &Config) -> Vec<String> {
    let site = config.sites.iter().find(|site| route.site.as_ref() == Some(&site.name));
    match site.filter(|_| route.hosts.is_empty()) {
        Some(site) if site.hosts.is_empty() => site.listen.iter().map(ToString::to_string).collect(),
        Some(site) => site.hosts.iter().map(ToString::to_string).collect(),
        None => route.hosts.iter().map(ToString::to_string).collect(),
    }
}

fn troubled_first<T>(all: &[T], is_in_trouble: impl Fn(&T) -> bool) -> impl Iterator<Item = &T> {
    let (in_trouble, well): (Vec<&T>, Vec<&T>) = all.iter().partition(|it| is_in_trouble(it));
    in_trouble.into_iter().chain(well).take(MAX_LISTED)
}

fn upstream(upstream: &UpstreamAssessment) -> Value {
    let address = |it: &AddressAssessment| json!({"address": it.address.to_string(), "health": it.verdict, "condition": it.condition.name()});
    let addresses = troubled_first(&upstream.addresses, |it| it.verdict.state.needs_attention());
    json!({
        "name": upstream.name,
        "health": upstream.verdict,
        "addresses": addresses.map(address).collect::<Vec<_>>(),
        "unlistedAddresses": upstream.addresses.len().saturating_sub(MAX_LISTED),
    })
}

fn counts(route: &RouteTotals) -> Value {
    json!({
        "series": route.series,
        "requests": route.sum(|counts| &counts.requests),
        "byClass": route.by_class(),
        "latencies": route.latencies(),
        "openRequests": route.open_requests(),
        "openWebsockets": route.sum(|counts| &counts.open_tunnels),
        "reusedConnections": route.sum(|counts| &counts.reused_connections),
        "newConnections": route.sum(|counts| &counts.new_connections),
    })
}

fn request(note: &Note, count: u64) -> Value {
    let mut request = json!(note);
    (request["title"], request["count"]) = (title(note.cause).into(), count.into());
    request
}
