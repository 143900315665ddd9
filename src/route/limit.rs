//! A route's limits on rate and concurrency, and which of their counts a request belongs to.

use std::hash::{BuildHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use super::scope::Scope;
use crate::config::{self, Concurrency, Per, RateLimit, Role, Template};

/// It is seeded at random, so that nobody can choose a key that shares another client's count.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// How the built-in route and the chart's nginx file capture an event source from the path.
static EVENT_SOURCE_NAMES: LazyLock<Vec<Template>> =
    LazyLock::new(|| ["{source}.{namespace}", "{2}.{1}"].iter().filter_map(|name| name.parse().ok()).collect());

pub struct Limit {
    rule: Rule,
    /// Routes that name the same zone share their counts.
    pub(super) zone: u64,
    role: Role,
}

enum Rule {
    Rate(RateLimit),
    Concurrency(Concurrency),
}

/// A limit that applies to one request, with the key of its count.
#[derive(Clone, Copy)]
pub enum Quota<'t> {
    Rate(&'t RateLimit, u64),
    Concurrency(&'t Concurrency, u64),
}

impl Limit {
    /// A route's limits, in the order that they apply.
    pub fn of(spec: &config::Route) -> impl Iterator<Item = Self> {
        let zone = |kind: &str, named: &Option<String>| HASHER.hash_one((kind, named.as_ref().ok_or(&spec.name)));
        let rate = spec.rate_limit.as_deref().map(|it| Self {
            zone: zone("rate", &it.zone),
            rule: Rule::Rate(it.clone()),
            role: spec.role,
        });
        let concurrency = spec.concurrency.as_deref();
        let concurrency = concurrency.map(|it| Self {
            zone: zone("concurrency", &it.zone),
            rule: Rule::Concurrency(it.clone()),
            role: spec.role,
        });
        rate.into_iter().chain(concurrency)
    }

    /// `None` if the request is not counted.
    pub(super) fn quota(&self, scope: &Scope<'_, '_>) -> Option<Quota<'_>> {
        match &self.rule {
            Rule::Rate(rule) => Some(Quota::Rate(rule, self.key(rule.counted_per(), rule.skip_empty, scope)?)),
            Rule::Concurrency(rule) => {
                Some(Quota::Concurrency(rule, self.key(rule.counted_per(), rule.skip_empty, scope)?))
            }
        }
    }

    fn key(&self, per: &Per, skips_empty: bool, scope: &Scope<'_, '_>) -> Option<u64> {
        let mut key = HASHER.build_hasher();
        self.zone.hash(&mut key);
        let client = || subscriber(scope.client());
        match per {
            Per::Route => {}
            Per::Client => client().hash(&mut key),
            Per::Upstream => self.upstream_name(scope).hash(&mut key),
            Per::Header(name) => {
                let value = scope.request.head.fields.get((&name.header).into()).filter(|value| !value.is_empty());
                value.ok_or_else(client).hash(&mut key);
            }
            Per::Text(template) => match Some(scope.decoded(template)).filter(|text| !text.is_empty()) {
                None if skips_empty => return None,
                text => text.ok_or_else(client).hash(&mut key),
            },
        }
        Some(key.finish())
    }

    /// A route that passes the webhooks of all event sources on to one router still counts each source on its own.
    fn upstream_name(&self, scope: &Scope<'_, '_>) -> Option<String> {
        let host = &scope.trail.upstream?.host;
        let is_relay = self.role == Role::Events && host.as_literal().is_some();
        let sources = if is_relay { EVENT_SOURCE_NAMES.as_slice() } else { &[] };
        sources.iter().chain([host]).find_map(|name| scope.host_name(name).ok())
    }
}

/// Whoever has one IPv6 address usually has its whole /64.
fn subscriber(client: IpAddr) -> IpAddr {
    match client {
        IpAddr::V4(_) => client,
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
    }
}
