//! What a route's upstream is reached with. It is worked out at load, and all workers share it.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::availability::LazyAvailability;
use super::dns::Name;
use super::network::Network;
use super::tls::ClientTls;
use crate::budget::Purpose;
use crate::config::{self, Config, ConfigError, Files, Member, Period, UpstreamUrl};
use crate::health::{HostHealth, NamedHosts};

pub struct Settings {
    pub url: UpstreamUrl,
    pub(super) weight: u16,
    pub(super) is_backup: bool,
    pub(super) tls: Option<Arc<ClientTls>>,
    pub(super) network: Arc<Network>,
    /// `None` if the host is an address, or depends on the path.
    pub(super) name: Option<Arc<Name>>,
    /// `None` if the host depends on the path.
    pub health: Option<Arc<HostHealth>>,
    /// `None` unless the host depends on the path.
    pub(super) named_hosts: Option<Arc<NamedHosts>>,
    pub is_checked: bool,
    pub(super) on_refusal: OnRefusal,
    /// `None` if the host depends on the path.
    pub(super) availability: Option<Arc<LazyAvailability>>,
    pub(super) purpose: Purpose,
    pub(super) takes_webhooks: bool,
    pub timeouts: Timeouts,
    pub(super) pool: config::Pool,
    pub(super) head_size: usize,
    pub body_size: u64,
    /// The same for native gRPC.
    pub(super) call_size: u64,
}

/// For how long a refused connection is tried again. Nothing was sent, so that is always safe.
pub enum OnRefusal {
    /// From the start of the host's outage. After that, requests fail at once instead of piling up.
    WaitOutRestart,
    /// From the start of each request, since nobody sends a webhook again.
    AlwaysWait,
}

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub connect: Duration,
    pub refused: Duration,
    pub upload: Duration,
    pub send: Duration,
    pub response: Duration,
    pub silence: Duration,
}

impl Settings {
    /// One for each of the route's upstreams.
    pub fn load(
        config: &Config,
        route: &config::Route,
        network: &Arc<Network>,
        files: &mut Files,
    ) -> Result<Vec<Arc<Self>>, ConfigError> {
        let tls = ClientTls::load(route, files)?;
        let body_size = route.body_size.unwrap_or(config.limits.body_size).0;
        let body_size = if body_size == 0 { u64::MAX } else { body_size };
        network.is_watched.fetch_or(config.admin.is_some(), Ordering::Relaxed);
        let load = |member: Member| {
            let url = member.url.with_cluster_domain(&config.cluster_domain);
            let (host, port) = (url.host.as_literal(), url.port);
            let name = host.filter(|host| literal_address(host).is_none());
            let health = |host: &str| {
                network.health.get_or_insert_with((route.name.clone(), host.into(), port), HostHealth::default)
            };
            let named_hosts =
                || network.named_hosts.get_or_insert_with((route.name.clone(), url.to_string()), NamedHosts::default);
            Arc::new(Self {
                weight: member.weight,
                is_backup: member.backup,
                tls: tls.clone().filter(|_| url.https),
                network: network.clone(),
                name: name.map(|name| network.resolver.configured(name, port)),
                health: host.map(health),
                named_hosts: host.is_none().then(named_hosts),
                is_checked: route.health_check.is_some(),
                on_refusal: match host.filter(|_| !route.takes_webhooks()) {
                    Some(_) => OnRefusal::WaitOutRestart,
                    None => OnRefusal::AlwaysWait,
                },
                availability: host.map(|host| network.availability(host, port)),
                purpose: if route.takes_webhooks() { Purpose::Essential } else { Purpose::Ordinary },
                takes_webhooks: route.takes_webhooks(),
                timeouts: Timeouts::new(&route.timeouts, &config.timeouts),
                pool: config.pool.clone(),
                head_size: config.limits.head_size.bytes(),
                body_size,
                call_size: if config.limits_calls(route) { body_size } else { u64::MAX },
                url,
            })
        };
        Ok(route.upstream.clone().map(Member::from).into_iter().chain(route.upstreams.clone()).map(load).collect())
    }

    /// Has a fixed name looked up in the background, if it is due.
    pub fn refresh_name(&self) {
        if let Some(name) = &self.name {
            self.network.resolver.refresh(name);
        }
    }

    /// How long a new connection takes requests. The jitter keeps a pool from being renewed all at once.
    pub(super) fn lifetime(&self) -> Duration {
        self.pool.max_age.0.mul_f32(1.0 - fastrand::f32() / 5.0)
    }
}

impl Timeouts {
    fn new(own: &config::RouteTimeouts, usual: &config::Timeouts) -> Self {
        let or = |own: Option<Period>, usual: Period| own.unwrap_or(usual).0;
        Self {
            connect: or(own.connect, usual.connect),
            refused: usual.refused.0,
            upload: or(own.upload, usual.upload),
            send: or(own.send.or(own.response), usual.response),
            response: or(own.response, usual.response),
            silence: or(own.silence, usual.silence),
        }
    }
}

/// The address that a host is written as, with or without brackets. `None` for a name.
pub fn literal_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
