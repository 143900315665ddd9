//! Sending one request: on a pooled connection or a new one, and again where that is safe.

use std::rc::Rc;
use std::time::Duration;

use http::StatusCode;

use super::body::ReplyBody;
use super::connect::{Connected, connect};
use super::endpoint::Endpoint;
use super::error::{Delivery, SendError};
use super::hosts::Upstream;
use super::http1::{self, Checkout};
use super::http2;
use super::origin::Origin;
use super::outcome::Pending;
use super::reconnect::Alternatives;
use super::replay::Replay;
use super::request::{Protocol, Request, RequestBody, is_repeatable};
use super::starting_source::StartingSource;
use crate::failure::{Cause, Failure};
use crate::message::Reply;
use crate::telemetry::{Attempt, ConnectionUse, debug_line, debug_log};

/// How often a call that the server has not run is sent in all. A rollout can turn it away more than once.
const MAX_CALL_ATTEMPTS: usize = 4;
/// How long a call waits for the connection that another is opening, before it opens its own.
const SHARED_CONNECT: Duration = Duration::from_secs(1);

/// A process that is ending closes its connections one by one, and until it comes to its port, the kernel accepts new ones.
/// So a request that a new connection has failed waits this long before its last attempt.
const STOPPING_TIME: Duration = Duration::from_millis(250);

/// A reply, and the address that gave it.
pub type Answer = (Reply<ReplyBody>, Rc<Endpoint>);

/// Where an attempt stands among those of its request.
enum Turn {
    Only,
    Repeatable,
    Last,
    WhileStarting(Box<StartingSource>),
}

impl Turn {
    #[inline]
    fn pause_before(&self) -> Option<Duration> {
        match self {
            Self::Only | Self::Repeatable => None,
            Self::Last => Some(STOPPING_TIME),
            Self::WhileStarting(_) => Some(StartingSource::PAUSE),
        }
    }

    /// Whether a new connection could do better, and sending the request again does no harm.
    #[inline]
    fn is_followed_after<T>(&self, outcome: &Result<Reply<T>, Box<SendError>>, was_reused: bool) -> bool {
        match (self, outcome) {
            // Some servers say this as they close an idle connection, and it may have crossed our request.
            (Self::Repeatable, Ok(reply)) => reply.status == StatusCode::REQUEST_TIMEOUT && was_reused,
            (Self::Repeatable, Err(error)) => error.delivery == Delivery::Unknown,
            (Self::WhileStarting(source), Ok(reply)) => source.may_take_it_later(reply.status),
            (Self::WhileStarting(_), Err(_)) | (Self::Only | Self::Last, _) => false,
        }
    }
}

/// One request on its way to one host.
pub struct Sender<'a, 'r> {
    pub upstream: &'a Upstream,
    pub origin: &'a Rc<Origin>,
    pub request: &'a Request<'r>,
    /// It is filled in as things happen, since the client may leave at any time.
    pub attempt: &'a mut Attempt,
}

impl Sender<'_, '_> {
    /// The body stays where it is unless a connection was found for it.
    #[inline]
    pub async fn send(&mut self, body: &mut Option<RequestBody>) -> Result<Answer, Box<SendError>> {
        // The rarer ways are boxed, so that the future of the usual request does not carry the room that they need.
        if self.request.protocol == Protocol::Grpc {
            return Box::pin(self.send_call(body)).await;
        }
        let checkout = if is_repeatable(&self.request.head.method, body) { Checkout::Any } else { Checkout::Fresh };
        let mut turn = if checkout == Checkout::Any && !self.attempt.retried { Turn::Repeatable } else { Turn::Only };
        loop {
            if let Some(pause) = turn.pause_before() {
                Box::pin(tokio::time::sleep(pause)).await;
            }
            if !self.origin.is_resolved() {
                Box::pin(self.resolve()).await?;
            }
            let mut endpoint = self.choose()?;
            let mut pending = Pending::begin(self.upstream, self.origin, &endpoint, self.request);
            // After a failure, the pool's other connections are suspect too.
            let pooled = if self.attempt.retried { None } else { endpoint.http1.take(checkout) };
            let connection = match pooled {
                Some(connection) => self.reusing(connection),
                None => Box::pin(self.open_http1(&mut endpoint, &mut pending)).await?,
            };
            if self.attempt.met_outage && matches!(turn, Turn::Only) {
                turn =
                    StartingSource::meet(&self.origin.settings, self.request, body).map_or(turn, Turn::WhileStarting);
            }
            self.note_sending(&endpoint);
            let outcome = http1::exchange(
                connection,
                &endpoint.http1,
                &self.origin.settings,
                self.request,
                body.take(),
                pending.wait.as_ref(),
            )
            .await;
            self.log_outcome(&outcome);
            let was_reused = self.attempt.connection == Some(ConnectionUse::Reused);
            let goes_again = turn.is_followed_after(&outcome, was_reused);
            // An upstream may close an idle connection at any time.
            if goes_again && was_reused {
                pending.discard();
            }
            note_outcome(&endpoint, pending, &outcome);
            if !goes_again {
                return outcome.map(|response| (response, endpoint));
            }
            self.attempt.retried = true;
            if let Turn::WhileStarting(source) = &turn {
                self.attempt.may_have_run = false;
                // If no connection comes, the caller has the body for a fallback.
                *body = source.next_body();
            } else if !was_reused {
                turn = Turn::Last;
            }
        }
    }

