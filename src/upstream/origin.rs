//! One host name, and which of its addresses a request goes to.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::HeaderValue;

use super::availability::LazyAvailability;
use super::dns::{Addresses, Name};
use super::endpoint::Endpoint;
use super::settings::{Settings, literal_address};
use crate::failure::Failure;
use crate::health::{AddressHealth, Condition, HostHealth};
use crate::net::alarm::Moment;
use crate::telemetry::UpstreamLabel;

const UNRESOLVABLE_PAUSE: Duration = Duration::from_secs(2);

pub struct Origin {
    pub host: String,
    /// The host and port, as a `Host` header.
    pub authority: HeaderValue,
    pub settings: Arc<Settings>,
    /// `None` when the host is an address.
    name: Option<Arc<Name>>,
    resolved_until: Cell<Moment>,
    endpoints: RefCell<Vec<Rc<Endpoint>>>,
    /// Until then a route with other upstreams passes this one over.
    unresolvable_until: Cell<Moment>,
    pub(super) health: Arc<HostHealth>,
    pub(super) availability: Arc<LazyAvailability>,
    /// Counts the choices of an address. It starts above the random `last_turn` that a new address gets.
    turn: Cell<u64>,
    /// Held while an HTTP/2 connection is being opened, so that a burst of calls shares it.
    pub(super) opening_http2: tokio::sync::Mutex<()>,
}

impl Origin {
    /// For an upstream whose host does not depend on the path.
    pub fn fixed(settings: &Arc<Settings>) -> Rc<Self> {
        Self::new(&settings.url.host.sample(""), settings.name.clone(), settings.clone())
    }

    pub(super) fn new(host: &str, name: Option<Arc<Name>>, settings: Arc<Settings>) -> Rc<Self> {
        let authority = HeaderValue::try_from(format!("{host}{}", settings.url.port_suffix()));
        let origin = Self {
            host: host.into(),
            authority: authority.unwrap_or(HeaderValue::from_static("")),
            name,
            resolved_until: Cell::default(),
            endpoints: RefCell::default(),
            unresolvable_until: Cell::default(),
            health: settings
                .health
                .clone()
                .or_else(|| Some(settings.named_hosts.as_ref()?.health(host)))
                .unwrap_or_default(),
            availability: settings
                .availability
                .clone()
                .unwrap_or_else(|| settings.network.availability(host, settings.url.port)),
            turn: Cell::new(u8::MAX.into()),
            opening_http2: tokio::sync::Mutex::default(),
            settings,
        };
        if let Some(ip) = literal_address(host) {
            origin.set_addresses(&[SocketAddr::new(ip, origin.settings.url.port)]);
            origin.resolved_until.set(Moment::NEVER);
        }
        origin.into()
    }

    /// For a request that has got to none of the addresses.
    pub(super) fn label(&self) -> Rc<UpstreamLabel> {
        UpstreamLabel::new(&self.host, self.settings.url.port, None)
    }

    /// Whether the addresses can be used without asking the shared cache.
    #[inline]
    pub(super) fn is_resolved(&self) -> bool {
        Moment::now() < self.resolved_until.get()
    }

    /// Takes the addresses from the shared cache.
    pub(super) async fn resolve(&self) -> Result<(), Failure> {
        let Some(name) = &self.name else { return Ok(()) };
        self.adopt(self.settings.network.resolver.addresses(name).await)
    }

    /// Has DNS asked again, because a connection has failed.
    pub(super) async fn resolve_again(&self) -> Result<(), Failure> {
        let Some(name) = &self.name else { return Ok(()) };
        self.adopt(self.settings.network.resolver.recheck(name).await)
    }

    fn adopt(&self, answer: Result<Addresses, Failure>) -> Result<(), Failure> {
        let (list, good_for) = match &answer {
            // It is at least one tick, so that a busy route does not take the cache's lock for every request.
            Ok(Addresses { list, good_for }) => (&**list, (*good_for).max(Duration::from_millis(1))),
            Err(_) => {
                self.unresolvable_until.set(Moment::now() + UNRESOLVABLE_PAUSE);
                (&[][..], Duration::ZERO)
            }
        };
        if self.address_count() == 0 && !list.is_empty() {
            self.on_real();
        }
        self.set_addresses(list);
        self.resolved_until.set(Moment::now() + good_for);
        answer.map(drop)
    }

