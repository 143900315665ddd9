//! What the status page shows. Counts are totals; the page turns them into rates.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::budget;
use crate::net::platform;
use crate::server::State;
use crate::telemetry::counters::{LATENCY_BOUNDS, NO_ROUTE, PROCESS, RouteTotals};
use crate::upstream::Settings;
use crate::upstream::dns::NameStatus;

/// How many of a templated route's hosts are listed.
const MAX_HOSTS: usize = 20;
/// How many routes are listed from the start. As many again are added as they get requests.
const MAX_ROUTES: usize = 250;

pub fn report(state: &Arc<State>) -> Value {
    let current = state.config.borrow().clone();
    let (totals, names, failures) =
        (state.registry.totals(), state.network.resolver.status(), state.failures.snapshot());
    let totals_of = |name: &str| totals.binary_search_by_key(&name, |route| &route.name).ok().map(|at| &totals[at]);
    let route = |name: &str, matches: String, action: String, upstreams: &[Arc<Settings>]| {
        json!({
            "name": name,
            "match": matches,
            "action": action,
            "hasUpstream": !upstreams.is_empty(),
            "hosts": upstreams.iter().flat_map(|it| hosts(it, &names, state)).collect::<Vec<_>>(),
            "lastFailure": failures.last_by_route.get(name),
            "counts": counts(totals_of(name).unwrap_or(&RouteTotals::zero(name))),
        })
    };
    let table = &current.compiled.table;
    // An internal route has requests of its own only if steps lead there.
    let public = table.routes().iter().filter(|it| !it.is_internal || totals_of(&table.spec(it).name).is_some());
    let listed =
        public.enumerate().filter(|(at, route)| *at < MAX_ROUTES || totals_of(&table.spec(route).name).is_some());
    let routes = listed.take(2 * MAX_ROUTES).map(|(_, route)| route).map(|compiled| {
        let spec = table.spec(compiled);
        let mut report =
            route(&spec.name, spec.describe_match(), spec.describe_action(), current.compiled.upstreams(compiled));
        let limits =
            spec.rate_limit.iter().map(ToString::to_string).chain(spec.concurrency.iter().map(ToString::to_string));
        report["limits"] = limits.collect();
        report
    });
    let unrouted = route(NO_ROUTE, "every other path".into(), "answers 404".into(), &[]);
    let usage = platform::usage();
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
        "droppedLogLines": PROCESS.dropped_log_lines.get(),
        "config": {
            "source": state.source,
            "loadedMs": current.loaded.as_millisecond(),
            "reloads": PROCESS.reloads.get(),
            "error": current.error,
        },
        "latencyBoundsMs": LATENCY_BOUNDS.map(|micros| micros as f64 / 1000.0),
        "routes": routes.chain([unrouted]).collect::<Vec<_>>(),
        "recentFailures": failures.recent,
    })
}

fn counts(route: &RouteTotals) -> Value {
    json!({
        "byClass": (0..5).map(|class| route.sum(|counts| &counts.by_class[class])).collect::<Vec<_>>(),
        "byLatency": route.by_latency(),
        "openRequests": route.sum(|counts| &counts.open_requests),
        "openWebsockets": route.sum(|counts| &counts.open_tunnels),
        "reusedConnections": route.sum(|counts| &counts.reused_connections),
        "newConnections": route.sum(|counts| &counts.new_connections),
    })
}

/// What the upstream's names resolve to. A fixed name is looked up if need be, so that a quiet route shows its state too.
fn hosts(settings: &Settings, names: &[NameStatus], state: &State) -> Vec<Value> {
    let url = &settings.url;
    let pattern = url.host.sample("*");
    let (start, end) = (pattern.split('*').next().unwrap_or_default(), pattern.rsplit('*').next().unwrap_or_default());
    let is_fixed = url.host.as_literal().is_some();
    let fits = |host: &str| {
        if is_fixed {
            host == pattern
        } else {
            host.starts_with(start) && host.ends_with(end) && pattern.split('*').all(|text| host.contains(text))
        }
    };
    let known = settings.health.as_ref().map(|health| health.addresses()).unwrap_or_default();
    let conditions: Value = known.iter().map(|(address, condition)| (address.to_string(), condition.name())).collect();
    let describe = |name: &NameStatus| {
        if is_fixed {
            state.network.resolver.refresh(&state.network.resolver.configured(&name.host, name.port));
        }
        json!({
            "host": name.host,
            "addresses": name.addresses.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "conditions": conditions,
            "staleSeconds": name.stale_for.map(|time| time.as_secs()),
            "cause": name.failure.as_ref().map(|failure| failure.cause.code()),
            "error": name.failure.as_ref().map(ToString::to_string),
        })
    };
    names.iter().filter(|name| name.port == url.port && fits(&name.host)).take(MAX_HOSTS).map(describe).collect()
}
