//! The rest of a reply that did not come whole with its head.

use std::task::{Context, Poll, ready};

use super::download::Download;
use super::duplex::Duplex;
use crate::failure::{Cause, Failure};
use crate::message::{Body, Piece, Transfer};
use crate::net::Buffer;
use crate::pump::Reader;

pub struct Streaming {
    /// The data that came with the head.
    start: Option<Box<Buffer>>,
    reader: Reader,
    /// Until the body's end.
    link: Option<Link>,
}

/// Whether the connection only brings the reply by now, or still carries the request as well.
pub(super) enum Link {
    Download(Download),
    Duplex(Duplex),
}

impl Streaming {
    pub(super) fn new(mut start: Buffer, reader: Reader, link: Link) -> Box<Self> {
        start.keep();
        let mut body = Box::new(Self { start: (!start.is_empty()).then(|| start.into()), reader, link: Some(link) });
        body.finish_if_ended();
        body
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        if let Some(Link::Duplex(duplex)) = &mut self.link {
            if let Poll::Ready(read) = self.reader.poll(&mut duplex.download().connection.socket, cx, transfer) {
                return Poll::Ready(read);
            }
            ready!(duplex.poll_sent(cx))?;
            if let Some(Link::Duplex(duplex)) = self.link.take() {
                self.link = duplex.into_download().map(Link::Download);
            }
        }
        let Some(Link::Download(download)) = &mut self.link else { return Poll::Ready(Err(Cause::CutShort.into())) };
        match self.reader.poll(&mut download.connection.socket, cx, transfer) {
            Poll::Pending => download.poll_silence(cx, download.silence).map(Err),
            read => read,
        }
    }

    fn finish_if_ended(&mut self) {
        match self.link.take_if(|_| self.reader.has_ended()) {
            Some(Link::Download(download)) => download.finish(),
            Some(Link::Duplex(duplex)) => duplex.leave(),
            None => {}
        }
    }
}

impl Body for Streaming {
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        if let Some(start) = self.start.take() {
            return Poll::Ready(Ok(Some(Piece::Data(*start))));
        }
        if self.reader.has_ended() {
            return Poll::Ready(Ok(self.reader.take_trailers()));
        }
        let piece = ready!(self.poll_read(cx, transfer))?;
        self.finish_if_ended();
        Poll::Ready(Ok(piece))
    }

    fn remaining(&self) -> Option<u64> {
        Some(self.reader.remaining()? + self.start.as_ref().map_or(0, |start| start.len() as u64))
    }

    fn is_done(&self) -> bool {
        self.start.is_none() && self.reader.is_done()
    }
}
