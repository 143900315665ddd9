//! A route's limits on rate and concurrency, and which of their counts a request belongs to.

use std::hash::{BuildHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use super::scope::Scope;
use crate::config::{self, Concurrency, Per, RateLimit};

/// It is seeded at random, so that nobody can choose a key that shares another client's count.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

pub struct Limits {
    rate: Option<Limit<RateLimit>>,
    concurrency: Option<Limit<Concurrency>>,
}

struct Limit<Rule> {
    rule: Rule,
    per: Per,
    zone: u64,
}

/// The limits that apply to one request, each with the key of its count.
pub struct Quota<'t> {
    pub rate: Option<(&'t RateLimit, u64)>,
    pub concurrency: Option<(&'t Concurrency, u64)>,
}

impl Limits {
    /// `None` if the route has none.
    pub fn new(spec: &config::Route) -> Option<Box<Self>> {
        let zone = |named: &Option<String>| HASHER.hash_one(named.as_ref().ok_or(&spec.name));
        let rate = spec.rate_limit.as_deref().map(|rule| Limit {
            per: rule.counted_per().clone(),
            zone: zone(&rule.zone),
            rule: rule.clone(),
        });
        let concurrency = spec.concurrency.as_deref().map(|rule| Limit {
            per: rule.counted_per().clone(),
            zone: zone(&rule.zone),
            rule: rule.clone(),
        });
        (rate.is_some() || concurrency.is_some()).then(|| Self { rate, concurrency }.into())
    }

    pub fn quota(&self, scope: &Scope<'_, '_>) -> Box<Quota<'_>> {
        Box::new(Quota {
            rate: self.rate.as_ref().and_then(|limit| limit.keyed(scope)),
            concurrency: self.concurrency.as_ref().and_then(|limit| limit.keyed(scope)),
        })
    }
}

impl<Rule> Limit<Rule> {
    /// `None` if the request is not counted.
    fn keyed(&self, scope: &Scope<'_, '_>) -> Option<(&Rule, u64)> {
        let mut key = HASHER.build_hasher();
        self.zone.hash(&mut key);
        let client = || subscriber(scope.client());
        match &self.per {
            Per::Route => {}
            Per::Client => client().hash(&mut key),
            Per::Upstream => scope.upstream.and_then(|url| scope.host_name(&url.host).ok()).hash(&mut key),
            Per::Header(name) => {
                let value = scope.request.head.headers.get(&name.header).filter(|value| !value.is_empty());
                value.ok_or_else(client).hash(&mut key);
            }
            Per::Text(template) => Some(scope.tested(template)).filter(|text| !text.is_empty())?.hash(&mut key),
        }
        Some((&self.rule, key.finish()))
    }
}

/// Whoever has one IPv6 address usually has its whole /64.
fn subscriber(client: IpAddr) -> IpAddr {
    match client {
        IpAddr::V4(_) => client,
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
    }
}
