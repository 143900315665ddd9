//! Delivering a source's backlog, one webhook at a time.
//!
//! None is ever sent twice. A webhook is marked as `sending` on the disk once there is a connection for it, and before
//! any byte goes out. Only an operator makes it `pending` again.

use std::borrow::Cow;
use std::collections::HashMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use hyper::body::{Body, Frame, SizeHint};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use super::error::Error;
use super::source::{Source, Trouble};
use super::store::{Durability, Entry, State, Store};
use super::{Spool, now_us};
use crate::failure::{Cause, Failure};
use crate::telemetry::Attempt;
use crate::upstream::{Diversion, Protocol, Request, RequestBody, Sender, Upstream};
use crate::webhook::{Ledger, Loss};

/// After the source or the store has failed.
const PAUSE: Duration = Duration::from_millis(500);
/// A source that answers with errors gets ever fewer webhooks, since each of them fails for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// A connect that stays unanswered is begun anew, since the kernel repeats it ever more seldom.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// Gives the upstream that the route of this name has now.
pub type FindRoute = Rc<dyn Fn(&str) -> Option<Rc<Upstream>>>;

/// Starts a courier for each source that has a backlog. It runs on one worker, for as long as that does.
pub async fn deliver_backlogs(spool: Arc<Spool>, ledger: Arc<Ledger>, find_route: FindRoute) {
    let mut couriers: HashMap<String, JoinHandle<()>> = HashMap::new();
    loop {
        spool.backlog_found.notified().await;
        couriers.retain(|_, task| !task.is_finished());
        for source in spool.sources().into_iter().filter(|source| source.stored().backlog() > 0) {
            couriers.entry(source.name.clone()).or_insert_with(|| {
                let (spool, ledger, find_route) = (spool.clone(), ledger.clone(), find_route.clone());
                spawn_local(Courier { spool, source, ledger, find_route }.run())
            });
        }
    }
}

struct Courier {
    spool: Arc<Spool>,
    source: Arc<Source>,
    ledger: Arc<Ledger>,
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
        let Some((entry, contents)) = self.next_in_order().await? else { return Ok(Turn::Blocked) };
        let max_age = self.spool.settings().max_age;
        let upstream = (self.find_route)(&entry.envelope.route);
        let origin = upstream.as_ref().and_then(|upstream| upstream.origin(entry.envelope.host.as_deref()).ok());
        let is_too_old = i128::from(now_us()) - i128::from(entry.queued_us) > max_age.0.as_micros().cast_signed();
        let ((head, start), upstream, origin) = match (contents, upstream.zip(origin)) {
            _ if is_too_old => return Ok(self.skip(entry, format!("it has waited longer than {max_age}")).await),
            (None, _) => return Ok(self.skip(entry, "it is damaged in the store".into()).await),
            (_, None) => return Ok(self.skip(entry, "its route no longer leads to its source".into()).await),
            (Some(contents), Some((upstream, origin))) => (contents, upstream, origin),
        };

        let diversion = Diversion { deadline: Instant::now() + CONNECT_PATIENCE, signal: None };
        let (host, target) = (header::HOST, entry.envelope.target.clone());
        let mut request = Request::new(&head, &target, Protocol::Http1);
        request.diversion = Some(&diversion);
        if !head.headers.contains_key(&host) {
            request.set(&host, Some(Cow::Borrowed(&origin.authority)));
        }
        let attempt = &mut Attempt::default();
        let mut sender = Sender { upstream: &upstream, origin: &origin, request: &request, attempt };
        let connection = match sender.reserve().await {
            Ok(connection) => connection,
            Err(error) => {
                self.source.set_trouble(Some(Trouble::Unreachable(error.failure)));
                return Ok(Turn::Blocked);
            }
        };
        self.source.set_trouble(None);

