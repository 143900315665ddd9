//! What lasts on an HTTP/1 connection, outside hyper: WebSockets, event streams and downloads.
//!
//! A timer runs for one side at a time. While the client has no room, the upstream is not being waited for.

mod direction;
mod tunnel;
mod turns;

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use self::direction::{Broken, Direction, Framing};
use self::tunnel::Half;
use super::activity::{Held, Stall};
use super::transaction::Transaction;
use crate::failure::{Cause, Failure};
use crate::net::{LINGER, Socket};
use crate::upstream::http1::{Decoder, Download, Reuse};

/// How long one direction of a WebSocket may stay quiet once the other has closed.
const HALF_CLOSED: Duration = Duration::from_secs(5);

pub struct Relay {
    upstream: Download,
    transaction: Box<Transaction>,
    traffic: Traffic,
}

enum Traffic {
    Reply(Direction),
    Tunnel { up: Half, down: Half },
}

/// What is to become of the client's connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// The reply is complete, so it can take another request.
    Complete,
    Close,
    /// The client may still be sending.
    Linger,
}

impl Relay {
    /// The rest of a reply whose head has said chunks, unless its length is known.
    pub(super) fn reply(upstream: Download, decoder: Decoder, transaction: Box<Transaction>) -> Self {
        let framing = if decoder.remaining().is_some() { Framing::Raw } else { Framing::Chunked };
        Self { upstream, transaction, traffic: Traffic::Reply(Direction::new(decoder, framing)) }
    }

    pub(super) fn tunnel(upstream: Download, transaction: Box<Transaction>) -> Self {
        Self { upstream, transaction, traffic: Traffic::Tunnel { up: Half::new(), down: Half::new() } }
    }

    pub async fn run(mut self: Box<Self>, client: &mut Socket) -> Outcome {
        let ended = poll_fn(|cx| self.poll(client, cx)).await;
        let Self { mut upstream, mut transaction, traffic } = *self;
        if let Err(failure) = ended {
            transaction.record.fail(failure);
            return Outcome::Close;
        }
        transaction.complete();
        match traffic {
            Traffic::Reply(direction) => {
                if direction.has_excess {
                    upstream.reuse = Reuse::Never;
                }
                upstream.finish();
                Outcome::Complete
            }
            Traffic::Tunnel { up, down } => {
                if !down.has_ended() {
                    tokio::task::spawn_local(async move {
                        upstream.connection.socket.linger(LINGER, upstream.silence).await
                    });
                }
                if up.has_ended() { Outcome::Close } else { Outcome::Linger }
            }
        }
    }

    fn poll(&mut self, client: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let (upstream, record) = (&mut self.upstream.connection.socket, &mut self.transaction.record);
        record.download_wait.stop();
        let mut is_half_closed = false;
        match &mut self.traffic {
            Traffic::Reply(direction) => {
                let moved = direction.poll(upstream, client, cx);
                record.bytes_out += std::mem::take(&mut direction.total);
                match moved {
                    Poll::Ready(Ok(())) => return Poll::Ready(Ok(())),
                    Poll::Ready(Err(Broken::Source(failure))) => return Poll::Ready(Err(*failure)),
                    Poll::Pending if client.poll_closed(cx).is_pending() => {}
                    Poll::Pending | Poll::Ready(Err(Broken::Sink)) => {
                        return Poll::Ready(Err(Cause::ClientGone.into()));
                    }
                }
            }
            Traffic::Tunnel { up, down } => {
                let (sent, received) = (up.poll(client, upstream, cx), down.poll(upstream, client, cx));
                record.upload.get_or_insert_default().bytes.set(up.total());
                record.bytes_out = down.total();
                _ = (sent.map_err(|_| Cause::ClientGone)?, received?);
                if !up.is_open() && !down.is_open() {
                    return Poll::Ready(Ok(()));
                }
                is_half_closed = (!up.is_open() || !down.is_open()) && !upstream.is_write_blocked();
            }
        }
        let is_blocked = client.is_write_blocked() || upstream.is_write_blocked();
        self.transaction.client().note_wait(is_blocked.then(|| Stall { since: client.moved_at(), holds: Held::Bulk }));
        if client.is_write_blocked() {
            self.transaction.record.download_wait.start();
            ready!(client.poll_timeout(cx, self.transaction.client().download_limit));
            return Poll::Ready(Err(Cause::DownloadTimeout.into()));
        }
        let limit = if is_half_closed { self.upstream.silence.min(HALF_CLOSED) } else { self.upstream.silence };
        let failure = ready!(self.upstream.poll_silence(cx, limit));
        Poll::Ready(if is_half_closed { Ok(()) } else { Err(failure) })
    }
}
