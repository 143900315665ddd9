//! What is known about one request, from its arrival to its log line.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, HeaderValue, Method, Version};

use super::attempt::Attempt;
use super::tally::RouteTally;
use super::traces::Span;
use crate::failure::Failure;

pub static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The request's texts, in the order that they are stored.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Client,
    Target,
    Referer,
    UserAgent,
    ForwardedFor,
    Host,
}

pub(super) const FIELDS: usize = Field::Host as usize + 1;

pub struct Record {
    pub(super) method: Method,
    pub(super) version: Version,
    /// Copies, end to end. A reference to a header would keep the connection's whole read buffer alive.
    pub(super) texts: Vec<u8>,
    pub(super) ends: [usize; FIELDS],
    pub(super) id: Option<HeaderValue>,
    /// Only if something needs timings.
    pub(super) started: Option<Instant>,
    pub(super) response_time: Option<Duration>,
    pub(super) route: Option<Rc<RouteLabel>>,
    pub(super) span: Option<Box<Span>>,
    /// Zero until the reply begins.
    pub(super) status: u16,
    pub failure: Option<Box<Failure>>,
    pub attempt: Attempt,
    /// Only if the request has a body, or has become a WebSocket.
    pub upload: Option<Rc<UploadProgress>>,
    pub bytes_out: u64,
}

/// How far a request's body has come. The body itself goes its own way, and may outlast the record.
#[derive(Default)]
pub struct UploadProgress {
    pub bytes: Cell<u64>,
    pub is_complete: Cell<bool>,
}

/// How a route appears in logs and metrics.
pub struct RouteLabel {
    pub name: String,
    pub is_logged: bool,
    /// Only with the admin port on.
    pub(super) tally: Option<RouteTally>,
}

impl Record {
    #[inline]
    pub(super) fn text(&self, field: Field) -> &[u8] {
        let start = (field as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.texts[start..self.ends[field as usize]]
    }

    /// The id that came with the request, or a new one.
    pub fn id(&mut self) -> &HeaderValue {
        self.id.get_or_insert_with(|| {
            let mut random = fastrand::u128(..);
            let digits = [(); 32].map(|()| {
                random = random.rotate_left(4);
                b"0123456789abcdef"[(random & 15) as usize]
            });
            HeaderValue::from_bytes(&digits).unwrap_or(HeaderValue::from_static("-"))
        })
    }

    /// The first failure is the cause; what follows is its effect.
    pub fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert_with(|| failure.into());
    }

    #[inline]
    pub(super) fn tally(&self) -> Option<&RouteTally> {
        self.route.as_ref()?.tally.as_ref()
    }

    /// The reply begins.
    #[inline]
    pub fn responded(&mut self, status: u16) {
        self.status = status;
        self.response_time = self.started.map(|started| started.elapsed());
        if let Some(tally) = self.tally() {
            tally.on_responded(self);
        }
    }

    /// The request has its route, or is known to have none.
    #[inline]
    pub fn routed(&mut self, label: &Rc<RouteLabel>) {
        if let Some(tally) = &label.tally {
            tally.on_routed();
        }
        self.route = Some(label.clone());
    }

    /// The headers that pass the request's trace on, if traces are on.
    #[inline]
    pub fn trace_headers(&self) -> Option<Box<HeaderMap>> {
        self.span.as_ref().map(|span| span.headers().into())
    }

    #[inline]
    pub(super) fn bytes_in(&self) -> u64 {
        self.upload.as_ref().map_or(0, |upload| upload.bytes.get())
    }

    pub(super) fn route_name(&self) -> &str {
        self.route.as_ref().map_or("", |route| &route.name)
    }

    pub(super) fn upstream_name(&self) -> Option<&str> {
        self.attempt.upstream.as_ref().map(|label| label.name.as_str())
    }

    /// Where the failure happened or, without one, where the request went.
    pub(super) fn upstream_address(&self) -> Option<Cow<'_, str>> {
        match self.failure.as_ref().and_then(|failure| failure.address) {
            Some(failed_at) => Some(failed_at.to_string().into()),
            None => self.attempt.upstream.as_ref()?.address.as_deref().map(Cow::from),
        }
    }

    pub(super) fn protocol(&self) -> &'static str {
        match self.version {
            Version::HTTP_10 => "HTTP/1.0",
            Version::HTTP_2 => "HTTP/2.0",
            _ => "HTTP/1.1",
        }
    }
}
