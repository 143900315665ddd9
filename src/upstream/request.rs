//! A request as an upstream gets it: the client's own head, borrowed, and what differs from that.

use std::borrow::Cow;
use std::pin::Pin;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, header};
use hyper::body::Body;
use smallvec::SmallVec;

use super::diversion::Diversion;
use crate::failure::Cause;
use crate::fields::is_hop_by_hop;

/// A request's body. Its errors are the client's doing.
pub type RequestBody = Pin<Box<dyn Body<Data = Bytes, Error = Cause>>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    /// HTTP/1.1, with an upgrade.
    WebSocket,
    /// HTTP/2, which only native gRPC uses.
    Grpc,
}

/// A field that replaces the client's or, without a value, removes it.
type Change<'a> = (&'a HeaderName, Option<Cow<'a, HeaderValue>>);

/// The head is never consumed, so a second attempt, a fallback route and the reply can all still read it.
pub struct Request<'a> {
    pub head: &'a Parts,
    /// The path and query to send.
    pub target: &'a str,
    pub protocol: Protocol,
    /// The client's fields that its `Connection` names.
    pub dropped: &'a [HeaderName],
    changed: SmallVec<[Change<'a>; 6]>,
    /// The `length_bit` of each changed name. Every field is held against those names, and this rules most out at once.
    changed_lengths: u32,
    /// The token of the address that the client is pinned to.
    pub pinned: Option<&'a str>,
    pub diversion: Option<&'a Diversion>,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(head: &'a Parts, target: &'a str, protocol: Protocol) -> Self {
        Self {
            head,
            target,
            protocol,
            dropped: &[],
            changed: SmallVec::new(),
            changed_lengths: 0,
            pinned: None,
            diversion: None,
        }
    }

    /// Sets a field or, without a value, removes it. The last change to a name wins.
    #[inline]
    pub fn set(&mut self, name: &'a HeaderName, value: Option<Cow<'a, HeaderValue>>) {
        match self.position_of_change(name) {
            Some(position) => self.changed[position].1 = value,
            None => self.changed.push((name, value)),
        }
        self.changed_lengths |= length_bit(name);
    }

    /// Whether the router, and not the client, decides on this field.
    #[inline]
    pub fn is_changed(&self, name: &HeaderName) -> bool {
        self.position_of_change(name).is_some()
    }

    #[inline]
    fn position_of_change(&self, name: &HeaderName) -> Option<usize> {
        if self.changed_lengths & length_bit(name) == 0 {
            return None;
        }
        self.changed.iter().position(|(known, _)| *known == name)
    }

    /// The client's field of this name, unless it is about the client's connection alone.
    pub fn clients_field(&self, name: &HeaderName) -> Option<&'a HeaderValue> {
        self.head.headers.get(name).filter(|_| !self.dropped.contains(name))
    }

    /// The value that the upstream gets for a name.
    pub fn field(&self, name: &HeaderName) -> Option<&HeaderValue> {
        self.fields().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// The fields to send, but for those of the body's framing, which the sender knows best.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        let changed = self.changed.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        let kept = self
            .head
            .headers
            .iter()
            .filter(|(name, _)| !is_hop_by_hop(name) && !self.dropped.contains(name) && !self.is_changed(name));
        changed.chain(kept).filter(|(name, _)| !matches!(**name, header::CONTENT_LENGTH | header::TRANSFER_ENCODING))
    }
}

#[inline]
fn length_bit(name: &HeaderName) -> u32 {
    1 << (name.as_str().len() % 32)
}

/// Whether it does no harm to send a request twice. A PUT does: Argo's `resubmit` is one.
#[inline]
pub fn is_repeatable(method: &Method, body: &Option<RequestBody>) -> bool {
    body.is_none() && matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
}
