//! From the verdicts on addresses to those on a route's upstreams, and on the route.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::event::HealthEvent;
use super::host::HostHealth;
use super::outlier::Condition;
use super::stats::{HealthStats, Totals};
use super::verdict::{Health, Verdict};
use crate::failure::Failure;

pub struct RouteAssessment {
    pub verdict: Verdict,
    pub upstreams: Vec<UpstreamAssessment>,
}

pub struct UpstreamAssessment {
    /// The host and port.
    pub name: String,
    pub verdict: Verdict,
    pub addresses: Vec<AddressAssessment>,
    pub totals: Totals,
}

pub struct AddressAssessment {
    pub address: SocketAddr,
    pub verdict: Verdict,
    /// Whether the balancer uses it.
    pub condition: Condition,
}

impl RouteAssessment {
    /// `members` is how many upstreams the route names. `own` holds what has failed in the router, or after a reply had
    /// begun.
    pub fn new(upstreams: Vec<UpstreamAssessment>, members: usize, own: Option<&HealthStats>) -> Self {
        // One member can take another's requests, so one that works is enough. That is not so for hosts that paths
        // name.
        let verdicts = upstreams.iter().map(|upstream| &upstream.verdict);
        let theirs = if members > 1 { Verdict::of_alternatives(verdicts) } else { Verdict::worst(verdicts) };
        let own = own.map(HealthStats::verdict).unwrap_or_default();
        let verdict = match own.state {
            Health::Idle | Health::Healthy if members > 0 => theirs,
            _ if theirs.state.is_down() => theirs,
            _ => Verdict::worst([&own, &theirs]),
        };
        Self { verdict, upstreams }
    }
}

impl UpstreamAssessment {
    /// `current` are the addresses that the host has now, whether or not a request has gone there.
    pub fn new(name: String, health: &HostHealth, current: &[SocketAddr]) -> Self {
        let addresses = assess_addresses(health, current);
        let of_host = health.stats.verdict().about(&name);
        let at = |it: &AddressAssessment| match name.parse::<SocketAddr>() {
            Ok(_) => it.verdict.clone().about(&name),
            Err(_) => it.verdict.clone().about(&format!("{name} at {}", it.address)),
        };
        let each: Vec<Verdict> = addresses.iter().map(at).collect();
        let of_addresses = Verdict::of_alternatives(&each);
        // An address's verdict says more, since it names the address. The host's also covers addresses that are gone.
        let is_explained = of_addresses.state >= of_host.state || each.iter().any(|it| it.state.is_down());
        let verdict = if is_explained { of_addresses } else { of_host };
        Self { name, verdict, addresses, totals: health.stats.totals() }
    }

    /// A fixed name that does not resolve is known to be failing before any request does.
    pub fn on_unresolved(&mut self, failure: &Failure) {
        self.verdict = HealthEvent::of(failure).verdict(Health::Failing).about(&self.name);
    }

    pub fn on_stale_answer(&mut self, expired_for: Duration) {
        if self.verdict.state < Health::Degraded {
            self.verdict = HealthEvent::stale_answer(expired_for).verdict(Health::Degraded).about(&self.name);
        }
    }
}

fn assess_addresses(health: &HostHealth, current: &[SocketAddr]) -> Vec<AddressAssessment> {
    let known: HashMap<_, _> = health.tracked().into_iter().collect();
    let assess = |&address: &SocketAddr| {
        let (mut verdict, condition) = match known.get(&address) {
            Some(health) => (health.stats.verdict(), health.condition()),
            None => (Verdict::default(), Condition::Up),
        };
        // A host's only address is used whatever the balancer thinks of it.
        let is_out = !condition.is_in_use() && (current.len() > 1 || condition == Condition::Down);
        if is_out && !verdict.state.is_down() {
            verdict = HealthEvent::address_out(condition.name()).verdict(Health::Failing);
        }
        AddressAssessment { address, verdict, condition }
    };
    let mut addresses: Vec<_> = current.iter().map(assess).collect();
    // Many services listen on one address family only, as on `localhost`. The other family's refusals are no fault.
    let is_reached = |is_ipv4: bool| {
        addresses.iter().any(|it| it.address.is_ipv4() == is_ipv4 && it.condition != Condition::Unreachable)
    };
    let (over_ipv4, over_ipv6) = (is_reached(true), is_reached(false));
    if over_ipv4 != over_ipv6 {
        for unused in addresses.iter_mut().filter(|it| it.address.is_ipv4() != over_ipv4) {
            unused.verdict = Verdict::default();
        }
    }
    addresses
}
