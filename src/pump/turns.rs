//! Sharing a worker between long transfers and everything else.
//!
//! The runtime serves its tasks in order, so behind thousands of busy pumps each step of a small request would wait for all
//! of them. So when memory is tight, as it is then, a pump that has had its turn joins a queue that lets only a few back in
//! at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::budget::share;

/// How much is moved before the worker's other connections get a turn.
const TURN: u64 = 1 << 20;
const AT_A_TIME: usize = 32;

thread_local! {
    /// `None` while no task is letting pumps in.
    static WAITING: RefCell<Option<VecDeque<Waker>>> = const { RefCell::new(None) };
}

/// The bytes that a pump has moved since it was polled.
#[derive(Default)]
pub struct Turn(u64);

impl Turn {
    /// Pending once the turn is used up.
    #[inline]
    pub fn poll_spend(&mut self, bytes: u64, cx: &mut Context<'_>) -> Poll<()> {
        self.0 += bytes;
        if self.0 >= share::SMALL_BUFFER as u64 && share::is_tight() {
            queue(cx);
            Poll::Pending
        } else if self.0 >= TURN {
            // Unlike a plain wake, this lets the runtime look at its sockets first.
            pin!(tokio::task::yield_now()).poll(cx)
        } else {
            Poll::Ready(())
        }
    }
}

/// Has the task woken when its next turn has come.
fn queue(cx: &Context<'_>) {
    WAITING.with_borrow_mut(|waiting| {
        let start = || {
            tokio::task::spawn_local(let_in());
            VecDeque::new()
        };
        waiting.get_or_insert_with(start).push_back(cx.waker().clone());
    });
}

async fn let_in() {
    while let Some(next) = WAITING.with_borrow_mut(take_next) {
        next.into_iter().for_each(Waker::wake);
        tokio::task::yield_now().await;
    }
}

fn take_next(waiting: &mut Option<VecDeque<Waker>>) -> Option<Vec<Waker>> {
    waiting.take_if(|queue| queue.is_empty());
    waiting.as_mut().map(|queue| queue.drain(..queue.len().min(AT_A_TIME)).collect())
}
