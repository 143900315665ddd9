//! Losses whose source has never resolved. Strangers make names up, so these count only once DNS knows the name.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::ledger::{Ledger, forget_one};
use super::record::WebhookRecord;
use crate::sync::lock;
use crate::upstream::dns::{Name, Resolver};
use crate::upstream::literal_address;

const MAX_NAMES: usize = 64;
const MAX_LOSSES: usize = 1000;
/// For how long after its first loss a name is asked for. The pauses grow with the time that has passed.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What is known of whether a source exists.
pub enum SourceStatus {
    /// The configuration names it, or its name has resolved at some time.
    Real,
    Unverified(Arc<Name>),
    /// Too many new names are being looked up for this one to be.
    Unknown,
}

pub struct UnverifiedLosses {
    resolver: Arc<Resolver>,
    ledger: Arc<Ledger>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// The newest first.
    losses: VecDeque<WebhookRecord>,
    /// The task that asks for each source's name, and when that source last had a loss.
    watches: HashMap<String, (AbortHandle, Instant)>,
}

impl UnverifiedLosses {
    pub fn new(resolver: Arc<Resolver>, ledger: Arc<Ledger>) -> Arc<Self> {
        Arc::new(Self { resolver, ledger, held: Mutex::default() })
    }

    /// `source` is a host and a port.
    pub fn status_of(&self, source: &str) -> SourceStatus {
        let Some((host, Ok(port))) = source.rsplit_once(':').map(|(host, port)| (host, port.parse())) else {
            return SourceStatus::Unknown;
        };
        if literal_address(host).is_some() {
            return SourceStatus::Real;
        }
        match self.resolver.requested(host, port) {
            Ok(name) if name.is_trusted() => SourceStatus::Real,
            Ok(name) => SourceStatus::Unverified(name),
            Err(_) => SourceStatus::Unknown,
        }
    }

    /// Passes the loss on to the ledger if the name comes to resolve.
    pub fn hold(self: &Arc<Self>, loss: WebhookRecord, name: Arc<Name>) {
        let mut held = lock(&self.held);
        if let Some((_, last_loss)) = held.watches.get_mut(&loss.source) {
            *last_loss = Instant::now();
        } else {
            held.make_room_for_name();
            let watch = self.resolver.spawn(self.clone().watch(loss.source.clone(), name));
            held.watches.insert(loss.source.clone(), (watch, Instant::now()));
        }
        if held.losses.len() == MAX_LOSSES {
            forget_one(&mut held.losses);
        }
        held.losses.push_front(loss);
    }

    async fn watch(self: Arc<Self>, source: String, name: Arc<Name>) {
        let started = Instant::now();
        while self.resolver.addresses(&name).await.is_err() && started.elapsed() < GIVE_UP_AFTER {
            sleep((started.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
        let losses = lock(&self.held).release(&source);
        if name.is_trusted() {
            losses.into_iter().rev().for_each(|loss| self.ledger.add_and_log(loss));
        }
    }
}

impl Held {
    /// Gives up the name that has been quiet for longest.
    fn make_room_for_name(&mut self) {
        let quietest = self.watches.iter().min_by_key(|(_, (_, last_loss))| *last_loss);
        if let Some((source, (watch, _))) = quietest.filter(|_| self.watches.len() == MAX_NAMES) {
            watch.abort();
            self.release(&source.clone());
        }
    }

    fn release(&mut self, source: &str) -> VecDeque<WebhookRecord> {
        self.watches.remove(source);
        let (released, others) = self.losses.drain(..).partition(|loss| loss.source == source);
        self.losses = others;
        released
    }
}
