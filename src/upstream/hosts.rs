//! The hosts of one route, on one worker.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;

use super::endpoint::Endpoint;
use super::members::Members;
use super::origin::Origin;
use super::settings::{Settings, literal_address};
use crate::failure::{Cause, Failure};
use crate::net::alarm::{self, Moment};

/// How many hosts of a templated route one worker keeps pools for.
const MAX_HOSTS: usize = 1024;
const FORGET_HOST_AFTER: Duration = Duration::from_secs(60);

pub enum Upstream {
    Fixed(Rc<Origin>),
    Several(Members),
    /// The path names the host.
    Templated {
        settings: Arc<Settings>,
        known: RefCell<HashMap<String, Known>>,
    },
}

pub struct Known {
    origin: Rc<Origin>,
    used_at: Cell<Moment>,
}

impl Upstream {
    /// `all` are the route's upstreams, `first` among them.
    pub fn new(first: &Arc<Settings>, all: &[Arc<Settings>]) -> Self {
        match first.url.host.as_literal() {
            Some(_) if all.len() > 1 => Self::Several(Members::new(all)),
            Some(_) => Self::Fixed(Origin::fixed(first)),
            None => Self::Templated { settings: first.clone(), known: RefCell::default() },
        }
    }

    #[inline]
    pub fn has_members(&self) -> bool {
        matches!(self, Self::Several(_))
    }

    /// The member that a client is pinned to, or else the next in turn.
    pub async fn pinned_origin(&self, token: &str) -> Result<Rc<Origin>, Failure> {
        let pinned = if let Self::Several(members) = self { members.pinned(token).await } else { None };
        pinned.map_or_else(|| self.origin(None), Ok)
    }

    /// Whether any address but `failing` has answered its last request, or has yet to get one.
    pub(super) fn do_others_answer(&self, origin: &Origin, failing: &Endpoint) -> bool {
        match self {
            Self::Several(members) => members.origins().any(|origin| origin.do_others_answer(failing)),
            _ => origin.do_others_answer(failing),
        }
    }

    /// The route's only host, the next of several, or the one that a path has named.
    #[inline]
    pub fn origin(&self, host: Option<&str>) -> Result<Rc<Origin>, Failure> {
        let (settings, known, host) = match (self, host) {
            (Self::Fixed(origin), _) => return Ok(origin.clone()),
            (Self::Several(members), _) => return members.choose(&[]).ok_or_else(|| Cause::NoRoute.into()),
            (Self::Templated { settings, known }, Some(host)) => (settings, known, host),
            (Self::Templated { .. }, None) => return Err(Cause::BadName.into()),
        };
        if let Some(Known { origin, used_at }) = known.borrow().get(host) {
            used_at.set(Moment::now());
            return Ok(origin.clone());
        }
        let lookup = || settings.network.resolver.requested(host, settings.url.port);
        let name = literal_address(host).is_none().then(lookup).transpose()?;
        Ok(Origin::new(host, name, settings.clone()))
    }

    /// Whether DNS has an address for that host, or for any of several.
    pub async fn resolves(&self, host: Option<&str>) -> bool {
        let origins = match self {
            Self::Several(members) => members.origins().cloned().collect(),
            _ => Vec::from_iter(self.origin(host)),
        };
        join_all(origins.iter().map(|origin| origin.resolve())).await.iter().any(Result::is_ok)
    }

    /// Keeps the pools of a host that a path has named, now that it has taken a connection. Made-up hosts never do.
    pub(super) fn remember(&self, origin: &Rc<Origin>) {
        let Self::Templated { known, .. } = self else { return };
        let mut known = known.borrow_mut();
        if known.len() < MAX_HOSTS && !known.contains_key(&origin.host) {
            origin.on_real();
            known.insert(origin.host.clone(), Known { origin: origin.clone(), used_at: Moment::now().into() });
        }
    }

    /// Frees what is no longer in use.
    pub fn sweep(&self) {
        match self {
            Self::Fixed(origin) => origin.sweep(),
            Self::Several(members) => members.origins().for_each(|origin| origin.sweep()),
            Self::Templated { known, .. } => {
                let mut known = known.borrow_mut();
                known.retain(|_, host| Moment::now() < host.used_at.get() + FORGET_HOST_AFTER);
                for host in known.values() {
                    host.origin.sweep();
                    alarm::tick_by(host.used_at.get() + FORGET_HOST_AFTER);
                }
            }
        }
    }
}
