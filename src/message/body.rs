//! The body of a request or a reply, as pieces that are pulled one at a time.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::Frame;

use super::fields::Fields;
use crate::failure::Failure;
use crate::net::Buffer;
use crate::platform::Pipe;

pub enum Piece {
    Data(Buffer),
    /// Data that has stayed in the kernel.
    Piped(Pipe),
    /// Nothing follows these.
    Trailers(Box<Fields>),
}

/// What the taker of a piece can do with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    /// It needs to see the bytes.
    Copy,
    /// It passes them to a plain socket, so a pipe will do.
    Splice,
}

pub trait Body {
    /// `None` at the end.
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>>;

    /// How many bytes are left, if that is known.
    fn remaining(&self) -> Option<u64>;

    /// Whether it is known that no piece is left.
    fn is_done(&self) -> bool;
}

impl Piece {
    /// How many bytes of the body it holds.
    #[inline]
    pub fn length(&self) -> u64 {
        match self {
            Self::Data(data) => data.len() as u64,
            Self::Piped(pipe) => pipe.held() as u64,
            Self::Trailers(_) => 0,
        }
    }
}

impl From<Frame<Bytes>> for Piece {
    fn from(frame: Frame<Bytes>) -> Self {
        match frame.into_data() {
            Ok(data) => Self::Data(data.into()),
            Err(other) => Self::Trailers(other.trailers_ref().map(Fields::from).unwrap_or_default().into()),
        }
    }
}

/// The next piece, as bytes or trailers.
pub async fn next_piece(body: &mut (impl Body + ?Sized)) -> Result<Option<Piece>, Failure> {
    poll_fn(|cx| body.poll_piece(cx, Transfer::Copy)).await
}

/// The next piece, for hyper.
pub fn poll_frame(
    body: &mut (impl Body + ?Sized),
    cx: &mut Context<'_>,
) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
    let frame = ready!(body.poll_piece(cx, Transfer::Copy))?.and_then(|piece| match piece {
        Piece::Data(data) => Some(Frame::data(data.into_bytes())),
        Piece::Trailers(trailers) => Some(Frame::trailers(trailers.into_map())),
        Piece::Piped(_) => None,
    });
    Poll::Ready(frame.map(Ok))
}

/// A body in hyper's form.
pub struct Frames<B>(pub B);

impl<B: hyper::body::Body<Data = Bytes, Error: Into<Failure>> + Unpin> Body for Frames<B> {
    fn poll_piece(&mut self, cx: &mut Context<'_>, _: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let frame = ready!(Pin::new(&mut self.0).poll_frame(cx));
        Poll::Ready(frame.transpose().map(|frame| frame.map(Piece::from)).map_err(Into::into))
    }

    fn remaining(&self) -> Option<u64> {
        self.0.size_hint().exact()
    }

    fn is_done(&self) -> bool {
        self.0.is_end_stream()
    }
}
