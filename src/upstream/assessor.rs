//! Gathers a route's hosts, and what DNS says of them, for `crate::health` to judge.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use super::dns::NameStatus;
use super::network::Network;
use super::settings::{Settings, literal_address};
use crate::clock;
use crate::health::{HealthStats, HostHealth, RouteAssessment, UpstreamAssessment};

/// Judges any number of routes as of one moment.
pub struct Assessor {
    names: HashMap<(String, u16), NameStatus>,
}

impl Assessor {
    pub fn new(network: &Network) -> Self {
        // Health goes by the workers' clock, which nothing else sets on this thread.
        clock::refresh();
        let names = network.resolver.status().into_iter().map(|name| ((name.host.clone(), name.port), name));
        Self { names: names.collect() }
    }

    pub fn route(&self, members: &[Arc<Settings>], own: Option<&HealthStats>) -> RouteAssessment {
        let mut upstreams = Vec::with_capacity(members.len());
        for settings in members {
            if let (Some(host), Some(health)) = (settings.url.host.as_literal(), &settings.health) {
                upstreams.push(self.upstream(host, settings, health));
            }
            let named = settings.named_hosts.iter().flat_map(|hosts| hosts.real_ones());
            upstreams.extend(named.map(|(host, health)| self.upstream(&host, settings, &health)));
        }
        RouteAssessment::new(upstreams, members.len(), own)
    }

    pub(super) fn upstream(&self, host: &str, settings: &Settings, health: &HostHealth) -> UpstreamAssessment {
        let port = settings.url.port;
        let lookup = self.names.get(&(host.into(), port));
        let literal = literal_address(host).map(|ip| SocketAddr::new(ip, port));
        let addresses = lookup.map_or(literal.as_slice(), |it| &it.addresses);
        let mut assessment = UpstreamAssessment::new(format!("{host}:{port}"), health, addresses);
        match lookup {
            Some(NameStatus { failure: Some(failure), .. }) if addresses.is_empty() => {
                assessment.on_unresolved(failure)
            }
            Some(NameStatus { stale_for: Some(time), .. }) => assessment.on_stale_answer(*time),
            _ => return assessment,
        }
        settings.refresh_name();
        assessment
    }
}
