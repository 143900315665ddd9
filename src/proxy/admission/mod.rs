//! Whether a request is let in: by the router's own budget, and then by its route's limits.

mod concurrency;
mod rate;

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use hyper::body::Body;
use tokio::time::{sleep, timeout};

use super::activity::Held;
use super::client::Client;
use super::transaction::Transaction;
use crate::budget::{self, Permit, Pressure, share};
use crate::config::Status;
use crate::failure::Cause;
use crate::net::alarm::TICK;
use crate::route::{Action, Decision, Quota, Table};
use crate::telemetry::step;
use crate::upstream::RequestBody;

/// How long a request waits for an idle connection to make room for its own.
const SLOT_WAIT: Duration = Duration::from_secs(1);

pub struct Refusal {
    pub cause: Cause,
    /// The route's choice, if it is not the cause's own.
    pub status: Option<Status>,
    /// Only if the limit knows when there will be room.
    pub retry_after: Option<Duration>,
}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        Self { cause, status: None, retry_after: None }
    }
}

/// Whether there is nothing to ask, as for nearly every request.
#[inline]
pub fn is_open_to(client: &Client, decision: &Decision<'_>) -> bool {
    decision.quota.is_none() && budget::pressure() < Pressure::Exhausted && client.take_slot()
}

/// The places that the request is given stay with its transaction until the reply has ended.
pub async fn admit(
    transaction: &mut Transaction,
    table: &Table,
    decision: &Decision<'_>,
    body: &Option<RequestBody>,
) -> Result<(), Refusal> {
    transaction.record.queue_wait.start();
    let admitted = pass_limits(transaction, table, decision, body).await;
    transaction.record.queue_wait.stop();
    admitted.inspect(|()| step!(transaction.record.attempt, "admitted"))
}

async fn pass_limits(
    transaction: &mut Transaction,
    table: &Table,
    decision: &Decision<'_>,
    body: &Option<RequestBody>,
) -> Result<(), Refusal> {
    static RESERVED_WEBHOOKS: AtomicUsize = AtomicUsize::new(0);
    let is_exhausted = budget::pressure() >= Pressure::Exhausted;
    let is_small = body.as_ref().is_none_or(|body| Held::of_upload(body.size_hint().upper()) == Held::Little);
    let is_webhook = decision.route.is_some_and(|route| table.spec(route).takes_webhooks());
    match decision.action {
        // The router's own answers, the probes among them, cost no more than a refusal would.
        Action::Respond(_) | Action::Refuse(_) => {}
        _ if is_webhook && is_small && is_exhausted => {
            let reserve = Permit::take(&RESERVED_WEBHOOKS, share::reserved_webhooks());
            transaction.reserve = Some(reserve.ok_or(Cause::MemoryExhausted)?);
        }
        _ if is_webhook && is_small => {}
        _ if is_exhausted => return Err(Cause::MemoryExhausted.into()),
        _ => wait_for_slot(transaction.client()).await?,
    }
    let Some(Quota { rate, concurrency }) = decision.quota.as_deref() else { return Ok(()) };
    if let Some((rule, key)) = *rate {
        let refusal = |wait| Refusal { cause: Cause::RateLimited, status: rule.status, retry_after: Some(wait) };
        let delay = rate::count(rule, key).map_err(refusal)?;
        if !delay.is_zero() {
            sleep(delay).await;
        }
    }
    if let Some((rule, key)) = *concurrency {
        let entered = concurrency::enter(rule, key).await;
        transaction.permit = Some(entered.map_err(|cause| Refusal { status: rule.status, ..cause.into() })?);
    }
    Ok(())
}

async fn wait_for_slot(client: &Client) -> Result<(), Cause> {
    if client.take_slot() {
        return Ok(());
    }
    let has_slot = async {
        while !client.take_slot() {
            sleep(TICK).await;
        }
    };
    timeout(SLOT_WAIT, has_slot).await.map_err(|_| Cause::TooManyConnections)
}
