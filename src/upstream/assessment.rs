//! From the verdicts on addresses to those on a route's upstreams, and on the route.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use super::dns::NameStatus;
use super::health::{Condition, HostHealth};
use super::network::Network;
use super::settings::{Settings, literal_address};
use crate::health::{Conduct, Outcomes, State, Trouble, Verdict};

pub struct RouteAssessment {
    pub verdict: Verdict,
    pub upstreams: Vec<UpstreamAssessment>,
}

pub struct UpstreamAssessment {
    /// The host and port.
    pub name: String,
    pub verdict: Verdict,
    pub addresses: Vec<AddressAssessment>,
    pub outcomes: Outcomes,
}

pub struct AddressAssessment {
    pub address: SocketAddr,
    pub verdict: Verdict,
    /// Whether the balancer uses it.
    pub condition: Condition,
}

/// Judges any number of routes as of one moment.
pub struct Assessor {
    names: HashMap<(String, u16), NameStatus>,
    now: Instant,
}

impl Assessor {
    pub fn new(network: &Network) -> Self {
        let names = network.resolver.status().into_iter().map(|name| ((name.host.clone(), name.port), name));
        Self { names: names.collect(), now: Instant::now() }
    }

    /// `own` holds what has failed in the router, or after a reply had begun.
    pub fn route(&self, settings: &[Arc<Settings>], own: Option<&Conduct>) -> RouteAssessment {
        let mut upstreams = Vec::with_capacity(settings.len());
        for settings in settings {
            if let (Some(host), Some(health)) = (settings.url.host.as_literal(), &settings.health) {
                upstreams.push(self.upstream(host, settings, health));
            }
            let named = settings.named_hosts.iter().flat_map(|hosts| hosts.real_ones(self.now));
            upstreams.extend(named.map(|(host, health)| self.upstream(&host, settings, &health)));
        }
        // Members stand in for each other. The hosts that paths name do not.
        let verdicts = upstreams.iter().map(|upstream| &upstream.verdict);
        let theirs = if settings.len() > 1 { Verdict::of_alternatives(verdicts) } else { Verdict::worst(verdicts) };
        let own = own.map(|own| own.verdict(self.now)).unwrap_or_default();
        let verdict = match own.state {
            State::Idle | State::Healthy if !settings.is_empty() => theirs,
            _ if theirs.state.is_down() => theirs,
            _ => Verdict::worst([&own, &theirs]),
        };
        RouteAssessment { verdict, upstreams }
    }

    pub(super) fn upstream(&self, host: &str, settings: &Settings, health: &HostHealth) -> UpstreamAssessment {
        let lookup = self.names.get(&(host.into(), settings.url.port));
        let name = format!("{host}:{}", settings.url.port);
        let literal = literal_address(host).map(|ip| SocketAddr::new(ip, settings.url.port));
        let addresses = self.addresses(health, lookup.map_or(literal.as_slice(), |it| &it.addresses));

        let of_host = health.conduct.verdict(self.now).about(&name);
        let at = |it: &AddressAssessment| match literal {
            Some(_) => it.verdict.clone().about(&name),
            None => it.verdict.clone().about(&format!("{name} at {}", it.address)),
        };
        let each: Vec<Verdict> = addresses.iter().map(at).collect();
        let of_addresses = Verdict::of_alternatives(&each);
        // The host's own history outlasts its addresses. Theirs says more, since it names the address.
        let mut verdict = if of_addresses.state >= of_host.state { of_addresses } else { of_host };
        if verdict.state.is_down() && each.iter().any(|it| it.state.is_down()) {
            verdict = Verdict::of_alternatives(&each);
        }

        match lookup {
            // A fixed name that does not resolve is known to be trouble before any request fails.
            Some(NameStatus { failure: Some(failure), addresses, .. }) if addresses.is_empty() => {
                verdict = Trouble::of(failure).verdict(State::Failing, self.now).about(&name);
                settings.refresh_name();
            }
            Some(NameStatus { stale_for: Some(time), .. }) if verdict.state < State::Degraded => {
                verdict = Trouble::stale_answer(*time).verdict(State::Degraded, self.now).about(&name);
                settings.refresh_name();
            }
            _ => {}
        }
        UpstreamAssessment { name, verdict, addresses, outcomes: health.conduct.outcomes() }
    }

    /// One for each address that the host has now, whether or not a request has gone there.
    fn addresses(&self, health: &HostHealth, current: &[SocketAddr]) -> Vec<AddressAssessment> {
        let known: HashMap<_, _> = health.tracked().into_iter().collect();
        let assess = |&address: &SocketAddr| {
            let (mut verdict, condition) = match known.get(&address) {
                Some(health) => (health.conduct.verdict(self.now), health.condition()),
                None => (Verdict::default(), Condition::Up),
            };
            // A host's only address is used whatever the balancer thinks of it.
            let is_out = !condition.is_in_use() && (current.len() > 1 || condition == Condition::Down);
            if is_out && !verdict.state.is_down() {
                verdict = Trouble::address_out(condition.name()).verdict(State::Failing, self.now);
            }
            AddressAssessment { address, verdict, condition }
        };
        let mut addresses: Vec<_> = current.iter().map(assess).collect();
        let unused = unused_family(&addresses);
        for it in addresses.iter_mut().filter(|it| Some(it.address.is_ipv4()) == unused) {
            it.verdict = Verdict::default();
        }
        addresses
    }
}

/// Many services listen on one address family only, as on `localhost`. The other's refusals are then no fault. Gives
/// whether that other one is IPv4.
fn unused_family(addresses: &[AddressAssessment]) -> Option<bool> {
    let is_reached = |is_ipv4: bool| {
        addresses.iter().any(|it| it.address.is_ipv4() == is_ipv4 && it.condition != Condition::Unreachable)
    };
    [true, false].into_iter().find(|is_ipv4| !is_reached(*is_ipv4) && is_reached(!is_ipv4))
}
