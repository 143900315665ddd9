//! What a request shows of its address, where the route has others to choose from.

use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::Response;

use super::endpoint::Endpoint;
use super::error::SendError;
use super::hosts::Upstream;
use super::origin::Origin;
use crate::failure::Side;
use crate::net::alarm::Moment;

/// A client that leaves after waiting this long has most likely given up on a replica that hangs.
const GIVEN_UP_AFTER: Duration = Duration::from_millis(400);

/// A request that waits for the head of its reply.
pub struct Pending<'a> {
    upstream: &'a Upstream,
    origin: &'a Origin,
    endpoint: Rc<Endpoint>,
    /// `None` once the outcome is known.
    since: Option<Moment>,
}

impl<'a> Pending<'a> {
    #[inline]
    pub fn begin(upstream: &'a Upstream, origin: &'a Origin, endpoint: &Rc<Endpoint>) -> Option<Box<Self>> {
        (upstream.has_members() || origin.address_count() > 1).then(|| {
            endpoint.health.in_flight.fetch_add(1, Ordering::Relaxed);
            Box::new(Self { upstream, origin, endpoint: endpoint.clone(), since: Some(Moment::now()) })
        })
    }

    /// Another address has taken the connection.
    pub fn move_to(&mut self, endpoint: &Rc<Endpoint>) {
        endpoint.health.in_flight.fetch_add(1, Ordering::Relaxed);
        std::mem::replace(&mut self.endpoint, endpoint.clone()).health.in_flight.fetch_sub(1, Ordering::Relaxed);
    }

    /// Connecting has already noted which addresses it could not reach.
    pub fn end_unconnected(&mut self) {
        self.since = None;
        self.origin.health.failed.inc();
    }

    pub fn end<T>(&mut self, outcome: &Result<Response<T>, Box<SendError>>) {
        self.since = None;
        match outcome {
            Ok(response) if matches!(response.status().as_u16(), 502..=504) => self.fail(),
            Ok(_) => {
                self.origin.health.answered.inc();
                self.endpoint.health.on_answered();
            }
            Err(error) if error.failure.cause.side() == Side::Upstream => self.fail(),
            Err(_) => {}
        }
    }

    #[cold]
    fn fail(&self) {
        self.origin.health.failed.inc();
        let do_others_answer = self.upstream.do_others_answer(self.origin, &self.endpoint);
        if self.endpoint.health.on_failed(do_others_answer, Instant::now()) {
            let (upstream, address) = (&self.endpoint.label.name, self.endpoint.address);
            tracing::warn!(upstream, %address, "setting aside an address that keeps failing while others answer");
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.endpoint.health.in_flight.fetch_sub(1, Ordering::Relaxed);
        if self.since.is_some_and(|since| since + GIVEN_UP_AFTER <= Moment::now()) {
            self.fail();
        }
    }
}