    async fn send_call(&mut self, body: &mut Option<RequestBody>) -> Result<Answer, Box<SendError>> {
        let replay = Replay::new(body.take(), self.origin.settings.call_size);
        self.call(&replay).await.map_err(|error| {
            // Part of the body is gone, so no other upstream can have the call either.
            if !replay.can_repeat() {
                return SendError::new(error.failure, Delivery::Unknown);
            }
            if error.delivery == Delivery::NotSent {
                *body = Some(replay.next_body());
            }
            error
        })
    }

    async fn call(&mut self, body: &Replay) -> Result<Answer, Box<SendError>> {
        let mut attempts = 0;
        loop {
            self.resolve().await?;
            let mut endpoint = self.choose()?;
            let mut pending = Pending::begin(self.upstream, self.origin, &endpoint, self.request);
            let slot = match endpoint.http2.take() {
                Some(slot) => self.reusing(slot),
                None => Box::pin(self.open_http2(&mut endpoint, &mut pending)).await?,
            };
            attempts += 1;
            self.note_sending(&endpoint);
            let outcome = http2::call(slot, &endpoint.http2, &self.origin.settings, self.request, body).await;
            self.log_outcome(&outcome);
            self.attempt.may_have_run = !outcome.as_ref().is_err_and(|error| error.delivery == Delivery::NotSent);
            // A server may turn calls away as it shuts down.
            if !self.attempt.may_have_run && attempts < MAX_CALL_ATTEMPTS {
                pending.discard();
            }
            note_outcome(&endpoint, pending, &outcome);
            match outcome {
                Ok(response) => return Ok((response, endpoint)),
                Err(error)
                    if error.delivery == Delivery::NotSent && body.can_repeat() && attempts < MAX_CALL_ATTEMPTS =>
                {
                    self.attempt.retried = true;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) async fn resolve(&mut self) -> Result<(), Box<SendError>> {
        if self.origin.is_resolved() {
            return Ok(());
        }
        self.attempt.upstream = Some(self.origin.label());
        debug_line!(self.attempt, "resolving", upstream = self.origin.label().name);
        let resolving = self.origin.resolve();
        let resolved = match self.request.connect_deadline {
            Some(connect_deadline) => (tokio::time::timeout_at(connect_deadline.deadline, resolving).await)
                .unwrap_or_else(|_| Err(Cause::DnsUnavailable.with("no answer yet"))),
            None => resolving.await,
        };
        resolved.map_err(|failure| {
            self.origin.health.stats.on_unresolved(&failure);
            self.unconnected(failure)
        })
    }

    #[inline]
    pub(super) fn choose(&mut self) -> Result<Rc<Endpoint>, Box<SendError>> {
        let endpoint =
            self.origin.choose(self.request.pinned).ok_or_else(|| self.unconnected(Cause::NameNotFound.into()))?;
        self.attempt.upstream = Some(endpoint.label.clone());
        Ok(endpoint)
    }

    #[inline]
    fn reusing<C>(&mut self, connection: C) -> C {
        self.attempt.connection = Some(ConnectionUse::Reused);
        connection
    }

    /// Another address may answer in the place of `endpoint`.
    async fn connect(
        &mut self,
        endpoint: &mut Rc<Endpoint>,
        pending: &mut Pending<'_>,
    ) -> Result<Connected, Box<SendError>> {
        let http2 = self.request.protocol == Protocol::Grpc;
        let alternatives = if self.upstream.has_members() { Alternatives::Some } else { Alternatives::None };
        debug_line!(self.attempt, "connecting", upstream = endpoint.label.name, address = %endpoint.address);
        let connected = connect(self.origin, endpoint.clone(), http2, alternatives, self.request.connect_deadline)
            .await
            .map_err(|failure| {
                pending.end_unconnected(&failure);
                self.unconnected(failure)
            })?;
        pending.on_connected(&connected.endpoint, self.request);
        self.upstream.remember(self.origin);
        *endpoint = connected.endpoint.clone();
        self.attempt.upstream = Some(endpoint.label.clone());
        self.attempt.connection = Some(ConnectionUse::New(connected.took));
        self.attempt.met_outage |= connected.met_outage;
        Ok(connected)
    }

    pub(super) async fn open_http1(
        &mut self,
        endpoint: &mut Rc<Endpoint>,
        pending: &mut Pending<'_>,
    ) -> Result<Box<http1::Connection>, Box<SendError>> {
        let Connected { stream, descriptor, opened, .. } = self.connect(endpoint, pending).await?;
        Ok(http1::Connection::new(stream, descriptor, opened, self.origin.settings.lifetime()))
    }

    async fn open_http2(
        &mut self,
        endpoint: &mut Rc<Endpoint>,
        pending: &mut Pending<'_>,
    ) -> Result<http2::Slot, Box<SendError>> {
        let origin = self.origin;
        let _turn = tokio::time::timeout(SHARED_CONNECT, origin.opening_http2.lock()).await;
        if let Some(slot) = endpoint.http2.take() {
            return Ok(self.reusing(slot));
        }
        let Connected { stream, descriptor, opened, .. } = self.connect(endpoint, pending).await?;
        let opening = http2::Connection::open(
            stream,
            descriptor,
            opened,
            origin.settings.head_size,
            endpoint.http2.stream_limit(),
        );
        let connection =
            opening.await.map_err(SendError::not_sent).inspect_err(|error| pending.end_wait_with(&error.failure))?;
        endpoint.http2.add(connection.clone());
        Ok(connection.slot())
    }

    #[inline]
    fn note_sending(&mut self, endpoint: &Endpoint) {
        self.attempt.may_have_run = true;
        debug_line!(
            self.attempt,
            "sending",
            upstream = endpoint.label.name,
            address = %endpoint.address,
            connection = if self.attempt.connection == Some(ConnectionUse::Reused) { "reused" } else { "new" },
            method = self.request.head.method.as_str(),
            path = debug_log::url(self.request.target),
            headers = debug_log::headers(self.request.fields()),
        );
    }

    #[inline]
    fn log_outcome<T>(&self, outcome: &Result<Reply<T>, Box<SendError>>) {
        match outcome {
            Ok(reply) => {
                debug_line!(
                    self.attempt,
                    "answered",
                    status = reply.status.as_u16(),
                    headers = debug_log::headers(reply.fields.iter())
                );
            }
            Err(error) => debug_line!(self.attempt, "not answered", error = debug_log::text(error.failure.to_string())),
        }
    }

    /// A second attempt that finds no connection leaves the fate of the first one as it was.
    fn unconnected(&self, failure: Failure) -> Box<SendError> {
        SendError::new(failure, if self.attempt.may_have_run { Delivery::Unknown } else { Delivery::NotSent })
    }
}

#[inline]
pub(super) fn note_outcome<T>(
    endpoint: &Endpoint,
    mut pending: Pending<'_>,
    outcome: &Result<Reply<T>, Box<SendError>>,
) {
    pending.end(outcome);
    if outcome.as_ref().is_err_and(|error| error.failure.cause == Cause::Vanished) {
        endpoint.on_vanished();
    }
}
