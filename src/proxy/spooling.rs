//! Forwarding a webhook when there is a spool. It goes straight to its source if that takes it, and else into the
//! store.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::failed::Failed;
use super::forward::{changed_head, check_body, forward};
use super::limits::Wait;
use super::outbound::{self, Additions};
use super::routes::Routes;
use super::transaction::Transaction;
use crate::budget::share;
use crate::failure::{Cause, Failure, Side};
use crate::message::{Name, Reply, is_retried_by_sender, name};
use crate::route::{Forward, Request};
use crate::telemetry::{Fate, Stage, debug_line};
use crate::upstream::{ConnectDeadline, Delivery, ReplyBody, RequestBody};
use crate::webhook::accounting::{set_stage, stage_after};
use crate::webhook::spool::store::{Envelope, encode_fields};
use crate::webhook::spool::{Acceptance, Arrival, Source, Spool, Upload};
use crate::webhook::{Answer, BodyCopy, NoRoom, UnsentBody, source_name};

/// How long a webhook waits for a connection before it is stored. With the write, its sender has an answer within 2 s.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
/// The wait while memory is tight. A burst that waited longer would fill the budget, and be closed as stalled uploads
/// are.
const CONNECT_TIMEOUT_WHEN_TIGHT: Duration = Duration::from_millis(100);

/// One webhook, with all that is needed to forward or to store it.
pub struct Webhook<'a, 't> {
    pub routes: &'t Routes,
    /// The rate and concurrency limits that it must pass before it goes to its source. Storing it needs none.
    pub waits: &'a [Wait<'t>],
    pub plan: &'a Forward<'t>,
    pub request: Request<'a>,
    pub body: &'a mut Option<RequestBody>,
    pub transaction: &'a mut Transaction,
}

type Forwarded = Result<Reply<ReplyBody>, Box<Failed>>;

/// Whether a later attempt may succeed. That is never so if the sender or the configuration is at fault.
fn is_transient(failure: &Failure) -> bool {
    failure.cause.side() != Side::Client && !matches!(failure.cause, Cause::Injected | Cause::Loop)
}

impl Webhook<'_, '_> {
    pub async fn forward_or_store(mut self) -> Forwarded {
        let worker = self.transaction.client().worker.clone();
        let spool = worker.webhooks.spool.as_ref().ok_or_else(|| Failed::new(Cause::SpoolUnavailable))?;
        let wait = if share::is_tight() { CONNECT_TIMEOUT_WHEN_TIGHT } else { CONNECT_TIMEOUT };
        let (arrived_us, deadline) = (spool.next_arrival_us(), Instant::now() + wait);
        let source = if is_retried_by_sender(&self.request.head.fields) { None } else { self.find_source(spool).await };
        let Some(arrival) = source.map(|source| Arrival::new(source, arrived_us)) else {
            return Box::pin(self.forward_unspooled()).await;
        };
        let (source, length) = (&arrival.source, self.body.as_ref().and_then(|body| body.remaining()).unwrap_or(0));

        let (mut sent, copy) = match (spool.check_room(source, length), arrival.may_go_directly()) {
            (Ok(()), Some(signal)) => {
                let copy = if spool.stores_after_sending() { BodyCopy::record(self.body) } else { Ok(None) };
                match copy {
                    Ok(copy) => (self.forward_by(deadline, signal).await, copy),
                    // Sent without a copy, it would be lost if the source refused it.
                    Err(NoRoom) => return Box::pin(self.store(spool, &arrival, None, None)).await,
                }
            }
            (Ok(()), None) => return Box::pin(self.store(spool, &arrival, None, source.unreachable())).await,
            // A flood on a source that is known to be down must not pile up here.
            (Err(no_room), _) if source.unreachable().is_some() => return Err(Failed::new(no_room)),
            // It cannot be stored, so it is sent even if it overtakes the backlog.
            (Err(_), _) => (Box::pin(self.forward_unspooled()).await, None),
        };
        if sent.as_ref().is_ok_and(|reply| reply.status.is_success()) {
            spool.judge(source, self.plan.target(self.request), Answer::Taken);
            return sent;
        }

        let reason = match &mut sent {
            Err(failed) if failed.delivery == Delivery::NotSent && is_transient(&failed.failure) => {
                if failed.failure.cause.side() == Side::Upstream {
                    source.note_outage();
                }
                spool.check_room(source, length).map_err(Failed::new)?;
                Some(failed.failure.clone())
            }
            sent => Box::pin(self.reason_to_resend(spool, source, sent))
                .await
                .filter(|_| copy.as_ref().is_some_and(BodyCopy::is_whole) && spool.check_room(source, length).is_ok()),
        };
        if reason.is_none() {
            return sent;
        }
        let may_have_arrived = stage_after(&self.transaction.record, sent.as_ref().map_err(|failed| failed.delivery))
            == Stage::Ended(Fate::Uncertain);
        drop(sent);
        let stored = Box::pin(self.store(spool, &arrival, copy, reason)).await;
        if stored.is_err() && may_have_arrived {
            set_stage(&mut self.transaction.record, Stage::Ended(Fate::Uncertain));
        }
        stored
    }