    /// Notes that the host exists. One that a path has named is reported on only from then on.
    pub(super) fn on_real(&self) {
        if let Some(hosts) = &self.settings.named_hosts {
            hosts.on_real(&self.host, &self.health);
        }
    }

    /// An address that has left takes its idle connections with it.
    fn set_addresses(&self, addresses: &[SocketAddr]) {
        let mut endpoints = self.endpoints.borrow_mut();
        if endpoints.iter().map(|endpoint| &endpoint.address).ne(addresses) {
            let endpoint = |(address, health): (&SocketAddr, Arc<AddressHealth>)| {
                let kept = endpoints.iter().find(|it| Arc::ptr_eq(&it.health, &health)).cloned();
                kept.unwrap_or_else(|| Endpoint::new(&self.host, &self.settings, &self.health, *address, health))
            };
            *endpoints = addresses.iter().zip(self.health.track(addresses)).map(endpoint).collect();
        }
    }

    #[inline]
    pub(super) fn address_count(&self) -> usize {
        self.endpoints.borrow().len()
    }

    pub(super) fn endpoints(&self) -> Vec<Rc<Endpoint>> {
        self.endpoints.borrow().clone()
    }

    /// Whether a request has a chance here, as far as is known.
    pub(super) fn is_available(&self) -> bool {
        let has_chance =
            |it: &Rc<Endpoint>| it.health.condition().is_in_use() || it.health.is_trial_due(Instant::now());
        self.is_untried() || self.endpoints.borrow().iter().any(has_chance)
    }

    pub(super) fn do_others_answer(&self, failing: &Endpoint) -> bool {
        let answers = |it: &Rc<Endpoint>| !std::ptr::eq(&**it, failing) && it.health.condition() == Condition::Up;
        self.is_untried() || self.endpoints.borrow().iter().any(answers)
    }

    /// Whether it has no address, and no lookup has failed lately.
    fn is_untried(&self) -> bool {
        self.address_count() == 0 && self.unresolvable_until.get() <= Moment::now()
    }

    /// The address that an affinity cookie names, unless that is set aside.
    pub(super) fn pinned(&self, token: &str) -> Option<Rc<Endpoint>> {
        self.endpoints.borrow().iter().find(|it| it.token == token && it.health.condition().is_in_use()).cloned()
    }

    /// The pinned address; else one whose trial is due; else, of those that work, the least busy and then the next in turn.
    #[inline]
    pub(super) fn choose(&self, pinned: Option<&str>) -> Option<Rc<Endpoint>> {
        let endpoints = self.endpoints.borrow();
        if let [only] = endpoints.as_slice()
            && only.health.condition().is_in_use()
        {
            return Some(only.clone());
        }
        if let Some(endpoint) = pinned.and_then(|token| self.pinned(token)) {
            return Some(endpoint);
        }
        let is_aside = |it: &Endpoint| !it.health.condition().is_in_use();
        let on_trial = endpoints.iter().find(|it| is_aside(it) && it.health.claim_trial(Instant::now()));
        let rank = |it: &&Rc<Endpoint>| (is_aside(it), it.health.in_flight.load(Ordering::Relaxed), it.last_turn.get());
        let chosen = on_trial.or_else(|| endpoints.iter().min_by_key(rank))?;
        chosen.last_turn.set(self.turn.replace(self.turn.get() + 1));
        Some(chosen.clone())
    }

    /// An address that is not among `tried`, and if possible one that has not failed lately.
    pub(super) fn untried(&self, tried: &[SocketAddr]) -> Option<Rc<Endpoint>> {
        let endpoints = self.endpoints.borrow();
        let left = endpoints.iter().filter(|endpoint| !tried.contains(&endpoint.address));
        left.min_by_key(|endpoint| (!endpoint.health.condition().is_in_use(), fastrand::u8(..))).cloned()
    }

    pub(super) fn sweep(&self) {
        self.endpoints.borrow().iter().for_each(|endpoint| endpoint.sweep());
    }
}
