//! The body that the client gets. It carries the request's transaction, and ends that with its last piece.

use std::task::{Context, Poll, ready};

use super::transaction::Transaction;
use super::tunnel::Tunnel;
use crate::failure::Failure;
use crate::http1::encoder::write_head_end;
use crate::message::{Body, Fields, Piece, Transfer};
use crate::telemetry::Record;
use crate::upstream::ReplyBody;

pub struct Outgoing {
    body: ReplyBody,
    /// It ends before the last piece is written, so that a client who has its reply finds its places free and its request
    /// counted.
    transaction: Option<Box<Transaction>>,
}

impl Outgoing {
    #[inline]
    pub(super) fn new(body: ReplyBody, mut transaction: Box<Transaction>) -> Self {
        // Nobody asks for a body that is empty. A WebSocket has none, and has only begun.
        if matches!(body, ReplyBody::Own(_)) || (body.is_done() && !matches!(body, ReplyBody::Upgraded(_))) {
            transaction.complete();
        }
        Self { body, transaction: Some(transaction) }
    }

    /// `None` once the request has ended.
    #[inline]
    pub fn record(&mut self) -> Option<&mut Record> {
        self.transaction.as_mut().map(|transaction| &mut transaction.record)
    }

    /// Ends the request, as one to which nothing more is owed.
    #[inline]
    pub fn complete(&mut self) {
        if let Some(mut transaction) = self.transaction.take() {
            transaction.complete();
        }
    }

    pub fn keep(&mut self) {
        self.body.keep();
    }

    /// For a 101. The tunnel takes its `head`, which lacks only its end.
    pub fn take_tunnel(&mut self, head: &mut Vec<u8>) -> Option<Box<Tunnel>> {
        let ReplyBody::Upgraded(upstream) = std::mem::take(&mut self.body) else { return None };
        write_head_end(head, None);
        Some(Tunnel::new(std::mem::take(head), *upstream, self.transaction.take()?))
    }

    /// The trailers that tell a gRPC client why its reply ends here.
    pub fn end_with_status(&mut self, failure: &Failure) -> Option<Fields> {
        self.body = ReplyBody::default();
        Some(super::own_reply::grpc_status(failure.cause, self.record()?))
    }
}

impl Body for Outgoing {
    #[inline]
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let Some(transaction) = &mut self.transaction else { return Poll::Ready(Ok(None)) };
        let Transaction { record, observation, .. } = &mut **transaction;
        record.download_wait.stop();
        let transfer = if observation.is_some() { Transfer::Copy } else { transfer };
        let piece = ready!(self.body.poll_piece(cx, transfer)).inspect_err(|failure| record.fail(failure.clone()))?;
        if let Some((observation, piece)) = observation.as_ref().zip(piece.as_ref()) {
            observation.on_piece(piece);
        }
        record.bytes_out += piece.as_ref().map_or(0, Piece::length);
        if matches!(piece, None | Some(Piece::Trailers(_))) || self.body.is_done() {
            self.complete();
        }
        Poll::Ready(Ok(piece))
    }

    #[inline]
    fn remaining(&self) -> Option<u64> {
        self.body.remaining()
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.body.is_done()
    }
}
