//! A WebSocket: bytes in both directions, from the head of the 101 to the close.
//!
//! A timer runs for one side at a time. While the client has no room, the upstream is not being waited for.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncWrite;

use super::activity::{Held, Stall};
use super::transaction::Transaction;
use crate::failure::{Cause, Failure};
use crate::http1::Framing;
use crate::net::{LINGER, Socket};
use crate::pump::{AfterWrite, Broken, FromSocket, Pump, Reader};
use crate::upstream::http1::Download;

/// How long one direction may stay quiet once the other has closed.
const HALF_CLOSED: Duration = Duration::from_secs(5);

pub struct Tunnel {
    /// Until the end.
    upstream: Option<Download>,
    transaction: Box<Transaction>,
    up: Direction,
    down: Direction,
}

struct Direction {
    reader: Reader,
    pump: Pump,
    flow: Flow,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    /// The source has ended, and that is being passed on.
    Closing,
    /// The other side is gone. The source is still read, since it may be unable to read until it has written.
    Discarding,
    /// The source has closed. Closing one that has not could cost it the bytes that it has yet to receive.
    Ended,
}

impl Tunnel {
    pub(super) fn new(head: Vec<u8>, upstream: Download, transaction: Box<Transaction>) -> Box<Self> {
        Box::new(Self {
            upstream: Some(upstream),
            transaction,
            up: Direction::new(Vec::new()),
            down: Direction::new(head),
        })
    }

    /// Ready at the end, with whether the client may still be sending. The request is logged when the tunnel is dropped.
    pub fn poll(&mut self, client: &mut Socket, cx: &mut Context<'_>) -> Poll<bool> {
        if let Err(failure) = ready!(self.poll_both(client, cx)) {
            self.transaction.record.fail(failure);
            return Poll::Ready(false);
        }
        self.transaction.complete();
        if let Some(mut upstream) = self.upstream.take().filter(|_| self.down.flow != Flow::Ended) {
            tokio::task::spawn_local(async move { upstream.connection.socket.linger(LINGER, upstream.silence).await });
        }
        Poll::Ready(self.up.flow != Flow::Ended)
    }

    fn poll_both(&mut self, client: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let Self { upstream: Some(download), transaction, up, down } = self else { return Poll::Ready(Ok(())) };
        let (upstream, record) = (&mut download.connection.socket, &mut transaction.record);
        record.download_wait.stop();
        let (sent, received) = (up.poll(client, upstream, cx), down.poll(upstream, client, cx));
        record.upload.get_or_insert_default().bytes.set(up.reader.total());
        record.bytes_out = down.reader.total();
        _ = (sent.map_err(|_| Cause::ClientGone)?, received?);
        if !up.is_open() && !down.is_open() {
            return Poll::Ready(Ok(()));
        }
        let is_half_closed = (!up.is_open() || !down.is_open()) && !upstream.is_write_blocked();
        let is_blocked = client.is_write_blocked() || upstream.is_write_blocked();
        client.keep_unread();
        transaction.client().note_wait(is_blocked.then(|| Stall { since: client.moved_at(), holds: Held::Bulk }));
        if client.is_write_blocked() {
            transaction.record.download_wait.start();
            ready!(client.poll_timeout(cx, transaction.client().download_limit));
            return Poll::Ready(Err(Cause::DownloadTimeout.into()));
        }
        let limit = if is_half_closed { download.silence.min(HALF_CLOSED) } else { download.silence };
        let failure = ready!(download.poll_silence(cx, limit));
        Poll::Ready(if is_half_closed { Ok(()) } else { Err(failure) })
    }
}

impl Direction {
    fn new(head: Vec<u8>) -> Self {
        let pump = Pump::new(head, Some(Framing::UntilClose), AfterWrite::StaysOpen);
        Self { reader: Reader::new(Framing::UntilClose), pump, flow: Flow::Open }
    }

    /// Whether it may still have something to deliver.
    fn is_open(&self) -> bool {
        matches!(self.flow, Flow::Open | Flow::Closing)
    }

    /// Goes as far as it can. It fails only if the source has vanished.
    fn poll(&mut self, from: &mut Socket, to: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        loop {
            self.flow = match self.flow {
                Flow::Open => match ready!(self.pump.poll(&mut FromSocket(&mut self.reader, from), to, cx)) {
                    Err(Broken::Body(failure)) if failure.cause == Cause::Vanished => {
                        return Poll::Ready(Err(*failure));
                    }
                    // A side that resets has ended like any other.
                    Ok(()) | Err(Broken::Body(_)) => Flow::Closing,
                    Err(Broken::Socket) => Flow::Discarding,
                },
                Flow::Closing => {
                    let _ = ready!(self.pump.poll_write(to, cx));
                    let _ = ready!(Pin::new(&mut *to).poll_shutdown(cx));
                    Flow::Ended
                }
                Flow::Discarding => match ready!(from.poll_discard(cx)) {
                    Ok(1..) => Flow::Discarding,
                    Ok(0) | Err(_) => Flow::Ended,
                },
                Flow::Ended => return Poll::Ready(Ok(())),
            };
        }
    }
}
