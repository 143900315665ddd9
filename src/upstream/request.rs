//! A request as an upstream gets it: the client's own head, borrowed, and what differs from that.

use http::Method;

use super::connect_deadline::ConnectDeadline;
use crate::message::{Body, Name, NameSet, RequestHead, name, write_field};

/// A request's body. Its errors are the client's doing.
pub type RequestBody = Box<dyn Body>;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    /// HTTP/1.1, with an upgrade.
    WebSocket,
    /// HTTP/2, which only native gRPC uses.
    Grpc,
}

/// The head is never consumed, so a second attempt, a fallback route and the reply can all still read it.
pub struct Request<'a> {
    pub head: &'a RequestHead,
    /// The path and query to send.
    pub target: &'a str,
    pub protocol: Protocol,
    /// Fields that replace the client's or, without a value, remove them.
    changed: Vec<(Name<'a>, Option<&'a [u8]>)>,
    /// Every field is held against the changed names. These two settle that at once for most: the known ones among them,
    /// and the `length_bit` of each.
    changed_known: NameSet,
    changed_lengths: u32,
    /// The token of the address that the client is pinned to.
    pub pinned: Option<&'a str>,
    pub connect_deadline: Option<&'a ConnectDeadline>,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(head: &'a RequestHead, target: &'a str, protocol: Protocol) -> Self {
        let (changed, changed_known, changed_lengths) = (Vec::with_capacity(5), name::FRAMING.with(name::TRAILER), 0);
        Self { head, target, protocol, changed, changed_known, changed_lengths, pinned: None, connect_deadline: None }
    }

    /// Sets a field or, without a value, removes it. The last change to a name wins. The body's framing is the sender's
    /// business, and cannot be set.
    #[inline(always)]
    pub fn set(&mut self, name: Name<'a>, value: Option<&'a [u8]>) {
        if self.changed_known.contains(name) {
            self.forget(name);
        }
        if !name::FRAMING.contains(name) {
            self.changed.push((name, value));
        }
        self.changed_known = self.changed_known.with(name);
        self.changed_lengths |= length_bit(name);
    }

    #[cold]
    fn forget(&mut self, name: Name<'_>) {
        self.changed.retain(|(known, _)| *known != name);
    }

    /// Whether the router, and not the client, decides on this field. Many frameworks read `X_User` as `X-User`, so that
    /// holds for both spellings.
    #[inline]
    pub fn is_changed(&self, name: Name<'_>) -> bool {
        if name.is_known() {
            return self.changed_known.contains(name);
        }
        self.changed_lengths & length_bit(name) != 0 && self.changed.iter().any(|(known, _)| known.resembles(name))
    }

    /// The value that the upstream gets for a name.
    pub fn field(&self, name: Name<'_>) -> Option<&[u8]> {
        self.fields().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// The client's trailers that go on.
    pub fn trailers(&self) -> impl Iterator<Item = Name<'_>> {
        self.head.fields.announced_trailers().filter(|name| !self.is_changed(*name))
    }

    /// The fields to send, but for those of the body's framing.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (Name<'_>, &[u8])> {
        self.own_fields().chain(self.head.fields.end_to_end().filter(|(name, _)| !self.is_changed(*name)))
    }

    /// Appends those as HTTP/1 has them.
    #[inline]
    pub fn write_fields(&self, out: &mut Vec<u8>) {
        self.own_fields().for_each(|(name, value)| write_field(out, name, value));
        self.head.fields.write_lines(out, |name, is_hop_by_hop| !is_hop_by_hop && !self.is_changed(name));
    }

    #[inline]
    fn own_fields(&self) -> impl Iterator<Item = (Name<'_>, &[u8])> {
        self.changed.iter().filter_map(|(name, value)| Some((*name, (*value)?)))
    }
}

#[inline]
fn length_bit(name: Name<'_>) -> u32 {
    1 << (name.as_bytes().len() % 32)
}

/// Whether it does no harm to send a request twice. A PUT does: Argo's `resubmit` is one.
#[inline]
pub fn is_repeatable(method: &Method, body: &Option<RequestBody>) -> bool {
    body.is_none() && is_read_only(method)
}

#[inline]
pub fn is_read_only(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
}
