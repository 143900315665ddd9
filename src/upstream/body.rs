//! A reply's body, whichever protocol brings it.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::{http1, http2};
use crate::failure::Failure;

/// Dropping it before its end closes the connection, or resets the stream.
pub enum ResponseBody {
    Whole(Bytes),
    Http1(Box<http1::Streaming>),
    Http2(Box<http2::Streaming>),
    /// No body, but a connection that now speaks WebSocket.
    Upgraded(Box<http1::Download>),
    /// From the router's own disk.
    Local(Pin<Box<dyn Body<Data = Bytes, Error = Failure>>>),
}

impl Default for ResponseBody {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl From<http1::Received> for ResponseBody {
    #[inline]
    fn from(received: http1::Received) -> Self {
        match received {
            http1::Received::Whole(bytes) => Self::Whole(bytes),
            http1::Received::Streaming(body) => Self::Http1(body),
            http1::Received::Upgraded(connection) => Self::Upgraded(connection),
        }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Failure;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        match self.get_mut() {
            Self::Whole(bytes) if !bytes.is_empty() => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Whole(_) | Self::Upgraded(_) => Poll::Ready(None),
            Self::Http1(body) => body.poll_frame(cx),
            Self::Http2(body) => body.poll_frame(cx),
            Self::Local(body) => body.as_mut().poll_frame(cx),
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2(body) => body.is_end_stream(),
            Self::Upgraded(_) => true,
            Self::Local(body) => body.is_end_stream(),
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let remaining = match self {
            Self::Whole(bytes) => Some(bytes.len() as u64),
            Self::Http1(body) => body.remaining(),
            Self::Http2(body) => body.remaining(),
            Self::Upgraded(_) => Some(0),
            Self::Local(body) => body.size_hint().exact(),
        };
        remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}
