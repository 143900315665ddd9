//! What a request shows of its address: to the balancer, where the route has others to choose from, and to the admin port.

use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use http::Method;

use super::endpoint::Endpoint;
use super::error::SendError;
use super::hosts::Upstream;
use super::origin::Origin;
use super::request::Request;
use crate::failure::{Failure, Side};
use crate::health::{GIVEN_UP_AFTER, Wait};
use crate::message::{Name, Reply, name};
use crate::net::alarm::Moment;

/// A request that waits for the head of its reply. If it is dropped before it has ended, the client has left.
pub struct Pending<'a> {
    balanced: Option<Box<Balanced<'a>>>,
    /// Only with the admin port on.
    pub wait: Option<Wait>,
}

impl<'a> Pending<'a> {
    #[inline]
    pub fn begin(upstream: &'a Upstream, origin: &'a Origin, endpoint: &Rc<Endpoint>, request: &Request<'_>) -> Self {
        Self { balanced: Balanced::begin(upstream, origin, endpoint), wait: begin_wait(endpoint, request) }
    }

    /// The address that has taken the connection may be another than the one that was chosen.
    pub fn on_connected(&mut self, endpoint: &Rc<Endpoint>, request: &Request<'_>) {
        if let Some(balanced) = &mut self.balanced {
            balanced.move_to(endpoint);
        }
        self.discard();
        self.wait = begin_wait(endpoint, request);
    }

    pub fn end_unconnected(&mut self, failure: &Failure) {
        if let Some(balanced) = &mut self.balanced {
            balanced.end_unconnected();
        }
        self.end_wait_with(failure);
    }

    /// What comes of this attempt says nothing of the upstream's health.
    pub fn discard(&mut self) {
        if let Some(mut wait) = self.wait.take() {
            wait.end();
        }
    }

    #[inline]
    pub fn end<T>(&mut self, outcome: &Result<Reply<T>, Box<SendError>>) {
        if let Some(balanced) = &mut self.balanced {
            balanced.end(outcome);
        }
        match (&mut self.wait, outcome) {
            (Some(wait), Ok(response)) => wait.end_with_reply(response.status),
            (Some(_), Err(error)) => self.end_wait_with(&error.failure),
            (None, _) => {}
        }
    }

    #[cold]
    pub fn end_wait_with(&mut self, failure: &Failure) {
        match (&mut self.wait, failure.cause.side()) {
            (Some(wait), Side::Upstream) => wait.end_with_failure(failure),
            // A broken upload is one way for a client to leave.
            (_, Side::Client) => self.wait = None,
            _ => self.discard(),
        }
    }
}

#[inline]
fn begin_wait(endpoint: &Endpoint, request: &Request<'_>) -> Option<Wait> {
    endpoint.stats.as_ref().map(|stats| Wait::begin(stats, is_watch(request)))
}

/// Argo's servers begin the reply to a watch only with its first event. A gRPC call without a deadline may be one.
#[inline]
fn is_watch(Request { head, .. }: &Request<'_>) -> bool {
    let starts = |name, text: &[u8]| head.fields.get(name).is_some_and(|value| value.starts_with(text));
    match head.method {
        Method::POST => {
            starts(name::CONTENT_TYPE, b"application/grpc") && !head.fields.contains(Name::new("grpc-timeout"))
        }
        _ => starts(name::ACCEPT, b"text/event-stream"),
    }
}

/// The balancer's part, where the route has more than one address.
struct Balanced<'a> {
    upstream: &'a Upstream,
    origin: &'a Origin,
    endpoint: Rc<Endpoint>,
    /// `None` once the outcome is known.
    since: Option<Moment>,
}

impl<'a> Balanced<'a> {
    #[inline]
    fn begin(upstream: &'a Upstream, origin: &'a Origin, endpoint: &Rc<Endpoint>) -> Option<Box<Self>> {
        (upstream.has_members() || origin.address_count() > 1).then(|| {
            endpoint.health.in_flight.fetch_add(1, Ordering::Relaxed);
            Box::new(Self { upstream, origin, endpoint: endpoint.clone(), since: Some(Moment::now()) })
        })
    }

    /// Another address has taken the connection.
    fn move_to(&mut self, endpoint: &Rc<Endpoint>) {
        endpoint.health.in_flight.fetch_add(1, Ordering::Relaxed);
        std::mem::replace(&mut self.endpoint, endpoint.clone()).health.in_flight.fetch_sub(1, Ordering::Relaxed);
    }

    /// Connecting has already noted which addresses it could not reach.
    fn end_unconnected(&mut self) {
        self.since = None;
        self.origin.health.failed.fetch_add(1, Ordering::Relaxed);
    }

    fn end<T>(&mut self, outcome: &Result<Reply<T>, Box<SendError>>) {
        let Some(since) = self.since.take() else { return };
        match outcome {
            Ok(response) if matches!(response.status.as_u16(), 502..=504) => self.fail(since),
            Ok(_) => {
                self.origin.health.answered.fetch_add(1, Ordering::Relaxed);
                self.endpoint.health.on_answered();
            }
            Err(error) if error.failure.cause.side() == Side::Upstream => self.fail(since),
            Err(_) => {}
        }
    }

    #[cold]
    fn fail(&self, since: Moment) {
        self.origin.health.failed.fetch_add(1, Ordering::Relaxed);
        let do_others_answer = self.upstream.do_others_answer(self.origin, &self.endpoint);
        if self.endpoint.health.on_failed(since.elapsed(), do_others_answer, Instant::now()) {
            let (upstream, address) = (&self.endpoint.label.name, self.endpoint.address);
            tracing::warn!(upstream, %address, "setting aside an address that keeps failing while others answer");
        }
    }
}

impl Drop for Balanced<'_> {
    fn drop(&mut self) {
        self.endpoint.health.in_flight.fetch_sub(1, Ordering::Relaxed);
        if let Some(since) = self.since.filter(|since| since.elapsed() >= GIVEN_UP_AFTER) {
            self.fail(since);
        }
    }
}
