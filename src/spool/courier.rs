//! Delivering a source's backlog, one webhook at a time.
//!
//! None is ever sent twice. A webhook is marked as `sending` on the disk once there is a connection for it, and before
//! any byte goes out. Only an operator makes it `pending` again.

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
use super::source::{Blockage, Source};
use super::store::{Durability, Entry, Envelope, State, Store};
use super::stored_request::StoredRequest;
use super::{Spool, now_us};
use crate::failure::{Cause, Failure};
use crate::message::{name, next_piece};
use crate::telemetry::Attempt;
use crate::upstream::{Diversion, Failover, Protocol, ReplyBody, Request, Sender, Upstream};

/// After the source or the store has failed.
const PAUSE: Duration = Duration::from_millis(500);
/// A source that answers with errors gets ever fewer webhooks, since each of them fails for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// A connect that stays unanswered is begun anew, since the kernel repeats it ever more seldom.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// How long the courier stays with a source that has answered, and is still reading or writing.
const AFTER_ANSWER: Duration = Duration::from_secs(10);

/// Gives the upstream that a stored webhook's route has now.
pub type FindRoute = Rc<dyn Fn(&Envelope) -> Option<Rc<Upstream>>>;

/// Starts a courier for each source that has a backlog. It runs on one worker, for as long as that does.
pub async fn deliver_backlogs(spool: Arc<Spool>, find_route: FindRoute) {
    let mut couriers: HashMap<String, JoinHandle<()>> = HashMap::new();
    loop {
        spool.backlog_found.notified().await;
        couriers.retain(|_, task| !task.is_finished());
        for source in spool.sources().into_iter().filter(|source| source.stored().backlog() > 0) {
            couriers.entry(source.name.clone()).or_insert_with(|| {
                let (spool, find_route) = (spool.clone(), find_route.clone());
                spawn_local(Courier { spool, source, find_route }.run())
            });
        }
    }
}

struct Courier {
    spool: Arc<Spool>,
    source: Arc<Source>,
    find_route: FindRoute,
}

/// How one turn of a courier has ended.
enum Turn {
    /// The source has answered, and the answer shows that it works.
    Answered,
    /// It was sent a webhook, and has answered with a server error or not at all.
    SourceFailed,
    /// Nothing could be sent.
    Blocked,
    /// A webhook has left the queue without being sent.
    Skipped,
}

impl Courier {
    async fn run(self) {
        let mut error_pause = PAUSE;
        while self.source.stored().backlog() > 0 {
            let started = Instant::now();
            match self.take_turn().await.unwrap_or(Turn::Blocked) {
                Turn::Answered => {
                    error_pause = PAUSE;
                    self.keep_pace(started).await;
                }
                Turn::SourceFailed => {
                    sleep(error_pause).await;
                    error_pause = LONGEST_PAUSE.min(error_pause * 2);
                }
                Turn::Blocked => sleep_until(started + PAUSE).await,
                Turn::Skipped => {}
            }
        }
    }

    /// Waits until the next delivery is due. New arrivals, a reload and a signal can each bring that forward.
    async fn keep_pace(&self, last: Instant) {
        loop {
            let (now, due) = (Instant::now(), last + self.spool.settings().rate.interval());
            if due <= now || self.spool.is_stopping.load(Relaxed) || self.source.take_credit() {
                return;
            }
            sleep_until(due.min(now + PAUSE)).await;
        }
    }

    async fn take_turn(&self) -> Result<Turn, Error> {
        let Some((entry, request)) = self.next_in_order().await? else { return Ok(Turn::Blocked) };
        let max_age = self.spool.settings().max_age;
        let is_too_old = i128::from(now_us()) - i128::from(entry.queued_us) > max_age.0.as_micros().cast_signed();
        let reason = match (request, (self.find_route)(&entry.envelope)) {
            _ if is_too_old => format!("it has waited longer than {max_age}"),
            (None, _) => "it is damaged in the store".into(),
            (_, None) => format!("its route, `{}`, is gone, and no other leads to its source", entry.envelope.route),
            (Some(request), Some(upstream)) => return self.deliver(entry, &request, &upstream).await,
        };
        self.set_aside(entry, State::Failed, None, reason).await;
        Ok(Turn::Skipped)
    }

    /// The first webhook, with its request unless that is damaged.
    async fn next_in_order(&self) -> Result<Option<(Entry, Option<StoredRequest>)>, Error> {
        loop {
            let source = self.source.clone();
            // The order is checked on the keeper's thread, where no earlier webhook can be stored meanwhile.
            let first = self.spool.ask(&self.source, Durability::Written, move |store| {
                let Some(entry) = store.first_pending(&source.name)? else { return Ok(Next::Nothing) };
                if source.has_unsettled_before(entry.envelope.arrived_us, now_us()) {
                    return Ok(Next::NotYet);
                }
                let request = StoredRequest::read(store, &entry)?;
                Ok(Next::Due(Box::new((entry, request))))
            });
            match first.await? {
                Next::Nothing => return Ok(None),
                Next::NotYet => sleep(Duration::from_millis(20)).await,
                Next::Due(webhook) => return Ok(Some(*webhook)),
            }
        }
    }

