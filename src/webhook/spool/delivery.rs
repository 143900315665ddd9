//! Delivering a source's backlog, one webhook at a time, in the order that its `Schedule` gives.
//!
//! None is sent again after a 2xx, nor without an answer unless `resendUncertain` says so. A webhook is marked as `sending`
//! on the disk once there is a connection for it, and before any byte goes out.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::error::Error;
use super::schedule::{Acceptance, NextAction, Schedule};
use super::source::{Blockage, Source};
use super::store::{Durability, Entry, EntryState, Envelope, Store};
use super::stored_request::StoredRequest;
use super::{Spool, now_us};
use crate::failure::{Cause, Failure};
use crate::message::{Reply, name, next_piece};
use crate::telemetry::{Attempt, Fate};
use crate::upstream::{ConnectDeadline, Failover, Protocol, ReplyBody, Request, Sender, Upstream};
use crate::webhook::answer::Answer;
use crate::webhook::record::WebhookRecord;

/// How long to wait after the source could not be reached, or the store has failed.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The longest time between two webhooks that the source refuses, whatever the pace of those that it takes.
const SKIP_INTERVAL: Duration = Duration::from_millis(10);
/// A connect that gets no answer in this time is begun anew, since the kernel waits ever longer between its own tries.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the worker stays with a source that has answered, and is still reading or writing.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives the upstream that a stored webhook's route has now.
pub type FindRoute = Rc<dyn Fn(&Envelope) -> Option<Rc<Upstream>>>;

/// Starts a delivery worker for each source that has a backlog. They all run on this thread, for as long as it does.
pub async fn deliver_backlogs(spool: Arc<Spool>, find_route: FindRoute) {
    let mut workers: HashMap<String, JoinHandle<()>> = HashMap::new();
    loop {
        spool.backlog_found.notified().await;
        workers.retain(|_, task| !task.is_finished());
        for source in spool.sources().into_iter().filter(|source| source.stored().backlog() > 0) {
            workers.entry(source.name.clone()).or_insert_with(|| {
                let (spool, find_route) = (spool.clone(), find_route.clone());
                spawn_local(DeliveryWorker { spool, source, find_route, schedule: Schedule::default() }.run())
            });
        }
    }
}

struct DeliveryWorker {
    spool: Arc<Spool>,
    source: Arc<Source>,
    find_route: FindRoute,
    schedule: Schedule,
}

/// A webhook whose turn it is.
struct Due {
    entry: Entry,
    /// `None` if it is damaged.
    request: Option<StoredRequest>,
}

enum Next {
    Nothing,
    /// A webhook that arrived earlier has yet to be sent or stored.
    NotYet,
    Due(Box<Due>),
}

/// What has come of an attempt to send a webhook.
enum SendOutcome {
    Unreachable(Failure),
    /// An operator has dropped it, or put an earlier one back.
    Overtaken,
    Answered(Answer, StatusCode),
    /// The source has answered with a 2xx, and has not read all of it.
    TakenInPart(StatusCode),
    /// The exchange has ended before the body did, so the source cannot have acted on it.
    CutShort(Failure),
    Unanswered(Failure),
}

impl DeliveryWorker {
    async fn run(mut self) {
        self.source.readiness().on_backlog(Instant::now());
        while self.source.stored().backlog() > 0 {
            let started = Instant::now();
            match self.take_turn().await.unwrap_or(NextAction::Pause(RETRY_PAUSE)) {
                NextAction::Proceed => self.keep_pace(started).await,
                NextAction::Skip | NextAction::Fail => sleep_until(started + SKIP_INTERVAL.min(self.interval())).await,
                NextAction::Pause(pause) => {
                    self.pause((started + pause).saturating_duration_since(Instant::now())).await
                }
            }
        }
    }

    fn interval(&self) -> Duration {
        self.spool.shared().settings.rate.interval()
    }

    /// The pause ends early when the router begins to stop, so that each source is tried once more.
    async fn pause(&self, pause: Duration) {
        let _ = timeout(pause, self.spool.stop_begun.notified()).await;
    }

    /// Waits until the next delivery is due. New arrivals, a reload and a signal can each bring that forward.
    async fn keep_pace(&self, last: Instant) {
        loop {
            let (now, due) = (Instant::now(), last + self.interval());
            if due <= now || self.spool.is_stopping.load(Relaxed) || self.source.take_credit() {
                return;
            }
            sleep_until(due.min(now + RETRY_PAUSE)).await;
        }
    }

