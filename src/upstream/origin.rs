//! One host name, and which of its addresses a request goes to.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;

use super::dns::{Addresses, Name};
use super::endpoint::Endpoint;
use super::settings::{Settings, literal_address};
use crate::failure::Failure;
use crate::net::alarm::Moment;
use crate::telemetry::UpstreamLabel;

pub struct Origin {
    pub host: String,
    /// The host and port, as a `Host` header.
    pub authority: HeaderValue,
    pub settings: Arc<Settings>,
    /// `None` when the host is an address.
    name: Option<Arc<Name>>,
    resolved_until: Cell<Moment>,
    endpoints: RefCell<Vec<Rc<Endpoint>>>,
    turn: Cell<usize>,
    /// Held while an HTTP/2 connection is being opened, so that a burst of calls shares it.
    pub(super) opening_http2: tokio::sync::Mutex<()>,
}

impl Origin {
    pub(super) fn new(host: &str, name: Option<Arc<Name>>, settings: Arc<Settings>) -> Rc<Self> {
        let authority = HeaderValue::try_from(format!("{host}{}", settings.url.port_suffix()));
        let origin = Self {
            host: host.into(),
            authority: authority.unwrap_or(HeaderValue::from_static("")),
            name,
            resolved_until: Cell::default(),
            endpoints: RefCell::default(),
            turn: Cell::new(fastrand::u16(..).into()),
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
            Err(_) => (&[][..], Duration::ZERO),
        };
        self.set_addresses(list);
        self.resolved_until.set(Moment::now() + good_for);
        answer.map(drop)
    }

    /// An address that has left takes its idle connections with it.
    fn set_addresses(&self, addresses: &[SocketAddr]) {
        let mut endpoints = self.endpoints.borrow_mut();
        if endpoints.iter().map(|endpoint| &endpoint.address).ne(addresses) {
            let endpoint = |address: &SocketAddr| {
                let kept = endpoints.iter().find(|endpoint| endpoint.address == *address).cloned();
                kept.unwrap_or_else(|| Endpoint::new(&self.host, *address, &self.settings))
            };
            *endpoints = addresses.iter().map(endpoint).collect();
        }
    }

    pub(super) fn address_count(&self) -> usize {
        self.endpoints.borrow().len()
    }

    /// The pinned address if it works, else the next one in turn that does.
    #[inline]
    pub(super) fn choose(&self, pinned: Option<&str>) -> Option<Rc<Endpoint>> {
        let endpoints = self.endpoints.borrow();
        if let [only] = endpoints.as_slice() {
            return Some(only.clone());
        }
        let pinned = pinned.and_then(|token| endpoints.iter().find(|it| it.token == token && it.claim_turn()));
        let mut in_turn = (0..endpoints.len())
            .map(|_| &endpoints[self.turn.replace(self.turn.get().wrapping_add(1)) % endpoints.len()]);
        pinned.or_else(|| in_turn.find(|endpoint| endpoint.claim_turn())).or(endpoints.first()).cloned()
    }

    /// An address that is not among `tried`, and if possible one that has not failed lately.
    pub(super) fn untried(&self, tried: &[SocketAddr]) -> Option<Rc<Endpoint>> {
        let endpoints = self.endpoints.borrow();
        let left = endpoints.iter().filter(|endpoint| !tried.contains(&endpoint.address));
        left.min_by_key(|endpoint| (endpoint.avoided_until(), fastrand::u8(..))).cloned()
    }

    pub(super) fn sweep(&self) {
        self.endpoints.borrow().iter().for_each(|endpoint| endpoint.sweep());
    }
}
