//! The rest of a reply that did not come whole with its head.

use std::future::poll_fn;
use std::rc::Weak;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Frame;

use super::connection::Connection;
use super::decoder::Decoder;
use super::head::Reuse;
use super::pool::Pool;
use super::upload::Upload;
use crate::failure::{Cause, Failure};
use crate::net::Socket;
use crate::upstream::error::{connection_failure, expiry_cause};
use crate::upstream::settings::Timeouts;

/// A connection in the middle of a reply. Dropping it closes the connection.
pub struct Download {
    pub connection: Box<Connection>,
    pub reuse: Reuse,
    pub silence: Duration,
    /// It is weak so that the connection finds no pool to return to once its address has left DNS.
    pub(super) pool: Weak<Pool>,
}

impl Download {
    /// Returns the connection to its pool, once the whole reply has been read.
    pub fn finish(self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.put(self.connection, self.reuse);
        }
    }

    /// To be polled while waiting for the upstream.
    pub fn poll_silence(&mut self, cx: &Context<'_>, limit: Duration) -> Poll<Failure> {
        let cause = expiry_cause(ready!(self.connection.socket.poll_expiry(cx, limit)), Cause::Silence);
        if let Some(pool) = self.pool.upgrade().filter(|_| cause == Cause::Vanished) {
            pool.clear();
        }
        Poll::Ready(cause.into())
    }

    pub fn read_failure(error: &std::io::Error) -> Failure {
        connection_failure(error, Cause::CutShort)
    }
}

/// A reply's body, as frames.
pub struct Streaming {
    /// Data that has been read, and not yet given out.
    ready: Bytes,
    decoder: Decoder,
    /// Until the body's end.
    download: Option<Download>,
    /// A request that the upstream has answered before its end.
    upload: Option<Box<(Upload, Timeouts)>>,
}

impl Streaming {
    pub(super) fn new(
        ready: Bytes,
        decoder: Decoder,
        download: Download,
        upload: Option<Box<(Upload, Timeouts)>>,
    ) -> Box<Self> {
        let mut body = Box::new(Self { ready, decoder, download: Some(download), upload });
        body.finish_if_done();
        body
    }

    pub fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && self.download.is_none() && !self.decoder.has_trailers()
    }

    /// How many bytes are left, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        Some(self.decoder.remaining()? + self.ready.len() as u64)
    }

    /// Gives up the connection, if all that was read from it has been given out and nothing is left to write.
    pub fn detach(&mut self) -> Option<(Download, Decoder)> {
        let download = self.download.take_if(|_| self.ready.is_empty() && self.upload.is_none())?;
        Some((download, std::mem::replace(&mut self.decoder, Decoder::with_length(0))))
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        while self.ready.is_empty() {
            if self.download.is_none() {
                return Poll::Ready(self.decoder.take_trailers().map(Frame::trailers).map(Ok));
            }
            ready!(self.poll_read(cx))?;
            self.finish_if_done();
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.ready)))))
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let Some(download) = &mut self.download else { return Poll::Ready(Ok(())) };
        let socket = &mut download.connection.socket;
        if let Some((upload, _)) = self.upload.as_deref_mut()
            && upload.poll(socket, cx)?.is_ready()
        {
            self.upload = None;
        }
        let decode = |bytes: &mut [u8], _: &mut Context<'_>| {
            if bytes.is_empty() {
                return self.decoder.on_close();
            }
            let decoded = self.decoder.decode(bytes)?;
            self.ready = Bytes::copy_from_slice(&bytes[..decoded.length]);
            if decoded.has_excess {
                download.reuse = Reuse::Never;
            }
            Ok(())
        };
        match socket.poll_receive(cx, Socket::MOST_READ, decode) {
            Poll::Ready(read) => Poll::Ready(read.map_err(|error| Download::read_failure(&error))?),
            Poll::Pending => download.poll_silence(cx, download.silence).map(Err),
        }
    }

    fn finish_if_done(&mut self) {
        let Some(download) = self.download.take_if(|_| self.decoder.is_done()) else { return };
        match self.upload.take() {
            Some(upload) => drop(tokio::task::spawn_local(finish_upload(download.connection, upload))),
            None => download.finish(),
        }
    }
}

/// An upstream that has answered in full may still want the rest of the request, and the reply must not wait for that.
async fn finish_upload(mut connection: Box<Connection>, mut upload: Box<(Upload, Timeouts)>) {
    let ((upload, timeouts), socket) = (&mut *upload, &mut connection.socket);
    poll_fn(|cx| match upload.poll(socket, cx) {
        Poll::Ready(_) => Poll::Ready(()),
        Poll::Pending => socket.poll_expiry(cx, upload.patience(socket, timeouts).0).map(drop),
    })
    .await;
}