    async fn take_turn(&mut self) -> Result<NextAction, Error> {
        let backlog = self.source.stored().backlog();
        let Some(Due { entry, request }) = self.next_in_order().await? else {
            self.wait_for_next_pass(backlog).await;
            return Ok(NextAction::Skip);
        };
        let record = entry.record(request.as_ref().map(|request| &request.head.fields));
        let max_age = self.spool.settings().max_age;
        let is_too_old = i128::from(now_us()) - i128::from(entry.queued_us) > max_age.0.as_micros().cast_signed();
        let reason = match (request, (self.find_route)(&entry.envelope)) {
            _ if is_too_old => {
                let last = entry.error.as_ref().map(|error| format!("; at its last attempt, {error}"));
                format!("it has waited longer than {max_age}{}", last.unwrap_or_default())
            }
            (None, _) => "it is damaged in the store".into(),
            (_, None) => format!("its route, `{}`, is gone, and no other leads to its source", entry.envelope.route),
            (Some(request), Some(upstream)) => {
                // A stop waits for the outcome to be recorded, and not only for the reply.
                let (spool, mut under_way) = (self.spool.clone(), None);
                let hold = async { under_way = Some(spool.deliveries.read().await) };
                let outcome = self.send(&entry, &request, &upstream, hold).await?;
                return Ok(self.conclude(&entry, record, outcome).await);
            }
        };
        self.set_aside(&entry, record, Fate::Lost, reason).await;
        Ok(NextAction::Pause(Duration::ZERO))
    }

    /// Pauses once every webhook has had its turn. A new one ends the pause, and is tried without starting the pass
    /// over.
    async fn wait_for_next_pass(&mut self, backlog: u64) {
        self.source.set_blockage(self.source.last_refusal().map(Blockage::Failing));
        let (pause, mut changes) = (self.schedule.on_end_of_queue(), self.source.backed_up.subscribe());
        let source = self.source.clone();
        let has_changed = changes.wait_for(|()| source.stored().backlog() != backlog);
        let is_due = tokio::select! {
            () = self.pause(pause) => true,
            _ = has_changed => false,
        };
        if is_due {
            self.schedule.start_over();
        }
    }

    async fn next_in_order(&self) -> Result<Option<Due>, Error> {
        loop {
            let (source, position) = (self.source.clone(), self.schedule.position());
            // The order is checked on the writer's thread, where no earlier webhook can be stored meanwhile.
            let first = self.spool.run_for(&self.source, Durability::Written, move |store| {
                let Some(entry) = store.first_pending(&source.name, position)? else { return Ok(Next::Nothing) };
                if source.has_unsettled_before(entry.envelope.arrived_us, now_us()) {
                    return Ok(Next::NotYet);
                }
                let request = StoredRequest::read(store, &entry)?;
                Ok(Next::Due(Box::new(Due { entry, request })))
            });
            match first.await? {
                Next::Nothing => return Ok(None),
                Next::NotYet => sleep(Duration::from_millis(20)).await,
                Next::Due(webhook) => return Ok(Some(*webhook)),
            }
        }
    }

    /// Sends it to whichever of the route's upstreams takes a connection. `on_connected` runs before any byte goes out.
    async fn send(
        &self,
        entry: &Entry,
        stored: &StoredRequest,
        upstream: &Upstream,
        on_connected: impl Future<Output = ()>,
    ) -> Result<SendOutcome, Error> {
        let connect_deadline = ConnectDeadline { deadline: Instant::now() + CONNECT_TIMEOUT, signal: None };
        let mut failover = Failover::default();
        let mut next = upstream.origin(entry.envelope.host.as_deref());
        loop {
            let origin = match next {
                Ok(origin) => origin,
                Err(failure) => return Ok(SendOutcome::Unreachable(failure)),
            };
            let mut request = Request::new(&stored.head, &entry.envelope.target, Protocol::Http1);
            request.connect_deadline = Some(&connect_deadline);
            if !stored.head.fields.contains(name::HOST) {
                request.set(name::HOST, Some(origin.authority.as_bytes()));
            }
            let mut sender = Sender { upstream, origin: &origin, request: &request, attempt: &mut Attempt::default() };
            let connection = match sender.reserve().await {
                Ok(connection) => connection,
                Err(error) => {
                    next = failover.next(upstream, origin.clone(), &error.failure).await.ok_or(error.failure);
                    continue;
                }
            };
            self.source.set_blockage(None);

            on_connected.await;
            let (id, source, position) = (entry.id, self.source.name.clone(), self.schedule.position());
            let mark = move |store: &Store| store.mark_sending(id, &source, position);
            if !self.spool.run_for(&self.source, Durability::Synced, mark).await? {
                return Ok(SendOutcome::Overtaken);
            }
            let (body, left) = stored.body(self.spool.clone(), self.source.clone());
            return Ok(match sender.send_on(connection, body).await {
                Ok(reply) => finish_exchange(reply, left).await,
                Err(error) if *left.borrow() > 0 => SendOutcome::CutShort(error.failure),
                Err(error) => SendOutcome::Unanswered(error.failure),
            });
        }
    }

