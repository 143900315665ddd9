//! The rest of a reply that did not come whole with its head.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::Frame;

use super::decoder::Decoder;
use super::download::Download;
use super::duplex::Duplex;
use super::head::Reuse;
use crate::failure::{Cause, Failure};
use crate::net::Socket;

/// A reply's body, as frames.
pub struct Streaming {
    /// Data that has been read, and not yet given out.
    ready: Bytes,
    decoder: Decoder,
    /// Until the body's end.
    transfer: Option<Transfer>,
}

/// Whether the connection only brings the reply by now, or still carries the request as well.
pub(super) enum Transfer {
    Download(Download),
    Duplex(Duplex),
}

impl Streaming {
    pub(super) fn new(ready: Bytes, decoder: Decoder, transfer: Transfer) -> Box<Self> {
        let mut body = Box::new(Self { ready, decoder, transfer: Some(transfer) });
        body.finish_if_done();
        body
    }

    pub fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && self.transfer.is_none() && !self.decoder.has_trailers()
    }

    /// How many bytes are left, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        Some(self.decoder.remaining()? + self.ready.len() as u64)
    }

    /// Gives up the connection, if all that was read from it has been given out and nothing is left to write.
    pub fn detach(&mut self) -> Option<(Download, Decoder)> {
        match self.transfer.take_if(|transfer| self.ready.is_empty() && matches!(transfer, Transfer::Download(_)))? {
            Transfer::Download(download) => {
                Some((download, std::mem::replace(&mut self.decoder, Decoder::with_length(0))))
            }
            Transfer::Duplex(_) => None,
        }
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        while self.ready.is_empty() {
            if self.transfer.is_none() {
                return Poll::Ready(self.decoder.take_trailers().map(Frame::trailers).map(Ok));
            }
            self.ready = ready!(self.poll_next(cx))?;
            self.finish_if_done();
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.ready)))))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Failure>> {
        if let Some(Transfer::Duplex(duplex)) = &mut self.transfer {
            if let Poll::Ready(read) = poll_read(&mut duplex.download(), &mut self.decoder, cx) {
                return Poll::Ready(read);
            }
            ready!(duplex.poll_sent(cx))?;
            if let Some(Transfer::Duplex(duplex)) = self.transfer.take() {
                self.transfer = duplex.into_download().map(Transfer::Download);
            }
        }
        let Some(Transfer::Download(download)) = &mut self.transfer else {
            return Poll::Ready(Err(Cause::CutShort.into()));
        };
        match poll_read(download, &mut self.decoder, cx) {
            Poll::Pending => download.poll_silence(cx, download.silence).map(Err),
            read => read,
        }
    }

    fn finish_if_done(&mut self) {
        match self.transfer.take_if(|_| self.decoder.is_done()) {
            Some(Transfer::Download(download)) => download.finish(),
            Some(Transfer::Duplex(duplex)) => duplex.leave(),
            None => {}
        }
    }
}

fn poll_read(download: &mut Download, decoder: &mut Decoder, cx: &mut Context<'_>) -> Poll<Result<Bytes, Failure>> {
    let decode = |bytes: &mut [u8], _: &mut Context<'_>| {
        if bytes.is_empty() {
            return decoder.on_close().map(|()| Bytes::new());
        }
        let decoded = decoder.decode(bytes)?;
        if decoded.has_excess {
            download.reuse = Reuse::Never;
        }
        Ok(Bytes::copy_from_slice(&bytes[..decoded.length]))
    };
    let read = ready!(download.connection.socket.poll_receive(cx, Socket::MOST_READ, decode));
    Poll::Ready(read.map_err(|error| Download::read_failure(&error))?)
}
