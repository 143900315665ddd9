//! Taking an HTTP/1 connection from hyper in the middle of a reply. This is the one place that leans on hyper's inner order.
//!
//! The invariant: a relay may write only when hyper holds no unwritten byte, and will make none.
//! - hyper encodes a reply's head, and each frame of its body, as soon as it gets them. Each frame is a whole chunk.
//! - Once a body has offered its relay, it is pending for ever, so hyper encodes nothing more.
//! - hyper flushes its socket only after it has written all that it has encoded.
//!
//! So the first flush after the offer marks the moment. What hyper has read past the request goes back into the socket.
//! tests/router/relay.rs checks this with a full socket buffer and with pipelined requests.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use crate::failure::Failure;
use crate::proxy::{Relay, ReplyBody};

#[derive(Default)]
pub struct Handover(RefCell<Option<Offer>>);

struct Offer {
    relay: Box<Relay>,
    is_flushed: bool,
}

impl Handover {
    /// Gives the reply back if it cannot be relayed yet.
    fn offer(&self, reply: ReplyBody) -> Option<ReplyBody> {
        let offer = |relay: Relay| *self.0.borrow_mut() = Some(Offer { relay: relay.into(), is_flushed: false });
        reply.into_relay().map(offer).err()
    }

    #[inline]
    pub fn on_flushed(&self) {
        if let Some(offer) = &mut *self.0.borrow_mut() {
            offer.is_flushed = true;
        }
    }

    /// The relay, once hyper is out of its way.
    #[inline]
    pub fn take(&self) -> Option<Box<Relay>> {
        self.0.borrow_mut().take_if(|offer| offer.is_flushed).map(|offer| offer.relay)
    }
}

/// A reply's body as hyper's HTTP/1 server gets it.
pub struct Http1Body {
    /// `None` once it has been offered.
    reply: Option<ReplyBody>,
    /// Only if the reply is to leave hyper.
    handover: Option<Rc<Handover>>,
}

impl Http1Body {
    #[inline]
    pub fn staying(reply: ReplyBody) -> Self {
        Self { reply: Some(reply), handover: None }
    }

    /// What came with the head still goes through hyper, so that both are one write.
    pub fn leaving(reply: ReplyBody, handover: &Rc<Handover>) -> Self {
        Self { reply: Some(reply), handover: Some(handover.clone()) }
    }

    /// hyper never asks for the body of a 101, so this one is offered at once.
    pub fn upgrading(reply: ReplyBody, handover: &Handover) -> Self {
        Self { reply: handover.offer(reply), handover: None }
    }
}

impl Body for Http1Body {
    type Data = Bytes;
    type Error = Failure;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Self { reply, handover } = self.get_mut();
        if let Some(handover) = handover {
            *reply = reply.take().and_then(|reply| handover.offer(reply));
        }
        reply.as_mut().map_or(Poll::Pending, |reply| Pin::new(reply).poll_frame(cx))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.reply.as_ref().is_some_and(Body::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.reply.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}
