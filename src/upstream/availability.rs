//! Whether a refused connection is worth trying again.

use std::sync::Mutex;
use std::time::Instant;

use crate::sync::lock;

/// What connecting has shown of one host. All workers share it, and it outlives reloads.
#[derive(Default)]
pub struct Availability(Mutex<State>);

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    NeverAnswered,
    Up,
    DownSince(Instant),
}

impl Availability {
    pub fn on_connected(&self) {
        *lock(&self.0) = State::Up;
    }

    /// Gives the start of the outage, unless the host has never been up: then nothing says that it is restarting.
    pub fn on_refused(&self, now: Instant) -> Option<Instant> {
        let mut state = lock(&self.0);
        let since = match *state {
            State::NeverAnswered => return None,
            State::Up => now,
            State::DownSince(since) => since,
        };
        *state = State::DownSince(since);
        Some(since)
    }
}
