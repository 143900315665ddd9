//! The webhooks that were lost: how many, and the latest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::budget::Permit;
use crate::failure::Cause;
use crate::sync::lock;
use crate::upstream::dns::{Name, Resolver};
use crate::upstream::literal_address;

const KEPT: usize = 200;
/// Beyond so many pairs of route and source, a loss is counted under its route alone.
const MAX_SERIES: usize = 1000;
/// How many losses may wait, and for how long, for DNS to say whether their source is real.
const MAX_IN_DOUBT: usize = 256;
const DOUBT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub time_ms: i64,
    pub request_id: String,
    pub route: String,
    pub source: String,
    pub delivery: Option<String>,
    pub event: Option<String>,
    pub status: u16,
    /// `None` if the source has answered, or the webhook had been stored.
    pub cause: Option<&'static str>,
    pub message: String,
}

#[derive(Clone, Default)]
pub struct Losses {
    /// By route and source.
    pub counts: BTreeMap<(String, String), u64>,
    /// The newest first.
    pub latest: VecDeque<Loss>,
}

/// Whether a source exists. Strangers make names up, and those must not count.
pub enum Standing {
    /// The configuration names it, or its name has resolved at some time.
    Real,
    Unproven(Arc<Name>),
    /// Too many new names are being looked up for this one to be.
    Unknown,
}

pub struct Ledger {
    losses: Mutex<Losses>,
    resolver: Arc<Resolver>,
}

impl Ledger {
    pub fn new(resolver: Arc<Resolver>) -> Arc<Self> {
        Arc::new(Self { losses: Mutex::default(), resolver })
    }

    /// `source` is a host and a port.
    pub fn standing(&self, source: &str) -> Standing {
        let Some((host, Ok(port))) = source.rsplit_once(':').map(|(host, port)| (host, port.parse())) else {
            return Standing::Unknown;
        };
        if literal_address(host).is_some() {
            return Standing::Real;
        }
        match self.resolver.requested(host, port) {
            Ok(name) if name.is_trusted() => Standing::Real,
            Ok(name) => Standing::Unproven(name),
            Err(_) => Standing::Unknown,
        }
    }

    pub fn snapshot(&self) -> Losses {
        lock(&self.losses).clone()
    }

    pub fn add(&self, loss: Loss) {
        let Losses { counts, latest } = &mut *lock(&self.losses);
        let mut key = (loss.route.clone(), loss.source.clone());
        if counts.len() >= MAX_SERIES && !counts.contains_key(&key) {
            key.1.clear();
        }
        *counts.entry(key).or_default() += 1;
        if latest.len() == KEPT {
            forget_one(latest);
        }
        latest.push_front(loss);
    }

    /// For a loss that comes to light after its request's line was written.
    pub fn add_and_log(&self, loss: Loss) {
        let Loss { request_id, route, source, delivery, event, status, cause, message, .. } = &loss;
        let (delivery_id, error, lost) = (delivery, message, true);
        tracing::warn!(request_id, route, source, delivery_id, event, status, cause, error, lost, "lost a webhook");
        self.add(loss);
    }

    /// For a source that DNS has yet to answer about.
    pub fn add_if_real(self: &Arc<Self>, loss: Loss, name: Arc<Name>) {
        static IN_DOUBT: AtomicUsize = AtomicUsize::new(0);
        let Some(permit) = Permit::take(&IN_DOUBT, MAX_IN_DOUBT) else { return };
        let ledger = self.clone();
        self.resolver.spawn(async move {
            let _permit = permit;
            if timeout(DOUBT_TIMEOUT, exists(&ledger.resolver, &name)).await == Ok(true) {
                ledger.add_and_log(loss);
            }
        });
    }
}

/// Asks until DNS answers one way or the other.
async fn exists(resolver: &Arc<Resolver>, name: &Arc<Name>) -> bool {
    loop {
        match resolver.addresses(name).await {
            Ok(_) => return true,
            Err(failure) if failure.cause == Cause::NameNotFound => return false,
            Err(_) => sleep(Duration::from_secs(2)).await,
        }
    }
}

/// Forgets the oldest loss of the source that has the most, so that a flood on one does not hide the others.
fn forget_one(latest: &mut VecDeque<Loss>) {
    let mut by_source = foldhash::HashMap::<&str, (usize, usize)>::default();
    for (position, loss) in latest.iter().enumerate() {
        let (count, oldest) = by_source.entry(&loss.source).or_default();
        (*count, *oldest) = (*count + 1, position);
    }
    if let Some((_, oldest)) = by_source.into_values().max() {
        latest.remove(oldest);
    }
}
