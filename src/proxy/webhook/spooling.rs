//! A webhook's way when there is a spool: straight to its source if it can go there, and else into the store.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use crate::failure::{Cause, Failure, Side};
use crate::message::{Name, Reply, name};
use crate::proxy::failed::Failed;
use crate::proxy::forward::{changed_head, check_body, forward};
use crate::proxy::limits::Wait;
use crate::proxy::outbound::{self, Additions};
use crate::proxy::routes::Routes;
use crate::proxy::transaction::Transaction;
use crate::route::{Forward, Request};
use crate::spool::store::{Envelope, encode_fields};
use crate::spool::{self, Arrival, Spool, Upload};
use crate::telemetry::{Fate, Record, step};
use crate::upstream::ReplyBody;
use crate::upstream::{Delivery, Diversion, RequestBody};
use crate::webhook::source_name;

/// How long a webhook waits for a connection before it is stored. GitHub waits 10 s in all.
const PATIENCE: Duration = Duration::from_secs(5);

/// One webhook, with all that either way needs.
pub struct Webhook<'a, 't> {
    pub routes: &'t Routes,
    /// What it must wait for before it goes to its source.
    pub waits: &'a [Wait<'t>],
    pub plan: &'a Forward<'t>,
    pub request: Request<'a>,
    pub body: &'a mut Option<RequestBody>,
    pub transaction: &'a mut Transaction,
}

type Outcome = Result<Reply<ReplyBody>, Box<Failed>>;

/// Whether nothing was sent, for a reason that may pass.
fn is_worth_storing(failed: &Failed) -> bool {
    let cause = failed.failure.cause;
    failed.delivery == Delivery::NotSent
        && cause.side() != Side::Client
        && !matches!(cause, Cause::Injected | Cause::Loop | Cause::MemoryExhausted)
}

impl Webhook<'_, '_> {
    pub async fn forward_or_store(mut self) -> Outcome {
        let spool = self.transaction.client().worker.webhooks.spool.clone();
        let spool = spool.ok_or_else(|| Failed::new(Cause::SpoolUnavailable))?;
        let (arrived_us, deadline) = (spool.next_arrival_us(), Instant::now() + PATIENCE);
        let arrival = self.find_source(&spool).await.map(|source| Arrival::new(source, arrived_us));
        let Some(arrival) = arrival else {
            self.admit().await?;
            return self.forward(None).await;
        };

        let (source, length) = (&arrival.source, self.body.as_ref().map_or(0, |body| body.remaining().unwrap_or(0)));
        let sent = match spool.check_room(source, length) {
            Ok(()) => match (self.admit_by(deadline).await, arrival.clear_way()) {
                (Err(refused), _) => Err(refused),
                (Ok(()), Some(signal)) => self.forward(Some(Diversion { deadline, signal: Some(signal) })).await,
                (Ok(()), None) => {
                    let reason = source.unreachable();
                    return Box::pin(self.store(&spool, arrival, reason)).await;
                }
            },
            // A flood on a source that is known to be down must not pile up here.
            Err(no_room) if source.unreachable().is_some() => return Err(Failed::new(no_room)),
            // To arrive ahead of the backlog is better than not to arrive.
            Err(_) => {
                self.admit().await?;
                self.forward(None).await
            }
        };
        match sent {
            Err(failed) if is_worth_storing(&failed) => {
                spool.check_room(source, length).map_err(Failed::new)?;
                Box::pin(self.store(&spool, arrival, Some(failed.failure))).await
            }
            sent => sent,
        }
    }

    /// A route may let requests queue for longer than a webhook's sender waits.
    async fn admit_by(&mut self, deadline: Instant) -> Result<(), Box<Failed>> {
        if self.waits.is_empty() {
            return Ok(());
        }
        let admitted = timeout_at(deadline, self.admit()).await;
        self.transaction.record.queue_wait.stop();
        admitted.unwrap_or_else(|_| Err(Failed::new(Cause::QueueTimeout)))
    }

