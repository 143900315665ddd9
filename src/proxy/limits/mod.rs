//! What holds a request back: the router's own budget, and its route's limits.

mod concurrency;
mod rate;

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::client::Client;
use super::transaction::Transaction;
use crate::budget::{self, Permit, Pressure, share};
use crate::config::Concurrency;
use crate::failure::Cause;
use crate::net::alarm::TICK;
use crate::route::{OverLimit, Quota};
use crate::telemetry::debug_line;

/// How long a request waits for an idle connection to make room for its own.
const SLOT_WAIT: Duration = Duration::from_secs(1);

/// Something that a request must wait for.
#[derive(Clone, Copy)]
pub enum Wait<'t> {
    /// Memory, and a place within the limit on connections.
    Room,
    /// The room that is kept for small webhooks.
    Reserve,
    Delay(Duration),
    Turn(&'t Concurrency, u64),
}

/// Whether the router has room for a request without any wait, as it nearly always has.
#[inline]
pub fn has_room(client: &Client) -> bool {
    budget::pressure() < Pressure::Exhausted && client.take_slot()
}

impl<'t> Wait<'t> {
    /// Counts a request against a limit.
    pub fn within(quota: Quota<'t>) -> Result<Self, OverLimit> {
        match quota {
            Quota::Concurrency(rule, key) => Ok(Self::Turn(rule, key)),
            Quota::Rate(rule, key) => rate::count(rule, key).map(Self::Delay).map_err(|wait| OverLimit {
                cause: Cause::RateLimited,
                status: rule.status,
                retry_after: Some(wait),
            }),
        }
    }

    /// The places that the request is given stay with its transaction until the reply has ended.
    pub async fn pass(self, transaction: &mut Transaction) -> Result<(), OverLimit> {
        transaction.record.queue_wait.start();
        let passed = self.take_place(transaction).await;
        transaction.record.queue_wait.stop();
        let status = if let Self::Turn(rule, _) = self { rule.status } else { None };
        passed.map_err(|cause| OverLimit { cause, status, retry_after: None })?;
        debug_line!(transaction.record.attempt, "admitted");
        Ok(())
    }

    async fn take_place(self, transaction: &mut Transaction) -> Result<(), Cause> {
        static RESERVED_WEBHOOKS: AtomicUsize = AtomicUsize::new(0);
        let is_exhausted = budget::pressure() >= Pressure::Exhausted;
        match self {
            Self::Room if is_exhausted => return Err(Cause::MemoryExhausted),
            Self::Room => wait_for_slot(transaction.client()).await?,
            Self::Reserve if is_exhausted => {
                let reserve = Permit::take(&RESERVED_WEBHOOKS, share::reserved_webhooks());
                transaction.reserve = Some(reserve.ok_or(Cause::MemoryExhausted)?);
            }
            Self::Reserve | Self::Delay(Duration::ZERO) => {}
            Self::Delay(delay) => sleep(delay).await,
            Self::Turn(rule, key) => transaction.permits.push(concurrency::enter(rule, key).await?),
        }
        Ok(())
    }
}

async fn wait_for_slot(client: &Client) -> Result<(), Cause> {
    let has_slot = async {
        while !client.take_slot() {
            sleep(TICK).await;
        }
    };
    timeout(SLOT_WAIT, has_slot).await.map_err(|_| Cause::TooManyConnections)
}
