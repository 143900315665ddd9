//! A file's bytes, held to the length that the reply has announced.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tower_http::services::fs::ServeFileSystemResponseBody;

use crate::failure::{Cause, Failure};

/// The file may grow or shrink while it is being sent.
pub struct FileBody {
    chunks: ServeFileSystemResponseBody,
    remaining: u64,
}

impl FileBody {
    pub fn new(chunks: ServeFileSystemResponseBody, length: u64) -> Self {
        Self { chunks, remaining: length }
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let frame = ready!(Pin::new(&mut self.chunks).poll_frame(cx)).transpose();
        let frame = frame.map_err(|error| Cause::FileUnreadable.because(&error))?;
        let data = frame.and_then(|frame| frame.into_data().ok());
        let mut data = data.ok_or_else(|| Cause::FileUnreadable.with("it became shorter while it was being sent"))?;
        data.truncate(usize::try_from(self.remaining).unwrap_or(usize::MAX));
        self.remaining -= data.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}
