//! What the workers, the store's thread and a delivery worker share about one source, to keep its webhooks in order.
//!
//! - Every webhook is an `Arrival` from its head until it has been answered or stored.
//! - Once one is being stored, those that still wait for a connection are stored too, and so is each new one.
//! - A stored webhook is delivered only when all that arrived before it are settled.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;
use tokio::time::Instant;

use super::readiness::Readiness;
use super::store::Tally;
use crate::failure::Failure;
use crate::sync::lock;

/// How long a webhook that is slow to come in holds up those behind it, in microseconds. GitHub has left by then.
const MAX_HOLD_UP_US: i64 = 10_000_000;

pub struct Source {
    /// The upstream's host and port.
    pub name: String,
    queue: Mutex<Queue>,
    readiness: Mutex<Readiness>,
    /// Tells of each webhook that goes into the store, or is found there.
    pub(super) backed_up: watch::Sender<()>,
}

#[derive(Default)]
struct Queue {
    stored: Tally,
    /// The arrival times of the webhooks that have been neither answered nor stored yet.
    unsettled: BTreeSet<i64>,
    /// Those of them that are on their way into the store.
    being_stored: BTreeSet<i64>,
    blockage: Option<Blockage>,
    /// How many deliveries may go ahead of the pace, because as many webhooks have joined the backlog.
    credit: u32,
    /// The source's last answer to a stored webhook that it did not take.
    last_refusal: Option<Failure>,
}

/// Why a source's backlog is not moving.
#[derive(Clone)]
pub(super) enum Blockage {
    /// The delivery worker gets no connection.
    Unreachable(Failure),
    /// The source refuses its webhooks, or leaves them unanswered.
    Failing(Failure),
}

impl Source {
    pub(super) fn new(name: &str) -> Arc<Self> {
        let (queue, readiness) = Default::default();
        Arc::new(Self { name: name.into(), queue, readiness, backed_up: watch::Sender::new(()) })
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    pub fn stored(&self) -> Tally {
        self.queue().stored
    }

    pub(super) fn set_stored(&self, tally: Tally) {
        self.queue().stored = tally;
        // A receiver may look at the queue while it holds the channel, so the queue is not held while sending.
        if tally.backlog() > 0 {
            self.backed_up.send_replace(());
        } else {
            let mut queue = self.queue();
            (queue.blockage, queue.last_refusal, queue.credit) = (None, None, 0);
        }
    }

    /// The failure that blocks its backlog.
    pub fn blocked_by(&self) -> Option<Failure> {
        let (Blockage::Unreachable(failure) | Blockage::Failing(failure)) = self.queue().blockage.clone()?;
        Some(failure)
    }

    /// Why the delivery worker gets no connection, if it gets none.
    pub fn unreachable(&self) -> Option<Failure> {
        match &self.queue().blockage {
            Some(Blockage::Unreachable(failure)) => Some(failure.clone()),
            Some(Blockage::Failing(_)) | None => None,
        }
    }

    pub(super) fn set_blockage(&self, blockage: Option<Blockage>) {
        let mut queue = self.queue();
        if blockage.is_some() {
            queue.credit = 0;
        }
        // Without a backlog no delivery worker runs, so nobody would ever clear the blockage.
        queue.blockage = blockage.filter(|_| queue.stored.backlog() > 0);
    }

    #[inline]
    pub(super) fn readiness(&self) -> MutexGuard<'_, Readiness> {
        lock(&self.readiness)
    }

    /// Notes that the source cannot be reached, has given no answer, or says that it is not ready.
    pub fn note_outage(&self) {
        self.readiness().on_outage(Instant::now());
    }

    pub(super) fn note_refusal(&self, refusal: Failure) {
        self.queue().last_refusal = Some(refusal);
    }

    pub(super) fn last_refusal(&self) -> Option<Failure> {
        self.queue().last_refusal.clone()
    }

    pub(super) fn take_credit(&self) -> bool {
        let mut queue = self.queue();
        let had_credit = queue.credit > 0;
        queue.credit = queue.credit.saturating_sub(1);
        had_credit
    }

    pub(super) fn has_unsettled_before(&self, arrived_us: i64, now_us: i64) -> bool {
        let since = (now_us - MAX_HOLD_UP_US).min(arrived_us);
        self.queue().unsettled.range(since..arrived_us).next().is_some()
    }

    pub(super) fn is_being_stored(&self, arrived_us: i64) -> bool {
        self.queue().being_stored.contains(&arrived_us)
    }
}

/// One webhook's place in its source's order.
pub struct Arrival {
    pub source: Arc<Source>,
    pub arrived_us: i64,
}

impl Arrival {
    pub fn new(source: Arc<Source>, arrived_us: i64) -> Self {
        source.queue().unsettled.insert(arrived_us);
        Self { source, arrived_us }
    }

    /// Gives `None` if the webhook must be stored behind others, and otherwise a signal that fires once it must.
    pub fn may_go_directly(&self) -> Option<watch::Receiver<()>> {
        let queue = self.source.queue();
        let is_storing = queue.being_stored.last().is_some_and(|last| *last > self.arrived_us - MAX_HOLD_UP_US);
        (queue.stored.backlog() == 0 && !is_storing).then(|| self.source.backed_up.subscribe())
    }

    pub(super) fn begin_storing(&self) {
        let mut queue = self.source.queue();
        queue.being_stored.insert(self.arrived_us);
        if queue.blockage.is_none() {
            queue.credit = queue.credit.saturating_add(1);
        }
        drop(queue);
        self.source.backed_up.send_replace(());
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let mut queue = self.source.queue();
        queue.unsettled.remove(&self.arrived_us);
        queue.being_stored.remove(&self.arrived_us);
    }
}