    async fn conclude(&mut self, entry: &Entry, record: WebhookRecord, outcome: SendOutcome) -> NextAction {
        let resends_uncertain = self.spool.settings().resend_uncertain;
        let (failure, fate, is_resent) = match outcome {
            SendOutcome::Overtaken => return NextAction::Skip,
            SendOutcome::Unreachable(failure) => {
                self.source.note_outage();
                self.schedule.on_outage();
                self.source.set_blockage(Some(Blockage::Unreachable(failure)));
                return NextAction::Pause(RETRY_PAUSE);
            }
            SendOutcome::Answered(Answer::Unanswered, status) => {
                (Cause::Closed.with(Answer::Unanswered.describe(status)), Fate::Uncertain, resends_uncertain)
            }
            SendOutcome::Answered(answer, status) => return self.act_on_answer(entry, record, answer, status).await,
            SendOutcome::TakenInPart(status) => (
                Cause::Closed.with(format!("it answered {status}, but did not take the whole body")),
                Fate::Uncertain,
                false,
            ),
            SendOutcome::CutShort(failure) => (failure, Fate::Lost, true),
            SendOutcome::Unanswered(failure) => (failure, Fate::Uncertain, resends_uncertain),
        };
        self.source.note_outage();
        if is_resent {
            self.set_state(entry, EntryState::Pending, failure.to_string()).await;
            self.source.set_blockage(Some(Blockage::Failing(failure)));
            // This webhook may be what the source dies of, so it gives way to others as after a 500.
            let acceptance = Acceptance::NotReady(StatusCode::INTERNAL_SERVER_ERROR);
            let action = self.schedule.on_answer(entry.envelope.arrived_us, acceptance, Instant::now());
            if action == NextAction::Fail {
                self.set_aside(entry, record, fate, "it gets no answer, while others do".into()).await;
            }
            return action;
        }
        self.set_aside(entry, record, fate, failure.to_string()).await;
        self.source.set_blockage(Some(Blockage::Failing(failure)));
        NextAction::Pause(self.schedule.on_silence())
    }

    async fn act_on_answer(
        &mut self,
        entry: &Entry,
        record: WebhookRecord,
        answer: Answer,
        status: StatusCode,
    ) -> NextAction {
        let acceptance = self.spool.judge(&self.source, &entry.envelope.target, answer);
        let action = self.schedule.on_answer(entry.envelope.arrived_us, acceptance, Instant::now());
        let (record, message) = (WebhookRecord { status: status.as_u16(), ..record }, answer.describe(status));
        if acceptance == Acceptance::Taken {
            self.finish(entry, WebhookRecord { message, ..record }).await;
        } else if action == NextAction::Fail {
            self.set_aside(entry, record, Fate::Refused, format!("{message}, while it took others")).await;
        } else {
            self.source.note_refusal(Cause::Intercepted.with(&message));
            self.set_state(entry, EntryState::Pending, message).await;
        }
        // A router that stops gives up on a blocked source, and one rejected webhook says nothing of those behind it.
        let may_be_about_one = acceptance == Acceptance::Rejected && self.spool.is_stopping.load(Relaxed);
        if matches!(action, NextAction::Pause(_)) && !may_be_about_one {
            self.source.set_blockage(self.source.last_refusal().map(Blockage::Failing));
        }
        action
    }

    async fn finish(&self, entry: &Entry, record: WebhookRecord) {
        let WebhookRecord { spool_id, request_id, source, identity, status, .. } = &record;
        let waited_ms = now_us().saturating_sub(entry.envelope.arrived_us) / 1000;
        let (id, delivery_id, fate) = (entry.id, identity.delivery(), Fate::Delivered);
        let name = fate.name();
        tracing::info!(
            spool_id,
            request_id,
            source,
            delivery_id,
            status,
            waited_ms,
            fate = name,
            "delivered a stored webhook"
        );
        self.spool.ledger.add(WebhookRecord { fate, time_ms: now_us() / 1000, ..record });
        self.record_outcome(move |store| store.remove(id)).await;
        self.spool.delivered.inc();
    }

    /// Leaves the webhook in the store, for an operator to decide on.
    async fn set_aside(&self, entry: &Entry, record: WebhookRecord, fate: Fate, error: String) {
        let state = if fate == Fate::Uncertain { EntryState::Uncertain } else { EntryState::Failed };
        self.spool.report_set_aside(WebhookRecord { fate, ..record }, &error);
        self.set_state(entry, state, error).await;
    }

    async fn set_state(&self, entry: &Entry, state: EntryState, error: String) {
        let id = entry.id;
        self.record_outcome(move |store| store.set_state(id, state, &error)).await;
    }

    /// Records an outcome, however long the store is unable to. It needs no sync: if the machine dies first, the webhook
    /// is found as `sending`, and so becomes `uncertain`.
    async fn record_outcome(&self, work: impl Fn(&Store) -> Result<(), Error> + Clone + Send + 'static) {
        while self.spool.run_for(&self.source, Durability::Written, work.clone()).await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// A source may answer before it has read the body. The upload goes on only while the reply is being read.
async fn finish_exchange(mut reply: Reply<ReplyBody>, mut left: watch::Receiver<u64>) -> SendOutcome {
    let answer = Answer::read(&mut reply).await;
    if answer == Answer::Taken {
        let read_reply = async { while let Ok(Some(_)) = next_piece(&mut reply.body).await {} };
        let _ = timeout(FINISH_TIMEOUT, read_reply).await;
        while let Ok(Ok(())) = timeout(FINISH_TIMEOUT, left.changed()).await {}
        if *left.borrow() > 0 {
            return SendOutcome::TakenInPart(reply.status);
        }
    }
    SendOutcome::Answered(answer, reply.status)
}
