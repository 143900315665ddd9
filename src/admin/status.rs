//! What the status page shows. Counts are totals; the page turns them into rates.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::config::UpstreamUrl;
use crate::net::platform;
use crate::server::State;
use crate::telemetry::counters::{LATENCY_BOUNDS, NO_ROUTE, PROCESS, RouteTotals};
use crate::upstream::dns::NameStatus;

/// How many of a templated route's hosts are listed.
const MAX_HOSTS: usize = 20;

pub fn report(state: &Arc<State>) -> Value {
    let current = state.config.borrow().clone();
    let (totals, names, failures) =
        (state.registry.totals(), state.network.resolver.status(), state.failures.snapshot());
    let route = |name: &str, matches: String, action: String, url: Option<&UpstreamUrl>| {
        json!({
            "name": name,
            "match": matches,
            "action": action,
            "hasUpstream": url.is_some(),
            "hosts": url.map(|url| hosts(url, &names, state)).unwrap_or_default(),
            "lastFailure": failures.last_by_route.get(name),
            "counts": totals.iter().find(|route| route.name == name).map(counts),
        })
    };
    let table = &current.compiled.table;
    let public = table.routes().iter().filter(|route| !route.is_internal);
    let routes = public.map(|compiled| {
        let spec = table.spec(compiled);
        route(&spec.name, spec.describe_match(), spec.describe_action(), compiled.proxy().map(|proxy| &proxy.url))
    });
    let unrouted = route(NO_ROUTE, "every other path".into(), "answers 404".into(), None);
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
fn hosts(url: &UpstreamUrl, names: &[NameStatus], state: &State) -> Vec<Value> {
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
    let describe = |name: &NameStatus| {
        if is_fixed {
            state.network.resolver.refresh(&state.network.resolver.configured(&name.host, name.port));
        }
        json!({
            "host": name.host,
            "addresses": name.addresses.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "staleSeconds": name.stale_for.map(|time| time.as_secs()),
            "cause": name.failure.as_ref().map(|failure| failure.cause.code()),
            "error": name.failure.as_ref().map(ToString::to_string),
        })
    };
    names.iter().filter(|name| name.port == url.port && fits(&name.host)).take(MAX_HOSTS).map(describe).collect()
}
