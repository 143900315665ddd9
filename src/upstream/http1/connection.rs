//! An HTTP/1.1 connection to an upstream.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::budget::Descriptor;
use crate::net::alarm::Moment;
use crate::net::{Socket, Stream};

/// Whoever closes first keeps the port in TIME_WAIT for a minute, and a pod has about 28,000 ports for each upstream. So
/// a worker closes only this many spent connections a second in the usual way. It resets the others, which frees the
/// port at once and which some servers log.
const GRACEFUL_CLOSES: u32 = 10;

thread_local! {
    /// The end of the current second, and the closes within it.
    static CLOSES: Cell<(Moment, u32)> = Cell::default();
}

pub struct Connection {
    pub socket: Socket,
    _descriptor: Descriptor,
    /// By the precise clock, since the safety of a POST depends on it.
    pub(super) opened: Instant,
    /// From then on it takes no request.
    pub(super) retires_at: Moment,
    /// The same, for the time that it now spends in the pool.
    pub(super) idle_until: Moment,
    /// Whether the upstream may have answered the last request without reading all of it yet. A reset would drop the rest.
    pub(super) may_be_sending: bool,
    /// Whether the last request had a body, which the upstream may have left unread.
    pub(super) carried_body: bool,
}

impl Connection {
    pub fn new(stream: Stream, descriptor: Descriptor, opened: Instant, lifetime: Duration) -> Box<Self> {
        let retires_at = Moment::now() + lifetime;
        Box::new(Self {
            socket: Socket::new(stream),
            _descriptor: descriptor,
            opened,
            retires_at,
            idle_until: retires_at,
            may_be_sending: false,
            carried_body: false,
        })
    }

    /// Closes a connection whose last exchange is complete.
    pub(super) fn close(self) {
        let (now, (second_ends, count)) = (Moment::now(), CLOSES.get());
        CLOSES.set(if now < second_ends { (second_ends, count + 1) } else { (now + Duration::from_secs(1), 1) });
        if CLOSES.get().1 > GRACEFUL_CLOSES && !self.may_be_sending {
            self.socket.reset_on_close();
        }
    }
}
