//! What is known about one request, from its arrival to its log line.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::{HeaderMap, Method, Version};

use super::attempt::{Attempt, UpstreamLabel};
use super::route_label::{RouteLabel, RouteTally};
use super::stopwatch::Stopwatch;
use super::traces::Span;
use super::webhook_note::{Fate, WebhookNote};
use crate::failure::{Cause, Failure, Side};
use crate::health::SLOW;
use crate::message::{Fields, RequestId, name};
use crate::net::alarm::Moment;

/// The request's texts, in the order that they are stored.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Client,
    Target,
    Referer,
    UserAgent,
    ForwardedFor,
    Host,
    RequestId,
}

pub(super) const FIELDS: usize = Field::RequestId as usize + 1;

pub struct Record {
    pub(super) method: Method,
    pub(super) version: Version,
    /// Copies, end to end. A reply may last for hours, and the request's head is not kept for that long.
    pub(super) texts: Vec<u8>,
    pub(super) ends: [usize; FIELDS],
    pub(super) id: Option<RequestId>,
    /// Whether every request has an id from its start, as the log's format decides.
    pub(super) shares_id: bool,
    /// Only if the upstream's reply had an id that is not ours.
    pub(super) upstreams_id: Option<Box<[u8]>>,
    /// On the coarse clock, which costs nothing to read.
    pub(super) arrived: Moment,
    /// Only if something needs timings, or the request has turned out slow.
    pub(super) started: Option<Instant>,
    pub(super) response_time: Option<Duration>,
    pub(super) route: Option<Rc<RouteLabel>>,
    pub(super) span: Option<Box<Span>>,
    /// Zero until the reply begins.
    pub(super) status: u16,
    pub failure: Option<Box<Failure>>,
    /// The last one, if the request has gone to several upstreams.
    pub attempt: Attempt,
    pub fallback: Option<Box<Fallback>>,
    pub webhook: Option<Box<WebhookNote>>,
    /// Only if the request has a body, or has become a WebSocket.
    pub upload: Option<Rc<UploadProgress>>,
    pub bytes_out: u64,
    /// It runs while the router's and the route's limits hold the request back.
    pub queue_wait: Stopwatch,
    /// It runs while the client has no room for more of the reply.
    pub download_wait: Stopwatch,
}

/// `onError` has handed the request to another route.
pub struct Fallback {
    pub route: String,
    /// The upstream that was asked before that.
    pub first_upstream: Option<Rc<UpstreamLabel>>,
    /// Why the other route had no answer either.
    pub failure: Option<Failure>,
}

/// How far a request's body has come. The body itself goes its own way, and may outlast the record.
#[derive(Default)]
pub struct UploadProgress {
    pub bytes: Cell<u64>,
    pub is_complete: Cell<bool>,
    /// It runs while the upstream could take more, and the client has sent none.
    pub waiting: Stopwatch,
    pub custody: Cell<Custody>,
}

/// Whom a request with a body depends on, while it has no reply.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Custody {
    /// It ends when its client leaves.
    #[default]
    Client,
    /// It is a webhook, which the router sees through.
    Router,
    /// It is a webhook that waits for the spool's disk, within the room that is kept for those.
    Spool,
}