        let _under_way = self.spool.deliveries.read().await;
        let id = entry.id;
        if !self.spool.ask(&self.source, Durability::Synced, move |store| store.mark_sending(id)).await? {
            return Ok(Turn::Skipped);
        }
        let reply = sender.send_on(connection, self.body(&entry, start)).await;
        Ok(self.conclude(entry, reply.map_err(|error| error.failure)).await)
    }

    /// The first webhook, with its head and the start of its body unless they are damaged.
    async fn next_in_order(&self) -> Result<Option<(Entry, Option<(Parts, Bytes)>)>, Error> {
        loop {
            let source = self.source.clone();
            // The order is checked on the keeper's thread, where no earlier webhook can be stored meanwhile.
            let first = self.spool.ask(&self.source, Durability::Written, move |store| {
                let Some(entry) = store.first_pending(&source.name)? else { return Ok(Next::Nothing) };
                if source.has_unsettled_before(entry.envelope.arrived_us, now_us()) {
                    return Ok(Next::NotYet);
                }
                let head = store.fields(entry.id)?.and_then(|fields| head_of(&entry, fields));
                let start = if entry.body_bytes == 0 { Some(Bytes::new()) } else { store.body_piece(entry.id, 0)? };
                Ok(Next::Due(Box::new((entry, head.zip(start)))))
            });
            match first.await? {
                Next::Nothing => return Ok(None),
                Next::NotYet => sleep(Duration::from_millis(20)).await,
                Next::Due(webhook) => return Ok(Some(*webhook)),
            }
        }
    }

    /// Reads the rest of the body from the store as the source takes it.
    fn body(&self, entry: &Entry, start: Bytes) -> RequestBody {
        let (spool, source, id, length) = (self.spool.clone(), self.source.clone(), entry.id, entry.body_bytes);
        let rest = stream::try_unfold(start.len() as u64, move |offset| {
            let (spool, source) = (spool.clone(), source.clone());
            async move {
                let piece = spool.ask(&source, Durability::Written, move |store| store.body_piece(id, offset)).await;
                let piece = piece.ok().flatten().ok_or(Cause::SpoolUnavailable)?;
                Ok(Some((piece.clone(), offset + piece.len() as u64)))
            }
        });
        Box::pin(StoredBody { pieces: stream::iter([Ok(start)]).chain(rest).boxed_local(), length })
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
                self.insist(move |store| store.remove(id)).await;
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
        self.source.set_trouble(Some(Trouble::Failing(failure)));
        Turn::SourceFailed
    }

    async fn skip(&self, entry: Entry, reason: String) -> Turn {
        self.set_aside(entry, State::Failed, None, reason).await;
        Turn::Skipped
    }

    async fn set_aside(&self, entry: Entry, state: State, status: Option<StatusCode>, error: String) {
        let Entry { id, envelope, .. } = entry;
        self.ledger.add_and_log(Loss {
            time_ms: now_us() / 1000,
            request_id: envelope.request_id,
            route: envelope.route,
            source: envelope.source,
            delivery: envelope.delivery,
            event: envelope.event,
            status: status.unwrap_or(StatusCode::ACCEPTED).as_u16(),
            cause: None,
            message: format!("{error}; it stays in the spool as number {id}, {}", state.name()),
        });
        self.insist(move |store| store.set_aside(id, state, &error)).await;
    }

    /// Records an outcome, however long the store is unable to. It needs no sync: if the machine dies first, the webhook
    /// is found as `sending`, and so becomes `uncertain`.
    async fn insist(&self, work: impl Fn(&Store) -> Result<(), Error> + Clone + Send + 'static) {
        while self.spool.ask(&self.source, Durability::Written, work.clone()).await.is_err() {
            sleep(PAUSE).await;
        }
    }
}

enum Next {
    Nothing,
    /// A webhook that arrived earlier has yet to be sent or stored.
    NotYet,
    Due(Box<(Entry, Option<(Parts, Bytes)>)>),
}

fn head_of(entry: &Entry, fields: HeaderMap) -> Option<Parts> {
    let request = http::Request::builder().method(entry.envelope.method.as_str()).uri(&entry.envelope.target);
    let (mut head, ()) = request.body(()).ok()?.into_parts();
    head.headers = fields;
    head.headers.try_insert(header::CONTENT_LENGTH, entry.body_bytes.into()).ok()?;
    Some(head)
}

struct StoredBody {
    pieces: LocalBoxStream<'static, Result<Bytes, Cause>>,
    length: u64,
}

impl Body for StoredBody {
    type Data = Bytes;
    type Error = Cause;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        self.pieces.poll_next_unpin(cx).map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length)
    }
}
