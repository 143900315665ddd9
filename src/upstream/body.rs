//! A reply's body, wherever it comes from.

use std::task::{Context, Poll};

use bytes::Bytes;

use super::http1::Download;
use crate::failure::Failure;
use crate::message::{Body, Piece, Transfer};
use crate::net::Buffer;

/// Dropping it before its end closes the connection, or resets the stream.
pub enum ReplyBody {
    /// The router's own.
    Own(Bytes),
    /// All of it has come with its head.
    Whole(Buffer),
    Stream(Box<dyn Body>),
    /// No body, but a connection that now speaks WebSocket.
    Upgraded(Box<Download>),
}

impl Default for ReplyBody {
    fn default() -> Self {
        Self::Whole(Buffer::default())
    }
}

impl ReplyBody {
    /// For a taker that may wait before it takes the first piece.
    pub fn keep(&mut self) {
        if let Self::Whole(data) = self {
            data.keep();
        }
    }
}

impl Body for ReplyBody {
    #[inline]
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let data = match self {
            Self::Own(bytes) => std::mem::take(bytes).into(),
            Self::Whole(data) => std::mem::take(data),
            Self::Stream(body) => return body.poll_piece(cx, transfer),
            Self::Upgraded(_) => Buffer::default(),
        };
        Poll::Ready(Ok((!data.is_empty()).then_some(Piece::Data(data))))
    }

    #[inline]
    fn remaining(&self) -> Option<u64> {
        match self {
            Self::Own(bytes) => Some(bytes.len() as u64),
            Self::Whole(data) => Some(data.len() as u64),
            Self::Stream(body) => body.remaining(),
            Self::Upgraded(_) => Some(0),
        }
    }

    #[inline]
    fn is_done(&self) -> bool {
        if let Self::Stream(body) = self { body.is_done() } else { self.remaining() == Some(0) }
    }
}