impl Record {
    #[inline]
    pub(super) fn text(&self, field: Field) -> &[u8] {
        let start = (field as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.texts[start..self.ends[field as usize]]
    }

    /// For a target that a `Uri` cannot hold.
    pub fn replace_target(&mut self, target: &[u8]) {
        let (old_length, end) = (self.text(Field::Target).len(), self.ends[Field::Target as usize]);
        self.texts.splice(end - old_length..end, target.iter().copied());
        self.ends[Field::Target as usize..].iter_mut().for_each(|end| *end = *end - old_length + target.len());
    }

    /// The id that came with the request, or a new one.
    pub fn id(&mut self) -> &RequestId {
        let sent = &self.texts[self.ends[Field::RequestId as usize - 1]..];
        self.id.get_or_insert_with(|| RequestId::parse(sent).unwrap_or_else(RequestId::random))
    }

    /// The id that the upstream gets, so that both logs have it.
    #[inline]
    pub fn id_for_upstream(&mut self) -> Option<RequestId> {
        self.shares_id.then(|| self.id().clone())
    }

    pub fn id_text(&mut self) -> String {
        self.id().to_string()
    }

    /// It is empty if the request has needed no id so far.
    pub fn known_id_text(&self) -> String {
        self.id.as_ref().map(RequestId::to_string).unwrap_or_default()
    }

    /// Its failure, unless that is the client's doing.
    #[inline]
    pub(super) fn fault(&self) -> Option<&Failure> {
        self.failure.as_deref().filter(|failure| failure.cause.side() != Side::Client)
    }

    /// Whether it gets a warning, which is written even with the access log off.
    #[inline]
    pub(super) fn needs_attention(&self) -> bool {
        self.fault().is_some() || self.is_undelivered_webhook()
    }

    /// Whether it is a webhook that its source has not taken, or may not have.
    #[inline]
    fn is_undelivered_webhook(&self) -> bool {
        self.webhook.as_ref().is_some_and(|note| note.fate().is_some_and(|fate| fate != Fate::Delivered))
    }

    /// Puts the id into a reply's head. An id that the upstream has put there becomes the request's, unless that has one
    /// already, so that the same id finds it in both logs.
    pub(super) fn show_id(&mut self, fields: &mut Fields) {
        if let Some(theirs) = fields.get(name::X_REQUEST_ID) {
            if self.id.is_none() && self.text(Field::RequestId).is_empty() {
                self.id = RequestId::parse(theirs);
            }
            self.upstreams_id = (self.id().as_bytes() != theirs).then(|| theirs.into());
        }
        fields.set(name::X_REQUEST_ID, self.id().as_bytes());
    }

    /// Whether someone may ask what became of the request: it has failed, or got an error, or was slow. A client that
    /// leaves is nothing unusual.
    #[inline]
    pub(super) fn is_notable(&self) -> bool {
        let has_failed = self.failure.as_ref().is_some_and(|failure| failure.cause != Cause::ClientGone);
        has_failed
            || self.is_slow()
            || self.is_undelivered_webhook()
            || (self.status >= 400 && self.status != Cause::ClientGone.status())
    }

    #[inline]
    pub fn is_slow(&self) -> bool {
        self.response_time.is_some_and(|time| time >= SLOW)
    }

    /// The time to the reply's head, without the waits that were not for the upstream.
    #[inline]
    pub fn upstream_time(&self) -> Option<Duration> {
        Some(self.response_time?.saturating_sub(self.upload_wait() + self.queue_wait.total()))
    }

    #[inline]
    pub(super) fn upload_wait(&self) -> Duration {
        self.upload.as_ref().map_or(Duration::ZERO, |upload| upload.waiting.total())
    }

    /// Zero until the reply begins.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The status to log once the request has ended. Without a reply, it is that of the failure.
    pub fn final_status(&self) -> u16 {
        match (self.status, &self.failure) {
            (0, Some(failure)) => failure.cause.status().as_u16(),
            (0, None) => Cause::ClientGone.status().as_u16(),
            (status, _) => status,
        }
    }

    /// `onError` hands the request to another route.
    pub fn fall_back(&mut self, route: &str) {
        let first_upstream = self.attempt.upstream.take();
        self.fallback = Some(Box::new(Fallback { route: route.into(), first_upstream, failure: None }));
    }

    /// The fallback cannot have the request after all.
    pub fn cancel_fallback(&mut self) {
        if let Some(fallback) = self.fallback.take() {
            self.attempt.upstream = fallback.first_upstream;
        }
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
    pub(super) fn note_response(&mut self, status: u16) {
        self.status = status;
        if self.started.is_none() && self.arrived.elapsed() >= SLOW {
            self.started = Instant::now().checked_sub(self.arrived.elapsed());
        }
        self.response_time = self.started.map(|started| started.elapsed());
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

    #[inline]
    pub(super) fn is_logged(&self) -> bool {
        self.route.as_ref().is_none_or(|route| route.is_logged)
    }

    pub fn route_name(&self) -> &str {
        self.route.as_ref().map_or("", |route| &route.name)
    }

    /// The last upstream that the request went to.
    pub fn upstream_name(&self) -> Option<&str> {
        self.attempt.upstream.as_deref().or_else(|| self.first_upstream()).map(|label| label.name.as_str())
    }

    /// The address of that upstream.
    pub fn upstream_address(&self) -> Option<Cow<'_, str>> {
        match (&self.fallback, &self.attempt.upstream) {
            (Some(fallback), Some(label)) => address(label, fallback.failure.as_ref()),
            _ => self.failed_upstream()?.1,
        }
    }

    /// The name and address of the upstream that `failure` is about, which is not that of a fallback.
    pub fn failed_upstream(&self) -> Option<(&str, Option<Cow<'_, str>>)> {
        let label = if self.fallback.is_some() { self.first_upstream() } else { self.attempt.upstream.as_deref() }?;
        Some((&label.name, address(label, self.failure.as_deref())))
    }

    fn first_upstream(&self) -> Option<&UpstreamLabel> {
        self.fallback.as_ref()?.first_upstream.as_deref()
    }

    pub(super) fn protocol(&self) -> &'static str {
        match self.version {
            Version::HTTP_10 => "HTTP/1.0",
            Version::HTTP_2 => "HTTP/2.0",
            _ => "HTTP/1.1",
        }
    }
}

/// Where the failure happened or, without one, where the request went.
fn address<'a>(label: &'a UpstreamLabel, failure: Option<&Failure>) -> Option<Cow<'a, str>> {
    match failure.and_then(|failure| failure.address) {
        Some(failed_at) => Some(failed_at.to_string().into()),
        None => label.address.as_deref().map(Cow::from),
    }
}