    /// Why a webhook that has been sent, and has got no 2xx, should go to its source again.
    async fn reason_to_resend(&self, spool: &Spool, source: &Source, sent: &mut Forwarded) -> Option<Failure> {
        let settings = spool.settings();
        let unanswered = match sent {
            Ok(reply) => match Answer::read(reply).await {
                Answer::Unanswered => Cause::Closed.with(Answer::Unanswered.describe(reply.status)),
                answer => {
                    let acceptance = spool.judge(source, self.plan.target(self.request), answer);
                    let may_later = matches!(acceptance, Acceptance::NotReady(_)) && !settings.retry_on.is_empty();
                    return may_later.then(|| Cause::Intercepted.with(answer.describe(reply.status)));
                }
            },
            Err(failed) => Some(failed.failure.clone()).filter(is_transient)?,
        };
        source.note_outage();
        // A source that has not had the end of a webhook cannot have acted on it.
        let is_safe =
            stage_after(&self.transaction.record, sent.as_ref().map_err(|failed| failed.delivery)) == Stage::Unsent;
        (is_safe || settings.resend_uncertain).then_some(unanswered)
    }

    /// Forwards it as if there were no spool.
    async fn forward_unspooled(&mut self) -> Forwarded {
        self.pass_limits().await?;
        forward(self.routes, self.plan, self.request, self.body, self.transaction).await
    }

    /// Forwards it, but stops waiting for a connection at the deadline, or once an earlier webhook is being stored.
    async fn forward_by(&mut self, deadline: Instant, signal: watch::Receiver<()>) -> Forwarded {
        if !self.waits.is_empty() {
            Box::pin(self.pass_limits_by(deadline)).await?;
        }
        self.transaction.connect_deadline = Some(Box::new(ConnectDeadline { deadline, signal: Some(signal) }));
        let sent = forward(self.routes, self.plan, self.request, self.body, self.transaction).await;
        self.transaction.connect_deadline = None;
        sent
    }

    /// The limits need the deadline too, since a route may let requests queue for longer than a webhook's sender waits.
    async fn pass_limits_by(&mut self, deadline: Instant) -> Result<(), Box<Failed>> {
        let passed = timeout_at(deadline, self.pass_limits()).await;
        self.transaction.record.queue_wait.stop();
        passed.unwrap_or_else(|_| Err(Failed::new(Cause::QueueTimeout)))
    }

    async fn pass_limits(&mut self) -> Result<(), Box<Failed>> {
        for wait in self.waits {
            Box::pin(wait.pass(self.transaction)).await?;
        }
        Ok(())
    }

    /// Gives `None` if the path names the source and that name has never resolved, so that made-up names fill no spool.
    async fn find_source(&self, spool: &Spool) -> Option<Arc<Source>> {
        let host = self.plan.host.as_deref();
        let name = source_name(&self.plan.proxy.url, host);
        if let Some(source) = spool.source(&name) {
            return Some(source);
        }
        let is_real = host.is_none() || Box::pin(self.routes.upstream(self.plan.route)?.resolves(host)).await;
        is_real.then(|| spool.add_source(&name))
    }

    /// `copy` has the body if that was being copied. `reason` is why the source cannot have the webhook now, if that is
    /// more than its backlog.
    async fn store(
        &mut self,
        spool: &Arc<Spool>,
        arrival: &Arrival,
        copy: Option<BodyCopy>,
        reason: Option<Failure>,
    ) -> Forwarded {
        let settings =
            self.routes.compiled.upstreams(self.plan.route).first().ok_or_else(|| Failed::new(Cause::NoRoute))?;
        if let Some(body) = self.body {
            check_body(self.plan, self.request, body, settings.body_size).map_err(Failed::new)?;
        }
        debug_line!(self.transaction.record.attempt, "storing", source = arrival.source.name);
        // Its concurrency permits go back, so that other requests do not wait for the disk too.
        self.transaction.permits.clear();
        let (request, unread) = (self.stored_head(arrival), self.body.take());
        let body = match copy {
            _ if self.plan.extras.as_ref().is_some_and(|extras| extras.drops_body) => UnsentBody::from(None),
            Some(copy) => copy.take_back(),
            None => UnsentBody::from(unread),
        };
        let record = &mut self.transaction.record;
        set_stage(record, Stage::Unsent);
        let stored = match Upload::new(body, settings.body_size, settings.timeouts.upload) {
            Ok(upload) => spool.store(arrival, request, upload, record).await,
            Err(cause) => Err(cause.into()),
        };
        set_stage(record, stored.as_ref().map_or(Stage::Ended(Fate::Lost), |id| Stage::Stored(*id)));
        // The body has been used up, so no fallback may forward the request.
        let id = stored.map_err(|failure| Box::new(Failed { delivery: Delivery::Sent, ..*Failed::new(failure) }))?;
        if let Some(reason) = reason {
            record.fail(reason);
        }
        Ok(accepted(id))
    }

    /// The envelope and header fields to store, which are those that its source would get now.
    fn stored_head(&mut self, arrival: &Arrival) -> (Envelope, Bytes) {
        let changed = changed_head(self.request.head, self.plan);
        let request = Request { head: changed.as_deref().unwrap_or(self.request.head), ..self.request };
        // The upstream's own name is left out, since the route may have another upstream by the time of delivery.
        let additions = Additions::new(request, self.plan, Some(&mut self.transaction.record));
        let outbound = outbound::build(request, true, self.plan, b"", &additions);
        let fields = encode_fields(outbound.fields().filter(|(name, value)| *name != name::HOST || !value.is_empty()));

        let record = &mut self.transaction.record;
        let (delivery, event) =
            record.webhook.as_ref().map(|it| (it.identity.delivery(), it.identity.event())).unwrap_or_default();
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

fn accepted(id: i64) -> Reply<ReplyBody> {
    Reply::new(StatusCode::ACCEPTED, ReplyBody::Own("202 Accepted: stored, to be delivered later\n".into()))
        .with(name::CONTENT_TYPE, "text/plain; charset=utf-8")
        .with(Name::new("X-Spool-Id"), id.to_string())
}
