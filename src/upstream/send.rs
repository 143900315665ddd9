//! Sending one request: on a pooled connection or a new one, and once more where that is safe.

use std::rc::Rc;
use std::time::{Duration, Instant};

use http::{Response, StatusCode};

use super::body::ResponseBody;
use super::connect::{Connected, connect};
use super::endpoint::Endpoint;
use super::error::{Delivery, SendError};
use super::hosts::Upstream;
use super::http1::{self, Checkout};
use super::http2::{self, Replay};
use super::origin::Origin;
use super::request::{Protocol, Request, RequestBody};
use crate::failure::{Cause, Failure};
use crate::telemetry::{Attempt, ConnectionUse};

/// How often a call that the server has not run is sent in all. A rollout can turn it away more than once.
const MAX_CALL_ATTEMPTS: usize = 4;
/// How long a call waits for the connection that another is opening, before it opens its own.
const SHARED_CONNECT: Duration = Duration::from_secs(1);

/// A reply, and the address that gave it.
pub type Reply = (Response<ResponseBody>, Rc<Endpoint>);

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
    pub async fn send(&mut self, body: &mut Option<RequestBody>) -> Result<Reply, Box<SendError>> {
        // The rarer ways are boxed, so that the future of the usual request does not carry the room that they need.
        if self.request.protocol == Protocol::Grpc {
            return Box::pin(self.call(Replay::new(body.take()))).await;
        }
        let checkout = if self.request.is_repeatable(body) { Checkout::Any } else { Checkout::Fresh };
        loop {
            if !self.origin.is_resolved() {
                Box::pin(self.resolve()).await?;
            }
            let mut endpoint = self.choose()?;
            // After a failure, the pool's other connections are suspect too.
            let pooled = if self.attempt.retried { None } else { endpoint.http1.take(checkout) };
            let connection = match pooled {
                Some(connection) => self.reusing(connection),
                None => Box::pin(self.open_http1(&mut endpoint)).await?,
            };
            let outcome =
                http1::exchange(connection, &endpoint.http1, &self.origin.settings, self.request, body.take()).await;
            if let Err(error) = &outcome {
                note_failure(&endpoint, error);
            }
            if checkout == Checkout::Fresh || !self.is_worth_repeating(&outcome) {
                return outcome.map(|response| (response.map(ResponseBody::from), endpoint));
            }
            self.attempt.retried = true;
        }
    }

    /// Whether a new connection could do better, for a request that does no harm twice.
    #[inline]
    fn is_worth_repeating<T>(&self, outcome: &Result<Response<T>, Box<SendError>>) -> bool {
        let was_reused = self.attempt.connection == Some(ConnectionUse::Reused);
        match outcome {
            _ if self.attempt.retried => false,
            // Some servers say this as they close an idle connection, and it may have crossed our request.
            Ok(response) => response.status() == StatusCode::REQUEST_TIMEOUT && was_reused,
            Err(error) if error.delivery != Delivery::Unknown => false,
            Err(error) => was_reused || error.failure.cause == Cause::Vanished || self.origin.address_count() > 1,
        }
    }

    async fn call(&mut self, body: Replay) -> Result<Reply, Box<SendError>> {
        let mut attempts = 0;
        loop {
            self.resolve().await?;
            let mut endpoint = self.choose()?;
            let slot = match endpoint.http2.take() {
                Some(slot) => self.reusing(slot),
                None => Box::pin(self.open_http2(&mut endpoint)).await?,
            };
            attempts += 1;
            match http2::call(slot, &endpoint.http2, &self.origin.settings, self.request, &body).await {
                Ok(response) => return Ok((response.map(ResponseBody::Http2), endpoint)),
                Err(error)
                    if error.delivery == Delivery::NotSent && body.can_repeat() && attempts < MAX_CALL_ATTEMPTS =>
                {
                    self.attempt.retried = true;
                }
                Err(error) => {
                    note_failure(&endpoint, &error);
                    return Err(error);
                }
            }
        }
    }

    async fn resolve(&mut self) -> Result<(), Box<SendError>> {
        if self.origin.is_resolved() {
            return Ok(());
        }
        self.attempt.upstream = Some(self.origin.label());
        self.origin.resolve().await.map_err(|failure| self.unconnected(failure))
    }

    #[inline]
    fn choose(&mut self) -> Result<Rc<Endpoint>, Box<SendError>> {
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
    async fn connect(&mut self, endpoint: &mut Rc<Endpoint>) -> Result<Connected, Box<SendError>> {
        let (started, http2) = (Instant::now(), self.request.protocol == Protocol::Grpc);
        let connected =
            connect(self.origin, endpoint.clone(), http2).await.map_err(|failure| self.unconnected(failure))?;
        self.upstream.remember(self.origin);
        *endpoint = connected.endpoint.clone();
        self.attempt.upstream = Some(endpoint.label.clone());
        self.attempt.connection = Some(ConnectionUse::New(started.elapsed()));
        Ok(connected)
    }

    async fn open_http1(&mut self, endpoint: &mut Rc<Endpoint>) -> Result<Box<http1::Connection>, Box<SendError>> {
        let Connected { stream, opened, .. } = self.connect(endpoint).await?;
        Ok(http1::Connection::new(stream, opened, self.origin.settings.lifetime()))
    }

    async fn open_http2(&mut self, endpoint: &mut Rc<Endpoint>) -> Result<http2::Slot, Box<SendError>> {
        let origin = self.origin;
        let _turn = tokio::time::timeout(SHARED_CONNECT, origin.opening_http2.lock()).await;
        if let Some(slot) = endpoint.http2.take() {
            return Ok(self.reusing(slot));
        }
        let Connected { stream, opened, .. } = self.connect(endpoint).await?;
        let opening = http2::Connection::open(stream, opened, origin.settings.head_size, endpoint.http2.stream_limit());
        let connection = opening.await.map_err(SendError::not_sent)?;
        endpoint.http2.add(connection.clone());
        Ok(connection.slot())
    }

    /// A second attempt that finds no connection leaves the fate of the first one unknown.
    fn unconnected(&self, failure: Failure) -> Box<SendError> {
        SendError::new(failure, if self.attempt.retried { Delivery::Unknown } else { Delivery::NotSent })
    }
}

fn note_failure(endpoint: &Endpoint, error: &SendError) {
    if error.failure.cause == Cause::Vanished {
        endpoint.on_vanished();
    }
}
