//! The metrics of how routes and their upstreams are doing.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::families::{Families, series};
use crate::admin::snapshot::RouteSnapshot;
use crate::health::{Condition, Health, Totals};
use crate::proxy::Compiled;

/// How many upstreams have series of their own.
const MAX_UPSTREAMS: usize = 1000;

impl Families {
    pub fn add_health(&mut self, routes: &[RouteSnapshot<'_>], from_start: &HashSet<&str>) {
        let states = routes.iter().flat_map(|route| {
            let (name, now) = (route.spec.name.as_str(), route.health.verdict.state);
            let is_shown = move |state: &Health| from_start.contains(name) || (*state == now && now != Health::Idle);
            let one = move |state: Health| series(&[("route", name), ("state", state.name())], (state == now).into());
            Health::ALL.into_iter().filter(is_shown).map(one)
        });
        self.gauges("route_health", "1 for the state that the status page shows for the route.", states);
    }

    pub fn add_outcomes(&mut self, routes: &[RouteSnapshot<'_>], from_start: &HashSet<&str>) {
        let (mut states, mut outcomes, mut waits, mut seen) = (Vec::new(), Vec::new(), Vec::new(), HashSet::new());
        for route in routes {
            for upstream in &route.health.upstreams {
                let Totals { answered, error_replies, failed, abandoned, waited } = upstream.totals;
                let (name, state) = (route.spec.name.as_str(), upstream.verdict.state);
                let is_used = answered + error_replies + failed + abandoned > 0 || state != Health::Idle;
                // Two members may differ only by their scheme or path. They share their history.
                if !(is_used || from_start.contains(name))
                    || seen.len() >= MAX_UPSTREAMS
                    || !seen.insert((name, &upstream.name))
                {
                    continue;
                }
                let one = |more: &[(&str, &str)], value| {
                    series(&[&[("route", name), ("upstream", upstream.name.as_str())], more].concat(), value)
                };
                let counts =
                    [("answered", answered), ("error", error_replies), ("failed", failed), ("abandoned", abandoned)];
                outcomes.extend(counts.map(|(outcome, count)| one(&[("outcome", outcome)], count as f64)));
                waits.push(one(&[], waited.as_secs_f64()));
                states.extend((state != Health::Idle).then(|| one(&[("state", state.name())], 1.0)));
            }
        }
        self.gauges("upstream_health", "The state of each upstream that is not idle. Always 1.", states);
        self.counters("upstream_outcomes_total", "Requests to each upstream, by what became of them.", outcomes);
        self.counters("upstream_wait_seconds_total", "Time that those requests waited for the upstream.", waits);
    }

    pub fn add_upstreams(&mut self, compiled: &Compiled) {
        let (mut addresses, mut requests) = (Vec::new(), Vec::new());
        for route in compiled.table.routes() {
            let upstreams = compiled.upstreams(route);
            for (settings, health) in upstreams.iter().filter_map(|it| Some((it, it.health.as_ref()?))) {
                let known = health.addresses();
                if known.is_empty() || (upstreams.len() == 1 && known.len() == 1 && !settings.is_checked) {
                    continue;
                }
                let name = format!("{}:{}", settings.url.host, settings.url.port);
                let one = |label, value: u64| {
                    series(&[("route", &compiled.table.spec(route).name), ("upstream", &name), label], value as f64)
                };
                let count = |wanted| known.iter().filter(|(_, condition)| *condition == wanted).count() as u64;
                addresses.extend(Condition::ALL.map(|condition| one(("state", condition.name()), count(condition))));
                requests.push(one(("outcome", "answered"), health.answered.load(Ordering::Relaxed)));
                requests.push(one(("outcome", "failed"), health.failed.load(Ordering::Relaxed)));
            }
        }
        self.gauges("upstream_addresses", "Addresses of an upstream that is balanced or checked.", addresses);
        self.counters("upstream_attempts_total", "Requests to each upstream that is balanced.", requests);
    }
}