    async fn admit(&mut self) -> Result<(), Box<Failed>> {
        for wait in self.waits {
            Box::pin(wait.pass(self.transaction)).await?;
        }
        Ok(())
    }

    /// `None` if its name does not resolve, and never has.
    async fn find_source(&self, spool: &Spool) -> Option<Arc<spool::Source>> {
        let host = self.plan.host.as_deref();
        let name = source_name(&self.plan.proxy.url, host);
        if let Some(source) = spool.source(&name) {
            return Some(source);
        }
        Box::pin(self.routes.upstream(self.plan.route)?.resolves(host)).await.then(|| spool.add_source(&name))
    }

    async fn forward(&mut self, diversion: Option<Diversion>) -> Outcome {
        self.transaction.diversion = diversion.map(Box::new);
        let sent = forward(self.routes, self.plan, self.request, self.body, self.transaction).await;
        self.transaction.diversion = None;
        sent
    }

    /// `reason` is why the source cannot have it now, if that is more than its backlog.
    async fn store(&mut self, spool: &Arc<Spool>, arrival: Arrival, reason: Option<Failure>) -> Outcome {
        let settings =
            self.routes.compiled.upstreams(self.plan.route).first().ok_or_else(|| Failed::new(Cause::NoRoute))?;
        if let Some(body) = self.body {
            check_body(self.request, body, settings.body_size).map_err(Failed::new)?;
        }
        step!(self.transaction.record.attempt, "storing", source = arrival.source.name);
        let request = self.describe(&arrival);
        let body = self.body.take().filter(|_| !self.plan.extras.as_ref().is_some_and(|extras| extras.drops_body));
        let upload = Upload::new(body, settings.body_size, settings.timeouts.upload);
        let record = &mut self.transaction.record;
        let stored = spool.store(arrival, request, upload, || set_fate(record, Fate::BeingStored)).await;
        set_fate(record, stored.as_ref().map_or(Fate::Open, |id| Fate::Stored(*id)));
        // The body has been used up, so no fallback may forward the request.
        let id = stored.map_err(|failure| Box::new(Failed { delivery: Delivery::Sent, ..*Failed::new(failure) }))?;
        if let Some(reason) = reason {
            record.fail(reason);
        }
        Ok(accepted(id))
    }

    /// The request as its source would get it now.
    fn describe(&mut self, arrival: &Arrival) -> (Envelope, Bytes) {
        let changed = changed_head(self.request.head, self.plan);
        let request = Request { head: changed.as_deref().unwrap_or(self.request.head), ..self.request };
        // The upstream's own name is left out, since the route may have another upstream by the time of delivery.
        let additions = Additions::new(request, self.plan, Some(&mut self.transaction.record));
        let outbound = outbound::build(request, true, self.plan, b"", &additions);
        let fields = encode_fields(outbound.fields().filter(|(name, value)| *name != name::HOST || !value.is_empty()));

        let record = &mut self.transaction.record;
        let (delivery, event) = record.webhook.as_ref().map(|it| (it.delivery(), it.event())).unwrap_or_default();
        let envelope = Envelope {
            source: arrival.source.name.clone(),
            arrived_us: arrival.arrived_us,
            route: self.routes.compiled.table.spec(self.plan.route).name.clone(),
            host: self.plan.host.clone(),
            method: request.head.method.to_string(),
            target: outbound.target.into(),
            request_id: record.id_text(),
            delivery,
            event,
        };
        (envelope, fields)
    }
}

fn set_fate(record: &mut Record, fate: Fate) {
    if let Some(note) = &mut record.webhook {
        note.fate = fate;
    }
}

fn accepted(id: i64) -> Reply<ReplyBody> {
    Reply::new(StatusCode::ACCEPTED, ReplyBody::Own("202 Accepted: stored, to be delivered later\n".into()))
        .with(name::CONTENT_TYPE, "text/plain; charset=utf-8")
        .with(Name::new("X-Spool-Id"), id.to_string())
}
