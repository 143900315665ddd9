//! The end of a connection: noticing the peer's, and making our own.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::AsyncWriteExt;

use super::Socket;
use crate::net::alarm::{Alarm, Moment};
use crate::platform;

/// How long a closing connection waits for the next bytes of a peer that should have no more to send.
pub const LINGER: Duration = Duration::from_secs(2);
/// It reads for this many times its longest wait, in all.
const LINGER_ROUNDS: u32 = 15;
/// How much of a client's next request is read, to see whether it leaves while it waits for a reply.
const MOST_EARLY: usize = 4096;
const RESET_CHECK: Duration = Duration::from_secs(1);

impl Socket {
    /// Ready when a peer that has nothing to say closes. If it sends its next request instead, that is kept for later.
    #[inline]
    pub fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.unread.as_ref().is_none_or(|early| early.len() < MOST_EARLY) {
            let early = self.unread.take();
            match self.poll_receive(cx, MOST_EARLY) {
                Poll::Ready(Ok(more)) if !more.is_empty() => {
                    self.unread([early.as_deref().map_or(&[][..], |early| early), &more].concat().into());
                }
                ended => {
                    self.unread = early;
                    return ended.map(drop);
                }
            }
        }
        Poll::Pending
    }

    /// Ready when the peer has reset a connection that nobody reads. Unread bytes hide that from the usual wait.
    pub fn poll_reset(&mut self, cx: &Context<'_>) -> Poll<()> {
        loop {
            ready!(self.alarm.poll_at(self.moved_at.max(self.reset_checked_at) + RESET_CHECK, cx));
            self.reset_checked_at = Moment::now();
            if self.tcp().peer_addr().is_err() {
                return Poll::Ready(());
            }
        }
    }

    /// Makes the close a reset, which drops what is unsent and leaves no port in TIME_WAIT.
    pub fn reset_on_close(&self) {
        // A socket that refuses the option is closed in the usual way.
        let _ = SockRef::from(self.tcp()).set_linger(Some(Duration::ZERO));
    }

    /// Reads, and gives only how much that was. Zero is the end.
    pub fn poll_discard(&mut self, cx: &mut Context<'_>) -> Poll<std::io::Result<usize>> {
        self.poll_receive(cx, Self::MOST_READ).map_ok(|bytes| bytes.len())
    }

    /// Ends our side, with TLS's goodbye where that applies. `patience` is how long the peer may take to read.
    pub async fn shut_down(&mut self, patience: Duration) {
        Alarm::default().timeout(patience, self.shutdown()).await;
    }

    /// Ends our side, and discards what the peer still sends. After a plain close, that would draw a reset, which takes
    /// with it whatever the peer has not received yet. `pause` is how long the peer may stop sending.
    pub async fn linger(&mut self, pause: Duration, patience: Duration) {
        let (alarm, started) = (Alarm::default(), Moment::now());
        self.shut_down(patience).await;
        loop {
            let discard = poll_fn(|cx| self.poll_discard(cx));
            match alarm.timeout(pause, discard).await {
                Some(Ok(1..)) if Moment::now() < started + pause * LINGER_ROUNDS => continue,
                Some(Ok(0) | Err(_)) => return,
                _ => {}
            }
            let is_delivered = platform::send_queue(self.tcp()).is_none_or(|queue| queue.bytes == 0);
            if is_delivered || started + patience <= Moment::now() {
                return;
            }
        }
    }
}

/// A message that is dropped in mid-write is lost anyway, and after a plain close the kernel would keep its buffers.
impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_write_blocked() {
            self.reset_on_close();
        }
    }
}