    /// Sends it to whichever of the route's upstreams takes a connection.
    async fn deliver(&self, entry: Entry, stored: &StoredRequest, upstream: &Upstream) -> Result<Turn, Error> {
        let diversion = Diversion { deadline: Instant::now() + CONNECT_PATIENCE, signal: None };
        let (target, mut failover) = (entry.envelope.target.clone(), Failover::default());
        let mut next = upstream.origin(entry.envelope.host.as_deref());
        loop {
            let origin = match next {
                Ok(origin) => origin,
                Err(failure) => {
                    self.source.set_blockage(Some(Blockage::Unreachable(failure)));
                    return Ok(Turn::Blocked);
                }
            };
            let mut request = Request::new(&stored.head, &target, Protocol::Http1);
            request.diversion = Some(&diversion);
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

            let _under_way = self.spool.deliveries.read().await;
            let (id, source) = (entry.id, self.source.name.clone());
            let marking =
                self.spool.ask(&self.source, Durability::Synced, move |store| store.mark_sending(id, &source));
            if !marking.await? {
                return Ok(Turn::Skipped);
            }
            let (body, left) = stored.body(self.spool.clone(), self.source.clone());
            let outcome = match sender.send_on(connection, body).await {
                Ok(reply) => finish_exchange(reply.status, reply.body, left).await,
                Err(error) => Err(error.failure),
            };
            return Ok(self.conclude(entry, outcome).await);
        }
    }

    async fn conclude(&self, entry: Entry, reply: Result<StatusCode, Failure>) -> Turn {
        let id = entry.id;
        let failure = match reply {
            Ok(status) if status.is_success() => {
                let (source, delivery_id) = (&self.source.name, entry.envelope.delivery);
                let waited_ms = now_us().saturating_sub(entry.envelope.arrived_us) / 1000;
                let (request_id, status) = (entry.envelope.request_id, status.as_u16());
                tracing::info!(
                    spool_id = id,
                    request_id,
                    source,
                    delivery_id,
                    status,
                    waited_ms,
                    "delivered a stored webhook"
                );
                self.record_outcome(move |store| store.remove(id)).await;
                self.spool.delivered.inc();
                return Turn::Answered;
            }
            Ok(status) => {
                let error = format!("the source answered {status}");
                self.set_aside(entry, State::Failed, Some(status), error).await;
                if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                    return Turn::Answered;
                }
                Cause::Intercepted.with(status)
            }
            Err(failure) => {
                self.set_aside(entry, State::Uncertain, None, failure.to_string()).await;
                failure
            }
        };
        self.source.set_blockage(Some(Blockage::Failing(failure)));
        Turn::SourceFailed
    }

    async fn set_aside(&self, entry: Entry, state: State, status: Option<StatusCode>, error: String) {
        let id = entry.id;
        self.spool.report_set_aside(entry, state, status, &error);
        self.record_outcome(move |store| store.set_aside(id, state, &error)).await;
    }

    /// Records an outcome, however long the store is unable to. It needs no sync: if the machine dies first, the webhook
    /// is found as `sending`, and so becomes `uncertain`.
    async fn record_outcome(&self, work: impl Fn(&Store) -> Result<(), Error> + Clone + Send + 'static) {
        while self.spool.ask(&self.source, Durability::Written, work.clone()).await.is_err() {
            sleep(PAUSE).await;
        }
    }
}

enum Next {
    Nothing,
    /// A webhook that arrived earlier has yet to be sent or stored.
    NotYet,
    Due(Box<(Entry, Option<StoredRequest>)>),
}

/// A source may answer before it has read the body. The upload goes on only while the reply is being read.
async fn finish_exchange(
    status: StatusCode,
    mut reply: ReplyBody,
    mut left: watch::Receiver<u64>,
) -> Result<StatusCode, Failure> {
    let read_reply = async { while let Ok(Some(_)) = next_piece(&mut reply).await {} };
    let _ = timeout(AFTER_ANSWER, read_reply).await;
    while let Ok(Ok(())) = timeout(AFTER_ANSWER, left.changed()).await {}
    if status.is_success() && *left.borrow() > 0 {
        return Err(Cause::Closed.with(format!("it answered {status}, but did not take the whole body")));
    }
    Ok(status)
}
