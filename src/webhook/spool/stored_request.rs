//! A stored webhook as a request. Its body is read from the store as the source takes it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use http::Version;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::watch;

use super::Spool;
use super::error::Error;
use super::source::Source;
use super::store::{Durability, Entry, Store};
use crate::failure::Cause;
use crate::message::{Frames, RequestHead, name};
use crate::upstream::RequestBody;

pub struct StoredRequest {
    pub head: RequestHead,
    id: i64,
    length: u64,
    first_piece: Bytes,
}

impl StoredRequest {
    /// `None` if it is damaged.
    pub fn read(store: &Store, entry: &Entry) -> Result<Option<Self>, Error> {
        let (id, length) = (entry.id, entry.body_bytes);
        let first_piece = if length == 0 { Some(Bytes::new()) } else { store.body_piece(id, 0)? };
        let (Some(mut fields), Some(first_piece)) = (store.fields(id)?, first_piece) else { return Ok(None) };
        fields.set(name::CONTENT_LENGTH, length.to_string());
        let method = entry.envelope.method.parse().ok();
        let head = method.and_then(|method| RequestHead::new(method, &entry.envelope.target, Version::HTTP_11, fields));
        Ok(head.map(|head| Self { head, id, length, first_piece }))
    }

    /// Also gives how many bytes of it have yet to be taken. That channel closes when the upload ends.
    pub fn body(&self, spool: Arc<Spool>, source: Arc<Source>) -> (RequestBody, watch::Receiver<u64>) {
        let id = self.id;
        let rest = stream::try_unfold(self.first_piece.len() as u64, move |offset| {
            let (spool, source) = (spool.clone(), source.clone());
            async move {
                let piece =
                    spool.run_for(&source, Durability::Written, move |store| store.body_piece(id, offset)).await;
                let piece = piece.ok().flatten().ok_or(Cause::SpoolUnavailable)?;
                Ok(Some((piece.clone(), offset + piece.len() as u64)))
            }
        });
        let pieces = stream::iter([Ok(self.first_piece.clone())]).chain(rest).boxed_local();
        let (left, progress) = watch::channel(self.length);
        (Box::new(Frames(StoredBody { pieces, left })), progress)
    }
}

struct StoredBody {
    pieces: LocalBoxStream<'static, Result<Bytes, Cause>>,
    left: watch::Sender<u64>,
}

impl Body for StoredBody {
    type Data = Bytes;
    type Error = Cause;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        let piece = ready!(self.pieces.poll_next_unpin(cx)?);
        self.left.send_modify(|left| *left = left.saturating_sub(piece.as_ref().map_or(0, Bytes::len) as u64));
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(*self.left.borrow())
    }
}
