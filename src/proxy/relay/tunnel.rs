//! One direction of a WebSocket, from its first byte to its close.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use super::direction::{Broken, Direction, Framing};
use crate::failure::{Cause, Failure};
use crate::net::Socket;
use crate::upstream::http1::Decoder;

pub struct Half {
    direction: Direction,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// The source has ended, and that is being passed on.
    Closing,
    /// The other side is gone. The source is still read, since it may be unable to read until it has written.
    Discarding,
    Ended,
}

impl Half {
    pub fn new() -> Self {
        Self { direction: Direction::new(Decoder::until_close(), Framing::Raw), state: State::Open }
    }

    pub fn total(&self) -> u64 {
        self.direction.total
    }

    /// Whether it may still have something to deliver.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open | State::Closing)
    }

    /// Whether its source has closed. Closing one that has not could cost it the bytes that it has yet to receive.
    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    /// Goes as far as it can. It fails only if the source has vanished.
    pub fn poll(&mut self, from: &mut Socket, to: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        loop {
            self.state = match self.state {
                State::Open => match ready!(self.direction.poll(from, to, cx)) {
                    Err(Broken::Source(failure)) if failure.cause == Cause::Vanished => {
                        return Poll::Ready(Err(*failure));
                    }
                    // A side that resets has ended like any other.
                    Ok(()) | Err(Broken::Source(_)) => State::Closing,
                    Err(Broken::Sink) => State::Discarding,
                },
                State::Closing => {
                    let _ = ready!(Pin::new(&mut *to).poll_shutdown(cx));
                    State::Ended
                }
                State::Discarding => match ready!(from.poll_receive(cx, Socket::MOST_READ, |bytes, _| bytes.len())) {
                    Ok(1..) => State::Discarding,
                    Ok(0) | Err(_) => State::Ended,
                },
                State::Ended => return Poll::Ready(Ok(())),
            };
        }
    }
}
